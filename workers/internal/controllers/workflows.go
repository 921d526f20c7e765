package controllers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/kube"
)

// How soon a Workflow is looked at again. A wait is polled less often the longer it has lasted.
const (
	workflowSoonest = 100 * time.Millisecond
	workflowLatest  = 10 * time.Second
	// What stalls a Workflow may be outside it: a CRD, a permission, another Workflow.
	workflowStalledRecheck = 15 * time.Second
	workflowReadyRecheck   = 5 * time.Minute
)

const reasonWaitingForInstances = "WaitingForInstances"

var errWorkflowChanged = errors.New("the Workflow has changed since it was observed")

// Revisions stores compiled workflows by their hash.
type Revisions interface {
	// PutRevision does nothing if the revision is stored already.
	PutRevision(ctx context.Context, hash string, data []byte) error
	// Revision returns [events.ErrNotStored] for an unknown hash.
	Revision(ctx context.Context, hash string) ([]byte, error)
}

// Workflows makes each Workflow runnable, and reports on it in its status. It keeps no state.
type Workflows struct {
	Cluster   kube.Cluster
	Revisions Revisions
	// Namespace is Reckon's own, which has the Secrets of notify.
	Namespace string
	// Compile is [workflow.Compile] if it is nil.
	Compile func(document.Document, workflow.Schemas) (*workflow.Revision, document.Problems)
	// Load is [workflow.Load] if it is nil.
	Load func(data []byte) (*workflow.Revision, error)
	// Schemas gives the cluster's schemas of these kinds, less any that cannot be had. It may be nil.
	Schemas func(ctx context.Context, kinds []kube.Kind) workflow.Schemas
	// Watched reports whether a watch has been compared with the cluster.
	Watched func(events.Watch) bool
	// WatchProblem says why a watch is failing, if that is known. It may be nil.
	WatchProblem func(events.Watch) error
	// Busy reports whether an attached workflow has incarnations left to tear down.
	Busy func(ctx context.Context, workflowName string) (bool, error)
	Now  func() time.Time
}

// Reconcile does what is next for a Workflow as it was observed, which may be
// out of date. Call it again when the Workflow changes, when the watch of its
// instances has been compared, and after retryAfter unless that is 0.
func (w *Workflows) Reconcile(ctx context.Context, object kube.Object) (retryAfter time.Duration, err error) {
	retryAfter, err = w.reconcile(ctx, object)
	switch {
	case errors.Is(err, errWorkflowChanged) || errors.Is(err, errTookOver) || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err):
		return workflowSoonest, nil
	case apierrors.IsNotFound(err):
		// The Workflow has gone, or its CRD went between a read and a write.
		return workflowLatest, nil
	case err != nil:
		return 0, fmt.Errorf("workflow %s: %w", object.Name, err)
	}
	return retryAfter, nil
}

func (w *Workflows) reconcile(ctx context.Context, object kube.Object) (retryAfter time.Duration, err error) {
	status := workflowStatusOf(object)
	var deleting workflowState
	switch held := object.HasFinalizer(events.WorkflowFinalizer); {
	case !object.Exists() || (object.Terminating() && !held):
		return 0, nil
	case status.Revision != "" && status.RenamedTo != "":
		return time.Second, w.handOver(ctx, party{object, status})
	case object.Terminating():
		if err := w.instancesGone(ctx, cmp.Or(status.OriginalName, object.Name), status.Manages); err == nil {
			others := slices.DeleteFunc(slices.Clone(object.Finalizers), func(name string) bool { return name == events.WorkflowFinalizer })
			_, err = w.setFinalizers(ctx, object, others)
			return 0, err
		} else if !errors.As(err, &deleting) {
			return 0, err
		}
		err := w.awaitSuccessor(ctx, party{object, status})
		if err != nil && !errors.As(err, &deleting) {
			return 0, err
		}
		status.Withdrawn = status.Withdrawn || err == nil
	case !held:
		if object, err = w.setFinalizers(ctx, object, append(slices.Clone(object.Finalizers), events.WorkflowFinalizer)); err != nil {
			return 0, err
		}
	}

	// Edits count while it terminates too, since one may mend the plan that holds up a teardown.
	status.ObservedGeneration, status.Problems = object.Generation, nil
	status.beginRollouts()
	current, err := w.advance(ctx, object, &status)
	if err != nil {
		return 0, err
	}
	if object.Terminating() {
		current = deleting
	}
	lasted := status.show(current, w.Now())
	status.showAcceptance(w.Now())
	if _, err := w.writeStatusThatFits(ctx, object, status); err != nil {
		return 0, err
	}
	switch {
	case current.condition == "Stalled" || current.reason == reasonNotifyFailed:
		return workflowStalledRecheck, nil
	case current.condition == "Ready":
		return workflowReadyRecheck, nil
	}
	return min(max(lasted/4, workflowSoonest), workflowLatest), nil
}

