package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
)

// History is one incarnation's kept records, and their fold.
type History struct {
	ID      events.HistoryID
	Records []events.Stored
	State   *engine.State
	// Damaged means that a record is missing or unreadable. Records and State end before it.
	Damaged bool

	head uint64
	// ended is for a damaged history, whose state cannot tell.
	ended bool
}

// Head is the stream sequence of the last record, after which to follow.
func (h *History) Head() uint64 { return h.head }

// readHistories returns those of every incarnation that has had a name, oldest first.
func readHistories(ctx context.Context, streams *store.Store, ref events.Ref) ([]*History, error) {
	var histories []*History
	byID := map[events.HistoryID]*History{}
	_, err := streams.Scan(ctx, store.Filter{Namespace: &ref.Namespace, Key: ref.Key(), Damaged: true}, func(stored events.Stored) error {
		history := byID[stored.History]
		if history == nil {
			history = &History{ID: stored.History, State: &engine.State{}}
			byID[stored.History], histories = history, append(histories, history)
		}
		history.add(stored)
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("reading the history of %s: %w", ref, err)
	}
	// Trimming moves a history's first record, so the stream's order alone will not do.
	slices.SortStableFunc(histories, func(a, b *History) int { return cmp.Compare(a.State.Born.UnixNano(), b.State.Born.UnixNano()) })
	return histories, nil
}
