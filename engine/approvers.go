package engine

import (
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow"
)

// question is what the approver of a waiting step is asked, or else why its run began.
func question(run *Run, step *Step) string {
	if _, message, found := strings.Cut(step.Problem.Message, "waiting for approval: "); found && message != "" {
		return message
	}
	return run.Cause
}

// teardownAwaitsApprover reports whether abandoning the teardown would pass over an approval.
func (t *Turn) teardownAwaitsApprover() bool {
	if t.Deletion.Orphan { // every step is skipped in any case
		return false
	}
	if run := t.Teardown(); run != nil {
		return run.anyStep(func(step *Step) bool {
			return step.Verb == string(workflow.VerbApprove) && !step.Done() && !step.Approved
		}) != nil
	}
	return slices.ContainsFunc(t.revisions, func(known hashedRevision) bool {
		plan := known.revision.Plan(planDelete)
		return plan != nil && slices.ContainsFunc(plan.Steps, func(step *workflow.Step) bool { return step.Verb == workflow.VerbApprove })
	})
}

// followsUnfinished looks through skipped steps. One can be skipped before its turn,
// and that must not let the steps after it overtake those before it, an approval least of all.
func followsUnfinished(run *Run, step *Step) bool {
	var seen map[string]bool
	for names := step.After; len(names) > 0; names = names[1:] {
		earlier := run.Step(names[0])
		switch {
		case earlier == nil || seen[earlier.Name]:
		case !earlier.Done():
			return true
		case earlier.Phase == Skipped:
			put(&seen, earlier.Name, true)
			names = slices.Concat(names, earlier.After)
		}
	}
	return false
}
