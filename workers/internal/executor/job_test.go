package executor_test

import (
	"testing"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/workers/internal/executor"
)

const job = `{apiVersion: batch/v1, kind: Job, metadata: {name: work},
  spec: {ttlSecondsAfterFinished: 0, backoffLimit: 0, template: {spec: {restartPolicy: Never, containers: [{name: main, image: tool}]}}}}`

func TestAJobRunsOnlyOnceStartedAndStaysUntilReleased(t *testing.T) {
	b := newBench(t)
	create := b.applyOf(job)
	ref := create.Object
	created := b.want(create, nil, events.Created)
	uid := created.Result.UID
	b.want(b.updateOf(created, job), nil, events.Unchanged)
	b.wantField(ref, true, "spec", "suspend")
	b.wantField(ref, nil, "spec", "ttlSecondsAfterFinished")

	start := b.next(events.VerbStart, ref, uid)
	b.want(start, created.Object, events.Configured)
	b.want(start, created.Object, events.Configured)
	b.want(create, nil, events.Stale)
	b.want(b.updateOf(created, job), nil, events.Unchanged)
	b.wantField(ref, false, "spec", "suspend")
	b.wantField(ref, []string{events.JobFinalizer}, "metadata", "finalizers")

	released := b.want(b.next(events.VerbRelease, ref, uid), nil, events.Configured)
	if executor.Fingerprint(create.Desired, tree(t, released.Object)) != created.Result.Fingerprint {
		t.Error("starting and releasing count as drift")
	}
	b.want(b.updateOf(created, job), nil, events.Unchanged)
	b.wantField(ref, nil, "metadata", "finalizers")
}

func TestAJobMadeAgainByALateCreateNeverRuns(t *testing.T) {
	b := newBench(t)
	create := b.applyOf(job)
	ref := create.Object
	created := b.want(create, nil, events.Created)
	start := b.next(events.VerbStart, ref, created.Result.UID)
	release := b.next(events.VerbRelease, ref, created.Result.UID)
	remove := b.next(events.VerbDelete, ref, created.Result.UID)
	b.eventually("the Job is gone", func() bool { return b.execute(remove, nil).Result.Outcome == events.Deleted })
	b.want(start, created.Object, events.Failed)
	b.want(release, created.Object, events.Deleted)

	late := b.want(create, nil, events.Created)
	b.want(start, late.Object, events.Failed)
	b.wantField(ref, true, "spec", "suspend")
}

func TestAnApplyThatMayNotRunAJobAgainLeavesADeletedOneAlone(t *testing.T) {
	b := newBench(t)
	create := b.applyOf(job)
	created := b.want(create, nil, events.Created)
	again := b.updateOf(created, job)
	again.Existed = true
	b.want(again, nil, events.Unchanged)

	b.remove(create.Object)
	b.want(again, created.Object, events.Stale)
	b.wantField(create.Object, []string{events.JobFinalizer}, "metadata", "finalizers")

	remove := b.next(events.VerbDelete, create.Object, created.Result.UID)
	b.eventually("the Job is gone", func() bool { return b.execute(remove, nil).Result.Outcome == events.Deleted })
	b.want(again, created.Object, events.Stale)
}

func TestAJobDeletedByHandCannotStartAndCanBeMadeAgain(t *testing.T) {
	b := newBench(t)
	create := b.applyOf(job)
	created := b.want(create, nil, events.Created)
	b.remove(create.Object)
	b.want(b.next(events.VerbStart, create.Object, created.Result.UID), created.Object, events.Failed)

	again := b.want(b.updateOf(created, job), nil, events.Created)
	b.remove(create.Object)
	if gone := b.want(b.next(events.VerbRelease, create.Object, again.Result.UID), nil, events.Deleted); gone.Object != nil || b.get(create.Object).Exists() {
		t.Error("the released Job is still there")
	}
}

func TestADeletedJobIsReleasedForItsSuccessorOnlyIfNoLabelsSayWhoseItIs(t *testing.T) {
	b := newBench(t)
	create := b.applyOf(job)
	b.want(create, nil, events.Created)
	b.remove(create.Object)
	next := b.successor()
	again := next.applyOf(job)
	next.want(again, nil, events.Delayed, events.ReasonTerminating)
	b.wantField(create.Object, []string{events.JobFinalizer}, "metadata", "finalizers")

	b.edit(create.Object, `{metadata: {labels: null}}`)
	b.eventually("the Job is made again", func() bool { return next.execute(again, nil).Result.Outcome == events.Created })
}
