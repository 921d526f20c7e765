package engine

import (
	"bytes"
	"reflect"
	"time"

	"github.com/reckon-dev/reckon/events"
)

// A write can change something that the workflow reads, and so call for another without end. Such
// writes go at once for a while, then after pauses of 1, 2, 4 and 8 seconds, and then no more.
//
// A change that comes feedbackWindow or more after a write is not that write's doing, and ends the streak.
// The last pause is twice the window, so a value that someone else keeps changing is sure to change in it.
//
// A run's write may also take a while to come back, as a new pod's address does. So the window stays open while
// the run goes on and just after it, up to slowestFeedback, and the pauses grow with the longest such wait.
const (
	promptWrites    = 20
	maxWrites       = promptWrites + 4
	feedbackWindow  = 4 * time.Second
	slowestFeedback = 2 * time.Minute
)

// Streak counts writes that each followed closely on the one before.
type Streak struct {
	Count int32 `json:"count,omitempty"`
	// WindowSeconds is how long the slowest change took to follow its write, if that was past feedbackWindow.
	WindowSeconds int32     `json:"windowSeconds,omitempty"`
	Last          time.Time `json:"last,omitzero"`
}

func (s Streak) exhausted() bool { return s.Count >= maxWrites }

// slowed reports whether the streak's next write has yet to wait.
func (t *Turn) slowed(s Streak) bool {
	firstPause := max(feedbackWindow, time.Duration(s.WindowSeconds)*time.Second) / 4
	return s.Count >= promptWrites && !t.due(s.Last.Add(firstPause<<(s.Count-promptWrites)))
}

// Rewrites is the streak of one object's applies.
type Rewrites struct {
	Streak
	// Position is that of the record with the last one.
	Position int64 `json:"position"`
	// Held is the base of the apply that waits, if one does.
	Held string `json:"held,omitempty"`
}

// brakeRun holds back a converging run that the runs before it have caused, and fails it if there have been too many.
func (t *Turn) brakeRun(run *Run) (held bool) {
	if run.Purpose != events.Converge || run.Effective || len(run.Steps) == 0 {
		return false
	}
	switch {
	case t.Reruns.exhausted():
		t.emit(events.RunFailed{Run: run.Number, Problem: problem(events.ReasonNoProgress,
			"each of the last %d runs changed its own inputs%s; make the workflow stop reading what it writes", t.Reruns.Count, t.changedInput(run))})
		t.checkpointDue = true
	case t.slowed(t.Reruns):
		t.task(run, &run.Steps[0]).announce(problem(events.ReasonBackoff, "slowed, since the inputs changed right after each of the last %d runs", t.Reruns.Count))
	default:
		return false
	}
	return true
}

// changedInput names, in parentheses, a use that differs from the last successful inputs.
func (t *Turn) changedInput(run *Run) string {
	if t.Succeeded == nil {
		return ""
	}
	for _, id := range sortedKeys(run.Inputs.Uses) {
		if !bytes.Equal(run.Inputs.Uses[id], t.Succeeded.Uses[id]) {
			return " (uses[" + id + "])"
		}
	}
	return ""
}

