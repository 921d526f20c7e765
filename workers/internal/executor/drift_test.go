package executor_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/workers/internal/executor"
)

const deployment = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, labels: {team: a}, annotations: {}, finalizers: [example.com/mine]},
  spec: {replicas: 2, paused: true, selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}},
    spec: {containers: [{name: main, image: one, args: [a, b], env: [{name: A, value: "1"}], resources: {limits: {cpu: 1000m}}}]}}}}`

const containers = "/spec/template/spec/containers"

func TestDriftIsAChangeToWhatTheManifestSets(t *testing.T) {
	const binding = `{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: web}, roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: User, name: ann}]}`
	const secret = `{apiVersion: v1, kind: Secret, metadata: {name: web}, stringData: {token: one}}`
	b := newBench(t)
	for i, test := range []struct {
		name, manifest, edit string
		ignore               string
		drift                bool
	}{
		{"a changed value", deployment, `{spec: {replicas: 3}}`, "", true},
		{"a removed label", deployment, `{metadata: {labels: {team: null}}}`, "", true},
		{"a changed image", deployment, `[{op: replace, path: ` + containers + `/0/image, value: two}]`, "", true},
		{"an added argument", deployment, `[{op: add, path: ` + containers + `/0/args/-, value: c}]`, "", true},
		{"a removed finalizer", deployment, `{metadata: {finalizers: null}}`, "", true},
		{"an added subject", binding, `[{op: add, path: /subjects/-, value: {kind: User, name: eve}}]`, "", true},
		{"a changed stringData key", secret, `{stringData: {token: two}}`, "", true},
		{"another key", secret, `{stringData: {other: two}}`, "", false},
		{"an injected sidecar", deployment, `[{op: add, path: ` + containers + `/0, value: {name: proxy, image: proxy}}]`, "", false},
		{"an injected variable", deployment, `[{op: add, path: ` + containers + `/0/env/0, value: {name: B, value: "2"}}]`, "", false},
		{"others' metadata", deployment, `{metadata: {labels: {x: z}, annotations: {x: z}, finalizers: [example.com/theirs, example.com/mine]}}`, "", false},
		{"a field that is not set", deployment, `{spec: {minReadySeconds: 3}}`, "", false},
		{"the stamp", deployment, `{metadata: {labels: {` + events.LabelCommand + `: "99"}}}`, "", false},
		{"an ignored value", deployment, `{spec: {replicas: 3}}`, "spec.replicas", false},
		{"an ignored image", deployment, `[{op: replace, path: ` + containers + `/0/image, value: two}]`, "spec.template.spec.containers.*.image", false},
	} {
		command := b.applyOf(strings.Replace(test.manifest, "name: web", fmt.Sprintf("name: web-%d", i), 1))
		if test.ignore != "" {
			command.Desired.Ignore = [][]string{strings.Split(test.ignore, ".")}
		}
		applied := b.want(command, nil, events.Created).Result.Fingerprint
		fingerprint := func() string {
			live, err := b.executor.Read(b.ctx, command.Object, "v1", "")
			if err != nil {
				t.Fatal(err)
			}
			return executor.Fingerprint(command.Desired, tree(t, live))
		}
		if applied == "" || fingerprint() != applied {
			t.Errorf("%s: drifted before the edit", test.name)
		}
		b.edit(command.Object, test.edit)
		if drift := fingerprint() != applied; drift != test.drift {
			t.Errorf("%s: drift is %v, want %v", test.name, drift, test.drift)
		}
	}
}

func TestAnApplyLeavesIgnoredPathsAsTheyAre(t *testing.T) {
	b := newBench(t)
	ignore := [][]string{{"spec", "replicas"}, {"spec", "template", "spec", "containers", "*", "image"}}
	create := b.applyOf(deployment)
	create.Desired.Ignore = ignore
	ref := create.Object
	created := b.want(create, nil, events.Created)
	update := func(changes ...string) {
		t.Helper()
		command := b.updateOf(created, strings.NewReplacer(changes...).Replace(deployment))
		command.Desired.Ignore = ignore
		if result := b.execute(command, nil).Result; result.Fingerprint == "" {
			t.Fatalf("%+v", result)
		}
	}

	update("replicas: 2", "replicas: 7", "image: one", "image: other")
	b.wantField(ref, 2, "spec", "replicas")
	b.wantField(ref, "one", "spec", "template", "spec", "containers", 0, "image")
	update("replicas: 2,", "")
	b.wantField(ref, 2, "spec", "replicas")

	b.edit(ref, `[{op: replace, path: /spec/replicas, value: 5}, {op: replace, path: `+containers+`/0/image, value: two}]`)
	update("containers: [", "containers: [{name: added, image: new}, ")
	b.wantField(ref, 5, "spec", "replicas")
	b.wantField(ref, "new", "spec", "template", "spec", "containers", 0, "image")
	b.wantField(ref, "two", "spec", "template", "spec", "containers", 1, "image")
	for _, entry := range b.field(ref, "metadata", "managedFields").([]any) {
		if at(entry, "operation") == "Apply" && at(entry, "fieldsV1", "f:spec", "f:replicas") != nil {
			t.Error("Reckon took a share in a field that another manager owns")
		}
	}
}

func TestAnIgnoredFieldInAListThatIsReplacedWholeIsSentAgain(t *testing.T) {
	const manifest = `{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: x}, rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}`
	b := newBench(t)
	created := b.want(b.applyOf(manifest), nil, events.Created)
	update := b.updateOf(created, strings.Replace(manifest, "pods", "services", 1))
	update.Desired.Ignore = [][]string{{"rules", "*", "verbs"}}
	b.edit(update.Object, `[{op: add, path: /rules/0/verbs/-, value: list}]`)
	b.want(update, nil, events.Configured)
	b.wantField(update.Object, "[get list]", "rules", 0, "verbs")
	b.wantField(update.Object, "[services]", "rules", 0, "resources")
}

func TestTheRivalIsTheLastOtherWriterOutsideStatus(t *testing.T) {
	object := tree(t, toJSON(t, `{metadata: {managedFields: [
    {manager: scaler, subresource: scale, time: "2020-01-03T00:00:00Z"},
    {manager: editor, time: "2020-01-02T00:00:00Z"},
    {manager: reckon, time: "2020-01-04T00:00:00Z"},
    {manager: controller, subresource: status, time: "2020-01-05T00:00:00Z"}]}}`))
	if got := executor.LastManager(object); got != "scaler" {
		t.Errorf("got %q", got)
	}
}
