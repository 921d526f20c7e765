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

// maxPodChecks bounds the objects that one round judges again, so that a large fleet's do not delay its other work.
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

// readiness gives an object's verdict. It reads no pods for one that is ready within a second of a command.
func (g *gatherer) readiness(ctx context.Context, entry *engine.Entry, version string, fields map[string]any) (events.Verdict, error) {
	ref, now := entry.Object, g.now()
	withoutPods, awaited := executor.AwaitsPods(ref, fields)
	check := g.inc.podChecks[ref]
	if check == nil || check.stamp != entry.Stamp {
		check = &podCheck{stamp: entry.Stamp, next: now.Add(firstPodPause), pause: firstPodPause}
		if live := entry.Live; live != nil && live.Stamp == entry.Stamp && !live.Verdict.Outdated {
			check.verdict, check.next = live.Verdict, now
		}
	}
	learned := check.verdict.Cause != "" || check.verdict.Unstarted
	switch {
	case !awaited || !now.Before(check.next) || learned && version != check.version:
		verdict, err := g.readerFor(ref).Judge(ctx, ref, fields, g.userOf(entry))
		if err != nil && !awaited {
			return verdict, err
		}
		if err != nil { // the status alone still says that it is not ready
			g.logger.DebugContext(ctx, "pods were not read", "instance", g.describe(), "object", ref.String(), "error", err)
			verdict = withoutPods
		}
		check.verdict, check.version = withLostCause(verdict, check.verdict), version
		if !now.Before(check.next) {
			check.next, check.pause = now.Add(check.pause), min(2*check.pause, longestPodPause)
		}
	case !learned:
		check.verdict = withoutPods
	}
	if !awaited && !check.verdict.Stopping() {
		delete(g.inc.podChecks, ref)
		return check.verdict, nil
	}
	if g.inc.podChecks == nil {
		g.inc.podChecks = map[events.Ref]*podCheck{}
	}
	g.inc.podChecks[ref] = check
	g.wakeAt(check.next)
	return check.verdict, nil
}

// userOf gives the user to impersonate in reading an object's pods. An entry that was rebuilt from its stamp has none of its own.
func (g *gatherer) userOf(entry *engine.Entry) string {
	if revision := g.revision(); entry.Applied == nil && entry.As == "" && revision != nil {
		return revision.User
	}
	return entry.As
}

// withLostCause keeps what was known of a failed Job's pod. The Job controller deletes that pod at a deadline or after the last restart.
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
func (g *gatherer) duePodChecks(turn *engine.Turn) (due []events.Ref) {
	for ref, check := range g.inc.podChecks {
		switch entry := turn.Objects.Get(ref); {
		case entry == nil || entry.Gone || entry.Deleting || entry.Job.Over():
			delete(g.inc.podChecks, ref)
		case entry.Pending != 0 || !turn.Reachable(ref.Target):
		case entry.Health.Ready && entry.Live != nil: // its readyWhen says that it is ready, so its pods do not matter
		case g.now().Before(check.next):
			g.wakeAt(check.next)
		default:
			due = append(due, ref)
		}
	}
	if len(due) > maxPodChecks {
		slices.SortFunc(due, func(a, b events.Ref) int {
			return cmp.Or(g.inc.podChecks[a].next.Compare(g.inc.podChecks[b].next), a.Compare(b))
		})
		due = due[:maxPodChecks]
		g.wakeIn(firstPodPause)
	}
	return due
}
