package engine

import (
	"slices"

	"github.com/reckon-dev/reckon/events"
)

func (f *folder) foldObject(event events.Event) bool {
	switch e := event.(type) {
	case events.ObjectSeen:
		entry := f.Objects.edit(e.Object)
		entry.Sight, entry.Gone, entry.Deleting = new(e.Sight), false, entry.Deleting && e.Terminating
		entry.OwnsData = entry.OwnsData || e.OwnsData
		if e.Stamp < entry.Stamp { // a restore may have taken a Job back to before these, and all can be repeated
			entry.Job.Started, entry.Job.Released, entry.Job.Stopped = false, false, false
		}
		if e.Stamp > entry.Stamp && !entry.InDoubt {
			f.overtaken(entry, e.Stamp)
		}
	case events.SourcesRotated:
		entry := f.Objects.edit(e.Object)
		entry.Copied, entry.Rotated = e.Copied, true
	case events.ObjectMissed:
		f.missed(e.Object)
	case events.ObjectFound:
		found := &Entry{
			Object: e.Object, UID: e.UID, Resource: e.Stamp.Resource, Owned: e.Owned, Retain: e.Stamp.Retain, Confirm: e.Stamp.Confirm,
			Cluster: f.Targets[e.Object.Target].Cluster, Job: Job{Asked: isJob(e.Object)},
		}
		f.overtaken(found, e.Stamp.Command)
		f.Objects.put(found)
	case events.ObjectConfirmed:
		entry := f.Objects.edit(e.Object)
		if entry.Run < f.Converging {
			entry.Outcome = events.Unchanged
		}
		entry.Run = e.Run
		f.liftOverlay(entry.Resource)
	case events.ObjectJudged:
		f.Objects.edit(e.Object).Health = e.Health
	case events.ObjectForgotten:
		f.remove(e)
	case events.DriftReported:
		if e.Reason == "" {
			f.Objects.edit(e.Object).Drift = Trouble{}
		} else {
			f.Objects.edit(e.Object).Drift = Trouble{e.Reason, e.Message}
		}
	case events.ApplyHeld:
		f.applyHeld(e)
	case events.CorrectionsReset:
		for entry := range f.Objects.All() {
			if entry.Corrections != 0 {
				f.Objects.edit(entry.Object).Corrections = 0
			}
			if entry.Drift.Reason == events.ReasonDataLost {
				f.Objects.edit(entry.Object).Drift = Trouble{}
			}
		}
		f.clearRefusals()
	case events.JobFinished:
		job := &f.Objects.edit(e.Object).Job
		job.Position, job.Finished, job.Failed, job.Message, job.Output = f.Position, f.Time, e.Failed, e.Message, e.Output
		job.Log = e.Log
	case events.JobExpired:
		f.Objects.edit(e.Object).Job.Expired = true
	default:
		return false
	}
	return true
}

// overtaken notes a stamp that no known command wrote. The history was rolled
// back, so what it says was last applied must not be sent again.
func (f *folder) overtaken(entry *Entry, stamp int64) {
	entry.Applied, entry.Stamp = nil, stamp
	f.LastCommand = max(f.LastCommand, stamp)
	f.Incomplete = true
}

func (f *folder) missed(ref events.Ref) {
	entry := f.Objects.edit(ref)
	entry.Gone, entry.Confirmed = true, entry.Confirmed && (entry.Gone || entry.Drift.Reason == events.ReasonTerminating)
	switch {
	case entry.Deleting:
		f.deleted(ref)
	case !entry.Job.Over(): // a finished Job's last values stay readable
		entry.Sight = nil
	}
}

func (f *folder) deleted(ref events.Ref) {
	if entry := f.Objects.Get(ref); entry != nil && entry.Job.Expired && entry.Resource != "" {
		entry = f.Objects.edit(ref)
		entry.Gone, entry.Deleting, entry.InDoubt = true, false, false
		return
	}
	f.remove(events.ObjectForgotten{Object: ref})
}

func (f *folder) remove(e events.ObjectForgotten) {
	entry := f.Objects.Get(e.Object)
	if entry == nil {
		return
	}
	if e.Kept == events.ReasonRetained || e.Kept == events.ReasonHoldsData {
		f.keptInside(entry)
	}
	f.Objects.remove(e.Object)
	if entry.Resource != "" && (entry.UID != "" || e.Kept != "") {
		f.Removed = append(f.Removed, Removal{Object: e.Object, Resource: entry.Resource, Kept: e.Kept, Message: e.Message})
	}
}

