package engine

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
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

// lossesOfChange lists the data that converging on the renderer's inputs would give
// up. It leaves out what the plans' own delete steps name.
func (r *renderer) lossesOfChange(policies *deletionPolicies, plans []string) (losses []Loss) {
	var deletedBy map[string]string
	for _, entry := range r.state.Objects.where(func(entry *Entry) bool { return entry.Resource != "" && !entry.Deleting && !r.keepsHook(entry) }) {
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
	if r.givesUpTakingOver(entry.Release) {
		policy = workflow.DeletionRetain
	}
	desired, successor, known := r.declaredAs(entry)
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

// declaredAs looks an object up in what is now declared. Desired is nil if it is no longer there, and successor is then an
// object of the same kind that has yet to be made, if there is one. Known is false while the object's resource cannot be
// rendered.
func (r *renderer) declaredAs(entry *Entry) (desired *events.Desired, successor *item, known bool) {
	ref := entry.Object
	known = true
	for _, resource := range r.revision.Resources {
		if !resource.MayMake(ref.Kind) || !r.goesTo(resource, ref.Target) {
			continue
		}
		rendering := r.render(resource, ref.Target)
		isItsOwn := resource.ID == entry.Resource || slices.ContainsFunc(rendering.releases, func(wanted wantedRelease) bool { return wanted.id == entry.Release })
		known = known && (rendering.progress.done() || !isItsOwn)
		for i, item := range rendering.items {
			if item.ref == ref {
				return item.desired, nil, true
			}
			if made := r.state.Objects.Get(item.ref); successor == nil && item.ref.Kind == ref.Kind && !resource.Manual && (made == nil || made.UID == "") {
				successor = &rendering.items[i]
			}
		}
	}
	return nil, successor, known
}

// lossInPlace is the data that applying an object would give up. With a nil desired, only losses that are already known count.
func (p *deletionPolicies) lossInPlace(entry *Entry, desired *events.Desired) Loss {
	policy, _ := p.of(entry)
	switch {
	case p.lost(entry):
		return loss(entry, "%s, and a new, empty one would take its place", howLost(entry))
	case policy == workflow.DeletionConfirm && (entry.Refused.Reason == events.ReasonHoldsData || replacesClaim(entry, desired)):
		return loss(entry, "would be deleted and made again, since an immutable field changes")
	}
	part := p.lossOfPart(entry, desired)
	if applied := cmp.Or(desired, entry.Applied); part.Message != "" && applied != nil && applied.Replace && policy == workflow.DeletionConfirm {
		// One approval covers the whole object, so the question must too.
		part.Message += ", and all of it would be deleted and made again if an immutable field changes"
	}
	return part
}

// lossOfPart is the generated value or the claims that applying an object would give up.
func (p *deletionPolicies) lossOfPart(entry *Entry, desired *events.Desired) Loss {
	switch {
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
	for _, field := range desired.Secrets {
		isApplied := func(applied events.SecretField) bool {
			return applied.Key == field.Key && applied.Rendered().Hash == field.Rendered().Hash
		}
		if field.Rendered().Redrawn && entry.Applied != nil && !slices.ContainsFunc(entry.Applied.Secrets, isApplied) {
			return loss(entry, "would get a new generated value %s in place of the one that it has", field.Key)
		}
	}
	return lossOfReplicas(entry, desired)
}

// lossOfReplicas predicts that the executor would refuse an edited template with [events.ReasonScaleDown].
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

// lost reports whether someone else has deleted an object's data. It is false while another
// object of that name is in the way, since a person may have restored it.
func (p *deletionPolicies) lost(entry *Entry) bool {
	if pending := p.state.Pending[entry.Pending]; pending != nil && pending.meetsOccupant() || entry.IsHook() {
		return false
	}
	return entry.ReportedLost() || entry.Refused.Reason == events.ReasonDataLost || entry.Gone && p.guards(entry)
}

func (p *Pending) meetsOccupant() bool {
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

// replacesClaim predicts that an apply would replace a claim. For other kinds only the API server
// knows what is immutable, so the run asks once it has been refused.
func replacesClaim(entry *Entry, desired *events.Desired) bool {
	return desired != nil && desired.Replace && needsNewClaim(entry, desired)
}

// needsNewClaim reports whether a manifest differs from a claim's last apply in a field that cannot change.
func needsNewClaim(entry *Entry, desired *events.Desired) bool {
	if !isClaim(entry.Object) || entry.Applied == nil || sameDesired(entry.Applied, desired) {
		return false
	}
	immutable := func(desired *events.Desired) map[string]any {
		fields := kube.MapAt(decode(desired.Manifest), "spec")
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

// losses lists the data that a person must agree to give up before the step goes on.
func (s stepRunner) losses() (losses []Loss) {
	policies, run := s.deletionPolicies(), s.run
	switch {
	case run.Purpose == events.Rollback: // it must not wait, so it leaves such objects as they are
	case run.Purpose == events.Repair:
		losses = s.lossesAtRest()
	case run.Purpose == events.Converge && s.step.Name == stepPrune:
		losses = s.renderer.lossesOfChange(policies, nil)
	case run.Purpose == events.Converge:
		losses = s.renderer.lossesOfChange(policies, append([]string{run.Plan}, run.Then...))
	case s.definition != nil:
		for entry := range s.Objects.All() {
			if slices.Contains(s.definition.Resources, entry.Resource) && !entry.Deleting {
				losses = append(losses, policies.lossInPlace(entry, nil))
			}
		}
	}
	return s.unconfirmed(slices.DeleteFunc(losses, func(found Loss) bool { return found.Message == "" }))
}

// confirm makes a step wait until a person has agreed to each loss. If also is not empty, it is a further thing to approve.
func (s stepRunner) confirm(also string) progress {
	losses := s.losses()
	objects, reasons := make([]events.Ref, len(losses)), []string{}
	for i, found := range losses {
		objects[i] = found.Object
	}
	if len(losses) > 0 && s.run.Phase == Running && !slices.Equal(objects, s.step.Confirming) {
		s.emit(events.ConfirmationAsked{StepID: s.id, Objects: objects})
	}
	if len(losses) > 0 {
		reasons = append(reasons, describeLosses(losses))
	}
	if also != "" && !s.step.Approved {
		reasons = append(reasons, also)
	}
	if len(reasons) == 0 {
		return progress{}
	}
	return wait(events.ReasonApproval, "waiting for approval: %s", strings.Join(reasons, "; "))
}

// namedLosses keeps a question within one message.
const namedLosses = 6

// describeLosses puts losses in one sentence.
func describeLosses(losses []Loss) string {
	var messages []string
	for _, found := range losses[:min(len(losses), namedLosses)] {
		messages = append(messages, found.Message)
	}
	if more := len(losses) - namedLosses; more > 0 {
		messages = append(messages, fmt.Sprintf("and so for %d more objects that hold data", more))
	}
	return strings.Join(messages, "; ")
}
