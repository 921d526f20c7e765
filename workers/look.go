package workers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/projections"
)

const (
	// maxRounds bounds the records of one look, after which other names get their turn.
	maxRounds = 32
	// endedRetention keeps an ended incarnation in memory until the log has stopped reporting its last records.
	endedRetention = 30 * time.Second
)

// phase is one state of a look. A round goes from loading to reporting, and makes at most one record.
type phase int

const (
	// checking comes first, and asks whether the log still matches the state in memory.
	checking phase = iota
	// readingWorkflow and readingInstance come before a round that must not rest on the world's copies.
	readingWorkflow
	readingInstance
	loading
	deciding
	recording
	acting
	reporting
	finished
)

// resumeAt is the error of a round that relied on something out of date. It names the phase that brings that up to date.
type resumeAt phase

func (resumeAt) Error() string { return "what the look had read is out of date" }

func endsRound(err error) bool { return errors.As(err, new(resumeAt)) }

// look is one reconcile of one incarnation. It is a gatherer that can also write.
type look struct {
	*gatherer
	worker *Worker
	config *Config
	// since is the time of the last record before the look.
	since time.Time
	// resync means that the look is part of a resync, and so checks what it has cached.
	resync bool
	// unblocked means that an earlier incarnation has just ended, so the commands that waited for it are due.
	unblocked bool
	// mayForget means that the incarnation has ended, or never began.
	mayForget bool
	// isRecorded means that the history has all that the last round found.
	isRecorded bool
	// straysAtRead are those that were known before the look last read the Workflow and the instance for a sweep.
	straysAtRead []*projections.Copy
	ready        ready
}

// ready is all that a round has decided and has yet to write. The holds are taken first, then the record is appended.
type ready struct {
	holds missingHolds
	engine.Outcome
	// endTrace is called with the record once it is stored, or with nil if there will be none.
	endTrace func(*events.Record)
}

// lookAt reconciles every incarnation of a name, the oldest first.
func (w *Worker) lookAt(ctx context.Context, key events.Key) (wake time.Time, err error) {
	if err := w.loadEarly(ctx, key); err != nil {
		return wake, fmt.Errorf("reading the histories of %s: %w", key, err)
	}
	err = w.loadEndedOwners(ctx, key)
	incarnations, object, resync := w.beginLook(key)
	defer w.endLook(key)
	ended := false
	for _, inc := range incarnations {
		l := &look{
			gatherer: &gatherer{cache: w.cache, inc: inc, parsed: object},
			worker:   w, config: &w.config, since: inc.state.Time, resync: resync, unblocked: ended,
		}
		wasEnded := inc.state.Ended
		if lookErr := l.run(ctx); lookErr != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", l.describe(), lookErr))
			l.mayForget = false
		}
		if inc.state.Active() == nil && len(inc.state.Targets) == 0 {
			inc.engineCache = nil
		}
		ended = ended || inc.state.Ended && !wasEnded
		if l.isRecorded {
			l.reportToRollout()
		}
		l.forgetIfDone()
		wake = events.Earliest(wake, l.wake)
	}
	return wake, errors.Join(err, w.releaseDeletedJobs(ctx, key, incarnations))
}

// beginLook adds an incarnation for each Workflow that wants the object of this name, and lists them all.
func (w *Worker) beginLook(key events.Key) (incarnations []*incarnation, object kube.Object, resync bool) {
	var ref events.Ref
	var definitions []definition
	w.locked(func() {
		for _, cached := range w.world.Of(events.RoleInstance, key) {
			ref, object.Raw, definitions = cached.Ref, cached.Object, w.governing(cached.Ref)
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
			incarnations, resync = slices.Clone(n.incarnations), n.resync
			n.looking, n.resync = true, false
		}
	})
	return incarnations, object, resync
}

func (w *Worker) endLook(key events.Key) {
	w.locked(func() {
		w.wakeForUnexplained(key)
		n := w.names[key]
		if n == nil {
			return
		}
		n.looking = false
		if len(n.incarnations) == 0 {
			delete(w.names, key)
		}
		if slices.ContainsFunc(n.incarnations, func(inc *incarnation) bool { return inc.knownHead > inc.sequence && !inc.stale }) {
			w.enqueue(key, urgent)
		}
	})
}

