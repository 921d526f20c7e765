package executor

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// lookUp serves a chart's lookup function. What the chart may not read is an error, since an empty answer would have it draw a new password.
func (t *try) lookUp(ctx context.Context, name kube.Name) ([]byte, error) {
	resource, err := t.Cluster.Resolve(ctx, name.Kind)
	if errors.Is(err, kube.ErrNoKind) || err == nil && resource.Namespaced && name.Namespace == "" && name.Name != "" {
		return nil, nil
	}
	if !resource.Namespaced {
		name.Namespace = ""
	}
	what := name.Kind.Kind + "/" + name.Name
	if name.Name == "" {
		what = "every " + name.Kind.Kind
	}
	if err == nil && !t.mayLookIn(name) {
		return nil, stop(failed(events.ReasonForbidden,
			"it looks up %s outside namespace %s; set spec.otherNamespaces: true in the Workflow to allow that", what, t.command.Chart.Request.Namespace))
	}
	var found []kube.Object
	if err == nil {
		found, err = t.find(ctx, name)
	}
	if err != nil {
		return nil, &requestError{verb: "look up " + what + " for", err: err}
	}
	items := []json.RawMessage{}
	for _, object := range found {
		if !t.mayRead(name.Kind, object) {
			return nil, stop(failed(events.ReasonForbidden,
				"it looks up %s, and finds what is not this instance's; name that under uses, or set spec.serviceAccount to an account that may read it", what))
		}
		items = append(items, object.Raw)
	}
	switch {
	case name.Name == "":
		return kube.Encode(map[string]any{"apiVersion": name.APIVersion(), "kind": name.Kind.Kind + "List", "items": items}), nil
	case len(items) == 0:
		return nil, nil
	}
	return items[0], nil
}

// find gets an object, or with no name lists a kind.
func (t *try) find(ctx context.Context, name kube.Name) ([]kube.Object, error) {
	if name.Name == "" {
		list, err := t.cluster.List(ctx, kube.Query{Kind: name.Kind, Namespace: name.Namespace})
		return list.Items, err
	}
	object, err := t.cluster.Get(ctx, name)
	if kube.Absent(err) {
		return nil, nil
	}
	return []kube.Object{object}, err
}

// mayLookIn applies the rule on namespaces that holds for uses.
func (t *try) mayLookIn(name kube.Name) bool {
	return t.command.Chart.AnyNamespace || name.Namespace == t.command.Chart.Request.Namespace || t.isReleaseNamespace(name.Kind, name.Name)
}

func (t *try) isReleaseNamespace(kind kube.Kind, name string) bool {
	return groupKind{kind.Group, kind.Kind} == namespaceKind && name == t.command.Chart.Request.Namespace
}

// mayRead leaves it to the workflow's service account, if there is one. With Reckon's own permissions
// a chart may read only what is the instance's or its release's, and what the workflow names. One that
// works across the cluster may also read the cluster's own objects, such as its CRDs and storage classes, which hold no secrets.
func (t *try) mayRead(kind kube.Kind, object kube.Object) bool {
	chart := t.command.Chart
	ref := events.Ref{Group: kind.Group, Kind: kind.Kind, Namespace: object.Namespace, Name: object.Name}
	isUsed := func(use events.Ref) bool {
		return use.Group == ref.Group && use.Kind == ref.Kind && use.Name == ref.Name && (ref.Namespace == "" || use.Namespace == ref.Namespace)
	}
	isGiven := func(value events.SecretValue) bool {
		return kind.IsSecret() && ref.Namespace == chart.Request.Namespace &&
			slices.ContainsFunc(value.Parts, func(part events.SecretPart) bool { return part.Secret == ref.Name })
	}
	isHelmsHook := object.Annotations[annotationHook] != "" && object.Labels[events.LabelIncarnation] == "" && slices.Contains(t.hookObjects, ref)
	ofRelease := isHelmsHook || isOfRelease(object, chart.Request.Namespace, chart.Request.Release)
	isClusters := chart.AnyNamespace && object.Namespace == "" && !kube.MayBeCustom(kind.Group)
	return t.command.As != "" || isClusters || object.Labels[events.LabelIncarnation] == t.incarnation || ofRelease || t.isReleaseNamespace(kind, object.Name) ||
		slices.ContainsFunc(chart.Uses, isUsed) || slices.ContainsFunc(chart.Request.Secrets, isGiven)
}
