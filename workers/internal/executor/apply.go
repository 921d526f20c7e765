package executor

import (
	"context"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/kube"
)

// createOnly is a resource version that no object has. An apply that
// carries it creates a missing object and conflicts with any other.
const createOnly = "1"

func (t *try) apply(ctx context.Context) Report {
	if t.command.Desired == nil {
		return failed(events.ReasonInvalid, "the apply of %s has no manifest", t.command.Object)
	}
	return t.retryOnConflict(ctx, t.applyToView)
}

func (t *try) applyToView(ctx context.Context) (Report, error) {
	relation := t.checkStamp()
	switch {
	case relation == absent && !t.fresh && (t.command.UID != "" || t.command.Adopt != nil):
		return Report{}, errReadAgain
	case t.kind == jobKind && t.command.Existed && (t.live.UID != t.command.UID || t.live.Terminating()):
		return t.finishWithoutWrite(Report{Result: events.Result{Outcome: events.Stale, Message: "the Job has been deleted since"}})
	case relation == absent:
		return t.create(ctx, kube.Object{})
	case relation == stale:
		return t.finishWithoutWrite(t.stale())
	case relation == foreign && t.live.Terminating():
		return t.awaitOccupant(ctx)
	case relation == foreign && !t.mayAdopt():
		return t.finishWithoutWrite(t.ownedByOther())
	case !t.fresh && (relation == foreign || t.live.Terminating() || t.needsSecretValues() || t.replacesHook()):
		return Report{}, errReadAgain
	case t.live.Terminating():
		return t.createOnceGone(ctx, t.live)
	case t.replacesHook():
		return t.replaceHook(ctx)
	}
	// A command that is already done is sent again all the same. If someone has edited the
	// object since, that undoes the edit, which would otherwise enter the fingerprint.
	return t.update(ctx, relation)
}

// create makes the object. A predecessor, if there is one, gives it its random values.
func (t *try) create(ctx context.Context, predecessor kube.Object) (Report, error) {
	if t.command.Existed && !t.restoresSecret() {
		return Report{}, t.refuse(events.ReasonDataLost, "it was deleted, and a new, empty one is made only with an approval")
	}
	body, err := t.body(ctx, predecessor, kube.Object{}, createOnly)
	if err != nil {
		return Report{}, err
	}
	if err := t.send(ctx, body); err != nil {
		return Report{}, err
	}
	return t.applied(events.Created, kube.Object{})
}

func (t *try) update(ctx context.Context, relation relation) (Report, error) {
	before := t.live
	if t.fresh {
		var err error
		if before, err = t.Redactor.Redact(t.name.Kind, before); err != nil {
			return Report{}, err
		}
	}
	if err := t.respectOrphaning(ctx); err != nil {
		return Report{}, err
	}
	if t.unowned && relation == foreign {
		// A child with a stamp and no owner looks orphaned, and the teardown would then keep all the children.
		return t.finishWithoutWrite(delayed(events.ReasonUnavailable, "%s is not adopted, since the instance is being deleted", t.command.Object))
	}
	if err := t.dropOldMarks(ctx, relation == foreign); err != nil {
		return Report{}, err
	}
	body, err := t.body(ctx, t.live, t.live, t.live.ResourceVersion)
	if err != nil {
		return Report{}, err
	}
	if err := t.keepsClaims(body); err != nil {
		return Report{}, err
	}
	err = t.send(ctx, body)
	if err != nil {
		err = t.applyWithoutExtraFields(ctx, err)
	}
	if t.command.Desired.Replace && aboutImmutableField(err) {
		return t.replace(ctx)
	}
	if t.kind == jobKind && relation != foreign && aboutImmutableField(err) {
		return t.replaceUnstarted(ctx, err)
	}
	if err == nil && t.command.Adopt != nil {
		err = t.takeOverFields(ctx)
	}
	switch {
	case err != nil:
		return Report{}, err
	case relation == alreadyDone && t.live.UID != t.command.UID && t.command.Adopt == nil:
		return t.applied(events.Created, kube.Object{})
	case relation != ours:
		return t.applied(events.Configured, kube.Object{})
	}
	return t.applied(events.Configured, before)
}

