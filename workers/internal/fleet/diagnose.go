package fleet

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/projections/diagnose"
)

// diagnosesAtOnce keeps readers' questions from crowding out commands. Beyond waitingDiagnoses more, they are dropped.
const (
	diagnosesAtOnce  = 4
	waitingDiagnoses = 64
)

// relayDiagnoses passes on the questions of `reckon why` to agents, whom a reader may not address, until ctx ends.
func (h *Hub) relayDiagnoses(ctx context.Context) error {
	questions := make(chan *nats.Msg, waitingDiagnoses)
	subscription, err := h.config.NATS.ChanQueueSubscribe(subjects{h.config.Store.Prefix(), "*"}.diagnose(), "hub", questions)
	if err != nil {
		return fmt.Errorf("listening to readers: %w", err)
	}
	defer subscription.Unsubscribe() //nolint:errcheck // It fails only if the connection is closed.
	var relays errgroup.Group
	for range diagnosesAtOnce {
		relays.Go(func() error {
			for {
				select {
				case <-ctx.Done():
					return ctx.Err()
				case question := <-questions:
					_ = question.Respond(kube.Encode(h.diagnose(ctx, question))) // A reader that gets no answer says so.
				}
			}
		})
	}
	return relays.Wait()
}

func (h *Hub) diagnose(ctx context.Context, question *nats.Msg) diagnose.Findings {
	var ref events.Ref
	if json.Unmarshal(question.Data, &ref) != nil || ref.Target != subjectTarget(question.Subject) {
		return diagnose.Findings{Failure: "the question names no object in its subject's target"}
	}
	reply, err := h.Executor(ref.Target).ask(ctx, Request{Diagnose: &Subject{Ref: ref}})
	if err != nil {
		return diagnose.Findings{Failure: err.Error()}
	}
	return diagnose.Findings{Causes: reply.Causes}
}
