package workers

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/projections"
)

// sweep deletes what a command in doubt created after the history had moved on.
// It also deletes again what a restore of etcd has brought back without its instance.
// Nothing else is swept: a backup tool's copy bears the same stamp.
func (l *look) sweep(ctx context.Context) error {
	state := l.inc.state
	if len(state.Doubted) == 0 && !state.Ended || state.Deletion != nil && state.Deletion.Orphan {
		return nil
	}
	var returned []*projections.Copy
	var errs error
	if state.Ended {
		if returned, errs = l.returned(ctx, state); errs != nil {
			return errs
		}
	}
	for _, held := range l.strays(state) {
		object := parse(held)
		stamp, _ := l.ownStamp(held.Ref, object)
		back := slices.ContainsFunc(returned, func(other *projections.Copy) bool { return other.UID == held.UID })
		if !back && !slices.Contains(state.Doubted, stamp.CommandID) || object.Terminating() && !object.HasFinalizer(events.JobFinalizer) {
			continue
		}
		if kept, err := l.kept(ctx, held.Ref); kept || err != nil {
			errs = errors.Join(errs, err)
			continue
		}
		if mayHoldData(held.Ref, stamp) {
			l.config.Logger.WarnContext(ctx, "an object that may hold data was created late or restored, and is kept; delete it if it is not wanted",
				"instance", l.describe(), "object", held.Ref.String(), "namespace", held.Ref.Namespace)
			continue
		}
		if err := l.verifyHead(ctx); err != nil {
			return err
		}
		// Under the stamp's own number, any later command on the object makes this one stale.
		report := l.execute(ctx, events.Command{
			Verb: events.VerbDelete, Number: stamp.Command, ID: stamp.CommandID, Object: held.Ref, UID: held.UID,
			// A Secret that came late has values that nothing has used, and one that came back was deleted on purpose.
			Protection: events.Protection{Confirmed: stamp.Confirm},
		}, l.unchanged)
		if now := l.sight(events.RoleChild, held.Ref).held; now != nil && now.UID != held.UID {
			l.locked(func() { l.Worker.wake(l.inc.id.Key, fresh) }) // another has its name, and may be late too
		}
		switch result := report.Result; result.Outcome { // The others need nothing more.
		case events.Failed:
			l.config.Logger.WarnContext(ctx, "an object that was created late or restored is kept: "+result.Message, "instance", l.describe(), "object", held.Ref.String())
		case events.Delayed:
			errs = errors.Join(errs, fmt.Errorf("sweeping %s: %s", held.Ref, result.Message))
		case events.Deleted, events.Deleting:
			l.config.Logger.InfoContext(ctx, "swept an object that was created late or restored", "instance", l.describe(), "object", held.Ref.String())
		}
	}
	return errs
}

// kept reports whether the history last let go of an object, and did not delete it. The command that stamped it may have been in doubt all the same.
func (l *look) kept(ctx context.Context, ref events.Ref) (kept bool, err error) {
	records, err := l.config.Log.Read(ctx, l.inc.id, 0)
	if err != nil {
		return false, fmt.Errorf("reading its history: %w", err)
	}
	for _, stored := range records {
		for _, decision := range stored.Record.Decisions {
			switch e := decision.(type) {
			case events.ObjectForgotten:
				kept = kept && e.Object != ref || e.Object == ref && e.Kept != "" && e.Kept != events.ReasonAbandoned
			case events.CommandIssued:
				kept = kept && e.Object != ref
			}
		}
	}
	return kept, nil
}

// mayHoldData is false of a Secret, since nothing has used the values of one that was created late.
func mayHoldData(ref events.Ref, stamp events.Stamp) bool {
	return ref.HoldsData() || stamp.Confirm && ref.Kind != "Secret"
}

// escapesSweep reports whether an object is kept even if it was created late.
func (l *look) escapesSweep(ref events.Ref) bool {
	stamp, _ := events.ReadStamp(metadataOf(l.sight(events.RoleChild, ref).held).Labels)
	return stamp.Retain || mayHoldData(ref, stamp)
}

// freeJobs takes Reckon's finalizer off a deleted Job whose outcome no history waits for, as
// when it was orphaned or its history is lost. It would otherwise keep its name and its namespace for ever.
func (w *Worker) freeJobs(ctx context.Context, key events.Key, incarnations []*incarnation) error {
	var copies []*projections.Copy
	w.locked(func() { copies = w.world.Of(events.RoleChild, key) })
	for _, held := range copies {
		ref := held.Ref
		if ref.Target != events.Local || ref.Group != "batch" || ref.Kind != "Job" {
			continue
		}
		// This spares parsing each Job of an instance at each look.
		if slices.ContainsFunc(incarnations, func(inc *incarnation) bool {
			return inc.state.Objects.Get(ref) != nil && inc.state.Objects.Get(ref).UID == held.UID
		}) {
			continue
		}
		job := parse(held)
		stamp, stamped := events.ReadStamp(job.Labels)
		if !stamped || !job.Terminating() || !job.HasFinalizer(events.JobFinalizer) {
			continue
		}
		owner, err := w.find(ctx, key, stamp.Incarnation)
		if err != nil {
			return err
		}
		recovering := owner == nil && slices.ContainsFunc(incarnations, func(inc *incarnation) bool { return inc.id.Incarnation == stamp.Incarnation })
		if recovering || owner != nil && owner.Objects.Get(ref) != nil {
			continue
		}
		others := slices.DeleteFunc(job.Finalizers, func(name string) bool { return name == events.JobFinalizer })
		body := encode(map[string]metadataEdit{"metadata": {UID: job.UID, ResourceVersion: job.ResourceVersion, Finalizers: &others}})
		// After a conflict, the observation of what changed brings another look.
		if _, err := w.config.Cluster.Patch(ctx, ref.KubeName(""), kube.Patch{Merge: true, Body: body}); err != nil && !kube.Absent(err) && !apierrors.IsConflict(err) {
			return fmt.Errorf("letting %s go: %w", ref, err)
		}
	}
	return nil
}
