package engine

import (
	"cmp"
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/events"
)

// rollout brings a set of resources to what they render to, each after those it depends on are ready.
type rollout struct {
	*Turn
	*renderer
	resources []*workflow.Resource
	// among and includes narrow the remote targets. Nil leaves all.
	among    []string
	includes func(target string) bool
	// by and step are zero for a repair, which belongs to no run.
	by   events.StepID
	step *Step

	fields    *expr.Template
	variables map[string]any
	// overlaidSize counts the bytes of the objects that the fields have been laid over.
	overlaidSize int

	// survey is set while items go in batches, and reversal in a rollback.
	survey   *itemSurvey
	reversal *reversal

	// unfinished holds the resources that are not done, by id and target.
	unfinished map[valueKey]bool
	// passedOver is the first unreachable target that was not done.
	passedOver string
	// memory is nil unless targets are remembered from turn to turn.
	memory *rolloutMemory
}

// run returns the progress in each target that is not done. It leaves out
// unreachable targets, which it marks as behind. Only with among may the result be changed.
func (o *rollout) run() map[string]progress {
	var results map[string]progress
	targets := o.among
	if o.memory = o.recollect(); o.memory != nil {
		targets = o.memory.refresh(o)
		results = o.memory.results
	} else if targets == nil {
		targets = o.targetNames()
	}
	if o.includes != nil {
		targets = slices.DeleteFunc(slices.Clone(targets), func(target string) bool { return !o.includes(target) })
	}
	for _, resource := range o.resources {
		for _, target := range o.targetsAmong(resource, targets) {
			result, decisions := busy(), len(o.record.Decisions)
			if o.mayStart(resource, target) {
				result = o.applyResource(resource, target)
			} else if o.step == nil && o.Behind[target] {
				put(&o.lagging, valueKey{resource.ID, target}, true)
			}
			switch {
			case result.done():
			case !o.Reachable(target):
				o.deferTarget(target)
				o.passedOver = cmp.Or(o.passedOver, target)
			default:
				put(&o.unfinished, valueKey{resource.ID, target}, true)
				put(&o.unfinished, valueKey{name: resource.ID}, true)
				put(&results, target, results[target].and(result))
			}
			if o.memory != nil && len(o.record.Decisions) > decisions {
				o.memory.restless[target] = true
			}
		}
	}
	return results
}

// mayStart orders a remote copy only after the hub and its own cluster, so that no target holds up another.
func (o *rollout) mayStart(resource *workflow.Resource, target string) bool {
	return len(o.unfinished) == 0 || !slices.ContainsFunc(o.predecessors(resource), func(id string) bool {
		if target == events.Local {
			return o.unfinished[valueKey{name: id}]
		}
		return o.unfinished[valueKey{id, target}] || o.unfinished[valueKey{id, events.Local}]
	})
}

func (t *Turn) deferTarget(target string) {
	if !t.Behind[target] {
		t.emit(events.TargetDeferred{Target: target})
	}
}

func (o *rollout) applyResource(resource *workflow.Resource, target string) progress {
	rendering := o.render(resource, target)
	result := o.passOver(resource, target, rendering.progress)
	for _, item := range rendering.items {
		if o.fields != nil {
			var overlaid progress
			if item, overlaid = o.overlay(item, o.fields, o.variables); !overlaid.done() {
				return overlaid
			}
			o.overlaidSize += item.size()
			if oversized := withinLimit("with", o.overlaidSize); oversized.failed() {
				return oversized
			}
		}
		result = result.and(o.passOver(resource, target, o.ensureInTurn(item)))
	}
	return result
}

