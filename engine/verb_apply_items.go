package engine

import (
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

// itemBatches is how far a step has got that applies the items of forEach resources in batches.
type itemBatches struct {
	// Present is nil between batches.
	Present []events.Ref `json:"present,omitempty"`
	// Done counts the items of the finished batches, and Tolerated lists those of them that failed.
	Done      int          `json:"done,omitempty"`
	Tolerated []events.Ref `json:"tolerated,omitempty"`
}

// batchScan is what one pass of an applier found among the items that go in batches.
type batchScan struct {
	stepRunner
	// unfinished and failed are about the present batch. remaining are the items for later ones.
	unfinished progress
	failed     []events.Problem
	remaining  []events.Ref
}

// batchesItems is true of a step whose batch has no targets to count.
func (s stepRunner) batchesItems() bool {
	return !slices.ContainsFunc(s.resources(), func(resource *workflow.Resource) bool { return resource.Targets != nil })
}

// applyItemsInBatches takes the items that need it a few at a time, and halts once too many have failed.
func (s stepRunner) applyItemsInBatches() progress {
	batch := s.definition.Batch
	for {
		batches, scan := s.step.work().ItemBatches, &batchScan{stepRunner: s}
		a := s.newApplier(s.resources(), nil)
		a.scan = scan
		result := overall(a.run())
		switch failures := len(batches.Tolerated) + len(scan.failed); {
		case result.failed():
			return result
		case len(scan.failed) > 0 && failures > batch.MaxFailures:
			first := scan.failed[0]
			return fail(events.ReasonBatchFailed, "halted with %d of %d items failed (maxFailures is %d): %s",
				failures, batches.Done+len(batches.Present), batch.MaxFailures, first.Message).about(first.Object)
		case !scan.unfinished.done():
			return scan.unfinished
		case batches.Present != nil:
			s.finishItemBatch(scan.failed)
		case len(scan.remaining) == 0:
			return s.awaitBatch(result)
		default:
			pause := s.pauseBetweenBatches(batches.Done, "items")
			if !pause.done() {
				return pause
			}
			s.emit(events.BatchStarted{StepID: s.id, Objects: scan.remaining[:min(len(scan.remaining), batch.Size)]})
		}
	}
}

func (s stepRunner) finishItemBatch(failed []events.Problem) {
	for _, problem := range failed {
		if entry := s.Objects.Get(problem.Object); entry != nil {
			s.withdraw(entry)
		}
	}
	s.emit(events.BatchFinished{StepID: s.id, FailedObjects: failed})
}

// ensureInTurn calls ensure, unless the item's batch has not come or its failure was tolerated.
func (a *applier) ensureInTurn(item item) progress {
	if (a.step == nil || a.renderer.run.Converges()) && slices.Contains(a.Excluded.Objects, item.ref) {
		return progress{}
	}
	scan := a.scan
	if scan == nil || item.resource.ForEach == nil {
		return a.ensure(item)
	}
	switch batches := &a.step.work().ItemBatches; {
	case slices.Contains(batches.Tolerated, item.ref):
		return progress{}
	case slices.Contains(batches.Present, item.ref):
		result := scan.awaitBatch(a.ensure(item))
		if result.failed() {
			scan.failed = append(scan.failed, result.about(item.ref).problem)
			return busy()
		}
		scan.unfinished = scan.unfinished.and(result)
		return result
	case a.isApplied(item):
		result := a.ensure(item)
		if result.done() {
			return progress{}
		}
	}
	scan.remaining = append(scan.remaining, item.ref)
	return busy()
}

// isApplied is true if ensure would issue no command.
func (a *applier) isApplied(item item) bool {
	entry := a.Objects.Get(item.ref)
	return entry != nil && entry.Pending == 0 && !entry.Job.Failed && a.matches(entry.Applied, item.restoringIgnored(entry.Applied)) && !a.needsReapply(entry)
}

// finished returns the batches once the present one is over.
func (b itemBatches) finished(failed []events.Problem) itemBatches {
	next := itemBatches{Done: b.Done + len(b.Present), Tolerated: slices.Clip(b.Tolerated)}
	for _, problem := range failed {
		next.Tolerated = append(next.Tolerated, problem.Object)
	}
	return next
}
