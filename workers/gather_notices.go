package workers

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/reckon-dev/reckon/engine"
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
	sent, delay := g.readOutbox(g.definition.notify, turn.Instance, turn.Notices().Unsent)
	for _, fact := range sent {
		turn.Learn(fact)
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

// readOutbox gives what receivers have taken of a history's unsent notices, and why one takes no more.
func (c *cache) readOutbox(notify notify, instance events.Instance, unsent []events.Notice) (sent []events.NoticeSent, delay string) {
	c.locked(func() {
		box := c.outboxOf(instance.Workflow)
		waiting := box.waiting[instance.Incarnation()]
		if waiting == nil {
			return
		}
		for _, receiver := range notify.receivers {
			if due := waiting.due(notify, receiver); len(due) > 0 {
				delay = cmp.Or(delay, box.stateOf(receiver.ID).delay(due[0].Type))
			}
			for _, notice := range unsent {
				if among := waiting.sent[delivery{notice.ID, receiver.ID}]; among > 0 && !slices.Contains(notice.SentTo, receiver.ID) {
					sent = append(sent, events.NoticeSent{ID: notice.ID, Receiver: receiver.ID, Among: among})
				}
			}
		}
	})
	return sent, delay
}

// closing ends a notice that no receiver is still to get, or that has too many behind it.
func closing(notice events.Notice, isOwed bool, unsent int) (closed events.NoticeClosed, isClosed bool) {
	closed.ID = notice.ID
	switch {
	case !isOwed && len(notice.SentTo) < len(notice.To):
		closed.Dropped = "the Workflow no longer asks for it"
	case isOwed && unsent > maxUnsent:
		closed.Dropped = fmt.Sprintf("%d newer notices wait to be sent", maxUnsent)
	}
	return closed, !isOwed || closed.Dropped != ""
}

func (g *gatherer) closeNotice(turn *engine.Turn, notice events.Notice) error {
	notify, expiry := g.definition.notify, notice.Time.Add(unsentAfterEnd)
	isOwed := !g.definition.exists() || notify.isOwed(notice)
	switch closed, isClosed := closing(notice, isOwed, len(turn.Notices().Unsent)); {
	case !isOwed && notify.lacksRemoved(notice) && g.from.workflow == fromMemory:
		return resumeAt(readingWorkflow) // the receiver may only be too new for this worker
	case isClosed:
		turn.Learn(closed)
	case turn.Ended && !g.now().Before(expiry):
		turn.Learn(events.NoticeClosed{ID: notice.ID, Dropped: "it could not be sent in a day, and the instance has gone"})
	case turn.Ended:
		g.wakeAt(expiry)
	}
	return nil
}
