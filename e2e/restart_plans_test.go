package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/workers/handler"
	"github.com/reckon-dev/reckon/workers/server"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

func TestAJobRunsOnceWhereverItsWorkerDies(t *testing.T) {
	t.Parallel()
	k := widgets{servertest.Isolated(t, devcluster.Options{}), t}
	server := k.Start()
	k.define(`
    status: {rows: "${outputs.deploy.seed.rows}"}
  plans:
    - {name: deploy, steps: [{name: seed, job: {ttlSecondsAfterFinished: 0, backoffLimit: 0, template: $POD}}]}`)
	create := clustertest.Match{Verb: "apply", Resource: "jobs", Times: 1}

	t.Log("between creating the Job and recording that")
	held := k.Proxy.Hold(create)
	w := k.create("unrecorded", "")
	held.Wait(t, 1)
	server.Kill()
	held.Release()
	k.wantValue(w.job("seed"), "spec.suspend", "true")
	server = k.Start()
	w.AwaitReady()
	w.wantJobs("seed")

	t.Log("with its create delayed until the Job has run and gone")
	held = k.Proxy.Hold(create)
	w = k.create("delayed", "")
	held.Wait(t, 1)
	server.Kill()
	server = k.Start()
	w.AwaitReady()
	w.job("seed").AwaitGone()
	if late := held.Release(); late[0].Status != 201 {
		t.Errorf("the delayed create was answered %d, so it tested nothing", late[0].Status)
	}
	w.job("seed").AwaitGone()
	w.wantJobs("seed")

	t.Log("while the Job finishes, passes its TTL and is deleted")
	release := k.pods("unseen", devcluster.Behavior{Hold: true})
	w = k.create("unseen", "")
	w.awaitWaiting("seed", events.ReasonJobRunning)
	server.Stop()
	release()
	w.job("seed").Await(clustertest.Condition("Complete", "True"))
	w.job("seed").Delete()
	k.Start()
	w.AwaitReady()
	w.job("seed").AwaitGone()
	w.wantJobs("seed")
}

func TestTimersSurviveARestartAndMissedTicksCollapse(t *testing.T) {
	t.Parallel()
	k := widgets{servertest.Isolated(t, devcluster.Options{}), t}
	startAt := func(hour int) *servertest.Server {
		ahead := time.Until(time.Date(time.Now().Year()+2, time.June, 1, hour, 0, 0, 0, time.UTC))
		return k.Start(func(config *server.Config) { config.Worker.Now = func() time.Time { return time.Now().Add(ahead) } })
	}
	server := startAt(0)
	k.define(`
  plans:
    - {name: backup, schedule: "${self.spec.flag ? self.spec.value : ''}", timeZone: Asia/Tokyo, steps: [{name: dump, job: $JOB()}]}
    - {name: rest, steps: [{name: nap, sleep: 24h}]}
    - {name: watch, steps: [{name: gate, wait: "${self.spec.flag}", timeout: 24h}]}`)
	nightly, sleeper, waiter := k.ready("nightly", `flag: true, value: "0 3 * * *"`), k.ready("sleeper", ""), k.ready("waiter", "")
	if next := nightly.History().State.Schedules["backup"].Next; next.Hour() != 18 {
		t.Errorf("03:00 in Tokyo was taken for %s", next)
	}
	sleeper.run("rest")
	waiter.run("watch")
	server.Stop()

	server = startAt(17)
	sleeper.awaitWaiting("nap", events.ReasonSleeping)
	waiter.awaitWaiting("gate", events.ReasonCondition)
	nightly.wantPlans("deploy")
	server.Stop()

	startAt(5 * 24)
	sleeper.awaitRun(2, engine.Succeeded)
	waiter.awaitRun(2, engine.Failed)
	nightly.awaitRun(2, engine.Succeeded)
	nightly.set(`"value": "soon"`)
	if failures := nightly.awaitRun(3, engine.Succeeded).Summary.Failures; !strings.Contains(fmt.Sprint(failures), "not a cron schedule") {
		t.Errorf("a bad schedule gave the failures %+v", failures)
	}
	nightly.wantPlans("deploy, backup, deploy")
	nightly.set(`"value": "@every 1s"`)
	k.Eventually("two ticks", func() error { return servertest.Equal("three backups", len(nightly.jobs()) >= 3, true) })
	nightly.set(`"flag": false`)
	nightly.awaitState("the timer to go", func(state *engine.State) bool { return len(state.Schedules) == 0 })
}

