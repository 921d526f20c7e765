package engine

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/reckon-dev/reckon/events"
)

const (
	// checkpointExtraBytes bounds each optional part of a checkpoint, to keep status small.
	checkpointExtraBytes = 8 << 10
	// RequestsPerTurn bounds the requests that one record takes, so that a checkpoint can list them all.
	RequestsPerTurn = 32
)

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
	if len(f.Outputs) > 0 && len(encode(f.Outputs)) <= checkpointExtraBytes {
		checkpoint.Outputs = maps.Clone(f.Outputs)
	}
	if len(f.Undo) > 0 && len(encode(f.Undo)) <= checkpointExtraBytes {
		checkpoint.Undo = slices.Clone(f.Undo)
	}
	checkpoint.Data = f.dataToSave()
	f.saveWork(checkpoint)
	f.Checkpoint = checkpoint
	f.Marks = keepLast(f.Marks, Mark{f.Position, f.Record}, keptMarks)
}

// checkpointFound moves every counter past the checkpoint, and distrusts what the history says is in the cluster.
func (f *folder) checkpointFound(found events.Checkpoint) {
	f.forgetRuns()
	for old := range f.Objects.All() {
		entry := f.Objects.edit(old.Object)
		entry.Applied, entry.Deleting = nil, false
		entry.Job.Asked = isJob(entry.Object)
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
	f.Suspended, f.Incomplete = found.Suspended, true
	f.Found, f.Checkpoint = &found, nil
	f.Marks = keepLast(f.Marks, Mark{found.Position, found.Record}, keptMarks)
}

// undoFound takes a checkpoint's calls. One that a restore of etcd has brought back is behind the history, whose calls are then still to be undone too.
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

// recovered works out the last successful inputs, of which a checkpoint has little more than the hash.
func (f *folder) recovered() {
	found := f.Found
	if found == nil || f.Desired == nil {
		return
	}
	f.Found, f.Converged, f.Guessed = nil, false, false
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
		f.Guessed = guess.Hashed().Hash != found.Inputs
		guess.Hash = found.Inputs
		f.Succeeded = &guess
	}
	f.Attempted = f.Succeeded
	f.restoreData(found.Data)
	f.restoreRuns(found.Work)
}

// encode is for values that came from JSON, which cannot fail to go back.
func encode(value any) json.RawMessage {
	data, _ := json.Marshal(value)
	return data
}

func orNull(value json.RawMessage) json.RawMessage {
	if len(value) == 0 {
		return json.RawMessage("null")
	}
	return value
}
