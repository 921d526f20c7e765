package engine

import (
	"cmp"
	"slices"

	"github.com/reckon-dev/reckon/events"
)

func (f *folder) foldCommand(event events.Event) {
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
	}
}

func (f *folder) issued(e events.CommandIssued) {
	f.LastCommand = e.Number
	put(&f.Pending, e.Number, &Pending{Command: e.Command})
	if run := f.Run(e.Run); run != nil {
		f.countRun(run)
		run.HasIssued = true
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
		entry.Job.StartIssued = true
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
		entry.Rewrites = &rewrites{streak: streak{Count: int32(e.Rewrite), Last: f.Time}, Position: f.Position} //nolint:gosec // It is at most maxWrites.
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

// finish takes a command off the pending ones. It frees the map once that is empty, since a map never shrinks.
func (f *folder) finish(number int64) {
	delete(f.Pending, number)
	if len(f.Pending) == 0 {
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
		dealtWith := f.refusedForData(pending.Command, e.Result)
		if !dealtWith {
			entry := f.Objects.edit(pending.Object)
			entry.Refused, entry.RefusedDelete = Trouble{e.Reason, e.Message}, pending.Verb == events.VerbDelete
		}
	case e.Outcome == events.Stale:
		f.drop(e.Number)
		if e.Fence > 0 {
			f.foundNewerStamp(f.Objects.edit(pending.Object), e.Fence)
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
		entry.UID = cmp.Or(result.UID, entry.UID)
	case result.Outcome == events.Orphaned:
		if f.Deletion != nil {
			f.Deletion = new(*f.Deletion)
			f.Deletion.Orphan = true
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
