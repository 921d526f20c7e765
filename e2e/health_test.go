package e2e

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

// awaitStanding waits until the status says so, with some text in its message, and checks that the history agrees.
func (w widget) awaitStanding(brief, text string) {
	w.kind.t.Helper()
	w.AwaitStatus(func(status projections.Status) error {
		written, recorded := status.Standing(false), projections.StandingOf(w.History().State)
		if written.Brief() != brief || status.Summary.Standing != brief || !strings.Contains(written.Message, text) {
			return fmt.Errorf("it is not %s with %q", brief, text)
		}
		return servertest.Equal("its history's standing", recorded.Brief()+recorded.Message, written.Brief()+written.Message)
	})
}

// notices gives the type of each of its Events that has a reason.
func (w widget) notices(reason string) string {
	w.kind.t.Helper()
	return w.kind.Kubectl(w.kind.t, "get", "events", "-n", w.Namespace, "-o", "jsonpath={.items[*].type}",
		"--field-selector", "involvedObject.name="+w.Name+",reason="+reason)
}

func (w widget) awaitNotices(reason, types string) {
	w.kind.t.Helper()
	w.kind.Eventually("Events for "+reason, func() error { return servertest.Equal("their types", w.notices(reason), types) })
}

func (w widget) wantKstatus(want kstatus.Status) {
	w.kind.t.Helper()
	if result, err := kstatus.Compute(w.Get()); err != nil || result.Status != want {
		w.kind.t.Errorf("kstatus takes %s for %+v (%v), want %s", w.Name, result, err, want)
	}
}

func TestACrashLoopIsDegradedOnceAndClearsByItself(t *testing.T) {
	kind := sharedWidgets(t, `
  resources:
    - {id: server, when: "${!self.spec.flag}", template: $SERVER}
    - {id: inner, when: "${self.spec.flag}", template: {apiVersion: $GROUP/v1, kind: Widget, metadata: {name: child}}}`)
	parent := kind.ready("parent", "flag: true")
	child := kind.widget(kind.Object("$GROUP/v1", "Widget", "child"))

	mend := kind.pods("child-server", devcluster.Behavior{ExitCode: 1, Flaps: true, Delay: time.Second})
	child.awaitStanding("Degraded", "CrashLoopBackOff")
	parent.awaitStanding("Degraded", "Widget/child: Deployment/child-server")
	child.wantKstatus(kstatus.InProgressStatus)
	kind.Eventually("the pod to be ready between two crashes", func() error {
		relapses := 0
		for _, outage := range servertest.Events[events.OutageJudged](child.History()) {
			if !outage.ReadySince.IsZero() {
				relapses++
			}
		}
		return servertest.Equal("a second time", relapses >= 2, true)
	})

	if told := kind.Kubectl(t, "get", "events", "-n", kind.NS, "--field-selector", "involvedObject.name=child,reason=Degraded"); !strings.Contains(told, "exit code 1") {
		t.Errorf("the Event does not give the container's reason:\n%s", told)
	}

	mend()
	for _, w := range []widget{child, parent} {
		w.awaitStanding("Ready", "all resources are ready")
		w.wantKstatus(kstatus.CurrentStatus)
		w.awaitNotices("Ready", "Normal")
		w.awaitNotices("Degraded", "Warning")
		if condition := w.AwaitReady().Condition(projections.Degraded); condition.Type != "" {
			t.Errorf("%s still has %+v", w.Name, condition)
		}
	}
}

func TestAFailedRestoreThatLeavesTheServerStoppedIsNotReady(t *testing.T) {
	kind := sharedWidgets(t, `
  resources:
    - {id: server, template: $SERVER}
  plans:
    - name: restore
      steps:
        - {name: stop, apply: [server], with: {spec: {replicas: 0}}}
        - {name: load, job: $JOB()}
        - {name: start, apply: [server]}`)
	w := kind.ready("db", "")
	mend := kind.pods("db-load", devcluster.Behavior{ExitCode: 3})
	w.run("restore")
	w.awaitStanding("Degraded,RunFailed", "Deployment/db-server has been scaled to 0 by a plan; plan restore failed")
	w.awaitNotices("Degraded", "Warning")
	mend()
	w.do(events.ActionRetry)
	w.awaitStanding("Ready", "all resources are ready")
}

