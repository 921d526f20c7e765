package deploy

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
)

const note = `
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: note}
spec:
  defines: {group: example.com, version: v1, kind: Note, spec: {text: string}, status: {greeting: "${outputs.deploy.greet}"}}
  resources:
    - id: page
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${self.metadata.name}"}, data: {text: "${self.spec.text}"}}
  plans:
    - name: deploy
      steps:
        - {name: write, apply: [page]}
        - {name: greet, call: {handler: greet, input: "${self.spec.text}"}, when: "${self.spec.text == 'call'}"}
        - {name: print, job: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: busybox}]}}}}
    - name: gated
      steps: [{name: gate, wait: "${'open' in page.metadata.annotations}"}]
`

// TestTheChartFromInstallingToUninstalling gives Reckon no more than the chart and `reckon rbac` grant.
func TestTheChartFromInstallingToUninstalling(t *testing.T) {
	needHelm(t)
	if _, err := exec.LookPath("nats"); err != nil {
		t.Skip("the nats CLI is not on the PATH; .ci/run installs it")
	}
	in := install(t)
	in.showMissingPermissions()
	in.refuseForgedRequests()
	in.beOnCall()
	in.restoreTheEmbeddedServer()
	in.moveToExternalJetStream()
	in.runTheExamples()
	in.uninstall()
}

func (in *installation) writeNote(text string) {
	in.Apply(in.t, "default", `{apiVersion: example.com/v1, kind: Note, metadata: {name: one}, spec: {text: `+text+`}}`)
}

func (in *installation) awaitNote() (uid string) {
	in.t.Helper()
	return string(in.Await(in.t, "example.com/v1", "Note", "default", "one", func(note *unstructured.Unstructured) error {
		if observed, _, _ := unstructured.NestedInt64(note.Object, "status", "observedGeneration"); observed != note.GetGeneration() {
			return fmt.Errorf("its status is that of generation %d", observed)
		}
		return clustertest.Condition("Ready", "True")(note)
	}).GetUID())
}

func (in *installation) history(flags ...string) string {
	return in.reckon(append([]string{"history", "note/one", "--kubeconfig", in.Kubeconfig(), "-n", "default"}, flags...)...)
}

func (in *installation) showMissingPermissions() {
	in.Apply(in.t, "", note)
	in.awaitStatus("reckon.dev/v1alpha1", "Workflow", "", "note", "cannot list resource", `\"notes\"`)
	path := filepath.Join(in.dir, "note.yaml")
	in.must(os.WriteFile(path, []byte(note), 0o600))
	roles := in.reckon("rbac", path)
	in.Apply(in.t, "", strings.ReplaceAll(roles, "  - create\n", ""))
	in.writeNote("hello")
	in.awaitStatus("example.com/v1", "Note", "default", "one", "Forbidden", "create", "configmaps")
	in.Apply(in.t, "", roles)
}

func (in *installation) refuseForgedRequests() {
	uid := in.awaitNote()
	for _, forged := range []string{`"by":"someone else"}`, `"by":"admin","BY":"someone else"}`, `"note":"no author"}`} {
		output, err := in.TryKubectl("", "-n", "default", "annotate", "note", "one", `request.reckon.dev/x={"action":"suspend","uid":"`+uid+`",`+forged)
		if err == nil || !strings.Contains(output+err.Error(), "must name its writer") {
			in.t.Errorf("a request ending in %s gave %q, %v; want the policy's refusal", forged, output, err)
		}
	}
}

func (in *installation) restoreTheEmbeddedServer() {
	url := "nats://" + in.embedded
	in.Await(in.t, "v1", "Secret", namespace, "reckon-nats-handler", nil)
	stored := in.Kubectl(in.t, "-n", namespace, "get", "secret", "reckon-nats-admin", "-o", "go-template={{.data.password | base64decode}}")
	admin := []string{"NATS_URL=" + url, "NATS_USER=admin", "NATS_PASSWORD=" + stored}
	in.follow("Back up", admin...)
	in.writeNote("lost")
	in.awaitNote()

	in.stopPod()
	in.helm("upgrade", "reckon", "charts/reckon", "--set", "extraArgs={--nats-only}")
	in.startPod("StatefulSet")
	in.awaitLog("no workflows run")
	in.follow("Restore", admin...)
	in.stopPod()
	in.helm("upgrade", "reckon", "charts/reckon", "--reset-values")
	in.startPod("StatefulSet")

	in.writeNote("restored")
	in.awaitNote()
	in.wantRestoredHistory()
}

