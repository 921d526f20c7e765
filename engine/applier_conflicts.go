package engine

import (
	"regexp"
	"slices"
	"strconv"

	"github.com/reckon-dev/reckon/events"
)

// A change prunes last, so that an old object serves until its successor is ready.
// That cannot work where the old one has something that the new one needs.

// clashWording covers the ways in which a quota, a webhook or a policy refuses an object because of another.
var clashWording = regexp.MustCompile(`(?i)exceeded quota|already|in use|conflict|duplicate|overlap|unique`)

// clearTheWay deals with an apply that was refused because of an object which the change will prune. If
// that is a Service with a port or address which the new one asks for, it is removed now. Any other
// object is only a suspect, so it is named and left to a person.
func (a *applier) clearTheWay(item item, refusal progress) progress {
	if refusal.status < waiting || a.step != nil && !a.renderer.run.Converges() || !clashWording.MatchString(refusal.problem.Message) {
		return refusal
	}
	outgoing := a.outgoing(item.ref)
	if len(outgoing) == 0 {
		return refusal
	}
	if refusal.problem.Reason == events.ReasonAllocated {
		wanted, policies := allocations(item.desired), a.deletionPolicies()
		for _, entry := range outgoing {
			clashes := slices.ContainsFunc(allocations(entry.Applied), func(taken string) bool { return slices.Contains(wanted, taken) })
			if clashes && policies.retained(entry).Reason == "" && !policies.awaitsConfirmation(entry) {
				return a.removeEntry(entry, a.by).and(busy())
			}
		}
	}
	// The same resource under its old name is the likeliest.
	suspect := outgoing[max(0, slices.IndexFunc(outgoing, func(entry *Entry) bool { return entry.Resource == item.resource.ID }))]
	if suspect.Gone {
		a.forget(suspect, "") // or drift correction would put it back
		return refusal
	}
	refusal.problem = problem(events.ReasonBlocked, "%s, which this change removes, may be in the way of %s", suspect.Object, refusal.problem.Message)
	return refusal.about(suspect.Object)
}

// outgoing lists the objects of the same kind as another that the change will prune, less those that hold data.
func (a *applier) outgoing(like events.Ref) []*Entry {
	var entries []*Entry
	for entry := range a.Objects.in(like.Target) {
		ref := entry.Object
		if ref.Group != like.Group || ref.Kind != like.Kind || entry.UID == "" || entry.isStepJob() || entry.IsHook() || entry.holdsData() {
			continue
		}
		resource := a.renderer.revision.Resource(entry.Resource)
		if len(a.declarers(ref)) == 0 && (resource == nil || a.render(resource, ref.Target).progress.done()) {
			entries = append(entries, entry)
		}
	}
	return entries
}

// madeWay is true of an object that was deleted after a failed change had named it as in its way.
func (t *Turn) madeWay(entry *Entry) bool {
	change := t.Change()
	return entry.Gone && change != nil && !change.Handled && change.Failure.Object == entry.Object && change.Failure.Reason == events.ReasonBlocked
}

// allocations lists the node ports and cluster addresses that a Service's manifest asks for.
func allocations(desired *events.Desired) []string {
	spec := specOf[struct {
		Ports               []struct{ NodePort int }
		HealthCheckNodePort int
		ClusterIP           string
		ClusterIPs          []string
	}](desired)
	taken := slices.Concat(spec.ClusterIPs, []string{spec.ClusterIP, strconv.Itoa(spec.HealthCheckNodePort)})
	for _, port := range spec.Ports {
		taken = append(taken, strconv.Itoa(port.NodePort))
	}
	return slices.DeleteFunc(taken, func(value string) bool { return value == "" || value == "0" || value == "None" })
}
