package engine

import (
	"slices"

	"github.com/reckon-dev/reckon/events"
)

// unblock replaces a broken pod that keeps a StatefulSet from rolling out what a step applied.
// It tries each pod once for each apply, so a pod that comes back as it was is only named.
func (o *rollout) unblock(ref events.Ref) {
	entry := o.Objects.Get(ref)
	if o.step == nil || entry.Sight == nil || entry.drifted() || !o.Reachable(ref.Target) {
		return
	}
	pod := entry.Sight.Verdict.Replace
	if pod == nil || slices.Contains(entry.Unblocked, pod.Name) {
		return
	}
	o.issue(events.CommandIssued{Command: events.Command{
		Verb: events.VerbUnblock, Run: o.by.Run, Step: o.by.Step, Object: ref, Version: entry.Version, UID: entry.UID, As: entry.As, Pod: pod,
	}})
}