// advance moves the status to the spec's revision if it can. Otherwise it keeps the last good revision usable.
func (w *Workflows) advance(ctx context.Context, object kube.Object, status *workflowStatus) (workflowState, error) {
	// Workers wait for the newest revision to be stored, so with that one last they find the others too.
	if err := w.storeKept(ctx, status, status.Revision); err != nil {
		return workflowState{}, err
	}
	var obstacle workflowState
	revision, policy, err := w.compile(ctx, object, status)
	if err == nil {
		revision, err = w.underOriginalName(ctx, object, revision, status)
		if err == nil {
			err = w.promote(ctx, object, revision, policy, status)
		}
		if errors.As(err, &obstacle) && obstacle.condition == "Stalled" {
			status.addProblem(obstacle.message)
		}
	}
	status.isAccepted = err == nil
	switch {
	case err == nil:
		return w.readiness(ctx, revision, status)
	case !errors.As(err, &obstacle):
		return workflowState{}, err
	case status.Revision == "":
		return obstacle, nil
	case revision != nil && revision.Hash == status.Revision:
		return obstacle, w.Revisions.PutRevision(ctx, revision.Hash, revision.Bytes())
	}
	return obstacle, w.keepLastGoodRevision(ctx, object, status, obstacle)
}

func (w *Workflows) compile(ctx context.Context, object kube.Object, status *workflowStatus) (*workflow.Revision, workflow.Rollout, error) {
	fields, err := object.Fields()
	if err != nil {
		return nil, workflow.Rollout{}, err
	}
	doc := document.Document{Object: fields}
	compile := w.Compile
	if compile == nil {
		compile = workflow.Compile
	}
	revision, problems := compile(doc, nil)
	if revision != nil && w.Schemas != nil {
		revision, problems = compile(doc, w.Schemas(ctx, workflow.Kinds(doc)))
	}
	mistakes := problems.Errors()
	for _, problem := range mistakes {
		status.addProblem(problem.Error())
	}
	for _, problem := range problems {
		if problem.Warning {
			status.addProblem(problem.Error())
		}
	}
	switch {
	case revision != nil:
		status.Notify = workflow.NotifyOf(doc)
		return revision, workflow.RolloutOf(doc), nil
	case len(mistakes) == 1:
		return nil, workflow.Rollout{}, workflowStalled("Invalid", "%v", mistakes[0])
	}
	return nil, workflow.Rollout{}, workflowStalled("Invalid", "%v (and %d more in status.problems)", mistakes[0], len(mistakes)-1)
}

func (w *Workflows) load(data []byte) (*workflow.Revision, error) {
	if w.Load == nil {
		return workflow.Load(data)
	}
	return w.Load(data)
}

// promote makes a revision the one that is rolled out.
func (w *Workflows) promote(ctx context.Context, object kube.Object, revision *workflow.Revision, policy workflow.Rollout, status *workflowStatus) error {
	kind := kindManagedBy(revision)
	if status.Manages != nil && *status.Manages != kind {
		field := "spec.defines"
		if kind.attached() {
			field = "spec.attachesTo"
		}
		return workflowStalled("KindChanged", "%s: this Workflow %s, which cannot change; put that back, and make another Workflow that %s", field, status.Manages, kind)
	}
	if revision.Hash != status.Revision {
		if err := w.holdOnTo(ctx, status); err != nil {
			return err
		}
		if err := w.protectInstances(ctx, object, revision, kind, status); err != nil {
			return err
		}
	}
	if status.Revision == "" {
		checkpoint, err := w.checkpointFromInstances(ctx, revision)
		if err != nil {
			return err
		}
		status.Checkpoint = checkpoint
	}
	if !kind.attached() {
		if err := w.installCRD(ctx, object, revision, status); err != nil {
			return err
		}
	}
	if err := w.Revisions.PutRevision(ctx, revision.Hash, revision.Bytes()); err != nil {
		return fmt.Errorf("storing revision %s: %w", revision.Hash, err)
	}
	if revision.Hash != status.Revision {
		status.FoundNoInstances = w.hasNoInstances(ctx, revision, status)
	}
	status.Revision, status.Policy, status.Manages = revision.Hash, &policy, &kind
	status.keep(revision.Hash, revision.Bytes())
	status.beginRollouts()
	return nil
}

