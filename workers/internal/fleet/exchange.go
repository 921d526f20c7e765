package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go"

	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/workers/internal/executor"
)

const (
	// offerTimeout is how long a target that is not yet known to be offline can hold up a worker.
	offerTimeout = 5 * time.Second
	// exchangeTimeout outlasts one request to the remote API server.
	exchangeTimeout = 20 * time.Second
	// renderTimeout outlasts the limit on the time of a render, so that a chart which passes that is reported as such.
	renderTimeout = 4 * time.Minute
)

// natsLink offers each request before it sends it. So a request goes whole to one
// agent of several, and an offer that reaches an agent late leads to nothing.
type natsLink struct {
	conn   *nats.Conn
	prefix string
	// clusterOf gives the identity in a Target's status, for a request that names none.
	clusterOf func(target string) string
}

func (n natsLink) Exchange(ctx context.Context, target string, request Request, confirm executor.Confirm) (Reply, error) {
	cluster, id, at := cmp.Or(request.Cluster, n.clusterOf(target)), uuid.NewString(), subjects{n.prefix, target}
	if kubenames.CheckTargetName(target) != nil || !validID(cluster) {
		return Reply{}, ErrNoAgent
	}
	l, err := openChannel(n.conn, at.toHub(id), at.toAgent(id))
	if err != nil {
		return Reply{}, fmt.Errorf("%w: %w", ErrNoAgent, err)
	}
	defer l.close()
	if err := l.publish(at.offer(cluster), nil, []byte(id)); err != nil {
		return Reply{}, fmt.Errorf("%w: %w", ErrNoAgent, err)
	}
	offered, cancel := context.WithTimeout(ctx, offerTimeout)
	defer cancel()
	if m, err := l.receive(offered, false); err != nil || m.Type != typeAccept {
		return Reply{}, ErrNoAgent
	}
	reply, err := converse(ctx, l, request, confirm)
	if err != nil {
		return Reply{}, fmt.Errorf("the agent did not answer: %w", err)
	}
	return reply, nil
}

func converse(ctx context.Context, l *channel, request Request, confirm executor.Confirm) (Reply, error) {
	timeout := exchangeTimeout
	if request.Order != nil && request.Order.Archive != nil {
		timeout = renderTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	deadline, _ := ctx.Deadline()
	next := message{Type: typeRequest, Request: &request, Within: time.Until(deadline)}
	for {
		if err := l.send(next); err != nil {
			return Reply{}, err
		}
		m, err := l.receive(ctx, true)
		switch {
		case err != nil:
			return Reply{}, err
		case m.Reply != nil:
			return *m.Reply, nil
		case m.Type != typeConfirm:
			return Reply{}, fmt.Errorf("it sent a message of the unknown type %.40q", m.Type)
		}
		next = message{Type: typeConfirmed}
		if next.Pending, err = confirm(ctx); err != nil {
			next.Error = err.Error()
		}
	}
}

// accept is the agent's side of an exchange.
func accept(ctx context.Context, conn *nats.Conn, at subjects, id string, responder Responder) error {
	if !validID(id) {
		return errors.New("the offer cannot be read")
	}
	l, err := openChannel(conn, at.toAgent(id), at.toHub(id))
	if err != nil {
		return err
	}
	defer l.close()
	receiving, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	accepted := time.Now()
	if err := l.send(message{Type: typeAccept}); err != nil {
		return err
	}
	m, err := l.receive(receiving, true)
	if err != nil || m.Request == nil {
		return err
	}
	// The hub began to wait after this agent accepted, so this deadline is no
	// later than the hub's, whatever the clocks say and however slow the message was.
	wanted, cancel := context.WithDeadline(ctx, accepted.Add(min(m.Within, renderTimeout)))
	defer cancel()
	if err := wanted.Err(); err != nil {
		return err
	}
	reply := responder.Respond(wanted, *m.Request, func(ctx context.Context) (bool, error) {
		if err := l.send(message{Type: typeConfirm}); err != nil {
			return false, err
		}
		answer, err := l.receive(ctx, true)
		if err == nil && answer.Error != "" {
			err = errors.New(answer.Error)
		}
		return err == nil && answer.Pending, err
	})
	return l.send(message{Type: typeReply, Reply: &reply})
}
