package engine

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
)

// Loss is data that would be given up, for which a run asks first.
type Loss struct {
	Object events.Ref
	// Message says what would happen, and names the object.
	Message string
}

func loss(entry *Entry, format string, args ...any) Loss {
	return Loss{entry.Object, entry.Object.String() + " " + fmt.Sprintf(format, args...)}
}

// lossesOfChange lists what converging on the renderer's inputs would give up, less what the plans' delete steps name.
func (r *renderer) lossesOfChange(policies *deletionPolicies, plans []string) (losses []Loss) {
	var deletedBy map[string]string
	for _, entry := range r.state.Objects.where(func(entry *Entry) bool { return entry.Resource != "" && !entry.Deleting }) {
		if resource := r.revision.Resource(entry.Resource); r.run == nil && resource != nil && readsItsRun(resource) {
			continue
		}
		found := r.lossOf(entry, policies)
		if found.Message == "" {
			continue
		}
		if deletedBy == nil {
			_, deletedBy = r.namedBy(plans)
		}
		if deletedBy[entry.Resource] == "" {
			losses = append(losses, found)
		}
	}
	return losses
}

func (r *renderer) lossOf(entry *Entry, policies *deletionPolicies) Loss {
	policy, inner := policies.of(entry)
	// A StatefulSet's claims outlive it by default, but another would start with new ones.
	hasClaims := isStatefulSet(entry.Object) && len(contents(entry.Object, entry.Applied)) > 0 &&
		policies.declared(entry.Resource, entry.Object) != workflow.DeletionDelete
	if policy == workflow.DeletionDelete && !hasClaims || r.state.Targets[entry.Object.Target].Deleted {
		return Loss{}
	}
	desired, successor, known := r.outlook(entry)
	switch {
	case desired != nil || !known:
		return policies.lossInPlace(entry, desired)
	case successor != nil && (policies.lost(entry) || entry.Gone && policies.guards(entry)):
		return loss(entry, "%s, and a new, empty %s would take its place", howLost(entry), successor.ref)
	case !entry.mayExist():
	case policy == workflow.DeletionConfirm && inner != nil:
		return loss(entry, "would be deleted, and %s with it", inner.Object)
	case policy == workflow.DeletionConfirm:
		return loss(entry, "would be deleted")
	case successor == nil:
	case policy == workflow.DeletionDelete:
		return loss(entry, "would leave its claims behind, and %s would start with new, empty ones", successor.ref)
	case hasClaims || policies.guards(entry):
		return loss(entry, "would be kept, but a new, empty %s would take its place", successor.ref)
	}
	return Loss{}
}

// outlook gives what an object is to be, or nil if it is no longer declared, and another of its
// kind that has yet to be made. Known is false while its resource cannot be rendered.
func (r *renderer) outlook(entry *Entry) (desired *events.Desired, successor *item, known bool) {
	ref := entry.Object
	known = true
	for _, resource := range r.revision.Resources {
		if resource.Kind.Kind != ref.Kind || !r.goesTo(resource, ref.Target) {
			continue
		}
		rendering := r.render(resource, ref.Target)
		known = known && (rendering.progress.done() || resource.ID != entry.Resource)
		for i, item := range rendering.items {
			if item.ref == ref {
				return item.desired, nil, true
			}
			if made := r.state.Objects.Get(item.ref); successor == nil && !resource.Manual && (made == nil || made.UID == "") {
				successor = &rendering.items[i]
			}
		}
	}
	return nil, successor, known
}

// lossInPlace is what applying an object would give up. Desired is nil if only what is already known counts.
func (p *deletionPolicies) lossInPlace(entry *Entry, desired *events.Desired) Loss {
	policy, _ := p.of(entry)
	switch {
	case p.lost(entry):
		return loss(entry, "%s, and a new, empty one would take its place", howLost(entry))
	case policy == workflow.DeletionConfirm && (entry.Refused.Reason == events.ReasonHoldsData || replacesClaim(entry, desired)):
		return loss(entry, "would be deleted and made again, since an immutable field changes")
	case entry.Refused.Reason == events.ReasonScaleDown:
		return loss(entry, "%s", strings.TrimPrefix(entry.Refused.Message, "it "))
	case desired == nil || !entry.mayExist() || p.declared(desired.Resource, entry.Object) == workflow.DeletionDelete:
		return Loss{}
	}
	wanted := contents(entry.Object, desired)
	for _, part := range contents(entry.Object, entry.Applied) {
		if !slices.Contains(wanted, part) {
			return loss(entry, "would lose its %s", part)
		}
	}
	return lossOfReplicas(entry, desired)
}