// brakeApply holds back the apply of an object that keeps needing another while no step moves on.
// If it may go, it gives the apply's place in its streak, which is zero for a new object.
func (o *rollout) brakeApply(item item, entry *Entry) (place int, result progress) {
	if entry == nil {
		entry = o.formerObject(item)
	}
	if entry == nil {
		return 0, progress{}
	}
	if entry.Refused.Reason == events.ReasonNoProgress {
		return 0, fail(entry.Refused.Reason, "%s: %s", entry.Object, entry.Refused.Message).about(entry.Object)
	}
	streak := entry.Rewrites
	if streak == nil || streak.Position < o.lastProgress() || streak.Held != item.desired.Base && o.Time.Sub(streak.Last) >= feedbackWindow {
		return 1, progress{}
	}
	switch {
	case streak.exhausted():
		result = fail(events.ReasonNoProgress, "each of its last %d applies changed a value that resources[%s] reads; make the workflow stop reading what it writes", streak.Count, item.resource.ID)
		o.withdraw(entry)
		o.emit(events.ApplyHeld{Problem: result.about(entry.Object).problem})
		return 0, fail(events.ReasonNoProgress, "%s: %s", entry.Object, result.problem.Message).about(entry.Object)
	case !o.slowed(streak.Streak):
		return int(streak.Count) + 1, progress{}
	}
	result = wait(events.ReasonBackoff, "%s: slowed, since it was applied %d times in a row", entry.Object, streak.Count).about(entry.Object)
	if streak.Held != item.desired.Base {
		o.emit(events.ApplyHeld{Problem: result.problem, Base: item.desired.Base})
	}
	if o.memory != nil {
		o.memory.restless[item.ref.Target] = true // a remembered result would not ask to be woken
	}
	return 0, result
}

// formerObject is the newest object of a resource that a repair gives another name, or nil. The new one carries on its streak.
func (o *rollout) formerObject(item item) (former *Entry) {
	if o.step != nil || item.resource.ForEach != nil {
		return nil
	}
	for entry := range o.Objects.in(item.ref.Target) {
		if entry.Resource == item.resource.ID && (former == nil || entry.Stamp > former.Stamp) {
			former = entry
		}
	}
	return former
}

// lastProgress is the position at which a step of the rollout's run last began an attempt, an item or a batch.
func (o *rollout) lastProgress() (position int64) {
	if run := o.renderer.run; run != nil {
		for i := range run.Steps {
			position = max(position, run.Steps[i].Position)
		}
	}
	return position
}

// countRun comes before a run's command is folded.
func (f *folder) countRun(run *Run) {
	if run.Purpose == events.Converge && !run.Effective {
		f.Reruns.Count++
	}
	f.Reruns.Last = f.Time
}

// endReruns comes before new inputs are folded. It ends the streak unless the last run may have caused them.
func (f *folder) endReruns(inputs events.Inputs) {
	last := f.Desired
	if last == nil || last.Hash == inputs.Hash {
		return
	}
	switch delay := f.Time.Sub(f.Reruns.Last); {
	case last.Revision != inputs.Revision || edited(last, &inputs) || !reflect.DeepEqual(last.Targets, inputs.Targets):
		f.Reruns = Streak{}
	case delay < feedbackWindow:
	case delay < slowestFeedback && f.stillTakingEffect():
		f.Reruns.WindowSeconds = max(f.Reruns.WindowSeconds, int32(delay/time.Second)+1) //nolint:gosec // It is under slowestFeedback.
	default:
		f.Reruns = Streak{}
	}
}

// stillTakingEffect reports whether the latest converging run has written, and is under way or has only just succeeded.
func (f *folder) stillTakingEffect() bool {
	run := f.Run(f.Converging)
	return run != nil && run.Effective && (run.Phase == Running || run.Phase == Succeeded && f.Time.Sub(run.Ended) < feedbackWindow)
}

// edited reports whether the instance differs in more than its status.
func edited(before, after *events.Inputs) bool {
	if bytes.Equal(before.Self, after.Self) {
		return false
	}
	was, _ := decode(before.Self).(map[string]any)
	is, _ := decode(after.Self).(map[string]any)
	delete(was, "status")
	delete(is, "status")
	return !reflect.DeepEqual(was, is)
}

func (f *folder) applyHeld(e events.ApplyHeld) {
	entry := f.Objects.edit(e.Object)
	switch {
	case e.Reason == events.ReasonNoProgress:
		entry.Rewrites, entry.Refused, entry.RefusedDelete = nil, Trouble{e.Reason, e.Message}, false
	case entry.Rewrites != nil:
		held := *entry.Rewrites
		held.Held = e.Base
		entry.Rewrites = &held
	}
}
