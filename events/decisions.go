package events

import (
	"encoding/json"
	"time"
)

// Purpose is why a run exists, which decides what follows its steps and what may interrupt it.
type Purpose string

const (
	// Converge brings the cluster to new inputs.
	Converge Purpose = "converge"
	// Operate is a plan run by request or schedule.
	Operate Purpose = "operate"
	// Recover is a plan named by a failed plan's onFailure.
	Recover Purpose = "recover"
	// Rollback converges on the last successful inputs again.
	Rollback Purpose = "rollback"
	// Repair asks for the approval that a repair needs before it gives up data.
	Repair Purpose = "repair"
	// Teardown ends the incarnation.
	Teardown Purpose = "teardown"
)

// RunStarted begins a run.
type RunStarted struct {
	event
	Run     int     `json:"run"`
	Plan    string  `json:"plan"`
	Purpose Purpose `json:"purpose"`
	Cause   string  `json:"cause,omitempty"`
	// Inputs is the hash of the inputs that the run keeps from start to end.
	Inputs  string          `json:"inputs,omitempty"`
	Args    json.RawMessage `json:"args,omitempty"`
	Request string          `json:"request,omitempty"`
	Steps   []PlannedStep   `json:"steps,omitempty"`
	// Then lists the plans that the same change also calls for.
	Then []string `json:"then,omitempty"`
	// Continues marks a run that was in an earlier run's Then.
	Continues bool `json:"continues,omitempty"`
	// Windowed means that its steps, approvals aside, wait for a [WindowPassed].
	Windowed bool `json:"windowed,omitempty"`
	// Expected estimates the number of objects in each target, for a run that converges.
	Expected map[string]int `json:"expected,omitempty"`
}

// PlannedStep is a step's place in its plan. The engine's own steps have their names in parentheses.
type PlannedStep struct {
	Name  string   `json:"name"`
	Verb  string   `json:"verb"`
	After []string `json:"after,omitempty"`
}

// RunSucceeded ends a run.
type RunSucceeded struct {
	event
	Run int `json:"run"`
}

// RunFailed halts a run, which a request may take up again.
type RunFailed struct {
	event
	Run  int    `json:"run"`
	Step string `json:"step,omitempty"`
	Problem
	// Then lists the onFailure plans, which run next.
	Then []string `json:"then,omitempty"`
	// KeepsTrying means that the run resumes by itself if what it waited for happens after all.
	KeepsTrying bool `json:"patient,omitempty"`
}

// RunSuperseded ends a run in favour of newer inputs or a deletion.
type RunSuperseded struct {
	event
	Run int `json:"run"`
	// Withdrawn means that the inputs went back before the run had passed its window, so no run follows.
	Withdrawn bool `json:"withdrawn,omitempty"`
}

// RunParked sets aside a run that waits for approval or for its window, so that others can go.
type RunParked struct {
	event
	Run int `json:"run"`
}

// RunResumed makes a parked or failed run the active one. Failed steps start a new attempt.
type RunResumed struct {
	event
	Run int `json:"run"`
}

// TargetDeferred lets a run go on without an unreachable target.
type TargetDeferred struct {
	event
	Target string `json:"target"`
}

// TargetCaughtUp says that a deferred target has the desired state.
type TargetCaughtUp struct {
	event
	Target string `json:"target"`
}

// CommandIssued records an effect before it is tried.
type CommandIssued struct {
	event
	Command
	// Corrects marks an apply that repeats the last one because the object drifted.
	Corrects bool `json:"corrects,omitempty"`
	// Rewrite counts the applies of the same object in a row, this one included.
	Rewrite int `json:"rewrite,omitempty"`
}

// CommandDropped withdraws a pending command. If it is in doubt, a later one fences it.
type CommandDropped struct {
	event
	Number int64 `json:"number"`
}

// ObjectConfirmed says that a run found an object already as it should be.
type ObjectConfirmed struct {
	event
	Run    int `json:"run"`
	Object Ref `json:"object"`
}

// ObjectForgotten takes an object out of the inventory without deleting it.
type ObjectForgotten struct {
	event
	Object Ref `json:"object"`
	// Kept says why it may still exist, and is empty if it is known not to.
	Kept Reason `json:"kept,omitempty"`
	// Message explains it, where the workflow did not ask for the object to be kept.
	Message string `json:"message,omitempty"`
}

// DriftReported says that an object differs from its last command and is being
// left so. With no reason, it no longer differs.
type DriftReported struct {
	event
	Problem
}

// JobFinished records a Job's outcome, after which the Job may go.
type JobFinished struct {
	event
	Object  Ref             `json:"object"`
	Failed  bool            `json:"failed,omitempty"`
	Message string          `json:"message,omitempty"`
	Output  json.RawMessage `json:"output,omitempty"`
	// Log is the last lines of the container that failed.
	Log string `json:"log,omitempty"`
}

