package e2e

import (
	"encoding/base64"
	"fmt"
	"maps"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/authoring"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/helm"
	"github.com/reckon-dev/reckon/internal/helm/helmtest"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
	"github.com/reckon-dev/reckon/projections/history"
	"github.com/reckon-dev/reckon/workers/impact"
	"github.com/reckon-dev/reckon/workers/server"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

// demoChart draws a new password at every render, as a chart does that has no lookup.
var demoChart = helmtest.Files{
	"values.yaml":        "{value: one, image: app, persistence: true, token: none}",
	"values.schema.json": `{"type": "object", "properties": {"value": {"type": "string", "pattern": "^[^!]*$"}}}`,
	"templates/objects.yaml": `{{- $password := randAlphaNum 24 }}
apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}-login}
stringData:
  password: {{ $password }}
  url: db://admin:{{ $password }}@{{ .Values.value }}
  token: {{ .Values.token | quote }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}-config}
data: {value: {{ .Values.value | quote }}, upgrade: "{{ .Release.IsUpgrade }}"}
{{- if .Values.persistence }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: {{ .Release.Name }}-data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }}-server}
spec:
  selector: {matchLabels: {app: {{ .Release.Name }}}}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}}
      annotations: {checksum: {{ sha256sum $password | quote }}}
    spec: {containers: [{name: main, image: {{ .Values.image | quote }}}]}
`,
}

func hookJob(name, annotations string) string {
	return `
apiVersion: batch/v1
kind: Job
metadata: {name: "{{ .Release.Name }}-` + name + `", annotations: {` + annotations + `}}
spec:
  backoffLimit: 0
  template: {spec: {restartPolicy: Never, containers: [{name: main, image: task}]}}
`
}

// serveDemo serves the demo chart with more files.
func serveDemo(t *testing.T, more helmtest.Files) *httptest.Server {
	files := maps.Clone(demoChart)
	maps.Copy(files, more)
	return helmtest.Repository(t, helmtest.Package(t, files))
}

func (w widget) login(key string) string {
	value, _ := base64.StdEncoding.DecodeString(w.kind.value(w.kind.Object("v1", "Secret", w.Name+"-login"), "data."+key))
	return string(value)
}

func (w widget) awaitSavedRenders(count int) {
	w.kind.t.Helper()
	selector := "reckon.dev/render-of=" + w.History().State.Instance.Incarnation()
	w.kind.Eventually("the unused renders to go", func() error {
		names := w.kind.Kubectl(w.kind.t, "get", "secrets", "-n", server.DefaultNamespace, "-l", selector, "-o", "name")
		return servertest.Equal("the number of saved renders", strings.Count(names, "secret/"), count)
	})
}

func TestAChartsLife(t *testing.T) {
	t.Parallel()
	repository := serveDemo(t, helmtest.Files{
		"templates/migrate.yaml": hookJob("migrate", `helm.sh/hook: "pre-install,pre-upgrade", helm.sh/hook-weight: "2"`),
		"templates/prepare.yaml": hookJob("prepare", `helm.sh/hook: pre-install, helm.sh/hook-weight: "1", helm.sh/hook-delete-policy: hook-succeeded`),
		"templates/undo.yaml":    hookJob("undo", `helm.sh/hook: pre-rollback`),
		"templates/leave.yaml":   hookJob("leave", `helm.sh/hook: pre-delete`),
		"templates/test.yaml": `{apiVersion: v1, kind: Pod, metadata: {name: "{{ .Release.Name }}-check", annotations: {helm.sh/hook: test}},
  spec: {restartPolicy: Never, containers: [{name: main, image: task}]}}`,
	})
	k := widgets{servertest.Isolated(t, devcluster.Options{}), t}
	reckon := k.Start()
	body := `
  resources:
    - id: db
      failWhen: ${each.kind == "ConfigMap" && each.data.value == "broken"}
      chart:
        repository: ` + repository.URL + `
        name: demo
        version: 1.0.0
        values: {value: "${self.spec.value}", token: "${secretValue('source', 'token')}"}
    - id: summary
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: w-summary}
        data: {kinds: '${db.map(object, object.kind).join(" ")}'}
  plans:
    - {name: upgrade, onChange: [db], onFailure: [rollback], steps: [{name: backup, job: $JOB()}, {name: roll, apply: [db]}]}`
	k.define(body)
	const token, nextToken = "tok-5f1c9e77d2b8", "tok-a3b1c0ffee42"
	source := k.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: source}, stringData: {token: ` + token + `}}`)
	w := k.ready("w", "")
	w.wantJobs("prepare, migrate")
	k.wantValue(w.configMap("summary"), "data.kinds", "Secret ConfigMap PersistentVolumeClaim Deployment")
	k.wantValue(w.configMap("config"), "data.upgrade", "false")
	k.wantAbsent(k.Object("batch/v1", "Job", "w-prepare"), k.Object("v1", "Pod", "w-check"))
	password := w.login("password")
	wantSame := func(value string) {
		t.Helper()
		if got, want := w.login("url"), "db://admin:"+password+"@"+value; len(password) != 24 || w.login("password") != password || got != want {
			t.Fatalf("the password went from %q to %q, and the url is %q", password, w.login("password"), got)
		}
		k.wantValue(w.configMap("config"), "data.value", value)
		k.wantValue(w.server(), "metadata.generation", "1")
	}
	wantSame("1")

	t.Log("new values need no repository, and keep the password")
	repository.Close()
	w.set(`"value": "2"`)
	w.AwaitReady()
	wantSame("2")
	k.wantValue(w.configMap("config"), "data.upgrade", "true")
	w.awaitSavedRenders(1)

	t.Log("a failed upgrade is rolled back")
	w.set(`"value": "broken"`)
	w.awaitRun(4, engine.Succeeded)
	wantSame("2")
	w.set(`"value": "2"`)
	w.AwaitReady()

	t.Log("a new value in the Secret is an upgrade")
	source.Patch(`{"stringData": {"token": "` + nextToken + `"}}`)
	w.awaitRun(6, engine.Succeeded)
	if wantSame("2"); w.login("token") != nextToken {
		t.Errorf("the token is %q", w.login("token"))
	}
	w.run("test")
	w.awaitRun(7, engine.Succeeded)
	k.wantValue(k.Object("v1", "Pod", "w-check"), "status.phase", "Succeeded")

	t.Log("drift is undone, and a deleted Secret comes back as it was")
	w.configMap("config").Patch(`{"data": {"value": "by hand"}}`)
	w.configMap("config").AwaitField("data.value", "2")
	login := k.Object("v1", "Secret", "w-login")
	login.Delete()
	login.Await(nil)
	wantSame("2")

	t.Log("a revision that leaves the chart alone starts no run")
	k.define(strings.Replace(body, "name: upgrade,", "name: upgrade, description: reworded,", 1))
	k.Eventually("the new revision", func() error {
		return servertest.Equal("the advances", len(servertest.Events[events.RevisionAdvanced](w.History())), 1)
	})
	w.AwaitReady()
	const jobs = "prepare, migrate, backup, migrate, backup, migrate, undo, backup, migrate"
	w.wantJobs(jobs)
	for place, text := range map[string]string{"the log": k.Log(), "the streams": k.EveryMessage()} {
		for _, secret := range []string{token, nextToken, password} {
			if strings.Contains(text, secret) || strings.Contains(text, base64.StdEncoding.EncodeToString([]byte(secret))) {
				t.Errorf("%q is in %s", secret, place)
			}
		}
	}

	t.Log("a restart writes nothing")
	reckon.Stop()
	k.Proxy.Reset()
	reckon = k.Start()
	clustertest.Consistently(t, "nothing to be written", time.Second, func() error {
		return servertest.Equal("the writes", fmt.Sprint(k.Proxy.Requests(clustertest.Match{Verb: clustertest.Write, Namespace: k.NS})), "[]")
	})

	t.Log("a wiped bus changes nothing, though the repository is gone too")
	reckon.Stop()
	k.Bus.Wipe()
	k.Start()
	w.configMap("config").Patch(`{"data": {"value": "by hand"}}`)
	w.configMap("config").AwaitField("data.value", "2")
	w.awaitState("every object's last apply to be known again", func(state *engine.State) bool {
		entry := state.Objects.Get(events.Ref{Target: events.Local, Group: "apps", Kind: "Deployment", Namespace: k.NS, Name: "w-server"})
		return entry != nil && entry.Applied != nil
	})
	w.AwaitReady()
	wantSame("2")
	w.wantPlans("")

	w.Delete()
	w.AwaitGone()
	w.wantJobs(jobs + ", leave")
	w.awaitSavedRenders(0)
	k.wantAbsent(login, w.server(), k.Object("v1", "PersistentVolumeClaim", "w-data"), k.Object("batch/v1", "Job", "w-migrate"), k.Object("v1", "Pod", "w-check"))
}

func TestMistakesWithAChartDestroyNothing(t *testing.T) {
	repository := serveDemo(t, helmtest.Files{"templates/more.yaml": `
{{- if eq .Values.value "leak" }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: leak}, data: {token: {{ .Values.token | quote }}}}
{{- else if eq .Values.value "cluster" }}
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: {{ .Release.Namespace }}}}
{{- else if eq .Values.value "unserved" }}
{apiVersion: nowhere.example.com/v1, kind: Thing, metadata: {name: a}}
{{- else if eq .Values.value "neighbour" }}
{{- $_ := lookup "v1" "Secret" .Release.Namespace "neighbour" }}
{{- else if eq .Values.value "elsewhere" }}
{{- $_ := lookup "v1" "Secret" "kube-system" "anything" }}
{{- end }}`})
	k := sharedWidgets(t, `
  resources:
    - id: db
      chart:
        repository: `+repository.URL+`
        name: demo
        version: ${self.spec.other}.0.0
        release: "${self.spec.items.size() > 0 ? self.spec.items[0] : self.metadata.name}"
        values: {value: "${self.spec.value}", persistence: "${!self.spec.flag}", token: "${secretValue('source', 'token')}"}
  plans:
    - {name: upgrade, onChange: [db], steps: [{name: backup, job: $JOB()}, {name: roll, apply: [db]}]}`)
	k.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: source}, stringData: {token: tok-5f1c9e77d2b8}}`)
	k.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: neighbour}, stringData: {token: other}}`)
	w := k.ready("w", "")
	wantIntact := k.remember(k.Object("v1", "PersistentVolumeClaim", "w-data"), k.Object("v1", "Secret", "w-login"), w.server())
	for _, mistake := range []struct{ spec, condition, text string }{
		{`"other": "9"`, "Stalled", "ChartNotFound"},
		{`"value": "oops!"`, "Stalled", "InvalidValues"},
		{`"value": "{{ .Release.Name }}"`, "Stalled", "could run this value as a template"},
		{`"value": "a\n---\nkind: RoleBinding"`, "Stalled", "set spec.serviceAccount"},
		{`"value": "a\n  securityContext"`, "Stalled", "text with a line break"},
		{`"value": "leak"`, "Stalled", "SecretExposed"},
		{`"value": "cluster"`, "Stalled", "is cluster-scoped"},
		{`"value": "neighbour"`, "Stalled", "finds what is not this instance's"},
		{`"value": "elsewhere"`, "Stalled", "outside namespace"},
		{`"flag": true`, "Reconciling", "PersistentVolumeClaim/w-data would be deleted"},
		{`"items": ["renamed"]`, "Reconciling", "Secret/w-login would be deleted"},
	} {
		w.set(mistake.spec)
		w.AwaitCondition(mistake.condition, mistake.text)
		w.set(`"other": "1", "value": "1", "flag": false, "items": []`)
		w.AwaitReady()
	}
	w.wantJobs("")

	// One of the plan's steps might install a CRD, so this waits only where the chart is applied.
	w.set(`"value": "unserved"`)
	w.awaitWaiting("roll", events.ReasonMissingKind)
	wantIntact()
	k.wantValue(w.configMap("config"), "data.value", "1")
	k.wantValue(w.server(), "metadata.generation", "1")
	w.awaitSavedRenders(1)
}

func TestInstancesShareAChartsCRDsAndKeepWhatItKeeps(t *testing.T) {
	t.Parallel()
	k := widgets{servertest.Shared(t), t}
	version := func(number string) []byte {
		return helmtest.Package(t, helmtest.Files{
			"Chart.yaml": "{apiVersion: v2, name: demo, version: " + number + ".0.0}",
			"crds/gadget.yaml": k.Expand(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.$GROUP, labels: {edition: v` + number + `}}
spec:
  group: $GROUP
  scope: Namespaced
  names: {kind: Gadget, plural: gadgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]`),
			"templates/objects.yaml": k.Expand(`
{{- if .Capabilities.APIVersions.Has "$GROUP/v1/Gadget" }}
{apiVersion: $GROUP/v1, kind: Gadget, metadata: {name: {{ .Release.Name }}}, spec: {size: 1}}
{{- end }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Release.Name }}-kept, annotations: {helm.sh/resource-policy: keep}}}
{{- if eq .Chart.Version "1.0.0" }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Release.Name }}-old}}
{{- end }}`),
		})
	}
	k.define(`
  otherNamespaces: true
  resources:
    - {id: app, chart: {repository: "` + helmtest.Repository(t, version("1"), version("2")).URL + `", name: demo, version: "${self.spec.value}.0.0"}}`)
	crd := k.Object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "gadgets."+k.Group).In("")
	first, second := k.ready("first", ""), k.ready("second", "")
	gadget := k.Object(k.Group+"/v1", "Gadget", "second")
	gadget.Patch(`{"spec": {"size": 2}}`)
	gadget.AwaitField("spec.size", 1)

	first.set(`"value": "2"`)
	second.configMap("old").Patch(`{"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}}`)
	second.set(`"value": "2"`)
	first.AwaitReady()
	second.AwaitReady()
	k.wantAbsent(first.configMap("old"))
	k.wantValue(second.configMap("old"), "metadata.name", "second-old")
	k.ready("third", "")
	k.wantValue(crd, "metadata.labels.edition", "v2")

	first.Delete()
	first.AwaitGone()
	k.wantAbsent(k.Object(k.Group+"/v1", "Gadget", "first"))
	k.wantValue(first.configMap("kept"), "metadata.name", "first-kept")
	k.wantValue(gadget, "spec.size", "1")
}

