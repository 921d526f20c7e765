package diagnose

import (
	"cmp"
	"context"
	"encoding/json"
	"regexp"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/projections/inspect"
)

// childKinds are those among which an instance's children are looked for when there is no inventory to name them.
var childKinds = []kube.Kind{
	{Group: "apps", Version: "v1", Kind: "Deployment"}, {Group: "apps", Version: "v1", Kind: "StatefulSet"},
	{Group: "apps", Version: "v1", Kind: "DaemonSet"}, jobKind, podKind, claimKind,
}

// objectWording is how a message names an object, perhaps in a target, or a step's Job.
var objectWording = regexp.MustCompile(`\b(?:([A-Z][A-Za-z0-9]*)/|Job )([a-z0-9](?:[-a-z0-9.]*[a-z0-9])?)( on \S)?`)

// statusProbe answers for an instance whose history is out of reach.
type statusProbe struct {
	*probe
	// findKinds gives those that have a name, in any group.
	findKinds func(ctx context.Context, name string) ([]kube.Resource, error)
	// seen has the objects that the answer has looked at.
	seen map[events.Ref]bool
}

// instance goes from the status, or else the last Event, to the objects that those name, and to any other child that is unwell.
func (p *statusProbe) instance(ctx context.Context, ref events.Ref, live kube.Object, hasStatus bool) projections.Cause {
	p.seen[ref] = true
	answer := projections.Cause{Object: ref, Text: ref.String() + " has no status of Reckon's"}
	incarnation := ""
	if hasStatus {
		status := inspect.StatusOf(live)
		answer = projections.WhyFromStatus(ref, status, inspect.StatusStanding(live), projections.WhyOptions{Namespace: p.namespace})
		if status.Checkpoint != nil {
			incarnation = status.Checkpoint.Incarnation
		}
	} else {
		answer.Causes = p.lastEvent(ctx, ref, live)
	}
	answer.UID = live.UID
	if answer.State == projections.Ready && len(answer.Causes) == 0 {
		return answer
	}
	for i := range answer.Causes {
		answer.Causes[i].Causes = p.named(ctx, answer.Causes[i].Text, ref.Namespace)
	}
	answer.Causes = append(answer.Causes, p.unwellChildren(ctx, ref, incarnation)...)
	return answer
}

// lastEvent gives Reckon's newest about an object.
func (p *statusProbe) lastEvent(ctx context.Context, ref events.Ref, live kube.Object) []projections.Cause {
	list, _ := p.cluster.List(ctx, kube.Query{
		Kind: eventKind, Namespace: cmp.Or(ref.Namespace, "default"), FieldSelector: "source=" + kube.FieldManager + ",involvedObject.uid=" + live.UID,
	})
	if len(list.Items) == 0 {
		return nil
	}
	newest := slices.MaxFunc(list.Items, func(a, b kube.Object) int { return cmp.Compare(a.Version(), b.Version()) })
	var event struct{ Reason, Message string }
	_ = json.Unmarshal(newest.Raw, &event) // the API server has checked it
	return []projections.Cause{{Text: "its last Event says: " + event.Message, Reason: events.Reason(event.Reason), Since: newest.CreationTimestamp.Time}}
}

// named looks into the objects that a message names.
func (p *statusProbe) named(ctx context.Context, message, namespace string) (causes []projections.Cause) {
	for _, match := range objectWording.FindAllStringSubmatch(message, maxShown) {
		kind, name, isRemote := cmp.Or(match[1], jobKind.Kind), match[2], match[3] != ""
		if isRemote || kind == "Secret" || match[1] == "" && name == "is" {
			continue
		}
		for _, resource := range p.kindsCalled(ctx, kind) {
			ref := events.Ref{Target: events.Local, Group: resource.Group, Kind: resource.Kind.Kind, Name: name}
			if resource.Namespaced {
				ref.Namespace = namespace
			}
			causes = append(causes, p.into(ctx, ref)...)
		}
	}
	return causes
}

func (p *statusProbe) kindsCalled(ctx context.Context, name string) []kube.Resource {
	if i := slices.IndexFunc(childKinds, func(kind kube.Kind) bool { return kind.Kind == name }); i >= 0 {
		return []kube.Resource{{Kind: childKinds[i], Namespaced: true}}
	}
	found, _ := p.findKinds(ctx, name) // The word may be no kind at all.
	return found
}

func (p *statusProbe) into(ctx context.Context, ref events.Ref) []projections.Cause {
	if p.seen[ref] || p.probed == maxProbed {
		return nil
	}
	p.seen[ref] = true
	p.probed++
	live, err := p.cluster.Get(ctx, kubenames.Of(ref, ""))
	switch {
	case apierrors.IsForbidden(err):
		return p.ownedPods(ctx, ref)
	case err != nil:
		return nil
	case !live.HasFinalizer(events.TeardownFinalizer) || inspect.StatusOf(live).Summary.Standing == "":
		return p.object(ctx, ref, live)
	}
	inner := p.instance(ctx, ref, live, true)
	if len(inner.Causes) == 0 {
		return nil
	}
	return []projections.Cause{inner}
}

// unwellChildren finds them by their stamps. The incarnation is empty if it is not known.
func (p *statusProbe) unwellChildren(ctx context.Context, instance events.Ref, incarnation string) (causes []projections.Cause) {
	for _, kind := range childKinds {
		list, _ := p.cluster.List(ctx, kube.Query{Kind: kind, Namespace: instance.Namespace, LabelSelector: events.LabelInstance + "=" + string(instance.Key())})
		for _, child := range list.Items {
			ref := events.Ref{Target: events.Local, Group: kind.Group, Kind: kind.Kind, Namespace: child.Namespace, Name: child.Name}
			stamp, stamped := events.ReadStamp(child.Labels)
			isOwn := stamped && stamp.Object == ref.StampKey() && cmp.Or(incarnation, stamp.Incarnation) == stamp.Incarnation
			predicate := unwell(kind, child)
			if !isOwn || predicate == "" || p.seen[ref] || p.probed == maxProbed {
				continue
			}
			p.seen[ref] = true
			p.probed++
			causes = append(causes, projections.Cause{
				Text: ref.String() + " " + predicate, Reason: events.ReasonNotReady, Object: ref, Causes: p.object(ctx, ref, child),
			})
		}
	}
	return causes
}

// unwell is empty for a child that is well. So it is for a Job that has ended, since the status names a failure that still counts.
func unwell(kind kube.Kind, child kube.Object) string {
	fields := read(child)
	status := fields.Status
	var ready bool
	switch {
	case child.Terminating():
		return "is terminating"
	case kind == jobKind:
		if fields.condition("Complete").Status != "True" && fields.condition("Failed").Status != "True" {
			return "has not ended"
		}
		ready = true
	case kind == podKind:
		ready = status.Phase == "Succeeded" || fields.condition("Ready").Status == "True"
	case kind == claimKind:
		ready = status.Phase == "Bound"
	default:
		ready = status.ReadyReplicas >= fields.Spec.Replicas && status.UnavailableReplicas+status.NumberUnavailable == 0
	}
	if ready {
		return ""
	}
	return "is not ready"
}
