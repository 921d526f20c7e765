package story

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/events"
)

func (s scene) instance(event events.Event) Line {
	switch e := event.(type) {
	case events.InstanceSeen:
		return say(Heading, "%s appeared (UID %s, workflow %s)", e.Instance.Ref, e.Instance.UID, e.Instance.Workflow)
	case events.InputsChanged:
		return s.inputs(e.Inputs)
	case events.InputsAwaited:
		if e.Reason == "" {
			return detail("the inputs are complete again")
		}
		return say(Pending, "the inputs are incomplete").because(e.Problem)
	case events.KindsResolved:
		if len(e.Missing) > 0 {
			return say(Pending, "the cluster does not serve %s", list(e.Missing))
		}
		return detail("the cluster serves every kind").with("; cluster-scoped: ", list(e.ClusterScoped))
	case events.TargetSeen:
		return s.target(e)
	case events.TargetDeferred:
		return say(Pending, "going on without target %s, which is unreachable", e.Target)
	case events.TargetCaughtUp:
		return say(Good, "target %s is no longer behind", e.Target)
	case events.DeletionSeen:
		return s.deletion(e.Deletion)
	case events.OwnershipSeen:
		return detail("read the owner references of %d children", len(e.Children))
	case events.DeletionJudged:
		if e.Orphan {
			return say(Plain, "an owner reference is gone, so its children are to be kept")
		}
		return say(Plain, "its data is to be kept").with(": ", e.KeepData)
	case events.RevisionAdvanced:
		return say(Plain, "the new revision is taken up with no run, since it changes neither the objects nor the plan")
	case events.ReturnSeen:
		return say(Heading, "the instance is alive again")
	case events.CheckpointFound:
		return say(Bad, "part of the history is lost: the cluster has a checkpoint of run %d that it lacks", e.Checkpoint.Run)
	case events.Recovered:
		return say(Good, "recovered from the checkpoint")
	case events.Checkpointed:
		return detail("checkpoint taken")
	case events.Ended:
		return say(Good, "the incarnation has ended")
	}
	return Line{}
}

func (s scene) inputs(now events.Inputs) Line {
	was := s.before.Desired
	switch {
	case was == nil:
		return detail("inputs read at revision %s", now.Revision)
	case was.Hash == now.Hash:
		return detail("the inputs are the same, with %d objects held", len(now.Holds))
	}
	var changes []string
	if was.Revision != now.Revision {
		changes = append(changes, "workflow revision "+was.Revision+" -> "+now.Revision)
	}
	changes = append(changes, Fields("", was.Self, now.Self)...)
	for _, id := range keysOf(was.Uses, now.Uses) {
		changes = append(changes, Fields(id, was.Uses[id], now.Uses[id])...)
	}
	changes = append(changes, Fields("targets", targetsByName(was.Targets), targetsByName(now.Targets))...)
	return say(Plain, "inputs changed").with(": ", list(changes))
}

func targetsByName(targets []events.Target) json.RawMessage {
	labels := map[string]map[string]string{}
	for _, target := range targets {
		labels[target.Name] = map[string]string{}
		maps.Copy(labels[target.Name], target.Labels)
	}
	data, _ := json.Marshal(labels) // maps of strings always encode
	return data
}

func (s scene) target(e events.TargetSeen) Line {
	_, known := s.before.Targets[e.Name]
	switch {
	case e.Deleted:
		return say(Plain, "target %s was deleted", e.Name)
	case e.Online:
		return say(Good, "target %s is online", e.Name).detailIf(!known)
	}
	return say(Pending, "target %s is offline", e.Name)
}

func (s scene) deletion(now events.Deletion) Line {
	var was events.Deletion
	var news []string
	switch {
	case s.before.Deletion != nil:
		was = *s.before.Deletion
	case !now.Detached:
		news = append(news, "deletion requested")
	}
	for _, fact := range []struct {
		isNew bool
		text  string
	}{
		{now.Detached && !was.Detached, "the workflow no longer applies to the object"},
		{now.Gone && !was.Gone, "the instance is gone"},
		{now.Orphan && !was.Orphan, "its children are to be kept"},
		{now.Cascading && !was.Cascading, "Kubernetes is removing its children"},
		{now.Held.Reason != "" && now.Held != was.Held, now.Held.Message},
		{now.Held.Reason == "" && was.Held.Reason != "", "no longer held"},
	} {
		if fact.isNew {
			news = append(news, fact.text)
		}
	}
	if len(news) == 0 {
		return detail("still being deleted")
	}
	return say(Pending, "%s", strings.Join(news, "; "))
}

func (s scene) request(event events.Event) Line {
	switch e := event.(type) {
	case events.RequestSeen:
		return s.asked(e)
	case events.RequestAnswered:
		if !e.Accepted {
			return say(Bad, "request refused: %s", e.Message)
		}
		return detail("request %s accepted: %s", e.ID, e.Message).in(e.Run, "")
	case events.Suspended:
		return say(Pending, "suspended")
	case events.Resumed:
		return say(Plain, "resumed")
	case events.AdoptionAllowed:
		return say(Plain, "objects with no live owner may now be adopted")
	case events.CorrectionsReset:
		return say(Plain, "drift correction starts afresh")
	case events.Abandoned:
		if e.Target != "" {
			return say(Bad, "target %s is abandoned", e.Target)
		}
		return say(Bad, "the teardown is abandoned")
	}
	return Line{}
}

func (s scene) asked(e events.RequestSeen) Line {
	if e.Unreadable != "" {
		return detail("request %s cannot be read: %s", e.ID, e.Unreadable)
	}
	request := e.Request
	// Format 1 did not record whether an author was checked.
	request.Unverified = request.Unverified || s.record.Format == 1
	step := " step "
	if s.rolloutBefore != nil {
		step = " wave "
	}
	line := say(Plain, "%s asked to %s", cmp.Or(request.Author(), "someone"), request.Action).
		with(" ", request.Plan).with(step, request.Step).with(" target ", request.Target)
	for _, name := range slices.Sorted(maps.Keys(request.Args)) {
		line = line.with(" ", name+"="+quote([]byte(request.Args[name])))
	}
	answer, _ := find(s.record, func(answer events.RequestAnswered) bool { return answer.ID == e.ID })
	started, _ := find(s.record, func(started events.RunStarted) bool { return started.Request == e.ID })
	return line.with(": ", request.Note).in(cmp.Or(answer.Run, started.Run, request.Run), request.Step)
}
