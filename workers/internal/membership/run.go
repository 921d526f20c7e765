package membership

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/reckon-dev/reckon/events/store"
)

// missedRenewals is how many periods a member may be silent for.
const missedRenewals = 4

// Options describe a member.
type Options struct {
	Version string
	// Period is the time between renewals, and must be the same for all members.
	// The default is 2 s, so that a silent member is dropped after 8 to 10 s.
	Period time.Duration
}

// Run makes this process a member until ctx ends, and then tells the others that it has left.
//
// It calls changed with the first view, at once if no other member is running,
// and again after each change. Calls come one at a time. A slow one delays no
// renewal, and is followed only by the latest view.
func Run(ctx context.Context, log *store.Store, options Options, changed func(View)) error {
	host, _ := os.Hostname()
	self := store.Lease{ID: uuid.NewString(), Name: host, Version: options.Version}

	ctx, cancel := context.WithCancel(ctx)
	var reporting sync.WaitGroup
	defer reporting.Wait()
	defer cancel()

	// Asking before joining lets the server itself say that nobody is there.
	// If the question fails, the others are heard within a period.
	others, _ := log.Leases(ctx)
	heard := make(chan store.Lease)
	holder, err := log.HoldLease(self, func(lease store.Lease) {
		select {
		case heard <- lease:
		case <-ctx.Done():
		}
	})
	if err != nil {
		return fmt.Errorf("joining the workers: %w", err)
	}
	// A release or a renewal that is lost is made up for by time.
	defer func() { _ = holder.Release() }()
	_ = holder.Renew()

	views := make(chan View, 1)
	reporting.Go(func() {
		for {
			select {
			case view := <-views:
				changed(view)
			case <-ctx.Done():
				return
			}
		}
	})

	members := roster{self.ID: 0}
	for _, other := range others {
		members.hear(other)
	}
	ticker := time.NewTicker(cmp.Or(options.Period, 2*time.Second))
	defer ticker.Stop()
	for reported := []string(nil); ; {
		if now := slices.Sorted(maps.Keys(members)); !slices.Equal(now, reported) {
			select {
			case <-views:
			default:
			}
			views <- View{Self: self.ID, Members: slices.Clone(now)}
			reported = now
		}
		select {
		case lease := <-heard:
			if members.hear(lease) {
				_ = holder.Renew()
			}
		case <-ticker.C:
			// A member that is cut off itself learns nothing from silence.
			if holder.Renew() == nil {
				members.hear(self)
				members.age()
			}
		case <-ctx.Done():
			return nil
		}
	}
}

// roster counts each member's silence in this process's own ticks. A process
// that was paused has missed its ticks too, so it does not wake to think itself alone.
type roster map[string]int

func (r roster) hear(lease store.Lease) (newcomer bool) {
	if lease.Released {
		delete(r, lease.ID)
		return false
	}
	_, known := r[lease.ID]
	r[lease.ID] = 0
	return !known
}

func (r roster) age() {
	for id := range r {
		r[id]++
		if r[id] > missedRenewals {
			delete(r, id)
		}
	}
}
