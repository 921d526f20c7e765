package projections

import (
	"cmp"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

// maxListed keeps a status small, however many objects and targets there are.
const maxListed = 10

// Summary is how far the active run has got, or else the last to be active, and what has failed.
type Summary struct {
	// Standing is [Standing.Brief]. Only a status has it, for kubectl to show.
	Standing string `json:"standing,omitempty"`

	Run   int          `json:"run"`
	Plan  string       `json:"plan,omitempty"`
	Phase engine.Phase `json:"phase,omitempty"`
	// Percent is 100 only when the run has succeeded and no target is behind.
	Percent   int    `json:"percent"`
	Steps     Count  `json:"steps"`
	Resources Count  `json:"resources"`
	Targets   *Count `json:"targets,omitempty"`
	// Approvals holds the first ten steps that wait for one, in any run.
	Approvals []Approval `json:"approvals,omitempty"`
	// Windows holds the first ten runs that wait for one to open.
	Windows []ClosedWindow `json:"windows,omitempty"`
	// Failures holds the first ten, and MoreFailures counts the rest.
	Failures     []Failure `json:"failures,omitempty"`
	MoreFailures int       `json:"moreFailures,omitempty"`
	// Warnings are steps that were impossible, drift that is only reported, and objects left behind.
	Warnings []Failure `json:"warnings,omitempty"`
}

// Count is so many done, of a total.
type Count struct {
	Done  int `json:"done"`
	Total int `json:"total"`
}

// Failure is one thing that went wrong.
type Failure struct {
	Run     int           `json:"run,omitempty"`
	Plan    string        `json:"plan,omitempty"`
	Step    string        `json:"step,omitempty"`
	Target  string        `json:"target,omitempty"`
	Reason  events.Reason `json:"reason"`
	Message string        `json:"message"`
}

// SummaryOf sums up a history.
func SummaryOf(state *engine.State) Summary {
	summary := Summary{Run: cmp.Or(state.Resumed, state.LastRun), Approvals: approvalsOf(state), Windows: closedWindowsOf(state)}
	if active := state.Active(); active != nil {
		summary.Run = active.Number
	}
	var remote Count
	for _, target := range TargetsOf(state) {
		summary.Resources.Done += target.Resources.Done
		summary.Resources.Total += target.Resources.Total
		if target.Name == events.Local {
			continue
		}
		remote.Total++
		if target.Phase == TargetDeployed {
			remote.Done++
		}
		if target.Phase == TargetFailed {
			summary.Failures = append(summary.Failures, Failure{Target: target.Name, Reason: target.Reason, Message: target.Message})
		}
	}
	if remote.Total > 0 {
		summary.Targets = &remote
	}
	run := state.Run(summary.Run)
	if run != nil && run.WasWithdrawn() {
		run = nil
	}
	if run != nil {
		summary.Plan, summary.Phase, summary.Steps = run.Plan, run.Phase, countSteps(run)
	}
	summary.Percent = percent(state, run, summary)
	failures := append(failuresOf(state), summary.Failures...)
	summary.Failures, summary.MoreFailures = failures[:min(len(failures), maxListed)], max(0, len(failures)-maxListed)
	warnings := warningsOf(state)
	summary.Warnings = warnings[:min(len(warnings), maxListed)]
	return summary
}

func countSteps(run *engine.Run) Count {
	var count Count
	for i := range run.Steps {
		step := &run.Steps[i]
		if step.BuiltIn() || step.InGroup() {
			continue
		}
		count.Total++
		if step.Done() {
			count.Done++
		}
	}
	return count
}

func percent(state *engine.State, run *engine.Run, summary Summary) int {
	finished := run == nil && state.Succeeded != nil || run != nil && run.Phase == engine.Succeeded
	count := summary.Steps
	switch {
	case summary.Targets != nil && (run == nil || run.Converges()):
		count = *summary.Targets
		finished = finished && count.Done == count.Total
	case run != nil && run.Purpose == events.Teardown:
		count = Count{count.Done + len(state.Removed), count.Total + len(state.Removed) + state.Objects.Len()}
	case count.Total == 0:
		count = summary.Resources
	case run != nil:
		count = withItems(run, count)
	}
	switch {
	case finished:
		return 100
	case count.Total == 0:
		return 0
	}
	return min(99, 100*count.Done/count.Total)
}

// withItems counts a run's steps in hundredths, so that a group which is under way counts by its share of items.
func withItems(run *engine.Run, steps Count) Count {
	steps = Count{100 * steps.Done, 100 * steps.Total}
	for i := range run.Steps {
		if done, total := run.Steps[i].ItemsDone(); total > 0 && !run.Steps[i].Done() {
			steps.Done += 100 * done / total
		}
	}
	return steps
}

func failuresOf(state *engine.State) []Failure {
	var failures []Failure
	for _, run := range state.Runs {
		if run.Phase == engine.Failed {
			failure := Failure{Run: run.Number, Plan: run.Plan, Reason: run.Failure.Reason, Message: run.Failure.Message}
			if step := run.Step(run.FailedStep); step != nil {
				failure.Step = engine.StepName(step.Name)
			}
			failures = append(failures, failure)
		}
	}
	for _, plan := range sortedKeys(state.Schedules) {
		if message := state.Schedules[plan].Error; message != "" {
			failures = append(failures, Failure{Plan: plan, Reason: events.ReasonExpression, Message: "schedule: " + message})
		}
	}
	for _, concern := range statusConcerns(state) {
		failures = append(failures, Failure{Reason: concern.Reason, Message: concern.Message})
	}
	return failures
}

func warningsOf(state *engine.State) []Failure {
	var warnings []Failure
	for _, run := range state.Runs {
		for i := range run.Steps {
			if step := &run.Steps[i]; step.Problem.Reason == events.ReasonImpossible {
				warnings = append(warnings, Failure{Run: run.Number, Plan: run.Plan, Step: engine.StepName(step.Name), Reason: step.Problem.Reason, Message: step.Problem.Message})
			}
		}
	}
	for entry := range state.Objects.All() {
		if entry.Drift.Reason != "" {
			warnings = append(warnings, Failure{Reason: entry.Drift.Reason, Message: entry.Drift.Message})
		}
	}
	for _, removal := range state.Removed {
		if removal.Kept == events.ReasonAbandoned {
			warnings = append(warnings, Failure{Reason: removal.Kept, Message: removal.Object.String() + " was left behind"})
		}
		if removal.Message != "" {
			warnings = append(warnings, Failure{Reason: removal.Kept, Message: removal.Object.String() + " is kept: " + removal.Message})
		}
	}
	return warnings
}
