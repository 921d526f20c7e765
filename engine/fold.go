package engine

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/reckon-dev/reckon/events"
)

// Bounds on what a state remembers.
const (
	keptAnswers     = 128
	keptCheckpoints = 16
	keptDoubts      = 4096
)

// Fold advances a state, in place, by the next record of its history. It evaluates no expression.
func Fold(state *State, record events.Record) error {
	if record.Snapshot != nil {
		return restore(state, record)
	}
	previous := state.Position
	for _, fact := range record.Facts {
		if found, ok := fact.(events.CheckpointFound); ok && found.Follows != 0 && found.Follows != previous {
			return errGap(record, previous)
		}
	}
	f := folder{State: state, trace: record.Trace, format1: record.Format == 1}
	state.Position, state.Record, state.Time = previous+1, record.ID, record.Time
	for _, list := range []events.List{record.Facts, record.Decisions} {
		for _, event := range list {
			f.fold(event)
		}
	}
	// The position alone does not prove that the history is whole, since a recovery moves it on. The instance must be known too.
	if state.Position != record.Position || state.Instance.UID == "" {
		return errGap(record, previous)
	}
	return nil
}

func errGap(record events.Record, previous int64) error {
	return fmt.Errorf("record %d follows record %d: part of the history is missing", record.Position, previous)
}

// Snapshot returns a record from which a history can be read without those before it.
func Snapshot(state *State, id string) (events.Record, error) {
	data, err := json.Marshal(state)
	return events.Record{
		Format: events.Format, Engine: Version, ID: id, Position: state.Position, Time: state.Time, Snapshot: data,
	}, err
}

func restore(state *State, record events.Record) error {
	var restored State
	if err := json.Unmarshal(record.Snapshot, &restored); err != nil {
		return fmt.Errorf("snapshot at record %d: %w", record.Position, err)
	}
	if slices.Contains(restored.Runs, nil) {
		return fmt.Errorf("snapshot at record %d: a run is empty", record.Position)
	}
	if slices.ContainsFunc(restored.Releases, func(release *Release) bool { return release == nil || slices.Contains(release.Renders, nil) }) {
		return fmt.Errorf("snapshot at record %d: a release is empty", record.Position)
	}
	for number, pending := range restored.Pending {
		if pending == nil {
			return fmt.Errorf("snapshot at record %d: command %d is empty", record.Position, number)
		}
	}
	if record.Format == 1 {
		for _, entry := range restored.Objects.where(func(entry *Entry) bool { return entry.Applied != nil }) {
			restored.Objects.edit(entry.Object).Format1 = true
		}
	}
	*state = restored
	return nil
}

// folder applies the events of one record.
type folder struct {
	*State
	trace   string
	format1 bool
	// requests are those that this record brings. Each is answered in the same record.
	requests []events.RequestSeen
	// dequeued is the plan that this record last took off the queue.
	dequeued events.Queued
	// ownsTargets means that Targets, which clones share, has been copied for this record.
	ownsTargets bool
	// ownsReleases is the same for Releases.
	ownsReleases bool
}

func (f *folder) fold(event events.Event) {
	f.foldHealth(event)
	f.foldInstance(event)
	f.foldObject(event)
	f.foldCommand(event)
	f.foldRelease(event)
	f.foldRun(event)
	f.foldStep(event)
	f.foldWindow(event)
	f.foldData(event)
}

func (f *folder) foldInstance(event events.Event) {
	switch e := event.(type) {
	case events.InstanceSeen:
		f.Instance, f.Created = e.Instance, f.Time
	case events.InputsChanged:
		f.inputsChanged(e)
	case events.WaitValuesSeen:
		f.WaitValues = e.Values
	case events.InputsAwaited:
		f.Awaited = e.Problem
	case events.KindsResolved:
		f.ClusterScoped, f.MissingKinds = e.ClusterScoped, e.Missing
		f.DataKinds = slices.Concat(f.DataKinds, e.HoldData)
	case events.TargetSeen:
		if !f.ownsTargets {
			f.Targets, f.ownsTargets = maps.Clone(f.Targets), true
		}
		put(&f.Targets, e.Name, e.TargetState)
	case events.TargetDeferred:
		put(&f.Behind, e.Target, true)
	case events.TargetCaughtUp:
		delete(f.Behind, e.Target)
	case events.DeletionSeen:
		if f.Deletion == nil {
			f.DeletedAt = f.Time
		}
		f.Deletion = new(e.Deletion)
	case events.RevisionAdvanced:
		f.revisionAdvanced(e)
	case events.ReturnSeen:
		f.reopen()
	case events.RequestSeen:
		f.requests = append(f.requests, e)
	case events.RequestAnswered:
		f.answer(e)
	case events.Suspended:
		f.Suspended = true
	case events.Resumed:
		f.resume()
	case events.AdoptionAllowed:
		f.Adopting = true
	case events.Abandoned:
		if e.Target == "" {
			f.Abandoned = true
		} else if f.Deletion != nil {
			f.AbandonedTargets = append(slices.Clip(f.AbandonedTargets), e.Target)
		}
	case events.PlanScheduled:
		put(&f.Schedules, e.Plan, e.Schedule)
		if e.Cron == "" && e.Error == "" {
			delete(f.Schedules, e.Plan)
		}
	case events.CheckpointFound:
		f.checkpointFound(e.Checkpoint)
	case events.Recovered:
		f.recovered()
	case events.Checkpointed:
		f.checkpoint(e.Plans)
	case events.Ended:
		f.end()
	}
}

