package rollout

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

// Bounds on what a state remembers.
const (
	keptAnswers  = 128
	keptMarks    = 64
	keptFailures = 10
	// keptReplaced is how many replaced revisions that nothing runs can still be gone back to at once.
	keptReplaced = 4
	// keptAdmissions is how many are kept in all, before each instance keeps only its last. They are in the status, which must fit in etcd.
	keptAdmissions = 20_000
)

// Fold advances a state, in place, by the next record of its history. After an error the state is of no use.
func Fold(state *State, record events.Record) error {
	if record.Snapshot != nil {
		return restore(state, record)
	}
	if record.Position != state.Position+1 {
		return fmt.Errorf("record %d follows record %d: part of the history is missing", record.Position, state.Position)
	}
	state.Position, state.Time = record.Position, record.Time
	f := folder{State: state, record: record.ID}
	for _, fact := range record.Facts {
		f.learn(fact)
	}
	for _, decision := range record.Decisions {
		f.apply(decision)
	}
	if err := f.check(); err != nil {
		return fmt.Errorf("record %d: %w", record.Position, err)
	}
	return nil
}

// Snapshot returns a record from which a history can be read without those before it.
func Snapshot(state *State, id string) (events.Record, error) {
	data, err := json.Marshal(state)
	return events.Record{Format: events.Format, Engine: Version, ID: id, Position: state.Position, Time: state.Time, Snapshot: data}, err
}

func restore(state *State, record events.Record) error {
	var restored State
	err := json.Unmarshal(record.Snapshot, &restored)
	for id, instance := range restored.Instances {
		if instance == nil {
			delete(restored.Instances, id)
		}
	}
	if err != nil {
		return fmt.Errorf("snapshot at record %d: %w", record.Position, err)
	}
	*state = restored
	return nil
}

// folder applies the events of one record.
type folder struct {
	*State
	record string
	// requests are those that this record brings. Each is answered in the same record.
	requests []events.RequestSeen
	err      error
}

func (f *folder) check() error {
	if f.err == nil && len(f.Policy.Waves) == 0 {
		return errors.New("a rollout history must begin with its Workflow")
	}
	return f.err
}

func (f *folder) learn(fact events.Event) {
	switch e := fact.(type) {
	case events.WorkflowSeen:
		f.mark()
		f.Workflow, f.Policy = e, workflow.Rollout{}
		if err := json.Unmarshal(e.Policy, &f.Policy); err != nil {
			f.err = fmt.Errorf("reading the rollout policy: %w", err)
		}
	case events.RolloutCheckpointFound:
		f.checkpointFound(e.Checkpoint)
	case events.InstancesListed:
		f.Listed = e.Revision
		f.instancesSeen(e.Unknown, e.Gone)
	case events.InstancesSeen:
		f.instancesSeen(e.Reports, e.Gone)
	case events.RequestSeen:
		f.requests = append(f.requests, e)
	default:
		f.Notices, _ = f.Notices.After(fact)
	}
}

// checkpointFound drops all that never reached the cluster, and so never took effect.
func (f *folder) checkpointFound(found events.RolloutCheckpoint) {
	f.RolloutCheckpoint, f.Marks = found, []string{found.Record}
	f.Listed, f.Instances, f.Retry = "", nil, events.RolloutRetried{}
	answers := f.Answers
	f.Answers = nil
	for _, id := range found.Answered {
		answer := engine.Answer{ID: id, Message: "answered in a part of the history that was lost"}
		if i := slices.IndexFunc(answers, func(known engine.Answer) bool { return known.ID == id }); i >= 0 {
			answer = answers[i]
		}
		f.Answers = append(f.Answers, answer)
	}
}

func (f *folder) instancesSeen(reports []events.InstanceReport, gone events.InstanceSet) {
	for _, id := range gone.IDs() {
		delete(f.Instances, id)
	}
	for _, report := range reports {
		known := f.Instances[report.ID]
		done := known != nil && known.Done || report.State == events.InstanceReady
		f.put(Instance{report, done && report.Revision == f.Revision})
	}
}

func (f *folder) put(instance Instance) {
	if f.Instances == nil {
		f.Instances = map[string]*Instance{}
	}
	instance.InstanceReport = f.relevant(instance.InstanceReport, instance.Done)
	f.Instances[instance.ID] = &instance
}

// mark makes this record the checkpoint's, so that a history which has lost it is found out.
func (f *folder) mark() {
	if f.Record != f.record {
		f.Record, f.Marks = f.record, keepLast(f.Marks, f.record, keptMarks)
	}
}

