package inspect

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/rollout"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/projections/history"
)

const reasonDeleted events.Reason = "Deleted"

// RolloutReport is how a Workflow's latest rollout stands.
type RolloutReport struct {
	Workflow string `json:"workflow"`
	UID      string `json:"uid"`
	Source   Origin `json:"source"`
	rollout.Summary
	Suspended bool             `json:"suspended,omitempty"`
	Window    *workflow.Window `json:"window,omitempty"`
	// Waves name their instances only if the report is from the history.
	Waves []rollout.WaveSummary `json:"waves,omitempty"`
	// Unplaced are those whose wave the history does not hold: they have yet to report, or the rollout has completed.
	Unplaced []rollout.InstanceSummary `json:"unplaced,omitempty"`
	Requests []engine.Answer           `json:"requests,omitempty"`

	// NotifyFailure is why a receiver cannot be sent its notices, if that is known.
	NotifyFailure string `json:"notifyFailure,omitempty"`

	// isStuck means that the spec will not be accepted as it is.
	isStuck bool
}

// RolloutReportOf goes by a history alone, which does not know of a spec that was refused.
func RolloutReportOf(h *history.Rollout) RolloutReport {
	return FoundWorkflow{Workflow: h.Workflow(), History: h}.Report()
}

// Report prefers the history, unless the Workflow's status knows of something that it does not.
func (f FoundWorkflow) Report() RolloutReport {
	report, status := f.fromStatus(), f.object.status
	if h := f.History; h != nil && h.Damage == nil && (!f.object.Exists() || h.State.Revision == status.Revision) {
		state := h.State
		report.Source, report.Summary, report.Waves = FromHistory, rollout.Summarize(state), rollout.WavesOf(state)
		report.setApartUnplaced()
		report.Suspended, report.Window = state.Suspended, state.Policy.Window
		if delay := state.Notices.Delay; delay != "" {
			report.NotifyFailure = "a notice cannot be sent: " + delay
		}
		report.Requests = state.Answers[max(0, len(state.Answers)-engine.RequestsPerTurn):]
	}
	ready, rolledOut := f.object.condition(projections.Ready), f.object.condition(rollout.ConditionRolledOut)
	if ready.Reason == string(projections.ReasonNotifyFailed) {
		report.NotifyFailure = ready.Message
	}
	switch {
	case f.gone:
		report.override(reasonDeleted, "the Workflow is gone")
	case !f.object.Exists() && report.Source == FromNothing:
		report.override(ReasonDamaged, "records of its history are missing or damaged")
	case !f.object.Exists():
	case f.object.Terminating():
		report.override(events.Reason(projections.Deleting), cmp.Or(ready.Message, "it goes once its instances have"))
	case rolledOut.Status == "":
		report.override(reasonUnseen, "no worker has reported on its latest change yet")
	case rolledOut.Reason == string(rollout.ReasonNotAccepted):
		report.override(rollout.ReasonNotAccepted, cmp.Or(ready.Message, rolledOut.Message))
		report.isStuck = f.object.condition(projections.Stalled).Status == "True"
	}
	return report
}

// setApartUnplaced takes them from the last wave, where [rollout.WavesOf] has them.
func (r *RolloutReport) setApartUnplaced() {
	if len(r.Waves) < 2 {
		return
	}
	last, placed := &r.Waves[len(r.Waves)-1], []rollout.InstanceSummary{}
	for _, instance := range last.Instances {
		if instance.State == "" {
			r.Unplaced = append(r.Unplaced, instance)
		} else {
			placed = append(placed, instance)
		}
	}
	last.Instances = placed
}

func (r *RolloutReport) override(reason events.Reason, message string) {
	r.RolledOut, r.Reason, r.Message = false, reason, message
}

func (f FoundWorkflow) fromStatus() RolloutReport {
	report, status := RolloutReport{Workflow: f.Workflow.Name, UID: f.Workflow.UID, Source: FromNothing}, f.object.status
	if !f.object.Exists() {
		return report
	}
	condition := f.object.condition(rollout.ConditionRolledOut)
	report.Source, report.Revision, report.Requests = FromStatus, status.Revision, status.Requests
	report.RolledOut, report.Reason, report.Message = condition.Status == "True", events.Reason(condition.Reason), condition.Message
	if status.Instances != nil {
		report.Counts = *status.Instances
	}
	checkpoint := status.Checkpoint
	if checkpoint == nil || status.Policy == nil {
		return report
	}
	report.Stable, report.Suspended, report.Window = checkpoint.Stable, checkpoint.Suspended, status.Policy.Window
	if checkpoint.Revision != status.Revision { // its rollout has yet to start
		report.Counts = rollout.Counts{Total: report.Counts.Total}
		return report
	}
	report.Number, report.Started, report.Back, report.Failures = checkpoint.Number, checkpoint.Started, checkpoint.Back, checkpoint.Failures
	for i, wave := range status.Policy.Waves {
		summary := rollout.WaveSummary{Number: i + 1, Wave: wave, Instances: []rollout.InstanceSummary{}}
		if at := slices.IndexFunc(checkpoint.Waves, func(progress events.WaveProgress) bool { return progress.Selector == wave.Selector }); at >= 0 {
			summary.Progress = checkpoint.Waves[at]
		}
		report.Waves = append(report.Waves, summary)
	}
	switch report.Reason {
	case rollout.ReasonApproval:
		report.Wave = report.waveWith(events.ApprovalAsked)
	case rollout.ReasonRejected:
		report.Wave = report.waveWith(events.ApprovalRejected)
	case rollout.ReasonPaused:
		if i := slices.IndexFunc(report.Waves, isPausing); i >= 0 {
			report.Wave, report.Until = i+1, report.Waves[i].Progress.PausedAt.Add(report.Waves[i].Pause.Duration)
		}
	}
	return report
}

