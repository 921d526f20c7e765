package engine

import (
	"errors"
	"fmt"
	"time"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

// Version rises whenever the same state and facts may give other decisions.
const Version = 2

// Revisions finds a compiled revision by its hash, or returns nil.
type Revisions func(hash string) *workflow.Revision

// Turn builds the next record of a history.
type Turn struct {
	folder
	// before is the state that the turn began with.
	before    *State
	cache     *Cache
	record    events.Record
	revisions []hashedRevision
	wake      time.Time
	// mustRecord means that some fact must be kept even if no decision follows from it.
	mustRecord bool
	// judged holds the objects whose readiness a step has decided in this turn.
	judged    map[events.Ref]bool
	renderers []*renderer
	// usedCaches are the appliers' caches that this turn has used. The objects that they list count as judged too.
	usedCaches []*applierCache
	// lagging holds the resources, by id and target, that a repair has yet to reach in a target that is behind.
	lagging map[valueKey]bool
	// justConverged means that a run converged in this turn, so there is nothing to repair.
	justConverged bool
	// checkpointDue asks for a checkpoint once the turn's other decisions are made.
	checkpointDue bool
}

// Outcome is what a turn decided.
type Outcome struct {
	// Record is nil if there is nothing worth recording. State is then to be thrown away.
	Record *events.Record
	State  *State
	// Wake is the earliest time at which the same facts could lead to another decision.
	Wake time.Time
}

// Begin starts a turn. The id and time are the record's. Nothing else that varies from try to try enters a decision.
func Begin(state *State, id string, now time.Time, trace string) *Turn {
	next := state.Clone()
	// Time never goes back within a history, whatever the workers' clocks say.
	now = now.UTC().Truncate(time.Millisecond)
	if now.After(next.Time) {
		next.Time = now
	}
	next.Position, next.Record = next.Position+1, id
	return &Turn{
		folder: folder{State: next, trace: trace}, before: state,
		record: events.Record{Format: events.Format, Engine: Version, ID: id, Time: next.Time, Trace: trace},
	}
}

// Learn adds a fact, and folds it into the turn's state at once.
func (t *Turn) Learn(fact events.Event) {
	t.record.Facts = append(t.record.Facts, fact)
	t.fold(fact)
	switch fact := fact.(type) {
	case events.ObjectSeen, events.ResponseSeen, events.WaitValuesSeen:
	case events.TargetSeen:
		// Workers go by the recorded state of a target when they send commands, sweep, and explain why it is behind.
		t.mustRecord = t.mustRecord || len(t.Pending) > 0 || len(t.Doubted) > 0 || fact.Moved || t.Behind[fact.Name]
	default:
		t.mustRecord = true
	}
}

// Decide ends the turn.
func (t *Turn) Decide(revisions Revisions) (Outcome, error) {
	for _, inputs := range t.InPlay() {
		if t.revision(inputs.Revision) != nil {
			continue
		}
		revision := revisions(inputs.Revision)
		if revision == nil {
			return Outcome{}, fmt.Errorf("revision %s: %w", inputs.Revision, events.ErrNotStored)
		}
		t.revisions = append(t.revisions, hashedRevision{inputs.Revision, revision})
	}
	if err := t.decide(); err != nil {
		return Outcome{}, err
	}
	outcome := Outcome{State: t.State, Wake: t.wake}
	if t.mustRecord || len(t.record.Decisions) > 0 {
		t.record.Position = t.Position
		outcome.Record = &t.record
	}
	return outcome, nil
}

// hashedRevision is the revision that a hash stands for. A replay may put another in its place.
type hashedRevision struct {
	hash     string
	revision *workflow.Revision
}

// revision finds one that is in play, or returns nil.
func (t *Turn) revision(hash string) *workflow.Revision {
	for _, known := range t.revisions {
		if known.hash == hash {
			return known.revision
		}
	}
	return nil
}

// maxRunChanges bounds the runs that start or end in one turn. The rest follow in the next.
const maxRunChanges = 64

func (t *Turn) decide() error {
	if t.Instance.UID == "" {
		return errors.New("a history must begin with its instance")
	}
	t.judgeOwnership()
	if t.FoundCheckpoint != nil && t.Desired != nil && t.Awaited.Reason == "" {
		t.emit(events.Recovered{})
		t.checkpointDue = true
	}
	t.readLostRenders()
	t.followRenames("")
	t.advanceRevision()
	t.recordJobOutcomes()
	t.finishOnceSteps()
	t.answerRequests()
	if t.Ended {
		return nil
	}
	t.tickSchedules()
	t.checkWindows()
	for changes := 0; !t.Ended; changes++ {
		moved := t.advanceRuns()
		if !moved {
			break
		}
		if changes == maxRunChanges {
			t.wakeAt(t.Time.Add(time.Millisecond))
			break
		}
	}
	if t.Ended {
		return nil
	}
	t.reconcileJobs()
	t.repair()
	t.correctDrift()
	t.dropOwnerReferences()
	t.askBeforeRepair()
	t.adopt()
	t.judgeOtherObjects()
	t.judgeResources()
	t.judgeOutages()
	t.cleanUpRenders()
	if t.FoundCheckpoint == nil && (t.checkpointDue || t.progressed()) {
		plans := t.Succeeded != nil && declaresPlans(t.revision(t.Succeeded.Revision))
		t.emit(events.Checkpointed{Plans: plans, Progress: !t.checkpointDue})
	}
	return nil
}

func declaresPlans(revision *workflow.Revision) bool {
	return len(revision.Plans) != 1 || !revision.Plans[0].Implicit
}

func (t *Turn) emit(decision events.Event) {
	t.record.Decisions = append(t.record.Decisions, decision)
	t.fold(decision)
	if changesRenderings(decision) {
		// Drop what was rendered, or a result would depend on when it was first asked for.
		for _, r := range t.renderers {
			r.values, r.rendered, r.declared, r.releases = nil, nil, nil, nil
		}
	}
}

// changesRenderings is true of the decisions that take live values away, or change how far a chart has got.
func changesRenderings(decision events.Event) bool {
	switch e := decision.(type) {
	case events.CommandDropped, events.ObjectForgotten, events.ReleaseFinished, events.RendersDropped:
		return true
	case events.CommandIssued:
		return e.Traits().Renders
	}
	return false
}

// awaitDeadline reports whether a deadline has come. If it has not, the turn's outcome asks to be woken then.
func (t *Turn) awaitDeadline(deadline time.Time) (due bool) {
	if !t.Time.Before(deadline) {
		return true
	}
	t.wakeAt(deadline)
	return false
}

func (t *Turn) wakeAt(deadline time.Time) {
	if t.wake.IsZero() || deadline.Before(t.wake) {
		t.wake = deadline
	}
}

// paused reports whether a suspension forbids new effects.
func (t *Turn) paused() bool { return t.Suspended && t.Deletion == nil }