// inputsChanged sets the desired inputs. It also replaces any in play that have the same hash, since their holds may differ.
func (f *folder) inputsChanged(e events.InputsChanged) {
	f.endReruns(e.Inputs)
	f.Desired, f.Versions, f.Awaited = new(e.Inputs), e.Versions, events.Problem{}
	refresh := func(inputs **events.Inputs) {
		if *inputs != nil && (*inputs).Hash == e.Inputs.Hash {
			*inputs = f.Desired
		}
	}
	refresh(&f.Attempted)
	refresh(&f.Succeeded)
	for _, run := range f.Runs {
		refresh(&run.Inputs)
	}
	// The inputs have gone back to a checkpoint's before any run began, so the instance is converged after all.
	if f.Succeeded == f.Desired && f.Attempted == f.Desired && f.Converging == 0 {
		f.Converged, f.SucceededPartial = true, false
	}
}

func (f *folder) answer(e events.RequestAnswered) {
	answer := Answer{ID: e.ID, Accepted: e.Accepted, Message: e.Message, Run: e.Run}
	for _, seen := range f.requests {
		if seen.ID == e.ID {
			answer.Action, answer.By, answer.At = seen.Request.Action, seen.Request.By, seen.Request.At
			answer.Unverified = seen.Request.Unverified
		}
	}
	if answer.Accepted && answer.Action == events.ActionRetry {
		f.Reruns = streak{}
	}
	if run := f.Run(e.Run); run != nil {
		answer.Phase = run.Phase
	}
	// An author's clock may be far ahead, and must not cause later requests to be refused.
	if answer.At.After(f.Time) {
		answer.At = f.Time
	}
	if len(f.Answers) == keptAnswers && f.Answers[0].At.After(f.ForgottenUntil) {
		f.ForgottenUntil = f.Answers[0].At
	}
	f.Answers = keepLast(f.Answers, answer, keptAnswers)
}

// resume restarts the timeouts, since time spent suspended is not a step's fault.
func (f *folder) resume() {
	f.Suspended = false
	run := f.Active()
	if run == nil {
		return
	}
	for i := range run.Steps {
		if step := &run.Steps[i]; step.Phase == Running && step.Problem.Reason != events.ReasonSleeping {
			step.Since = f.Time
		}
	}
}

// reopen takes up an instance that has come back. The counters carry on, and so does whatever the teardown had not removed.
func (f *folder) reopen() {
	if f.Teardown() != nil {
		f.forgetRuns()
		f.Attempted, f.Succeeded, f.Converged, f.SucceededPartial = nil, nil, false, false
		f.HistoryLost, f.Overlays = true, nil
	} else if !f.Converged || f.Succeeded == nil || f.Attempted == nil || f.Attempted.Hash != f.Succeeded.Hash {
		f.Attempted = nil // the deletion superseded a change that is still wanted
	}
	f.Deletion, f.Abandoned, f.AbandonedTargets, f.Ended, f.HasDependent = nil, false, nil, false, false
}

// forgetRuns drops work in progress that no longer describes the cluster.
func (f *folder) forgetRuns() {
	for _, pending := range f.Commands() {
		f.doubt(pending.Number)
		f.drop(pending.Number)
	}
	f.Runs, f.Queue = nil, nil
}

// end keeps only what the sweeper, a reader and a reopening need.
func (f *folder) end() {
	f.Ended = true
	f.Desired, f.Attempted, f.Succeeded, f.Versions = nil, nil, nil, nil
	f.Objects, f.Pending, f.Targets, f.Behind, f.Schedules, f.Undo = Inventory{}, nil, nil, nil, nil, nil
	f.Awaited, f.WaitValues, f.Reruns = events.Problem{}, nil, streak{}
	f.Releases, f.ChartKinds, f.UnusedRenders = nil, nil, nil
	if f.Deletion != nil && f.Deletion.Orphan {
		f.Doubted = nil
	}
	for _, run := range f.Runs {
		run.Inputs = nil
	}
}