func isPausing(wave rollout.WaveSummary) bool {
	return wave.Pause.Duration > 0 && !wave.Progress.PausedAt.IsZero() && !wave.Progress.Passed
}

// waveWith gives the number of the first wave whose approval is at a stage, or 0.
func (r RolloutReport) waveWith(approval events.Approval) int {
	return 1 + slices.IndexFunc(r.Waves, func(wave rollout.WaveSummary) bool { return wave.Approve && wave.Progress.Approval == approval })
}

// Ref names the Workflow.
func (r RolloutReport) Ref() events.Ref { return events.WorkflowRef(r.Workflow) }

// rolloutStandings say how a Workflow stands, in the terms of an instance and in words that follow its name.
var rolloutStandings = map[events.Reason]struct {
	state     projections.State
	predicate string
}{
	rollout.ReasonRolledOut:             {projections.Ready, "is rolled out"},
	rollout.ReasonApproval:              {projections.Reconciling, "waits for approval"},
	rollout.ReasonPaused:                {projections.Reconciling, "is paused"},
	rollout.ReasonWindow:                {projections.Reconciling, "waits for its window"},
	rollout.ReasonSuspended:             {projections.Suspended, "is suspended"},
	rollout.ReasonHalted:                {projections.Stalled, "is halted"},
	rollout.ReasonRejected:              {projections.Stalled, "is rejected"},
	rollout.ReasonNotAccepted:           {projections.Stalled, "is not accepted"},
	events.Reason(projections.Deleting): {projections.Deleting, "is being deleted"},
	reasonDeleted:                       {projections.Ended, "has been deleted"},
	ReasonDamaged:                       {Unknown, "is in an unknown state"},
}

// State is the nearest of an instance's states.
func (r RolloutReport) State() projections.State {
	return cmp.Or(rolloutStandings[r.Reason].state, projections.Reconciling)
}

// IsGone reports whether the Workflow has been deleted.
func (r RolloutReport) IsGone() bool { return r.Reason == reasonDeleted }

// Predicate follows the Workflow's name, as in "is halted".
func (r RolloutReport) Predicate() string {
	return cmp.Or(rolloutStandings[r.Reason].predicate, "is rolling out")
}

// command is confined to this rollout, so that it is refused if it is pasted after a newer one has started.
func (r RolloutReport) command(action events.Action, arguments ...string) string {
	return projections.WhyOptions{}.Command("reckon "+string(action), r.Ref(), append(arguments, "--run", strconv.Itoa(r.Number))...)
}

// next says what moves the rollout on, if it waits for a person or for a time.
func (r RolloutReport) next() (advice string, commands []string) {
	remedy := "apply a fix or the old file"
	if r.Back {
		remedy = "mend what keeps it from going back"
	}
	switch r.Reason {
	case rollout.ReasonApproval:
		wave := strconv.Itoa(r.Wave)
		return "", []string{r.command(events.ActionApprove, wave), r.command(events.ActionReject, wave)}
	case rollout.ReasonRejected:
		return remedy, []string{r.command(events.ActionRetry)}
	case rollout.ReasonHalted:
		if r.hasDegraded() { // it has no failed run, so a retry would be refused
			return remedy, []string{r.command(events.ActionSkip)}
		}
		return remedy, []string{r.command(events.ActionRetry), r.command(events.ActionSkip)}
	case rollout.ReasonPaused, rollout.ReasonWindow:
		return "wait", []string{r.command(events.ActionSkip)}
	case rollout.ReasonSuspended:
		return "", []string{projections.WhyOptions{}.Command("reckon resume", r.Ref())}
	case rollout.ReasonNotAccepted:
		return "", []string{projections.WhyOptions{}.Command("kubectl describe", events.Ref{Kind: kindName(kubenames.WorkflowKind), Name: r.Workflow})}
	}
	return "", nil
}

func (r RolloutReport) hasDegraded() bool {
	if r.Source == FromStatus {
		return slices.ContainsFunc(r.Failures, func(failure events.InstanceFailure) bool { return failure.State == events.InstanceDegraded })
	}
	return slices.ContainsFunc(r.instancesIn(rollout.Failed), func(instance rollout.InstanceSummary) bool {
		return instance.State == events.InstanceDegraded && !instance.Excused
	})
}

func (r RolloutReport) instancesIn(phase rollout.Phase) []rollout.InstanceSummary {
	var found []rollout.InstanceSummary
	for _, wave := range r.Waves {
		found = append(found, InPhase(wave.Instances, phase)...)
	}
	return found
}

// InPhase picks some instances out, in order.
func InPhase(instances []rollout.InstanceSummary, phase rollout.Phase) []rollout.InstanceSummary {
	return slices.DeleteFunc(slices.Clone(instances), func(instance rollout.InstanceSummary) bool { return instance.Phase != phase })
}
