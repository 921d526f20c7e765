package controllers

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/kube"
)

// Histories, stamps, finalizers, holds and revisions all go by a Workflow's original name. So a rename
// touches no instance, and only moves the status from one Workflow to another, in three writes:
//
//  1. The old one gets renamedTo. That stops its rollout, and no second Workflow can take it. Instances go on under it.
//  2. The new one gets a copy of that status. Its spec is from then on an edit like any other.
//  3. The old one's status is emptied, and it may be deleted.

// errTookOver ends a reconcile that has replaced the status that it began with.
var errTookOver = errors.New("the Workflow has taken over from another")

// party is a Workflow that may have a part in a rename.
type party struct {
	kube.Object
	status workflowStatus
}

func partyOf(object kube.Object) party { return party{object, workflowStatusOf(object)} }

func (p party) originalName() string { return cmp.Or(p.status.OriginalName, p.Name) }

func (p party) isAccepted() bool { return p.status.Revision != "" }

func (p party) document() document.Document {
	fields, _ := p.Fields() // with none, it does not compile
	return document.Document{Object: fields}
}

func (p party) formerNames() []string {
	var spec struct {
		Formerly any `json:"formerly"`
	}
	_ = kube.Unmarshal(p.Member("spec"), &spec) // a spec of another shape has none
	return workflow.FormerNames(document.Document{Object: map[string]any{"spec": map[string]any{"formerly": spec.Formerly}}})
}

// succeeds reports whether p asks for the instances of another. Deleting the new Workflow while the old one exists undoes a rename.
func (p party) succeeds(other party) bool {
	if p.isAccepted() || p.Terminating() || !other.isAccepted() || other.Name == p.Name {
		return false
	}
	if other.Terminating() && (other.originalName() == p.Name || p.status.RenamedTo == other.Name) {
		return true
	}
	// Of two that name each other, the one that has handed over must not take back.
	hasHandedOver := p.status.RenamedTo != "" && slices.Contains(other.formerNames(), p.Name) && !other.Terminating()
	return slices.Contains(p.formerNames(), other.Name) && !hasHandedOver
}

// OriginalName gives the name under which a Workflow's instances know it.
func OriginalName(object kube.Object) string { return partyOf(object).originalName() }

// AskedBy gives the revision of a Workflow's spec, under its original name. It is nil if that does not compile.
func AskedBy(object kube.Object) *workflow.Revision {
	p := partyOf(object)
	revision, _ := workflow.Compile(p.document(), nil)
	if revision != nil {
		revision, _ = revision.Named(p.originalName())
	}
	return revision
}

// Relatives names the Workflows that a change to this one may concern.
func Relatives(object kube.Object) []string {
	var status struct{ RenamedTo, OriginalName string }
	_ = json.Unmarshal(object.Member("status"), &status) // without one, it has neither
	names := append(party{Object: object}.formerNames(), status.RenamedTo, status.OriginalName)
	return slices.DeleteFunc(names, func(name string) bool { return name == "" || name == object.Name })
}

func listParties(ctx context.Context, cluster kube.Cluster) ([]party, error) {
	list, err := cluster.List(ctx, kube.Query{Kind: kubenames.WorkflowKind})
	parties := make([]party, len(list.Items))
	for i, object := range list.Items {
		parties[i] = partyOf(object)
	}
	return parties, err
}

// claim is what a Workflow that has no revision yet may have.
type claim struct {
	// predecessor is the zero party if there is no Workflow to take over from.
	predecessor  party
	originalName string
}

// judgeClaim only reads. The error is a workflowState if the Workflow is refused.
func (w *Workflows) judgeClaim(ctx context.Context, p party, revision *workflow.Revision) (claim, error) {
	kind := kindManagedBy(revision)
	others, err := listParties(ctx, w.Cluster)
	if err != nil {
		return claim{}, err
	}
	others = slices.DeleteFunc(others, func(other party) bool {
		return other.Name == p.Name || !other.isAccepted() || other.status.Manages == nil
	})
	predecessors := slices.DeleteFunc(slices.Clone(others), func(other party) bool { return !p.succeeds(other) })
	if len(predecessors) > 0 {
		return claim{predecessors[0], predecessors[0].originalName()}, p.mayTakeOver(predecessors, kind)
	}
	for _, other := range others {
		if err := w.refuseRival(p, revision, kind, other); err != nil {
			return claim{}, err
		}
	}
	name, err := w.claimAbandoned(ctx, p, revision, kind)
	return claim{originalName: name}, err
}

