package inspect

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
)

const (
	asking     = "waiting for approval"
	planDelete = "delete"
)

// lossWording is how the engine asks for data to be given up. An author's question that reads so is treated with the same care.
var lossWording = regexp.MustCompile(asking + `: [A-Z]\w*/\S+ .*\bwould\b`)

// Aim is what a request would act on in one instance, as far as a listing shows that.
type Aim struct {
	// Place is zero for a request that is about no run.
	projections.Place
	// Message is what that step asks, waits for or failed with.
	Message string
}

// GivesUpData reports whether an approval of it would destroy data.
func (a Aim) GivesUpData() bool { return lossWording.MatchString(a.Message) }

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
		active = Aim{projections.Place{Plan: plan.Name, Run: plan.Run, Step: plan.Step}, plan.Message}
	}
	failure, hasFailed := report.Summary.FailedRun(report.Standing)
	if hasFailed {
		failed = Aim{projections.Place{Plan: failure.Plan, Run: failure.Run, Step: failure.Step}, failure.Message}
	}
	switch request.Action {
	case events.ActionApprove, events.ActionReject:
		return firstAt(request.Step, questions(report, active)...)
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
			return firstAt("", append(questions(report, active), closedWindows(report)...)...)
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

// questions lists the steps that wait for approval. Only the message names those of a run that has given way to another.
func questions(report Report, active Aim) (aims []Aim) {
	if active.Run != 0 && report.ActivePlan.Reason == events.ReasonApproval {
		aims = append(aims, active)
	}
	if !slices.Contains(report.Reasons(), events.ReasonApproval) {
		return aims
	}
	for part := range strings.SplitSeq(report.Message, "; ") {
		where, question, asks := strings.Cut(part, ": "+asking)
		place := projections.Standing{Problem: events.Problem{Message: where}}.Place()
		if asks && place.Run != 0 && place != active.Place {
			aims = append(aims, Aim{place, asking + question})
		}
	}
	return aims
}

// closedWindows lists the runs that wait for one, each at the step by which a user skips that.
func closedWindows(report Report) (aims []Aim) {
	if !slices.Contains(report.Reasons(), events.ReasonWindow) {
		return nil
	}
	for part := range strings.SplitSeq(report.Message, "; ") {
		where, wait, _ := strings.Cut(part, ": ")
		place := projections.Standing{Problem: events.Problem{Message: where}}.Place()
		if place.Run != 0 && place.Step == "" && strings.Contains(wait, "window") {
			place.Step = engine.StepName(engine.StepWindow)
			aims = append(aims, Aim{place, wait})
		}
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
	var steps []string
	counts, deletes := map[string]int{}, false
	for _, aim := range aims {
		if request.Action == events.ActionApprove && aim.GivesUpData() {
			continue // It is never approved in this way.
		}
		step := fmt.Sprintf("%s, of plan %s", workflow.DeclaredName(aim.Step), aim.Plan)
		if counts[step] == 0 {
			steps = append(steps, step)
		}
		counts[step]++
		deletes = deletes || aim.Plan == planDelete
	}
	for i, step := range steps {
		steps[i] = fmt.Sprintf("%s (%d)", step, counts[step])
	}
	switch {
	case len(steps) > 1:
		return ambiguous(fmt.Sprintf("the instances are at different steps, so nothing was asked; name the STEP to %s, or narrow the choice:", request.Action), steps)
	case deletes && request.Action != events.ActionReject:
		return ambiguous(fmt.Sprintf("the instances are being deleted, so nothing was asked; name the STEP to %s:", request.Action), steps)
	}
	return nil
}
