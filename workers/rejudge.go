package workers

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/workers/internal/executor"
)

// Pods are not watched. Those that an object waits for are read after pauses that double between these.
const (
	firstPodPause   = time.Second
	longestPodPause = 30 * time.Second
)

// maxPodChecks bounds the objects that one round judges again, so that a large fleet's do not hold up its other work.
const maxPodChecks = 16

// podCheck is what was last read of the pods that an object waits for, and when to read them again.
type podCheck struct {
	// stamp is the entry's, and version the object's, at that time.
	stamp   int64
	version string
	// verdict is the zero value until the first read.
	verdict events.Verdict
	next    time.Time
	pause   time.Duration
}

// judge gives an object's verdict. It reads no pods for one that is ready within a second of a command.
func (l *look) judge(ctx context.Context, entry *engine.Entry, version string, fields map[string]any) (events.Verdict, error) {
	ref, now := entry.Object, l.config.Now()
	alone, awaited := executor.AwaitsPods(ref, fields)
	check := l.inc.podChecks[ref]
	if check == nil || check.stamp != entry.Stamp {
		check = &podCheck{stamp: entry.Stamp, next: now.Add(firstPodPause), pause: firstPodPause}
		if sight := entry.Sight; sight != nil && sight.Stamp == entry.Stamp && !sight.Verdict.Outdated {
			check.verdict, check.next = sight.Verdict, now
		}
	}
	learned := check.verdict.Cause != "" || check.verdict.Unstarted
	switch {
	case !awaited || !now.Before(check.next) || learned && version != check.version:
		verdict, err := l.executorFor(ref).Judge(ctx, ref, fields, l.userOf(entry))
		if err != nil && !awaited {
			return verdict, err
		}
		if err != nil { // the status alone still says that it is not ready
			l.config.Logger.DebugContext(ctx, "pods were not read", "instance", l.describe(), "object", ref.String(), "error", err)
			verdict = alone
		}
		check.verdict, check.version = withLostCause(verdict, check.verdict), version
		if !now.Before(check.next) {
			check.next, check.pause = now.Add(check.pause), min(2*check.pause, longestPodPause)
		}
	case !learned:
		check.verdict = alone
	}
	if !awaited && !check.verdict.Stopping() {
		delete(l.inc.podChecks, ref)
		return check.verdict, nil
	}
	if l.inc.podChecks == nil {
		l.inc.podChecks = map[events.Ref]*podCheck{}
	}
	l.inc.podChecks[ref] = check
	l.wake = events.Earliest(l.wake, check.next)
	return check.verdict, nil
}

// userOf is who reads an object's pods. An entry that was rebuilt from its stamp does not say who made it.
func (l *look) userOf(entry *engine.Entry) string {
	if revision := l.revision(); entry.Applied == nil && entry.As == "" && revision != nil {
		return revision.User
	}
	return entry.As
}

// withLostCause keeps what was known of a failed Job's pod, which its controller deletes at a deadline or after the last restart.
func withLostCause(verdict, earlier events.Verdict) events.Verdict {
	switch {
	case verdict.Cause != events.ReasonPodDeleted || earlier.Cause == "":
		return verdict
	case earlier.Stopping():
		verdict.Message = earlier.Message
	default:
		verdict.Message += "; before that, " + earlier.Message
	}
	verdict.Log = earlier.Log
	return verdict
}

// duePodChecks lists the objects to judge again although they have not changed, and asks to be woken for the rest.
func (l *look) duePodChecks(turn *engine.Turn) (due []events.Ref) {
	for ref, check := range l.inc.podChecks {
		switch entry := turn.Objects.Get(ref); {
		case entry == nil || entry.Gone || entry.Deleting || entry.Job.Over():
			delete(l.inc.podChecks, ref)
		case entry.Pending != 0 || !turn.Reachable(ref.Target):
		case entry.Health.Ready && entry.Sight != nil: // by its readyWhen, so the instance is at rest
		case l.config.Now().Before(check.next):
			l.wake = events.Earliest(l.wake, check.next)
		default:
			due = append(due, ref)
		}
	}
	if len(due) > maxPodChecks {
		slices.SortFunc(due, func(a, b events.Ref) int {
			return cmp.Or(l.inc.podChecks[a].next.Compare(l.inc.podChecks[b].next), a.Compare(b))
		})
		due = due[:maxPodChecks]
		l.wakeIn(firstPodPause)
	}
	return due
}
