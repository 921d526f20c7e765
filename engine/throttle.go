package engine

import (
	"bytes"
	"reflect"
	"time"

	"github.com/reckon-dev/reckon/events"
)

// A write can change something that the workflow reads, and so cause another write, without end. The first writes of
// such a streak go at once. The next four wait 1, 2, 4 and 8 seconds, and then no more are made.
//
// A change that comes feedbackWindow or more after a write was not caused by it, and ends the streak. The last pause is twice
// the window, so a value that someone else keeps changing is sure to change during it and end the streak.
//
// Some effects are slow to show, such as a new pod's address. So a change also counts while the run goes on and
// just after it, up to slowestFeedback, and the pauses grow with the longest such delay.
const (
	immediateWrites = 20
	maxWrites       = immediateWrites + 4
	feedbackWindow  = 4 * time.Second
	slowestFeedback = 2 * time.Minute
)

// streak counts writes that each followed closely on the one before.
type streak struct {
	Count int32 `json:"count,omitempty"`
	// WindowSeconds is how long the slowest change took to follow its write, if that was past feedbackWindow.
	WindowSeconds int32     `json:"windowSeconds,omitempty"`
	Last          time.Time `json:"last,omitzero"`
}

func (s streak) exhausted() bool { return s.Count >= maxWrites }

// awaitNextWrite reports whether the streak may have another write now. If that only has to wait, the turn asks to be woken for it.
func (t *Turn) awaitNextWrite(s streak) (due bool) {
	if s.exhausted() || s.Count < immediateWrites {
		return !s.exhausted()
	}
	firstPause := max(feedbackWindow, time.Duration(s.WindowSeconds)*time.Second) / 4
	return t.awaitDeadline(s.Last.Add(firstPause << (s.Count - immediateWrites)))
}

// rewrites is the streak of one object's applies.
type rewrites struct {
	streak
	// Position is that of the record with the last one.
	Position int64 `json:"position"`
	// Throttled is the [events.Desired.Base] of the apply that waits, if one does.
	Throttled string `json:"held,omitempty"`
}

// throttleRun delays a converging run that the runs before it have caused, and fails it if
// there have been too many. It reports whether it did either.
func (t *Turn) throttleRun(run *Run) bool {
	if run.Purpose != events.Converge || run.HasIssued || len(run.Steps) == 0 {
		return false
	}
	due := t.awaitNextWrite(t.Reruns)
	switch {
	case t.Reruns.exhausted():
		t.emit(events.RunFailed{Run: run.Number, Problem: problem(events.ReasonNoProgress,
			"each of the last %d runs changed its own inputs%s; make the workflow stop reading what it writes", t.Reruns.Count, t.changedInput(run))})
		t.checkpointDue = true
	case !due:
		t.newStepRunner(run, &run.Steps[0]).recordWait(problem(events.ReasonBackoff, "slowed, since the inputs changed right after each of the last %d runs", t.Reruns.Count))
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

// throttleApply delays, and in the end fails, the apply of an object that keeps needing another while no step moves
// on. If the apply may go, place is its number in the streak, or zero for a new object.
func (a *applier) throttleApply(item item, entry *Entry) (place int, result progress) {
	if entry == nil {
		entry = a.formerObject(item)
	}
	if entry == nil {
		return 0, progress{}
	}
	if entry.Refused.Reason == events.ReasonNoProgress {
		return 0, fail(entry.Refused.Reason, "%s: %s", entry.Object, entry.Refused.Message).about(entry.Object)
	}
	streak := entry.Rewrites
	if streak == nil || streak.Position < a.lastProgress() || streak.Throttled != item.desired.Base && a.Time.Sub(streak.Last) >= feedbackWindow {
		return 1, progress{}
	}
	due := a.awaitNextWrite(streak.streak)
	switch {
	case streak.exhausted():
		result = fail(events.ReasonNoProgress, "each of its last %d applies changed a value that resources[%s] reads; make the workflow stop reading what it writes", streak.Count, item.resource.ID)
		a.withdraw(entry)
		a.emit(events.ApplyThrottled{Problem: result.about(entry.Object).problem})
		return 0, fail(events.ReasonNoProgress, "%s: %s", entry.Object, result.problem.Message).about(entry.Object)
	case due:
		return int(streak.Count) + 1, progress{}
	}
	result = wait(events.ReasonBackoff, "%s: slowed, since it was applied %d times in a row", entry.Object, streak.Count).about(entry.Object)
	if streak.Throttled != item.desired.Base {
		a.emit(events.ApplyThrottled{Problem: result.problem, Base: item.desired.Base})
	}
	if a.cached != nil {
		a.cached.dirty[item.ref.Target] = true // a cached result would not ask to be woken
	}
	return 0, result
}

// formerObject finds the object that a repair is replacing with one of another
// name, or nil. The new object carries on its streak.
func (a *applier) formerObject(item item) (former *Entry) {
	if a.step != nil || item.resource.IsList() {
		return nil
	}
	for entry := range a.Objects.in(item.ref.Target) {
		if entry.Resource == item.resource.ID && (former == nil || entry.Stamp > former.Stamp) {
			former = entry
		}
	}
	return former
}

// lastProgress is the position at which a step of the applier's run last began an attempt, an item or a batch.
func (a *applier) lastProgress() (position int64) {
	if run := a.renderer.run; run != nil {
		for i := range run.Steps {
			position = max(position, run.Steps[i].Position)
		}
	}
	return position
}

// countRun adds a run to the streak of reruns at its first command. Call it before that command is folded.
func (f *folder) countRun(run *Run) {
	if run.Purpose == events.Converge && !run.HasIssued {
		f.Reruns.Count++
	}
	f.Reruns.Last = f.Time
}

// endReruns ends the streak of reruns, unless the last run may have caused the new inputs. Call it before they are folded.
func (f *folder) endReruns(inputs events.Inputs) {
	last := f.Desired
	if last == nil || last.Hash == inputs.Hash {
		return
	}
	switch delay := f.Time.Sub(f.Reruns.Last); {
	case last.Revision != inputs.Revision || edited(last, &inputs) || !reflect.DeepEqual(last.Targets, inputs.Targets):
		f.Reruns = streak{}
	case delay < feedbackWindow:
	case delay < slowestFeedback && f.stillTakingEffect():
		f.Reruns.WindowSeconds = max(f.Reruns.WindowSeconds, int32(delay/time.Second)+1) //nolint:gosec // It is under slowestFeedback.
	default:
		f.Reruns = streak{}
	}
}

func (f *folder) endRerunsIfIdle(idle time.Duration) {
	if f.Time.Sub(f.Reruns.Last) >= idle {
		f.Reruns = streak{}
	}
}

// stillTakingEffect reports whether the latest converging run has written, and is under way or has only just succeeded.
func (f *folder) stillTakingEffect() bool {
	run := f.Run(f.Converging)
	return run != nil && run.HasIssued && (run.Phase == Running || run.Phase == Succeeded && f.Time.Sub(run.Ended) < feedbackWindow)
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

func (f *folder) applyThrottled(e events.ApplyThrottled) {
	entry := f.Objects.edit(e.Object)
	switch {
	case e.Reason == events.ReasonNoProgress:
		entry.Rewrites, entry.Refused, entry.RefusedDelete = nil, Trouble{e.Reason, e.Message}, false
	case entry.Rewrites != nil:
		entry.Rewrites = new(*entry.Rewrites)
		entry.Rewrites.Throttled = e.Base
	}
}
