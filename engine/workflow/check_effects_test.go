package workflow

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/reckon-dev/reckon/engine/workflow/document"
)

func parseSite(t *testing.T, fields string) document.Document {
	t.Helper()
	documents, err := document.Parse("site.yaml", []byte(`{apiVersion: reckon.dev/v1alpha1, kind: Workflow, metadata: {name: site},
  spec: {defines: {group: example.com, version: v1, kind: Site, spec: {a: boolean, name: string}}, `+fields+`}}`))
	if err != nil {
		t.Fatal(err)
	}
	return documents[0]
}

func TestWhatCannotWorkIsRefusedButAStoredRevisionLoads(t *testing.T) {
	const template = `template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${self.spec.name}"}}`
	const config = `resources: [{id: config, ` + template + `}], `
	step := func(fields string) string { return config + `plans: [{name: p, steps: [{name: s, ` + fields + `}]}]` }
	pair := func(a, b string) string {
		return `resources: [{id: a, ` + a + template + `}, {id: b, ` + b + template + `}]`
	}
	for fields, want := range map[string]string{
		step(`apply: [config], batch: {size: 1}`):                           "batch: has no effect",
		step(`apply: [config], forEach: "${[1]}"`):                          "forEach: has no effect",
		step(`delete: [config], forEach: "${[1]}"`):                         "forEach: has no effect",
		step(`apply: [config], with: {status: {a: b}}`):                     "status: has no effect",
		step(`apply: [config], with: {status: {a: "", b: []}}`):             "",
		step(`apply: [config], with: {metadata: {generateName: a}}`):        "generateName: has no effect",
		step(`approve: {}, retries: 1`):                                     "retries: has no effect",
		step(`approve: {}, retries: 1, timeout: 1h`):                        "",
		step(`job: {suspend: true, template: {}}`):                          "suspend: has no effect",
		config + `plans: [{name: delete, onFailure: [p]}, {name: p}]`:       "onFailure: has no effect",
		config + `plans: [{name: p, interruptible: true}]`:                  "interruptible: has no effect",
		config + `plans: [{name: p, schedule: "@every 1h", timeZone: UTC}]`: "timeZone: has no effect",
		`resources: [{id: a, timeout: 0s, ` + template + `}]`:               "timeout: has no effect",
		pair(``, ``):                         "resources[a] and resources[b] are the same ConfigMap",
		pair(``, `when: "${self.spec.a}", `): "are the same ConfigMap",
		pair(`when: "${self.spec.a}", `, `when: "${self.spec.a}", `):  "are the same ConfigMap",
		pair(`when: "${self.spec.a}", `, `when: "${!self.spec.a}", `): "",
		pair(``, `targets: {selector: {}}, `):                         "",
	} {
		doc := parseSite(t, fields)
		revision, problems := Compile(doc, nil)
		if (revision != nil) != (want == "") || !strings.Contains(fmt.Sprint(problems), want) {
			t.Errorf("%s: got %v, want %q", fields, problems, want)
		}
		if _, err := Load(compile(doc).revision.Bytes()); err != nil {
			t.Errorf("%s does not load: %v", fields, err)
		}
	}
}

func TestMetadataThatIsDroppedIsWarnedOf(t *testing.T) {
	schemas := Schemas{{Version: "v1", Kind: "Namespace"}: {ClusterScoped: true}, {Version: "v1", Kind: "ConfigMap"}: {}}
	resource := func(kind, metadata string) string {
		return `resources: [{id: a, template: {apiVersion: v1, kind: ` + kind + `, metadata: {name: a, ` + metadata + `}}}]`
	}
	for fields, want := range map[string]string{
		resource("ConfigMap", `uid: abc`):                                                "uid: has no effect",
		resource("ConfigMap", `resourceVersion: "7"`):                                    "resourceVersion: has no effect",
		resource("ConfigMap", `creationTimestamp: null, namespace: b`):                   "",
		resource("Namespace", `namespace: b`):                                            "namespace: has no effect",
		`uses: [{id: a, ref: {apiVersion: v1, kind: Namespace, name: a, namespace: b}}]`: "namespace: has no effect",
	} {
		revision, problems := Compile(parseSite(t, fields), schemas)
		told := fmt.Sprint(problems)
		if revision == nil || !strings.Contains(told, want) || want == "" && strings.Contains(told, "no effect") {
			t.Errorf("%s: got %v, want a warning with %q", fields, problems, want)
		}
	}
}

func TestWhatOnlyAWaitReadsIsNoInput(t *testing.T) {
	revision, problems := Compile(parseSite(t, `
  uses: [{id: gate, readyWhen: "${has(gate.data)}", ref: {apiVersion: v1, kind: ConfigMap, name: gate}}, {id: both, ref: {apiVersion: v1, kind: ConfigMap, name: both}}],
  resources: [{id: config, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${both.data.name}"}}}],
  plans: [{name: p, steps: [{name: s, wait: "${gate.data.open == both.data.open && self.metadata.labels.a == previous.metadata.labels.b}"}]}]`), nil)
	if revision == nil {
		t.Fatal(problems)
	}
	got := []document.Paths{revision.InputReads("gate"), revision.InputReads("both"), revision.InputReads("self"), revision.WaitReads("both"), revision.WaitReads("self")}
	want := []document.Paths{nil, {{"data", "name"}}, {{"metadata", "labels", "b"}}, {{"data", "open"}}, {{"metadata", "labels", "a"}}}
	if diff := cmp.Diff(want, got); diff != "" || !revision.OnlyWaitsOn("gate") || revision.OnlyWaitsOn("both") {
		t.Errorf("only the gate should be no input, and (-want +got):\n%s", diff)
	}
}
