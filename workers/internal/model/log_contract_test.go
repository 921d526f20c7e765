package model_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/reckon-dev/reckon/bridge"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/bus/bustest"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

type log interface {
	bridge.Log
	Append(ctx context.Context, id events.HistoryID, after uint64, record events.Record) (uint64, error)
	Read(ctx context.Context, id events.HistoryID, after uint64) ([]events.Stored, error)
	Head(ctx context.Context, id events.HistoryID) (uint64, error)
	Histories(ctx context.Context, filter store.Filter) ([]events.HistoryID, error)
	Scan(ctx context.Context, filter store.Filter, each func(events.Stored) error) (uint64, error)
	TrimBelow(ctx context.Context, id events.HistoryID, sequence uint64) error
	Drop(ctx context.Context, id events.HistoryID, upTo uint64) error
}

// outcome is all of an answer that a caller may depend on.
func outcome(value any, err error) []any {
	return []any{value, err != nil, errors.Is(err, events.ErrConflict)}
}

// call draws one call, to be made on both logs.
func call(ctx context.Context, t *rapid.T, modelled *model.Log, step int) func(log) []any {
	name := rapid.SampledFrom([]string{"a", "b"}).Draw(t, "name")
	ref := events.Ref{Target: events.Local, Kind: "Widget", Namespace: "default", Name: name}
	id := events.Instance{Ref: ref, UID: "uid"}.History()
	head, _ := modelled.Head(ctx, id)
	sequence := rapid.OneOf(rapid.Just(head), rapid.Uint64Range(0, head+1)).Draw(t, "sequence")
	watch := events.Watch{Target: events.Local, Role: events.RoleChild, Kind: "Widget"}
	observation := events.Observation{
		Watch: watch, Namespace: ref.Namespace, Name: name, UID: "uid", Epoch: 1,
		Change:          rapid.SampledFrom([]events.Change{events.Seen, events.Left}).Draw(t, "change"),
		ResourceVersion: rapid.Uint64Range(1, 2).Draw(t, "version"),
		Instance:        rapid.SampledFrom([]events.Key{"", id.Key}).Draw(t, "instance"),
	}
	record := events.Record{ID: fmt.Sprint(step), Decisions: events.List{events.RunSucceeded{Run: step}}}
	if rapid.Bool().Draw(t, "snapshot") {
		record.Snapshot = []byte("{}")
	}
	appendTwice := func(l log) []any {
		return slices.Concat(outcome(l.Append(ctx, id, sequence, record)), outcome(l.Append(ctx, id, sequence, record)))
	}
	calls := []func(log) []any{
		appendTwice, appendTwice, appendTwice,
		func(l log) []any { return outcome(l.Read(ctx, id, sequence)) },
		func(l log) []any { return outcome(l.Head(ctx, id)) },
		func(l log) []any { return outcome(nil, l.TrimBelow(ctx, id, sequence)) },
		func(l log) []any { return outcome(nil, l.Drop(ctx, id, sequence)) },
		func(l log) []any {
			ids, err := l.Histories(ctx, store.Filter{})
			return outcome(fmt.Sprint(ids), err)
		},
		func(l log) (all []any) {
			_, err := l.Scan(ctx, store.Filter{Key: id.Key}, func(stored events.Stored) error {
				all = append(all, stored.Sequence)
				return nil
			})
			return outcome(all, err)
		},
		func(l log) []any { return outcome(l.Publish(ctx, observation)) },
		func(l log) []any { return outcome(nil, l.Forget(ctx, observation)) },
		func(l log) (all []any) {
			err := l.Outlines(ctx, watch, 0, func(last events.Observation) { all = append(all, last) })
			return outcome(all, err)
		},
		func(l log) []any {
			return outcome(nil, l.SaveCursor(ctx, watch, events.Cursor{Epoch: 1, ResourceVersion: sequence}))
		},
		func(l log) []any {
			cursor, found, err := l.Cursor(ctx, watch)
			return outcome([]any{cursor, found}, err)
		},
	}
	return calls[rapid.IntRange(0, len(calls)-1).Draw(t, "call")]
}

func TestTheLogAnswersAsJetStreamDoes(t *testing.T) {
	ctx := t.Context()
	stored, err := store.Open(ctx, bustest.Start(t).Connect(), store.Options{})
	if err != nil {
		t.Fatal(err)
	}
	modelled := &model.Log{}
	for step := range 1500 {
		var got, want []any
		rapid.Custom(func(t *rapid.T) bool {
			do := call(ctx, t, modelled, step)
			got, want = do(modelled), do(stored)
			return true
		}).Example(step)
		if diff := cmp.Diff(want, got, cmp.Transformer("text", func(l events.List) string { return fmt.Sprint(l) })); diff != "" {
			t.Fatalf("call %d (-JetStream +model):\n%s", step, diff)
		}
	}
}
