package workers

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
)

// learnWaitValues tells the turn what wait steps read of the instance and its uses. That is no input, so it starts no run.
func (l *look) learnWaitValues(ctx context.Context, turn *engine.Turn) error {
	revision := l.revision()
	if revision == nil || !l.object.Exists() || turn.Ended {
		return nil
	}
	reads := waitReads(l.inPlay(turn))
	if len(reads) == 0 {
		return nil
	}
	live := l.live
	if live == nil && (turn.Active() != nil || turn.Deletion != nil) {
		if err := l.gatherSelf(ctx, revision); err != nil {
			return err
		}
		live = l.availableValues(ctx, turn, revision)
	}
	values := map[string]json.RawMessage{}
	for id, paths := range reads {
		if value, known := live[id]; known {
			values[id] = encode(project(paths, value))
		} else if last := turn.WaitValues[id]; last != nil {
			values[id] = last
		}
	}
	if !maps.EqualFunc(values, turn.WaitValues, func(a, b json.RawMessage) bool { return bytes.Equal(a, b) }) {
		turn.Learn(events.WaitValuesSeen{Values: values})
	}
	return nil
}

// waitReads gives, for "self" and each use, what the waits of any of the revisions read.
func waitReads(revisions []*workflow.Revision) (reads map[string]document.Paths) {
	add := func(id string, paths document.Paths) {
		if paths == nil {
			return
		}
		if reads == nil {
			reads = map[string]document.Paths{}
		}
		reads[id] = slices.Concat(reads[id], paths)
	}
	for _, revision := range revisions {
		add("self", revision.WaitReads("self"))
		for _, use := range revision.Uses {
			add(use.ID, revision.WaitReads(use.ID))
		}
	}
	return reads
}

// availableValues gives the instance and those uses that can be had, for when the inputs as a whole are not gathered.
func (l *look) availableValues(ctx context.Context, turn *engine.Turn, revision *workflow.Revision) map[string]any {
	live := map[string]any{"self": l.self.whole}
	for _, use := range revision.Uses {
		used, err := l.gatherUse(ctx, turn, revision, use, live, map[query]bool{})
		if err == nil {
			live[use.ID] = used.value
		} else if !errors.As(err, &awaited{}) {
			l.wakeIn(pollPeriod)
		}
	}
	return live
}

// knownHash gives inputs the hash under which the history or a checkpoint already has them. Format 1
// counted what waits read among the inputs, so its hash of the same inputs may be another.
func (l *look) knownHash(turn *engine.Turn, revision *workflow.Revision, inputs events.Inputs) events.Inputs {
	if len(waitReads([]*workflow.Revision{revision})) == 0 {
		return inputs
	}
	for _, known := range turn.InPlay() {
		if !turn.Guessed && known.Hash != inputs.Hash && engine.SameInputs(revision, *known, inputs) {
			same := *known
			same.Holds = inputs.Holds
			return same
		}
	}
	if turn.Found == nil {
		return inputs
	}
	earlier := inputs
	earlier.Self, earlier.Uses = engine.ReadOfSelf(l.self.whole, revision, revision.Reads("self")), map[string]json.RawMessage{}
	for _, use := range revision.Uses {
		earlier.Uses[use.ID] = encode(project(revision.Reads(use.ID), l.live[use.ID]))
	}
	if earlier = earlier.Hashed(); earlier.Hash == turn.Found.Inputs {
		return earlier
	}
	return inputs
}
