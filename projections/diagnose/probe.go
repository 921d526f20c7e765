package diagnose

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/projections"
)

// maxProbed bounds the objects that one answer reads, and maxShown the pods and events that it lists for each.
const (
	maxProbed = 20
	maxShown  = 3
)

// probe asks the cluster about the objects at the ends of an answer.
type probe struct {
	// cluster is that of target, and nil if the user has none. store is nil without NATS.
	cluster kube.Cluster
	target  string
	store   *store.Store
	// namespace is the one that the user's commands default to.
	namespace string
	probed    int
	secrets   secretCache
	// unexamined are the targets that could not be looked into, and unexaminedWhy has the reason for each.
	unexamined    []string
	unexaminedWhy []projections.Cause
}

// object is the fields of any kind that say why it is stuck.
type object struct {
	Spec struct {
		Selector *metav1.LabelSelector
		Volumes  []volume
		Replicas int
	}
	Status struct {
		UpdateRevision                                        string
		Phase                                                 string
		ReadyReplicas, UnavailableReplicas, NumberUnavailable int
		Conditions                                            []condition
		InitContainerStatuses, ContainerStatuses              []corev1.ContainerStatus
	}
}

type condition struct{ Type, Status, Reason, Message string }

type volume struct{ PersistentVolumeClaim struct{ ClaimName string } }

func read(from kube.Object) object {
	var fields object
	_ = json.Unmarshal(from.Raw, &fields) // another kind may give these names other types
	return fields
}

func (o object) condition(name string) condition {
	if i := slices.IndexFunc(o.Status.Conditions, func(c condition) bool { return c.Type == name }); i >= 0 {
		return o.Status.Conditions[i]
	}
	return condition{}
}

// aboutTheObject are the reasons for which the object's own state may say more.
var aboutTheObject = []events.Reason{
	events.ReasonNotReady, events.ReasonObjectFailed, events.ReasonTimeout, events.ReasonBatchFailed, events.ReasonMissingValue,
	events.ReasonJobRunning, events.ReasonJobPending, events.ReasonJobFailed, events.ReasonBackoff,
	events.ReasonTerminating, events.ReasonPredecessor, events.ReasonMissingUse,
}

func (p *probe) deepen(ctx context.Context, cause *projections.Cause) {
	for i := range cause.Causes {
		p.deepen(ctx, &cause.Causes[i])
	}
	ref := cause.Object
	if len(cause.Causes) > 0 || cause.State != "" || ref.Target == "" || ref.Name == "" ||
		!slices.Contains(aboutTheObject, cause.Reason) || p.probed == maxProbed {
		return
	}
	p.probed++
	if ref.Target == p.target {
		cause.Causes = p.local(ctx, ref)
	} else {
		cause.Causes = p.remote(ctx, ref)
	}
	for i := range cause.Causes {
		if cause.Lines != nil { // the history has given them
			cause.Causes[i].Lines = nil
		}
	}
	if len(cause.Causes) > 0 && cause.Reason == events.ReasonTerminating {
		cause.Advice, cause.Next = "", nil // giving up is a last resort, and there is now a better one
	}
}

func (p *probe) local(ctx context.Context, ref events.Ref) []projections.Cause {
	if p.cluster == nil {
		return nil
	}
	live, err := p.cluster.Get(ctx, kubenames.Of(ref, ""))
	switch {
	case apierrors.IsForbidden(err):
		return p.ownedPods(ctx, ref)
	case err != nil:
		return nil
	}
	return p.object(ctx, ref, live)
}

// object says what keeps one from being ready, or from going.
func (p *probe) object(ctx context.Context, ref events.Ref, live kube.Object) []projections.Cause {
	if live.Terminating() {
		return p.finalizers(ctx, ref, live)
	}
	causes := p.pods(ctx, ref, live)
	if len(causes) == 0 && ref.Kind != "Secret" {
		return p.warnings(ctx, ref, live)
	}
	return causes
}

// finalizers says what keeps a terminating object.
func (p *probe) finalizers(ctx context.Context, ref events.Ref, live kube.Object) []projections.Cause {
	var causes []projections.Cause
	for i, finalizer := range live.Finalizers {
		cause := projections.Cause{Text: fmt.Sprintf("%s has the finalizer %s", ref, finalizer), Reason: events.ReasonTerminating, Object: ref}
		switch {
		case finalizer == metav1.FinalizerDeleteDependents:
			cause.Text = ref.String() + " waits for its dependents to go"
			cause.Causes = p.pods(ctx, ref, live)
		case finalizer == "kubernetes.io/pvc-protection":
			cause.Causes = p.mounting(ctx, ref)
		case finalizer == events.HoldFinalizer:
			cause.Text = ref.String() + " is held by instances that use it"
		case strings.Contains(finalizer, "reckon.dev/"):
		default:
			path := fmt.Sprintf("/metadata/finalizers/%d", i)
			cause.Advice = "get its controller to finish"
			cause.Next = []string{p.kubectl("patch", ref, "--type=json", "-p",
				fmt.Sprintf(`[{"op":"test","path":%q,"value":%q},{"op":"remove","path":%[1]q}]`, path, finalizer))}
		}
		causes = append(causes, cause)
	}
	if ref.Group == "" && ref.Kind == "Namespace" {
		for _, c := range read(live).Status.Conditions {
			if c.Status == "True" {
				causes = append(causes, projections.Cause{Text: c.Message, Reason: events.Reason(c.Reason), Object: ref})
			}
		}
	}
	return causes
}

// warnings gives the newest Warning event of each reason.
func (p *probe) warnings(ctx context.Context, ref events.Ref, live kube.Object) []projections.Cause {
	list, _ := p.cluster.List(ctx, kube.Query{
		Kind: eventKind, Namespace: ref.Namespace, FieldSelector: "type=Warning,involvedObject.uid=" + live.UID,
	})
	slices.SortStableFunc(list.Items, func(a, b kube.Object) int { return cmp.Compare(b.Version(), a.Version()) })
	clean := strings.TrimSpace
	if ref.Group == "" && ref.Kind == podKind.Kind { // a probe's or a hook's Event quotes what it printed
		clean = p.scrubber(ctx, live)
	}
	var causes []projections.Cause
	for _, item := range list.Items {
		var event struct{ Reason, Message string }
		told := func(cause projections.Cause) bool { return string(cause.Reason) == event.Reason }
		if json.Unmarshal(item.Raw, &event) == nil && len(causes) < maxShown && !slices.ContainsFunc(causes, told) {
			causes = append(causes, projections.Cause{Text: event.Reason + ": " + clean(event.Message), Reason: events.Reason(event.Reason), Object: ref})
		}
	}
	if failure := read(live).condition("ReplicaFailure"); failure.Status == "True" {
		causes = append(causes, projections.Cause{Text: failure.Reason + ": " + failure.Message, Reason: events.Reason(failure.Reason), Object: ref})
	}
	return causes
}

// kubectl names a context for a target, so that a command which is pasted cannot reach an object of that name on the hub.
func (p *probe) kubectl(verb string, ref events.Ref, arguments ...string) string {
	if p.target != events.Local {
		arguments = append(arguments, "--context", p.target)
	}
	return projections.WhyOptions{Namespace: p.namespace}.Command("kubectl "+verb, ref, arguments...)
}