func kindManagedBy(revision *workflow.Revision) managedKind {
	crd, scope := revision.CRDNameAndScope()
	return managedKind{Group: revision.Kind.Group, Kind: revision.Kind.Kind, CRD: crd, Scope: scope}
}

// keepLastGoodRevision sees to it that the revision that instances still run stays stored and keeps its CRD.
func (w *Workflows) keepLastGoodRevision(ctx context.Context, object kube.Object, status *workflowStatus, obstacle workflowState) error {
	err := w.holdOnTo(ctx, status)
	if err == nil && status.kept(status.Revision) == nil {
		status.addProblem("status.revision: " + status.Revision + " is no longer stored, so instances wait until the spec is mended")
		return nil
	}
	// If the new revision is only waiting, the CRD already has its schema, and must not be put back.
	if err != nil || obstacle.condition != "Stalled" {
		return err
	}
	revision, err := w.load(status.kept(status.Revision))
	if err != nil {
		return fmt.Errorf("loading revision %s: %w", status.Revision, err)
	}
	if revision.Attached {
		return nil
	}
	if err := w.installCRD(ctx, object, revision, status); !errors.As(err, new(workflowState)) {
		return err
	}
	return nil
}

func (w *Workflows) readiness(ctx context.Context, revision *workflow.Revision, status *workflowStatus) (workflowState, error) {
	kind := revision.Kind
	served, err := w.Cluster.Resolve(ctx, kind)
	if errors.Is(err, kube.ErrNoKind) || (err == nil && served.Version != kind.Version) {
		return workflowWaiting("KindNotServed", "waiting for the cluster to serve %s in %s", kind.Kind, kind.APIVersion()), nil
	}
	if err != nil {
		return workflowState{}, err
	}
	watch := kubenames.LocalSource(events.RoleInstance, revision.Kind).Watch
	if refused := w.refusedWatches(revision); len(refused) > 0 {
		for _, problem := range refused {
			status.addProblem(problem)
		}
		return workflowWaiting("Forbidden", "%s", strings.Join(refused, "; ")), nil
	}
	if !w.Watched(watch) {
		return workflowWaiting("NotWatched", "waiting for the first list of %s", served.Plural), nil
	}
	return w.checkReceivers(ctx, workflowState{condition: "Ready", reason: "Ready", message: kind.Kind + " is served and watched"}, status)
}

// refusedWatches quotes the API server, which names the verb and the resource.
func (w *Workflows) refusedWatches(revision *workflow.Revision) (refused []string) {
	if w.WatchProblem == nil {
		return nil
	}
	for _, source := range Sources(revision) {
		if err := w.WatchProblem(source.Watch); apierrors.IsForbidden(err) {
			refused = append(refused, fmt.Sprintf("%s cannot be watched: %v", source.Kind, err))
		}
	}
	slices.Sort(refused)
	return slices.Compact(refused)
}

// instancesGone returns a workflowState while any remains. Its message has no count,
// or every instance that went would cause another write and another list.
func (w *Workflows) instancesGone(ctx context.Context, name string, kind *managedKind) error {
	if kind == nil {
		return nil
	}
	instances, err := w.Cluster.List(ctx, kube.Query{Kind: kube.Kind{Group: kind.Group, Kind: kind.Kind}, MetadataOnly: true})
	if apierrors.IsForbidden(err) {
		return workflowWaiting("Forbidden", "deletion waits until its instances can be listed: %v", err)
	}
	if err != nil && !errors.Is(err, kube.ErrNoKind) {
		return err
	}
	finalizer := instanceFinalizer(name, kind.attached())
	remain := slices.ContainsFunc(instances.Items, func(instance kube.Object) bool { return instance.HasFinalizer(finalizer) })
	if !kind.attached() {
		if remain {
			return workflowWaiting(reasonWaitingForInstances, "deletion waits until its instances have been deleted; see them with: kubectl get %s -A", kind.CRD)
		}
		return nil
	}
	if !remain {
		remain, err = w.Busy(ctx, name)
		if err != nil || !remain {
			return err
		}
	}
	return workflowWaiting(reasonWaitingForInstances, "deletion waits until what it made for each %s has been torn down", kind.name())
}

func (w *Workflows) setFinalizers(ctx context.Context, object kube.Object, finalizers []string) (kube.Object, error) {
	return patchAsRead(ctx, w.Cluster, workflowNamed(object.Name), object, false, kube.Set("/metadata/finalizers", finalizers))
}

func workflowNamed(name string) kube.Name { return kube.Name{Kind: kubenames.WorkflowKind, Name: name} }
