package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/authoring/rbac"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
)

func TestABackupThatAQuotaKeepsFromStartingNeedsAttention(t *testing.T) {
	k := sharedWidgets(t, `
  plans:
    - {name: backup, steps: [{name: dump, job: $JOB()}]}`)
	quota := k.Apply(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: none}, spec: {hard: {pods: "0"}}}`)
	quota.AwaitField("status.used.pods", "0")
	w := k.ready("w", "")
	w.run("backup")
	w.awaitStanding("Ready,RunBlocked", "cannot start: its pod is refused (FailedCreate): exceeded quota: none")
	quota.Delete()
	w.awaitRun(2, engine.Succeeded)
	w.awaitStanding("Ready", "")
	w.wantJobs("dump")
}

func TestJobsAreExplainedAndStoppedUnderOnlyTheRoleThatRBACPrints(t *testing.T) {
	body := `
  serviceAccount: {name: limited, namespace: $NS}` + seedWith("", "",
		`volumes: [{name: files, secret: {secretName: "${self.spec.value}"}}]`, "")
	k := sharedWidgets(t, body)
	documents, err := document.Parse("workflow.yaml", []byte(k.Expand(widgetHead+body)))
	if err != nil {
		t.Fatal(err)
	}
	revision, problems := workflow.Compile(documents[0], nil)
	if revision == nil {
		t.Fatal(problems)
	}
	role := rbac.Roles(revision, rbac.Plurals{}, rbac.Charts{})[1]
	text, _ := json.Marshal(role)
	k.Cluster.Apply(t, "", string(text))
	k.Kubectl(t, "create", "rolebinding", "limited", "-n", k.NS, "--clusterrole", role.Name, "--serviceaccount", k.NS+":limited")
	const password = "Jx4mQ9tLw2Vb7Rk5"
	k.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: ` + password + `}}`)
	mend := k.pods("w-seed-2-1-", devcluster.Behavior{ExitCode: 3, Log: "bad password " + password})

	w := k.create("w", "value: typo")
	w.awaitPending(`its pod cannot be set up (FailedMount)`)
	w.set(`"value": "login"`)
	w.AwaitCondition("Stalled", "exit code 3: bad password "+events.Redacted)
	mend()
	w.do(events.ActionRetry)
	w.AwaitReady()
	w.Delete()
	w.AwaitGone()
}

func TestAFinishedJobResourceThatIsChangedNamesOnlyTheField(t *testing.T) {
	k := sharedWidgets(t, `
  resources:
    - id: task
      template: {apiVersion: batch/v1, kind: Job, metadata: {name: w-task}, spec: {template: {spec: {containers: [{name: main, image: "${self.spec.image}"}]}}}}`)
	w := k.ready("w", "")
	w.set(`"image": "app:2"`)
	w.AwaitCondition("Stalled", "is invalid: spec.template: field is immutable")
	if answer := k.why(w); !strings.Contains(answer.Causes[0].Advice, "replace: true") {
		t.Errorf("why answers %+v", answer)
	}
}
