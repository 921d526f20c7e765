package inspect

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/projections/history"
)

// Origin is where a report comes from.
type Origin string

// The sources of a report. With FromNothing, the instance exists and no more is known.
const (
	FromHistory Origin = "history"
	FromStatus  Origin = "status"
	FromNothing Origin = "none"
)

// Unknown is the state of an attached object whose history is out of reach.
const Unknown projections.State = "Unknown"

// reasonUnseen means that no worker has yet taken in the instance's latest change.
const reasonUnseen events.Reason = "Unseen"

// Report is how one incarnation stands.
type Report struct {
	Instance events.Instance `json:"instance"`
	Source   Origin          `json:"source"`
	Created  time.Time       `json:"created,omitzero"`
	projections.Standing
	Suspended  bool                    `json:"suspended,omitempty"`
	ActivePlan *projections.ActivePlan `json:"activePlan,omitempty"`
	Summary    projections.Summary     `json:"summary"`

	// Revision is the one that it runs, and Pin the annotation that overrides the rollout.
	Revision string `json:"revision,omitempty"`
	Pin      string `json:"pin,omitempty"`

	// A list leaves out the rest, and of them a status has only the first two.
	Rollout   *Place               `json:"rollout,omitempty"`
	Requests  []engine.Answer      `json:"requests,omitempty"`
	Runs      []Run                `json:"runs,omitempty"`
	Resources []projections.Result `json:"resources,omitempty"`
	Targets   []projections.Target `json:"targets,omitempty"`
}

// Run is the latest run, or an earlier one that is unfinished or has failed.
type Run struct {
	Number  int            `json:"number"`
	Plan    string         `json:"plan"`
	Purpose events.Purpose `json:"purpose"`
	Cause   string         `json:"cause,omitempty"`
	Phase   engine.Phase   `json:"phase"`
	Started time.Time      `json:"started"`
	Ended   time.Time      `json:"ended,omitzero"`
	Steps   []Step         `json:"steps"`
}

// Step is one step of a [Run].
type Step struct {
	Name string `json:"name"`
	// Verb is empty for the steps that the engine adds.
	Verb    string       `json:"verb,omitempty"`
	Phase   engine.Phase `json:"phase"`
	Started time.Time    `json:"started,omitzero"`
	Ended   time.Time    `json:"ended,omitzero"`
	Attempt int          `json:"attempt,omitempty"`
	events.Problem
	// Resources are the ids that it applies or deletes.
	Resources []string `json:"resources,omitempty"`
	// Approved means that it has had its answer, though its reason stays until its run has its turn.
	Approved bool `json:"-"`
}

// Report tells in full how an incarnation stands.
func (in *Installation) Report(ctx context.Context, found Found) Report {
	report := brief(found)
	report.Instance.Workflow = in.PresentName(found.Instance.Workflow)
	in.addRevision(&report, found)
	if found.History == nil {
		if found.hasStatus() {
			report.Requests = StatusOf(found.Object).Requests
		}
		return report
	}
	state := found.History.State
	report.Requests = projections.StatusOf(state).Requests
	report.Resources = projections.ResultsOf(state)
	report.Targets = slices.DeleteFunc(projections.TargetsOf(state), func(target projections.Target) bool { return target.Name == events.Local })
	for _, run := range state.Runs {
		report.Runs = append(report.Runs, in.run(ctx, run))
	}
	if standing, isUnseen := in.Unseen(ctx, found); isUnseen {
		report.Standing = standing
	}
	return report
}

// Unseen gives the standing of an instance that has been edited or deleted since the end of its history, which must have been found.
func (in *Installation) Unseen(ctx context.Context, found Found) (_ projections.Standing, isUnseen bool) {
	state, object := found.History.State, found.observed
	// A history has hashes where the cluster has a Secret's values.
	if found.Object.Exists() && (found.Instance.Group != "" || found.Instance.Kind != "Secret") {
		object = found.Object
	}
	return unseen(object, "its latest change"), object.Exists() && engine.Unseen(state, in.revision(ctx, state.Desired), object)
}

func (in *Installation) run(ctx context.Context, run *engine.Run) Run {
	told := Run{
		Number: run.Number, Plan: run.Plan, Purpose: run.Purpose, Cause: run.Cause,
		Phase: run.Phase, Started: run.Started, Steps: make([]Step, len(run.Steps)),
	}
	if !run.Unfinished() {
		told.Ended = run.Ended
	}
	resources := map[string][]string{}
	if revision := in.revision(ctx, run.Inputs); revision != nil && revision.Plan(run.Plan) != nil {
		for _, step := range revision.Plan(run.Plan).Steps {
			resources[step.Name] = step.Resources
		}
	}
	for i := range run.Steps {
		step := &run.Steps[i]
		told.Steps[i] = Step{
			Name: engine.StepName(step.Name), Verb: step.Verb, Phase: step.Phase, Started: step.Started,
			Attempt: step.Attempt, Approved: step.Approved, Problem: step.Problem, Resources: resources[workflow.DeclaredName(step.Name)],
		}
		told.Steps[i].Message = projections.MessageOf(step)
		if step.Phase != engine.Running {
			told.Steps[i].Ended = step.Ended
		}
	}
	return told
}

