package executor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

var namespaceKind = groupKind{"", "Namespace"}

// maxOwnerDepth covers a custom object that owns claims through a StatefulSet, with levels to spare.
const maxOwnerDepth = 4

// mayDestroy comes before every deletion. It goes by the cluster, which outranks a
// history that may have been restored, and which alone knows what else would go.
func (t *try) mayDestroy(ctx context.Context) error {
	if t.kind == jobKind { // a Job is deleted to run it again, and for its age, whatever its policy
		return nil
	}
	stamp, _ := t.liveStamp()
	replacing := t.command.Traits().Applies
	if stamp.Retain && !t.command.Named && !replacing {
		return t.refuse(events.ReasonRetained, "its label says that it is retained")
	}
	if t.keptByPolicy(stamp) && !t.command.Named && !replacing {
		return t.refuse(events.ReasonRetained, "it has the annotation %s: keep", annotationResourcePolicy)
	}
	if t.kind == namespaceKind {
		kept, err := t.keptInNamespace(ctx)
		if err != nil {
			return err
		}
		if kept != "" {
			return t.refuse(events.ReasonRetained, "deleting it would destroy %s", kept)
		}
	}
	why, err := t.whyGuarded(ctx, stamp)
	switch {
	case why == "" || err != nil:
		return err
	case replacing:
		return t.refuse(events.ReasonHoldsData, "an immutable field would change, and it is not replaced because %s; put the field back, or give the object another name", why)
	}
	return t.refuse(events.ReasonHoldsData, "%s", why)
}

// whyGuarded says why the command may not destroy the object, or is empty if it may.
func (t *try) whyGuarded(ctx context.Context, stamp events.Stamp) (string, error) {
	desired := t.command.Desired
	switch {
	case desired != nil && desired.Retain:
		return "it is retained", nil
	case t.mayGiveUpData():
		return "", nil
	case stamp.Confirm || desired != nil && desired.Confirm || t.command.Object.HoldsData():
		return "it holds data", nil
	case t.OwnsData != nil && t.OwnsData(t.command.Object, t.live.Metadata):
		return "its own workflow makes objects that hold data", nil
	}
	claim, err := t.ownedClaim(ctx)
	if claim == "" {
		return "", err
	}
	return "it owns PersistentVolumeClaim/" + claim, nil
}

func (t *try) mayGiveUpData() bool { return t.command.Confirmed && !t.command.Anew }

// refuse ends the try, once a fresh view has shown the same.
func (t *try) refuse(reason events.Reason, format string, args ...any) error {
	if !t.fresh {
		return errReadAgain
	}
	report := failed(reason, format, args...)
	report.Result.UID = t.live.UID
	return stop(report)
}

// keptInNamespace names an object in the namespace that Reckon retains, or that holds data and is not among those which the command knows of.
func (t *try) keptInNamespace(ctx context.Context) (string, error) {
	kinds := []groupKind{claimKind, secretKind}
	if t.ChildKinds != nil {
		for _, kind := range t.ChildKinds() {
			if other := (groupKind{kind.Group, kind.Kind}); !slices.Contains(kinds, other) {
				kinds = append(kinds, other)
			}
		}
	}
	for _, kind := range kinds {
		objects, err := t.listMetadata(ctx, kind, t.name.Name, events.LabelIncarnation)
		if err != nil {
			return "", err
		}
		for _, object := range objects {
			stamp, _ := events.ReadStamp(object.Labels)
			own := stamp.Incarnation == t.incarnation
			key := events.Ref{Target: t.command.Object.Target, Group: kind.group, Kind: kind.kind, Namespace: object.Namespace, Name: object.Name}.StampKey()
			switch name := kind.kind + "/" + object.Name; {
			case object.Namespace != t.name.Name || object.Terminating() || own && t.command.Named:
			case stamp.Retain:
				return name + ", which is retained", nil
			case !stamp.Confirm && kind != claimKind:
			case !own:
				return name + ", which is another instance's", nil
			case stamp.Object == key && !slices.Contains(t.command.Contents, key):
				return name + ", which was restored or created late, and may hold data", nil
			}
		}
	}
	return "", nil
}

// listMetadata impersonates nobody, and gives nothing for a kind that Reckon may not list.
func (t *try) listMetadata(ctx context.Context, kind groupKind, namespace, selector string) ([]kube.Object, error) {
	list, err := t.Cluster.List(ctx, kube.Query{
		Kind: kube.Kind{Group: kind.group, Kind: kind.kind}, Namespace: namespace, LabelSelector: selector, MetadataOnly: true,
	})
	if err != nil && !apierrors.IsForbidden(err) && !kube.Absent(err) {
		return nil, &requestError{verb: fmt.Sprintf("list the %ss that would go with", kind.kind), err: err}
	}
	return list.Items, nil
}

