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
	"github.com/reckon-dev/reckon/internal/kube"
)

// learnWaitValues tells the turn what wait steps read of the instance and its uses. That is no input, so it starts no run.
func (g *gatherer) learnWaitValues(ctx context.Context, turn *engine.Turn) error {
	revision := g.revision()
	if revision == nil || !g.object.Exists() || turn.Ended {
		return nil
	}
	reads := waitReads(g.inPlay(turn))
	if len(reads) == 0 {
		return nil
	}
	live := g.live
	if live == nil && (turn.Active() != nil || turn.Deletion != nil) {
		if err := g.gatherSelf(ctx, revision); err != nil {
			return err
		}
		live = g.availableValues(ctx, turn, revision)
	}
	values := map[string]json.RawMessage{}
	for id, paths := range reads {
		if value, known := live[id]; known {
			values[id] = kube.Encode(project(paths, value))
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
func (g *gatherer) availableValues(ctx context.Context, turn *engine.Turn, revision *workflow.Revision) map[string]any {
	live := map[string]any{"self": g.self.whole}
	for _, use := range revision.Uses {
		used, err := g.gatherUse(ctx, turn, revision, use, live, map[query]bool{})
		if err == nil {
			live[use.ID] = used.value
		} else if !errors.As(err, &awaited{}) {
			g.wakeIn(pollPeriod)
		}
	}
	return live
}
