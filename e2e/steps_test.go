package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

func TestEachVerbDoesItsWorkInOrder(t *testing.T) {
	k := sharedWidgets(t, `
    status: {token: "${outputs.deploy.probe.token}"}
  resources:
    - {id: config, template: $MAP(config)}
    - {id: scratch, manual: true, template: $MAP(scratch)}
    - {id: unnamed, manual: true, template: $MAP(unnamed)}
    - id: result
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${self.metadata.name}-result"}, data: {value: "${outputs.deploy.probe.token}"}}
  plans:
    - name: deploy
      steps:
        - {name: first, apply: [config, scratch], with: {data: {value: overlaid}}}
        - {name: probe, job: $JOB("${run.plan} ${string(run.number)} ${config.data.value}")}
        - {name: gate, wait: '${"open" in config.metadata.annotations}'}
        - {name: nap, sleep: 300ms}
        - {name: confirm, approve: {message: "token ${outputs.deploy.probe.token}"}}
        - {name: clean, delete: [scratch]}`)
	k.pods("w-probe", devcluster.Behavior{Message: `{"token": "t-7"}`})
	w := k.create("w", "")

	w.awaitWaiting("gate", events.ReasonCondition)
	k.wantValue(w.configMap("scratch"), "data.value", "overlaid")
	k.wantValue(w.job("probe"), podArgument, "deploy 1 overlaid")
	w.configMap("config").Patch(`{"metadata": {"annotations": {"open": ""}}}`)
	if active := w.awaitWaiting("confirm", events.ReasonApproval); !strings.Contains(active.Message, "token t-7") {
		t.Errorf("the approval says %q", active.Message)
	}
	if nap := w.History().State.Active().Step("nap"); nap.Ended.Sub(nap.Started) < 300*time.Millisecond {
		t.Errorf("the sleep took %s", nap.Ended.Sub(nap.Started))
	}
	k.wantAbsent(w.configMap("result"))

	w.do(events.ActionApprove)
	if steps := w.AwaitReady().Summary.Steps; steps.Done != 6 || steps.Total != 6 {
		t.Errorf("the steps are %+v, want all six done", steps)
	}
	k.wantAbsent(w.configMap("scratch"), w.configMap("unnamed"))
	k.wantValue(w.configMap("config"), "data.value", "1")
	k.wantValue(w.configMap("result"), "data.value", "t-7")
	k.wantValue(w.Object, "status.token", "t-7")
	w.wantJobs("probe")
}

func TestStepsFollowAfterWhenForEachAndOnce(t *testing.T) {
	k := sharedWidgets(t, `
    status: {shards: "${size(outputs.deploy.shard)}"}
  resources:
    - {id: extra, when: "${self.spec.flag}", template: $MAP(extra)}
  plans:
    - name: deploy
      steps:
        - {name: seed, once: true, job: $JOB()}
        - {name: shard, after: [], forEach: "${self.spec.items}", job: $JOB("${string(index)}=${item}")}
        - {name: maybe, after: [seed, shard], when: "${self.spec.flag}", job: $JOB()}
        - {name: reader, job: $JOB("${extra.metadata.name}"), when: "${extra != null}"}`)
	release := k.pods("w-seed", devcluster.Behavior{Hold: true})
	w := k.create("w", "items: [a, b]")
	w.awaitState("the shards to finish beside the seed", func(state *engine.State) bool {
		return state.Active() != nil && state.Active().Step("shard").Done()
	})
	k.wantValue(w.job("shard"), podArgument, "1=b")
	w.wantList("skipped steps", w.skipped(), "")
	release()
	w.AwaitReady()
	k.wantValue(w.Object, "status.shards", "2")

	w.set(`"items": []`)
	w.AwaitReady()
	k.wantValue(w.Object, "status.shards", "0")
	w.wantList("skipped steps", w.skipped(), "maybe LeftOut, reader LeftOut, seed DoneBefore, maybe LeftOut, reader LeftOut")
	if jobs := w.jobs(); len(jobs) != 3 {
		t.Errorf("the Jobs were %q, want one seed and two shards", jobs)
	}
}

func TestAFailedJobGivesItsPodsReasonAndRunsAgainOnlyWhenTold(t *testing.T) {
	k := sharedWidgets(t, `
  plans:
    - name: deploy
      steps: [{name: seed, once: true, retries: 1, job: $JOB()}]`)
	mend := k.pods("w-seed", devcluster.Behavior{ExitCode: 2, Message: "disk full"})
	w := k.create("w", "")
	w.AwaitCondition("Stalled", "exit code 2: disk full")
	w.AwaitCondition("Stalled", "failed 2 times")
	w.wantJobs("seed, seed")

	w.job("seed").Delete()
	w.job("seed").AwaitGone()
	mend()
	w.wantJobs("seed, seed")
	w.do(events.ActionRetry)
	w.AwaitReady()
	w.wantJobs("seed, seed, seed")
	w.wantPlans("deploy")
}

