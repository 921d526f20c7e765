package store

import (
	"context"

	"github.com/reckon-dev/reckon/events"
)

// Heads gives the last sequence of each matching history, from headers alone. One that grows meanwhile may come again.
func (s *Store) Heads(ctx context.Context, filter Filter, each func(events.HistoryID, uint64)) error {
	r := reader{stream: s.history, subjects: s.historySubjects(filter), latest: true, headersOnly: true, each: eachHead(each)}
	return r.run(ctx)
}

// FollowHeads is [Store.Follow] without the records' contents.
func (s *Store) FollowHeads(ctx context.Context, filter Filter, after uint64, each func(events.HistoryID, uint64)) error {
	r := reader{stream: s.history, subjects: s.historySubjects(filter), after: after, live: true, headersOnly: true, each: eachHead(each)}
	return r.run(ctx)
}

func eachHead(each func(events.HistoryID, uint64)) func(*message) error {
	return func(msg *message) error {
		id, err := parseHistorySubject(msg.Subject)
		if err == nil {
			each(id, msg.Sequence)
		}
		return err
	}
}
