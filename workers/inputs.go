package workers

import (
	"bytes"
	"cmp"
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

// maxUsesBytes bounds what is read of all the uses, since each run keeps a copy.
const maxUsesBytes = 8 << 20

// awaited is why the inputs cannot be gathered yet. It is an error only on its way up to learnInputs.
type awaited events.Problem

func (a awaited) Error() string { return a.Message }

func (l *look) learnInputs(ctx context.Context, turn *engine.Turn) error {
	revision := l.revision()
	l.live = nil
	// A teardown keeps the inputs that it has, unless it lost them or its plan has since been corrected.
	teardown := turn.Teardown()
	corrected := teardown != nil && teardown.Phase == engine.Failed && revision != nil && teardown.Inputs != nil && teardown.Inputs.Revision != revision.Hash
	if revision == nil || !l.object.Exists() || turn.Ended || turn.Deletion != nil && turn.Desired != nil && !corrected {
		return nil
	}
	inputs, err := l.gatherInputs(ctx, turn, revision)
	if waiting := (awaited{}); errors.As(err, &waiting) {
		problem, err := l.nameCycle(ctx, revision, events.Problem(waiting))
		if err == nil && problem != turn.Awaited && turn.Deletion == nil {
			turn.Learn(events.InputsAwaited{Problem: problem})
		}
		return err
	} else if err != nil {
		return err
	}
	last := turn.Desired
	if last != nil && engine.SameInputs(revision, *last, inputs) {
		if slices.Equal(last.Holds, inputs.Holds) {
			if turn.Awaited.Reason != "" {
				turn.Learn(events.InputsAwaited{})
			}
			return nil
		}
		holds := inputs.Holds
		inputs = *last
		inputs.Holds = holds
	}
	behind := l.object.Version() < turn.Versions[engine.VersionOfSelf] || l.definition.version < turn.Versions[engine.VersionOfWorkflow]
	if behind && (!l.reread || !l.definitionReread) {
		return l.rereadBoth(ctx)
	}
	if last != nil && last.Revision != revision.Hash && !l.reread {
		// The bridge does not report what a new schema makes of an instance.
		if err := l.rereadInstance(ctx); err != nil {
			return err
		}
		return errAgain
	}
	turn.Learn(events.InputsChanged{
		Inputs: inputs, Versions: map[string]uint64{engine.VersionOfSelf: l.object.Version(), engine.VersionOfWorkflow: l.definition.version},
	})
	return nil
}

// selfInput is an instance as expressions see it. It is kept, since most rounds of a look find the same bytes again.
type selfInput struct {
	raw      []byte
	revision *workflow.Revision
	whole    map[string]any
	read     json.RawMessage
}

func (l *look) gatherSelf(ctx context.Context, revision *workflow.Revision) error {
	if l.self.revision == revision && bytes.Equal(l.self.raw, l.object.Raw) {
		return nil
	}
	self, err := l.object.Fields()
	if err != nil {
		return err
	}
	self, err = l.readAnnotations(ctx, l.instance().Ref, l.object.Metadata, self, revision.AnnotationsRead("self"))
	if errors.Is(err, errSecretChanged) {
		return cmp.Or(l.rereadInstance(ctx), errAgain)
	} else if err != nil {
		return err
	}
	if self = engine.Readable(self); !revision.Attached && self["spec"] == nil {
		self["spec"] = map[string]any{}
	}
	// A CRD changes a moment before or after its revision, and the defaults of the other are no edit to the instance.
	revision.Conform(self)
	l.self = selfInput{l.object.Raw, revision, self, engine.ReadOfSelf(self, revision, revision.InputReads("self"))}
	return nil
}

func (l *look) gatherInputs(ctx context.Context, turn *engine.Turn, revision *workflow.Revision) (events.Inputs, error) {
	inputs := events.Inputs{Revision: revision.Hash}
	err := l.gatherSelf(ctx, revision)
	if err != nil {
		return inputs, err
	}
	inputs.Self = l.self.read
	live := map[string]any{"self": l.self.whole}
	asked := map[query]bool{}
	defer func() { l.locked(func() { l.queries.keepOnly(l.inc, asked) }) }()
	if inputs.Targets, err = l.gatherTargets(ctx, revision); err != nil {
		return inputs, err
	}
	var wanted []heldObject
	size := 0
	for _, use := range revision.Uses {
		used, err := l.gatherUse(ctx, turn, revision, use, live, asked)
		if errors.As(err, &awaited{}) && teardownLostInputs(turn) {
			continue // with no inputs it would know neither the delete plan nor the order
		}
		if err != nil {
			return inputs, err
		}
		live[use.ID], wanted = used.value, append(wanted, used.holds...)
		if revision.OnlyWaitsOn(use.ID) {
			continue
		}
		if inputs.Uses == nil {
			inputs.Uses = map[string]json.RawMessage{}
		}
		inputs.Uses[use.ID] = encode(project(revision.InputReads(use.ID), used.value))
		size += len(inputs.Uses[use.ID])
		if size > maxUsesBytes {
			return inputs, await(events.ReasonExpression, events.Ref{}, "uses[%s]: what is read of the uses is over the limit of %d MiB; select fewer objects, or read fewer fields", use.ID, maxUsesBytes>>20)
		}
	}
	if err := l.checkLineage(ctx, turn, inputs); err != nil {
		return inputs, err
	}
	if inputs.Holds, err = l.acquireHolds(ctx, turn, revision, wanted); err != nil {
		return inputs, err
	}
	l.live = live
	if last := turn.Desired; last != nil && hashAlike(*last, inputs) {
		inputs.Hash = last.Hash
		return inputs, nil
	}
	return l.knownHash(turn, revision, inputs.Hashed()), nil
}

// teardownLostInputs reports whether an instance is being deleted and its history has lost all the inputs that it had.
func teardownLostInputs(turn *engine.Turn) bool {
	return turn.Deletion != nil && turn.Desired == nil && turn.Incomplete
}

// hashAlike spares each round the hashing of inputs that have not changed, which with many targets is long.
func hashAlike(a, b events.Inputs) bool {
	sameTargets := len(a.Targets) == len(b.Targets) && (len(a.Targets) == 0 || &a.Targets[0] == &b.Targets[0]) ||
		slices.EqualFunc(a.Targets, b.Targets, func(x, y events.Target) bool { return x.Name == y.Name && maps.Equal(x.Labels, y.Labels) })
	return sameTargets && a.Revision == b.Revision && bytes.Equal(a.Self, b.Self) &&
		maps.EqualFunc(a.Uses, b.Uses, func(x, y json.RawMessage) bool { return bytes.Equal(x, y) })
}

// project cuts an object, or each of a list, down to what is read.
func project(paths document.Paths, value any) any {
	switch value := value.(type) {
	case map[string]any:
		return paths.Project(value)
	case []any:
		projected := make([]any, len(value))
		for i, element := range value {
			projected[i] = project(paths, element)
		}
		return projected
	}
	return nil
}

// encode is for values that came from JSON, which cannot fail to go back.
func encode(value any) json.RawMessage {
	data, _ := kube.Marshal(value)
	return data
}

func decode(data json.RawMessage) any {
	value, _ := kube.Decode(data) // it was encoded here
	return value
}
