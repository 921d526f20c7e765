package workers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

const (
	// maxRounds bounds the records of one look, after which other names get their turn.
	maxRounds = 32
	// endedMemory outlasts the echoes of an incarnation's last records.
	endedMemory = 30 * time.Second
)

// errAgain means that something which a round relied on has turned out to be out of date.
var errAgain = errors.New("look again")

// lookAt brings every incarnation of a name up to date, the oldest first, and sweeps up after them.
func (w *Worker) lookAt(ctx context.Context, key events.Key) (wake time.Time, err error) {
	if err := w.recallEarly(ctx, key); err != nil {
		return wake, fmt.Errorf("reading the histories of %s: %w", key, err)
	}
	err = w.recallOwners(ctx, key)
	incarnations, object, distrust := w.beginLook(key)
	defer w.endLook(key)
	ended := false
	for _, inc := range incarnations {
		l := &look{Worker: w, inc: inc, unblocked: ended, since: inc.state.Time, parsed: object}
		wasEnded := inc.state.Ended
		if lookErr := l.run(ctx, distrust); lookErr != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", l.describe(), lookErr))
			l.mayForget = false
		}
		if inc.state.Active() == nil && len(inc.state.Targets) == 0 {
			inc.memo = nil
		}
		ended = ended || inc.state.Ended && !wasEnded
		wake = events.Earliest(wake, events.Earliest(l.wake, l.forget()))
	}
	return wake, errors.Join(err, w.freeJobs(ctx, key, incarnations))
}

func (w *Worker) beginLook(key events.Key) (incarnations []*incarnation, object kube.Object, distrust bool) {
	var ref events.Ref
	var definitions []definition
	w.locked(func() {
		for _, held := range w.world.Of(events.RoleInstance, key) {
			ref, object.Raw, definitions = held.Ref, held.Object, w.governing(held.Ref)
		}
	})
	if object.Exists() {
		object, _ = kube.Parse(object.Raw)
	}
	w.locked(func() {
		for _, d := range definitions {
			if d.wants(object) {
				instance := d.instanceOf(ref, object.UID)
				w.track(instance.History()).instance = instance
			}
		}
		if n := w.names[key]; n != nil {
			incarnations, distrust = slices.Clone(n.incarnations), n.distrust
			n.looking, n.distrust = true, false
		}
	})
	return incarnations, object, distrust
}

func (w *Worker) endLook(key events.Key) {
	w.locked(func() {
		n := w.names[key]
		if n == nil {
			return
		}
		n.looking = false
		if len(n.incarnations) == 0 {
			delete(w.names, key)
		}
		if slices.ContainsFunc(n.incarnations, func(inc *incarnation) bool { return inc.heard > inc.sequence && !inc.stale }) {
			w.wake(key, fresh)
		}
	})
}

// look is one visit to one incarnation.
type look struct {
	*Worker
	inc  *incarnation
	wake time.Time
	// since is the time of the last record before the look.
	since time.Time
	// unblocked means that an earlier incarnation has just ended, so what waited for it should be tried.
	unblocked bool
	mayForget bool

	// object is the instance, or the zero object if it is gone or its name is another's. reread means that it came from the cluster.
	object kube.Object
	reread bool
	// parsed is the world's copy as it was last parsed, and self what was last made of the instance for expressions.
	parsed kube.Object
	self   selfInput
	// rewound means that the world is ahead of the cluster, which has been restored.
	rewound    bool
	definition definition
	// recorded is the revision of the history's newest inputs.
	recorded *workflow.Revision
	// definitionReread means that the definition came from the cluster.
	definitionReread bool
	// current means that, in this round, the state is known to be the history's newest.
	current bool
	// listChildren means that the inventory cannot be trusted, so the cluster is asked what bears the stamp.
	listChildren bool
	// live holds whole self and uses for status fields, when the inputs could be gathered.
	live map[string]any
}

func (l *look) instance() events.Instance {
	if l.inc.state.Instance.UID != "" {
		return l.inc.state.Instance
	}
	return l.inc.instance
}

func (l *look) describe() string {
	instance := l.instance()
	if instance.Namespace == "" {
		return instance.String()
	}
	return instance.String() + " in " + instance.Namespace
}

func (l *look) wakeIn(pause time.Duration) {
	l.wake = events.Earliest(l.wake, l.config.Now().Add(pause))
}

func (l *look) run(ctx context.Context, distrust bool) error {
	if distrust {
		l.inc.compared, l.inc.companion, l.inc.dependent = comparison{}, nil, dependentUntried
		if err := l.verifyHead(ctx); err != nil && !errors.Is(err, errAgain) {
			return err
		}
	}
	if err := l.checkGap(ctx); err != nil && !errors.Is(err, errAgain) {
		return err
	}
	for range maxRounds {
		l.wake, l.current = time.Time{}, false
		err := l.round(ctx)
		if errors.Is(err, events.ErrNotStored) {
			err = l.outliveRevision(ctx, err)
		}
		if !errors.Is(err, errAgain) {
			return err
		}
	}
	l.locked(func() { l.Worker.wake(l.inc.id.Key, bulk) })
	return nil
}

