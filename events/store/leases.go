package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

// Lease is a worker's claim to be alive. It holds no time and is never stored:
// each listener lets it lapse by its own clock, so skew does not matter and a
// worker at rest writes nothing to disk.
type Lease struct {
	// ID is unique to one run of one process.
	ID string `json:"id"`
	// Name and Version are for people.
	Name    string `json:"name,omitempty"`
	Version string `json:"version,omitempty"`
	// Released means that the worker is leaving.
	Released bool `json:"released,omitempty"`
}

// LeaseHolder is one worker's side of the exchange of leases.
type LeaseHolder struct {
	store         *Store
	lease         Lease
	subscriptions []*nats.Subscription
}

// HoldLease answers [Store.Leases] with this lease, and passes the renewals
// and releases of other workers to heard, one at a time.
func (s *Store) HoldLease(lease Lease, heard func(Lease)) (*LeaseHolder, error) {
	if err := s.history.writable(); err != nil && !errors.Is(err, ErrReplaced) {
		return nil, err
	}
	answer, err := json.Marshal(lease)
	if err != nil {
		return nil, err
	}
	renewals, err := s.conn.Subscribe(s.subject("lease.renew"), func(msg *nats.Msg) {
		if other, ok := decodeLease(msg); ok && other.ID != lease.ID {
			heard(other)
		}
	})
	if err != nil {
		return nil, err
	}
	// A caller that misses the answer hears the next renewal.
	rollCall, err := s.conn.Subscribe(s.subject("lease.list"), func(msg *nats.Msg) { _ = msg.Respond(answer) })
	if err != nil {
		return nil, errors.Join(err, renewals.Unsubscribe())
	}
	return &LeaseHolder{store: s, lease: lease, subscriptions: []*nats.Subscription{renewals, rollCall}}, nil
}

func decodeLease(msg *nats.Msg) (Lease, bool) {
	var lease Lease
	err := json.Unmarshal(msg.Data, &lease)
	return lease, err == nil && lease.ID != ""
}

// Renew tells the other workers that this one is alive. It fails while the connection is down.
func (h *LeaseHolder) Renew() error { return h.announce(h.lease) }

// Release tells the other workers that this one has gone, and stops listening.
func (h *LeaseHolder) Release() error {
	var problems []error
	for _, subscription := range h.subscriptions {
		problems = append(problems, subscription.Unsubscribe())
	}
	released := h.lease
	released.Released = true
	if err := h.announce(released); err != nil {
		return errors.Join(append(problems, err)...)
	}
	return errors.Join(append(problems, h.store.conn.FlushTimeout(time.Second))...)
}

func (h *LeaseHolder) announce(lease Lease) error {
	if !h.store.conn.IsConnected() {
		return nats.ErrDisconnected
	}
	data, err := json.Marshal(lease)
	if err != nil {
		return err
	}
	return h.store.conn.Publish(h.store.subject("lease.renew"), data)
}

// Leases asks which workers are running, and returns those that answer, by ID.
// With none it returns at once; otherwise it takes about a quarter of a second.
func (s *Store) Leases(ctx context.Context) ([]Lease, error) {
	const firstAnswer, laterAnswers = 2 * time.Second, 250 * time.Millisecond
	if !s.conn.IsConnected() {
		return nil, fmt.Errorf("asking for workers: %w", nats.ErrDisconnected)
	}
	answers, err := s.conn.SubscribeSync(s.conn.NewInbox())
	if err != nil {
		return nil, err
	}
	defer func() { _ = answers.Unsubscribe() }()
	subject := s.subject("lease.list")
	if err := s.conn.PublishRequest(subject, answers.Subject, nil); err != nil {
		return nil, err
	}
	found := map[string]Lease{}
	for wait := firstAnswer; ; wait = laterAnswers {
		waiting, cancel := context.WithTimeout(ctx, wait)
		msg, err := answers.NextMsgWithContext(waiting)
		cancel()
		if err == nil {
			if lease, ok := decodeLease(msg); ok {
				found[lease.ID] = lease
			}
			continue
		}
		err = s.explain(err, subject)
		if ctx.Err() != nil || !transient(err) {
			return nil, fmt.Errorf("asking for workers: %w", err)
		}
		return slices.SortedFunc(maps.Values(found), func(a, b Lease) int { return strings.Compare(a.ID, b.ID) }), nil
	}
}
