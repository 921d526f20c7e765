package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reckon-dev/reckon/workers/server/servertest"
)

func TestValuesKeepTheirTypeAndText(t *testing.T) {
	t.Parallel()
	rig := servertest.Shared(t)
	rig.Apply(`
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: sink-$NS}
spec:
  defines: {group: $GROUP, version: v1, kind: Sink, spec: {texts: "[]string", numbers: "[]integer", big: integer, ratio: number, flag: boolean}}
  resources: []
---
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: source-$NS}
spec:
  defines:
    group: $GROUP
    version: v1
    kind: Source
    spec: {texts: "[]string", numbers: "[]integer", big: integer, ratio: number, flag: boolean}
    status: {big: "${sink.spec.big}"}
  resources:
    - id: sink
      template:
        apiVersion: $GROUP/v1
        kind: Sink
        metadata: {name: out}
        spec: {texts: "${self.spec.texts}", numbers: "${self.spec.numbers}", big: "${self.spec.big}", ratio: "${self.spec.ratio}", flag: "${self.spec.flag}"}
    - id: echo
      forEach: ${sink.spec.texts}
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: "echo-${index}"}
        data: {whole: "${item}", joined: "${sink.spec.big}/${sink.spec.numbers[0]}/${item}/$${kept}"}
`)
	texts := []any{"yes", "007", "1e3", "null", "a: b\n- c", "${self}", "$${x}", "日本語 🙂 مرحبا", "<b>&\u2028", " ", ""}
	spec := map[string]any{"texts": texts, "numbers": []any{int64(1000000), int64(-9007199254740993)}, "big": int64(9007199254740993), "ratio": 0.1, "flag": false}
	text, _ := json.Marshal(map[string]any{"apiVersion": "$GROUP/v1", "kind": "Source", "metadata": map[string]any{"name": "in"}, "spec": spec})
	source := rig.Apply(string(text))
	source.AwaitReady()

	if diff := cmp.Diff(spec, rig.Object("$GROUP/v1", "Sink", "out").Get().Object["spec"]); diff != "" {
		t.Errorf("the child's spec differs (-want +got):\n%s", diff)
	}
	for i, want := range texts {
		got := rig.ConfigMap(fmt.Sprint("echo-", i)).Get().Object["data"]
		if diff := cmp.Diff(map[string]any{"whole": want, "joined": fmt.Sprintf("9007199254740993/1000000/%s/${kept}", want)}, got); diff != "" {
			t.Errorf("text %d differs (-want +got):\n%s", i, diff)
		}
	}
	source.AwaitField("status.big", int64(9007199254740993))
}

func TestALargeChildAndALongNameWork(t *testing.T) {
	t.Parallel()
	rig := servertest.Shared(t)
	rig.Apply(`
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: blob-$NS}
spec:
  defines: {group: $GROUP, version: v1, kind: Blob, spec: {value: string}}
  resources:
    - id: data
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${self.metadata.name}"}, data: {value: "${self.spec.value}"}}
`)
	name := strings.Repeat("abcdefghi.", 25) + "xyz"
	var blob servertest.Object
	for _, filler := range []string{"0123456789", "9876543210"} {
		value := strings.Repeat(filler, 90_000)
		blob = rig.Apply(fmt.Sprintf(`{"apiVersion": "$GROUP/v1", "kind": "Blob", "metadata": {"name": %q}, "spec": {"value": %q}}`, name, value))
		blob.AwaitReady()
		if got, _, _ := unstructured.NestedString(rig.ConfigMap(name).Get().Object, "data", "value"); got != value {
			t.Errorf("the child has %d bytes that are not the %d asked for", len(got), len(value))
		}
	}
	blob.Delete()
	blob.AwaitGone()
	rig.ConfigMap(name).AwaitGone()
}

func TestABrokenWorkflowKeepsItsLastGoodRevision(t *testing.T) {
	t.Parallel()
	rig := servertest.Shared(t)
	definition := rig.Apply(chain)
	web := newChain(rig, "web", "1")
	web.AwaitReady()

	rig.Cluster.Apply(t, "", rig.Expand(strings.Replace(chain, "${a.data.value}", "${self.spec.valeu}", 1)))
	definition.Await(func(object *unstructured.Unstructured) error {
		status, _ := json.Marshal(object.Object["status"])
		return servertest.Equal("the field is named in "+string(status), strings.Contains(string(status), "resources[b].template.data.value") && strings.Contains(string(status), `"False"`), true)
	})
	web.Patch(`{"spec": {"value": "2"}}`)
	web.AwaitReady()
	rig.ConfigMap("web-b").AwaitField("data.value", "2")

	// A corrected one reaches the instance, and what it no longer declares is pruned.
	withoutLast, _, _ := strings.Cut(chain, "    - id: c")
	rig.Apply(withoutLast + `
    - id: c
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: renamed}, data: {value: new}}`)
	web.AwaitField("status.last", "new")
	rig.ConfigMap("web-c").AwaitGone()
}
