package web

import (
	"maps"
	"slices"
	"time"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
)

// moment is how an incarnation stood after one record.
type moment struct {
	Position int64               `json:"position"`
	Time     time.Time           `json:"time"`
	Standing standing            `json:"standing"`
	Summary  projections.Summary `json:"summary"`
	// Runs has every run so far, oldest first.
	Runs    []run                `json:"runs,omitempty"`
	Targets []projections.Target `json:"targets,omitempty"`
	Objects []projections.Result `json:"objects,omitempty"`
	// Why goes by this history alone, since the others have moved on.
	Why projections.Cause `json:"why"`
}

type run struct {
	Number  int          `json:"number"`
	Plan    string       `json:"plan"`
	Cause   string       `json:"cause"`
	Phase   engine.Phase `json:"phase"`
	Started time.Time    `json:"started"`
	Ended   time.Time    `json:"ended,omitzero"`
	Steps   []step       `json:"steps,omitempty"`
}

type step struct {
	events.PlannedStep
	Phase   engine.Phase `json:"phase"`
	Started time.Time    `json:"started,omitzero"`
	Ended   time.Time    `json:"ended,omitzero"`
	Attempt int          `json:"attempt"`
	Message string       `json:"message"`
	// Asks means that the step waits for an approval.
	Asks bool `json:"asks,omitempty"`
	// Items is set for a group that is under way.
	Items projections.Count `json:"items,omitzero"`
}

// foldUpTo gives the state after the record at a position, or after the first if that is later.
func foldUpTo(records []events.Record, position int64, each func(before *engine.State, next events.Record)) (*engine.State, error) {
	state := &engine.State{}
	for i, record := range records {
		if i > 0 && record.Position > position {
			break
		}
		if each != nil {
			each(state, record)
		}
		if err := engine.Fold(state, record); err != nil {
			return nil, err
		}
	}
	return state, nil
}

func momentAt(records []events.Record, position int64) (moment, error) {
	runs := map[int]run{}
	note := func(state *engine.State) {
		for _, r := range state.Runs {
			runs[r.Number] = runOf(r)
		}
	}
	// A state forgets a finished run when the next starts, which may be in the record that finished it.
	state, err := foldUpTo(records, position, func(before *engine.State, next events.Record) {
		for i, decision := range next.Decisions {
			if _, starts := decision.(events.RunStarted); starts {
				partway, part := before.Clone(), next
				part.Decisions = next.Decisions[:i]
				if engine.Fold(partway, part) == nil {
					note(partway)
				}
			}
		}
	})
	if err != nil {
		return moment{}, err
	}
	note(state)
	return moment{
		Position: state.Position, Time: state.Time,
		Standing: standingOf(state), Summary: projections.SummaryOf(state),
		Runs:    slices.SortedFunc(maps.Values(runs), func(a, b run) int { return a.Number - b.Number }),
		Targets: projections.TargetsOf(state), Objects: projections.ResultsOf(state),
		Why: projections.Why(state, projections.WhyOptions{}),
	}, nil
}

func runOf(r *engine.Run) run {
	shown := run{Number: r.Number, Plan: r.Plan, Cause: r.Cause, Phase: r.Phase, Started: r.Started, Ended: r.Ended}
	var earlier []string
	for _, s := range r.Steps {
		// The engine's own steps wait for all before them, without saying so.
		if s.BuiltIn() {
			s.After = slices.Clone(earlier)
		}
		s.After = afterGroups(r, s)
		earlier = append(earlier, s.Name)
		asks := s.Problem.Reason == events.ReasonApproval && !s.Approved
		var items projections.Count
		if !s.Done() {
			items.Done, items.Total = s.ItemsDone()
		}
		shown.Steps = append(shown.Steps, step{s.PlannedStep, s.Phase, s.Started, s.Ended, s.Attempt, projections.MessageOf(&s), asks, items})
	}
	return shown
}

// afterGroups gives what a step waits for, such that the steps of a group's items are drawn between the group and what follows it.
func afterGroups(r *engine.Run, s engine.Step) []string {
	after := slices.Clone(s.After)
	if group, _, _ := workflow.SplitStepName(s.Name); group != "" {
		return append(after, group)
	}
	for _, other := range r.Steps {
		if group, _, _ := workflow.SplitStepName(other.Name); slices.Contains(s.After, group) {
			after = append(after, other.Name)
		}
	}
	return after
}
