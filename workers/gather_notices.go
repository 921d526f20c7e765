package workers

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

const (
	// maxUnsent bounds an instance's state while a receiver is down.
	maxUnsent = 32
	// unsentAfterEnd is how long a notice is tried for if its instance has gone.
	unsentAfterEnd = 24 * time.Hour
)

// learnNotices tells the turn what has become of its unsent notices.
func (g *gatherer) learnNotices(_ context.Context, turn *engine.Turn) error {
	if len(turn.Notices().Unsent) == 0 {
		return nil
	}
	sent, delay := g.readOutbox()
	for _, notice := range turn.Notices().Unsent {
		for _, receiver := range g.definition.notify.receivers {
			if among := sent[delivery{notice.ID, receiver.ID}]; among > 0 && !slices.Contains(notice.SentTo, receiver.ID) {
				turn.Learn(events.NoticeSent{ID: notice.ID, Receiver: receiver.ID, Among: among})
			}
		}
	}
	for _, notice := range turn.Notices().Unsent {
		if err := g.closeNotice(turn, notice); err != nil {
			return err
		}
	}
	recorded := turn.Notices().Delay
	mayReword := recorded == "" || g.now().Sub(g.inc.state.Time) > rewordPeriod
	switch {
	case delay == "" || delay == recorded || len(turn.Notices().Unsent) == 0:
	case mayReword:
		turn.Learn(events.NoticesDelayed{Message: delay})
	default:
		g.wakeIn(rewordPeriod + time.Second)
	}
	return nil
}

// readOutbox gives what receivers have taken of the instance's notices, and why one takes no more.
func (g *gatherer) readOutbox() (sent map[delivery]int, delay string) {
	notify := g.definition.notify
	g.locked(func() {
		box := g.outboxOf(g.instance().Workflow)
		waiting := box.waiting[g.inc.id.Incarnation]
		if waiting == nil {
			return
		}
		sent = maps.Clone(waiting.sent)
		for _, receiver := range notify.receivers {
			if due := waiting.due(notify, receiver); len(due) > 0 {
				delay = cmp.Or(delay, box.stateOf(receiver.ID).delay(due[0].Type))
			}
		}
	})
	return sent, delay
}

func (g *gatherer) closeNotice(turn *engine.Turn, notice events.Notice) error {
	notify, expiry := g.definition.notify, notice.Time.Add(unsentAfterEnd)
	isOwed := !g.definition.exists() || slices.ContainsFunc(notify.receivers, func(r *workflow.Receiver) bool { return notify.owes(r, notice) })
	closed := events.NoticeClosed{ID: notice.ID}
	switch {
	case !isOwed && notify.lacksRemoved(notice) && g.from.workflow == fromMemory:
		return resumeAt(readingWorkflow) // the receiver may only be too new for this worker
	case !isOwed && len(notice.SentTo) < len(notice.To):
		closed.Dropped = "the Workflow no longer asks for it"
	case !isOwed:
	case len(turn.Notices().Unsent) > maxUnsent:
		closed.Dropped = fmt.Sprintf("%d newer notices wait to be sent", maxUnsent)
	case turn.Ended && !g.now().Before(expiry):
		closed.Dropped = "it could not be sent in a day, and the instance has gone"
	case turn.Ended:
		g.wakeAt(expiry)
		return nil
	default:
		return nil
	}
	turn.Learn(closed)
	return nil
}
