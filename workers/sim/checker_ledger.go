package sim

import (
	"slices"

	"github.com/reckon-dev/reckon/events"
)

// ledger is the checker's own reading of one history, so that a fault in the engine's fold cannot hide itself.
type ledger struct {
	// open has the id of each command that has neither a result nor been dropped.
	open  map[int64]string
	plans map[int]string
	// failed has the runs whose last word is a failure, and questions what each step that waited for approval asked.
	failed    map[int]bool
	questions map[events.StepID]question
	// approved has the question that was last approved, since the same record may ask another.
	approved map[events.StepID]question
	// approvals counts the steps that it has taken as approved.
	approvals int
	// These have the ids of commands, the UIDs of objects, the names of Jobs with an outcome and the keys of calls that it tells of.
	issued, uids, finished, calls map[string]bool
	// swept has the UIDs of the strays that it has decided to delete.
	swept map[string]bool
	// records has the id of each, in order.
	records []string
	// tearingDown means that an instance which comes back starts afresh.
	tearingDown bool
}

// ledgers go by incarnation.
type ledgers map[string]*ledger

func (all ledgers) of(incarnation string) *ledger {
	if all[incarnation] == nil {
		all[incarnation] = &ledger{
			open: map[int64]string{}, plans: map[int]string{}, failed: map[int]bool{}, questions: map[events.StepID]question{}, approved: map[events.StepID]question{},
			issued: map[string]bool{}, uids: map[string]bool{}, finished: map[string]bool{}, calls: map[string]bool{}, swept: map[string]bool{},
		}
	}
	return all[incarnation]
}

func (all ledgers) note(id events.HistoryID, record events.Record) {
	l := all.of(id.Incarnation)
	l.records = append(l.records, record.ID)
	for _, event := range slices.Concat(record.Facts, record.Decisions) {
		switch e := event.(type) {
		case events.RunStarted:
			l.plans[e.Run], l.tearingDown = e.Plan, e.Purpose == events.Teardown
		case events.CommandIssued:
			l.open[e.Number], l.issued[e.ID] = e.ID, true
			l.noteCall(e.Command)
		case events.RunFailed:
			l.failed[e.Run] = true
		case events.RunResumed:
			delete(l.failed, e.Run)
		case events.StepWaited:
			if e.Reason == events.ReasonApproval {
				l.questions[e.StepID] = question{e.Message, l.questions[e.StepID].objects}
			}
		case events.ConfirmationAsked:
			l.questions[e.StepID] = question{l.questions[e.StepID].text, e.Objects}
		case events.StepApproved:
			l.approved[e.StepID] = l.questions[e.StepID]
			l.approvals++
		case events.JobFinished:
			l.finished[e.Object.Name] = true
		case events.ObjectFound:
			l.uids[e.UID] = true
		case events.StrayJudged:
			l.swept[e.UID] = l.swept[e.UID] || e.Fate == events.FateDeleted
		case events.CommandDropped:
			delete(l.open, e.Number)
		case events.CommandTried:
			if e.Outcome != events.Delayed {
				delete(l.open, e.Number)
				l.uids[e.UID] = true
			}
		case events.CheckpointFound:
			clear(l.open)
		case events.ReturnSeen:
			if l.tearingDown {
				clear(l.open)
			}
		}
	}
}

// lacksEndOf does not go by length, since a backup from before a wipe may be longer than the history that followed it.
func (l *ledger) lacksEndOf(other *ledger) bool {
	return len(other.records) > 0 && !slices.Contains(l.records, other.records[len(other.records)-1])
}

func (all ledgers) pending(instance events.Instance, command events.Command) bool {
	return all.of(instance.Incarnation()).open[command.Number] == command.ID
}
