package engine

import (
	"time"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

// Drift is corrected at once a few times, then after growing pauses, and then no more.
const (
	immediateCorrections = 3
	maxCorrections       = 7
	correctionMemory     = 5 * time.Minute
)

// rotationPause bounds the writes of Secrets that copy one another in a cycle.
const rotationPause = time.Second

func (e *Entry) recentCorrections(now time.Time) int {
	if now.Sub(e.CorrectedAt) > correctionMemory && e.Drift.Reason != events.ReasonDriftFight {
		return 0
	}
	return e.Corrections
}

// unstamped is true if the object has lost its labels, or an etcd restore took it back to an earlier command.
func (e *Entry) unstamped() bool {
	return e.Live != nil && !e.Live.Terminating && e.Live.Stamp < e.Stamp
}

func (e *Entry) terminating() bool { return e.Live != nil && e.Live.Terminating }

func (e *Entry) drifted() bool {
	if isJob(e.Object) && e.Job.StartIssued {
		return false // putting a Job back would run it again
	}
	return e.Gone || e.unstamped() || e.Live != nil && e.Live.Drifted && !e.Live.Terminating
}

// addedBeforeUpgrade is true of drift that may be older than this release, since format 1 could
// not see it. Correcting it would have an upgrade of Reckon restart pods.
func (e *Entry) addedBeforeUpgrade() bool {
	return e.Format1 && e.Live != nil && e.Live.OnlyAdded && !e.unstamped()
}

// needsDriftCheck reports whether drift correction has to look at the entry.
func (e *Entry) needsDriftCheck() bool {
	if e.Applied == nil || e.Pending != 0 || e.Deleting || e.isStepJob() || e.IsHook() || e.Refused.Reason != "" {
		return false
	}
	return e.drifted() || e.terminating() || e.Rotated || e.Drift.Reason != "" || e.InDoubt && !e.Job.StartIssued
}

// correctDrift sends an object's last successful apply again. That can neither
// slip a change past an approval nor undo what a plan did.
func (t *Turn) correctDrift() {
	if t.paused() || t.Teardown() != nil || t.Deletion != nil && (t.Deletion.Cascading || t.Deletion.Gone || t.Deletion.Orphan) {
		return
	}
	for _, entry := range t.cache.needingDriftCheck(t.Objects) {
		if t.Reachable(entry.Object.Target) && !t.lagging[valueKey{entry.Resource, entry.Object.Target}] {
			t.correct(entry)
		}
	}
}

func (t *Turn) correct(entry *Entry) {
	active := t.Active()
	inUse := active != nil && entry.Run == active.Number
	corrections := entry.recentCorrections(t.Time)
	switch {
	case t.madeWay(entry):
		t.forget(entry, "")
	case entry.Confirmed && entry.Gone && !inUse && t.cannotKeep(active, entry):
	case entry.Confirmed && entry.Drift.Reason == events.ReasonDataLost:
		t.reapply(entry, false)
	case entry.Drift.Reason == events.ReasonDataLost && entry.drifted(): // it waits for an approval, or a retry
	case entry.terminating() && !entry.InDoubt && t.deletionPolicies().guards(entry):
		t.reportDrift(entry, problem(events.ReasonTerminating, "%s is being deleted, and its data goes with it; %s", entry.Object, howToSave(entry.Object)))
	case entry.InDoubt:
		t.reapply(entry, false) // this fences the command that was dropped
	case entry.Rotated && !entry.drifted():
		t.reapplyAfter(rotationPause, entry, false)
	case !entry.drifted():
		t.reportDrift(entry, events.Problem{})
	case inUse && !entry.Gone && !entry.unstamped():
	case entry.Applied.ReportDrift && !inUse && !changeAwaits(active, entry) && !entry.unstamped() && !t.deletionPolicies().lost(entry):
		t.reportDrift(entry, problem(events.ReasonDrifted, "%s %s", entry.Object, describeDrift(entry)))
	case entry.addedBeforeUpgrade():
		t.reportDrift(entry, problem(events.ReasonDrifted,
			"%s %s; the next apply will undo that, so put it in the template or under ignore to keep it", entry.Object, describeDrift(entry)))
	case corrections >= maxCorrections:
		t.reportDrift(entry, problem(events.ReasonDriftFight,
			"%s %s, and was put back %d times; list the fields under ignore or stop the other writer, then retry",
			entry.Object, describeDrift(entry), corrections))
	case corrections < immediateCorrections:
		t.reapply(entry, true)
	default:
		t.reapplyAfter(time.Second<<(corrections-immediateCorrections), entry, true)
	}
}

// reapplyAfter counts the pause from the object's last correction.
func (t *Turn) reapplyAfter(pause time.Duration, entry *Entry, corrects bool) {
	due := t.awaitDeadline(entry.CorrectedAt.Add(pause))
	if due {
		t.reapply(entry, corrects)
	}
}

// cannotKeep reports whether a run, which may be nil, has no use for the object as it was last applied. Its inputs
// may not have it, as after a rename, or may ask for a claim of another class.
func (t *Turn) cannotKeep(run *Run, entry *Entry) bool {
	if run == nil || !run.Converges() {
		return false
	}
	desired, _, known := t.rendererFor(run.Inputs, run).declaredAs(entry)
	return known && (desired == nil || needsNewClaim(entry, desired))
}

// howToSave is for an object that a finalizer still keeps, as a claim's does while a pod mounts it.
func howToSave(ref events.Ref) string {
	if isClaim(ref) {
		return "before its pods stop, back it up or set its volume's persistentVolumeReclaimPolicy to Retain"
	}
	return "back it up before its finalizers are removed"
}

func describeDrift(entry *Entry) string {
	if entry.Gone {
		return "was deleted"
	}
	live, where := entry.Live, ""
	if live.Field != "" {
		where = " at " + live.Field
	}
	switch {
	case live.ManagerUnknown && live.Manager != "":
		return "was changed" + where + " by a writer that Kubernetes did not record (the last that it did is " + live.Manager + ")"
	case live.ManagerUnknown:
		return "was changed" + where + " by a writer that only the audit log shows"
	case live.Manager != "":
		return "was changed by " + live.Manager + where
	}
	return "was changed" + where
}

func (t *Turn) reportDrift(entry *Entry, drift events.Problem) {
	drift.Object = entry.Object
	if drift.Reason != entry.Drift.Reason || drift.Message != entry.Drift.Message {
		t.emit(events.DriftReported{Problem: drift})
	}
}

func (t *Turn) reapply(entry *Entry, corrects bool) {
	command := commandOn(events.VerbApply, entry, events.StepID{})
	command.Desired = entry.Applied
	if entry.Gone {
		command.UID = ""
	}
	t.issue(events.CommandIssued{Command: command, Corrects: corrects})
}

func (t *Turn) adopt() {
	for _, pending := range t.Commands() {
		t.adoptOccupant(pending)
	}
	// A restore of etcd may have put an earlier instance in this one's place, and the objects are then that one's.
	// Format 1 withdrew nothing, and must replay as it was.
	if t.isGone() && t.record.Format > 1 {
		t.withdrawAll((*Pending).Adopts)
	}
}

// adoptOccupant takes over what stands in a command's way, if it has no live owner and the workflow or a request allows it.
func (t *Turn) adoptOccupant(pending *Pending) (adopting bool) {
	if pending.Delay == nil || pending.Delay.Reason != events.ReasonOwnedByOther || pending.Desired == nil && pending.Chart == nil {
		return false
	}
	occupant := pending.Delay.Occupant
	if occupant == nil || !occupant.Free || pending.Adopt != nil && *pending.Adopt == *occupant || t.paused() {
		return false
	}
	policy := t.adoptionPolicy(pending)
	isAllowed := policy == workflow.AdoptUnowned || policy == workflow.AdoptRetained && occupant.Instance == t.Instance.Key()
	if !isAllowed && !t.Adopting && !t.comesWithRelease(pending.Desired) {
		return false
	}
	command := pending.Command
	command.Adopt = occupant
	if pending.Traits().Replies { // it has no entry, by which issuing would withdraw it
		t.emit(events.CommandDropped{Number: pending.Number})
	}
	t.issue(events.CommandIssued{Command: command})
	return true
}

// awaitOrAdopt is [awaitCommand] for a chart. It adopts at once, or a take-over would show as Stalled at each of its many objects.
func (t *Turn) awaitOrAdopt(pending *Pending) progress {
	adopting := t.adoptOccupant(pending)
	if adopting {
		return busy()
	}
	return awaitCommand(pending)
}

func (t *Turn) adoptionPolicy(pending *Pending) workflow.Adoption {
	inputs := t.current()
	if run := t.Run(pending.Run); run != nil {
		inputs = run.Inputs
	}
	if inputs != nil {
		if resource := t.revision(inputs.Revision).Resource(pending.resource()); resource != nil {
			return resource.Adopt
		}
	}
	return workflow.AdoptNever
}

// resource gives the id of the resource that an apply or a first render is for.
func (p *Pending) resource() string {
	if p.Chart != nil {
		return p.Chart.Resource
	}
	return p.Desired.Resource
}