// respectOrphaning restores a lost owner reference only if the instance is alive. A deletion
// with --cascade=orphan removes the reference, and leaves no other sign that the children are to be kept.
func (t *try) respectOrphaning(ctx context.Context) error {
	t.unowned = false
	if !t.command.Desired.Owned || t.live.OwnedBy(t.order.Instance.UID) {
		return nil
	}
	instance := t.order.Instance
	owner, err := t.Cluster.Get(ctx, kubenames.Of(instance.Ref, instance.Version))
	if err != nil && !kube.Absent(err) {
		return &requestError{verb: "get the owner of", err: err}
	}
	t.unowned, t.mustConfirm = owner.UID != instance.UID || owner.Terminating(), true
	return nil
}

func (t *try) send(ctx context.Context, body []byte) error {
	err := t.write(ctx, "apply", func() (kube.Object, error) { return t.cluster.Apply(ctx, t.name, body) })
	if aboutAllocation(err) {
		return t.otherFaultOfService(ctx, err)
	}
	return err
}

// dropOldMarks patches away an owner reference or a retain label that must go. An apply
// would leave it if another field manager, such as a backup tool, owns it too.
func (t *try) dropOldMarks(ctx context.Context, adopting bool) error {
	desired, changes := t.command.Desired, map[string]any{}
	owners := slices.DeleteFunc(slices.Clone(t.live.OwnerReferences), func(owner metav1.OwnerReference) bool {
		if string(owner.UID) == t.order.Instance.UID {
			return !desired.Owned && controls(owner)
		}
		return adopting && controls(owner)
	})
	if len(owners) < len(t.live.OwnerReferences) {
		changes["ownerReferences"] = owners
	}
	if _, retained := t.live.Labels[events.LabelRetain]; retained && !desired.Retain {
		changes["labels"] = map[string]any{events.LabelRetain: nil}
	}
	if len(changes) == 0 {
		return nil
	}
	return t.patch(ctx, changes, nil)
}

// applied reports success, as Unchanged if nothing but the stamp differs from before.
func (t *try) applied(outcome events.Outcome, before kube.Object) (Report, error) {
	report := t.withObject(t.done(outcome))
	after, err := kube.Object{Raw: report.Object}.Fields()
	if err != nil {
		return Report{}, &requestError{verb: "apply", effect: true, err: err}
	}
	report.Result.Fingerprint = Fingerprint(t.command.Desired, after)
	report.Result.Copied = t.copied
	if before.Exists() && before.Generation == t.live.Generation {
		if earlier, err := before.Fields(); err == nil && reflect.DeepEqual(content(earlier), content(after)) {
			report.Result.Outcome = events.Unchanged
		}
	}
	return report, nil
}

// content strips an object, in place, of what changes with every command.
func content(object map[string]any) map[string]any {
	metadata := kube.MapAt(object, "metadata")
	delete(metadata, "resourceVersion")
	delete(metadata, "managedFields")
	labels := kube.MapAt(metadata, "labels")
	delete(labels, events.LabelCommand)
	delete(labels, events.LabelCommandID)
	return object
}

// awaitOccupant waits for another's object to go. If that is a Job which no history may know of, or which the
// command may adopt, nobody else would take Reckon's finalizer off it.
func (t *try) awaitOccupant(ctx context.Context) (Report, error) {
	_, stamped := t.liveStamp()
	if t.fresh && t.live.HasFinalizer(events.JobFinalizer) && (!stamped || t.mayAdopt()) {
		return t.createOnceGone(ctx, kube.Object{})
	}
	return t.finishWithoutWrite(t.terminating())
}

// createOnceGone makes the object anew if no more than Reckon's own finalizer keeps the terminating one.
func (t *try) createOnceGone(ctx context.Context, predecessor kube.Object) (Report, error) {
	if err := t.dropJobFinalizer(ctx); err != nil {
		return Report{}, err
	}
	if t.live.Exists() {
		return t.finishWithoutWrite(t.terminating())
	}
	// A create has no precondition that ties it to the write before it.
	t.mustConfirm = true
	return t.create(ctx, predecessor)
}

func (t *try) terminating() Report {
	if t.command.Existed {
		return delayed(events.ReasonTerminating, "%s is being deleted, and its data goes with it; a new, empty one is made only with an approval", t.command.Object)
	}
	return delayed(events.ReasonTerminating, "%s is being deleted, and will be made again once it is gone", t.command.Object)
}