func (f *folder) clearRefusals() {
	for entry := range f.Objects.All() {
		if entry.Refused.Reason != "" {
			f.Objects.edit(entry.Object).Refused = Trouble{}
		}
	}
}

func (f *folder) foldCommand(event events.Event) bool {
	switch e := event.(type) {
	case events.CommandIssued:
		f.issued(e)
	case events.CommandDoubted:
		f.doubt(e.Number)
	case events.CommandDropped:
		// Nobody looked at the object while the command was pending, so what was last seen of it proves nothing.
		if pending := f.Pending[e.Number]; pending != nil && pending.Verb == events.VerbApply && !isJob(pending.Object) {
			f.Objects.edit(pending.Object).Sight = nil
		}
		f.drop(e.Number)
	case events.CommandTried:
		f.tried(e)
	default:
		return false
	}
	return true
}

func (f *folder) issued(e events.CommandIssued) {
	f.LastCommand = e.Number
	put(&f.Pending, e.Number, &Pending{Command: e.Command})
	if run := f.Run(e.Run); run != nil {
		f.countRun(run)
		run.Effective = true
		f.Converged = f.Converged && !run.Converges()
	}
	if e.Call != nil {
		if e.Call.Undo != "" && !e.Call.Undoing && f.undoIndex(e.Call.Key) < 0 {
			f.Undo = append(f.Undo, *e.Call)
		}
		return
	}
	entry := &Entry{Object: e.Object, Cluster: e.Cluster}
	if old := f.Objects.Get(e.Object); old != nil {
		*entry = *old
	}
	f.Objects.put(entry)
	entry.Pending, entry.Refused = e.Number, Trouble{}
	if e.Run != 0 {
		f.liftOverlay(entry.Resource)
	}
	if e.Verb == events.VerbStart {
		entry.Job.Asked = true
	}
	if e.Desired != nil {
		f.applyIssued(entry, e)
	}
}

func (f *folder) applyIssued(entry *Entry, e events.CommandIssued) {
	entry.Version, entry.As = e.Version, e.As
	entry.Resource, entry.After, entry.Retain = e.Desired.Resource, e.Desired.After, e.Desired.Retain
	if entry.UID == "" { // if its result is never learned, this is how it was made
		entry.Owned, entry.Confirm = e.Desired.Owned, e.Desired.Confirm
	}
	if e.Run != 0 {
		entry.Run, entry.Corrections = e.Run, 0
	}
	if e.Rewrite > 0 {
		entry.Rewrites = &Rewrites{Streak: Streak{Count: int32(e.Rewrite), Last: f.Time}, Position: f.Position} //nolint:gosec // It is at most maxWrites.
	}
	if e.Corrects {
		entry.Corrections, entry.CorrectedAt = entry.recentCorrections(f.Time)+1, f.Time
	}
	if id := (events.StepID{Run: e.Run, Step: e.Step}); entry.isStepJob() {
		f.step(id).editWork().Job, entry.Job.Step = e.Object, f.stepKey(id)
	}
}

func (f *folder) doubt(number int64) {
	old := f.Pending[number]
	if old == nil || old.InDoubt {
		return
	}
	pending := *old
	pending.InDoubt = true
	f.Pending[number] = &pending
	if pending.Verb == events.VerbApply {
		f.Doubted = keepLast(f.Doubted, pending.ID, keptDoubts)
	}
}

// finish lets go of an empty map, which would otherwise keep the size of the largest run.
func (f *folder) finish(number int64) {
	if delete(f.Pending, number); len(f.Pending) == 0 {
		f.Pending = nil
	}
}

// drop ends a command that has no known effect.
func (f *folder) drop(number int64) {
	pending := f.Pending[number]
	if pending == nil {
		return
	}
	f.finish(number)
	if call := pending.Call; call != nil {
		if !pending.InDoubt && !call.Undoing && !call.Repeated {
			f.forgetUndo(call.Key)
		}
		return
	}
	entry := f.Objects.edit(pending.Object)
	entry.Pending = 0
	entry.InDoubt = entry.InDoubt || pending.InDoubt
}

