package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/workers/server"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

func mockServer(t *testing.T, answer http.HandlerFunc) (url string) {
	mock := httptest.NewServer(answer)
	t.Cleanup(mock.Close)
	return mock.URL
}

func (k widgets) awaitCount(what string, log *callLog, least int) {
	k.t.Helper()
	k.Eventually(what, func() error { return servertest.Equal("the count", min(len(log.all()), least), least) })
}

func TestARequestIsRepeatedWithItsKeyPollsQuietlyAndKeepsItsSecret(t *testing.T) {
	const token = "t0k/en+Zq8vX2mK9p"
	var keys, polls callLog
	var finished atomic.Bool
	url := mockServer(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			fmt.Fprintf(w, `{"done": %v, "poll": %d, "query": %q}`, finished.Load(), polls.add(r.URL.Path+" "+r.URL.Query().Get("token")), r.URL.RawQuery)
			return
		}
		if keys.add(r.Header.Get("Idempotency-Key")) == 1 {
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		}
		fmt.Fprintf(w, `{"id": "a/b", "echo": %q}`, r.Header.Get("Authorization"))
	})
	k := sharedWidgets(t, `
    status: {echo: "${outputs.deploy.start.body.echo}"}
  plans:
    - name: deploy
      steps:
        - {name: start, http: {url: "`+url+`/jobs", headers: {Authorization: "Bearer ${secretValue('api', 'token')}"}, body: {value: "${self.spec.value}"}}}
        - {name: poll, http: {url: "`+url+`/jobs/${outputs.deploy.start.body.id}?token=${secretValue('api', 'token')}", until: "${response.body.done}"}}`)
	w := k.create("w", "")
	w.awaitWaiting("start", events.ReasonMissingSecret)
	k.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: api}, stringData: {token: "` + token + `"}}`)
	w.awaitWaiting("poll", events.ReasonCondition)
	position := w.History().State.Position
	k.awaitCount("more polls", &polls, len(polls.all())+3)
	if now := w.History().State.Position; now != position {
		t.Errorf("polling took the history from record %d to %d", position, now)
	}
	finished.Store(true)
	w.AwaitReady()
	k.wantValue(w.Object, "status.echo", "Bearer [redacted]")
	if got := keys.all(); len(got) != 2 || got[0] != got[1] || got[0] == "" || polls.all()[0] != "/jobs/a/b "+token {
		t.Errorf("the keys were %q, and the first poll %q", got, polls.all()[0])
	}
	stored, _ := json.Marshal([]any{w.History().Records, w.Get().Object, k.Log()})
	if strings.Contains(string(stored), token[7:]) {
		t.Error("the token is in the history, the status or the log")
	}
}

func TestNoticesOutliveWorkersAndAreNeitherRepeatedNorAFlood(t *testing.T) {
	t.Parallel()
	var messages, notices callLog
	url := mockServer(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/hook" {
			http.NotFound(w, r)
			return
		}
		var event struct {
			Message string
			Notices []struct{ Type, Name string }
		}
		body, _ := io.ReadAll(r.Body)
		_ = json.Unmarshal(body, &event) // the test misses what it lacks
		messages.add(event.Message)
		for _, notice := range event.Notices {
			notices.add(notice.Type + " " + notice.Name)
		}
	})
	k := widgets{servertest.Isolated(t, devcluster.Options{}), t}
	first := k.Start()
	plans := `
  plans:
    - {name: deploy, steps: [{name: check, when: "${!self.spec.flag}", http: {url: "` + url + `/missing"}}]}
    - {name: upgrade, onChange: [revision], steps: [{name: ask, approve: {}}]}`
	k.define(plans)
	old := k.create("old", "")
	old.AwaitCondition("Stalled", "404")

	workflow := k.define(plans + `
  notify: [{http: {url: "${secretValue('chat', 'url')}"}}]`)
	workflow.AwaitField("status.observedGeneration", int64(2))
	workflow.AwaitCondition("Ready", "notify[0] can be sent no notice: Secret/chat in namespace reckon-system does not exist")
	w := k.create("w", "")
	w.AwaitCondition("Stalled", "a notice cannot be sent: notify[0]: request POST ${secretValue('chat', 'url')}: Secret/chat does not exist in namespace reckon-system")
	w.set(`"flag": true`)
	w.AwaitReady()
	w.Delete()
	w.AwaitGone()

	first.Kill()
	k.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: chat, namespace: ` + server.DefaultNamespace + `}, stringData: {url: "` + url + `/hook"}}`)
	second, third := k.Start(), k.Start()
	workflow.AwaitField("status.problems", nil)
	isSent := func(state *engine.State) bool { return len(state.Notices().Unsent) == 0 }
	w.awaitState("the notices of an instance that has gone to be sent", isSent)
	if got := messages.all()[0]; !strings.Contains(got, "failed at step check") || !strings.Contains(got, "404") || !strings.Contains(got, "next: reckon retry widget/w --run 1") {
		t.Errorf("the message is %q", got)
	}

	// The kill and the change of shares may each have repeated one.
	before, messagesBefore := len(notices.all()), len(messages.all())
	if got := strings.Join(notices.all(), ", "); !strings.HasPrefix(got, "Failed w") || !strings.HasSuffix(got, "Recovered w") || strings.Contains(got, "old") {
		t.Errorf("the receiver was told: %s", got)
	}
	const many = 40
	var failing []widget
	for i := range many {
		failing = append(failing, k.create(fmt.Sprint("w", i), ""))
	}
	k.awaitCount("every failure to be told", &notices, before+many)
	for _, each := range failing {
		each.awaitState("its notice to be recorded as sent", isSent)
	}
	if count := len(messages.all()) - messagesBefore; count > many/2 {
		t.Errorf("%d failures made %d messages", many, count)
	}

	second.Stop()
	third.Stop()
	k.Start()
	old.do(events.ActionRetry)
	k.awaitCount("a new failure to be told", &notices, before+many+1)
	old.awaitState("its notice to be recorded as sent", isSent)
	old.wantList("notices", notices.all()[before+many:], "Failed old")
	old.wantPlans("deploy")
}