func (p party) mayTakeOver(predecessors []party, kind managedKind) error {
	switch first := predecessors[0]; {
	case len(predecessors) > 1:
		return workflowStalled("NameConflict", "spec.formerly: the Workflows %q and %q are both in use, and cannot be merged; name only one", first.Name, predecessors[1].Name)
	case *first.status.Manages != kind:
		return workflowStalled("KindChanged", "the Workflow %q, from which this one would take over, %s, which cannot change; this one %s", first.Name, first.status.Manages, kind)
	case first.status.RenamedTo != "" && first.status.RenamedTo != p.Name:
		return workflowStalled("NameConflict", "spec.formerly: the Workflow %q is being renamed to %q", first.Name, first.status.RenamedTo)
	}
	return nil
}

const howToRename = "nothing has been changed; if this is that Workflow under a new name, add formerly: [%s] to its spec"

// refuseRival keeps a Workflow from starting on instances that another has.
func (w *Workflows) refuseRival(p party, revision *workflow.Revision, kind managedKind, other party) error {
	switch former := p.formerNames(); {
	case other.originalName() == p.Name || p.status.RenamedTo == other.Name:
		return renamed(other.Name)
	case slices.Contains(former, other.originalName()):
		return workflowStalled("NameConflict", "spec.formerly: the Workflow %q has already been renamed to %q; "+howToRename, other.originalName(), other.Name, other.Name)
	case !kind.attached() && other.status.Manages.CRD == kind.CRD:
		return definedByOther(other.Name, kind)
	case w.resembles(revision, other):
		return workflowStalled("NameConflict", "spec.attachesTo: the Workflow %q already does the same for the same objects; "+howToRename, other.Name, other.Name)
	}
	return nil
}

func renamed(to string) workflowState {
	return workflowStalled("Renamed", "the Workflow %q has taken over from this one, which does nothing and can be deleted", to)
}

func definedByOther(owner string, kind managedKind) workflowState {
	return workflowStalled("CRDConflict", "spec.defines: the Workflow %q already defines %s; "+howToRename+", and otherwise choose another kind or group", owner, kind.CRD, owner)
}

func (w *Workflows) resembles(revision *workflow.Revision, other party) bool {
	theirs := other.status.Manages
	if !revision.Attached || theirs == nil || *theirs != (managedKind{Group: revision.Kind.Group, Kind: revision.Kind.Kind}) {
		return false
	}
	current, _ := w.load(other.status.kept(other.status.Revision)) // a large Workflow has no room for it
	return current != nil && revision.Resembles(current)
}

// claimAbandoned gives the name to go by. A Workflow that was removed by force leaves its instances behind, and only its CRD tells of it.
func (w *Workflows) claimAbandoned(ctx context.Context, p party, revision *workflow.Revision, kind managedKind) (string, error) {
	crd, err := liveCRD(ctx, w.Cluster, revision)
	if err != nil && !apierrors.IsForbidden(err) { // installing the CRD reports that
		return "", err
	}
	owner := crd.Annotations[annotationDefinedBy]
	original := cmp.Or(crd.Annotations[annotationOriginalName], owner)
	if original == "" || original == p.Name {
		return p.Name, nil
	}
	var state workflowState
	if err := w.instancesGone(ctx, original, &kind); !errors.As(err, &state) {
		return p.Name, err
	}
	if state.reason != reasonWaitingForInstances {
		return "", workflowStalled(state.reason, "spec.defines: the instances that the Workflow %q may have left cannot be listed", owner)
	}
	if former := p.formerNames(); owner != p.Name && !slices.Contains(former, owner) && !slices.Contains(former, original) {
		return "", workflowStalled("CRDConflict", "spec.defines: the Workflow %q, which is gone, has left instances of %s; "+howToRename, owner, kind.CRD, owner)
	}
	return original, nil
}

// underOriginalName gives the revision that the Workflow's instances are to run. For one that has none yet, it first takes over what that has a claim to.
func (w *Workflows) underOriginalName(ctx context.Context, object kube.Object, revision *workflow.Revision, status *workflowStatus) (*workflow.Revision, error) {
	p := party{object, *status}
	if p.isAccepted() {
		if err := w.refuseMerge(ctx, p); err != nil {
			return nil, err
		}
		return revision.Named(p.originalName())
	}
	found, err := w.judgeClaim(ctx, p, revision)
	if err != nil {
		return nil, err
	}
	if found.predecessor.Exists() {
		return nil, cmp.Or(w.takeOver(ctx, object, found.predecessor), errTookOver)
	}
	status.setOriginalName(object, found.originalName)
	status.RenamedTo = ""
	return revision.Named(found.originalName)
}

// refuseMerge tells a Workflow that has got formerly too late, when it has instances of its own.
func (w *Workflows) refuseMerge(ctx context.Context, p party) error {
	for _, name := range p.formerNames() {
		object, err := w.Cluster.Get(ctx, workflowNamed(name))
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		if other := partyOf(object); other.isAccepted() && other.originalName() != p.originalName() {
			return workflowStalled("NameConflict", "spec.formerly: this Workflow is already in use, so it cannot take over from %q; remove formerly, or delete this one and apply it again", name)
		}
	}
	return nil
}

