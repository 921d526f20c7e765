package executor

import (
	"cmp"
	"context"
	"path"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// notSettable are the fields of metadata that belong to the command or to the server, whatever a manifest says.
var notSettable = []string{
	"name", "generateName", "namespace", "uid", "resourceVersion", "generation", "selfLink",
	"creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "managedFields",
}

var stampLabels = []string{
	events.LabelInstance, events.LabelIncarnation, events.LabelCommand, events.LabelCommandID,
	events.LabelObject, events.LabelResource, events.LabelRetain, events.LabelConfirm, events.LabelRelease, events.LabelHook,
}

// settable decodes a manifest, less the fields that it has no say in.
func settable(desired *events.Desired) (map[string]any, error) {
	manifest, err := kube.Object{Raw: desired.Manifest}.Fields()
	if err != nil {
		return nil, err
	}
	delete(manifest, "status")
	metadata := kube.MapAt(manifest, "metadata")
	for _, field := range notSettable {
		delete(metadata, field)
	}
	labels := kube.MapAt(metadata, "labels")
	for _, label := range stampLabels {
		delete(labels, label)
	}
	return manifest, nil
}

// body is what an apply sends. Random values come from earlier, and the UID and ignored paths from live.
func (t *try) body(ctx context.Context, earlier, live kube.Object, resourceVersion string) ([]byte, error) {
	manifest, err := settable(t.command.Desired)
	if err != nil || manifest == nil {
		return nil, t.invalid("the manifest is not an object")
	}
	if err := t.checkShape(manifest); err != nil {
		return nil, err
	}
	if apiVersion, _ := manifest["apiVersion"].(string); t.name.Version == "" {
		t.name.Version = path.Base(apiVersion)
	}
	ignored := ignoredPaths(t.command.Desired, t.kind)
	if t.kind == secretKind {
		if err := t.fillSecret(ctx, manifest, earlier, ignored); err != nil {
			return nil, err
		}
	}
	if live.Exists() && (len(ignored) > 0 || t.command.Run == 0 || t.kind == clusterRoleKind) {
		fields, err := live.Fields()
		if err != nil {
			return nil, err
		}
		keepIgnored(manifest, fields, append(ignored, t.leftToKubernetes(manifest, fields)...))
	}
	if spec := kube.MapAt(manifest, "spec"); t.kind == jobKind && t.command.Desired.Release != "" && spec != nil && spec["backoffLimitPerIndex"] == nil {
		spec["backoffLimit"] = cmp.Or[any](spec["backoffLimit"], kubernetesBackoffLimit)
	}
	if t.kind == jobKind {
		if err := guardJob(manifest, live); err != nil {
			return nil, err
		}
	}
	t.identify(ensureMap(manifest, "metadata"), live.UID, resourceVersion)
	return kube.Marshal(manifest)
}

// checkShape refuses a manifest that has something else where the executor has to add to a map or list.
func (t *try) checkShape(manifest map[string]any) error {
	metadata := kube.MapAt(manifest, "metadata")
	switch {
	case !unsetOr[map[string]any](manifest["metadata"]):
		return t.invalid("metadata must be a map")
	case !unsetOr[map[string]any](metadata["labels"]):
		return t.invalid("metadata.labels must be a map")
	case !unsetOr[[]any](metadata["ownerReferences"]):
		return t.invalid("metadata.ownerReferences must be a list")
	case !unsetOr[[]any](metadata["finalizers"]):
		return t.invalid("metadata.finalizers must be a list")
	case t.kind == jobKind && !unsetOr[map[string]any](manifest["spec"]):
		return t.invalid("spec must be a map")
	case t.kind != secretKind && len(t.command.Desired.Secrets) > 0:
		return t.invalid("only a Secret may hold secret values")
	}
	return nil
}

func (t *try) identify(metadata map[string]any, uid, resourceVersion string) {
	for field, value := range map[string]string{
		"name": t.name.Name, "namespace": t.name.Namespace, "uid": uid, "resourceVersion": resourceVersion,
	} {
		delete(metadata, field)
		if value != "" {
			metadata[field] = value
		}
	}
	labels := ensureMap(metadata, "labels")
	for label, value := range t.stamp().Labels() {
		labels[label] = value
	}
	if !t.command.Desired.Owned || t.unowned && uid != "" {
		return
	}
	instance := t.order.Instance
	owners := slices.DeleteFunc(kube.ListAt(metadata, "ownerReferences"), func(owner any) bool {
		return kube.TextAt(owner, "uid") == instance.UID
	})
	// An object has one controller at most, and the manifest may have named its own.
	controlled := slices.ContainsFunc(owners, func(owner any) bool { return kube.MapAt(owner)["controller"] == true })
	metadata["ownerReferences"] = append(owners, map[string]any{
		"apiVersion":         schema.GroupVersion{Group: instance.Group, Version: instance.Version}.String(),
		"kind":               instance.Kind,
		"name":               instance.Name,
		"uid":                instance.UID,
		"controller":         !controlled,
		"blockOwnerDeletion": true,
	})
}

func (t *try) invalid(problem string) error {
	return stop(failed(events.ReasonInvalid, "%s: %s", t.command.Object, problem))
}
