package server

import (
	"context"
	"encoding/json"
	"maps"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
	"github.com/reckon-dev/reckon/workers"
	"github.com/reckon-dev/reckon/workers/internal/executor"
)

const (
	// execGracePeriod is how long a stop waits for commands in pods. It leaves room in the 30 s that Kubernetes gives a pod.
	execGracePeriod = 20 * time.Second
	// longestExecPoll bounds the time between two tries of a command that runs.
	longestExecPoll = 2 * time.Second
	// execAnswerTimeout is how long the other members have to say that one of them runs a command.
	execAnswerTimeout = 5 * time.Second
	// execAbandonedAfter is the silence after which nobody is taken to want a command's outcome.
	execAbandonedAfter = 3 * longestExecPoll
)

// sharedExecs lets a command in a pod outlast a change of its instance's worker. Only the
// process that has the connection can learn the outcome, so the new worker asks it.
type sharedExecs struct {
	*kubeclient.Execs
	session *session

	mu sync.Mutex
	// running has, by id, this process's commands whose outcome is still to be reported.
	running map[string]execTries
}

type execTries struct{ first, last time.Time }

func newSharedExecs(s *session) *sharedExecs {
	return &sharedExecs{Execs: kubeclient.NewExecs(s.cluster), session: s, running: map[string]execTries{}}
}

func (e *sharedExecs) subject() string { return e.session.store.Prefix() + ".lease.exec" }

// serve answers the other members until ctx ends. A report is scrubbed, so no Secret travels.
func (e *sharedExecs) serve(ctx context.Context) error {
	local := &executor.Executor{Cluster: e.session.cluster, Redactor: e.session.redactor, Execs: e.Execs}
	subscription, err := e.session.config.NATS.Subscribe(e.subject(), func(question *nats.Msg) {
		var order executor.Order
		if json.Unmarshal(question.Data, &order) != nil || !order.InDoubt || !order.Command.Traits().AtMostOnce {
			return
		}
		if _, known := e.State(ctx, order.Command.ID); known {
			_ = question.Respond(kube.Encode(e.try(ctx, local, order, nil))) // A command that is in doubt is never started, so nothing is confirmed.
		}
	})
	if err != nil {
		return err
	}
	<-ctx.Done()
	_ = subscription.Unsubscribe()
	return nil
}

// ask reports false unless another member has the command.
func (e *sharedExecs) ask(ctx context.Context, order executor.Order) (report executor.Report, answered bool) {
	_, isOwn := e.State(ctx, order.Command.ID)
	if view := e.session.sources.members(); isOwn || view == nil || len(view.Members) == 1 {
		return report, false
	}
	ctx, cancel := context.WithTimeout(ctx, execAnswerTimeout)
	defer cancel()
	answer, err := e.session.config.NATS.RequestWithContext(ctx, e.subject(), kube.Encode(order))
	answered = err == nil && json.Unmarshal(answer.Data, &report) == nil
	return report, answered
}

// try carries out an order in this process, and notes whether its command still runs.
func (e *sharedExecs) try(ctx context.Context, local workers.Executor, order executor.Order, confirm executor.Confirm) executor.Report {
	id, now := order.Command.ID, time.Now()
	e.mu.Lock()
	maps.DeleteFunc(e.running, func(_ string, tries execTries) bool { return tries.isAbandoned() })
	tries := execTries{first: events.Earliest(e.running[id].first, now), last: now}
	e.running[id] = tries
	e.mu.Unlock()

	report := local.Execute(ctx, order, confirm)
	if report.Result.Reason == events.ReasonExecRunning {
		report.RetryAfter = min(time.Since(tries.first)/4, longestExecPoll)
		return report
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.running, id)
	return report
}

func (t execTries) isAbandoned() bool { return time.Since(t.last) > execAbandonedAfter }

func (e *sharedExecs) anyRunning() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, tries := range e.running {
		if !tries.isAbandoned() {
			return true
		}
	}
	return false
}

// await puts off a stop while commands run, since their outcomes would be lost.
func (e *sharedExecs) await(ctx context.Context) {
	if !e.anyRunning() {
		return
	}
	e.session.config.Logger.InfoContext(ctx, "waiting for commands in pods before stopping", "limit", execGracePeriod)
	ctx, cancel := context.WithTimeout(ctx, execGracePeriod)
	defer cancel()
	// One quiet moment may only be the gap between two steps.
	for quiet, ticks := 0, time.Tick(100*time.Millisecond); quiet < 3 && e.session.config.NATS.IsConnected(); quiet++ {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		if e.anyRunning() {
			quiet = 0
		}
	}
}

// execSharingExecutor gives the commands that run at most once to [sharedExecs].
type execSharingExecutor struct {
	workers.Executor
	execs *sharedExecs
}

func (e execSharingExecutor) Execute(ctx context.Context, order executor.Order, confirm executor.Confirm) executor.Report {
	if !order.Command.Traits().AtMostOnce {
		return e.Executor.Execute(ctx, order, confirm)
	}
	if order.InDoubt {
		report, answered := e.execs.ask(ctx, order)
		if answered {
			return report
		}
	}
	return e.execs.try(ctx, e.Executor, order, confirm)
}