func TestASlowHookRunsOnceThoughTheBusIsWiped(t *testing.T) {
	t.Parallel()
	repository := serveDemo(t, helmtest.Files{"templates/migrate.yaml": hookJob("migrate", `helm.sh/hook: post-install`)})
	k := widgets{servertest.Isolated(t, devcluster.Options{}), t}
	reckon := k.Start()
	k.define(`
  resources:
    - {id: db, chart: {repository: "` + repository.URL + `", name: demo, version: 1.0.0}}`)
	finish := k.pods("w-migrate", devcluster.Behavior{Hold: true})
	w := k.create("w", "")
	w.awaitWaiting("db", events.ReasonJobRunning)
	password := w.login("password")
	reckon.Kill()
	k.Bus.Wipe()
	repository.Close()
	k.Start()
	w.awaitState("the new history to wait for the hook", func(state *engine.State) bool { return state.HistoryLost && state.Active() != nil })
	finish()
	w.AwaitReady()
	w.wantJobs("migrate")
	if k.wantValue(w.server(), "metadata.generation", "1"); w.login("password") != password {
		t.Error("the password has changed")
	}
}

func TestAPrivateChartUnderAServiceAccount(t *testing.T) {
	registry := helmtest.StartRegistry(t, "reader", "let-me-in")
	registry.Push(t, helmtest.Package(t, helmtest.Files{"templates/map.yaml": `{apiVersion: v1, kind: ConfigMap, metadata: {name: w-config},
  data: {items: {{ join "," .Values.items | quote }}, found: {{ (lookup "v1" "ConfigMap" .Release.Namespace "other").data.value | quote }}}}`}))
	k := sharedWidgets(t, `
  serviceAccount: {name: limited, namespace: $NS}
  resources:
    - {id: app, chart: {repository: "`+registry.Repository+`", name: demo, version: 1.0.0, pullSecret: pull, values: {items: "${self.spec.items}"}}}`)
	k.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: other}, data: {value: theirs}}`)
	k.Kubectl(t, "create", "role", "secrets", "-n", k.NS, "--verb=get", "--resource=secrets")
	k.Kubectl(t, "create", "rolebinding", "secrets", "-n", k.NS, "--role=secrets", "--serviceaccount", k.NS+":limited")
	pull := k.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: pull}, stringData: {username: reader, password: mistyped}}`)
	w := k.create("w", "items: [a, b]")
	w.awaitWaiting("app", "ChartDenied")
	pull.Patch(`{"stringData": {"password": "let-me-in"}}`)
	w.awaitWaiting("app", events.ReasonForbidden)
	k.Kubectl(t, "create", "role", "maps", "-n", k.NS, "--verb=get,create,patch,delete", "--resource=configmaps")
	k.Kubectl(t, "create", "rolebinding", "maps", "-n", k.NS, "--role=maps", "--serviceaccount", k.NS+":limited")
	w.AwaitReady()
	k.wantValue(w.configMap("config"), "data.items", "a,b")
	k.wantValue(w.configMap("config"), "data.found", "theirs")
}

