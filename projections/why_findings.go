package projections

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

// finding is a problem of one instance, before it is followed.
type finding struct {
	text    string
	problem events.Problem
	run     *engine.Run
	step    *engine.Step
}

func findingsOf(state *engine.State) []finding {
	var findings []finding
	add := func(problem events.Problem) {
		told := slices.ContainsFunc(findings, func(found finding) bool { return found.problem.Object == problem.Object })
		if problem.Reason != "" && (!told || problem.Object == events.Ref{}) {
			findings = append(findings, finding{text: problem.Message, problem: problem})
		}
	}
	for _, run := range state.Runs {
		if state.Deletion == nil || run == state.Teardown() {
			findings = append(findings, windowFindings(state, run, runFindings(state, run))...)
		}
	}
	switch {
	case state.Ended:
		for _, removal := range state.Removed {
			add(events.Problem{Reason: removal.Kept, Object: removal.Object, Message: fmt.Sprintf("%s was kept: %s", removal.Object, cmp.Or(removal.Message, strings.ToLower(string(removal.Kept))))})
		}
	case state.Deletion == nil:
		add(state.Awaited)
		if active := state.Active(); active != nil && state.Outdated() && state.Awaited.Reason == "" {
			add(events.Problem{Reason: reasonRunning, Message: "a change is queued behind " + placeIn(active, nil)})
		}
	case state.Teardown() == nil:
		add(state.Deletion.Held)
		return findings
	}
	for _, problem := range objectProblems(state) {
		add(problem)
	}
	if state.Converged && state.Deletion == nil && state.Health().Unmet.Reason != "" {
		findings = append(findings, finding{text: state.Health().Unmet.Message, problem: state.Health().Unmet})
	}
	for _, concern := range ConcernsOf(state) {
		// The findings about runs and objects already cover the other concerns.
		forgotten := concern.Reason == ReasonRunFailed && !slices.ContainsFunc(state.Runs, func(run *engine.Run) bool {
			return run.Plan == concern.Subject && run.Phase == engine.Failed
		})
		isTold := slices.ContainsFunc(findings, func(found finding) bool { return found.problem.Message == concern.Message })
		if forgotten || concern.Reason == events.ReasonInvalidSchedule && !isTold || concern.Reason == ReasonStatusFailed || concern.Reason == ReasonNotifyFailed {
			add(events.Problem{Reason: concern.Reason, Message: concern.Message})
		}
	}
	return findings
}

func runFindings(state *engine.State, run *engine.Run) []finding {
	var findings []finding
	for i := range run.Steps {
		step := &run.Steps[i]
		failed := step.Phase == engine.Failed && (run.Phase == engine.Failed || run.Unfinished())
		waits := run.Unfinished() && !step.Done() && (step.Phase == engine.Running || step.Problem.Reason != "")
		if (failed || waits) && !step.HasItemsOpen() {
			found := finding{problem: step.Problem, run: run, step: step}
			if found.problem.Reason == "" {
				found.problem = untried(state, run, step)
			}
			found.text = stepText(run, step, found.problem.Message)
			findings = append(findings, found)
		}
	}
	if len(findings) == 0 && run.Phase == engine.Failed {
		return []finding{{text: placeIn(run, nil) + " failed: " + run.Failure.Message, problem: run.Failure, run: run}}
	}
	return findings
}

func untried(state *engine.State, run *engine.Run, step *engine.Step) events.Problem {
	for _, pending := range state.Commands() {
		switch {
		case pending.Run != run.Number || pending.Step != step.Name:
		case pending.Traits().Replies:
			return events.Problem{Reason: events.ReasonApplying, Message: "calling " + pending.Subject()}
		case pending.Traits().ForRelease:
			return events.Problem{Reason: events.ReasonApplying, Message: fmt.Sprintf("about to %s %s", pending.Verb, pending.Subject())}
		default:
			return events.Problem{Reason: events.ReasonApplying, Message: fmt.Sprintf("about to %s %s", pending.Verb, pending.Object)}
		}
	}
	return events.Problem{Reason: events.ReasonApplying, Message: "it is under way"}
}

func stepText(run *engine.Run, step *engine.Step, message string) string {
	subject := fmt.Sprintf("step %q", step.Name) + placeInGroup(run, step)
	if step.BuiltIn() {
		subject = "the " + engine.StepName(step.Name) + " step"
	}
	if run.Purpose != events.Teardown {
		subject += " of " + placeIn(run, nil)
	}
	switch {
	case step.Phase != engine.Failed:
		return subject + ": " + message
	case strings.HasPrefix(message, "failed ") || strings.HasPrefix(message, "timed out "):
		return subject + " " + message
	}
	return subject + " failed: " + message
}

// objectProblems has one problem for each offline target, and one for each other object that is not as it should be.
func objectProblems(state *engine.State) []events.Problem {
	var problems []events.Problem
	offline := map[string]bool{}
	for target := range state.Behind {
		offline[target] = !state.Reachable(target)
	}
	for entry := range state.Objects.All() {
		result, target := resultOf(state, entry), entry.Object.Target
		problem := events.Problem{Reason: result.Reason, Message: entry.Object.String() + ": " + result.Message, Object: entry.Object}
		switch {
		case entry.Resource == "" || entry.IsHook() || offline[target]:
		case state.Deletion != nil && result.Outcome != events.Deleting && result.Outcome != OutcomePending:
		case !result.Ready:
			problems = append(problems, problem)
		case entry.Drift.Reason != "":
			problems = append(problems, events.Problem{Reason: entry.Drift.Reason, Message: entry.Drift.Message, Object: entry.Object})
		}
	}
	for _, target := range slices.Sorted(maps.Keys(offline)) {
		if offline[target] && state.Deletion == nil {
			problems = append(problems, events.Problem{
				Reason: events.ReasonUnreachable, Message: fmt.Sprintf("target %s is behind: its agent is offline", target),
				Object: events.Ref{Target: events.Local, Group: "reckon.dev", Kind: targetKind, Name: target},
			})
		}
	}
	return problems
}

const targetKind = "Target"