// lossOfReplicas foresees what the executor would refuse for [events.ReasonScaleDown], where an edit of the template is the cause.
func lossOfReplicas(entry *Entry, desired *events.Desired) Loss {
	if !isStatefulSet(entry.Object) || entry.Applied == nil || entry.Applied.Base == desired.Base {
		return Loss{}
	}
	ignored := slices.ContainsFunc(desired.Ignore, func(path []string) bool { return slices.Equal(path, []string{"spec", "replicas"}) })
	wanted := storageOf(desired, "whenScaled").Spec
	from, to := storageOf(entry.Applied, "volumeClaimTemplates").Spec.Replicas, wanted.Replicas
	if ignored || wanted.ClaimRetention.WhenScaled != "Delete" || from == nil || to == nil || *to >= *from {
		return Loss{}
	}
	return loss(entry, "%s", events.DescribeScaleDown(*from, *to))
}

// lost is false while another object of that name is in the way, which may be one that a person has restored.
func (p *deletionPolicies) lost(entry *Entry) bool {
	if pending := p.state.Pending[entry.Pending]; pending != nil && pending.meetsAnother() {
		return false
	}
	return entry.ReportedLost() || entry.Refused.Reason == events.ReasonDataLost || entry.Gone && p.guards(entry)
}

func (p *Pending) meetsAnother() bool {
	return p.Adopt != nil || p.Delay != nil && p.Delay.Reason == events.ReasonOwnedByOther
}

// ReportedLost is true once it has been reported that someone else has deleted the object's data, or is doing so.
func (e *Entry) ReportedLost() bool {
	return e.Drift.Reason == events.ReasonDataLost || e.Drift.Reason == events.ReasonTerminating && !e.Deleting
}

func howLost(entry *Entry) string {
	switch {
	case entry.Gone || entry.UID == "":
		return "was deleted"
	case entry.terminating():
		return "is being deleted"
	}
	return "has lost a generated value"
}

// replacesClaim foresees a replacement. Of other kinds only the API server knows what is immutable, so the run asks when it is refused.
func replacesClaim(entry *Entry, desired *events.Desired) bool {
	if desired == nil || !desired.Replace || !isClaim(entry.Object) || entry.Applied == nil || sameDesired(entry.Applied, desired) {
		return false
	}
	immutable := func(desired *events.Desired) map[string]any {
		spec, _ := document.Path{"spec"}.Get(decode(desired.Manifest))
		fields, _ := spec.(map[string]any)
		delete(fields, "resources")
		delete(fields, "volumeAttributesClassName")
		return fields
	}
	return !reflect.DeepEqual(immutable(entry.Applied), immutable(desired))
}

// unconfirmed leaves out the losses that a person has agreed to.
func (s *State) unconfirmed(losses []Loss) []Loss {
	return slices.DeleteFunc(losses, func(found Loss) bool { return s.Objects.Get(found.Object).Confirmed })
}

// losesData reports whether a change that is about to start must ask first.
func (t *Turn) losesData(r *renderer, started events.RunStarted) bool {
	plans := append([]string{started.Plan}, started.Then...)
	return started.Purpose == events.Converge && !started.Continues && len(r.lossesOfChange(t.deletionPolicies(), plans)) > 0
}

// losses lists what the step may not go on without an approval for.
func (k task) losses() (losses []Loss) {
	policies, run := k.deletionPolicies(), k.run
	switch {
	case run.Purpose == events.Rollback: // it must not wait, so it leaves such objects as they are
	case run.Purpose == events.Repair:
		losses = k.lossesAtRest()
	case run.Purpose == events.Converge && k.step.Name == stepPrune:
		losses = k.r.lossesOfChange(policies, nil)
	case run.Purpose == events.Converge:
		losses = k.r.lossesOfChange(policies, append([]string{run.Plan}, run.Then...))
	case k.definition != nil:
		for entry := range k.Objects.All() {
			if slices.Contains(k.definition.Resources, entry.Resource) && !entry.Deleting {
				losses = append(losses, policies.lossInPlace(entry, nil))
			}
		}
	}
	return k.unconfirmed(slices.DeleteFunc(losses, func(found Loss) bool { return found.Message == "" }))
}

