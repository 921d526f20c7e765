package workers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/workers/internal/executor"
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
		isRestored := slices.ContainsFunc(restored, func(other events.Ownership) bool { return other.UID == cached.UID })
		if !state.Unwanted(l.ownership(cached.Ref, object), isRestored) || deletionStarted(object) {
			continue
		}
		errs = errors.Join(errs, l.sweepStray(ctx, cached, strays))
		if endsRound(errs) {
			break
		}
		if now := l.cachedCopy(events.RoleChild, cached.Ref); now != nil && now.UID != cached.UID {
			l.requeue(urgent) // another object has its name, and may be late too
		}
	}
	return errs
}

func (l *look) sweepStray(ctx context.Context, cached *projections.Copy, strays []*projections.Copy) error {
	object, err := l.readChild(ctx, cached.Ref, "", "")
	if err != nil || object.UID != cached.UID || deletionStarted(object) {
		return err
	}
	records, err := l.log.Read(ctx, l.inc.id, 0)
	if err != nil {
		return fmt.Errorf("reading its history: %w", err)
	}
	seen := engine.RecallStray(records, l.ownership(cached.Ref, object))
	fate, _ := l.inc.state.FateOf(seen)
	// A restore of etcd that has brought the stray back may have brought back its instance and its Workflow too.
	if known := copyOf(cached.Ref, l.straysAtRead); fate == events.FateDeleted && (known == nil || known.UID != cached.UID) {
		l.straysAtRead = strays
		return resumeAt(readingWorkflow)
	}
	if err := l.verifyHead(ctx); err != nil {
		return err
	}
	if _, err := l.worker.judgeStray(ctx, l.inc, records, seen); err != nil || fate != events.FateDeleted {
		return err
	}
	switch tried, _ := l.execute(ctx, engine.Sweep(seen.Ownership), l.unchanged); tried.Outcome { // The others need nothing more.
	case events.Failed:
		seen.Refused = tried.Message
		_, err = l.worker.judgeStray(ctx, l.inc, records, seen)
	case events.Delayed:
		err = fmt.Errorf("sweeping %s: %s", cached.Ref, tried.Message)
	}
	return err
}

// judgeStray gives the engine's decision on a stray, and first appends it to the history if that is news.
func (w *Worker) judgeStray(ctx context.Context, inc *incarnation, earlier []events.Stored, seen events.StraySeen) (events.Fate, error) {
	before := cmp.Or(inc.state, &engine.State{})
	fate, outcome := engine.Begin(before, w.newID(), w.now(), "").JudgeStray(earlier, seen)
	record, after := outcome.Record, outcome.State
	if record == nil {
		return fate, nil
	}
	record.Final = after.IsFinal()
	sequence, err := w.config.Log.Append(ctx, after.Instance.History(), inc.sequence, *record)
	if err != nil {
		inc.stale = true
		return fate, fmt.Errorf("recording that %s is to be %s: %w", seen.Object, fate, err)
	}
	w.locked(func() { inc.state, inc.sequence = after, sequence })
	if hook := w.config.Hooks.Recorded; hook != nil {
		hook(ctx, *record, before, after)
	}
	w.logger.WarnContext(ctx, "an object that is in no inventory is "+string(fate)+"; `reckon history` says why",
		"instance", after.Instance.String(), "namespace", after.Instance.Namespace, "object", seen.Object.String())
	return fate, nil
}

// JudgeRender gives the engine's decision on a saved render, once that is in the history of the render's instance.
func (w *Worker) JudgeRender(ctx context.Context, seen events.StraySeen) (events.Fate, error) {
	history, err := w.loadHistory(ctx, seen.RenderOf.History())
	if err != nil {
		return "", err
	}
	return w.judgeStray(ctx, &incarnation{state: history.state, sequence: history.head()}, history.records, seen)
}

