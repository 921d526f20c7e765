package engine

import "github.com/reckon-dev/reckon/events"

// foldCarried folds what an instance keeps across a new revision, a run's end or a lost history.
func (f *folder) foldCarried(event events.Event) bool {
	switch e := event.(type) {
	case events.RevisionAdvanced:
		f.revisionAdvanced(e)
	case events.StepRenamed:
		f.stepRenamed(e)
	case events.OverlayLeft:
		f.overlayLeft(e)
	case events.JobRecovered:
		f.jobRecovered(e)
	default:
		return false
	}
	return true
}
