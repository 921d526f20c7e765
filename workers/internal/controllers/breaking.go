package controllers

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/kube"
)

const (
	// mostNamedInstances and longestBreak leave room in a condition's message for the way to accept a revision.
	mostNamedInstances = 5
	longestBreak       = 600
)

// Break is one way in which a revision would harm live instances.
type Break struct {
	// Path is the part of the Workflow to look at.
	Path    document.Path
	Message string
}

// breakage is what a revision does to one instance. The message leaves out the instance, so that equal harms can be told once.
type breakage struct {
	path    document.Path
	message string
}

// assessment is what a revision would do to the live instances.
type assessment struct {
	breaks []Break
	// defaulted holds the instances with a value that may come from a default which the revision changes.
	defaulted []kube.Name
}

// Breaks lists what would keep a revision from being accepted, were it applied now. It only reads.
// It is empty if the cluster's Workflow already allows that revision.
func Breaks(ctx context.Context, cluster kube.Cluster, placement Placement) ([]Break, error) {
	object, revision := placement.Current, placement.Revision
	status := workflowStatusOf(object)
	if status.Revision == revision.Hash || object.Annotations[events.AnnotationAllowBreaking] == revision.Hash {
		return nil, nil
	}
	current, _ := workflow.Load(status.kept(status.Revision)) // a large Workflow has no room for it
	if asked := AskedBy(object); current == nil && asked != nil && asked.Hash == status.Revision {
		current = asked
	}
	crd, err := liveCRD(ctx, cluster, revision)
	if err != nil {
		return nil, err
	}
	found, err := (&Workflows{Cluster: cluster}).assess(ctx, revision, current, crd, &status)
	return found.breaks, err
}

// HowToAllow gives the words that end a refusal.
func HowToAllow(workflowName string, revision *workflow.Revision) string {
	return fmt.Sprintf("to accept that, give the Workflow the annotation %s: %q, as by: kubectl annotate --overwrite workflows.%s %s %[1]s=%[2]s",
		events.AnnotationAllowBreaking, revision.Hash, kubenames.WorkflowKind.Group, workflowName)
}

// liveCRD gives the zero Object for an attached kind, and for one that is not installed.
func liveCRD(ctx context.Context, cluster kube.Cluster, revision *workflow.Revision) (kube.Object, error) {
	if revision.Attached {
		return kube.Object{}, nil
	}
	wanted, err := kube.Parse(revision.EncodedCRD())
	if err != nil {
		return kube.Object{}, err
	}
	crd, err := cluster.Get(ctx, kube.Name{Kind: crdKind, Name: wanted.Name})
	if apierrors.IsNotFound(err) {
		return kube.Object{}, nil
	}
	return crd, err
}

// assess lists the instances only if the revision changes the schema or drops a once step. The current revision is nil if it is not known.
func (w *Workflows) assess(ctx context.Context, revision, current *workflow.Revision, crd kube.Object, status *workflowStatus) (assessment, error) {
	var found assessment
	schema, once, rename := newSchemaChange(revision, current, crd), newOnceChange(revision, current), newRenameChange(revision, current, status, w.load)
	if schema == nil && once == nil && rename == nil || !revision.Attached && !crd.Exists() {
		return found, nil
	}
	query := kube.Query{Kind: revision.Kind, MetadataOnly: revision.Attached}
	if schema != nil {
		query.Version = schema.version
	}
	breakages, instances := map[string]breakage{}, map[string][]string{}
	query.Each = func(instance kube.Object) {
		own, defaulted := schema.breakages(ctx, instance)
		name := strings.TrimPrefix(instance.Namespace+"/"+instance.Name, "/")
		for _, h := range slices.Concat(own, once.breakages(instance), rename.breakages(instance)) {
			if named := instances[h.message]; len(named) == 0 || named[len(named)-1] != name {
				breakages[h.message], instances[h.message] = h, append(named, name)
			}
		}
		if defaulted {
			found.defaulted = append(found.defaulted, kube.Name{Kind: query.Kind, Namespace: instance.Namespace, Name: instance.Name})
		}
	}
	if _, err := w.Cluster.List(ctx, query); err != nil && !kube.Absent(err) {
		return found, fmt.Errorf("listing the instances, to see what revision %s would do to them: %w", revision.Hash, err)
	}
	for _, message := range slices.Sorted(maps.Keys(breakages)) {
		found.breaks = append(found.breaks, Break{breakages[message].path, message + " (" + nameSome(instances[message]) + ")"})
	}
	return found, nil
}

// instanceStatus is what the controller reads of an instance's status.
type instanceStatus struct {
	Checkpoint events.Checkpoint `json:"checkpoint"`
	ActivePlan struct {
		Name string `json:"name"`
	} `json:"activePlan"`
}

func instanceStatusOf(instance kube.Object) (status instanceStatus) {
	_ = kube.Unmarshal(instance.Member("status"), &status) // without one, it has started nothing
	return status
}

func nameSome(instances []string) string {
	slices.Sort(instances)
	text := strings.Join(instances[:min(len(instances), mostNamedInstances)], ", ")
	if more := len(instances) - mostNamedInstances; more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return text
}

// protectInstances comes before a new revision touches the CRD. The error is a workflowState if the revision is refused.
func (w *Workflows) protectInstances(ctx context.Context, object kube.Object, revision *workflow.Revision, kind managedKind, status *workflowStatus) error {
	crd, err := liveCRD(ctx, w.Cluster, revision)
	if err == nil && crd.Exists() {
		err = w.mayDefine(ctx, object, kind, crd)
	}
	current, _ := w.load(status.kept(status.Revision)) // nil if there is none, or it is lost
	var found assessment
	if err == nil {
		found, err = w.assess(ctx, revision, current, crd, status)
	}
	allowed := object.Annotations[events.AnnotationAllowBreaking] == revision.Hash
	switch {
	case apierrors.IsForbidden(err):
		return workflowStalled("Forbidden", "%v", err)
	case err != nil:
		return err
	case len(found.breaks) > 0 && !allowed:
		return refuse(object.Name, revision, found.breaks, status)
	}
	for _, name := range found.defaulted {
		// The API server fills defaults in as it reads, and stores them only with the next write, however empty.
		_, err := w.Cluster.Patch(ctx, name, kube.Patch{Merge: true, Body: []byte("{}")})
		if err != nil && !kube.Absent(err) && !allowed {
			return workflowStalled("Breaking", "a changed default may change %s, since its present values could not be stored: %.*s; %s",
				name.Name, longestBreak, err.Error(), HowToAllow(object.Name, revision))
		}
	}
	return nil
}

func refuse(workflowName string, revision *workflow.Revision, breaks []Break, status *workflowStatus) workflowState {
	first := fmt.Sprintf("%.*s", longestBreak, breaks[0].Message)
	if len(breaks) > 1 {
		first += fmt.Sprintf(", and %d more in status.problems", len(breaks)-1)
	}
	for _, other := range breaks[1:] {
		status.addProblem(other.Message)
	}
	return workflowStalled("Breaking", "%s; %s", first, HowToAllow(workflowName, revision))
}
