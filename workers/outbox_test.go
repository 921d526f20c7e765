package workers

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/workers/internal/executor"
)

// mailroom is a worker with only notices to send, and the receiver that they go to.
type mailroom struct {
	Executor
	worker *Worker
	now    time.Time
	answer func(body string) executor.Report
	// tried has the id of each message, and taken the body of each that was taken.
	tried, taken []string
}

func newMailroom(t *testing.T, notify string) *mailroom {
	m := &mailroom{now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
	m.worker = New(Config{Executor: func(string) Executor { return m }, Now: func() time.Time { return m.now }})
	m.define(t, notify)
	return m
}

func (m *mailroom) define(t *testing.T, text string) {
	loaded := m.worker.loadNotify("app", json.RawMessage(text))
	if len(loaded.receivers) == 0 {
		t.Fatalf("%s has no receivers", text)
	}
	m.worker.definitions["app"] = definition{latest: &workflow.Revision{Name: "app"}, notify: loaded}
}

func (m *mailroom) Execute(_ context.Context, order executor.Order, _ executor.Confirm) executor.Report {
	body, report := order.Command.HTTP.Body.String(), executor.Report{}
	m.tried = append(m.tried, order.Command.HTTP.Key)
	if m.answer != nil {
		report = m.answer(body)
	}
	if report.Result.Outcome == "" {
		report.Result.Outcome, m.taken = events.Returned, append(m.taken, body)
	}
	return report
}

func (m *mailroom) receiver() string { return m.worker.definitions["app"].notify.receivers[0].ID }

// raise gives an instance these notices and no others.
func (m *mailroom) raise(name, cause string, types ...events.NoticeType) {
	var unsent []events.Notice
	for i, kind := range types {
		unsent = append(unsent, events.Notice{ID: fmt.Sprint(name, "-", i), Type: kind, Time: m.now, Cause: cause, To: []string{m.receiver()}})
	}
	instance := events.Instance{Ref: events.Ref{Kind: "App", Namespace: "shop", Name: name}, UID: name, Workflow: "app"}
	m.worker.post(waitingNotices{instance: instance, unsent: unsent})
}

func (m *mailroom) pass(span time.Duration) {
	for end := m.now.Add(span); m.now.Before(end); m.now = m.now.Add(200 * time.Millisecond) {
		m.worker.sendNotices(context.Background(), "app", m.receiver())
	}
}

func (m *mailroom) want(t *testing.T, want string) {
	t.Helper()
	if got := strings.Join(m.taken, " | "); got != want {
		t.Errorf("the receiver got %s\nwant %s", got, want)
	}
}

const idsOnly = `[{"http": {"url": "https://a.example", "body": "${event.notices.map(n, n.id).join(' ')}"}}]`

func TestFiveHundredFailuresMakeAFewMessagesAndNoneIsLost(t *testing.T) {
	m := newMailroom(t, idsOnly)
	for i := range 500 {
		m.raise(fmt.Sprint("app", i), "", events.NoticeFailed)
		m.pass(200 * time.Millisecond)
	}
	m.pass(time.Minute)
	told, ids := map[string]bool{}, strings.Fields(strings.Join(m.taken, " "))
	for _, id := range ids {
		told[id] = true
	}
	if len(m.taken) > 12 || len(ids) != 500 || len(told) != 500 {
		t.Errorf("%d messages told of %d notices, of which %d differ", len(m.taken), len(ids), len(told))
	}
	m.pass(restAfterMessages)
	m.taken = nil
	m.raise("a", "", events.NoticeFailed)
	m.raise("b", "", events.NoticeFailed)
	m.pass(2 * time.Second)
	m.want(t, "a-0 | b-0")
}

func TestAMessageIsSentAgainAsItWasAndInOrder(t *testing.T) {
	m := newMailroom(t, idsOnly)
	m.answer = func(string) executor.Report {
		return executor.Report{Result: events.Result{Outcome: events.Delayed}, RetryAfter: 20 * time.Second}
	}
	m.raise("a", "", events.NoticeFailed, events.NoticeRecovered, events.NoticeFailed)
	m.pass(time.Second)
	for i := range 6 {
		m.raise(fmt.Sprint("b", i), "", events.NoticeDegraded)
	}
	m.pass(30 * time.Second)
	if got := strings.Join(m.tried, " "); got != "a-0 a-0" {
		t.Errorf("with a Retry-After of 20 s, it tried %s", got)
	}
	m.answer = nil
	m.pass(time.Minute)
	m.want(t, "a-0 | a-1 | a-2 | b0-0 b1-0 b2-0 b3-0 b4-0 b5-0")
}

func TestARefusedTypeDoesNotHoldUpTheOthers(t *testing.T) {
	m := newMailroom(t, `[{"http": {"url": "https://a.example", "body": "${event.type == 'Failed' ? string(1 / event.run) : event.id}"}}]`)
	m.raise("a", "", events.NoticeFailed)
	m.raise("b", "", events.NoticeApproval)
	m.pass(10 * time.Second)
	m.want(t, "b-0")
	if delay := m.worker.outboxOf("app").stateOf(m.receiver()).delay(events.NoticeFailed); !strings.Contains(delay, "division by zero") {
		t.Errorf("the delay is given as %q", delay)
	}
	m.define(t, idsOnly)
	m.pass(time.Second)
	if m.taken[1] != "a-0" {
		t.Errorf("the corrected receiver got %q", m.taken)
	}
}

func TestTextStaysTextInAChatMessage(t *testing.T) {
	const cause = "<!channel> @here <https://a.example|b> & me@example.com"
	m := newMailroom(t, `[{"http": {"url": "https://a.example", "body": {"text": "<#C1> ${event.message}"}}}]`)
	m.raise("a", cause, events.NoticeFailed)
	m.pass(time.Second)
	m.define(t, `[{"http": {"url": "https://a.example", "body": {"summary": "${event.message}"}}}]`)
	m.pass(time.Second)
	m.want(t, `{"text":"<#C1> &lt;!channel&gt; @`+"\u200b"+`here &lt;https://a.example|b&gt; &amp; me@example.com"} | {"summary":"`+cause+`"}`)
}

func TestANoticeIsDroppedOnlyWithAReason(t *testing.T) {
	m := newMailroom(t, idsOnly)
	for name, c := range map[string]struct {
		count int
		age   time.Duration
		ended bool
		to    string
		want  string
	}{
		"old":         {count: maxUnsent, age: 100 * unsentAfterEnd, to: m.receiver()},
		"too many":    {count: maxUnsent + 1, to: m.receiver(), want: "0: 32 newer notices wait to be sent"},
		"just gone":   {count: 1, age: time.Hour, ended: true, to: m.receiver()},
		"long gone":   {count: 1, age: unsentAfterEnd, ended: true, to: m.receiver(), want: "0: it could not be sent in a day, and the instance has gone"},
		"was edited":  {count: 1, to: "an earlier one"},
		"was removed": {count: 1, to: "an earlier one", want: "0: the Workflow no longer asks for it"},
	} {
		state := &engine.State{Instance: events.Instance{UID: "a", Workflow: "app"}, Ended: c.ended, StoredHealth: &engine.Health{}}
		for i := range c.count {
			notice := events.Notice{ID: fmt.Sprint(i), Type: events.NoticeFailed, Time: m.now.Add(-c.age), To: []string{c.to}}
			state.StoredHealth.Notices.Unsent = append(state.StoredHealth.Notices.Unsent, notice)
		}
		g := &gatherer{cache: m.worker.cache, inc: &incarnation{state: state}, definition: m.worker.definitions["app"], from: origins{workflow: fromServer}}
		if name == "was removed" {
			g.definition.notify = notify{}
		}
		turn := engine.Begin(state, "record", m.now, "")
		if err := g.learnNotices(t.Context(), turn); err != nil {
			t.Fatal(err)
		}
		outcome, err := turn.Decide(nil)
		got := ""
		for _, fact := range cmp.Or(outcome.Record, &events.Record{}).Facts {
			closed, _ := fact.(events.NoticeClosed)
			got += closed.ID + ": " + closed.Dropped
		}
		if err != nil || got != c.want {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, c.want)
		}
	}
}
