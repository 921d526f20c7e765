package engine_test

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

// lose wipes the history, and tells a new one what a worker would find: the checkpoint, the spec, and the
// stamped objects. The input is SPEC, which may be followed by "without NAME" for an object that has gone.
func (s *stage) lose(input string) {
	spec, gone, _ := strings.Cut(input, " without ")
	var checkpoint events.Checkpoint
	s.must(json.Unmarshal(s.encode(s.state.Checkpoint), &checkpoint))
	facts := []events.Event{events.CheckpointFound{Checkpoint: checkpoint}, s.inputs(spec)}
	for _, entry := range s.state.Objects.Sorted() {
		saved := checkpoint.Work != nil && slices.ContainsFunc(checkpoint.Work.Retained, func(kept events.SavedObject) bool { return kept.Object == entry.Object })
		if entry.Live == nil || entry.Retain && !saved || gone != "" && strings.HasPrefix(entry.Object.Name, gone) {
			continue
		}
		if !entry.Retain {
			facts = append(facts, events.ObjectFound{Object: entry.Object, UID: entry.UID, Stamp: events.Stamp{Command: entry.Stamp, Resource: entry.Resource, Release: entry.Release, Hook: entry.Hook}})
		}
		live := *entry.Live
		live.Stamp, live.Verdict.Running = entry.Stamp, entry.Job.Started && !entry.Job.Over()
		if entry.Job.Over() {
			live.Verdict = events.Verdict{Ready: !entry.Job.Failed, Failed: entry.Job.Failed, Message: entry.Job.Message, Output: entry.Job.Output}
		}
		facts = append(facts, events.ObjectSeen{Object: entry.Object, LiveState: live})
	}
	s.state, s.records = &engine.State{}, nil
	s.play(facts...)
}