func TestAJobThatOutlastsItsTimeoutIsStoppedAndOneThatIsDeletedFails(t *testing.T) {
	k := sharedWidgets(t, `
  plans:
    - {name: brief, steps: [{name: brief, timeout: 1s, job: $JOB()}]}
    - {name: long, steps: [{name: long, job: $JOB()}]}`)
	k.pods("w-", devcluster.Behavior{Hold: true})
	w := k.ready("w", "")
	w.run("brief")
	if failures := w.awaitRun(2, engine.Failed).Summary.Failures; failures[0].Reason != events.ReasonTimeout {
		t.Errorf("the failures are %+v, want a timeout", failures)
	}
	w.job("brief").AwaitGone()

	w.run("long")
	w.awaitWaiting("long", events.ReasonJobRunning)
	w.job("long").Delete()
	if failures := w.awaitRun(3, engine.Failed).Summary.Failures; len(failures) != 2 || !strings.Contains(failures[1].Message, "deleted") {
		t.Errorf("the failures are %+v, want the timeout and the deletion", failures)
	}
	w.job("long").AwaitGone()
	w.AwaitReady()
}

func TestOnlyTheJobsOfTheLastThreeRunsAreKept(t *testing.T) {
	k := sharedWidgets(t, `
  plans:
    - {name: backup, steps: [{name: dump, job: $JOB()}]}`)
	w := k.ready("w", "")
	for range 4 {
		w.run("backup")
	}
	w.awaitRun(5, engine.Succeeded)
	runs := k.StandIn().JobRuns(k.NS)
	k.Object("batch/v1", "Job", runs[0].Job).AwaitGone()
	for _, run := range runs[1:] {
		k.Object("batch/v1", "Job", run.Job).AwaitField("metadata.finalizers", nil)
	}
	w.wantJobs("dump, dump, dump, dump")
}

func TestAStepThatTimedOutOnReadinessGoesOnByItself(t *testing.T) {
	k := sharedWidgets(t, `
  resources:
    - {id: server, template: $SERVER}
  plans:
    - name: deploy
      steps:
        - {name: start, apply: [server], timeout: 1s}
        - {name: check, job: $JOB()}`)
	release := k.pods("w-server", devcluster.Behavior{Hold: true})
	w := k.create("w", "")
	w.AwaitCondition("Stalled", "timed out after 1s")
	w.wantJobs("")
	release()
	w.AwaitReady()
	w.wantJobs("check")
	w.wantPlans("deploy")
}

func TestAnInvalidApplyFailsAtOnceAndAMissingNamespaceIsWaitedFor(t *testing.T) {
	k := sharedWidgets(t, `
  otherNamespaces: true
  resources:
    - id: far
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${self.spec.value}", namespace: $NS-later}}
  plans:
    - {name: deploy, steps: [{name: put, apply: [far], retries: 5}]}`)
	w := k.create("w", "value: fine")
	w.awaitWaiting("put", events.ReasonMissingNamespace)
	k.Apply(`{apiVersion: v1, kind: Namespace, metadata: {name: $NS-later}}`)
	w.AwaitReady()

	w.set(`"value": "Not_A_Name"`)
	w.AwaitCondition("Stalled", "Invalid")
	if retried := servertest.Events[events.StepRetried](w.History()); len(retried) > 0 {
		t.Errorf("it was retried: %+v", retried)
	}
	far := k.ConfigMap("fine").In(k.NS + "-later")
	k.wantValue(far, "metadata.name", "fine")
	w.Delete()
	w.AwaitGone()
	k.wantAbsent(far)
}

func TestAWaitAndAnApprovalTimeOutIfGivenATimeout(t *testing.T) {
	k := sharedWidgets(t, `
  plans:
    - {name: watch, steps: [{name: gate, wait: "${self.spec.flag}", timeout: 200ms, retries: 1}]}
    - {name: ask, steps: [{name: confirm, approve: {}, timeout: 200ms}]}`)
	w := k.ready("w", "")
	w.run("watch")
	w.run("ask")
	failures := w.awaitRun(3, engine.Failed).Summary.Failures
	if len(failures) != 2 || !strings.Contains(failures[0].Message, "failed 2 times: timed out") || failures[1].Reason != events.ReasonTimeout {
		t.Errorf("the failures are %+v, want two timeouts", failures)
	}
}

func TestAnyVerbCanRepeatForEachItem(t *testing.T) {
	k := sharedWidgets(t, `
  resources:
    - {id: config, template: $MAP(config)}
  plans:
    - name: ramp
      steps:
        - {name: weigh, forEach: "${self.spec.items}", apply: [config], with: {data: {value: "${item}"}}}
        - {name: nap, forEach: "${self.spec.items}", sleep: "${item}ms"}
        - {name: confirm, forEach: "${self.spec.items}", approve: {message: "at ${item}"}}`)
	w := k.ready("w", `items: ["10", "50"]`)
	w.run("ramp")
	for _, item := range []string{"10", "50"} {
		w.AwaitField("status.activePlan.message", "waiting for approval: at "+item)
		w.do(events.ActionApprove)
	}
	w.awaitRun(2, engine.Succeeded)
	w.wantList("applies", w.commands(events.VerbApply), "config, config, config")
	k.wantValue(w.configMap("config"), "data.value", "50")
}

func TestAClusterScopedInstanceRunsItsJobsWhereItsStepsSay(t *testing.T) {
	k := sharedWidgets(t, `
    scope: Cluster
  resources:
    - id: config
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: w-config, namespace: $NS}}
  plans:
    - {name: deploy, steps: [{name: seed, namespace: $NS, job: $JOB()}]}
    - {name: delete, steps: [{name: last, namespace: $NS, job: $JOB()}]}`)
	w := k.ready("w", "")
	k.wantValue(w.configMap("config"), "metadata.ownerReferences.0.uid", k.uid(w.Object))
	w.Delete()
	w.AwaitGone()
	w.wantJobs("seed, last")
	k.wantAbsent(w.configMap("config"), w.job("seed"), w.job("last"))
}
