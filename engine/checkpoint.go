package engine

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

const (
	// checkpointExtraBytes bounds each optional part of a checkpoint, to keep status small.
	checkpointExtraBytes = 8 << 10
	// RequestsPerTurn bounds the requests that one record takes, so that a checkpoint can list them all.
	RequestsPerTurn = 32
)

// checkpoint builds one from the state. Only a workflow that declares plans needs the previous spec in it.
func (f *folder) checkpoint(plans bool) {
	checkpoint := &events.Checkpoint{
		Incarnation: f.Instance.Incarnation(), Position: f.Position, Record: f.Record,
		Run: f.LastRun, Command: f.LastCommand, Once: sortedKeys(f.Once), Suspended: f.Suspended,
	}
	for _, answer := range f.Answers[max(0, len(f.Answers)-RequestsPerTurn):] {
		checkpoint.Answered = append(checkpoint.Answered, answer.ID)
	}
	if f.Succeeded != nil {
		checkpoint.Revision, checkpoint.Inputs = f.Succeeded.Revision, f.Succeeded.Hash
		if plans && len(f.Succeeded.Self) <= checkpointExtraBytes {
			checkpoint.Previous = f.Succeeded.Self
		}
	}
	checkpoint.Outputs = f.outputsToSave()
	if len(f.Undo) > 0 && len(encode(f.Undo)) <= checkpointExtraBytes {
		checkpoint.Undo = slices.Clone(f.Undo)
	}
	checkpoint.Data = f.dataToSave()
	checkpoint.Releases, checkpoint.ChartKinds = f.releasesToSave(), f.ChartKinds
	f.saveWork(checkpoint)
	f.Checkpoint = checkpoint
	f.RecentCheckpoints = keepLast(f.RecentCheckpoints, checkpointID{f.Position, f.Record}, keptCheckpoints)
}

// outputsToSave leaves out the largest until the rest fit, so that one large response does not cost the other steps theirs.
func (f *folder) outputsToSave() map[string]json.RawMessage {
	saved, keys := maps.Clone(f.Outputs), sortedKeys(f.Outputs)
	slices.SortStableFunc(keys, func(a, b string) int { return len(saved[b]) - len(saved[a]) })
	for _, largest := range keys {
		if len(encode(saved)) <= checkpointExtraBytes {
			return saved
		}
		delete(saved, largest)
	}
	return nil
}

// checkpointFound moves every counter past the checkpoint, and distrusts what the history says is in the cluster.
func (f *folder) checkpointFound(found events.Checkpoint) {
	f.forgetRuns()
	for old := range f.Objects.All() {
		entry := f.Objects.edit(old.Object)
		entry.Applied, entry.Deleting = nil, false
		entry.Job.StartIssued = isJob(entry.Object)
	}
	f.undoFound(found)
	f.Position = max(f.Position, found.Position+1)
	f.LastRun, f.LastCommand = max(f.LastRun, found.Run), max(f.LastCommand, found.Command)
	f.Converging, f.Expected = 0, nil
	for _, id := range found.Answered {
		if !f.Answered(id) {
			f.Answers = keepLast(f.Answers, Answer{ID: id, Message: "answered in a part of the history that was lost"}, keptAnswers)
		}
	}
	for key, output := range found.Outputs {
		put(&f.Outputs, key, output)
	}
	f.workFound(found)
	f.releasesFound(found)
	f.Suspended, f.HistoryLost = found.Suspended, true
	f.FoundCheckpoint, f.Checkpoint = &found, nil
	f.RecentCheckpoints = keepLast(f.RecentCheckpoints, checkpointID{found.Position, found.Record}, keptCheckpoints)
}

// undoFound restores a checkpoint's calls to undo. After a restore of etcd the checkpoint is
// older than the history, so the history's calls are kept as well.
func (f *folder) undoFound(found events.Checkpoint) {
	if found.Undo == nil {
		return
	}
	known := f.Undo
	f.Undo = slices.Clone(found.Undo)
	for _, call := range known {
		if found.Command < f.LastCommand && f.undoIndex(call.Key) < 0 {
			f.Undo = append(f.Undo, call)
		}
	}
}

// recovered rebuilds the last successful inputs from the found checkpoint, which has little more than their hash.
func (f *folder) recovered() {
	found := f.FoundCheckpoint
	if found == nil || f.Desired == nil {
		return
	}
	f.FoundCheckpoint, f.Converged, f.SucceededPartial = nil, false, false
	switch {
	case found.Inputs == "":
		f.Succeeded = nil
	case found.Inputs == f.Desired.Hash:
		f.Succeeded, f.Converged = f.Desired, true
	case f.Succeeded == nil || f.Succeeded.Hash != found.Inputs:
		guess := *f.Desired
		if found.Previous != nil {
			guess.Self = found.Previous
		}
		f.SucceededPartial = guess.Hashed().Hash != found.Inputs
		guess.Hash = found.Inputs
		f.Succeeded = &guess
	}
	f.Attempted = f.Succeeded
	f.restoreData(found.Data)
	f.restoreRuns(found.Work)
}

// encode is for values that came from JSON, which cannot fail to go back.
func encode(value any) json.RawMessage { return kube.Encode(value) }

func orNull(value json.RawMessage) json.RawMessage {
	if len(value) == 0 {
		return json.RawMessage("null")
	}
	return value
}

// savedDataObjects bounds the objects with data that a checkpoint lists, to about the size of its other parts.
const savedDataObjects = 48

func (f *folder) dataToSave() (saved []events.SavedObject) {
	for entry := range f.Objects.in(events.Local) {
		if entry.UID != "" && !entry.Deleting && !isJob(entry.Object) && !entry.IsHook() && entry.holdsData() && len(saved) < savedDataObjects {
			saved = append(saved, events.SavedObject{Object: entry.Object, UID: entry.UID, Resource: entry.Resource, Retain: entry.Retain})
		}
	}
	return saved
}

// restoreData adds to the inventory the objects with data that the search by stamp did not
// find. If one is gone, a run then asks before it makes another.
func (f *folder) restoreData(saved []events.SavedObject) {
	for _, object := range saved {
		if known := f.Objects.Get(object.Object); known == nil || known.UID == "" {
			f.Objects.put(&Entry{Object: object.Object, UID: object.UID, Resource: object.Resource, Retain: object.Retain, Confirm: !object.Retain})
		}
	}
}
