package workers

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/projections"
)

// sweep deletes the strays that the engine says were created late, or were brought back by a restore of etcd after the history ended.
func (l *look) sweep(ctx context.Context) (errs error) {
	state := l.inc.state
	if !state.MaySweep() {
		return nil
	}
	var restored []events.Ownership
	if state.Ended {
		restored, errs = l.restored(ctx, state)
		if errs != nil {
			return errs
		}
	}
	strays := l.strays(state)
	for _, cached := range strays {
		object := parse(cached)
		stray := l.ownership(cached.Ref, object)
		if !state.Unwanted(stray, restored) || deletionStarted(object) {
			continue
		}
		records, err := l.log.Read(ctx, l.inc.id, 0)
		if err != nil {
			errs = errors.Join(errs, fmt.Errorf("reading its history: %w", err))
			continue
		}
		command, holdsData := engine.Sweep(records, stray)
		if holdsData {
			l.warn(ctx, "an object that may hold data was created late or restored, and is kept; delete it if it is not wanted",
				"object", stray.Object.String(), "namespace", stray.Object.Namespace)
		}
		if command == nil {
			continue
		}
		// A restore of etcd that has brought the stray back may have brought back its instance and its Workflow too.
		if known := copyOf(cached.Ref, l.straysAtRead); known == nil || known.UID != cached.UID {
			l.straysAtRead = strays
			return resumeAt(readingWorkflow)
		}
		if err := l.verifyHead(ctx); err != nil {
			return err
		}
		tried, _ := l.execute(ctx, *command, l.unchanged)
		if now := l.cachedCopy(events.RoleChild, stray.Object); now != nil && now.UID != stray.UID {
			l.requeue(urgent) // another object has its name, and may be late too
		}
		switch tried.Outcome { // The others need nothing more.
		case events.Failed:
			l.warn(ctx, "an object that was created late or restored is kept: "+tried.Message, "object", stray.Object.String())
		case events.Delayed:
			errs = errors.Join(errs, fmt.Errorf("sweeping %s: %s", stray.Object, tried.Message))
		case events.Deleted, events.Deleting:
			l.logger.InfoContext(ctx, "swept an object that was created late or restored", "instance", l.describe(), "object", stray.Object.String())
		}
	}
	return errs
}

// releaseDeletedJobs takes Reckon's finalizer off each deleted Job whose outcome no history waits for, as when
// it was orphaned or its history is lost. Such a Job would otherwise block its name and its namespace for ever.
func (w *Worker) releaseDeletedJobs(ctx context.Context, key events.Key, incarnations []*incarnation) error {
	var copies []*projections.Copy
	w.locked(func() { copies = w.world.Of(events.RoleChild, key) })
	for _, cached := range copies {
		ref := cached.Ref
		if ref.Target != events.Local || ref.Group != "batch" || ref.Kind != "Job" {
			continue
		}
		// This saves parsing each Job of an instance at each look.
		if slices.ContainsFunc(incarnations, func(inc *incarnation) bool {
			return inc.state.Objects.Get(ref) != nil && inc.state.Objects.Get(ref).UID == cached.UID
		}) {
			continue
		}
		job := parse(cached)
		stamp, stamped := events.ReadStamp(job.Labels)
		if !stamped || !job.Terminating() || !job.HasFinalizer(events.JobFinalizer) {
			continue
		}
		owner, err := w.findHistory(ctx, key, stamp.Incarnation)
		if err != nil {
			return err
		}
		recovering := owner.state == nil && slices.ContainsFunc(incarnations, func(inc *incarnation) bool { return inc.id.Incarnation == stamp.Incarnation })
		if recovering || owner.state != nil && owner.state.Objects.Get(ref) != nil {
			continue
		}
		others := slices.DeleteFunc(job.Finalizers, func(name string) bool { return name == events.JobFinalizer })
		body := kube.Encode(map[string]metadataEdit{"metadata": {UID: job.UID, ResourceVersion: job.ResourceVersion, Finalizers: &others}})
		// After a conflict, the observation of what changed brings another look.
		if _, err := w.config.Cluster.Patch(ctx, kubenames.Of(ref, ""), kube.Patch{Merge: true, Body: body}); err != nil && !kube.Absent(err) && !apierrors.IsConflict(err) {
			return fmt.Errorf("letting %s go: %w", ref, err)
		}
	}
	return nil
}
