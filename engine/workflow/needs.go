package workflow

import "slices"

// HasStep reports whether any plan has a step that matches.
func (r *Revision) HasStep(match func(*Step) bool) bool {
	return slices.ContainsFunc(r.Plans, func(plan *Plan) bool { return slices.ContainsFunc(plan.Steps, match) })
}

// NeedsCheckpoint reports whether losing a history could repeat a step, pass an approval, or undo what a plan has left in place.
func (r *Revision) NeedsCheckpoint() bool {
	return r.HasStep(func(step *Step) bool {
		return step.Verb == VerbJob || step.Verb == VerbCall || step.Verb == VerbApprove || step.Once || step.With != nil
	})
}

// AsksApproval reports whether a plan other than the delete plan has an approve step.
func (r *Revision) AsksApproval() bool {
	return slices.ContainsFunc(r.Plans, func(plan *Plan) bool {
		return plan.Name != "delete" && slices.ContainsFunc(plan.Steps, func(step *Step) bool { return step.Verb == VerbApprove })
	})
}
