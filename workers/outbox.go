package workers

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
)

const (
	// singleMessages is how many messages in a row may have one notice each. After them the pauses double, and notices share a message.
	singleMessages = 5
	// shortestMessagePause is the rate that Slack allows a webhook.
	shortestMessagePause, longestMessagePause = time.Second, 30 * time.Second
	// restAfterMessages is how long a receiver must be left alone for the count to start again.
	restAfterMessages = time.Minute
	noticesPerMessage = 500
)

// notify is a Workflow's receivers, and the text that they were loaded from.
type notify struct {
	text      json.RawMessage
	receivers []*workflow.Receiver
}

// loadNotify compiles the text only if it is new. Text that does not load, which only an edit of the status can bring, gives no receivers.
func (c *cache) loadNotify(name string, text json.RawMessage) (loaded notify) {
	c.locked(func() { loaded = c.definitions[name].notify })
	if string(loaded.text) == string(text) {
		return loaded
	}
	receivers, err := workflow.LoadReceivers(text)
	if err != nil {
		c.logger.Warn("status.notify cannot be read", "workflow", name, "error", err)
	}
	return notify{text, receivers}
}

func (n notify) receiver(id string) *workflow.Receiver {
	if i := slices.IndexFunc(n.receivers, func(r *workflow.Receiver) bool { return r.ID == id }); i >= 0 {
		return n.receivers[i]
	}
	return nil
}

// lacksRemoved reports whether a notice has yet to reach a receiver that has since been edited or removed.
func (n notify) lacksRemoved(notice events.Notice) bool {
	return slices.ContainsFunc(notice.To, func(id string) bool { return n.receiver(id) == nil && !slices.Contains(notice.SentTo, id) })
}

// owes reports whether a receiver is still to get a notice. A new one gets no earlier notice, unless it takes the place of one that lacked it.
func (n notify) owes(r *workflow.Receiver, notice events.Notice) bool {
	return r.Wants(notice.Type) && !slices.Contains(notice.SentTo, r.ID) && (slices.Contains(notice.To, r.ID) || n.lacksRemoved(notice))
}

// addressed gives a notice the receivers that have asked for its type.
func (n notify) addressed(notice events.Notice) events.Notice {
	for _, receiver := range n.receivers {
		if receiver.Wants(notice.Type) {
			notice.To = append(notice.To, receiver.ID)
		}
	}
	return notice
}

func (n notify) isOwed(notice events.Notice) bool {
	return slices.ContainsFunc(n.receivers, func(r *workflow.Receiver) bool { return n.owes(r, notice) })
}

// outbox is a worker's memory of the unsent notices of one Workflow's instances. The cache's lock guards it.
type outbox struct {
	// waiting goes by incarnation, and receivers by id.
	waiting   map[string]*waitingNotices
	receivers map[string]*receiverState
}

// waitingNotices are one incarnation's, as its history has them.
type waitingNotices struct {
	instance events.Instance
	// ofRollout means that they are a rollout's instead, whose Workflow stands as the instance.
	ofRollout bool
	unsent    []events.Notice
	// sent has what receivers have taken, which the history may not say yet, with the size of its message.
	sent map[delivery]int
}

type delivery struct{ notice, receiver string }

// receiverState is how sending to one receiver has gone.
type receiverState struct {
	next time.Time
	// messages counts those since its last rest, and failures the tries in a row that it did not take.
	messages, failures int
	// again is a message that it may have after all. That is sent again as it was, so that its id stays the same.
	again []projections.InstanceNotice
	// trouble is why it cannot be reached, and refusals why it does not take each type of notice.
	trouble  string
	refusals map[events.NoticeType]refusal
}

type refusal struct {
	at      time.Time
	message string
}

// outboxOf goes by a Workflow's original name. It needs the lock.
func (c *cache) outboxOf(workflow string) *outbox {
	if c.outboxes[workflow] == nil {
		c.outboxes[workflow] = &outbox{waiting: map[string]*waitingNotices{}, receivers: map[string]*receiverState{}}
	}
	return c.outboxes[workflow]
}

func (o *outbox) stateOf(receiver string) *receiverState {
	if o.receivers[receiver] == nil {
		o.receivers[receiver] = &receiverState{refusals: map[events.NoticeType]refusal{}}
	}
	return o.receivers[receiver]
}

