package engine

import (
	"cmp"
	"slices"
	"time"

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
		if pending := f.Pending[e.Number]; pending != nil && pending.Traits().Applies && !isJob(pending.Object) {
			f.Objects.edit(pending.Object).Live = nil
		}
		f.drop(e.Number)
	case events.CommandTried:
		f.tried(e)
	case events.ResponseSeen:
		f.responseSeen(e)
	}
}

func (f *folder) issued(e events.CommandIssued) {
	f.LastCommand = e.Number
	put(&f.Pending, e.Number, &Pending{Command: e.Command})
	if run := f.Run(e.Run); run != nil && !e.Traits().Renders && !e.Traits().Reads {
		f.countRun(run)
		f.extendReach(run, e.Command)
		run.HasIssued = true
		// A command for a target that was offline may be issued again after its run has succeeded.
		f.Converged = f.Converged && (!run.Converges() || run.Phase == Succeeded)
	}
	var entry *Entry
	if !e.Traits().Replies {
		entry = f.entryFor(e.Command)
	}
	if issued := commandVerbs[e.Verb].issued; issued != nil {
		issued(f, entry, e)
	}
}

// entryFor marks a new command as pending on its object, which joins the inventory if it is new. The caller may change the entry.
func (f *folder) entryFor(command events.Command) *Entry {
	entry := &Entry{Object: command.Object, Cluster: command.Cluster}
	if old := f.Objects.Get(command.Object); old != nil {
		*entry = *old
	}
	f.Objects.put(entry)
	f.KeptObjects = slices.DeleteFunc(f.KeptObjects, func(ref events.Ref) bool { return ref == command.Object })
	entry.Pending, entry.Refused = command.Number, Trouble{}
	if command.Run != 0 {
		f.liftOverlay(entry.Resource)
	}
	return entry
}

func (f *folder) applyIssued(entry *Entry, e events.CommandIssued) {
	if e.Desired == nil {
		return
	}
	entry.Version, entry.As = e.Version, e.As
	entry.Resource, entry.After, entry.Retain = e.Desired.Resource, e.Desired.After, e.Desired.Retain
	entry.Release = e.Desired.Release
	f.followResource(e.Desired)
	if entry.UID == "" { // if its result is never learned, this is how it was made
		entry.Owned, entry.Confirm, entry.Hook = e.Desired.Owned, e.Desired.Confirm, e.Desired.Hook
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
	if pending.Traits().Applies {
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
	entry := f.Objects.edit(pending.Object)
	entry.Pending, entry.InDoubt = 0, entry.InDoubt || pending.InDoubt
	if dropped := commandVerbs[pending.Verb].dropped; dropped != nil {
		dropped(f, pending)
	}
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
		delayed.Delay, delayed.NotBefore = new(e.Result), time.Time{}
		if e.RetryAfter > 0 {
			delayed.NotBefore = f.Time.Add(time.Duration(e.RetryAfter) * time.Second)
		}
		if e.Output != nil {
			delayed.Response = e.Output
		}
		f.Pending[e.Number] = &delayed
	case pending.Traits().Replies:
		f.finish(e.Number)
		f.replied(pending.Command, e.Result)
	case e.Reason == events.ReasonRenderLost && pending.Desired != nil:
		f.drop(e.Number)
		f.secretLost(f.Objects.edit(pending.Object), pending.Desired)
	case e.Outcome == events.Failed:
		f.drop(e.Number)
		dealtWith := f.refusedForData(pending.Command, e.Result)
		if !dealtWith {
			entry := f.Objects.edit(pending.Object)
			entry.Refused, entry.RefusedDelete = Trouble{e.Reason, e.Message}, pending.Traits().Deletes
		}
	case e.Outcome == events.Stale:
		f.drop(e.Number)
		if e.Fence > 0 {
			f.foundNewerStamp(f.Objects.edit(pending.Object), e.Fence)
		}
	default:
		f.finish(e.Number)
		f.commandSucceeded(pending.Command, e.Result)
	}
}

// replied gives a step the final result of its command. An undo or a read that has succeeded is no reply, since the step goes on to its next command.
func (f *folder) replied(command events.Command, result events.Result) {
	if result.Outcome == events.Stale {
		return
	}
	if !command.Traits().ForRelease && (!command.Undoes() && !command.Traits().Reads || result.Outcome == events.Failed) {
		f.step(events.StepID{Run: command.Run, Step: command.Step}).editWork().Reply = &result
	}
	if finished := commandVerbs[command.Verb].finished; finished != nil {
		finished(f, nil, command, result)
	}
}

// commandSucceeded folds the result of a command on an object that has neither failed nor gone stale.
func (f *folder) commandSucceeded(command events.Command, result events.Result) {
	entry := f.Objects.edit(command.Object)
	entry.Pending = 0
	switch finished := commandVerbs[command.Verb].finished; {
	case result.Outcome == events.Deleted && command.Traits().Releases:
		entry.Job.Released, entry.Gone = true, true // its entry stays, with its outcome
	case result.Outcome == events.Deleted:
		f.deleted(command.Object)
	case result.Outcome == events.Deleting:
		entry.Deleting, entry.InDoubt, entry.UID = true, false, cmp.Or(result.UID, entry.UID)
	case result.Outcome == events.Orphaned:
		if f.Deletion != nil {
			f.Deletion = new(*f.Deletion)
			f.Deletion.Orphan = true
		}
	case finished != nil:
		finished(f, entry, command, result)
	}
}

func (f *folder) applied(entry *Entry, command events.Command, result events.Result) {
	if command.Desired == nil {
		return
	}
	if entry.UID != result.UID {
		entry.Job = Job{Step: entry.Job.Step}
		entry.Adopted = command.Adopt != nil && command.Adopt.UID == result.UID && command.Adopt.Incarnation == ""
	}
	entry.UID, entry.Stamp, entry.Outcome = result.UID, command.Number, result.Outcome
	entry.Applied, entry.Owned, entry.Fingerprint = command.Desired, command.Desired.Owned, result.Fingerprint
	entry.Confirm, entry.Confirmed, entry.Format1 = command.Desired.Confirm, false, f.format1
	entry.Live, entry.Gone, entry.Deleting, entry.InDoubt, entry.Drift = nil, false, false, false, Trouble{}
	if entry.Rotated {
		entry.Rotated, entry.CorrectedAt = false, f.Time
	}
	if len(result.Copied) > 0 {
		entry.Copied = result.Copied
	}
	entry.Unblocked, entry.Hook = nil, command.Desired.Hook
	f.followRelease(entry)
	if from := command.MovedFrom; from != nil && f.Objects.Get(*from) != nil && f.Objects.Get(*from).UID == result.UID {
		f.finish(f.Objects.Get(*from).Pending)
		f.Objects.remove(*from)
	}
}