// brief is the part of a report that a list shows.
func brief(found Found) Report {
	report := Report{Instance: found.Instance, Source: FromNothing, Created: found.Object.CreationTimestamp.UTC()}
	damage, damaged := found.Damage()
	switch {
	case damaged:
		report.Standing = damage
	case found.History != nil:
		state := found.History.State
		report.Source, report.Standing, report.Suspended = FromHistory, projections.StandingOf(state), state.Suspended
		report.ActivePlan, report.Summary = projections.ActivePlanOf(state), projections.SummaryOf(state)
		if report.Created.IsZero() {
			report.Created = state.Created
		}
	case !found.Object.Exists():
		report.Standing = standing(projections.Ended, "Deleted", "it has been deleted")
	case found.Attached:
		report.Standing = unseen(found.Object, "it")
	default:
		status := StatusOf(found.Object)
		report.Source, report.Standing = FromStatus, statusStanding(found.Object, status)
		report.Suspended = status.Condition(projections.Suspended).Status == "True"
		report.ActivePlan, report.Summary = status.ActivePlan, status.Summary
		report.Summary.Standing = "" // the report has it in full
	}
	return report
}

func standing(state projections.State, reason events.Reason, message string) projections.Standing {
	return projections.Standing{State: state, Problem: events.Problem{Reason: reason, Message: message}}
}

func unseen(object kube.Object, what string) projections.Standing {
	if object.Terminating() {
		return standing(projections.Deleting, reasonUnseen, "no worker has reported on its deletion yet")
	}
	return standing(projections.Reconciling, reasonUnseen, "no worker has reported on "+what+" yet")
}

// StatusOf reads the part of an instance's status that is Reckon's.
func StatusOf(object kube.Object) projections.Status {
	var fields struct{ Status projections.Status }
	_ = json.Unmarshal(object.Raw, &fields) // anyone may have written anything there
	return fields.Status
}

// StatusStanding is how an instance stands by its status alone.
func StatusStanding(object kube.Object) projections.Standing {
	return statusStanding(object, StatusOf(object))
}

func statusStanding(object kube.Object, status projections.Status) projections.Standing {
	switch {
	case status.Condition(projections.Ready).Status == "":
		return unseen(object, "it")
	case status.ObservedGeneration != object.Generation:
		return unseen(object, "its latest change")
	}
	return status.Standing(object.Terminating())
}

// Readable is an error for an attached object when there is no store.
func (in *Installation) Readable(found Found) error {
	if !found.Attached {
		return nil
	}
	return in.NeedStore("an attached kind has no status of Reckon's, so " + found.Instance.String())
}

// ReasonDamaged means that records are missing from the history, or cannot be read.
const ReasonDamaged events.Reason = "HistoryDamaged"

// withHistory keeps a damaged history apart, so that nothing takes its state for the present one.
func (f Found) withHistory(h *history.History) Found {
	f.History, f.damaged, f.outdated = h, nil, nil
	if h.Damage != nil {
		f.History, f.damaged = nil, h
	}
	return f
}

// anyHistory is the incarnation's history, whole or not, or nil.
func (f Found) anyHistory() *history.History {
	return cmp.Or(f.damaged, f.outdated, f.History)
}

// Damage says how an incarnation stands if its history is damaged, which its status cannot know.
func (f Found) Damage() (projections.Standing, bool) {
	const damage = "records of its history are missing or damaged"
	state := projections.Reconciling
	switch {
	case f.damaged == nil:
		return projections.Standing{}, false
	case f.damaged.Ended:
		return standing(projections.Ended, ReasonDamaged, "it has ended, and "+damage), true
	case f.Object.Terminating():
		state = projections.Deleting
	}
	return standing(state, ReasonDamaged, damage+"; a running worker mends it by itself"), true
}

// Activity says in one line what the instance is doing, or else how it stands.
func (r Report) Activity() string {
	active := r.ActivePlan
	switch {
	case r.Suspended:
		return r.Instance.String() + " is suspended"
	case active == nil || active.Message == "":
		return fmt.Sprintf("%s is %s: %s", r.Instance, r.State, r.Message)
	}
	return fmt.Sprintf("%s is in plan %s (run %d), step %s: %s", r.Instance, active.Name, active.Run, active.Step, active.Message)
}
