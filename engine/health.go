package engine

import (
	"cmp"
	"errors"
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/events"
)

// judge records an object's readiness if it has changed, and returns it as progress.
func (t *Turn) judge(r *renderer, item item) progress {
	entry := t.Objects.Get(item.ref)
	if !entry.judgeable() {
		return busy()
	}
	health := r.health(entry, item)
	put(&t.judged, item.ref, true)
	if health != entry.Health {
		t.emit(events.ObjectJudged{Object: item.ref, Health: health})
	}
	switch {
	case health.Ready:
		return progress{}
	case health.Reason == events.ReasonNotReady:
		return wait(health.Reason, "%s: %s", item.ref, health.Message).about(item.ref)
	}
	return fail(health.Reason, "%s: %s", item.ref, health.Message).about(item.ref)
}

func (e *Entry) judgeable() bool { return e.Live != nil || e.Gone }

func unhealthy(reason events.Reason, message string) events.Health {
	return events.Health{Reason: reason, Message: clipped(message)}
}

func (r *renderer) health(entry *Entry, item item) events.Health {
	switch {
	case entry.Job.Over() && entry.Job.Failed:
		return unhealthy(events.ReasonJobFailed, entry.Job.Message)
	case entry.Job.Over() && (entry.Gone || entry.Live.Terminating):
		return events.Health{Ready: true}
	case entry.Gone:
		return unhealthy(events.ReasonNotReady, "it has been deleted")
	case entry.Live.Terminating:
		return unhealthy(events.ReasonNotReady, "it is being deleted")
	}
	verdict, resource := entry.Live.Verdict, item.resource
	if verdict.Outdated {
		return unhealthy(events.ReasonNotReady, verdict.Message)
	}
	if resource.FailWhen != nil {
		if failed, health := r.isTrue(resource.FailWhen, entry, item); failed {
			return unhealthy(events.ReasonObjectFailed, "failWhen holds: "+resource.FailWhen.Source())
		} else if health.Reason == events.ReasonExpression {
			return health
		}
	}
	health := unhealthy(events.ReasonNotReady, verdict.Message)
	ready := verdict.Ready
	if resource.ReadyWhen != nil {
		ready, health = r.isTrue(resource.ReadyWhen, entry, item)
	}
	switch {
	case ready:
		return events.Health{Ready: true}
	case verdict.Failed && resource.FailWhen == nil:
		return unhealthy(events.ReasonObjectFailed, verdict.Message)
	case resource.ReadyWhen != nil && verdict.Cause != "" && health.Reason == events.ReasonNotReady:
		return unhealthy(health.Reason, health.Message+": "+verdict.Message)
	}
	return health
}

// isTrue evaluates a condition about one live object. The health says why it is false.
func (r *renderer) isTrue(condition *expr.Template, entry *Entry, item item) (bool, events.Health) {
	live := decode(entry.Live.Values)
	if live == nil {
		live = map[string]any{}
	}
	variables := map[string]any{"each": live}
	if !item.resource.IsList() {
		variables[item.resource.ID] = live
	}
	value, err := condition.Bool(with(r.scopeOf(item), variables))
	var missing *expr.MissingError
	switch {
	case errors.As(err, &missing):
		return false, unhealthy(events.ReasonNotReady, "waiting for "+missing.Path+" to have a value")
	case err != nil:
		return false, unhealthy(events.ReasonExpression, err.Error())
	}
	return value, unhealthy(events.ReasonNotReady, "waiting until "+condition.Source())
}

// judgeOtherObjects keeps readiness up to date for the objects that no step is looking at.
func (t *Turn) judgeOtherObjects() {
	inputs := t.current()
	if inputs == nil || t.Teardown() != nil {
		return
	}
	r := t.rendererFor(inputs, nil)
	targets, all := t.changedTargets()
	var entries []*Entry
	if all {
		targets, entries = r.targetNames(), t.Objects.Sorted()
	} else {
		for _, target := range targets {
			entries = slices.AppendSeq(entries, t.Objects.in(target))
		}
	}
	entries = slices.DeleteFunc(entries, func(entry *Entry) bool {
		return entry.Resource == "" || entry.IsHook() || entry.UID == "" || entry.Pending != 0 || entry.Deleting || t.wasJudged(entry.Object)
	})
	var conditional map[events.Ref]item
	for _, resource := range r.revision.Resources {
		if len(entries) == 0 || resource.ReadyWhen == nil && resource.FailWhen == nil {
			continue
		}
		for _, target := range r.targetsAmong(resource, targets) {
			for _, item := range r.render(resource, target).items {
				put(&conditional, item.ref, item)
			}
		}
	}
	for _, entry := range entries {
		resource := r.revision.Resource(entry.Resource)
		if known, ok := conditional[entry.Object]; ok {
			t.judge(r, known)
		} else if resource != nil && t.judgedWithoutItem(resource) {
			t.judge(r, item{ref: entry.Object, resource: resource})
		}
	}
}

// judgedWithoutItem reports whether a resource's objects can be judged when its template no
// longer renders them, as happens to an object that is named after its run.
func (t *Turn) judgedWithoutItem(resource *workflow.Resource) bool {
	if resource.ReadyWhen == nil && resource.FailWhen == nil {
		return true
	}
	mentions := slices.Concat(resource.ReadyWhen.Mentions(), resource.FailWhen.Mentions())
	return t.Converged && !slices.Contains(mentions, "item") && !slices.Contains(mentions, "index")
}

// concernsOneTarget is true of the events that cannot change an object's readiness in any other remote cluster.
func concernsOneTarget(event events.Event) bool {
	switch event.(type) {
	case events.ObjectSeen, events.ObjectMissed, events.ObjectConfirmed, events.ObjectJudged, events.OutageJudged, events.DriftReported, events.SourcesRotated,
		events.CommandIssued, events.CommandTried, events.CommandDoubted, events.CommandDropped, events.OccupantSeen, events.OccupantJudged,
		events.StepWaited, events.BatchStarted, events.BatchFinished, events.TargetDeferred, events.TargetCaughtUp:
		return true
	}
	return false
}

// changedTargets lists the targets, the hub among them, in which this turn may have changed
// an object's readiness. If that may be any of them, all is true.
func (t *Turn) changedTargets() (targets []string, all bool) {
	broad := func(event events.Event) bool { return !concernsOneTarget(event) }
	if len(t.Targets) == 0 || t.current() != t.before.current() || slices.ContainsFunc(t.record.Facts, broad) || slices.ContainsFunc(t.record.Decisions, broad) {
		return nil, true
	}
	targets = []string{events.Local}
	for before, after := range t.Objects.Since(t.before.Objects) {
		target := cmp.Or(after, before).Object.Target
		if target == events.Local {
			return nil, true
		}
		targets = append(targets, target)
	}
	slices.Sort(targets)
	return slices.Compact(targets), false
}
