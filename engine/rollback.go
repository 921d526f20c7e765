package engine

import (
	"cmp"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

// reversal is what a rollback could not revert.
type reversal struct{ left []events.Problem }

// rollBack reverts all that it can, and only then fails, with what it could not.
func (k task) rollBack() progress {
	o := k.rollout(k.Spared.convergeable(k.r.revision), k.Spared.includes)
	o.among, o.reversal = k.r.targetNames(), &reversal{}
	result := overall(o.run())
	left := o.reversal.left
	if !result.done() || len(left) == 0 {
		return result
	}
	if !k.mayStillUseExtras(left) {
		switch pruned := k.prune(k.r, k.id, k.Spared); {
		case pruned.failed():
			left = append(left, pruned.problem)
		case !pruned.done() && !k.due(k.step.Since.Add(defaultTimeout)) && pruned.problem.Reason != events.ReasonMissingValue:
			return pruned
		}
	}
	var messages []string
	for _, problem := range left {
		if !slices.Contains(messages, problem.Message) {
			messages = append(messages, problem.Message)
		}
	}
	return fail(left[0].Reason, "all is reverted but for this: %s", strings.Join(messages, "; ")).about(left[0].Object)
}

// mayStillUseExtras reports whether an object that was not reverted depends on one that the rollback would prune.
func (k task) mayStillUseExtras(left []events.Problem) bool {
	extras := k.Objects.where(func(entry *Entry) bool { return !entry.isStepJob() && len(k.r.declarers(entry.Object)) == 0 })
	return slices.ContainsFunc(left, func(problem events.Problem) bool {
		entry := k.Objects.Get(problem.Object)
		return entry != nil && entry.Applied != nil && slices.ContainsFunc(extras, func(extra *Entry) bool {
			return slices.Contains(entry.Applied.After, extra.Resource)
		})
	})
}

// passOver lets a rollback go on past what has failed, is refused or has had its time.
func (o *rollout) passOver(resource *workflow.Resource, target string, result progress) progress {
	if o.reversal == nil || result.standing < waiting || !o.Reachable(target) {
		return result
	}
	refused := slices.Contains([]events.Reason{events.ReasonForbidden, events.ReasonOwnedByOther}, result.problem.Reason)
	if timeout := cmp.Or(resource.Timeout, defaultTimeout); !result.failed() && !refused {
		if !o.due(o.step.Since.Add(timeout)) {
			return result
		}
		result = timedOut(result, timeout)
	}
	o.reversal.left = append(o.reversal.left, result.problem)
	return progress{}
}
