package workers

import (
	"context"
	"slices"
	"time"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// pollPeriod is for the few waits that no watch can end: a missing permission or kind, an object without its labels.
const pollPeriod = 3 * time.Second

// gatherer is the reading half of a look. It reaches the outside only through [readPorts], so it cannot write.
type gatherer struct {
	*cache
	inc  *incarnation
	from origins
	// wake is when the next look is due, or zero.
	wake time.Time

	// object is the instance, or the zero object if it is gone or another object has its name.
	object kube.Object
	// parsed is the world's copy as it was last parsed, and self what was last made of the instance for expressions.
	parsed     kube.Object
	self       selfInput
	definition definition
	// isWorkflowRead means that the definition is no older than one that the worker has read from the cluster.
	isWorkflowRead bool
	choice         choice
	// trialFailed means that an error kept this look from trying the newest revision.
	trialFailed bool
	// recorded is the revision of the history's newest inputs.
	recorded *workflow.Revision
	// live has the whole instance and its uses, for status fields. It is nil if the inputs could not be gathered.
	live map[string]any
	// missing are the holds that the round's inputs count on, and refused those that this look was forbidden to take.
	missing missingHolds
	refused map[events.Hold]error
}

// origins says where a look takes each thing from. Memory may lag, so some conclusions need the server's word.
type origins struct {
	// head is the end of the history. It is confirmed anew in each round.
	head origin
	// instance and workflow, once read, count as read until the history is loaded again.
	instance, workflow origin
	// children are listed once after a loss, when neither the inventory nor the world can be trusted.
	children origin
}

type origin int

const (
	fromMemory origin = iota
	fromServer
	// fromRestoredServer means that the server had an older version than the world, so etcd has been restored.
	fromRestoredServer
)

// gather tells a turn every way in which the world differs from the history. Each part sees what those before
// it learned. The holds that it returns must be taken before the turn's record is appended.
func (g *gatherer) gather(ctx context.Context, turn *engine.Turn) (missingHolds, error) {
	g.live, g.missing = nil, missingHolds{}
	if g.inc.state.Position == 0 {
		turn.Learn(events.InstanceSeen{Instance: g.inc.instance})
	}
	g.learnResults(turn)
	g.learnStatus(turn)
	for _, learn := range []func(context.Context, *engine.Turn) error{
		g.loadRevisions, g.learnNotices, g.learnDeletion, g.learnCheckpoint, g.learnInputs, g.learnWaitValues, g.learnTargets, g.learnKinds,
		g.learnLostResults, g.learnObjects, g.judgeTrial, g.learnOwnership, g.learnRotations,
	} {
		if err := learn(ctx, turn); err != nil {
			return missingHolds{}, g.abandonTrial(ctx, err)
		}
	}
	g.learnRequests(ctx, turn)
	g.learnRolloutRetry(turn)
	return g.missing, nil
}

func (g *gatherer) loadRevisions(ctx context.Context, turn *engine.Turn) error {
	for i, inputs := range turn.InPlay() {
		revision, err := g.loadRevision(ctx, inputs.Revision)
		if err != nil {
			return err
		}
		if i == 0 {
			g.recorded = revision
		}
	}
	return nil
}

// inPlay lists the revisions that a decision may read.
func (g *gatherer) inPlay(turn *engine.Turn) []*workflow.Revision {
	var revisions []*workflow.Revision
	for _, inputs := range turn.InPlay() {
		if revision := g.loadedRevision(inputs.Revision); !slices.Contains(revisions, revision) {
			revisions = append(revisions, revision)
		}
	}
	return revisions
}

func (g *gatherer) instance() events.Instance {
	if g.inc.state.Instance.UID != "" {
		return g.inc.state.Instance
	}
	return g.inc.instance
}

func (g *gatherer) describe() string {
	instance := g.instance()
	if instance.Namespace == "" {
		return instance.String()
	}
	return instance.String() + " in " + instance.Namespace
}

func (g *gatherer) warn(ctx context.Context, message string, args ...any) {
	g.logger.With("instance", g.describe()).WarnContext(ctx, message, args...)
}

func (g *gatherer) wakeAt(at time.Time) { g.wake = events.Earliest(g.wake, at) }

func (g *gatherer) wakeIn(pause time.Duration) { g.wakeAt(g.now().Add(pause)) }

// retryIn is for an error that must not keep the rest of the look from going on.
func (g *gatherer) retryIn(ctx context.Context, pause time.Duration, err error) {
	g.warn(ctx, "will try again", "error", err)
	g.wakeIn(pause)
}

// requeue asks for another look at this name.
func (g *gatherer) requeue(level priority) {
	g.locked(func() { g.enqueue(g.inc.id.Key, level) })
}

func (g *gatherer) lookUp(role events.Role, ref events.Ref) lookup {
	found := g.cache.lookUp(role, ref)
	found.by = g.inc.id.Incarnation
	return found
}