// round makes at most one record and tries what is due. It returns errAgain if that may have led to more.
func (l *look) round(ctx context.Context) error {
	inc := l.inc
	l.locked(func() { inc.stale = inc.stale || inc.heard > inc.sequence })
	if inc.stale {
		if err := l.reload(ctx); err != nil {
			return err
		}
		// What was read before the history may be older than its newest records.
		l.reread, l.definitionReread, l.rewound = false, false, false
	}
	if l.instance().UID == "" { // a history that was heard of has since been dropped
		l.mayForget = true
		return nil
	}
	if err := l.locate(ctx); err != nil {
		return err
	}
	if inc.state.Position == 0 && !l.definition.wants(l.object) {
		l.mayForget = true
		return nil
	}
	recorded, err := l.decide(ctx)
	if err != nil {
		return err
	}
	ctx = l.inRun(ctx)
	if err := l.secure(ctx); err != nil {
		return err
	}
	if err := l.checkStillDeleted(ctx); err != nil {
		return err
	}
	tried, err := l.tryCommands(ctx)
	switch {
	case err != nil:
		return err
	case tried || recorded && !inc.state.Ended && !l.atRest():
		return errAgain
	}
	if err := l.report(ctx); err != nil {
		return err
	}
	l.mayForget = inc.state.Ended
	return l.sweep(ctx)
}

// atRest is true when the record just made cannot have left anything for another round.
func (l *look) atRest() bool {
	state := l.inc.state
	return state.Active() == nil && state.Deletion == nil && !state.Incomplete && len(state.Behind) == 0 && len(state.Runs) == 1 && state.Converged
}

// decide gathers the facts, asks the engine, and appends the record if there is one.
func (l *look) decide(ctx context.Context) (recorded bool, err error) {
	inc := l.inc
	before := inc.state
	trace, stands := l.traceTurn(ctx)
	turn := engine.Begin(before, l.config.NewID(), l.config.Now(), trace)
	if inc.memo == nil {
		inc.memo = &engine.Memo{}
	}
	turn.Use(inc.memo)
	if err := l.gather(l.inRun(ctx), turn); err != nil {
		return false, err
	}
	outcome, err := turn.Decide(l.loadedRevision)
	if err != nil {
		return false, err
	}
	l.wake = events.Earliest(l.wake, outcome.Wake)
	if outcome.Record == nil {
		stands(nil)
		inc.results, inc.inherited = nil, false
		return false, nil
	}
	if err := l.checkInstance(ctx); err != nil {
		stands(nil)
		return false, err
	}
	settleTrace(outcome.Record, before)
	outcome.Record.Final = outcome.State.Ended && len(outcome.State.Doubted) == 0
	inc.claim(outcome.Record.Decisions)
	sequence, err := l.config.Log.Append(ctx, inc.id, inc.sequence, *outcome.Record)
	if err != nil {
		inc.stale = true
		if !errors.Is(err, events.ErrConflict) {
			return false, fmt.Errorf("appending to its history: %w", err)
		}
		if hook := l.config.Hooks.Conflicted; hook != nil {
			hook(turn.Instance)
		}
		return false, errAgain
	}
	l.locked(func() { inc.state, inc.sequence = outcome.State, sequence })
	inc.results, inc.inherited, l.current = nil, false, true
	stands(outcome.Record)
	if hook := l.config.Hooks.Recorded; hook != nil {
		hook(ctx, *outcome.Record, before, outcome.State)
	}
	l.announce(l.inRun(ctx), *outcome.Record, before)
	return true, l.compact(ctx)
}

// verifyHead comes before an effect that no append of this round has vouched for.
func (l *look) verifyHead(ctx context.Context) error {
	if l.current {
		return nil
	}
	var err error
	if l.current, err = l.unchanged(ctx); err != nil {
		return fmt.Errorf("reading its history: %w", err)
	}
	if !l.current {
		l.inc.stale = true
		return errAgain
	}
	return nil
}

// unchanged asks the log whether the history still ends where the look has it.
func (l *look) unchanged(ctx context.Context) (bool, error) {
	head, err := l.config.Log.Head(ctx, l.inc.id)
	return err == nil && head == l.inc.sequence, err
}

// forget drops an incarnation that has nothing left to do, or says when it will.
func (l *look) forget() (at time.Time) {
	inc := l.inc
	if !l.mayForget || len(inc.state.Doubted) > 0 {
		inc.forgetAt = time.Time{}
		return time.Time{}
	}
	now := l.config.Now()
	if inc.forgetAt.IsZero() {
		inc.forgetAt = now.Add(endedMemory)
	}
	l.locked(func() {
		if inc.heard <= inc.sequence && (inc.state.Position == 0 || !now.Before(inc.forgetAt)) {
			l.queries.forget(inc)
			l.untrack(inc)
		} else {
			at = inc.forgetAt
		}
	})
	return at
}
