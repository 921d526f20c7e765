package engine

import (
	"cmp"
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/events"
)

// applier brings a set of resources to what they render to. Each waits until those that it depends on are ready.
type applier struct {
	*Turn
	*renderer
	resources []*workflow.Resource
	// among lists the remote targets to go through, and includes filters them. Nil means all.
	among    []string
	includes func(target string) bool
	// by and step are zero for a repair, which belongs to no run.
	by   events.StepID
	step *Step

	fields    *expr.Template
	variables map[string]any
	// overlaidSize counts the bytes of the objects that the fields have been laid over.
	overlaidSize int

	// scan is set while items go in batches, and rollback during a rollback.
	scan     *batchScan
	rollback *unreverted

	// unfinished holds the resources that are not done, by id and target.
	unfinished map[valueKey]bool
	// firstUnreachable is the first target that was left behind because it cannot be reached.
	firstUnreachable string
	// cached is nil unless the results for each target are kept from turn to turn.
	cached *applierCache
}

// run returns the progress in each target that is not done. Unreachable targets are marked as behind and
// left out. The map may be the cache's own, so change it only if among is set.
func (a *applier) run() map[string]progress {
	var results map[string]progress
	targets := a.among
	a.cached = a.findCache()
	if a.cached != nil {
		targets = a.cached.refresh(a)
		results = a.cached.results
	} else if targets == nil {
		targets = a.targetNames()
	}
	if a.includes != nil {
		targets = slices.DeleteFunc(slices.Clone(targets), func(target string) bool { return !a.includes(target) })
	}
	for _, resource := range a.resources {
		for _, target := range a.targetsAmong(resource, targets) {
			result, decisions := busy(), len(a.record.Decisions)
			if a.mayStart(resource, target) {
				result = a.applyResource(resource, target)
			} else if a.step == nil && a.Behind[target] {
				put(&a.lagging, valueKey{resource.ID, target}, true)
			}
			switch {
			case result.done():
			case !a.Reachable(target):
				a.deferTarget(target)
				a.firstUnreachable = cmp.Or(a.firstUnreachable, target)
			default:
				put(&a.unfinished, valueKey{resource.ID, target}, true)
				put(&a.unfinished, valueKey{name: resource.ID}, true)
				put(&results, target, results[target].and(result))
			}
			if a.cached != nil && len(a.record.Decisions) > decisions {
				a.cached.dirty[target] = true
			}
		}
	}
	return results
}

// mayStart reports whether a resource's predecessors are done. A remote copy waits only for those
// on the hub and in its own cluster, so that no target delays another.
func (a *applier) mayStart(resource *workflow.Resource, target string) bool {
	return len(a.unfinished) == 0 || !slices.ContainsFunc(a.predecessors(resource), func(id string) bool {
		if target == events.Local {
			return a.unfinished[valueKey{name: id}]
		}
		return a.unfinished[valueKey{id, target}] || a.unfinished[valueKey{id, events.Local}]
	})
}

func (t *Turn) deferTarget(target string) {
	if !t.Behind[target] {
		t.emit(events.TargetDeferred{Target: target})
	}
}

func (a *applier) applyResource(resource *workflow.Resource, target string) progress {
	if resource.Chart != nil {
		return a.applyChart(resource, target)
	}
	rendering := a.render(resource, target)
	result := a.tolerateInRollback(resource, target, rendering.progress)
	for _, item := range rendering.items {
		if a.fields != nil {
			var overlaid progress
			item, overlaid = a.overlayWithinLimit(item)
			if !overlaid.done() {
				return overlaid
			}
		}
		result = result.and(a.tolerateInRollback(resource, target, a.ensureInTurn(item)))
	}
	return result
}

func (a *applier) overlayWithinLimit(base item) (item, progress) {
	overlaid, result := a.overlay(base, a.fields, a.variables)
	a.overlaidSize += overlaid.size()
	return overlaid, result.and(withinLimit("with", a.overlaidSize))
}

// ensure takes one object a step closer to being as it should be, and ready.
func (a *applier) ensure(item item) progress {
	entry := a.Objects.Get(item.ref)
	if entry == nil {
		return a.apply(item, nil)
	}
	if a.step != nil {
		item = item.restoringIgnored(entry.Applied)
	}
	switch {
	case a.Pending[entry.Pending] != nil:
		pending := a.Pending[entry.Pending]
		replacing := pending.Traits().Deletes && entry.Job.Over()
		if replacing || !pending.Traits().Deletes && (pending.Desired == nil || a.matches(pending.Desired, item)) {
			if item.desired.Release != "" {
				return a.clearTheWay(item, a.awaitOrAdopt(pending))
			}
			return a.clearTheWay(item, awaitCommand(pending))
		}
		return a.apply(item, entry)
	case entry.Refused.Reason != "":
		return a.clearTheWay(item, fail(entry.Refused.Reason, "%s: %s", item.ref, entry.Refused.Message).about(item.ref))
	case entry.Deleting:
		return wait(events.ReasonTerminating, "%s: waiting for the old one to go", item.ref).about(item.ref)
	case a.step != nil && entry.Job.Failed && entry.Job.Position < a.step.Position:
		return a.removeEntry(entry, a.by).and(busy()) // a Job that failed before this attempt runs again
	case !a.matches(entry.Applied, item) || a.step != nil && a.needsReapply(entry):
		return a.apply(item, entry)
	}
	if a.step != nil && entry.Run != a.by.Run && a.Reachable(item.ref.Target) {
		a.emit(events.ObjectConfirmed{Run: a.by.Run, Object: item.ref})
	}
	result := a.judge(a.renderer, item)
	if result.status == waiting {
		a.unblock(item.ref)
	}
	if target := item.ref.Target; a.cached != nil && target != events.Local && entry.judgeable() {
		a.cached.judged[target] = append(a.cached.judged[target], item.ref)
	}
	return result
}

