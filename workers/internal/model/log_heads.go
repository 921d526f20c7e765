package model

import (
	"context"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
)

// Heads is [store.Store.Heads].
func (l *Log) Heads(ctx context.Context, filter store.Filter, each func(events.HistoryID, uint64)) error {
	ids, err := l.Histories(ctx, filter)
	for _, id := range ids {
		each(id, l.heads[id])
	}
	return err
}
