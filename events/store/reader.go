package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/google/uuid"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	batchMessages = 1024
	batchBytes    = 8 << 20
	heartbeat     = 2 * time.Second
	livePull      = 30 * time.Second
	catchUpPull   = 500 * time.Millisecond
	// firstConsumerTimeout is how long a first try waits for its consumer. One that is
	// placed on a server which has just died never comes, and the next may go elsewhere.
	firstConsumerTimeout = 1500 * time.Millisecond
	// consumerExpiry is how long a consumer outlives its reader. Only workers may delete theirs, and a stream's number is limited.
	consumerExpiry = 15 * time.Second
)

var processStart = time.Now()

// reader delivers a stream's messages in order, through one consumer at a time.
// It stands in for the client library's ordered consumer, which carries on by
// sequence across a stream that has been replaced, and cannot tell when it has
// caught up.
type reader struct {
	*stream
	subjects []string
	// after is the last sequence delivered.
	after uint64
	// checkedUpTo is the sequence up to which the leader has said that nothing more matches.
	// A deposed leader may be wrong, so this only saves requests, and no message is skipped for it.
	checkedUpTo uint64
	// latest starts with only the last message of each subject.
	latest      bool
	headersOnly bool
	// live goes on after catching up.
	live     bool
	each     func(*message) error
	caughtUp func()

	current bool
	// end is the leader's last sequence when it was last asked.
	end        uint64
	replicated bool
	// retrying means that the last consumer could not be made.
	retrying bool
	retries  backoff.BackOff
	// failing means that nothing has been heard since the last error.
	failing bool
}

func (r *reader) run(ctx context.Context) error {
	if len(r.subjects) == 0 {
		// To the server, no filter means everything.
		r.markCurrent()
		if !r.live {
			return nil
		}
		<-ctx.Done()
		return ctx.Err()
	}
	r.retries = newBackoff(r.options.Patience)
	if r.live {
		r.retries = newBackoff(0)
	}
	defer r.noteProgress(nil)
	return backoff.Retry(func() error {
		err := r.consume(ctx)
		if hasCode(err, codeConsumerLimit) {
			err = fmt.Errorf("%w: raise max_consumers of the stream or the account", err)
		}
		r.noteProgress(err)
		if stop := (*backoff.PermanentError)(nil); err == nil || errors.As(err, &stop) || transient(err) {
			return err
		}
		return backoff.Permanent(err)
	}, backoff.WithContext(r.retries, ctx))
}

func (r *reader) markCurrent() {
	r.current = true
	if r.caughtUp != nil {
		r.caughtUp()
	}
}

func (r *reader) createConsumer(ctx context.Context, name string) (*jetstream.ConsumerInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, r.options.Timeout)
	defer cancel()
	if err := r.usable(); err != nil {
		return nil, err
	}
	if r.options.Agent == "" {
		info, err := r.verify(ctx)
		if err != nil {
			return nil, err
		}
		r.end, r.replicated = info.State.LastSeq, info.Config.Replicas > 1
	}
	config := consumerConfig(name)
	config.HeadersOnly = r.headersOnly
	// A single filter goes into the request's subject, where permissions can see it.
	if len(r.subjects) == 1 {
		config.FilterSubject = r.subjects[0]
	} else {
		config.FilterSubjects = r.subjects
	}
	switch {
	case r.after > 0:
		config.DeliverPolicy, config.OptStartSeq = jetstream.DeliverByStartSequencePolicy, r.after+1
	case r.latest:
		config.DeliverPolicy = jetstream.DeliverLastPerSubjectPolicy
	}
	if r.replicated && !r.retrying {
		ctx, cancel = context.WithTimeout(ctx, firstConsumerTimeout)
		defer cancel()
	}
	consumer, err := r.js.CreateConsumer(ctx, r.name, config)
	r.retrying = err != nil
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, r.markReplaced()
	}
	if err != nil {
		return nil, r.explain(err, name)
	}
	return consumer.CachedInfo(), nil
}

// session is the life of one consumer.
type session struct {
	name, inbox string
	deliveries  chan *nats.Msg
	// delivered counts messages, so that a lost one shows; pending is the server's estimate of the rest.
	delivered, pending uint64
	reconnects         uint64
	emptyPulls         int
	// batch is the most that one pull may ask for.
	batch int
	// lastInStep is when the consumer was last known to be getting what the leader has.
	lastInStep time.Time
}

func (r *reader) consume(ctx context.Context) error {
	c := &session{
		name: uuid.NewString(), inbox: r.conn.NewInbox(),
		deliveries: make(chan *nats.Msg, batchMessages+64), reconnects: r.conn.Stats().Reconnects,
	}
	consumer, err := r.createConsumer(ctx, c.name)
	if err != nil {
		return err
	}
	defer r.deleteConsumer(c.name)
	c.pending, c.lastInStep = consumer.NumPending, time.Now()
	// The server fills in its max_request_batch.
	c.batch = min(batchMessages, cmp.Or(consumer.Config.MaxRequestBatch, batchMessages))
	subscription, err := r.conn.ChanSubscribe(c.inbox, c.deliveries)
	if err != nil {
		return err
	}
	defer func() { _ = subscription.Unsubscribe() }()

	for drained := c.pending == 0; ; {
		if drained && !r.current {
			behind, err := r.behindLeader(ctx)
			if err != nil {
				return err
			}
			if !behind {
				r.markCurrent()
			}
		}
		if r.current && !r.live {
			return nil
		}
		if !r.current && r.checkDue(c) {
			return errStuckReplica
		}
		if drained, err = r.pull(ctx, c); err != nil {
			return err
		}
	}
}