// confirm holds a step back until a person has agreed to each loss. Also is what else an approval would allow, if anything.
func (k task) confirm(also string) progress {
	losses := k.losses()
	objects, reasons := make([]events.Ref, len(losses)), []string{}
	for i, found := range losses {
		objects[i] = found.Object
	}
	if len(losses) > 0 && k.run.Phase == Running && !slices.Equal(objects, k.step.Confirming) {
		k.emit(events.ConfirmationAsked{StepID: k.id, Objects: objects})
	}
	if len(losses) > 0 {
		reasons = append(reasons, DescribeLosses(losses))
	}
	if also != "" && !k.step.Approved {
		reasons = append(reasons, also)
	}
	if len(reasons) == 0 {
		return progress{}
	}
	return wait(events.ReasonApproval, "waiting for approval: %s", strings.Join(reasons, "; "))
}

// namedLosses keeps a question within one message.
const namedLosses = 6

// DescribeLosses puts losses in one sentence.
func DescribeLosses(losses []Loss) string {
	var messages []string
	for _, found := range losses[:min(len(losses), namedLosses)] {
		messages = append(messages, found.Message)
	}
	if more := len(losses) - namedLosses; more > 0 {
		messages = append(messages, fmt.Sprintf("and so for %d more objects that hold data", more))
	}
	return strings.Join(messages, "; ")
}

// lossesAtRest lists what repair and drift correction would give up.
func (t *Turn) lossesAtRest() (losses []Loss) {
	policies := t.deletionPolicies()
	if t.Converged && !t.Guessed && t.Change() == nil {
		losses = t.renderer(t.Succeeded, nil).lossesOfChange(policies, nil)
	}
	for entry := range t.Objects.All() {
		listed := slices.ContainsFunc(losses, func(found Loss) bool { return found.Object == entry.Object })
		if entry.ReportedLost() && !listed {
			losses = append(losses, policies.lossInPlace(entry, nil))
		}
	}
	return losses
}

// mayRepair is false while a repair would give up data that nobody has agreed to. An object that is
// only missing does not hold up the rest, since the executor refuses to make that one again.
func (t *Turn) mayRepair() bool { return !t.asksAtRest(false) }

// asksAtRest reports whether there is a loss to ask about. A missing object counts, if at all,
// only once an apply has found that nobody has put it back.
func (t *Turn) asksAtRest(missingToo bool) bool {
	policies := t.deletionPolicies()
	return slices.ContainsFunc(t.unconfirmed(t.lossesAtRest()), func(found Loss) bool {
		entry := t.Objects.Get(found.Object)
		return !policies.lost(entry) || missingToo && entry.ReportedLost()
	})
}

// planRepair names the run that asks on behalf of repair and drift correction. Its one step is the approval.
const planRepair = "repair"

// askBeforeRepair reports lost data, and starts a run to ask, since an approval is always of one run.
func (t *Turn) askBeforeRepair() {
	for _, entry := range t.Objects.where(func(entry *Entry) bool { return entry.Refused.Reason == events.ReasonDataLost }) {
		t.report(entry, problem(events.ReasonDataLost, "%s %s; restore it and retry, or approve a new, empty one", entry.Object, howLost(entry)))
	}
	rejected := t.lastRun(func(run *Run) bool { return run.Purpose == events.Repair && run.Phase == Failed })
	if t.Deletion != nil || t.Suspended || t.Found != nil || t.Active() != nil || rejected != nil || !t.asksAtRest(true) {
		return
	}
	t.emit(events.RunStarted{
		Run: t.LastRun + 1, Plan: planRepair, Purpose: events.Repair, Cause: "a repair would give up data", Inputs: t.current().Hash,
		Steps: afterApproval(nil),
	})
	t.advanceSteps(t.Active())
}