func (s *workflowStatus) setOriginalName(object kube.Object, name string) {
	s.OriginalName = name
	if name == object.Name {
		s.OriginalName = ""
	}
}

func (w *Workflows) takeOver(ctx context.Context, object kube.Object, predecessor party) error {
	status := predecessor.status
	status.RenamedTo = object.Name
	_, err := w.writeStatusThatFits(ctx, predecessor.Object, status)
	if apierrors.IsNotFound(err) {
		return errWorkflowChanged
	} else if err != nil {
		return err
	}
	status.RenamedTo, status.Withdrawn = "", false
	status.ObservedGeneration, status.Conditions, status.Problems = 0, nil, nil
	status.setOriginalName(object, predecessor.originalName())
	_, err = w.writeStatusThatFits(ctx, object, status)
	return err
}

// handOver is for a Workflow that has both a revision and renamedTo. It finishes the rename, or calls it off if the successor has backed out.
func (w *Workflows) handOver(ctx context.Context, p party) error {
	others, err := listParties(ctx, w.Cluster)
	if err != nil {
		return err
	}
	// Its own predecessor may have yet to be emptied, and does not count.
	heirs := slices.DeleteFunc(slices.Clone(others), func(other party) bool {
		return other.Name == p.Name || !other.isAccepted() || other.originalName() != p.originalName() || other.status.RenamedTo == p.Name
	})
	status := p.status
	switch {
	case slices.ContainsFunc(heirs, func(heir party) bool { return heir.Name == status.RenamedTo || heir.status.RenamedTo == "" }):
		status = workflowStatus{ObservedGeneration: p.Generation, RenamedTo: status.RenamedTo}
		status.show(renamed(status.RenamedTo), w.Now())
	case len(heirs) > 0 || slices.ContainsFunc(others, func(other party) bool { return other.Name == status.RenamedTo && other.succeeds(p) }):
		return nil
	default:
		status.RenamedTo = ""
	}
	_, err = w.writeStatusThatFits(ctx, p.Object, status)
	return err
}

// awaitSuccessor returns a workflowState if a Workflow that is being deleted may only have been renamed, as when
// one command applies the new name and prunes the old. Until that is ruled out, nothing of it is torn down.
func (w *Workflows) awaitSuccessor(ctx context.Context, p party) error {
	others, err := listParties(ctx, w.Cluster)
	if err != nil {
		return err
	}
	for _, other := range others {
		if other.isAccepted() || other.Terminating() || other.Name == p.Name {
			continue
		}
		isSuccessor := other.succeeds(p)
		if !isSuccessor && !p.status.Withdrawn {
			revision, _ := workflow.Compile(other.document(), nil)
			isSuccessor = revision != nil && w.resembles(revision, p)
		}
		if isSuccessor {
			return workflowWaiting("WaitingForSuccessor", "deletion waits until the Workflow %q has taken over, or is deleted too; its condition Ready says what it needs", other.Name)
		}
	}
	return nil
}

// Placement is how a Workflow's file relates to the cluster.
type Placement struct {
	// Current is the Workflow that has its instances: that of its name, or of a former one. It is the zero Object if there is none.
	Current kube.Object
	// Revision is the file's, under the original name.
	Revision *workflow.Revision
	// Refusal says why the cluster would not accept the file's name, if so.
	Refusal string
}

// Place finds what applying a Workflow would act on. It only reads.
func Place(ctx context.Context, cluster kube.Cluster, doc document.Document, revision *workflow.Revision) (Placement, error) {
	object, err := cluster.Get(ctx, workflowNamed(revision.Name))
	if err != nil && !kube.Absent(err) {
		return Placement{}, err
	}
	p, w := party{status: workflowStatusOf(object)}, &Workflows{Cluster: cluster}
	p.Name, p.Raw = revision.Name, kube.Encode(doc.Object)
	found := claim{originalName: p.originalName()}
	if p.isAccepted() {
		err = w.refuseMerge(ctx, p)
	} else {
		found, err = w.judgeClaim(ctx, p, revision)
	}
	placement := Placement{Current: object, Revision: revision}
	if refusal, ok := errors.AsType[workflowState](err); ok {
		placement.Refusal = refusal.message
		return placement, nil
	}
	if kube.Absent(err) { // Reckon is not installed yet
		return placement, nil
	}
	if err != nil {
		return placement, err
	}
	if found.predecessor.Exists() {
		placement.Current = found.predecessor.Object
	}
	placement.Revision, err = revision.Named(found.originalName)
	return placement, err
}
