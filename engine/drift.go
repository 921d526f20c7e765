package engine

import (
	"slices"
	"time"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/events"
)

// An object is put back at once a few times, then after growing pauses, and then no more.
const (
	promptCorrections = 3
	maxCorrections    = 7
	correctionMemory  = 5 * time.Minute
)

// rotationPause bounds the writes of Secrets that copy each other in a ring.
const rotationPause = time.Second

func (e *Entry) recentCorrections(now time.Time) int {
	if now.Sub(e.CorrectedAt) > correctionMemory && e.Drift.Reason != events.ReasonDriftFight {
		return 0
	}
	return e.Corrections
}

// unstamped is true if the object has lost its labels, or an etcd restore took it back to an earlier command.
func (e *Entry) unstamped() bool {
	return e.Sight != nil && !e.Sight.Terminating && e.Sight.Stamp < e.Stamp
}

func (e *Entry) terminating() bool { return e.Sight != nil && e.Sight.Terminating }

func (e *Entry) drifted() bool {
	if isJob(e.Object) && e.Job.Asked {
		return false // putting a Job back would run it again
	}
	return e.Gone || e.unstamped() || e.Sight != nil && e.Sight.Drifted && !e.Sight.Terminating
}

// addedBeforeUpgrade is true of drift that may be older than this release, since format 1 could
// not see it. Correcting it would have an upgrade of Reckon restart pods.
func (e *Entry) addedBeforeUpgrade() bool {
	return e.Format1 && e.Sight != nil && e.Sight.OnlyAdded && !e.unstamped()
}

// astray is true of an entry that drift correction has to look at.
func (e *Entry) astray() bool {
	if e.Applied == nil || e.Pending != 0 || e.Deleting || e.isStepJob() || e.Refused.Reason != "" {
		return false
	}
	return e.drifted() || e.terminating() || e.Rotated || e.Drift.Reason != "" || e.InDoubt && !e.Job.Asked
}

// correctDrift sends an object's last successful apply again. That can neither
// slip a change past an approval nor undo what a plan did.
func (t *Turn) correctDrift() {
	if t.paused() || t.Teardown() != nil || t.Deletion != nil && (t.Deletion.Cascading || t.Deletion.Gone || t.Deletion.Orphan) {
		return
	}
	for _, entry := range t.memo.astray(t.Objects) {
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
	case entry.Confirmed && entry.Gone && !inUse && t.noLongerDeclares(active, entry):
	case entry.Confirmed && entry.Drift.Reason == events.ReasonDataLost:
		t.putBack(entry, false)
	case entry.Drift.Reason == events.ReasonDataLost && entry.drifted(): // it waits for an approval, or a retry
	case entry.terminating() && !entry.InDoubt && t.deletionPolicies().guards(entry):
		t.report(entry, problem(events.ReasonTerminating, "%s is being deleted, and its data goes with it; %s", entry.Object, howToSave(entry.Object)))
	case entry.InDoubt:
		t.putBack(entry, false) // this fences the command that was dropped
	case entry.Rotated && !entry.drifted():
		if t.due(entry.CorrectedAt.Add(rotationPause)) {
			t.putBack(entry, false)
		}
	case !entry.drifted():
		t.report(entry, events.Problem{})
	case inUse && !entry.Gone && !entry.unstamped():
	case entry.Applied.ReportDrift && !inUse && !entry.unstamped() && !t.deletionPolicies().lost(entry):
		t.report(entry, problem(events.ReasonDrifted, "%s %s", entry.Object, describeDrift(entry)))
	case entry.addedBeforeUpgrade():
		t.report(entry, problem(events.ReasonDrifted,
			"%s %s; the next apply will undo that, so put it in the template or under ignore to keep it", entry.Object, describeDrift(entry)))
	case corrections >= maxCorrections:
		t.report(entry, problem(events.ReasonDriftFight,
			"%s %s, and was put back %d times; list the fields under ignore or stop the other writer, then retry",
			entry.Object, describeDrift(entry), corrections))
	case corrections < promptCorrections || t.due(entry.CorrectedAt.Add(time.Second<<(corrections-promptCorrections))):
		t.putBack(entry, true)
	}
}