// post brings the outbox up to date with a history, and has what is unsent go out.
func (c *cache) post(history waitingNotices) {
	instance, unsent := history.instance, history.unsent
	c.locked(func() {
		if len(unsent) == 0 {
			if box := c.outboxes[instance.Workflow]; box != nil {
				delete(box.waiting, instance.Incarnation())
			}
			return
		}
		box := c.outboxOf(instance.Workflow)
		waiting := cmp.Or(box.waiting[instance.Incarnation()], &waitingNotices{instance: instance, ofRollout: history.ofRollout, sent: map[delivery]int{}})
		box.waiting[instance.Incarnation()], waiting.unsent = waiting, unsent
		maps.DeleteFunc(waiting.sent, func(d delivery, _ int) bool {
			return !slices.ContainsFunc(unsent, func(notice events.Notice) bool { return notice.ID == d.notice })
		})
		for _, receiver := range c.definitionOf(instance.Workflow).notify.receivers {
			c.push(Task{kind: sendNotices, object: events.WorkflowRef(instance.Workflow), receiver: receiver.ID}, timed)
		}
	})
}

// wakeWaiting asks for a look at each instance of a Workflow that has unsent notices. It needs the lock.
func (c *cache) wakeWaiting(workflow string) {
	if box := c.outboxes[workflow]; box != nil {
		for _, incarnation := range slices.Sorted(maps.Keys(box.waiting)) {
			c.wakeFor(box.waiting[incarnation], bulk)
		}
	}
}

// wakeFor has a history hear what has become of its notices. It needs the lock.
func (c *cache) wakeFor(waiting *waitingNotices, level priority) {
	if waiting.ofRollout {
		c.askForTurnNow(waiting.instance.Name)
	} else {
		c.enqueue(waiting.instance.Key(), level)
	}
}

// due lists, in order, the notices that a receiver lacks.
func (w *waitingNotices) due(n notify, r *workflow.Receiver) (notices []projections.InstanceNotice) {
	for _, notice := range w.unsent {
		if n.owes(r, notice) && w.sent[delivery{notice.ID, r.ID}] == 0 {
			notices = append(notices, projections.InstanceNotice{Instance: w.instance, Notice: notice})
		}
	}
	return notices
}

// nextMessage gives the notices that go to a receiver next, which are all of one type. Each instance's go in the order in which they were raised.
func (o *outbox) nextMessage(n notify, r *workflow.Receiver) []projections.InstanceNotice {
	state := o.stateOf(r.ID)
	var first []projections.InstanceNotice
	for _, waiting := range o.waiting {
		due := waiting.due(n, r)
		for i := 0; i < len(due) && due[i].Type == due[0].Type; i++ {
			first = append(first, due[i])
		}
	}
	if len(first) == 0 {
		return nil
	}
	isStillDue := func(old projections.InstanceNotice) bool {
		return slices.ContainsFunc(first, func(notice projections.InstanceNotice) bool { return notice.ID == old.ID })
	}
	if slices.ContainsFunc(state.again, isStillDue) {
		return state.again
	}
	// A type that is refused goes last, or it would hold up the others.
	slices.SortStableFunc(first, func(a, b projections.InstanceNotice) int {
		return cmp.Or(state.refusals[a.Type].at.Compare(state.refusals[b.Type].at), a.Time.Compare(b.Time), strings.Compare(a.Instance.UID, b.Instance.UID))
	})
	if state.messages+len(first) <= singleMessages {
		return first[:1]
	}
	// A rollout's notice would be lost among those of its instances.
	chosen := first[0]
	same := slices.DeleteFunc(first, func(notice projections.InstanceNotice) bool {
		return notice.Type != chosen.Type || notice.Instance.Kind != chosen.Instance.Kind
	})
	return same[:min(len(same), noticesPerMessage)]
}

func doubledPause(times int) time.Duration {
	return min(shortestMessagePause<<min(max(times, 0), 10), longestMessagePause)
}

// delay says why the receiver does not take notices of a type. One failure is not worth a word.
func (s *receiverState) delay(notice events.NoticeType) string {
	if s.trouble != "" && s.failures > 1 {
		return s.trouble
	}
	return s.refusals[notice].message
}
