package controllers

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/version"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/kube"
)

const (
	// annotationDefinedBy names the Workflow that a CRD was generated from.
	annotationDefinedBy = "reckon.dev/defined-by"
	// annotationOriginalName is that Workflow's first name, if it has been renamed.
	annotationOriginalName = "reckon.dev/original-name"
	// annotationSpecHash shows a field's removal, which comparing with the live CRD would not.
	annotationSpecHash = "reckon.dev/spec-hash"
	// annotationAdoptCRD on a Workflow lets it take over a CRD that Reckon did not make.
	annotationAdoptCRD = "reckon.dev/adopt-crd"
)

var crdKind = kube.Kind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}

// crdFields is a CRD, with every number as a float64 so that two can be compared.
type crdFields struct {
	Metadata kube.Metadata  `json:"metadata"`
	Spec     map[string]any `json:"spec"`
}

func parseDefinition(raw []byte) (crd crdFields, err error) {
	err = kube.Unmarshal(raw, &crd)
	return crd, err
}

func (d crdFields) name() kube.Name { return kube.Name{Kind: crdKind, Name: d.Metadata.Name} }

// crdWrite is one attempt to make a CRD what it should be.
type crdWrite struct {
	cluster kube.Cluster
	wanted  crdFields
	// definedBy is the Workflow's name, and empty for Reckon's own CRDs.
	definedBy    string
	originalName string
	// permit is asked before a write, with the zero Object if the CRD is absent.
	permit func(live kube.Object) error
}

// attempt writes only if something differs. The error is a workflowState if the CRD is not established.
func (i crdWrite) attempt(ctx context.Context) error {
	object, err := i.cluster.Get(ctx, i.wanted.name())
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	if object.Terminating() {
		return workflowWaiting("CRDTerminating", "the CRD %s is being deleted, and will be installed again once it has gone", object.Name)
	}
	if object, err = i.write(ctx, object); err != nil {
		return err
	}
	var status struct {
		Conditions []metav1.Condition `json:"conditions"`
	}
	_ = kube.Unmarshal(object.Member("status"), &status) // without one, it is not established
	if names := meta.FindStatusCondition(status.Conditions, "NamesAccepted"); names != nil && names.Status == metav1.ConditionFalse {
		return workflowStalled("CRDConflict", "spec.defines: the names of the CRD %s are taken: %s", object.Name, names.Message)
	}
	if !meta.IsStatusConditionTrue(status.Conditions, "Established") {
		return workflowWaiting("InstallingCRD", "waiting for the CRD %s to be established", object.Name)
	}
	return nil
}

func (i crdWrite) write(ctx context.Context, object kube.Object) (kube.Object, error) {
	encoded := kube.Encode(i.wanted.Spec)
	annotations := map[string]string{}
	maps.Copy(annotations, object.Annotations)
	maps.Copy(annotations, i.wanted.Metadata.Annotations)
	annotations[annotationSpecHash] = fmt.Sprintf("%.8x", sha256.Sum256(encoded))
	if i.definedBy != "" {
		annotations[annotationDefinedBy] = i.definedBy
	}
	delete(annotations, annotationOriginalName)
	if i.originalName != "" {
		annotations[annotationOriginalName] = i.originalName
	}
	if !object.Exists() {
		if err := i.permit(object); err != nil {
			return kube.Object{}, err
		}
		metadata := kube.Metadata{Name: i.wanted.Metadata.Name, Labels: i.wanted.Metadata.Labels, Annotations: annotations}
		body := kube.Encode(map[string]any{"apiVersion": crdKind.APIVersion(), "kind": crdKind.Kind, "metadata": metadata, "spec": i.wanted.Spec})
		return i.cluster.Create(ctx, i.wanted.name(), body, false)
	}
	live, err := parseDefinition(object.Raw)
	if err != nil {
		return kube.Object{}, err
	}
	spec := withEarlierVersions(i.wanted.Spec, live.Spec)
	if maps.Equal(annotations, object.Annotations) && isStoredAs(spec, live.Spec) {
		return object, nil
	}
	if err := i.permit(object); err != nil {
		return kube.Object{}, err
	}
	settings := []kube.Operation{kube.Set("/spec", spec), kube.Set("/metadata/annotations", annotations)}
	if i.definedBy != object.Annotations[annotationDefinedBy] {
		// Deleting the former owner would otherwise take the CRD, and every instance with it.
		settings = append(settings, kube.Set("/metadata/ownerReferences", []metav1.OwnerReference{}))
	}
	return patchAsRead(ctx, i.cluster, i.wanted.name(), object, false, settings...)
}

