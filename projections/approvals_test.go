package projections

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/reckon-dev/reckon/events"
)

func TestTheSummarySaysWhichApprovalsGiveUpData(t *testing.T) {
	const message = "waiting for approval: Database/main would restart"
	id := events.StepID{Run: 2, Step: "(approve)"}
	asks := waits(id.Step, events.ReasonApproval, message, events.Ref{})
	losesData := events.ConfirmationAsked{StepID: id, Objects: []events.Ref{named("PersistentVolumeClaim", "data")}}
	place := Place{Plan: "upgrade", Run: 2, Step: "approve"}
	for name, c := range map[string]struct {
		then []events.Event
		want []Approval
	}{
		"a question that only reads like a loss": {[]events.Event{asks}, []Approval{{place, message, false}}},
		"a loss":                                 {[]events.Event{losesData, asks}, []Approval{{place, message, true}}},
		"one that has been answered":             {[]events.Event{asks, events.StepApproved{StepID: id}}, nil},
	} {
		state := settled(t, named("Database", "main"), secondRun("upgrade", events.Converge, id.Step, c.then...)...)
		if diff := cmp.Diff(c.want, SummaryOf(state).Approvals); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}
