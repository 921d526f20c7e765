package inspect

import (
	"context"
	"errors"
	"time"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

// rehearseRun gives the refusal that a worker would now give a request for a run, such as one of a misspelt plan. It records
// nothing. Without a history that is whole and up to date it cannot tell, and gives nil.
func (in *Installation) rehearseRun(ctx context.Context, found Found, request events.Request) error {
	if found.History == nil || found.History.State.Desired == nil || in.Report(ctx, found).Reason == reasonUnseen {
		return nil
	}
	const id = "dry-run"
	request.UID = found.Instance.UID
	turn := engine.Begin(found.History.State, id, time.Now(), "")
	turn.Learn(events.RequestSeen{ID: id, Request: request})
	outcome, err := turn.Decide(func(hash string) *workflow.Revision { return in.revision(ctx, &events.Inputs{Revision: hash}) })
	if errors.Is(err, events.ErrNotStored) {
		return nil
	} else if err != nil {
		return err
	}
	for _, answer := range outcome.State.Answers {
		if answer.ID == id && !answer.Accepted {
			return hopeless{errors.New("would be refused: " + answer.Message)}
		}
	}
	return nil
}
