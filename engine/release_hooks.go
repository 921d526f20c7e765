package engine

import (
	"slices"

	"github.com/reckon-dev/reckon/events"
)

// operator takes one release through an action, for one turn: its CRDs, the hooks before, its objects and the hooks after.
type operator struct {
	*Turn
	renderer *renderer
	attempt
	id     string
	render *ChartRender
}

func (o operator) release() *Release { return o.Release(o.id) }

// begin starts an action. The checkpoint must name its render before any object comes from that.
func (o operator) begin(action events.ReleaseAction, resource string, after []string) {
	for _, earlier := range []*Pending{o.pendingCRDs(o.id), o.pendingHandBack(o.id)} {
		if earlier != nil {
			o.emit(events.CommandDropped{Number: earlier.Number})
		}
	}
	o.emit(events.ReleaseStarted{
		ReleaseID: o.release().id(), StepID: o.by, Action: action, Render: o.render.ID, Stage: o.stageAfter(action, ""), Resource: resource, After: after,
	})
	o.checkpointDue = true
}

// stageAfter gives the next stage of an action that has anything to do, or nothing after the last.
func (o operator) stageAfter(action events.ReleaseAction, stage events.ReleaseStage) events.ReleaseStage {
	stages := []events.ReleaseStage{events.StageHelm, events.StageCRDs, events.StagePreHooks, events.StageObjects, events.StagePostHooks}
	for _, next := range stages[slices.Index(stages, stage)+1:] {
		var hasWork bool
		switch next {
		case events.StageHelm:
			fromHelm := o.release().FromHelm
			hasWork = action == events.ReleaseTakeOver || action.Applies() && fromHelm != nil && !fromHelm.Hidden
		case events.StageCRDs:
			hasWork = o.render.CRDs != nil && (action == events.ReleaseInstall || action == events.ReleaseUpgrade)
		case events.StageObjects:
			hasWork = action != events.ReleaseTest
		case events.StagePreHooks, events.StagePostHooks:
			hasWork = o.render.hooks(hookEvent(action, next)) != nil && (action != events.ReleaseTest || next == events.StagePreHooks)
		}
		if hasWork {
			return next
		}
	}
	return ""
}

// advance takes the release's action as far as it can go. Objects applies or deletes the release's objects.
func (o operator) advance(objects func() progress) progress {
	if operation := o.release().Operation; operation.Failure.Reason != "" && operation.FailedAt <= o.position {
		o.advanceTo(operation.Stage)
	}
	stopped := o.stopEarlierHooks()
	if !stopped.done() {
		return stopped
	}
	for {
		operation := o.release().Operation
		var result progress
		switch operation.Stage {
		case events.StageHelm:
			result = o.hideFromHelm()
		case events.StageCRDs:
			result = o.installCRDs()
		case events.StagePreHooks, events.StagePostHooks:
			result = o.runHooks(hookEvent(operation.Action, operation.Stage))
		default:
			result = objects()
		}
		if !result.done() {
			return result
		}
		next := o.stageAfter(operation.Action, operation.Stage)
		if next == "" {
			release := o.release()
			o.emit(events.ReleaseFinished{ReleaseID: release.id(), StepID: o.by, Action: operation.Action})
			if operation.Action == events.ReleaseDelete {
				o.purgeHidden(release)
			}
			o.checkpointDue = true
			return progress{}
		}
		o.advanceTo(next)
	}
}

func (o operator) advanceTo(stage events.ReleaseStage) {
	o.emit(events.ReleaseAdvanced{ReleaseID: o.release().id(), Stage: stage})
	o.checkpointDue = true
}

func (o operator) installCRDs() progress {
	release, pending := o.release(), o.pendingCRDs(o.id)
	switch {
	case release.Operation.Failure.Reason != "":
		return progress{status: failing, problem: release.Operation.Failure}
	case release.Operation.Done > 0:
		return progress{}
	case pending != nil:
		return awaitCommand(pending)
	}
	o.issue(events.CommandIssued{Command: events.Command{
		Verb: events.VerbInstallCRDs, Run: o.by.Run, Step: o.by.Step, As: o.renderer.userFor(events.Ref{Target: release.Target}),
		Chart: &events.ChartCommand{Target: release.Target, Release: o.id, Render: o.render.ID, Title: o.render.Title()},
	}})
	return busy()
}

