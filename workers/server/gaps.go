package server

import (
	"context"
	"encoding/json"

	"github.com/nats-io/nats.go"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/internal/kube"
)

func (s *session) gapSubject() string { return s.store.Prefix() + ".lease.gap" }

// reportGaps tells every member of the live histories that seem to lack a record. A worker
// that has one in memory would not otherwise read it again. A report that is lost is repeated at the next collection.
func (s *session) reportGaps(outlines []*store.Outline) {
	for _, outline := range outlines {
		if outline.Gap && !outline.Ended {
			_ = s.config.NATS.Publish(s.gapSubject(), kube.Encode(outline.ID))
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
