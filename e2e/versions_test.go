package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

func TestAnInstanceKeepsItsShapeUntilItsVersionIsRetired(t *testing.T) {
	const alpha = `
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: widget-$NS}
spec:
  defines: {group: $GROUP, version: v1alpha1, kind: Widget, spec: {value: string, tone: string}, status: {alpha: "${self.spec.value}"}}
  resources:
    - {id: still, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: a-still}}}
    - {id: config, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: a-config}, data: {text: "${self.apiVersion} ${self.spec.value} ${self.spec.tone}"}}}`
	t.Parallel()
	k := widgets{servertest.Shared(t), t}
	workflow := k.Apply(alpha)
	k.Apply(fmt.Sprintf(`{apiVersion: $GROUP/v1alpha1, kind: Widget, metadata: {name: a, annotations: {%s: %q}}, spec: {value: one, tone: dark}}`,
		events.AnnotationRevision, k.value(workflow, "status.revision"))).AwaitReady()

	t.Log("v1 drops a spec field and a status field, and the pinned instance still has both")
	stable := strings.NewReplacer("version: v1alpha1", "version: v1", ", tone: string", "", " ${self.spec.tone}", "", "{alpha:", "{stable:").Replace(alpha)
	k.Cluster.Apply(t, k.NS, k.Expand(stable))
	refusal := workflow.AwaitCondition("Stalled", "spec.tone is gone").Condition("Stalled").Message
	workflow.Patch(fmt.Sprintf(`{"metadata": {"annotations": {%q: %q}}}`, events.AnnotationAllowBreaking, refusal[strings.LastIndex(refusal, "=")+1:]))
	workflow.AwaitCondition("Ready", "")
	w := k.widget(k.Object("$GROUP/v1", "Widget", "a"))
	w.set(`"value": "two"`)
	w.configMap("config").AwaitField("data.text", k.Expand("$GROUP/v1alpha1 two dark"))
	w.AwaitField("status.alpha", "two")
	w.set(`"tone": "light"`)
	w.configMap("config").AwaitField("data.text", k.Expand("$GROUP/v1alpha1 two light"))
	t.Log("the loss of that field is accepted only once")
	k.Apply(strings.Replace(stable, "{value: string", "{other: string, value: string", 1))

	w.Patch(fmt.Sprintf(`{"metadata": {"annotations": {%q: null}}}`, events.AnnotationRevision))
	w.configMap("config").AwaitField("data.text", k.Expand("$GROUP/v1 two"))
	k.Eventually("the owner reference of an object that no run changes", func() error {
		return servertest.Equal("its version", k.value(w.configMap("still"), "metadata.ownerReferences.0.apiVersion"), k.Expand("$GROUP/v1"))
	})

	t.Log("the old version stays retired through a later edit")
	crd := k.Object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.$GROUP").In("")
	k.wantValue(crd, "spec.versions.1.deprecated", "true")
	k.Eventually("the field to leave the CRD", func() error {
		return servertest.Equal("its type", k.value(crd, "spec.versions.0.schema.openAPIV3Schema.properties.spec.properties.tone"), "<nil>")
	})
	k.Kubectl(t, "patch", "crd", crd.Name, "--type=json", "-p",
		`[{"op": "test", "path": "/spec/versions/1/name", "value": "v1alpha1"}, {"op": "replace", "path": "/spec/versions/1/served", "value": false}]`)
	k.Apply(strings.Replace(stable, "{value: string", "{more: string, value: string", 1))
	k.wantValue(crd, "spec.versions.1.served", "false")
	k.Apply(`{apiVersion: $GROUP/v1, kind: Widget, metadata: {name: a}, spec: {value: two, more: x}}`)
	w.set(`"value": "three"`)
	w.configMap("config").AwaitField("data.text", k.Expand("$GROUP/v1 three"))
	w.Delete()
	w.AwaitGone()
	w.configMap("still").AwaitGone()
}

func TestAFieldIsAddedToAHeldCRDAndUsedAtOnce(t *testing.T) {
	const body = `
  otherNamespaces: true
  resources:
    - id: gadget
      template: {apiVersion: $GROUP/v1, kind: Gadget, metadata: {name: a}, spec: {size: 1}}
    - id: crd
      template:
        apiVersion: apiextensions.k8s.io/v1
        kind: CustomResourceDefinition
        metadata: {name: gadgets.$GROUP}
        spec:
          group: $GROUP
          scope: Namespaced
          names: {kind: Gadget, plural: gadgets}
          versions:
            - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {size: {type: integer}}}}}}}`
	k := sharedWidgets(t, body)
	w := k.ready("w", "")
	used := strings.Replace(body, "{size: 1}", "{size: 1, colour: red}", 1)
	k.Cluster.Apply(t, k.NS, k.Expand(widgetHead+used))
	k.Object("reckon.dev/v1alpha1", "Workflow", "widget-$NS").In("").AwaitCondition("Stalled", "colour: no such field")

	k.revise(strings.Replace(used, "{size: {type", "{colour: {type: string}, size: {type", 1), w)
	k.Object("$GROUP/v1", "Gadget", "a").AwaitField("spec.colour", "red")
	w.AwaitReady()
	w.wantPlans("deploy, deploy")
}

func TestAPlanRunsWhenItsResourceChanges(t *testing.T) {
	const body = `
  resources:
    - {id: source, template: $MAP(source)}
    - id: config
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: w-config}, data: {edition: one, image: "${self.spec.image}", note: "${source.data.?note.orValue('')}"}}
  plans:
    - {name: upgrade, onChange: [config], steps: [{name: roll, apply: [config]}]}`
	k := sharedWidgets(t, body)
	w := k.ready("w", "")
	w.set(`"value": "2"`)
	w.configMap("source").AwaitField("data.value", "2")
	w.AwaitReady()
	w.set(`"image": "app:2"`)
	w.configMap("config").AwaitField("data.image", "app:2")
	w.AwaitReady()
	k.revise(body+"\n    - {name: report, steps: [{name: rest, sleep: 0s}]}", w)
	k.revise(strings.Replace(body, "edition: one", "edition: two", 1), w)
	w.configMap("config").AwaitField("data.edition", "two")
	w.AwaitReady()
	w.configMap("source").Patch(`{"data": {"note": "live"}}`)
	w.configMap("config").AwaitField("data.note", "live")
	w.AwaitReady()
	w.wantPlans("deploy, deploy, upgrade, upgrade, upgrade")
}
