package workers

import (
	"github.com/reckon-dev/reckon/engine/rollout"
	"github.com/reckon-dev/reckon/events"
)

// Whichever worker makes a rollout's decision raises its notice. The one that owns the Workflow's bucket sends it.

func (t *rolloutTurn) raiseNotices(outcome rollout.Outcome) {
	if notify := t.definition.notify; len(notify.receivers) > 0 {
		for _, notice := range rollout.NoticesOf(t.state, outcome.State) {
			outcome.Raise(notify.addressed(notice))
		}
	}
}

// postNotices has the Workflow stand as the instance of its rollout's notices.
func (t *rolloutTurn) postNotices() {
	subject := events.Instance{Ref: events.WorkflowRef(t.name), UID: t.definition.uid, Workflow: t.definition.latest.Name}
	if t.posted != subject {
		t.withdrawNotices()
	}
	t.posted = subject
	t.worker.post(waitingNotices{instance: subject, ofRollout: true, unsent: t.state.Notices.Unsent})
}

// withdrawNotices is for a Workflow that has gone or been renamed. Its successor raises again what still holds.
func (t *rolloutTurn) withdrawNotices() { t.worker.post(waitingNotices{instance: t.posted}) }

// learnNotices tells the turn what has become of its unsent notices.
func (t *rolloutTurn) learnNotices(turn *rollout.Turn) {
	if len(turn.Notices.Unsent) == 0 {
		return
	}
	notify := t.definition.notify
	sent, delay := t.worker.readOutbox(notify, t.posted, turn.Notices.Unsent)
	for _, fact := range sent {
		turn.Learn(fact)
	}
	for _, notice := range turn.Notices.Unsent {
		if closed, isClosed := closing(notice, notify.isOwed(notice), len(turn.Notices.Unsent)); isClosed {
			turn.Learn(closed)
		}
	}
	recorded := turn.Notices.Delay
	mayReword := recorded == "" || t.worker.now().Sub(t.state.Time) > rewordPeriod
	if delay != "" && delay != recorded && mayReword && len(turn.Notices.Unsent) > 0 {
		turn.Learn(events.NoticesDelayed{Message: delay})
	}
}