func TestDiffRendersAChart(t *testing.T) {
	repository := serveDemo(t, nil)
	body := func(version, values string) string {
		return `
  resources:
    - {id: db, chart: {repository: "` + repository.URL + `", name: demo, version: ` + version + `, values: {` + values + `}}}`
	}
	k := sharedWidgets(t, body("1.0.0", ""))
	w := k.ready("w", "")
	cluster, err := kubeclient.New(k.Config())
	if err != nil {
		t.Fatal(err)
	}
	renderer := helm.New()
	defer renderer.Close()
	for _, change := range []struct{ version, values, want string }{
		{"1.0.0", "", ""},
		{"1.0.0", "image: next", "change ConfigMap/w-config; change Deployment/w-server"},
		{"1.0.0", "token: next", "change Secret/w-login; change ConfigMap/w-config; change Deployment/w-server"},
		{"1.0.0", "persistence: false", "change ConfigMap/w-config; delete PersistentVolumeClaim/w-data; the run would ask for approval first"},
		{"9.0.0", "", "the run would fail"},
	} {
		documents, _ := authoring.Parse([]authoring.File{{Name: "widget.yaml", Data: []byte(k.Expand(widgetHead + body(change.version, change.values)))}})
		impacts, err := impact.Assess(t.Context(), cluster, renderer, history.FromStore(k.Store()), authoring.Lint(documents, nil), impact.Scope{})
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, instance := range impacts[0].Instances {
			for _, object := range instance.Objects {
				got = append(got, fmt.Sprint(object.Action, " ", object.Object))
			}
			for _, note := range instance.Notes {
				start, _, _ := strings.Cut(note, ":")
				got = append(got, start)
			}
		}
		if strings.Join(got, "; ") != change.want {
			t.Errorf("with %s and {%s} the diff is %q, want %q", change.version, change.values, got, change.want)
		}
	}
	w.awaitSavedRenders(1)
}

