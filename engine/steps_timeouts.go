package engine

import (
	"cmp"
	"time"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

// limits gives the step's timeout and retries for its present item. If they have no values, they are the defaults.
func (s stepRunner) limits() (workflow.Limits, progress) {
	switch {
	case s.definition == nil:
		return workflow.Limits{Timeout: defaultTimeout}, progress{}
	case s.outOfItems():
		return workflow.Limits{Timeout: s.definition.Timeout, Retries: s.definition.Retries}, progress{}
	}
	// Few steps have an expression here, so the item is decoded only for one that does.
	limits, err := s.renderer.revision.LimitsOf(s.definition, func(name string) (any, bool) { return s.scope()(name) })
	if err != nil {
		return limits, s.renderer.explain(err, events.Local)
	}
	return limits, progress{}
}

// timeoutOf gives 0 for a resource that has none of its own. One whose timeout fails does not render.
func (r *renderer) timeoutOf(resource *workflow.Resource) time.Duration {
	timeout, _ := resource.TimeoutIn(r.scope(events.Local))
	return timeout
}

func (s stepRunner) timeout() time.Duration {
	timeout := defaultTimeout
	limits, _ := s.limits()
	switch {
	case s.step.Name == stepTeardown || s.step.Name == stepApprove || s.step.Confirming != nil && s.step.Problem.Reason == events.ReasonApproval:
		return 0
	case s.definition == nil:
	case s.definition.Batch != nil:
		return 0 // each batch has the timeout to itself
	case limits.Timeout > 0 || !s.cascading():
		timeout = limits.Timeout
	}
	// A resource's own timeout holds while it is the one being waited for.
	if entry := s.Objects.Get(s.step.Problem.Object); entry != nil && s.applies() {
		if resource := s.renderer.revision.Resource(entry.Resource); resource != nil {
			return cmp.Or(s.renderer.timeoutOf(resource), timeout)
		}
	}
	return timeout
}

func (s stepRunner) withinTimeout(result progress) progress {
	if result.status != waiting {
		return result
	}
	s.recordWait(result.problem)
	return s.failAfter(s.timeout(), result)
}

// failAfter fails a wait once the attempt or batch has lasted for a timeout. Zero is no timeout.
func (s stepRunner) failAfter(timeout time.Duration, result progress) progress {
	if result.status != waiting || timeout <= 0 {
		return result
	}
	overdue := s.awaitDeadline(s.step.Since.Add(timeout))
	if !overdue {
		return result
	}
	return timedOut(result, timeout)
}

func timedOut(result progress, timeout time.Duration) progress {
	return fail(events.ReasonTimeout, "timed out after %s: %s", timeout, result.problem.Message).about(result.problem.Object)
}

// pauseFor waits until some time has passed since the attempt began, or the last batch ended.
func (s stepRunner) pauseFor(pause time.Duration, format string, args ...any) progress {
	due := s.awaitDeadline(s.step.Since.Add(pause))
	if due {
		return progress{}
	}
	return wait(events.ReasonSleeping, format, args...)
}