func (l *look) run(ctx context.Context) error {
	for next, rounds := checking, 0; next != finished; {
		if next == loading {
			rounds++
		}
		if rounds > maxRounds {
			l.requeue(bulk)
			return nil
		}
		var err error
		next, err = l.do(ctx, next)
		if errors.Is(err, events.ErrNotStored) {
			err = l.recoverFromLostRevision(ctx, err)
		}
		if resume, ok := errors.AsType[resumeAt](err); ok {
			next = phase(resume)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// do carries out one phase, and gives the one that follows if it succeeds.
func (l *look) do(ctx context.Context, current phase) (phase, error) {
	switch current {
	case checking:
		return loading, l.checkHistory(ctx)
	case readingWorkflow:
		return readingInstance, l.rereadWorkflow(ctx)
	case readingInstance:
		return loading, l.rereadInstance(ctx)
	case loading:
		return l.load(ctx)
	case deciding:
		return recording, l.decide(ctx)
	case recording:
		err := l.record(ctx)
		l.isRecorded = err == nil
		if l.isRecorded {
			l.post(waitingNotices{instance: l.inc.state.Instance, unsent: l.inc.state.Notices().Unsent})
		}
		return acting, err
	case acting:
		return l.act(l.inRun(ctx))
	default:
		return finished, l.report(l.inRun(ctx))
	}
}

// load begins a round with the newest history, instance and Workflow that the worker knows of.
func (l *look) load(ctx context.Context) (phase, error) {
	inc := l.inc
	l.wake, l.from.head, l.isRecorded = time.Time{}, fromMemory, false
	l.locked(func() { inc.stale = inc.stale || inc.knownHead > inc.sequence })
	if inc.stale {
		if err := l.reload(ctx); err != nil {
			return finished, err
		}
		// What was read before the history may be older than its newest records.
		l.from.instance, l.from.workflow = fromMemory, fromMemory
	}
	if l.instance().UID == "" { // the log reported a history, which has since been deleted
		l.mayForget = true
		return finished, nil
	}
	if err := l.locate(ctx); err != nil {
		return finished, err
	}
	if err := l.chooseRevision(ctx); err != nil {
		return finished, err
	}
	mayBegin := l.definition.hasFinalizerOn(l.object) || l.object.Exists() && !l.object.Terminating() && l.isSelected()
	if inc.state.Position == 0 && !mayBegin {
		l.mayForget, l.isRecorded = true, true
		return finished, nil
	}
	return deciding, nil
}

// decide gathers the facts and asks the engine. It writes nothing.
func (l *look) decide(ctx context.Context) error {
	trace, endTrace := l.traceTurn(ctx)
	turn := engine.Begin(l.inc.state, l.newID(), l.now(), trace)
	if l.inc.engineCache == nil {
		l.inc.engineCache = &engine.Cache{}
	}
	turn.Use(l.inc.engineCache)
	holds, err := l.gather(l.inRun(ctx), turn)
	if err != nil {
		return err
	}
	outcome, err := turn.Decide(l.loadedRevision)
	l.ready = ready{holds, outcome, endTrace}
	l.wakeAt(outcome.Wake)
	l.raiseNotices()
	return err
}

// act tries the commands that are due. Another round follows if that, or the record, may lead to more decisions.
func (l *look) act(ctx context.Context) (phase, error) {
	if err := l.watchChartKinds(ctx); err != nil {
		l.retryIn(ctx, pollPeriod, err)
	}
	if err := l.prepareForCommands(ctx); err != nil {
		return finished, err
	}
	tried, err := l.tryCommands(ctx)
	if tried || l.ready.Record != nil && (!l.inc.state.Ended && !l.atRest() || l.selectedAgain()) {
		return loading, err
	}
	return reporting, err
}

// selectedAgain is true when a teardown has ended and its object is the workflow's again. No observation may follow to tell of that.
func (l *look) selectedAgain() bool {
	return l.inc.state.Ended && l.object.Exists() && !l.object.Terminating() && l.revision() != nil && l.isSelected()
}

// atRest is true of an instance whose only run has converged. Its last record cannot have left anything for another round.
func (l *look) atRest() bool {
	state := l.inc.state
	return state.Active() == nil && state.Deletion == nil && !state.HistoryLost && len(state.Behind) == 0 && len(state.Runs) == 1 && state.Converged
}

// report ends a look that has nothing more to decide: it brings the instance up to date with its history, and sweeps.
func (l *look) report(ctx context.Context) error {
	if l.inc.state.Ended {
		if err := cmp.Or(l.removeCheckpointConfigMap(ctx), l.removeDependent(ctx)); err != nil {
			return err
		}
	}
	if l.object.Exists() {
		if err := l.reportProgress(ctx); err != nil {
			return err
		}
		if err := l.cleanUpMetadata(ctx); err != nil {
			return err
		}
	}
	l.mayForget = l.inc.state.Ended
	if err := l.sweep(ctx); err != nil {
		return err
	}
	return l.updateOwnerReferences(ctx)
}

// forgetIfDone drops from memory an incarnation that has nothing left to do, or asks for a look when it can be dropped.
func (l *look) forgetIfDone() {
	inc, now := l.inc, l.now()
	if !l.mayForget || len(inc.state.Doubted) > 0 || len(inc.state.Notices().Unsent) > 0 || l.isCandidate() {
		inc.forgetAt = time.Time{}
		return
	}
	inc.forgetAt = cmp.Or(inc.forgetAt, now.Add(endedRetention))
	l.locked(func() {
		if inc.knownHead <= inc.sequence && (inc.state.Position == 0 || !now.Before(inc.forgetAt)) {
			l.queries.unsubscribe(inc, everyQuery)
			l.untrack(inc)
		} else {
			l.wakeAt(inc.forgetAt)
		}
	})
}
