package engine

import (
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

// ItemBatches is how far a step has got that applies the items of forEach resources in batches.
type ItemBatches struct {
	// Present is nil between batches.
	Present []events.Ref `json:"present,omitempty"`
	// Done counts the items of the finished batches, and Tolerated lists those of them that failed.
	Done      int          `json:"done,omitempty"`
	Tolerated []events.Ref `json:"tolerated,omitempty"`
}

// itemSurvey is what one rollout found among the items that go in batches.
type itemSurvey struct {
	task
	// unfinished and failed are about the present batch. remaining are the items for later ones.
	unfinished progress
	failed     []events.Problem
	remaining  []events.Ref
}

// batchesItems is true of a step whose batch has no targets to count.
func (k task) batchesItems() bool {
	return !slices.ContainsFunc(k.resources(), func(resource *workflow.Resource) bool { return resource.Targets != nil })
}

// applyItemsInBatches takes the items that need it a few at a time, and halts once too many have failed.
func (k task) applyItemsInBatches() progress {
	batch := k.definition.Batch
	for {
		batches, survey := k.step.work().ItemBatches, &itemSurvey{task: k}
		o := k.rollout(k.resources(), nil)
		o.survey = survey
		result := overall(o.run())
		switch failures := len(batches.Tolerated) + len(survey.failed); {
		case result.failed():
			return result
		case len(survey.failed) > 0 && failures > batch.MaxFailures:
			first := survey.failed[0]
			return fail(events.ReasonBatchFailed, "halted with %d of %d items failed (maxFailures is %d): %s",
				failures, batches.Done+len(batches.Present), batch.MaxFailures, first.Message).about(first.Object)
		case !survey.unfinished.done():
			return survey.unfinished
		case batches.Present != nil:
			k.finishItemBatch(survey.failed)
		case len(survey.remaining) == 0:
			return k.awaitBatch(result)
		case batches.Done > 0 && !k.due(k.step.Since.Add(batch.Pause)):
			return wait(events.ReasonSleeping, "pausing for %s after %d items", batch.Pause, batches.Done)
		default:
			k.emit(events.BatchStarted{StepID: k.id, Objects: survey.remaining[:min(len(survey.remaining), batch.Size)]})
		}
	}
}

func (k task) finishItemBatch(failed []events.Problem) {
	for _, problem := range failed {
		if entry := k.Objects.Get(problem.Object); entry != nil {
			k.withdraw(entry)
		}
	}
	k.emit(events.BatchFinished{StepID: k.id, FailedObjects: failed})
}

// ensureInTurn is ensure, but for an item whose batch has not come or whose failure was tolerated.
func (o *rollout) ensureInTurn(item item) progress {
	if (o.step == nil || o.renderer.run.Converges()) && slices.Contains(o.Spared.Objects, item.ref) {
		return progress{}
	}
	survey := o.survey
	if survey == nil || item.resource.ForEach == nil {
		return o.ensure(item)
	}
	switch batches := &o.step.work().ItemBatches; {
	case slices.Contains(batches.Tolerated, item.ref):
		return progress{}
	case slices.Contains(batches.Present, item.ref):
		result := survey.awaitBatch(o.ensure(item))
		if result.failed() {
			survey.failed = append(survey.failed, result.about(item.ref).problem)
			return busy()
		}
		survey.unfinished = survey.unfinished.and(result)
		return result
	case o.isApplied(item) && o.ensure(item).done():
		return progress{}
	}
	survey.remaining = append(survey.remaining, item.ref)
	return busy()
}

// isApplied is true if ensure would issue no command.
func (o *rollout) isApplied(item item) bool {
	entry := o.Objects.Get(item.ref)
	return entry != nil && entry.Pending == 0 && !entry.Job.Failed && o.matches(entry.Applied, item.givingBack(entry.Applied)) && !o.needsRenewing(entry)
}

// finished returns the batches once the present one is over.
func (b ItemBatches) finished(failed []events.Problem) ItemBatches {
	next := ItemBatches{Done: b.Done + len(b.Present), Tolerated: slices.Clip(b.Tolerated)}
	for _, problem := range failed {
		next.Tolerated = append(next.Tolerated, problem.Object)
	}
	return next
}