func TestLosingJetStreamRepeatsNoOnceStepAndDeletesNothing(t *testing.T) {
	t.Parallel()
	k := widgets{servertest.Isolated(t, devcluster.Options{}), t}
	server := k.Start()
	k.define(`
  resources:
    - {id: config, template: $MAP(config)}
    - {id: extra, when: "${self.spec.flag}", template: $MAP(extra)}
  plans:
    - name: deploy
      steps: [{name: seed, once: true, job: $JOB()}]
    - name: upgrade
      onChange: [spec.value]
      steps:
        - {name: confirm, approve: {message: "${previous.spec.value} to ${self.spec.value}"}}
        - {name: migrate, once: true, job: $JOB()}`)
	for _, loss := range []struct {
		name          string
		wiped, unseen bool
	}{{"wipeddown", true, true}, {"restoreddown", false, true}, {"wipedup", true, false}, {"restoredup", false, false}} {
		t.Log(loss.name)
		upgraded, asking := k.ready(loss.name+"1", ""), k.ready(loss.name+"2", "")
		lose := k.Bus.Wipe
		if !loss.wiped {
			lose = k.Bus.Backup()
		}
		upgraded.set(`"value": "2", "flag": true`)
		asking.set(`"value": "2"`)
		upgraded.awaitWaiting("confirm", events.ReasonApproval)
		upgraded.do(events.ActionApprove)
		upgraded.AwaitReady()
		asking.awaitWaiting("confirm", events.ReasonApproval)
		release := k.pods(loss.name+"3", devcluster.Behavior{Hold: true})
		seeding := k.create(loss.name+"3", "")
		seeding.awaitWaiting("seed", events.ReasonJobRunning)
		children := []servertest.Object{upgraded.configMap("config"), upgraded.configMap("extra"), asking.configMap("config"), seeding.job("seed")}
		var uids []string
		for _, child := range children {
			uids = append(uids, k.uid(child))
		}

		if loss.unseen {
			server.Stop()
		}
		// The children's observations then overtake the instance's, which a restore has taken back in time.
		var blind *clustertest.Rule
		if !loss.wiped {
			blind = k.Proxy.Fail(clustertest.Match{Verb: "list watch", Resource: "widgets"}, http.StatusServiceUnavailable)
		}
		lose()
		if loss.unseen {
			server = k.Start()
		}
		for _, w := range []widget{upgraded, seeding} {
			k.Eventually("the recovery of "+w.Name, func() error {
				return servertest.Equal("the recoveries", len(servertest.Events[events.Recovered](w.History())), 1)
			})
			if blind != nil {
				blind.Remove()
			}
		}
		seeding.awaitWaiting("seed", events.ReasonJobRunning)
		release()
		seeding.AwaitReady()
		upgraded.configMap("config").Patch(`{"data": {"value": "by hand"}}`)
		upgraded.configMap("config").AwaitField("data.value", "2")
		upgraded.AwaitReady()
		if runs := upgraded.History().State.LastRun; runs != 2 {
			t.Errorf("unchanged inputs led to run %d", runs)
		}
		asking.awaitState("the approval to be asked again", func(state *engine.State) bool {
			return state.Active() != nil && strings.HasSuffix(state.Active().Steps[0].Problem.Message, "1 to 2")
		})
		k.wantValue(asking.configMap("config"), "data.value", "1")
		for i, child := range children {
			k.wantValue(child, "metadata.uid", uids[i])
		}

		upgraded.set(`"value": "3"`)
		for _, w := range []widget{upgraded, asking} {
			w.awaitWaiting("confirm", events.ReasonApproval)
			w.do(events.ActionApprove)
			w.AwaitReady()
			w.wantJobs("seed, migrate")
		}
		seeding.wantJobs("seed")
		for _, w := range []widget{upgraded, asking, seeding} {
			w.Delete()
		}
		for _, w := range []widget{upgraded, asking, seeding} {
			w.AwaitGone()
		}
		k.wantAbsent(children...)
	}
}

