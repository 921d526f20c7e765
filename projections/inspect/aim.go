package inspect

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
)

const planDelete = "delete"

// Aim is what a request would act on in one instance, as far as a listing shows that.
type Aim struct {
	// Place is zero for a request that is about no run.
	projections.Place
	// Message is what that step asks, waits for or failed with.
	Message string
	// GivesUpData means that approving it agrees to a loss of data.
	GivesUpData bool
}

// String is empty for an aim at no run.
func (a Aim) String() string {
	if a.Run == 0 {
		return ""
	}
	text := fmt.Sprintf("plan %s (run %d)", a.Plan, a.Run)
	if a.Step != "" {
		text += ", step " + a.Step
	}
	return strings.TrimSuffix(text+": "+a.Message, ": ")
}

// Confine keeps a request from reaching any other run or step than the aim's.
func (a Aim) Confine(request events.Request) events.Request {
	if a.Run != 0 {
		request.Run = a.Run
	}
	// A skip may name a whole group of steps.
	if request.Action == events.ActionApprove || request.Action == events.ActionReject || request.Action == events.ActionSkip && request.Step == "" {
		request.Step = a.Step
	}
	return request
}

// AimOf reports false if the instance has nothing for the request to act on.
func AimOf(report Report, request events.Request) (Aim, bool) {
	var active, failed Aim
	if plan := report.ActivePlan; plan != nil {
		active = Aim{Place: projections.Place{Plan: plan.Name, Run: plan.Run, Step: plan.Step}, Message: plan.Message}
	}
	failure, hasFailed := report.Summary.FailedRun(report.Standing)
	if hasFailed {
		failed = Aim{Place: projections.Place{Plan: failure.Plan, Run: failure.Run, Step: failure.Step}, Message: failure.Message}
	}
	switch request.Action {
	case events.ActionApprove, events.ActionReject:
		return firstAt(request.Step, questions(report)...)
	case events.ActionRetry:
		return failed, hasFailed || report.State == projections.Stalled
	case events.ActionSkip:
		if request.Step == "" { // a step that is merely running is not passed over unnamed
			return firstAt("", failed)
		}
		return firstAt(request.Step, append(closedWindows(report), active, failed)...)
	case events.ActionCancel:
		if active.Run == 0 && report.Reason == events.ReasonHistoryLost {
			return failed, true
		}
		if active.Run == 0 {
			return firstAt("", append(questions(report), closedWindows(report)...)...)
		}
		return Aim{Place: projections.Place{Plan: active.Plan, Run: active.Run}}, true
	case events.ActionSuspend:
		return Aim{}, !report.Suspended
	case events.ActionResume:
		return Aim{}, report.Suspended
	case events.ActionAdopt:
		return Aim{}, report.Reason == events.ReasonOwnedByOther || report.ActivePlan != nil && report.ActivePlan.Reason == events.ReasonOwnedByOther
	case events.ActionAbandon:
		return Aim{}, request.Target != "" || report.State == projections.Deleting || active.Plan == planDelete || failed.Plan == planDelete
	case events.ActionRun:
	}
	return Aim{}, true
}

func questions(report Report) (aims []Aim) {
	for _, waiting := range report.Summary.Approvals {
		aims = append(aims, Aim(waiting))
	}
	return aims
}

// closedWindows lists the runs that wait for one, each at the step by which a user skips that.
func closedWindows(report Report) (aims []Aim) {
	for _, closed := range report.Summary.Windows {
		place := projections.Place{Plan: closed.Plan, Run: closed.Run, Step: engine.StepName(engine.StepWindow)}
		aims = append(aims, Aim{Place: place, Message: closed.Message})
	}
	return aims
}

// firstAt finds the first aim at a step that a user may mean by a name, or at any if that is empty.
func firstAt(step string, aims ...Aim) (Aim, bool) {
	step = engine.StepName(step)
	for _, aim := range aims {
		if aim.Run != 0 && (step == "" || engine.StepIsMeant(aim.Step, step) || strings.HasPrefix(aim.Step, step+"/")) {
			return aim, true
		}
	}
	return Aim{}, false
}

// CheckAlike refuses to answer or skip, in one go and unnamed, steps that are not all the same or that belong to a deletion.
// Whoever asks for that has one step in mind, and may not know of the others.
func CheckAlike(request events.Request, aims []Aim) error {
	if request.Step != "" || !slices.Contains([]events.Action{events.ActionApprove, events.ActionReject, events.ActionSkip}, request.Action) {
		return nil
	}
	if request.Action == events.ActionApprove { // A loss of data is never approved in this way.
		aims = slices.DeleteFunc(slices.Clone(aims), func(aim Aim) bool { return aim.GivesUpData })
	}
	steps := countBySteps(aims)
	deletes := slices.ContainsFunc(aims, func(aim Aim) bool { return aim.Plan == planDelete })
	switch {
	case len(steps) > 1:
		return ambiguous(fmt.Sprintf("the instances are at different steps, so nothing was asked; name the STEP to %s, or narrow the choice:", request.Action), steps)
	case deletes && request.Action != events.ActionReject:
		return ambiguous(fmt.Sprintf("the instances are being deleted, so nothing was asked; name the STEP to %s:", request.Action), steps)
	}
	return nil
}

// CheckStep refuses a step that no instance is at while some are at others, since it is most likely misspelt.
func CheckStep(request events.Request, reports []Report) error {
	var others []Aim
	for _, report := range reports {
		if _, applies := AimOf(report, request); applies {
			return nil
		}
		if aim, applies := AimOf(report, events.Request{Action: request.Action}); applies {
			others = append(others, aim)
		}
	}
	if others == nil {
		return nil
	}
	return hopeless{ambiguous(fmt.Sprintf("no instance has a step %q to %s, so nothing was asked; they are at:", request.Step, request.Action), countBySteps(others))}
}

// countBySteps gives lines like "confirm, of plan upgrade (2)".
func countBySteps(aims []Aim) []string {
	var steps []string
	counts := map[string]int{}
	for _, aim := range aims {
		step := fmt.Sprintf("%s, of plan %s", workflow.DeclaredName(aim.Step), aim.Plan)
		if counts[step] == 0 {
			steps = append(steps, step)
		}
		counts[step]++
	}
	for i, step := range steps {
		steps[i] = fmt.Sprintf("%s (%d)", step, counts[step])
	}
	return steps
}