// pull delivers one batch, and reports whether the consumer had nothing more.
func (r *reader) pull(ctx context.Context, c *session) (drained bool, err error) {
	request := map[string]any{"batch": c.batch, "max_bytes": batchBytes, "expires": catchUpPull, "no_wait": true}
	if r.current {
		request = map[string]any{"batch": c.batch, "max_bytes": batchBytes, "expires": livePull, "idle_heartbeat": heartbeat}
	}
	body, err := json.Marshal(request)
	if err != nil {
		return false, err
	}
	subject := r.api + "CONSUMER.MSG.NEXT." + r.name + "." + c.name
	if err := r.conn.PublishRequest(subject, c.inbox, body); err != nil {
		return false, err
	}
	// The batch also ends, with no status, if it fills its bytes exactly. That passes for silence.
	for received := 0; received < c.batch; {
		msg, err := r.receive(ctx, c)
		if err != nil {
			return false, r.explain(err, subject)
		}
		if msg.Reply != "" {
			received++
			if err := r.deliver(c, msg); err != nil {
				return false, err
			}
			continue
		}
		switch status, why := msg.Header.Get("Status"), msg.Header.Get("Description"); {
		case status == "100":
			if sent := msg.Header.Get("Nats-Last-Consumer"); sent != strconv.FormatUint(c.delivered, 10) {
				return false, fmt.Errorf("the last message was lost: %w", errTryAgain)
			}
			if r.checkDue(c) && r.missedMessage(ctx, c) {
				return false, errStuckReplica
			}
			r.noteProgress(nil)
		case status == "404" || status == "408":
			if left := msg.Header.Get("Nats-Pending-Messages"); left != "" && left != strconv.Itoa(c.batch-received) {
				return false, fmt.Errorf("the end of a batch was lost: %w", errTryAgain)
			}
			return c.pending == 0 || received == 0 && r.nothingPending(ctx, c), nil
		case status == "409" && why == "Message Size Exceeds MaxBytes":
			return false, nil
		case status == "409" && why == "Batch Completed":
			// This follows a full batch, which was counted.
		default:
			return false, fmt.Errorf("the consumer ended (%s): %w", cmp.Or(why, status), errTryAgain)
		}
	}
	return false, nil
}

// nothingPending tells messages that were removed before their turn from a server that is merely slow.
func (r *reader) nothingPending(ctx context.Context, c *session) bool {
	if r.options.Agent != "" {
		// An agent may not ask the leader, so it makes sure by waiting.
		c.emptyPulls++
		return c.emptyPulls >= 10
	}
	if more, err := r.leaderHasMore(ctx, math.MaxUint64); more || err != nil {
		return false
	}
	c.pending = 0
	return true
}

func (r *reader) receive(ctx context.Context, c *session) (*nats.Msg, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	select {
	case msg := <-c.deliveries:
		return msg, nil
	default:
	}
	const step = heartbeat / 4
	for silence := time.Duration(0); silence <= 3*heartbeat; silence += step {
		// All the readers wake at the same moments, since waking an idle process costs far more than what they check.
		pause := step - time.Since(processStart)%step
		select {
		case msg := <-c.deliveries:
			return msg, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(pause):
		}
		if !r.conn.IsConnected() || r.conn.Stats().Reconnects != c.reconnects {
			return nil, nats.ErrDisconnected
		}
		if err := r.usable(); err != nil {
			return nil, err
		}
	}
	return nil, fmt.Errorf("the consumer fell silent: %w", context.DeadlineExceeded)
}

func (r *reader) deliver(c *session, msg *nats.Msg) error {
	meta, err := msg.Metadata()
	if err != nil {
		return err
	}
	c.delivered++
	if meta.Sequence.Consumer != c.delivered {
		return fmt.Errorf("a message was lost: %w", errTryAgain)
	}
	c.pending = meta.NumPending
	sequence := meta.Sequence.Stream
	if sequence <= r.after {
		return nil
	}
	r.mu.Lock()
	r.highest = max(r.highest, sequence)
	if sequence > r.lastDelivered.Sequence {
		r.lastDelivered = message{Sequence: sequence, Time: meta.Timestamp}
	}
	r.mu.Unlock()

	err = r.each(&message{Subject: msg.Subject, Sequence: sequence, Header: msg.Header, Data: msg.Data, Time: meta.Timestamp})
	if err != nil {
		return err
	}
	r.after, c.lastInStep = sequence, time.Now()
	r.retries.Reset()
	r.noteProgress(nil)
	return nil
}

// permanent marks a caller's own error, which ends a read whatever it looks like.
func permanent(err error) error { return backoff.Permanent(err) }
