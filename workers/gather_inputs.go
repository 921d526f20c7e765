package workers

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/kube"
)

// maxUsesBytes bounds what is read of all the uses, since each run keeps a copy.
const maxUsesBytes = 8 << 20

// oldSchemaLasts is how long after a revision the world may hold copies that were decoded by the CRD before it.
const oldSchemaLasts = time.Minute

// awaited is why the inputs cannot be gathered yet. It is an error only on its way up to learnInputs.
type awaited events.Problem

func (a awaited) Error() string { return a.Message }

func await(reason events.Reason, object events.Ref, format string, args ...any) error {
	return awaited{Reason: reason, Message: fmt.Sprintf(format, args...), Object: object}
}

func (g *gatherer) learnInputs(ctx context.Context, turn *engine.Turn) error {
	revision := g.revision()
	// A teardown keeps the inputs that it has, unless it lost them or its plan has since been corrected.
	teardown := turn.Teardown()
	corrected := teardown != nil && teardown.Phase == engine.Failed && revision != nil && teardown.Inputs != nil && teardown.Inputs.Revision != revision.Hash
	if revision == nil || !g.object.Exists() || turn.Ended || turn.Deletion != nil && turn.Desired != nil && !corrected {
		return nil
	}
	inputs, wanted, err := g.gatherInputs(ctx, turn, revision)
	if err == nil {
		err = g.checkOnceSteps(ctx, turn, revision)
	}
	var holds []events.Hold
	if err == nil {
		holds, err = g.gatherHolds(ctx, turn, revision, wanted)
	}
	if waiting, ok := errors.AsType[awaited](err); ok {
		g.live = nil
		problem, err := g.detectUseCycle(ctx, revision, events.Problem(waiting))
		if err == nil && problem != turn.Awaited && turn.Deletion == nil {
			turn.Learn(events.InputsAwaited{Problem: problem})
		}
		return err
	} else if err != nil {
		return err
	}
	last := turn.Desired
	if last != nil && (engine.SameInputs(revision, *last, inputs) || g.sameButForHashes(revision, *last, inputs)) {
		if slices.Equal(last.Holds, holds) {
			if turn.Awaited.Reason != "" {
				turn.Learn(events.InputsAwaited{})
			}
			return nil
		}
		inputs = *last
	}
	inputs.Holds = holds
	behind := g.object.Version() < turn.Versions[engine.VersionOfSelf] || g.definition.version < turn.Versions[engine.VersionOfWorkflow]
	if behind && g.from.workflow == fromMemory {
		return resumeAt(readingWorkflow)
	}
	// A new schema may give the instance new defaults, which no watch reports. And for a moment a watch
	// goes on decoding by the old schema, so that a value which has moved to a new field would look unset.
	isRevised := last != nil && last.Revision != revision.Hash || !revision.Attached && g.now().Sub(g.definition.revised) < oldSchemaLasts
	if isRevised && g.from.instance == fromMemory && !g.choice.isTrial {
		return resumeAt(readingInstance)
	}
	turn.Learn(events.InputsChanged{
		Inputs: inputs, Versions: map[string]uint64{engine.VersionOfSelf: g.object.Version(), engine.VersionOfWorkflow: g.definition.version},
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

func (g *gatherer) gatherSelf(ctx context.Context, revision *workflow.Revision) error {
	if g.self.revision == revision && bytes.Equal(g.self.raw, g.object.Raw) {
		return nil
	}
	self, err := g.readInVersionOf(ctx, revision)
	if err != nil {
		return err
	}
	self, err = g.readAnnotations(ctx, g.instance().Ref, g.object.Metadata, self, revision.AnnotationsRead("self"))
	if errors.Is(err, errSecretChanged) {
		return resumeAt(readingInstance)
	} else if err != nil {
		return err
	}
	self = engine.Readable(self)
	if !revision.Attached && self["spec"] == nil {
		self["spec"] = map[string]any{}
	}
	if latest, last := g.definition.latest, g.inc.state.Desired; latest != nil && latest != revision {
		var recorded any
		if last != nil && last.Revision == revision.Hash {
			recorded = decode(last.Self)
		}
		revision.Recall(latest, self, recorded)
	}
	// The CRD changes a moment before or after the revision. Defaults from the wrong one must not look like an edit.
	revision.Conform(self)
	g.self = selfInput{g.object.Raw, revision, self, engine.ReadOfSelf(self, revision, revision.InputReads("self"))}
	return nil
}

// readInVersionOf gives the instance in a revision's API version. The versions of a defined kind
// share one schema. Those of an attached kind may differ in shape, which only the API server can convert.
func (g *gatherer) readInVersionOf(ctx context.Context, revision *workflow.Revision) (map[string]any, error) {
	self, err := g.object.Fields()
	wanted := revision.Kind.APIVersion()
	if err != nil || self["apiVersion"] == wanted {
		return self, err
	}
	if !revision.Attached {
		self["apiVersion"] = wanted
		return self, nil
	}
	name := kubenames.Of(g.instance().Ref, revision.Kind.Version)
	object, err := g.cluster.Get(ctx, name)
	if err == nil {
		object, err = g.redactor.Redact(name.Kind, object)
	}
	if err != nil && !kube.Absent(err) {
		return nil, fmt.Errorf("reading it in %s: %w", wanted, err)
	}
	if object.UID != g.object.UID {
		return nil, resumeAt(readingInstance)
	}
	return object.Fields()
}

// gatherInputs gives the inputs without their holds, and the objects that the instance should hold.
func (g *gatherer) gatherInputs(ctx context.Context, turn *engine.Turn, revision *workflow.Revision) (inputs events.Inputs, wanted []wantedHold, err error) {
	if g.choice.missing != "" && turn.Deletion == nil {
		return inputs, nil, g.awaitRevision()
	}
	if err := g.gatherSelf(ctx, revision); err != nil {
		return inputs, nil, err
	}
	inputs.Revision, inputs.Self = revision.Hash, g.self.read
	live, asked := map[string]any{"self": g.self.whole}, map[query]bool{}
	defer g.locked(func() {
		g.queries.unsubscribe(g.inc, func(q query) bool { return !asked[q] && q.kind != targetsQuery.kind && q.sourceIn == "" })
	})
	if inputs.Targets, err = g.gatherTargets(ctx, revision); err != nil {
		return inputs, nil, err
	}
	size := 0
	for _, use := range revision.Uses {
		used, err := g.gatherUse(ctx, turn, revision, use, live, asked)
		if errors.As(err, &awaited{}) && teardownLostInputs(turn) {
			continue // with no inputs it would know neither the delete plan nor the order
		}
		if err != nil {
			return inputs, nil, err
		}
		live[use.ID], wanted = used.value, append(wanted, used.holds...)
		if revision.OnlyWaitsOn(use.ID) {
			continue
		}
		if inputs.Uses == nil {
			inputs.Uses = map[string]json.RawMessage{}
		}
		inputs.Uses[use.ID] = kube.Encode(project(revision.InputReads(use.ID), used.value))
		size += len(inputs.Uses[use.ID])
		if size > maxUsesBytes {
			return inputs, nil, await(events.ReasonExpression, events.Ref{}, "uses[%s]: what is read of the uses is over the limit of %d MiB; select fewer objects, or read fewer fields", use.ID, maxUsesBytes>>20)
		}
	}
	if err := g.checkRecursion(ctx, turn, inputs); err != nil {
		return inputs, nil, err
	}
	g.live = live
	if last := turn.Desired; last != nil && sameHashedFields(*last, inputs) {
		inputs.Hash = last.Hash
		return inputs, wanted, nil
	}
	return g.knownHash(turn, revision, inputs.Hashed()), wanted, nil
}

// knownHash gives inputs the hash under which the history or a checkpoint already has them. Format 1
// counted what wait steps read among the inputs, so it may have hashed the same inputs differently.
func (g *gatherer) knownHash(turn *engine.Turn, revision *workflow.Revision, inputs events.Inputs) events.Inputs {
	if len(waitReads([]*workflow.Revision{revision})) == 0 {
		return inputs
	}
	for _, known := range turn.InPlay() {
		if !turn.SucceededPartial && known.Hash != inputs.Hash && engine.SameInputs(revision, *known, inputs) {
			return *known
		}
	}
	if turn.FoundCheckpoint == nil {
		return inputs
	}
	earlier := inputs
	earlier.Self, earlier.Uses = engine.ReadOfSelf(g.self.whole, revision, revision.Reads("self")), map[string]json.RawMessage{}
	for _, use := range revision.Uses {
		earlier.Uses[use.ID] = kube.Encode(project(revision.Reads(use.ID), g.live[use.ID]))
	}
	earlier = earlier.Hashed()
	if earlier.Hash == turn.FoundCheckpoint.Inputs {
		return earlier
	}
	return inputs
}

// teardownLostInputs reports whether an instance is being deleted and its history has lost all the inputs that it had.
func teardownLostInputs(turn *engine.Turn) bool {
	return turn.Deletion != nil && turn.Desired == nil && turn.HistoryLost
}

// sameHashedFields saves hashing inputs that have not changed, which is slow with many targets.
func sameHashedFields(a, b events.Inputs) bool {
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

func decode(data json.RawMessage) any {
	value, _ := kube.Decode(data) // it was encoded here
	return value
}