// wantRestoredHistory looks for what only the backup had, and for the recovery of what it lacked.
func (in *installation) wantRestoredHistory(flags ...string) {
	in.t.Helper()
	history := in.history(append(flags, "-o", "json")...)
	for _, want := range []string{"Forbidden", "Recovered"} {
		if !strings.Contains(history, want) {
			in.t.Errorf("the history lacks %q:\n%s", want, history)
		}
	}
}

// moveToExternalJetStream uses three servers with the shipped permissions.
func (in *installation) moveToExternalJetStream() {
	t, url := in.t, startNATS(in.t)
	in.stopPod()
	in.helm("upgrade", "reckon", "charts/reckon", "--set-literal", "nats.url="+url, "--set", "nats.inboxPrefix=_INBOX_worker,extraArgs={--replicas=3}")
	worker := []string{"NATS_USER=worker", "NATS_PASSWORD=" + password}
	in.startPod("Deployment", worker...)
	in.awaitLog("took over")
	in.stopPod()
	in.follow("Restore", "NATS_URL="+url, "NATS_USER=admin", "NATS_PASSWORD="+password)
	in.startPod("Deployment", worker...)

	serveGreetings(t, url)
	in.writeNote("call")
	in.awaitNote()
	in.awaitStatus("example.com/v1", "Note", "default", "one", "greeted call")

	reader := []string{"--nats", url, "--user", "reader", "--password", password, "--inbox-prefix", "_INBOX_reader"}
	in.wantRestoredHistory(reader...)
	in.reckon(append([]string{"suspend", "note/one", "--kubeconfig", in.Kubeconfig(), "-n", "default"}, reader...)...)
	if history := in.history(reader...); !strings.Contains(history, "suspend") {
		t.Errorf("the history lacks the request:\n%s", history)
	}
	for _, user := range []string{"reader", "handler"} {
		mayNotWriteHistory(t, url, user)
	}
	if replicas := historyReplicas(t, url); replicas != 3 {
		t.Errorf("the restored histories have %d replicas, want 3", replicas)
	}
}

// examples have, between them, Secrets, claims, Jobs, holds, nesting and an attached kind.
var examples = []string{"postgres", "address-pool", "binding"}

func (in *installation) runTheExamples() {
	t := in.t
	in.Kubectl(t, "apply", "-f", "../examples/binding/crds.yaml")
	for _, example := range examples {
		dir := filepath.Join("../examples", example)
		in.Apply(t, "", in.reckon("rbac", dir))
		in.Kubectl(t, "apply", "-f", filepath.Join(dir, "workflow.yaml"))
		in.Kubectl(t, "wait", "--for=condition=Ready", "--timeout=2m", "-f", filepath.Join(dir, "workflow.yaml"))
		in.Kubectl(t, "apply", "-n", "default", "-f", filepath.Join(dir, "instance.yaml"))
	}
	in.Kubectl(t, "wait", "-n", "default", "--for=condition=Ready", "--timeout=2m", "postgres/orders", "claim/node-a", "claim/node-b")
	in.Kubectl(t, "wait", "-n", "default", "--for=create", "--timeout=2m", "bindings.scheduling.examples.reckon.dev/web-deployment")
}

func (in *installation) uninstall() {
	in.follow("Uninstalling")
	// The attached Deployment is its user's, and stays.
	left := in.Kubectl(in.t, "get", "-A", "-o", "yaml", "deployments,statefulsets,jobs,configmaps,secrets,services,persistentvolumeclaims")
	if !strings.Contains(left, "name: web\n") || strings.Contains(left, "- reckon.dev/") {
		in.t.Errorf("the user's Deployment is gone, or a finalizer of Reckon's is left:\n%s", left)
	}
	left = in.Kubectl(in.t, "get", "-o", "name", "crds,clusterroles,clusterrolebindings,validatingadmissionpolicies,namespaces")
	for name := range strings.FieldsSeq(left) {
		if strings.Contains(name, "reckon") && !strings.Contains(name, ".scheduling.examples.") {
			in.t.Errorf("%s is left", name)
		}
	}
}