// JobExpired says that a finished Job is deleted for its age, and is not to be made again.
type JobExpired struct {
	event
	Object Ref `json:"object"`
}

// PlanQueued adds a plan to those that wait for their turn.
type PlanQueued struct {
	event
	Queued
}

// Queued is a plan that waits for its turn.
type Queued struct {
	Plan    string            `json:"plan"`
	Purpose Purpose           `json:"purpose"`
	Cause   string            `json:"cause,omitempty"`
	Args    map[string]string `json:"args,omitempty"`
	Request string            `json:"request,omitempty"`
	// Failure is set for an onFailure plan.
	Failure *Failure `json:"failure,omitempty"`
}

// Failure is what an onFailure plan is told of the run that failed.
type Failure struct {
	Plan    string `json:"plan"`
	Step    string `json:"step"`
	Reason  Reason `json:"reason"`
	Message string `json:"message"`
}

// PlanDequeued takes the first plan off the queue. Refused says why it will not run, if it will not.
type PlanDequeued struct {
	event
	Plan    string `json:"plan"`
	Refused string `json:"refused,omitempty"`
}

// PlanScheduled sets a plan's next tick. With no schedule, it removes the plan's timer.
type PlanScheduled struct {
	event
	Plan string `json:"plan"`
	Schedule
}

// Schedule is a plan's timer, or why it has none.
type Schedule struct {
	Cron     string    `json:"cron,omitempty"`
	TimeZone string    `json:"timeZone,omitempty"`
	Next     time.Time `json:"next,omitzero"`
	Error    string    `json:"error,omitempty"`
}

// RequestAnswered settles a request.
type RequestAnswered struct {
	event
	ID       string `json:"id"`
	Accepted bool   `json:"accepted"`
	Message  string `json:"message"`
	Run      int    `json:"run,omitempty"`
}

// Suspended stops new effects, other than a teardown's.
type Suspended struct{ event }

// Resumed ends a suspension.
type Resumed struct{ event }

// AdoptionAllowed lets the instance take over objects that have no live owner, until it next converges.
type AdoptionAllowed struct{ event }

// CorrectionsReset gives drift correction a fresh start.
type CorrectionsReset struct{ event }

// Abandoned gives up on what cannot be removed from one target or, with none, on the whole teardown.
type Abandoned struct {
	event
	Target string `json:"target,omitempty"`
}

// Recovered restores the checkpoint of a [CheckpointFound], now that the present inputs are known.
type Recovered struct{ event }

// Checkpointed asks for a checkpoint in the cluster before any further command is tried.
type Checkpointed struct {
	event
	// Plans means that the workflow has plans, whose choice needs the previous inputs.
	Plans bool `json:"plans,omitempty"`
	// Progress means that it is taken only because accepted work has got further.
	Progress bool `json:"progress,omitempty"`
}

// Ended closes a history.
type Ended struct{ event }

// ApplyThrottled delays the apply of an object that has had many in a row. With
// [ReasonNoProgress] the delay lasts until a retry or another run.
type ApplyThrottled struct {
	event
	Problem
	// Base is that of the apply that waits.
	Base string `json:"base,omitempty"`
}

// OverlayLeft says that a requested, scheduled or onFailure run has ended with a step's `with` still in place.
type OverlayLeft struct {
	event
	Run       int      `json:"run"`
	Plan      string   `json:"plan"`
	Resources []string `json:"resources"`
	Failed    bool     `json:"failed,omitempty"`
	// Stopped lists those of the resources that are scaled to 0.
	Stopped []string `json:"stopped,omitempty"`
}

// Overlay is a resource that differs from its template, because a run left a step's `with` in place.
type Overlay struct {
	Resource string `json:"resource"`
	Run      int    `json:"run"`
	Plan     string `json:"plan"`
	// Failed means that the run failed, and that no person has acted since.
	Failed bool `json:"failed,omitempty"`
	// Stopped means that it is scaled to 0.
	Stopped bool `json:"stopped,omitempty"`
}

// RevisionAdvanced moves an instance to the revision of its newest inputs with no run, since that
// revision changes neither its objects nor the plans that it would run. A failure stays as it is.
type RevisionAdvanced struct {
	event
	// Succeeded is the last successful inputs under the new revision. It is set only if they differ
	// from the newest, and the revision changes nothing for them either.
	Succeeded *Inputs `json:"succeeded,omitempty"`
	// Runs are those that go on, or would on a retry, under the new revision.
	Runs []int `json:"runs,omitempty"`
}