// matches reports whether an apply is the one that an item asks for. A repair compares only
// the base, so that it keeps an overlay which a plan left in place.
func (a *applier) matches(applied *events.Desired, item item) bool {
	if a.step == nil {
		return applied != nil && applied.Base == item.desired.Base
	}
	return sameDesired(applied, item.desired) && slices.EqualFunc(applied.Ignore, item.desired.Ignore, slices.Equal)
}

// needsReapply reports whether a run must apply an object although its manifest is unchanged. A run does that for
// drift only when it first meets the object, and leaves the rest to drift correction.
func (a *applier) needsReapply(entry *Entry) bool {
	return entry.InDoubt && !entry.Job.Over() || entry.Run != a.by.Run && (entry.drifted() || a.recopies(entry))
}

// recopies reports whether a Secret copies another's values and the run is a requested or scheduled one. Such a run
// copies them again, so that its later steps need not wait for a rotation to be observed.
func (a *applier) recopies(entry *Entry) bool {
	return a.renderer.run.Purpose == events.Operate && slices.ContainsFunc(entry.Applied.Secrets, func(field events.SecretField) bool {
		return slices.ContainsFunc(field.Parts, func(part events.SecretPart) bool { return part.Secret != "" })
	})
}

func (a *applier) apply(item item, entry *Entry) progress {
	switch {
	case !a.Reachable(item.ref.Target):
		if entry != nil {
			a.withdraw(entry) // an older command must not be the first thing that the target hears
		}
		return busy()
	case a.step == nil && isJob(item.ref) && a.HistoryLost && (entry == nil || entry.Gone):
		return progress{} // it may have run and expired in the part of the history that was lost
	}
	if duplicate := a.refuseDuplicate(item); duplicate.failed() {
		return duplicate
	}
	rewrite, throttled := a.throttleApply(item, entry)
	if !throttled.done() {
		return throttled
	}
	command := events.Command{
		Verb: events.VerbApply, Run: a.by.Run, Step: a.by.Step, Object: item.ref,
		Version: item.version, As: a.userFor(item.ref), Desired: item.desired,
	}
	if entry != nil && !entry.Gone {
		command.UID = entry.UID
	}
	if command.UID == "" {
		if moved := a.movedFrom(item); moved != nil {
			command.UID, command.MovedFrom = moved.UID, &moved.Object
		}
	}
	a.issue(events.CommandIssued{Command: command, Rewrite: rewrite})
	return busy()
}

// userFor gives the user to impersonate for an object. There is none in a remote
// cluster, where the hub's service account means nothing.
func (r *renderer) userFor(ref events.Ref) string {
	if ref.Target != events.Local {
		return ""
	}
	return r.revision.User
}

// movedFrom finds the same object in the inventory under another API group, which may be an alias of the new one.
func (a *applier) movedFrom(item item) *Entry {
	ref := item.ref
	// Each round finds the next group that has objects in the target.
	for group, more := a.Objects.groupFrom(ref.Target, ""); more; group, more = a.Objects.groupFrom(ref.Target, group+"\x00") {
		ref.Group = group
		if entry := a.Objects.Get(ref); ref != item.ref && entry != nil && entry.UID != "" && !entry.Gone && !entry.Deleting {
			return entry
		}
	}
	return nil
}

// overall gives the worst of the targets' results. Of equals it takes the first by name.
func overall(results map[string]progress) progress {
	var worst progress
	var worstTarget string
	for target, result := range results {
		if result.status > worst.status || result.status == worst.status && target < worstTarget {
			worst, worstTarget = result, target
		}
	}
	return worst
}

// unblock replaces a broken pod that keeps a StatefulSet from rolling out what a step applied.
// It tries each pod once for each apply, so a pod that comes back as it was is only named.
func (a *applier) unblock(ref events.Ref) {
	entry := a.Objects.Get(ref)
	if a.step == nil || entry.Live == nil || entry.drifted() || !a.Reachable(ref.Target) {
		return
	}
	pod := entry.Live.Verdict.Replace
	if pod == nil || slices.Contains(entry.Unblocked, pod.Name) {
		return
	}
	command := commandOn(events.VerbUnblock, entry, a.by)
	command.Pod = pod
	a.issue(events.CommandIssued{Command: command})
}

func (*folder) unblocked(entry *Entry, command events.Command, _ events.Result) {
	if command.Pod != nil {
		entry.Unblocked = append(slices.Clip(entry.Unblocked), command.Pod.Name)
	}
}