// ownedClaim names a claim that the garbage collector would delete along with the object. Of
// Kubernetes' own kinds only a StatefulSet has lasting claims, so the others cost no read.
func (t *try) ownedClaim(ctx context.Context) (string, error) {
	custom := strings.Contains(t.kind.group, ".") && !strings.HasSuffix(t.kind.group, ".k8s.io")
	if !custom && t.kind != statefulSetKind {
		return "", nil
	}
	objects, err := t.listMetadata(ctx, claimKind, t.name.Namespace, "")
	if err != nil {
		return "", err
	}
	visited := map[string]bool{}
	for _, claim := range objects {
		if owned, err := t.descends(ctx, claim.Metadata, visited, maxOwnerDepth); err != nil {
			return "", err
		} else if owned && !claim.Terminating() {
			return claim.Name, nil
		}
	}
	return "", nil
}

// descends reports whether the command's object is among another's owners, however indirectly.
func (t *try) descends(ctx context.Context, object kube.Metadata, visited map[string]bool, depth int) (bool, error) {
	if object.OwnedBy(t.live.UID) {
		return true, nil
	}
	for _, reference := range object.OwnerReferences {
		// A pod's claim is ephemeral by its author's choice.
		if depth == 0 || reference.Kind == podKind.kind || visited[string(reference.UID)] {
			continue
		}
		visited[string(reference.UID)] = true
		kind := kube.Kind(schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind))
		owner, err := t.Cluster.Get(ctx, kube.Name{Kind: kind, Namespace: object.Namespace, Name: reference.Name})
		if kube.Absent(err) || apierrors.IsForbidden(err) {
			continue
		}
		if err != nil {
			return false, &requestError{verb: "get the owner of a claim near", err: err}
		}
		if owned, err := t.descends(ctx, owner.Metadata, visited, depth-1); owned || err != nil {
			return owned, err
		}
	}
	return false, nil
}

// keepsClaims refuses to scale down a StatefulSet that would delete claims for it.
func (t *try) keepsClaims(body []byte) error {
	if t.kind != statefulSetKind || t.mayGiveUpData() {
		return nil
	}
	live, err := t.live.Fields()
	if err != nil {
		return err
	}
	wanted, err := kube.Object{Raw: body}.Fields()
	if err != nil {
		return err
	}
	policy := []string{"spec", "persistentVolumeClaimRetentionPolicy", "whenScaled"}
	deletes := cmp.Or(kube.TextAt(wanted, policy...), kube.TextAt(live, policy...)) == "Delete" && len(kube.ListAt(live, "spec", "volumeClaimTemplates")) > 0
	from, _ := numberAt(live, "spec", "replicas")
	to, set := numberAt(wanted, "spec", "replicas")
	if deletes && set && to < from {
		return t.refuse(events.ReasonScaleDown, "it %s", events.DescribeScaleDown(from, to))
	}
	return nil
}

// keepsAdopted refuses to put a value that a chart has generated over one in a Secret that it adopts. A
// render reads the values of its release's Secrets and hooks, but not those of one that a person has made.
func (f *secretFiller) keepsAdopted(live kube.Object) error {
	if release, _ := releaseOf(live); f.command.Adopt == nil || release != "" || live.Annotations[annotationHook] != "" {
		return nil
	}
	for _, field := range f.command.Desired.Secrets {
		part, existing := field.Rendered(), f.existing[field.Key]
		if part.Generated && len(existing) > 0 && f.hashOf(existing) != part.Hash && !f.ignored.below(field.Key).here() {
			return f.invalid("adopting it would replace its value of " + field.Key + " with one that the chart has generated; give the chart that value, or delete the Secret and retry")
		}
	}
	return nil
}

// keepsGenerated refuses to draw a new value for a key that had one.
func (f *secretFiller) keepsGenerated() error {
	for _, field := range f.command.Desired.Secrets {
		random := slices.ContainsFunc(field.Parts, func(part events.SecretPart) bool { return part.Random > 0 })
		if random && slices.Contains(f.command.Generated, field.Key) && len(f.existing[field.Key]) == 0 && !f.ignored.below(field.Key).here() {
			return f.refuse(events.ReasonDataLost, "its generated value %s was removed, and another is made only with an approval", field.Key)
		}
	}
	return nil
}