func (f *folder) apply(decision events.Event) {
	f.mark()
	switch e := decision.(type) {
	case events.RolloutStarted:
		f.started(e)
	case events.RolloutSurveyed:
		f.Surveyed = true
		f.forgetReplaced()
	case events.InstancesAdmitted:
		f.admitted(e)
	case events.InstancesFailed:
		f.failed(e.Failures)
	case events.InstancesExcused:
		f.excused(e.Instances)
	case events.RolloutRetried:
		f.retried(e)
	case events.RolloutCompleted:
		f.completed(e)
	case events.Suspended:
		f.Suspended = true
	case events.Resumed:
		f.Suspended = false
	case events.RequestAnswered:
		f.answered(e)
	default:
		f.applyToWave(decision)
	}
}

func (f *folder) applyToWave(decision events.Event) {
	switch e := decision.(type) {
	case events.WaveApprovalAsked:
		f.editWave(e.Wave, func(wave *events.WaveProgress) { wave.Approval = events.ApprovalAsked })
	case events.WaveApproved:
		f.editWave(e.Wave, func(wave *events.WaveProgress) { wave.Approval, wave.Verdict = events.ApprovalGiven, e.Verdict })
	case events.WaveRejected:
		f.editWave(e.Wave, func(wave *events.WaveProgress) { wave.Approval, wave.Verdict = events.ApprovalRejected, e.Verdict })
	case events.WindowSkipped:
		f.editWave(e.Wave, func(wave *events.WaveProgress) { wave.WindowSkipped = true })
	case events.WavePaused:
		f.editWave(e.Wave, func(wave *events.WaveProgress) { wave.PausedAt = f.Time })
	case events.WavePassed:
		f.editWave(e.Wave, func(wave *events.WaveProgress) { wave.Passed = true })
	}
}

func (f *folder) editWave(number int, edit func(*events.WaveProgress)) {
	if number < 1 || number > len(f.Policy.Waves) {
		f.err = cmp.Or(f.err, fmt.Errorf("the policy has no wave %d", number))
		return
	}
	before := f.progressOf(number)
	after := before
	edit(&after)
	if after != before {
		f.Waves = slices.DeleteFunc(slices.Clone(f.Waves), func(other events.WaveProgress) bool { return other.Selector == after.Selector })
		f.Waves = append(f.Waves, after)
	}
}

// restartPauses is for when a person lets a halted rollout go on. The time for which it was halted proved nothing.
func (f *folder) restartPauses() {
	f.Waves = slices.Clone(f.Waves)
	for i := range f.Waves {
		f.Waves[i].PausedAt = time.Time{}
	}
}

func (f *folder) started(e events.RolloutStarted) {
	exists := func(id string) bool { return f.Instances[id] != nil || f.Listed != e.Revision }
	next := events.RolloutCheckpoint{
		Record: f.Record, Number: e.Number, Revision: e.Revision, Started: f.Time.Truncate(time.Second),
		Admissions: events.Admissions{Stable: f.Stable, Behind: f.Behind}, Back: e.Back, Suspended: f.Suspended, Answered: f.Answered,
	}
	if !f.Completed {
		next.Excused = f.Excused.Where(exists)
	}
	admitted := events.RevisionInstances{Revision: e.Revision}
	for _, moved := range f.Moved {
		moved.Instances = moved.Instances.Where(exists)
		if e.Revision == f.Stable || moved.Revision == e.Revision {
			admitted.Instances = admitted.Instances.With(moved.Instances)
		} else {
			next.Moved = append(next.Moved, moved)
		}
	}
	next.Moved = append(next.Moved, admitted)
	f.RolloutCheckpoint, f.Retry = next, events.RolloutRetried{}
	for id, known := range f.Instances {
		f.Instances[id] = &Instance{InstanceReport: events.InstanceReport{
			ID: id, Namespace: known.Namespace, Name: known.Name, Revision: known.Revision, Pin: known.Pin,
		}}
	}
}

// forgetReplaced keeps the status small however often the Workflow is edited before a rollout completes.
func (f *folder) forgetReplaced() {
	running := map[string]bool{}
	for _, instance := range f.Instances {
		running[instance.Revision] = true
	}
	var kept []events.RevisionInstances
	for i, moved := range f.Moved {
		if running[moved.Revision] || len(f.Moved)-1-i <= keptReplaced {
			kept = append(kept, moved)
		}
	}
	f.Moved = kept
}

