package e2e

import (
	"encoding/base64"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/helm/helmtest"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

// helmUser runs the helm command on release w of the demo chart, which has a hook for installs and upgrades and one for deletion.
type helmUser struct {
	widgets
	program, archive, repository string
	files                        helmtest.Files
}

func newHelmUser(k widgets) helmUser {
	program, err := exec.LookPath("helm")
	if err != nil {
		k.t.Skip("helm is not on the PATH")
	}
	files := maps.Clone(demoChart)
	files["templates/migrate.yaml"] = hookJob("migrate", `helm.sh/hook: "pre-install,pre-upgrade"`)
	files["templates/leave.yaml"] = hookJob("leave", `helm.sh/hook: pre-delete`)
	archive := helmtest.Package(k.t, files)
	next := helmtest.Package(k.t, withFile(files, "Chart.yaml", "{apiVersion: v2, name: demo, version: 2.0.0}"))
	return helmUser{k, program, helmtest.Save(k.t, archive), helmtest.Repository(k.t, archive, next).URL, files}
}

func withFile(files helmtest.Files, name, text string) helmtest.Files {
	files = maps.Clone(files)
	files[name] = text
	return files
}

// wrap defines a workflow round the chart. Its image spells out the chart's default.
func (h helmUser) wrap(fields string) {
	h.t.Helper()
	h.define(`
  resources:
    - id: db
      ` + fields + `
      chart:
        repository: ` + h.repository + `
        name: demo
        version: ${self.spec.other}.0.0
        values: {value: "${self.spec.value}", image: app, token: "${secretValue('source', 'token')}"}
  plans:
    - {name: upgrade, onChange: [db], steps: [{name: backup, job: $JOB()}, {name: roll, apply: [db]}]}`)
	h.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: source}, stringData: {token: ` + helmToken + `}}`)
}

const helmToken = "tok-5f1c9e77d2b8"

func (h helmUser) try(program string, args ...string) (string, error) {
	command := exec.CommandContext(h.t.Context(), program, args...)
	command.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + h.t.TempDir(), "KUBECONFIG=" + h.Kubeconfig(), "HELM_NAMESPACE=" + h.NS}
	output, err := command.CombinedOutput()
	return string(output), err
}

func (h helmUser) helm(args ...string) string {
	h.t.Helper()
	output, err := h.try(h.program, args...)
	if err != nil {
		h.t.Fatalf("helm %q: %v\n%s", args, err, output)
	}
	return output
}

// deploy installs or upgrades.
func (h helmUser) deploy(value string, flags ...string) string {
	h.t.Helper()
	return h.helm(append([]string{"upgrade", "--install", "w", h.archive, "--set-string", "token=" + helmToken + ",value=" + value}, flags...)...)
}

func (h helmUser) wantFailure(text string, args ...string) {
	h.t.Helper()
	if output, err := h.try(h.program, args...); err == nil || !strings.Contains(output, text) {
		h.t.Errorf("helm %q gave %v, want a failure with %q:\n%s", args, err, text, output)
	}
}

// w is the instance, whether or not it exists.
func (h helmUser) w() widget { return h.widget(h.Object(h.Group+"/v1", "Widget", "w")) }

// untouched gives what checks that no object was made again, no pod restarted and no password changed.
func (h helmUser) untouched() func() {
	w := h.w()
	same := h.remember(h.Object("v1", "PersistentVolumeClaim", "w-data"), h.Object("v1", "Secret", "w-login"), w.server())
	password, generation := w.login("password"), h.value(w.server(), "metadata.generation")
	return func() {
		h.t.Helper()
		same()
		h.wantValue(w.server(), "metadata.generation", generation)
		if w.login("password") != password {
			h.t.Error("the password has changed")
		}
	}
}

func (h helmUser) orphan() {
	h.t.Helper()
	h.Kubectl(h.t, "delete", "widgets."+h.Group, "w", "-n", h.NS, "--wait=false", "--cascade=orphan")
}

func (h helmUser) releaseSecrets() string {
	return strings.Join(strings.Fields(h.Kubectl(h.t, "get", "secrets", "-n", h.NS, "-l", "name=w", "-o", "name")), " ")
}

func TestAReleaseComesFromHelmAndGoesBack(t *testing.T) {
	t.Parallel()
	h := newHelmUser(widgets{servertest.Isolated(t, devcluster.Options{}), t})
	reckon := h.Start()
	h.deploy("0", "--server-side=false", "--no-hooks")
	h.deploy("1")
	h.Kubectl(t, "delete", "secret", "-n", h.NS, "sh.helm.release.v1.w.v1") // as --history-max does
	wantUntouched := h.untouched()
	h.wrap("adopt: Unowned")

	t.Log("the take-over outlasts a wipe while Helm's Secrets are being hidden")
	outage := h.Proxy.Fail(clustertest.Match{Verb: "create", Resource: "secrets", Namespace: h.NS}, 503)
	w := h.create("w", "")
	w.awaitWaiting("db", events.ReasonUnavailable)
	before := h.EveryMessage()
	reckon.Kill()
	h.Bus.Wipe()
	outage.Remove()
	reckon = h.Start()
	w.AwaitReady()
	wantUntouched()
	w.wantJobs("migrate")

	t.Log("Helm can no longer touch it")
	h.wantFailure("not found", "uninstall", "w")
	h.wantFailure("already exists", "upgrade", "--install", "w", h.archive, "--rollback-on-failure", "--take-ownership")
	wantUntouched()

	t.Log("the next change is an upgrade")
	password := w.login("password")
	w.set(`"value": "2"`)
	w.AwaitReady()
	w.wantJobs("migrate, backup, migrate")
	if h.wantValue(w.configMap("config"), "data.upgrade", "true"); w.login("password") != password {
		t.Error("the upgrade has changed the password")
	}
	wantUntouched = h.untouched()
	for _, secret := range []string{helmToken, password} {
		if text := before + h.EveryMessage() + h.Log(); strings.Contains(text, secret) || strings.Contains(text, base64.StdEncoding.EncodeToString([]byte(secret))) {
			t.Errorf("%q is in the streams or the log", secret)
		}
	}

	t.Log("orphaning hands it back, though the bus is wiped again")
	reckon.Kill()
	h.Bus.Wipe()
	h.orphan()
	h.Start()
	w.AwaitGone()
	wantUntouched()
	if got := h.releaseSecrets(); got != "secret/sh.helm.release.v1.w.v3" {
		t.Errorf("the release's Secrets are %q", got)
	}
	if got := h.helm("get", "manifest", "w"); !strings.Contains(got, base64.StdEncoding.EncodeToString([]byte(password))) {
		t.Errorf("Helm's manifest lacks the password:\n%s", got)
	}
	h.helm("upgrade", "w", h.archive, "--reuse-values", "--set", "image=next,value=three")
	h.wantValue(w.server(), podImage, "next")
	if labels := h.value(w.server(), "metadata.labels"); strings.Contains(labels, "reckon") {
		t.Errorf("the labels are %s", labels)
	}
	h.helm("rollback", "w")
	if h.wantValue(w.configMap("config"), "data.value", "2"); w.login("password") != password {
		t.Error("Helm's rollback did not bring the password back")
	}
	h.helm("uninstall", "w")
	w.wantJobs("migrate, backup, migrate, migrate, leave")
	w.server().AwaitGone()
}

func TestMistakesInATakeOverLeaveTheReleaseToHelm(t *testing.T) {
	t.Parallel()
	h := newHelmUser(widgets{servertest.Shared(t), t})
	h.deploy("1")
	h.wrap("")
	w := h.create("w", `other: "2"`)
	w.AwaitCondition("Stalled", "Helm has installed release w")
	w.do(events.ActionAdopt)
	w.AwaitCondition("Stalled", "has version 1.0.0")
	w.set(`"other": "1", "value": "forgotten"`)
	w.AwaitCondition("Stalled", "has other values, at image, value")

	record := h.Object("v1", "Secret", "sh.helm.release.v1.w.v1")
	h.Kubectl(t, "set", "image", "-n", h.NS, "deployment/w-server", "main=by-hand")
	w.set(`"value": "1"`)
	w.AwaitCondition("Stalled", "kubectl-set has changed spec.template.spec.containers[0] of Deployment/w-server")
	h.Kubectl(t, "set", "image", "-n", h.NS, "deployment/w-server", "main=app")
	h.wantValue(record, "metadata.labels.owner", "helm")

	t.Log("a password that was changed by hand stays")
	h.Object("v1", "Secret", "w-login").Patch(`{"stringData": {"password": "changedByHand0123456789x", "url": "db://admin:changedByHand0123456789x@1"}}`)
	wantUntouched := h.untouched()
	w.do(events.ActionRetry)
	w.AwaitReady()
	wantUntouched()
	w.wantJobs("migrate")

	t.Log("an upgrade replaces Helm's hook, and a deletion leaves nothing in Helm's way")
	w.set(`"value": "2"`)
	w.AwaitReady()
	if got := w.login("url"); got != "db://admin:changedByHand0123456789x@2" {
		t.Errorf("the url is %q", got)
	}
	w.Delete()
	w.AwaitGone()
	w.wantJobs("migrate, backup, migrate, leave")
	h.wantAbsent(record, w.server())
}

func TestOnlyADeployedReleaseThatIsTrueIsTakenOver(t *testing.T) {
	t.Parallel()
	h := newHelmUser(widgets{servertest.Shared(t), t})
	h.deploy("1")
	h.wrap("adopt: Unowned")
	w := h.w()

	mend := h.pods("w-migrate", devcluster.Behavior{ExitCode: 1})
	h.wantFailure("hooks failed", "upgrade", "w", h.archive, "--reuse-values")
	mend()
	h.create("w", "")
	w.AwaitCondition("Stalled", "release w is failed")
	w.Delete()
	w.AwaitGone()

	t.Log("a manifest that nothing bears out is not applied")
	other := h
	other.archive = helmtest.Save(t, helmtest.Package(t, withFile(h.files, "templates/more.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: w-more}}")))
	other.deploy("1", "--no-hooks")
	w.configMap("more").Delete()
	h.create("w", "")
	w.AwaitCondition("Stalled", "the chart does not make ConfigMap/w-more")
	w.Delete()
	w.AwaitGone()

	t.Log("deleting the instance before it has ever been Ready gives the release back")
	h.deploy("1", "--no-hooks")
	wantUntouched := h.untouched()
	h.wrap("adopt: Unowned\n      readyWhen: ${each.kind != 'Deployment'}")
	h.create("w", "")
	w.awaitWaiting("db", events.ReasonNotReady)
	h.wantValue(w.server(), "metadata.ownerReferences.0.name", "w")
	w.Delete()
	w.AwaitGone()
	wantUntouched()
	h.wantValue(w.server(), "metadata.ownerReferences", "<nil>")
	w.wantJobs("migrate, migrate")
	if got := h.deploy("2", "--no-hooks"); !strings.Contains(got, "REVISION: 5") {
		t.Error(got)
	}
}

func TestARetainedReleaseIsHelmsUntilItIsAdopted(t *testing.T) {
	t.Parallel()
	h := newHelmUser(widgets{servertest.Shared(t), t})
	h.wrap("adopt: Retained\n      deletion: Retain")
	w := h.ready("w", "")
	wantUntouched := h.untouched()
	h.wantFailure("w (managed by Reckon)", "upgrade", "--install", "w", h.archive, "--set-string", "token="+helmToken)
	h.wantFailure("not found", "uninstall", "w")
	for range 2 {
		w.Delete()
		w.AwaitGone()
		claim := h.value(h.Object("v1", "PersistentVolumeClaim", "w-data"), "metadata.annotations")
		if got := claim + h.helm("get", "manifest", "w"); strings.Contains(got, "managed by Reckon") {
			t.Errorf("the claim is still shielded from Helm:\n%s", got)
		}
		if got := h.helm("list"); !strings.Contains(got, "deployed") {
			t.Fatal(got)
		}
		h.ready("w", "")
		h.wantFailure("not found", "status", "w")
	}
	wantUntouched()
	w.wantJobs("migrate")
	for _, waited := range servertest.Events[events.StepWaited](w.History()) {
		if waited.Reason == events.ReasonOwnedByOther {
			t.Errorf("the take-over looked stalled: %s", waited.Message)
		}
	}

	w.Delete()
	w.AwaitGone()
	h.deploy("1", "--no-hooks", "--set", "image=next")
	h.create("w", "")
	w.AwaitCondition("Stalled", "Helm has installed release w")
}

func TestASecondInstanceRunsNoHookOfAReleaseThatTheFirstHas(t *testing.T) {
	repository := serveDemo(t, helmtest.Files{
		"templates/migrate.yaml": hookJob("migrate", `helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-succeeded`),
	})
	k := sharedWidgets(t, `
  resources:
    - id: db
      adopt: Unowned
      chart: {repository: "`+repository.URL+`", name: demo, version: 1.0.0, release: w, values: {value: "${self.spec.value}"}}`)
	k.ready("w", "")
	second := k.create("second", "")
	second.AwaitCondition("Stalled", "release w belongs to Widget/w")
	for _, issued := range servertest.Events[events.CommandIssued](second.History()) {
		if issued.Verb == events.VerbApply {
			t.Errorf("the second instance applies %s", issued.Object)
		}
	}
	wantIntact := k.remember(k.Object("v1", "PersistentVolumeClaim", "w-data"), k.Object("v1", "Secret", "w-login"))
	second.Delete()
	second.AwaitGone()
	wantIntact()
}

// No controller of Flux's runs here. The helm command stands in for it, and leaves what its source says that it does: its field
// manager, its labels on each object, a digest in the chart's version, and the release's Secrets in the HelmRelease's namespace.
func TestTheRecipeForAReleaseOfFlux(t *testing.T) {
	t.Parallel()
	h := newHelmUser(widgets{servertest.Shared(t), t})
	flux, storage := h, h.Namespace(t)
	flux.program = filepath.Join(t.TempDir(), "helm-controller")
	if err := os.Symlink(h.program, flux.program); err != nil {
		t.Fatal(err)
	}
	objects := strings.ReplaceAll(h.files["templates/objects.yaml"], "\nmetadata: {", "\nmetadata: {labels: {helm.toolkit.fluxcd.io/name: w}, ")
	files := withFile(withFile(h.files, "templates/objects.yaml", objects), "Chart.yaml", "{apiVersion: v2, name: demo, version: 1.0.0+0123456789ab}")
	flux.archive = helmtest.Save(t, helmtest.Package(t, files))
	flux.deploy("1")
	moveSecrets := func(from, to string) {
		t.Helper()
		page, err := os.ReadFile("../docs/charts.md")
		recipe := regexp.MustCompile(`(?s)kubectl get secrets -n flux-system .*?kubectl delete secrets [^\n]*`).FindString(string(page))
		if err != nil || recipe == "" {
			t.Fatal("the docs have no recipe: ", err)
		}
		recipe = strings.NewReplacer("flux-system", from, "-n shop", "-n "+to, "name=cache", "name=w", "kubectl", h.KubectlPath()).Replace(recipe)
		if output, err := h.try("bash", "-e", "-o", "pipefail", "-c", recipe); err != nil {
			t.Fatal(err, output)
		}
	}
	moveSecrets(h.NS, storage)
	wantUntouched := h.untouched()

	h.wrap("adopt: Unowned")
	w := h.create("w", "")
	w.AwaitCondition("Stalled", "has no Secret of that release")
	moveSecrets(storage, h.NS)
	w.do(events.ActionRetry)
	w.AwaitReady()
	wantUntouched()
	w.wantJobs("migrate")

	w.set(`"value": "2"`)
	w.AwaitReady()
	if metadata := h.value(w.server(), "metadata.labels"); strings.Contains(metadata, "fluxcd") {
		t.Errorf("the labels are %s", metadata)
	}
	h.orphan()
	w.AwaitGone()
	h.deploy("3", "--no-hooks", "--set", "image=next")
}