func TestWhatNeedsAttentionShowsInKubectlAndEvents(t *testing.T) {
	kind := sharedWidgets(t, `
    status: {share: "${string(10 / int(self.spec.value))}", image: "${self.spec.image}"}
  resources:
    - {id: config, template: $MAP(config)}
  plans:
    - {name: upgrade, onChange: [spec.image], steps: [{name: confirm, approve: {}}, {name: settle, wait: "${config.data.?go.hasValue()}"}]}
    - {name: backup, schedule: "${self.spec.other}", steps: [{name: dump, job: $JOB()}]}`)
	w := kind.create("db", `value: "0", other: "@every -1h"`)
	w.awaitStanding("Ready,InvalidSchedule,StatusFailed", "division by zero")
	w.AwaitField("status.image", "app:1")
	w.awaitNotices("InvalidSchedule", "Warning")
	w.awaitNotices("StatusFailed", "Warning")

	w.set(`"value": "5", "other": "0 3 1 1 7"`)
	w.awaitStanding("Ready", "all resources are ready")
	w.AwaitField("status.share", "2")

	kind.pods("db-dump", devcluster.Behavior{ExitCode: 3})
	w.set(`"image": "app:2"`)
	w.awaitWaiting("confirm", events.ReasonApproval)
	w.run("backup")
	w.awaitStanding("Reconciling,RunFailed,Approval", "plan backup failed")
	w.awaitNotices("RunFailed", "Warning")
	w.awaitNotices("Approval", "Normal")
	if table := kind.Kubectl(t, "get", "widgets."+kind.Group, "-n", kind.NS); !strings.Contains(table, "Reconciling,RunFailed,Approval") {
		t.Errorf("kubectl get shows:\n%s", table)
	}

	// The summary follows the upgrade, although the backup has the higher number.
	w.do(events.ActionApprove)
	w.awaitWaiting("settle", events.ReasonCondition)
	w.awaitRun(3, engine.Running)
	w.configMap("config").Patch(`{"data": {"go": "yes"}}`)
	w.awaitRun(3, engine.Succeeded)
	w.awaitStanding("Ready,RunFailed", "plan backup failed")
	w.wantKstatus(kstatus.CurrentStatus)
}

