package workers

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/workers/internal/executor"
)

const (
	// busyPause is short, since a busy handler has already kept the request waiting.
	busyPause = 250 * time.Millisecond
	// longestRound is how long a round goes on starting commands. Even while many hang, the status must be written and a deletion seen.
	longestRound = 10 * time.Second
)

// retryState is a worker's memory of a pending command that it issued or took over.
// Tries that change nothing are not recorded, so a long wait adds nothing to the history.
type retryState struct {
	next    time.Time
	backOff backoff.BackOff
	// blocker is the world's copy of the object at the last try. If it changes, the command is due at once.
	blocker *projections.Copy
	// refused is when the wait for its CRD began, if it has.
	refused time.Time
}

// markOwn notes the commands that this worker is about to record, so that it does not take them for another's.
func (inc *incarnation) markOwn(decisions events.List) {
	for _, decision := range decisions {
		if issued, ok := decision.(events.CommandIssued); ok {
			inc.retryOf(issued.ID)
		}
	}
}

func (inc *incarnation) retryOf(id string) *retryState {
	if inc.retries == nil {
		inc.retries = map[string]*retryState{}
	}
	if inc.retries[id] == nil {
		inc.retries[id] = &retryState{}
	}
	return inc.retries[id]
}

// tryCommands tries those that are due, and reports whether another round should follow at once.
func (l *look) tryCommands(ctx context.Context) (bool, error) {
	inc, now, commands := l.inc, l.now(), l.inc.state.Commands()
	// A restore of etcd may have taken the deletion back, or the instance away, and the world may not show it yet.
	if l.from.instance == fromMemory && (inc.state.TearsDownData() || slices.ContainsFunc(commands, (*engine.Pending).Adopts)) {
		return false, resumeAt(readingInstance)
	}
	pending := map[string]bool{}
	due := slices.DeleteFunc(commands, func(command *engine.Pending) bool {
		pending[command.ID] = true
		isDue := l.awaitTry(command, now)
		return !isDue
	})
	maps.DeleteFunc(inc.retries, func(id string, _ *retryState) bool { return !pending[id] })
	if len(inc.retries) == 0 {
		inc.retries = nil
	}
	l.unblocked = false
	if len(due) == 0 {
		return false, nil
	}
	if err := l.verifyHead(ctx); err != nil {
		return false, err
	}
	results, pauses := make([]result, len(due)), make([]time.Duration, len(due))
	// Those that a round had no time for go first in the next.
	slices.SortStableFunc(due, func(a, b *engine.Pending) int { return inc.retryOf(a.ID).next.Compare(inc.retryOf(b.ID).next) })
	deadline, triedAll := l.now().Add(longestRound), true
	l.inParallel(due, func(i int) {
		if command := due[i].Command; i == 0 || !l.now().After(deadline) {
			results[i], pauses[i] = l.execute(ctx, command, func(ctx context.Context) (bool, error) { return l.stillPending(ctx, command) })
		}
	})
	for i, tried := range results {
		if inc.state.Deletion != nil || tried.Occupant != nil || due[i].Adopts() {
			l.from.instance = fromMemory // tries may take as long as a restore does
		}
		if tried.Outcome == "" {
			triedAll = false
			l.wakeIn(0)
			continue
		}
		tried.Result = l.allowForSchemaLag(due[i], tried.Result)
		inc.results = append(inc.results, tried)
		if tried.Outcome == events.Delayed {
			l.postpone(due[i], tried.Reason, pauses[i])
		}
	}
	return triedAll, nil
}

// inParallel calls do for each of the commands. Only those for the hub's API server count against the tenant's share.
func (l *look) inParallel(commands []*engine.Pending, do func(index int)) {
	switch {
	case l.config.Parallel != nil:
		l.config.Parallel(len(commands), do)
	case slices.ContainsFunc(commands, func(command *engine.Pending) bool { return command.Object.Target == events.Local }):
		l.worker.inParallel(&l.worker.requests, tenantOf(l.instance().Ref), len(commands), do)
	default:
		l.worker.inParallel(&shares{}, "", len(commands), do)
	}
}