// stopEarlierHooks deletes the Jobs and Pods that an earlier attempt has left running, so that no two migrations overlap.
func (o operator) stopEarlierHooks() progress {
	release := o.release()
	var running []*Entry
	for entry := range o.Objects.in(release.Target) {
		if entry.Release == o.id && entry.hookRuns() && entry.Hook != release.hookStamp() && !entry.hookEnded() && entry.mayExist() {
			running = append(running, entry)
		}
	}
	var result progress
	for _, entry := range running {
		result = result.and(o.removeEntry(entry, o.by))
	}
	return result
}

func (e *Entry) hookEnded() bool {
	return e.Job.Over() || !e.IsJob() && (e.Live == nil || e.Live.Verdict.Ready || e.Live.Verdict.Failed)
}

// runHooks runs an event's hooks one at a time. Like Helm it deletes none until all have succeeded or one has failed, since a Job may need the hooks before it.
func (o operator) runHooks(event string) progress {
	hooks := o.render.hooks(event)
	for i := 0; i < len(hooks) && o.release().Operation.Done < len(hooks) && o.release().Operation.Failure.Reason == ""; i++ {
		isDone := i < o.release().Operation.Done
		if isDone && hooks[i].Object.Runs() {
			continue // another attempt makes again only what the Jobs need
		}
		result := o.runHook(hooks[i])
		hasFailed := result.problem.Reason == events.ReasonHookFailed
		if !result.done() && !hasFailed {
			return result
		}
		if !isDone {
			o.finishHook(event, hooks[i], result.problem)
		}
	}
	operation := o.release().Operation
	deleted := o.deleteHooks(hooks, operation.Done)
	if deleted.done() && operation.Failure.Reason != "" {
		return progress{status: failing, problem: operation.Failure}
	}
	return deleted
}

func (o operator) finishHook(event string, hook events.ChartHook, failure events.Problem) {
	ref := inTarget(hook.Object, o.release().Target)
	if failure.Reason != "" {
		failure = fail(failure.Reason, "%s hook %s: %s", event, ref, failure.Message).about(ref).problem
	}
	o.emit(events.HookFinished{ReleaseID: o.release().id(), StepID: o.by, Event: event, Object: ref, Failure: failure})
	o.checkpointDue = o.checkpointDue || ref.Runs() || hook.DeleteOnSuccess
}

// runHook makes a hook's object, in place of any from an earlier event, and waits for it if it runs.
func (o operator) runHook(hook events.ChartHook) progress {
	release := o.release()
	ref, stamp := inTarget(hook.Object, release.Target), release.hookStamp()
	entry := o.Objects.Get(ref)
	if entry == nil {
		return o.applyHook(hook, ref, "")
	}
	switch pending := o.Pending[entry.Pending]; {
	case pending != nil && (pending.Desired == nil || pending.Desired.Hook == stamp):
		return o.awaitOrAdopt(pending)
	case entry.Refused.Reason != "":
		return fail(entry.Refused.Reason, "hook %s: %s", ref, entry.Refused.Message).about(ref)
	case entry.Deleting:
		return wait(events.ReasonTerminating, "hook %s: waiting for the old one to go", ref).about(ref)
	case entry.Gone && (entry.Hook != stamp || !ref.Runs() || isJob(ref) && !entry.Job.StartIssued):
		o.forget(entry, "")
		return o.applyHook(hook, ref, "")
	case entry.Hook != stamp || entry.UID == "":
		return o.applyHook(hook, ref, entry.UID)
	case isJob(ref):
		return o.awaitHookJob(entry)
	case ref.Runs():
		return awaitHookPod(entry)
	}
	return progress{}
}

func (o operator) applyHook(hook events.ChartHook, ref events.Ref, uid string) progress {
	release := o.release()
	// A hook that stays is kept by the same rule as the release's objects.
	retain := !ref.Runs() && (hook.Keep || o.deletionPolicies().retainsResource(release.Resource))
	o.issue(events.CommandIssued{Command: events.Command{
		Verb: events.VerbApply, Run: o.by.Run, Step: o.by.Step, Object: ref, Version: hook.Version, UID: uid, As: o.renderer.userFor(ref),
		Desired: &events.Desired{
			Resource: release.Resource, Release: o.id, Hook: release.hookStamp(), After: release.After, Manifest: hook.Manifest, Secrets: hook.Secrets,
			// The garbage collector would take a teardown's hook at once if the deletion were in the foreground.
			Owned: !retain && o.canOwn(ref) && o.Deletion == nil, Retain: retain,
		},
	}})
	return busy()
}