func (f *folder) tried(e events.CommandTried) {
	if e.InDoubt {
		f.doubt(e.Number)
	}
	pending := f.Pending[e.Number]
	switch {
	case pending == nil:
	case e.Outcome == events.Delayed:
		delayed := *pending
		delayed.Delay = new(e.Result)
		f.Pending[e.Number] = &delayed
	case pending.Call != nil:
		f.finish(e.Number)
		f.replied(pending, e.Result)
	case e.Outcome == events.Failed:
		f.drop(e.Number)
		if f.refusedForData(pending.Command, e.Result) {
			return
		}
		entry := f.Objects.edit(pending.Object)
		entry.Refused = Trouble{e.Reason, e.Message}
		entry.RefusedDelete = pending.Verb == events.VerbDelete
	case e.Outcome == events.Stale:
		f.drop(e.Number)
		if e.Fence > 0 {
			f.overtaken(f.Objects.edit(pending.Object), e.Fence)
		}
	default:
		f.finish(e.Number)
		f.landed(pending.Command, e.Result)
	}
}

func (f *folder) landed(command events.Command, result events.Result) {
	entry := f.Objects.edit(command.Object)
	entry.Pending = 0
	switch {
	case command.Verb == events.VerbRelease && result.Outcome == events.Deleted:
		entry.Job.Released, entry.Gone = true, true
	case result.Outcome == events.Deleted:
		f.deleted(command.Object)
	case result.Outcome == events.Deleting:
		entry.Deleting, entry.InDoubt = true, false
		if result.UID != "" {
			entry.UID = result.UID
		}
	case result.Outcome == events.Orphaned:
		if f.Deletion != nil {
			orphaned := *f.Deletion
			orphaned.Orphan = true
			f.Deletion = &orphaned
		}
	case command.Verb == events.VerbStart:
		entry.Job.Started, entry.Stamp, entry.InDoubt = true, command.Number, false
	case command.Verb == events.VerbStop:
		entry.Job.Stopped, entry.Stamp, entry.InDoubt = result.Outcome == events.Configured, command.Number, false
	case command.Verb == events.VerbUnblock:
		entry.Unblocked = append(slices.Clip(entry.Unblocked), command.Pod.Name)
	case command.Verb == events.VerbRelease:
		entry.Job.Released, entry.Stamp, entry.InDoubt = true, command.Number, false
	case command.Desired != nil:
		f.applied(entry, command, result)
	}
}

func (f *folder) applied(entry *Entry, command events.Command, result events.Result) {
	if entry.UID != result.UID {
		entry.Job = Job{Step: entry.Job.Step}
	}
	entry.UID, entry.Stamp, entry.Outcome = result.UID, command.Number, result.Outcome
	entry.Applied, entry.Owned, entry.Fingerprint = command.Desired, command.Desired.Owned, result.Fingerprint
	entry.Confirm, entry.Confirmed, entry.Format1 = command.Desired.Confirm, false, f.format1
	entry.Sight, entry.Gone, entry.Deleting, entry.InDoubt, entry.Drift = nil, false, false, false, Trouble{}
	if entry.Rotated {
		entry.Rotated, entry.CorrectedAt = false, f.Time
	}
	if len(result.Copied) > 0 {
		entry.Copied = result.Copied
	}
	entry.Unblocked = nil
	if from := command.MovedFrom; from != nil && f.Objects.Get(*from) != nil && f.Objects.Get(*from).UID == result.UID {
		f.finish(f.Objects.Get(*from).Pending)
		f.Objects.remove(*from)
	}
}

func (f *folder) replied(pending *Pending, result events.Result) {
	call := pending.Call
	if result.Outcome == events.Stale {
		return
	}
	if !call.Undoing || result.Outcome == events.Failed {
		f.step(events.StepID{Run: pending.Run, Step: pending.Step}).editWork().Reply = &result
	}
	switch i := f.undoIndex(call.Key); {
	case call.Undoing == (result.Outcome == events.Returned): // undone, or never done
		f.forgetUndo(call.Key)
	case i >= 0 && !call.Undoing:
		f.Undo[i].Result = orNull(result.Output)
	}
}

func (f *folder) undoIndex(key string) int {
	return slices.IndexFunc(f.Undo, func(call events.Call) bool { return call.Key == key })
}

func (f *folder) forgetUndo(key string) {
	f.Undo = slices.DeleteFunc(f.Undo, func(call events.Call) bool { return call.Key == key })
}
