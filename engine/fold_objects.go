package engine

import "github.com/reckon-dev/reckon/events"

func (f *folder) foldObject(event events.Event) {
	switch e := event.(type) {
	case events.ObjectSeen:
		entry := f.Objects.edit(e.Object)
		entry.Live, entry.Gone, entry.Deleting = new(e.LiveState), false, entry.Deleting && e.Terminating
		entry.OwnsData = entry.OwnsData || e.OwnsData
		if e.Stamp < entry.Stamp { // an etcd restore may have undone these commands, and each is safe to repeat
			entry.Job.Started, entry.Job.Released, entry.Job.Stopped = false, false, false
		}
		if e.Stamp > entry.Stamp && !entry.InDoubt {
			f.foundNewerStamp(entry, e.Stamp)
		}
	case events.SourcesRotated:
		entry := f.Objects.edit(e.Object)
		entry.Copied, entry.Rotated = e.Copied, true
	case events.ObjectMissed:
		f.missed(e.Object)
	case events.ObjectFound:
		found := &Entry{
			Object: e.Object, UID: e.UID, Resource: e.Stamp.Resource, Owned: e.Owned, Retain: e.Stamp.Retain, Confirm: e.Stamp.Confirm,
			Release: e.Stamp.Release, Hook: e.Stamp.Hook, Cluster: f.Targets[e.Object.Target].Cluster, Job: Job{StartIssued: isJob(e.Object)},
		}
		f.foundNewerStamp(found, e.Stamp.Command)
		f.followRelease(found)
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
		f.Objects.edit(e.Object).Drift = Trouble{e.Reason, e.Message}
	case events.ApplyThrottled:
		f.applyThrottled(e)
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
	}
}

// foundNewerStamp notes a stamp that no known command wrote. That means that the history was
// rolled back, so the last apply that it knows must not be sent again.
func (f *folder) foundNewerStamp(entry *Entry, stamp int64) {
	entry.Applied, entry.Stamp = nil, stamp
	f.LastCommand = max(f.LastCommand, stamp)
	f.HistoryLost = true
}

func (f *folder) missed(ref events.Ref) {
	entry := f.Objects.edit(ref)
	entry.Gone, entry.Confirmed = true, entry.Confirmed && (entry.Gone || entry.Drift.Reason == events.ReasonTerminating)
	switch {
	case entry.Deleting:
		f.deleted(ref)
	case !entry.Job.Over(): // a finished Job's last values stay readable
		entry.Live = nil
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
	if leftOnPurpose(e) && len(f.Doubted) > 0 {
		f.KeptObjects = keepLast(f.KeptObjects, e.Object, keptDoubts)
	}
	f.Objects.remove(e.Object)
	if entry.Resource != "" && (!entry.IsHook() || e.Kept != "") && (entry.UID != "" || e.Kept != "") {
		f.Removed = append(f.Removed, Removal{Object: e.Object, Resource: entry.Resource, Kept: e.Kept, Message: e.Message})
	}
}

func leftOnPurpose(e events.ObjectForgotten) bool {
	return e.Kept != "" && e.Kept != events.ReasonAbandoned
}

func (f *folder) clearRefusals() {
	for _, entry := range f.Objects.where(func(entry *Entry) bool { return entry.Refused.Reason != "" }) {
		f.Objects.edit(entry.Object).Refused = Trouble{}
	}
}