func (f *folder) admitted(e events.InstancesAdmitted) {
	// An instance is also noted under the revision that it leaves, which it may have taken with no admission.
	byRevision := map[string][]string{f.Revision: e.Instances.IDs()}
	for _, id := range e.Instances.IDs() {
		if known := f.Instances[id]; known != nil {
			byRevision[known.Revision] = append(byRevision[known.Revision], id)
			f.Instances[id] = &Instance{InstanceReport: known.InstanceReport}
		}
	}
	f.Moved = slices.Clone(f.Moved)
	if len(f.Moved) == 0 {
		f.Moved = []events.RevisionInstances{{Revision: f.Revision}}
	}
	for i, moved := range f.Moved {
		f.Moved[i].Instances = moved.Instances.With(events.NewInstanceSet(byRevision[moved.Revision]...))
	}
	f.boundAdmissions()
	f.Excused, f.Skipped, f.Completed = f.Excused.Without(e.Instances).With(e.Excused), f.Skipped.Without(e.Excused), false
	if e.Wave > 0 && e.Excused != e.Instances {
		f.editWave(e.Wave, func(wave *events.WaveProgress) { wave.PausedAt = time.Time{} })
	}
}

// boundAdmissions changes Moved in place. An instance that loses an earlier admission returns to that revision in its turn.
func (f *folder) boundAdmissions() {
	total := 0
	for _, moved := range f.Moved {
		total += moved.Instances.Len()
	}
	if total <= keptAdmissions {
		return
	}
	var later events.InstanceSet
	for i, moved := range slices.Backward(f.Moved) {
		f.Moved[i].Instances = moved.Instances.Without(later)
		later = later.With(moved.Instances)
	}
}

func (f *folder) failed(failures []events.InstanceFailure) {
	var ids []string
	for _, failure := range failures {
		ids = append(ids, failure.ID)
		if known := f.Instances[failure.ID]; known != nil {
			f.Instances[failure.ID] = &Instance{InstanceReport: known.InstanceReport}
		}
	}
	failed := events.NewInstanceSet(ids...)
	f.Failed, f.Retry.Instances = f.Failed.With(failed), f.Retry.Instances.Without(failed)
	f.Failures = slices.Concat(f.Failures, failures)
	f.Failures = f.Failures[:min(len(f.Failures), keptFailures)]
}

func (f *folder) excused(instances events.InstanceSet) {
	unseen := instances.Where(func(id string) bool { return f.Instances[id] != nil && f.Instances[id].Latest != f.Revision })
	if f.isHalted() {
		f.restartPauses()
	}
	f.Skipped = f.Skipped.With(unseen).With(instances.Where(f.Excused.Has))
	f.Excused = f.Excused.With(instances.Where(func(id string) bool { return !unseen.Has(id) || f.Failed.Has(id) }))
	f.Failures = slices.DeleteFunc(slices.Clone(f.Failures), func(failure events.InstanceFailure) bool { return instances.Has(failure.ID) })
}

func (f *folder) retried(e events.RolloutRetried) {
	f.Failed, f.Failures, f.Retry = f.Failed.Where(f.Excused.Has), nil, e
	f.restartPauses()
	for i, wave := range f.Waves {
		if wave.Approval == events.ApprovalRejected {
			f.Waves[i].Approval, f.Waves[i].Verdict = "", ""
		}
	}
}

// completed goes on following only the instances that are not well on the revision.
func (f *folder) completed(e events.RolloutCompleted) {
	unwell := func(id string) bool {
		instance := f.Instances[id]
		return instance != nil && !instance.Done && instance.Revision == f.Revision
	}
	f.Admissions = events.Admissions{Stable: f.Revision, Behind: e.Behind}
	f.Failed = f.Failed.Where(unwell)
	f.Excused = f.Excused.Where(unwell).With(f.Failed)
	f.Completed, f.Back, f.Failures, f.Retry = true, false, nil, events.RolloutRetried{}
	for _, instance := range f.Instances {
		f.put(*instance)
	}
}

func (f *folder) answered(e events.RequestAnswered) {
	answer := engine.Answer{ID: e.ID, Accepted: e.Accepted, Message: e.Message, Run: e.Run}
	for _, seen := range f.requests {
		if seen.ID == e.ID {
			answer.Action, answer.By, answer.At, answer.Unverified = seen.Request.Action, seen.Request.By, seen.Request.At, seen.Request.Unverified
		}
	}
	// An author's clock may be far ahead, and must not cause later requests to be refused.
	if answer.At.After(f.Time) {
		answer.At = f.Time
	}
	if len(f.Answers) == keptAnswers && f.Answers[0].At.After(f.Forgotten) {
		f.Forgotten = f.Answers[0].At
	}
	f.Answers, f.Answered = keepLast(f.Answers, answer, keptAnswers), keepLast(f.Answered, e.ID, engine.RequestsPerTurn)
}

// keepLast appends to a copy of a list that holds only its newest elements.
func keepLast[T any](list []T, item T, limit int) []T {
	return append(slices.Clone(list[max(0, len(list)+1-limit):]), item)
}