func TestObjectsThatHaveShownNothingYetAreWaitedFor(t *testing.T) {
	t.Parallel()
	kind := widgets{servertest.Shared(t), t}
	for name, status := range map[string]string{"promise": "conditions: {type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true}}", "note": ""} {
		kind.Apply(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: ` + name + `s.$GROUP}, spec: {group: $GROUP, scope: Namespaced,
          names: {plural: ` + name + `s, kind: X` + name + `}, versions: [{name: v1, served: true, storage: true, subresources: {status: {}},
          schema: {openAPIV3Schema: {type: object, properties: {status: {type: object, properties: {` + status + `}}}}}}]}}`)
	}
	kind.define(`
  resources:
    - {id: note, template: {apiVersion: $GROUP/v1, kind: Xnote, metadata: {name: note}}}
    - {id: promise, after: [note], template: {apiVersion: $GROUP/v1, kind: Xpromise, metadata: {name: promise}}}
    - id: members
      after: [promise]
      template:
        apiVersion: apps/v1
        kind: StatefulSet
        metadata: {name: members}
        spec:
          updateStrategy: {type: OnDelete}
          selector: {matchLabels: {app: members}}
          template: {metadata: {labels: {app: members}}, spec: {containers: [{name: main, image: app}]}}
    - {id: last, after: [members], template: $MAP(last)}`)
	release := kind.pods("members", devcluster.Behavior{Hold: true})
	w := kind.create("w", "")
	w.AwaitCondition("Reconciling", "has not yet written any conditions")
	members := kind.Object("apps/v1", "StatefulSet", "members")
	kind.wantAbsent(members)

	kind.Object("$GROUP/v1", "Xpromise", "promise").Patch(`{"status": {"conditions": [{"type": "Ready", "status": "True"}]}}`, "status")
	members.AwaitField("status.replicas", 1)
	w.AwaitStatus(func(status projections.Status) error {
		message := status.Condition(projections.Ready).Message
		return servertest.Equal("a wait for its pod", strings.Contains(message, "StatefulSet/members") && !strings.Contains(message, "not yet seen"), true)
	})
	kind.wantAbsent(w.configMap("last"))
	release()
	w.AwaitReady()
}

func TestAStatusThatIsTooLargeIsReportedAndHoldsNothingUp(t *testing.T) {
	kind := sharedWidgets(t, `
    status: {copy: "${self.spec.other}", image: "${self.spec.image}"}
  resources:
    - {id: config, template: $MAP(config)}`)
	for name, test := range map[string]struct{ spec, want string }{
		"over-the-limit": {"other: " + strings.Repeat("x", 900_000), "status.copy: it takes the status fields over their limit"},
		// Each part is allowed, and etcd refuses the whole.
		"over-etcd": {"other: " + strings.Repeat("x", 500_000) + ", items: [" + strings.Repeat("y", 700_000) + "]", "too large"},
	} {
		w := kind.create(name, test.spec)
		w.awaitStanding("Ready,StatusFailed", test.want)
		w.awaitNotices("StatusFailed", "Warning")
		if w.AwaitReady().Checkpoint == nil {
			t.Errorf("%s has no checkpoint", name)
		}
		w.Delete()
		w.AwaitGone()
	}
}

func TestATeardownDoesNotWaitForAStatusThatIsRefused(t *testing.T) {
	t.Parallel()
	broken := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "frozen", http.StatusInternalServerError) }))
	t.Cleanup(broken.Close)
	authority := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: broken.Certificate().Raw}))
	const rules = `[{apiGroups: [$GROUP], apiVersions: [v1], operations: [UPDATE], resources: [widgets/status]}]`
	for name, admission := range map[string][]string{
		"a policy denies it": {
			`kind: ValidatingAdmissionPolicy, spec: {matchConstraints: {resourceRules: ` + rules + `}, validations: [{expression: "false", message: frozen}]}`,
			`kind: ValidatingAdmissionPolicyBinding, spec: {policyName: $NS, validationActions: [Deny]}`,
		},
		"a webhook keeps failing": {
			`kind: ValidatingWebhookConfiguration, webhooks: [{name: frozen.example.com, rules: ` + rules + `, sideEffects: None,
              admissionReviewVersions: [v1], clientConfig: {url: "` + broken.URL + `", caBundle: ` + authority + `}}]`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			kind := sharedWidgets(t, `
  resources:
    - {id: config, template: $MAP(config)}
  plans:
    - {name: delete, steps: [{name: confirm, approve: {}}]}`)
			w := kind.ready("w", "")
			for _, object := range admission {
				t.Cleanup(kind.Apply(`{apiVersion: admissionregistration.k8s.io/v1, metadata: {name: $NS}, ` + object + `}`).Delete)
			}
			kind.Eventually("the status to be refused", func() error {
				_, err := kind.TryKubectl("", "patch", "widgets."+kind.Group, "w", "-n", kind.NS, "--subresource=status", "--dry-run=server",
					"--type=merge", "-p", `{"status": {"observedGeneration": 9}}`)
				return servertest.Equal("a refusal", err != nil && strings.Contains(err.Error(), "frozen"), true)
			})

			w.set(`"value": "2"`)
			w.awaitState("the refusal in the history", func(state *engine.State) bool {
				standing := projections.StandingOf(state)
				return standing.Brief() == "Ready,StatusFailed" && strings.Contains(standing.Message, "frozen")
			})
			w.awaitNotices("StatusFailed", "Warning")

			w.Delete()
			w.awaitNotices("Approval", "Normal")
			w.do(events.ActionApprove)
			w.AwaitGone()
			kind.wantAbsent(w.configMap("config"))
		})
	}
}
