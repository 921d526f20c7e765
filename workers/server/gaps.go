package server

import (
	"context"
	"encoding/json"

	"github.com/nats-io/nats.go"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
)

func (s *session) gapSubject() string { return s.store.Prefix() + ".lease.gap" }

// reportGaps tells every member of the live histories that seem to lack a record. A worker
// that has one in memory would not otherwise read it again. A report that is lost is repeated at the next collection.
func (s *session) reportGaps(outlines []*store.Outline) {
	for _, outline := range outlines {
		if outline.Gap && !outline.Ended {
			id, _ := json.Marshal(outline.ID) // It is only strings.
			_ = s.config.NATS.Publish(s.gapSubject(), id)
		}
	}
}

func (s *session) subscribeToGaps(ctx context.Context) error {
	subscription, err := s.config.NATS.Subscribe(s.gapSubject(), func(report *nats.Msg) {
		var id events.HistoryID
		if worker := s.worker.Load(); worker != nil && json.Unmarshal(report.Data, &id) == nil {
			worker.NoteGap(id)
		}
	})
	if err != nil {
		return err
	}
	<-ctx.Done()
	_ = subscription.Unsubscribe() // It fails only on a closed connection.
	return nil
}
