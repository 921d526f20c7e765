package workers

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reckon-dev/reckon/engine/rollout"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

const (
	// turnPause is the time between two turns of a rollout, for each instance. A turn costs
	// in proportion to the fleet, so this keeps their share of a worker's time the same at any size.
	turnPause = 25 * time.Microsecond
	// Between rollouts, turns only follow instances that come and go, and are further apart.
	restingFactor, shortestRestingPause = 8, 200 * time.Millisecond
)

// rolloutCache is a worker's memory of one Workflow's rollouts. Only the task
// for them touches it, apart from the first group, which changes under the cache's lock.
type rolloutCache struct {
	state *rollout.State
	// reports has those of the worker's own instances, by short id.
	reports map[string]*report
	// knownHead is the highest sequence that the log is known to have.
	knownHead uint64
	// isAsked means that a turn is on its way, and isUrgent that it should not wait for nextTurn.
	isAsked, isUrgent bool
	// resync asks the next turn to read the whole history again.
	resync bool

	id       events.HistoryID
	sequence uint64
	// isLoaded is false until the history has been read, and mayLag true if an append has since failed.
	isLoaded, mayLag bool
	// snapshot is the sequence of the last one, and snapshotPosition its position.
	snapshot         uint64
	snapshotPosition int64
	nextTurn         time.Time
	// nextList is when the cluster is asked about instances that the history has and the worker cannot find.
	nextList time.Time
	// nextWrite is when progress that is not yet in the status goes there.
	nextWrite time.Time
	// rereads means that the world's copy of the Workflow has turned out to be old.
	rereads bool
	// posted is what its notices are about in the outbox.
	posted events.Instance
}

// rolloutOf needs the lock.
func (c *cache) rolloutOf(workflow string) *rolloutCache {
	if c.rollouts[workflow] == nil {
		c.rollouts[workflow] = &rolloutCache{state: &rollout.State{}, reports: map[string]*report{}}
	}
	return c.rollouts[workflow]
}

// askForTurn needs the lock.
func (c *cache) askForTurn(workflow string) {
	if r := c.rolloutOf(workflow); !r.isAsked {
		r.isAsked = true
		c.push(Task{kind: tendRollout, object: events.WorkflowRef(workflow)}, urgent)
	}
}

// askForTurnNow is for what a person has done, or a turn has left to do. It needs the lock.
func (c *cache) askForTurnNow(workflow string) {
	r := c.rolloutOf(workflow)
	r.isAsked, r.isUrgent = false, true
	c.askForTurn(workflow)
}

// noteRolloutHead needs the lock.
func (c *cache) noteRolloutHead(id events.HistoryID, sequence uint64) {
	for workflow, d := range c.definitions {
		if r := c.rolloutOf(workflow); d.uid == id.Incarnation && sequence > r.knownHead {
			r.knownHead = sequence
			c.askForTurn(workflow)
		}
	}
}

// rolloutTurn is one visit to a Workflow's rollout history. Every worker reports its own instances there. The one
// that owns the Workflow's bucket also records the Workflow and its requests, and puts the decisions in its status.
type rolloutTurn struct {
	worker *Worker
	*rolloutCache
	name       string
	definition definition
	// object is the Workflow, for its owner only.
	object kube.Object
	wake   time.Time
}

func (t *rolloutTurn) wakeAt(at time.Time) { t.wake = events.Earliest(t.wake, at) }

func (t *rolloutTurn) again() { t.worker.locked(func() { t.worker.askForTurnNow(t.name) }) }

// tendRollout waits for the takeover, since only then does the worker hear of every append.
func (w *Worker) tendRollout(ctx context.Context, name string) (time.Time, error) {
	t, isDue := &rolloutTurn{worker: w, name: name}, false
	w.locked(func() {
		t.rolloutCache, t.definition = w.rolloutOf(name), w.definitions[name]
		switch {
		case !t.definition.exists() || t.definition.handingOver:
			delete(w.rollouts, name)
		case !w.takeover.done:
		case !t.isUrgent && w.now().Before(t.nextTurn):
			t.wake = t.nextTurn
		default:
			isDue, t.isAsked, t.isUrgent = true, false, false
		}
	})
	if !t.definition.exists() || t.definition.handingOver {
		t.withdrawNotices()
	}
	if !isDue {
		return t.wake, nil
	}
	err := t.run(ctx)
	pause := time.Duration(len(t.state.Instances)) * turnPause
	if t.state.Completed && t.definition.exists() && t.state.Revision == t.definition.latest.Hash {
		pause = max(restingFactor*pause, shortestRestingPause)
	}
	t.nextTurn = w.now().Add(pause)
	if errors.Is(err, events.ErrConflict) {
		t.again()
	} else if err != nil {
		return t.wake, fmt.Errorf("the rollout of %s: %w", events.WorkflowRef(name), err)
	}
	return t.wake, nil
}

func (t *rolloutTurn) run(ctx context.Context) error {
	w := t.worker
	isOwner := w.owns(events.WorkflowRef(t.name).Key())
	if err := t.catchUp(ctx); err != nil {
		return err
	}
	turn := rollout.Begin(t.state, w.newID(), w.now())
	if isOwner {
		isCurrent, err := t.learnWorkflow(ctx, turn)
		if err != nil || !isCurrent {
			return err
		}
	}
	if turn.Workflow.UID == "" { // the owner has yet to open the history
		return nil
	}
	if err := t.learnList(ctx, turn, isOwner); err != nil {
		return err
	}
	sent := t.learnReports(turn)
	if isOwner {
		t.learnRequests(ctx, turn)
		t.learnNotices(turn)
	}
	outcome, err := turn.Decide()
	if err != nil {
		return err
	}
	if outcome.Record != nil {
		t.raiseNotices(outcome)
		if err := t.record(ctx, outcome, sent); err != nil {
			return err
		}
	}
	if !isOwner {
		return nil
	}
	t.wakeAt(outcome.Wake)
	if err := t.publish(ctx); err != nil {
		return err
	}
	t.postNotices()
	return t.compact(ctx)
}

func (t *rolloutTurn) record(ctx context.Context, outcome rollout.Outcome, sent []*report) error {
	w, before := t.worker, t.state
	if err := t.append(ctx, *outcome.Record, outcome.State); err != nil {
		return err
	}
	now := w.now()
	w.locked(func() {
		for _, known := range sent {
			known.sent = now
		}
	})
	// Reports that were no news before may be now.
	if before.Revision != t.state.Revision || before.Completed != t.state.Completed {
		t.again()
	}
	return nil
}
