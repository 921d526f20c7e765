package engine

import (
	"cmp"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

// unreverted collects what a rollback could not revert.
type unreverted struct{ left []events.Problem }

// rollBack reverts all that it can, and only then fails, with what it could not.
func (s stepRunner) rollBack() progress {
	a := s.newApplier(s.Excluded.convergeable(s.renderer.revision), s.Excluded.includes)
	a.among, a.rollback = s.renderer.targetNames(), &unreverted{}
	result := overall(a.run())
	left := a.rollback.left
	if !result.done() || len(left) == 0 {
		return result
	}
	if !s.mayStillUseExtras(left) {
		pruned := s.prune(s.renderer, s.id, s.Excluded)
		if pruned.failed() {
			left = append(left, pruned.problem)
		} else if !pruned.done() {
			overdue := s.awaitDeadline(s.step.Since.Add(defaultTimeout))
			if !overdue && pruned.problem.Reason != events.ReasonMissingValue {
				return pruned
			}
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
func (s stepRunner) mayStillUseExtras(left []events.Problem) bool {
	extras := s.Objects.where(func(entry *Entry) bool {
		return !entry.isStepJob() && !entry.IsHook() && len(s.renderer.declarers(entry.Object)) == 0
	})
	return slices.ContainsFunc(left, func(problem events.Problem) bool {
		entry := s.Objects.Get(problem.Object)
		return entry != nil && entry.Applied != nil && slices.ContainsFunc(extras, func(extra *Entry) bool {
			return slices.Contains(entry.Applied.After, extra.Resource)
		})
	})
}

// tolerateInRollback counts a result as done if it has failed, been refused or timed
// out during a rollback, and keeps it to report at the end.
func (a *applier) tolerateInRollback(resource *workflow.Resource, target string, result progress) progress {
	if a.rollback == nil || result.status < waiting || !a.Reachable(target) {
		return result
	}
	refused := slices.Contains([]events.Reason{events.ReasonForbidden, events.ReasonOwnedByOther}, result.problem.Reason)
	if timeout := cmp.Or(a.timeoutOf(resource), defaultTimeout); !result.failed() && !refused {
		overdue := a.awaitDeadline(a.step.Since.Add(timeout))
		if !overdue {
			return result
		}
		result = timedOut(result, timeout)
	}
	a.rollback.left = append(a.rollback.left, result.problem)
	return progress{}
}