// chartInTargets is one of the fleet's tests.
func chartInTargets(t *testing.T, f *fleetRig) {
	repository := serveDemo(t, helmtest.Files{"templates/migrate.yaml": hookJob("migrate", `helm.sh/hook: "pre-install,pre-upgrade"`)})
	f.a.join()
	f.b.join()
	f.Apply(`
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: spread-$NS}
spec:
  defines: {group: $GROUP, version: v1, kind: Spread, spec: {value: string}}
  resources:
    - id: db
      targets: {selector: {matchLabels: {fleet: $NS}}}
      chart: {repository: "` + repository.URL + `", name: demo, version: 1.0.0, values: {value: "${self.spec.value}"}}`)
	web := f.create("1")
	passwords := map[*site]string{}
	for _, member := range []*site{f.a, f.b} {
		passwords[member] = widgets{member.Rig, t}.value(member.Object("v1", "Secret", "web-login"), "data.password")
	}
	web.Patch(`{"spec": {"value": "2"}}`)
	web.AwaitReady()
	for member, password := range passwords {
		widgets{member.Rig, t}.wantValue(member.Object("v1", "Secret", "web-login"), "data.password", password)
		member.ConfigMap("web-config").Patch(`{"data": {"value": "by hand"}}`)
		member.ConfigMap("web-config").AwaitField("data.value", "2")
	}
	if passwords[f.a] == passwords[f.b] {
		t.Error("both clusters have one password")
	}
	web.Delete()
	web.AwaitGone()
	widgets{f.a.Rig, t}.wantAbsent(f.a.Object("v1", "Secret", "web-login"))
}
