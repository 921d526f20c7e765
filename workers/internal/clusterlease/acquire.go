package clusterlease

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/reckon-dev/reckon/events/store"
)

const (
	// patience is how long a holder has to answer a challenge.
	patience = 2 * trustFor
	// patienceAfterRestart is for a holder with the same streams in the same place, which is what a crash leaves.
	patienceAfterRestart = time.Second
	// answersToRefuse, with the pause after each, gives a worker of the same installation time to reconnect and be heard.
	answersToRefuse = 4
	afterAnswer     = time.Second
	pollPeriod      = 200 * time.Millisecond
)

// ErrTaken means that another installation is running on the cluster.
var ErrTaken = errors.New("another installation of Reckon is running on this cluster")

// contest is a challenger's memory of one holder.
type contest struct {
	// challenged is the Lease as it was when a challenge was made, at since. That is zero if none is open.
	challenged lease
	since      time.Time
	answers    int
}

// Acquire returns once the Lease is held for these streams, or with [ErrTaken].
// If it is lost after that, lost is called, and Acquire may be tried again.
func (h *Holder) Acquire(ctx context.Context, streams *store.Store, lost func(error)) error {
	var c contest
	for {
		var pause time.Duration
		err := h.exchange(ctx, func(ctx context.Context) (err error) {
			h.streams = streams
			pause, err = h.try(ctx, &c)
			if err == nil && pause == 0 {
				h.lost = lost
			}
			return err
		})
		switch {
		case lostRace(err):
			pause = pollPeriod
		case err != nil || pause == 0:
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// try returns how long to wait before the next, or zero if the Lease is now held.
func (h *Holder) try(ctx context.Context, c *contest) (time.Duration, error) {
	began := time.Now()
	current, err := read(ctx, h.config.Cluster)
	if err != nil {
		return 0, err
	}
	sameStreams := current.streams == h.streams.Identity()
	switch shared := h.shares(ctx, current); {
	case shared && sameStreams:
		return 0, h.keep(ctx, current, began)
	case shared, current.holder == "":
		// Under a new id, workers that are still on the old streams no longer hold it.
		return 0, h.take(ctx, current, began)
	}
	h.giveUp()
	if current.holder != c.challenged.holder {
		*c = contest{}
		h.config.Logger.InfoContext(ctx, "asking whether the holder of the cluster's Lease is still running", "holder", current.process, "location", current.location)
	}
	wait := patience
	if sameStreams && current.location == h.location() {
		wait = patienceAfterRestart
	}
	switch {
	case c.since.IsZero():
		return pollPeriod, h.challenge(ctx, current, c)
	case current.challenge == "" || !current.renewed.Equal(c.challenged.renewed):
		c.since = time.Time{}
		c.answers++
		if c.answers < answersToRefuse {
			return afterAnswer, nil
		}
		return 0, h.refuse(ctx, current)
	case began.Sub(c.since) < wait:
		return pollPeriod, nil
	}
	return 0, h.take(ctx, current, began)
}

func (h *Holder) challenge(ctx context.Context, current lease, c *contest) error {
	c.challenged = current
	if current.challenge == "" {
		current.challenge = h.streams.Identity()
		if err := current.write(ctx, h.config.Cluster); err != nil {
			return err
		}
	}
	c.since = time.Now()
	return nil
}

func (h *Holder) take(ctx context.Context, current lease, readAt time.Time) error {
	current.holder, current.streams = uuid.NewString(), h.streams.Identity()
	// Whoever reads the new id must find this process answering for it.
	if err := h.answerFor(current.holder); err != nil {
		return err
	}
	if err := h.config.NATS.FlushWithContext(ctx); err != nil {
		return err
	}
	if err := h.renew(ctx, current); err != nil {
		return err
	}
	h.seen.Store(&readAt)
	return nil
}

func (h *Holder) refuse(ctx context.Context, current lease) error {
	// A process that is cut off from NATS would not hear its own installation.
	if err := h.reachStreams(ctx); err != nil {
		return err
	}
	return fmt.Errorf("%w: %q, with its histories in %q, holds the Lease %s/%s; stop it, or use the same --nats and --prefix to share its work",
		ErrTaken, current.process, current.location, Name.Namespace, Name.Name)
}
