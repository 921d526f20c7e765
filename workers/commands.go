package workers

import (
	"context"
	"fmt"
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
	// retellPeriod bounds how often a delay is recorded again only because its wording changed.
	retellPeriod = time.Minute
	// longestRound is how long a round begins commands for. While many hang, the instance must still be reported on, and can be deleted.
	longestRound = 10 * time.Second
)

// try is a worker's memory of a pending command that it issued or took over.
// Tries that change nothing are not recorded, so a long wait leaves the history quiet.
type try struct {
	next    time.Time
	backOff backoff.BackOff
	// obstacle is the world's copy of the object at the last try. A change in it is worth another at once.
	obstacle *projections.Copy
}

// result is kept until a record holds it.
type result struct {
	id string
	events.CommandTried
}

// claim notes the commands that this worker is about to record as its own.
func (inc *incarnation) claim(decisions events.List) {
	for _, decision := range decisions {
		if issued, ok := decision.(events.CommandIssued); ok {
			inc.tryOf(issued.ID)
		}
	}
}

func (inc *incarnation) tryOf(id string) *try {
	if inc.tries == nil {
		inc.tries = map[string]*try{}
	}
	if inc.tries[id] == nil {
		inc.tries[id] = &try{}
	}
	return inc.tries[id]
}

// learnResults also doubts every command that another worker issued, before
// anything else is decided: that worker may be only paused, and yet to send it.
func (l *look) learnResults(turn *engine.Turn) {
	for _, pending := range turn.Commands() {
		if !pending.InDoubt && l.inc.tries[pending.ID] == nil {
			turn.Learn(events.CommandDoubted{Number: pending.Number})
		}
	}
	for _, tried := range l.inc.results {
		if pending := turn.Pending[tried.Number]; pending != nil && pending.ID == tried.id && l.isNews(pending, tried.Result) {
			turn.Learn(tried.CommandTried)
		}
	}
}

func (l *look) isNews(pending *engine.Pending, result events.Result) bool {
	last := pending.Delay
	switch {
	case result.Outcome != events.Delayed || last == nil || result.InDoubt && !pending.InDoubt:
		return true
	case (last.Holder == nil) != (result.Holder == nil) || last.Holder != nil && *last.Holder != *result.Holder:
		return true
	case last.Reason != result.Reason && (!alternates(last.Reason) || !alternates(result.Reason)):
		return true
	}
	return last.Message != result.Message && l.config.Now().Sub(l.inc.state.Time) > retellPeriod
}

// alternates is true of the answers that a slow handler which keeps failing gives by turns.
func alternates(reason events.Reason) bool {
	return reason == events.ReasonHandlerBusy || reason == events.ReasonHandlerRetry
}

// tryCommands tries those that are due, and reports whether another round should follow at once.
func (l *look) tryCommands(ctx context.Context) (bool, error) {
	inc, now := l.inc, l.config.Now()
	pending := map[string]bool{}
	due := slices.DeleteFunc(inc.state.Commands(), func(command *engine.Pending) bool {
		pending[command.ID] = true
		return !l.isDue(command, now)
	})
	if maps.DeleteFunc(inc.tries, func(id string, _ *try) bool { return !pending[id] }); len(inc.tries) == 0 {
		inc.tries = nil
	}
	if l.unblocked = false; len(due) == 0 {
		return false, nil
	}
	if err := l.verifyHead(ctx); err != nil {
		return false, err
	}
	reports := make([]executor.Report, len(due))
	// Those that a round had no time for go first in the next.
	slices.SortStableFunc(due, func(a, b *engine.Pending) int { return inc.tryOf(a.ID).next.Compare(inc.tryOf(b.ID).next) })
	deadline, whole := l.config.Now().Add(longestRound), true
	l.inParallel(due, func(i int) {
		if i > 0 && l.config.Now().After(deadline) {
			return
		}
		command := due[i].Command
		reports[i] = l.execute(ctx, command, func(ctx context.Context) (bool, error) { return l.stillPending(ctx, command) })
	})
	for i, command := range due {
		if reports[i].Result.Outcome == "" {
			whole = false
			l.wakeIn(0)
			continue
		}
		inc.results = append(inc.results, result{command.ID, events.CommandTried{Number: command.Number, Result: reports[i].Result}})
		if reports[i].Result.Outcome == events.Delayed {
			l.postpone(command, reports[i])
		}
	}
	return whole, nil
}

func (l *look) isDue(command *engine.Pending, now time.Time) bool {
	if command.Call == nil && !l.inc.state.Reachable(command.Object.Target) {
		return false
	}
	last := l.inc.tryOf(command.ID)
	if !now.Before(last.next) {
		return true
	}
	if delay := command.Delay; delay != nil && (delay.Holder != nil || delay.Reason == events.ReasonTerminating) {
		if l.unblocked || l.sight(events.RoleChild, command.Object).held != last.obstacle {
			return true
		}
	}
	l.wake = events.Earliest(l.wake, last.next)
	return false
}