// awaitTry reports whether a command is due. If it only has to wait, the look asks to be woken for it.
func (l *look) awaitTry(command *engine.Pending, now time.Time) bool {
	if !l.inc.state.Reachable(command.Target()) {
		return false
	}
	last := l.inc.retryOf(command.ID)
	if last.next.IsZero() {
		last.next = command.QuietUntil(now)
	}
	if !now.Before(last.next) {
		return true
	}
	if delay := command.Delay; delay != nil && (delay.Occupant != nil || delay.Reason == events.ReasonTerminating) {
		if l.unblocked || l.cachedCopy(events.RoleChild, command.Object) != last.blocker {
			return true
		}
	}
	l.wakeAt(last.next)
	return false
}

// postpone sets the time of a delayed command's next try. Pause is what the other side asked for, if anything.
func (l *look) postpone(command *engine.Pending, reason events.Reason, pause time.Duration) {
	last := l.inc.retryOf(command.ID)
	if last.backOff == nil {
		last.backOff = newBackOff()
	}
	if reason == events.ReasonHandlerBusy {
		pause = busyPause
	} else if pause <= 0 {
		pause = last.backOff.NextBackOff()
	}
	last.next, last.blocker = l.now().Add(max(pause, firstPause, command.Traits().LeastPause)), l.cachedCopy(events.RoleChild, command.Object)
}

// execute tries a command once. It may run beside others of the same look, so it changes none of the look's fields.
func (l *look) execute(ctx context.Context, command events.Command, confirm executor.Confirm) (_ result, retryAfter time.Duration) {
	order, target := executor.Order{Instance: l.instance(), Command: command}, command.Target()
	ctx, trace, endTrace := l.config.Tracer.Trying(ctx, l.inc.state, command)
	order.Instance.Version, order.Trace = l.instanceName().Version, trace
	if pending := l.inc.state.Pending[command.Number]; pending != nil && command.Traits().AtMostOnce {
		order.InDoubt = pending.InDoubt
	}
	lookup := l.lookUp(events.RoleChild, command.ReadsBack())
	if !command.Traits().Replies && lookup.cached != nil {
		order.Live = lookup.cached.Object
	}
	report, refused := l.attachArchive(ctx, &order)
	try := func() { report = l.config.Executor(target).Execute(ctx, order, confirm) }
	if command.Traits().CallsOut {
		l.callOut(try)
	} else if !refused {
		try()
	}
	if object, err := kube.Parse(report.Object); report.Object != nil && err == nil {
		lookup.update(object)
	} else if report.Result.Outcome == events.Deleted {
		lookup.update(kube.Object{})
	}
	tried := result{id: command.ID, CommandTried: events.CommandTried{Number: command.Number, Result: report.Result}}
	if tried.Reason == events.ReasonOwnedByOther && tried.Occupant != nil && !command.Traits().Replies {
		var err error
		if tried.occupant, err = l.readOccupant(ctx, command, *tried.Occupant); err != nil {
			tried.Result = events.Result{Outcome: events.Delayed, Reason: events.ReasonUnavailable, Message: err.Error(), InDoubt: tried.InDoubt}
		}
	}
	judged := l.inc.state.JudgeOccupant(command, tried.Result, tried.occupant)
	endTrace(judged)
	if hook := l.config.Hooks.Tried; hook != nil {
		hook(command, judged)
	}
	return tried, report.RetryAfter
}

func (l *look) stillPending(ctx context.Context, command events.Command) (bool, error) {
	if unchanged, err := l.unchanged(ctx); unchanged || err != nil {
		return unchanged, err
	}
	history, err := l.loadHistory(ctx, l.inc.id)
	if err != nil {
		return false, err
	}
	pending := history.state.Pending[command.Number]
	return !history.broken && pending != nil && pending.ID == command.ID, nil
}
