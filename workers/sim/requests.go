package sim

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

func (s *simulation) request(l *life, request events.Request) bool {
	object := s.checker.stored(l)
	if object == nil {
		return false
	}
	if request.Action == events.ActionApprove {
		l.approvals++
	}
	l.windows.overridden = l.windows.overridden || isWindowSkip(request)
	request.Workflow, request.MayApprove = l.revision.Name, request.Action == events.ActionAbandon
	return s.submit(object, request)
}

// submit annotates an instance or a Workflow with a request.
func (s *simulation) submit(object *model.Object, request events.Request) bool {
	s.requests++
	request.UID, request.At = object.UID, s.now
	return s.user(s.hub).Edit(object, func(tree map[string]any) {
		model.Set(tree, compact(request), "metadata", "annotations", fmt.Sprintf("%sr%d", events.RequestPrefix, s.requests))
	}) == nil
}

// makeRequest mostly asks for what makes sense at the moment, and sometimes for anything.
func (s *simulation) makeRequest(random *rand.Rand) bool {
	l, ok := pick(random, slices.DeleteFunc(slices.Clone(s.checker.lives), func(l *life) bool { return s.checker.object(l) == nil }))
	if !ok {
		return false
	}
	state := s.reader.state(l.instance)
	actions := []events.Action{
		events.ActionRun, events.ActionRun, events.ActionRun, events.ActionRun, events.ActionSuspend, events.ActionResume,
		events.ActionRetry, events.ActionCancel, events.ActionApprove, events.ActionAdopt,
	}
	switch {
	case random.IntN(4) == 0:
	case state.Suspended:
		actions = []events.Action{events.ActionResume}
	case approval(state).Action != "":
		actions = []events.Action{events.ActionApprove, events.ActionApprove, events.ActionApprove, events.ActionReject}
	case failedRun(state) != nil:
		actions = []events.Action{events.ActionRetry, events.ActionRetry, events.ActionSkip}
	case awaitingWindow(state) != nil && random.IntN(4) == 0:
		return s.request(l, skipWindow(state))
	case state.Deletion != nil:
		actions = append(actions, events.ActionAbandon, events.ActionAbandon)
	}
	request := events.Request{}
	request.Action, _ = pick(random, actions)
	switch request.Action {
	case events.ActionRun:
		plan, _ := pick(random, requestable(l.revision))
		request.Plan, request.Args = plan.Name, s.suite.argumentsOf(l.revision, plan)
	case events.ActionSkip:
		l.skipped = true
		if run := failedRun(state); run != nil {
			request.Step = run.FailedStep
		}
	case events.ActionAbandon:
		l.abandoned = true
	}
	return s.request(l, request)
}

// requestable lists the plans that users may ask for, and thrice those that start in no other way.
func requestable(revision *workflow.Revision) []*workflow.Plan {
	var plans []*workflow.Plan
	for _, plan := range revision.Plans {
		switch {
		case plan.Name == "delete":
		case plan.Name == "deploy" || plan.Name == "update" || plan.HasOnChange():
			plans = append(plans, plan)
		default:
			plans = append(plans, plan, plan, plan)
		}
	}
	return plans
}

// argumentsOf makes up a value for each argument that a plan declares without a default.
func (s *Suite) argumentsOf(revision *workflow.Revision, plan *workflow.Plan) map[string]string {
	if _, err := plan.Args(nil); err == nil {
		return nil
	}
	for _, declared := range kube.ListAt(s.documents[slices.Index(s.revisions, revision)].Object, "spec", "plans") {
		if kube.TextAt(declared, "name") != plan.Name {
			continue
		}
		for _, value := range []string{placeholder, "1", "true"} {
			args := map[string]string{}
			for name := range kube.MapAt(declared, "args") {
				args[name] = value
			}
			if _, err := plan.Args(args); err == nil {
				return args
			}
		}
	}
	return nil
}

// approval gives the request that a waiting step needs, or one with no action.
func approval(state *engine.State) events.Request {
	for _, run := range state.Runs {
		for _, step := range run.Steps {
			if run.Unfinished() && step.Phase == engine.Running && step.Problem.Reason == events.ReasonApproval && !step.Approved {
				return events.Request{Action: events.ActionApprove, Run: run.Number, Step: step.Name}
			}
		}
	}
	return events.Request{}
}

// failedRun gives the failed run that keeps an instance from being ready or from going, or nil.
func failedRun(state *engine.State) *engine.Run {
	run := state.Teardown()
	if state.Deletion == nil {
		run = state.Change()
	}
	if run != nil && run.Phase == engine.Failed {
		return run
	}
	return nil
}

// lacksArchive reports whether a teardown has failed to hand a release back, since its archive is lost and the Workflow has no chart to fetch.
func (s *simulation) lacksArchive(l *life) bool {
	run := failedRun(s.reader.state(l.instance))
	return run != nil && run.Purpose == events.Teardown && strings.Contains(run.Failure.Message, "is no longer stored") &&
		!s.checker.revisionOf(l).Needs().Charts()
}

// starvedStep names a step of a teardown that waits for a value of something that is used.
// If the history had that value and has lost or dropped it, only a user can say whether to go on without the step.
func starvedStep(state *engine.State) string {
	if run := state.Teardown(); run != nil {
		for _, step := range run.Steps {
			if step.Phase == engine.Running && step.Problem.Reason == events.ReasonMissingUse {
				return step.Name
			}
		}
	}
	return ""
}