func (l *look) postpone(command *engine.Pending, report executor.Report) {
	last := l.inc.tryOf(command.ID)
	if last.backOff == nil {
		last.backOff = newBackOff(longestPause)
	}
	pause := report.RetryAfter
	if report.Result.Reason == events.ReasonHandlerBusy {
		pause = busyPause
	} else if pause <= 0 {
		pause = last.backOff.NextBackOff()
	}
	last.next, last.obstacle = l.config.Now().Add(max(pause, firstPause)), l.sight(events.RoleChild, command.Object).held
}

// execute may run beside others of the same look, and changes nothing of it.
func (l *look) execute(ctx context.Context, command events.Command, confirm executor.Confirm) executor.Report {
	order, target := executor.Order{Instance: l.instance(), Command: command}, events.Local
	ctx, trace, tried := l.config.Tracer.Trying(ctx, l.inc.state, command)
	order.Instance.Version, order.Trace = l.instanceName().Version, trace
	sighting := l.sight(events.RoleChild, command.Object)
	if command.Call == nil {
		if target = command.Object.Target; sighting.held != nil {
			order.Live = sighting.held.Object
		}
	}
	report, refused := l.refuseAdoption(ctx, command)
	if !refused {
		report = l.config.Executor(target).Execute(ctx, order, confirm)
	}
	if object, err := kube.Parse(report.Object); report.Object != nil && err == nil {
		sighting.enter(object)
	} else if report.Result.Outcome == events.Deleted {
		sighting.enter(kube.Object{})
	}
	if report.Result.Reason == events.ReasonOwnedByOther && report.Result.Holder != nil {
		report.Result = l.identifyHolder(ctx, command, report.Result)
	}
	tried(report.Result)
	if hook := l.config.Hooks.Tried; hook != nil {
		hook(command, report.Result)
	}
	return report
}

// refuseAdoption keeps an instance that a restore of etcd has taken away from adopting the objects of the one
// that it has brought back. For an object that gets an owner reference, the executor sees to that.
func (l *look) refuseAdoption(ctx context.Context, command events.Command) (_ executor.Report, refused bool) {
	if command.Adopt == nil || command.Desired.Owned {
		return executor.Report{}, false
	}
	object, err := l.config.Cluster.Get(ctx, l.instanceName())
	result := events.Result{Outcome: events.Delayed, Reason: events.ReasonUnavailable}
	switch {
	case err != nil && !kube.Absent(err):
		result.Message = "reading the instance: " + err.Error()
	case object.UID != l.instance().UID:
		result.Message = command.Object.String() + " is not adopted, since the instance has gone"
	default:
		return executor.Report{}, false
	}
	return executor.Report{Result: result}, true
}

func (l *look) stillPending(ctx context.Context, command events.Command) (bool, error) {
	if unchanged, err := l.unchanged(ctx); unchanged || err != nil {
		return unchanged, err
	}
	history, err := l.load(ctx, l.inc.id)
	if err != nil {
		return false, err
	}
	pending := history.state.Pending[command.Number]
	return !history.broken && pending != nil && pending.ID == command.ID, nil
}

// identifyHolder tells apart an object that is on its way out, one that could be adopted, and one with a live owner.
func (l *look) identifyHolder(ctx context.Context, command events.Command, result events.Result) events.Result {
	if cycle, ok := l.refuseAncestor(ctx, result); ok {
		return cycle
	}
	holder, self := *result.Holder, l.instance()
	result.Holder = &holder
	var owner *engine.State
	if holder.Incarnation != "" {
		var err error
		if owner, err = l.find(ctx, holder.Instance, holder.Incarnation); err != nil {
			return events.Result{Outcome: events.Delayed, Reason: events.ReasonUnavailable, Message: "reading its owner's history: " + err.Error(), InDoubt: result.InDoubt}
		}
	}
	sameName := holder.Instance == l.inc.id.Key
	controlled := holder.ControllerUID != "" && holder.ControllerUID != self.UID
	var leaving bool
	switch {
	case holder.Incarnation == "":
		holder.Free = !controlled
	case owner == nil:
		leaving, holder.Free = sameName && controlled, sameName && holder.ControllerUID == ""
	case !owner.Ended && owner.Objects.Get(command.Object) != nil:
		leaving = owner.Deletion != nil || sameName && owner.Instance.UID != self.UID
		result.Message = fmt.Sprintf("it belongs to %s, of workflow %s", owner.Instance.Ref, owner.Instance.Workflow)
	default:
		swept := slices.Contains(owner.Doubted, holder.CommandID) && !l.escapesSweep(command.Object) && !owner.Kept(command.Object)
		collected := owner.Ended && holder.ControllerUID == owner.Instance.UID && !owner.Deletion.Detached
		leaving = swept || collected
		holder.Free = !leaving && (!controlled || holder.ControllerUID == owner.Instance.UID)
	}
	switch {
	case leaving:
		result.Reason, result.Message = events.ReasonPredecessor, "waiting for a deleted instance's object of this name to go"
	case holder.Free && holder.Incarnation != "":
		result.Message = "it was left by an earlier instance; " + adoptOrDelete(command)
	case holder.Free:
		result.Message = "it exists and is not this instance's; " + adoptOrDelete(command)
	}
	return result
}

func adoptOrDelete(command events.Command) string {
	if command.Run == 0 {
		return "take it over with `reckon adopt`, or delete it"
	}
	return fmt.Sprintf("take it over with `reckon adopt --run %d`, or delete it", command.Run)
}