// releaseDeletedJobs takes Reckon's finalizer off each deleted Job whose outcome no history waits for, as when
// it was orphaned or its history is lost. Such a Job would otherwise block its name and its namespace for ever.
func (w *Worker) releaseDeletedJobs(ctx context.Context, key events.Key, incarnations []*incarnation) error {
	var copies []*projections.Copy
	w.locked(func() { copies = w.world.Of(events.RoleChild, key) })
	for _, cached := range copies {
		ref := cached.Ref
		if ref.Group != "batch" || ref.Kind != "Job" {
			continue
		}
		// This saves parsing each Job of an instance at each look, and waiting for a target that is offline.
		if slices.ContainsFunc(incarnations, func(inc *incarnation) bool {
			_, knowsTarget := inc.state.Targets[ref.Target]
			return knowsTarget && !inc.state.Reachable(ref.Target) || inc.state.Objects.Get(ref) != nil && inc.state.Objects.Get(ref).UID == cached.UID
		}) {
			continue
		}
		if job := parse(cached); !job.Terminating() || !job.HasFinalizer(events.JobFinalizer) {
			continue
		}
		// After a conflict, the observation of what changed brings another look. A target may be away for good, so it waits for a resync.
		err := w.releaseDeletedJob(ctx, cached, incarnations)
		if err != nil && !apierrors.IsConflict(err) && !kube.Absent(err) && ref.Target == events.Local {
			return fmt.Errorf("letting %s go: %w", ref, err)
		}
	}
	return nil
}

func (w *Worker) releaseDeletedJob(ctx context.Context, cached *projections.Copy, incarnations []*incarnation) error {
	raw, err := w.target(cached.Ref.Target, "").Read(ctx, cached.Ref, "", "")
	if err != nil || raw == nil {
		return err
	}
	job, err := kube.Parse(raw)
	stamp, stamped := events.ReadStamp(job.Labels)
	if err != nil || !stamped || job.Version() != cached.Version {
		return err
	}
	history, err := w.findHistory(ctx, cached.Instance, stamp.Incarnation)
	if err == nil && history.state == nil && cached.Ref.Target != events.Local {
		return nil // An agent acts only for the instance that made the Job.
	}
	if err == nil && history.state == nil && len(incarnations) > 0 {
		if slices.ContainsFunc(incarnations, func(inc *incarnation) bool { return inc.id.Incarnation == stamp.Incarnation }) {
			return nil // its instance is recovering, and may yet reclaim it
		}
		// A stamp has only a hash of the instance's name, so the lost history cannot start afresh. A later one of that name takes the record.
		history, err = w.findHistory(ctx, cached.Instance, incarnations[len(incarnations)-1].id.Incarnation)
	}
	if err != nil {
		return err
	}
	seen := events.StraySeen{Ownership: events.Ownership{Object: cached.Ref, UID: job.UID, Stamp: stamp}, DeletedJob: true}
	fate, err := w.judgeStray(ctx, &incarnation{state: history.state, sequence: history.head()}, history.records, seen)
	// A full JetStream must not block the deletion of the Job's owner or namespace.
	if fate != events.FateReleased || err != nil && !errors.Is(err, store.ErrFull) {
		return err
	}
	if target := cached.Ref.Target; target != events.Local {
		// An agent takes only commands. To delete a Job that is being deleted is to release it.
		order := executor.Order{Instance: history.state.Instance, Command: engine.Sweep(seen.Ownership)}
		w.config.Executor(target).Execute(ctx, order, func(context.Context) (bool, error) { return true, nil })
		return nil
	}
	others := slices.DeleteFunc(job.Finalizers, func(name string) bool { return name == events.JobFinalizer })
	body := kube.Encode(map[string]metadataEdit{"metadata": {UID: job.UID, ResourceVersion: job.ResourceVersion, Finalizers: &others}})
	_, err = w.config.Cluster.Patch(ctx, kubenames.Of(cached.Ref, ""), kube.Patch{Merge: true, Body: body})
	return err
}