// withEarlierVersions keeps the versions in which objects may be stored. Unless
// a webhook converts between them they take the new schema, because the server
// would prune every field that theirs lacks.
func withEarlierVersions(wanted, live map[string]any) map[string]any {
	spec := maps.Clone(wanted)
	conversion, _ := live["conversion"].(map[string]any)
	converted := conversion["strategy"] == "Webhook"
	if converted {
		spec["conversion"] = conversion
	}
	versions := slices.Clone(kube.ListAt(wanted, "versions"))
	current := kube.MapAt(versions[0])
	for _, listed := range kube.ListAt(live, "versions") {
		earlier := kube.MapAt(listed)
		if earlier["name"] == current["name"] {
			continue
		}
		kept := maps.Clone(current)
		if converted {
			kept = maps.Clone(earlier)
		}
		kept["name"], kept["served"], kept["storage"] = earlier["name"], earlier["served"], false
		// Going back from v1 to v1alpha1 deprecates nothing. The server words the warning, and names the version to use.
		if name, _ := earlier["name"].(string); version.CompareKubeAwareVersionStrings(fmt.Sprint(current["name"]), name) > 0 {
			kept["deprecated"] = true
		}
		versions = append(versions, kept)
	}
	spec["versions"] = versions
	return spec
}

// isStoredAs allows for the server's adding defaults and dropping empty values.
func isStoredAs(wanted, live any) bool {
	switch wanted := wanted.(type) {
	case nil:
		return true
	case map[string]any:
		fields, _ := live.(map[string]any)
		for name, value := range wanted {
			if !isStoredAs(value, fields[name]) {
				return false
			}
		}
		return true
	case []any:
		items, _ := live.([]any)
		return slices.EqualFunc(wanted, items, isStoredAs)
	}
	return wanted == live || (live == nil && reflect.ValueOf(wanted).IsZero())
}

// installCRD installs the CRD of a Workflow's defined kind.
func (w *Workflows) installCRD(ctx context.Context, object kube.Object, revision *workflow.Revision, status *workflowStatus) error {
	wanted, err := parseDefinition(revision.EncodedCRD())
	if err != nil {
		return err
	}
	w.suitEarlierRevisions(wanted, revision.Hash, status)
	err = crdWrite{cluster: w.Cluster, wanted: wanted, definedBy: object.Name, originalName: status.OriginalName, permit: func(live kube.Object) error {
		if err := w.mayDefine(ctx, object, kindManagedBy(revision), live); err != nil {
			return err
		}
		// An old observation must not put an old schema back.
		current, err := w.Cluster.Get(ctx, workflowNamed(object.Name))
		if err == nil && current.ResourceVersion != object.ResourceVersion {
			return errWorkflowChanged
		}
		return err
	}}.attempt(ctx)
	switch {
	case apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsRequestEntityTooLargeError(err):
		return workflowStalled("CRDRefused", "spec.defines: the API server refuses the generated CRD: %v", err)
	case apierrors.IsForbidden(err):
		return workflowStalled("Forbidden", "spec.defines: %v", err)
	}
	return err
}

func (w *Workflows) mayDefine(ctx context.Context, object kube.Object, kind managedKind, live kube.Object) error {
	if !live.Exists() {
		served, err := w.Cluster.Resolve(ctx, kube.Kind{Group: kind.Group, Kind: kind.Kind})
		if err == nil && served.Plural+"."+served.Group != kind.CRD {
			return workflowStalled("CRDConflict", "spec.defines: the cluster already serves %s, as %s; choose another kind or group", kind.name(), served.Plural)
		}
		if errors.Is(err, kube.ErrNoKind) {
			return nil
		}
		return err
	}
	switch owner := live.Annotations[annotationDefinedBy]; {
	case owner == object.Name:
		return nil
	case kind.CRD == "workflows."+kubenames.WorkflowKind.Group || kind.CRD == "targets."+kubenames.TargetKind.Group:
		return workflowStalled("CRDConflict", "spec.defines: the CRD %s is Reckon's own; choose another kind or group", kind.CRD)
	case owner != "":
		other, err := w.Cluster.Get(ctx, workflowNamed(owner))
		if apierrors.IsNotFound(err) {
			return nil
		}
		if err != nil {
			return err
		}
		if theirs := workflowStatusOf(other); theirs.RenamedTo != "" || theirs.Manages != nil && theirs.Manages.CRD != kind.CRD {
			return nil
		}
		return definedByOther(owner, kind)
	case object.Annotations[annotationAdoptCRD] != "true":
		return workflowStalled("CRDConflict", "spec.defines: the CRD %s exists and is not Reckon's; use attachesTo, or stop its controller and take it over with: kubectl annotate workflows.%s %s %s=true",
			kind.CRD, kubenames.WorkflowKind.Group, object.Name, annotationAdoptCRD)
	}
	return nil
}
