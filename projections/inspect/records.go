package inspect

import (
	"context"
	"slices"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections/history"
)

// RecordOptions say which of a name's records [Installation.Records] gives.
type RecordOptions struct {
	// All includes earlier incarnations. Without it, LeftOut is told how many there are.
	All     bool
	LeftOut func(incarnations int)
	// Follow goes on as records are added, and takes up new incarnations that the query allows.
	Follow bool
}

// Records gives the records of the incarnation that a query means, in order.
func (in *Installation) Records(ctx context.Context, query Query, options RecordOptions, each func(events.HistoryID, events.Record) error) error {
	histories, err := in.Histories(ctx, query)
	var found Found
	switch {
	case err == nil && options.All:
		found.Instance = histories[0].State.Instance
	case err == nil, options.Follow && in.Store != nil: // An instance that no worker has seen can be waited for.
		found, err = in.Find(ctx, query)
	}
	if err != nil {
		return err
	}
	heads := map[events.HistoryID]uint64{}
	for _, h := range histories {
		heads[h.ID] = h.Head
	}
	if !options.All {
		histories = slices.DeleteFunc(histories, func(h *history.History) bool { return h.ID != found.Instance.History() })
		options.LeftOut(len(heads) - len(histories))
	}
	given := map[events.HistoryID]bool{}
	for _, h := range histories {
		given[h.ID] = true
		for _, record := range h.Records {
			if err := each(h.ID, record); err != nil {
				return err
			}
		}
	}
	if !options.Follow {
		return nil
	}
	return in.Reader().Follow(ctx, oneName(found.Instance.Ref), 0, func(stored events.Stored) error {
		head, old := heads[stored.History]
		wanted := given[stored.History] || !old && query.allowsNew(stored.Record)
		if stored.Sequence <= head || !wanted {
			return nil
		}
		given[stored.History] = true
		return each(stored.History, stored.Record)
	})
}

// allowsNew reports whether a record begins an incarnation that the query could mean.
func (q Query) allowsNew(record events.Record) bool {
	return q.UID == "" && slices.ContainsFunc(record.Facts, func(fact events.Event) bool {
		seen, ok := fact.(events.InstanceSeen)
		return ok && (q.Workflow == "" || seen.Instance.Workflow == q.Workflow)
	})
}