func TestAWipeInTheMiddleOfWorkLosesNoUndoSuspensionOrSecret(t *testing.T) {
	t.Parallel()
	k := widgets{servertest.Isolated(t, devcluster.Options{}), t}
	server := k.Start()
	var calls callLog
	k.serve(func(server *handler.Server) {
		handler.Register(server, "reserve", func(_ context.Context, call handler.Call[struct{}]) (string, error) {
			calls.add("+" + call.Instance.Name)
			return call.Instance.Name, nil
		})
		handler.RegisterUndo(server, "release", func(_ context.Context, undo handler.Undo[struct{}, string]) error {
			calls.add("-" + *undo.Result)
			return nil
		})
	})
	k.define(`
  resources:
    - id: login
      deletion: Retain
      template: {apiVersion: v1, kind: Secret, metadata: {name: "${self.metadata.name}"}, stringData: {password: "${randomSecret(16)}"}}
    - {id: server, after: [login], template: $SERVER}
  plans:
    - {name: deploy, steps: [{name: reserve, call: {handler: reserve, undo: release}}]}
    - name: restore
      steps:
        - {name: stop, apply: [server], with: {spec: {replicas: 0}}}
        - {name: load, job: $JOB()}
        - {name: start, apply: [server]}
    - {name: delete, steps: [{name: confirm, when: "${self.spec.flag}", approve: {}}]}
---
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: attached}
spec:
  attachesTo: {apiVersion: v1, kind: ServiceAccount, selector: {matchLabels: {seeded: "yes"}}}
  resources:
    - {id: note, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${self.metadata.name}-note"}}}
  plans:
    - {name: deploy, steps: [{name: seed, once: true, job: $JOB()}]}`)
	restoring, suspended, leaving := k.ready("restoring", ""), k.ready("suspended", ""), k.ready("leaving", "flag: true")
	account := k.widget(k.Apply(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: account, labels: {seeded: "yes"}}}`))
	settled := func(state *engine.State) bool {
		return state.Converged && len(state.Pending) == 0 && state.Objects.Len() == 2
	}
	account.awaitState("its deploy", settled)
	login := k.Object("v1", "Secret", "restoring")
	password := k.value(login, "data.password")
	release := k.pods("restoring-load", devcluster.Behavior{Hold: true})
	restoring.run("restore")
	suspended.do(events.ActionSuspend)
	suspended.set(`"image": "app:2"`)
	leaving.Delete()
	restoring.awaitWaiting("load", events.ReasonJobRunning)
	suspended.AwaitCondition("Suspended", "")
	leaving.awaitWaiting("confirm", events.ReasonApproval)

	server.Stop()
	k.Bus.Wipe()
	k.Start()
	account.awaitState("its recovery", settled)
	account.wantJobs("seed")

	suspended.awaitState("its recovery", func(state *engine.State) bool { return state.Suspended && state.Outdated() })
	k.wantValue(suspended.server(), podImage, "app:1")
	suspended.do(events.ActionResume)
	suspended.AwaitReady()
	k.wantValue(suspended.server(), podImage, "app:2")

	restoring.awaitState("the restore to go on", func(state *engine.State) bool { return state.Active() != nil && state.Active().Plan == "restore" })
	k.wantValue(restoring.server(), "spec.replicas", "0")
	release()
	restoring.server().AwaitField("spec.replicas", 1)
	restoring.AwaitReady()
	if k.value(login, "data.password") != password {
		t.Error("the password changed")
	}

	leaving.awaitState("the approval to be asked again", func(state *engine.State) bool { return state.Teardown() != nil })
	leaving.do(events.ActionApprove)
	for _, w := range []widget{leaving, suspended, restoring} {
		if w != leaving {
			w.Delete()
		}
		w.AwaitGone()
		k.wantAbsent(w.server())
		k.wantValue(k.Object("v1", "Secret", w.Name), "metadata.name", w.Name)
	}
	leaving.wantList("calls", calls.all(), "+restoring, +suspended, +leaving, -leaving, -suspended, -restoring")
}