// awaitHookJob starts the Job once its UID is recorded, as reconcileJobs does for others.
func (o operator) awaitHookJob(entry *Entry) progress {
	switch {
	case entry.Job.Over() && entry.Job.Failed:
		return fail(events.ReasonHookFailed, "%s", entry.Job.Message)
	case entry.Job.Over():
		return progress{}
	case entry.Job.Started:
		return awaitJob(entry)
	case entry.Live != nil && !entry.Live.Terminating:
		o.issueOn(events.VerbStart, entry, o.by)
	}
	return busy()
}

func awaitHookPod(entry *Entry) progress {
	switch live := entry.Live; {
	case entry.Gone:
		return fail(events.ReasonHookFailed, "it was deleted before its outcome was known")
	case live == nil:
		return busy()
	case live.Verdict.Failed:
		return fail(events.ReasonHookFailed, "%s", live.Verdict.Message)
	case !live.Verdict.Ready:
		return wait(events.ReasonJobRunning, "hook %s: %s", entry.Object, live.Verdict.Message).about(entry.Object)
	}
	return progress{}
}

// deleteHooks follows the delete policies of the hooks that have succeeded, and of the next if there is one, which has then failed.
// It spares what holds data.
func (o operator) deleteHooks(hooks []events.ChartHook, succeeded int) progress {
	release := o.release()
	var result progress
	for i, hook := range slices.Backward(hooks[:min(succeeded+1, len(hooks))]) {
		entry := o.Objects.Get(inTarget(hook.Object, release.Target))
		isDue := i < succeeded && hook.DeleteOnSuccess || i == succeeded && hook.DeleteOnFailure
		if !isDue || entry == nil || entry.Hook != release.hookStamp() {
			continue
		}
		if policies := o.deletionPolicies(); policies.retained(entry).Reason == "" && !policies.takesData(entry) {
			result = result.and(o.removeEntry(entry, o.by))
		}
	}
	return result
}

// hookUnderWay reports whether a hook's Job is doing its work. A newer change lets that finish, as it would a step's Job.
func (t *Turn) hookUnderWay() bool {
	return len(t.Objects.jobsWhere(func(entry *Entry) bool {
		isAwaited := entry.IsHook() && entry.Hook == t.Release(entry.Release).hookStamp() && t.Reachable(entry.Object.Target)
		return isAwaited && entry.Job.StartIssued && !entry.Job.Over() && (entry.Live == nil || entry.Live.Verdict.Cause == "")
	})) > 0
}

// testCharts runs the test hooks of every release that is installed.
func (s stepRunner) testCharts() progress {
	var result progress
	hasTests := false
	for _, release := range slices.Clone(s.Releases) {
		render := release.Render(release.Deployed)
		if !release.Installed || render != nil && render.hooks(string(events.ReleaseTest)) == nil {
			continue
		}
		hasTests = true
		if release.Tested != s.run.Number {
			result = result.and(s.testRelease(release, render))
		}
	}
	if !hasTests && len(s.run.Steps) == 1 {
		return fail(events.ReasonInvalid, "no chart that is installed has test hooks")
	}
	return result
}

func (s stepRunner) testRelease(release *Release, render *ChartRender) progress {
	switch {
	case !s.Reachable(release.Target):
		return wait(events.ReasonUnreachable, "release %s: %s", release.id().Name, s.Targets[release.Target].WhyUnreachable())
	case release.unread() != "":
		return s.awaitLostRender(release)
	case !release.isAt(render):
		return fail(events.ReasonHalfDone, "release %s is between two versions; retry the change, or roll it back", release.id().Name)
	}
	operator := operator{Turn: s.Turn, renderer: s.renderer, attempt: s.attempt(), id: release.ID, render: render}
	if release.Operation == nil || release.Operation.Run != s.run.Number {
		operator.begin(events.ReleaseTest, release.Resource, release.After)
	}
	return operator.advance(func() progress { return progress{} })
}

func (t *Turn) awaitLostRender(release *Release) progress {
	if pending := t.pendingRender(release.ID); pending != nil {
		return awaitCommand(pending)
	}
	return busy()
}