// noLongerDeclares reports whether a run, which may be nil, converges on inputs that do not have the object, as after a rename.
func (t *Turn) noLongerDeclares(run *Run, entry *Entry) bool {
	if run == nil || !run.Converges() {
		return false
	}
	desired, _, known := t.renderer(run.Inputs, run).outlook(entry)
	return known && desired == nil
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
	sight, where := entry.Sight, ""
	if sight.Field != "" {
		where = " at " + sight.Field
	}
	switch {
	case sight.Unrecorded && sight.Rival != "":
		return "was changed" + where + " by a writer that Kubernetes did not record (the last that it did is " + sight.Rival + ")"
	case sight.Unrecorded:
		return "was changed" + where + " by a writer that only the audit log shows"
	case sight.Rival != "":
		return "was changed by " + sight.Rival + where
	}
	return "was changed" + where
}

func (t *Turn) report(entry *Entry, drift events.Problem) {
	drift.Object = entry.Object
	if drift.Reason != entry.Drift.Reason || drift.Message != entry.Drift.Message {
		t.emit(events.DriftReported{Problem: drift})
	}
}

func (t *Turn) putBack(entry *Entry, corrects bool) {
	command := events.Command{Verb: events.VerbApply, Object: entry.Object, Version: entry.Version, As: entry.As, Desired: entry.Applied}
	if !entry.Gone {
		command.UID = entry.UID
	}
	t.issue(events.CommandIssued{Command: command, Corrects: corrects})
}

// repair holds the cluster to the last successful inputs between runs. It has
// work when a live value that a template reads has changed, a target is back,
// or the history has lost what it applied.
func (t *Turn) repair() {
	if t.settled || !t.Converged || t.Guessed || t.Found != nil || t.Suspended || t.Deletion != nil || t.Active() != nil {
		return
	}
	if t.LostRun() != nil || !t.awaitEarlierJobs().done() || !t.mayRepair() {
		return
	}
	r := t.renderer(t.Succeeded, nil)
	resources := slices.DeleteFunc(t.Spared.convergeable(r.revision), readsItsRun)
	resources = slices.DeleteFunc(resources, t.keepsOverlay)
	results := (&rollout{Turn: t, renderer: r, resources: resources, includes: t.Spared.includes}).run()
	if len(results) == 0 && !slices.ContainsFunc(r.revision.Resources, readsItsRun) {
		t.prune(r, events.StepID{}, t.Spared)
	}
	t.catchUp(r, results)
}

// catchUp notes the targets that are no longer behind: up to date, deleted, or left with nothing in them.
func (t *Turn) catchUp(r *renderer, results map[string]progress) {
	for _, target := range sortedKeys(t.Behind) {
		occupied, unsettled := false, false
		for entry := range t.Objects.in(target) {
			occupied, unsettled = true, unsettled || entry.Pending != 0
		}
		_, wanted := r.target(target)
		if t.Targets[target].Deleted || !wanted && !occupied || t.Reachable(target) && results[target].done() && !unsettled {
			t.emit(events.TargetCaughtUp{Target: target})
		}
	}
}

// readsItsRun is true of a resource that renders differently once its run is over.
func readsItsRun(resource *workflow.Resource) bool {
	return slices.ContainsFunc([]*expr.Template{resource.Template, resource.When, resource.ForEach}, func(template *expr.Template) bool {
		return template != nil && (slices.Contains(template.Mentions(), "run") || slices.Contains(template.Mentions(), "previous"))
	})
}

// adopt takes over an object that stands in an apply's way, if it has no live owner and the workflow or a request allows it.
func (t *Turn) adopt() {
	for _, pending := range t.Commands() {
		if pending.Delay == nil || pending.Delay.Reason != events.ReasonOwnedByOther || pending.Desired == nil {
			continue
		}
		holder := pending.Delay.Holder
		if holder == nil || !holder.Free || pending.Adopt != nil && *pending.Adopt == *holder || t.paused() {
			continue
		}
		policy := t.adoptionPolicy(pending)
		if t.Adopting || policy == workflow.AdoptUnowned || policy == workflow.AdoptRetained && holder.Instance == t.Instance.Key() {
			command := pending.Command
			command.Adopt = holder
			t.issue(events.CommandIssued{Command: command})
		}
	}
}

func (t *Turn) adoptionPolicy(pending *Pending) workflow.Adoption {
	inputs := t.current()
	if run := t.Run(pending.Run); run != nil {
		inputs = run.Inputs
	}
	if inputs != nil {
		if resource := t.revision(inputs.Revision).Resource(pending.Desired.Resource); resource != nil {
			return resource.Adopt
		}
	}
	return workflow.AdoptNever
}
