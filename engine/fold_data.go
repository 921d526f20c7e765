package engine

import (
	"slices"

	"github.com/reckon-dev/reckon/events"
)

func (f *folder) foldData(event events.Event) {
	switch e := event.(type) {
	case events.ConfirmationAsked:
		step := f.step(e.StepID)
		step.Confirming, step.Approved = e.Objects, false
	case events.DependentMade:
		f.HasDependent = true
	case events.DeletionJudged:
		if f.Deletion != nil {
			f.Deletion = new(*f.Deletion)
			f.Deletion.Orphan, f.Deletion.KeepData = e.Orphan, e.KeepData
		}
	case events.OccupantJudged:
		f.occupantJudged(e)
	case events.RetentionSeen:
		for _, entry := range f.Objects.where(func(entry *Entry) bool { return !entry.Owned && slices.Contains(e.Resources, entry.Resource) }) {
			f.Objects.edit(entry.Object).Retain = true
		}
	}
}

// confirmed marks the objects whose data an approval gives up. It restarts the timeouts of the steps that waited for it.
func (f *folder) confirmed(id events.StepID) {
	run := f.Run(id.Run)
	if run == nil {
		return
	}
	for _, ref := range f.step(id).Confirming {
		entry := f.Objects.edit(ref)
		entry.Confirmed, entry.Refused = true, Trouble{}
	}
	for i := range run.Steps {
		if step := &run.Steps[i]; step.Confirming != nil {
			step.Confirming, step.Since = nil, f.Time
		}
	}
}

// forgetConfirmations ends the approvals that were given for other inputs.
func (f *folder) forgetConfirmations() {
	for _, entry := range f.Objects.where(func(entry *Entry) bool { return entry.Confirmed }) {
		f.Objects.edit(entry.Object).Confirmed = false
	}
}

// forgetScaleDowns clears the refused scale-downs of a run that has failed or been
// rejected. They never happened, so nothing is left to ask.
func (f *folder) forgetScaleDowns(run int) {
	for _, entry := range f.Objects.where(func(entry *Entry) bool { return entry.Run == run && entry.Refused.Reason == events.ReasonScaleDown }) {
		f.Objects.edit(entry.Object).Refused = Trouble{}
	}
}

// refusedForData records what the executor learned about data when it refused a command. It reports whether the
// refusal is dealt with by keeping the object or asking about it, so that it is no failure.
func (f *folder) refusedForData(command events.Command, result events.Result) (dealtWith bool) {
	entry := f.Objects.edit(command.Object)
	if command.Anew && (result.Reason == events.ReasonHoldsData || result.Reason == events.ReasonScaleDown) {
		// The object is back, so the next question is about what it holds.
		entry.UID, entry.Gone, entry.Live, entry.Confirmed, entry.Drift = "", false, nil, false, Trouble{}
		if command.Adopt == nil {
			entry.UID = result.UID
		}
	}
	switch result.Reason {
	case events.ReasonDataLost:
		if entry.UID != "" && result.UID == "" {
			entry.Gone, entry.Live = true, nil
		}
		return entry.Confirmed && entry.ReportedLost() // the approval came while the command was under way
	case events.ReasonHoldsData:
		entry.OwnsData = entry.OwnsData || !entry.Retain && !entry.holdsData()
		return command.Traits().Deletes
	case events.ReasonRetained:
		if !command.Named {
			entry.KeptFor = result.Message
			return true
		}
	}
	return false
}

// keptInside protects the objects whose deletion would take a kept object along, since that one is leaving the inventory.
func (f *folder) keptInside(kept *Entry) {
	for _, outer := range f.takenAlongBy(kept) {
		f.Objects.edit(outer).KeptFor = wouldTakeAlong(kept.Object)
	}
}