// ensure takes one object a step closer to being as it should be, and ready.
func (o *rollout) ensure(item item) progress {
	entry := o.Objects.Get(item.ref)
	if entry == nil {
		return o.apply(item, nil)
	}
	if o.step != nil {
		item = item.givingBack(entry.Applied)
	}
	switch {
	case o.Pending[entry.Pending] != nil:
		pending := o.Pending[entry.Pending]
		replacing := pending.Verb == events.VerbDelete && entry.Job.Over()
		if replacing || pending.Verb != events.VerbDelete && (pending.Desired == nil || o.matches(pending.Desired, item)) {
			return o.clearTheWay(item, awaitCommand(pending))
		}
		return o.apply(item, entry)
	case entry.Refused.Reason != "":
		return o.clearTheWay(item, fail(entry.Refused.Reason, "%s: %s", item.ref, entry.Refused.Message).about(item.ref))
	case entry.Deleting:
		return wait(events.ReasonTerminating, "%s: waiting for the old one to go", item.ref).about(item.ref)
	case o.step != nil && entry.Job.Failed && entry.Job.Position < o.step.Position:
		return o.removeEntry(entry, o.by).and(busy()) // a Job that failed before this attempt runs again
	case !o.matches(entry.Applied, item) || o.step != nil && o.needsRenewing(entry):
		return o.apply(item, entry)
	}
	if o.step != nil && entry.Run != o.by.Run && o.Reachable(item.ref.Target) {
		o.emit(events.ObjectConfirmed{Run: o.by.Run, Object: item.ref})
	}
	result := o.judge(o.renderer, item)
	if result.standing == waiting {
		o.unblock(item.ref)
	}
	if target := item.ref.Target; o.memory != nil && target != events.Local && entry.judgeable() {
		o.memory.judged[target] = append(o.memory.judged[target], item.ref)
	}
	return result
}

// matches lets a repair keep the overlay that a plan left in place.
func (o *rollout) matches(applied *events.Desired, item item) bool {
	if o.step == nil {
		return applied != nil && applied.Base == item.desired.Base
	}
	return sameDesired(applied, item.desired) && slices.EqualFunc(applied.Ignore, item.desired.Ignore, slices.Equal)
}

// needsRenewing is true the first time that a run meets a drifted object. After that it is drift correction's to put back.
func (o *rollout) needsRenewing(entry *Entry) bool {
	return entry.InDoubt && !entry.Job.Over() || entry.Run != o.by.Run && (entry.drifted() || o.recopies(entry))
}

// recopies lets a requested or scheduled run read another Secret's values again, so that the steps after it need not wait to hear of a rotation.
func (o *rollout) recopies(entry *Entry) bool {
	return o.renderer.run.Purpose == events.Operate && slices.ContainsFunc(entry.Applied.Secrets, func(field events.SecretField) bool {
		return slices.ContainsFunc(field.Parts, func(part events.SecretPart) bool { return part.Secret != "" })
	})
}

func (o *rollout) apply(item item, entry *Entry) progress {
	switch {
	case !o.Reachable(item.ref.Target):
		if entry != nil {
			o.withdraw(entry) // an older command must not be the first thing that the target hears
		}
		return busy()
	case o.step == nil && isJob(item.ref) && o.Incomplete && (entry == nil || entry.Gone):
		return progress{} // it may have run and expired in the part of the history that was lost
	}
	if duplicate := o.refuseDuplicate(item); duplicate.failed() {
		return duplicate
	}
	rewrite, held := o.brakeApply(item, entry)
	if !held.done() {
		return held
	}
	command := events.Command{
		Verb: events.VerbApply, Run: o.by.Run, Step: o.by.Step, Object: item.ref,
		Version: item.resource.Kind.Version, As: o.userFor(item.ref), Desired: item.desired,
	}
	if entry != nil && !entry.Gone {
		command.UID = entry.UID
	}
	if command.UID == "" {
		if moved := o.movedFrom(item); moved != nil {
			command.UID, command.MovedFrom = moved.UID, &moved.Object
		}
	}
	o.issue(events.CommandIssued{Command: command, Rewrite: rewrite})
	return busy()
}

// userFor impersonates only on the hub: a service account there means nothing in another cluster.
func (r *renderer) userFor(ref events.Ref) string {
	if ref.Target != events.Local {
		return ""
	}
	return r.revision.User
}

// movedFrom finds the same object in the inventory under another API group, which may be an alias of the new one.
func (o *rollout) movedFrom(item item) *Entry {
	ref := item.ref
	// Each round finds the next group that has objects in the target.
	for group, more := o.Objects.groupFrom(ref.Target, ""); more; group, more = o.Objects.groupFrom(ref.Target, group+"\x00") {
		ref.Group = group
		if entry := o.Objects.Get(ref); ref != item.ref && entry != nil && entry.UID != "" && !entry.Gone && !entry.Deleting {
			return entry
		}
	}
	return nil
}

// overall sums up a rollout.
func overall(results map[string]progress) progress {
	var worst progress
	var worstTarget string
	for target, result := range results {
		if result.standing > worst.standing || result.standing == worst.standing && target < worstTarget {
			worst, worstTarget = result, target
		}
	}
	return worst
}
