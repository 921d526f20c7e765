package controllers_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/bus/bustest"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
	"github.com/reckon-dev/reckon/workers/internal/controllers"
)

// workflowRig reconciles Workflows on a real cluster. GROUP in a manifest stands for an API group of the test's own.
type workflowRig struct {
	*testing.T
	controllers.Workflows
	cluster *clustertest.Cluster
	proxy   *clustertest.Proxy
	group   string
	busy    bool
}

type workflowReport struct {
	ObservedGeneration int64
	Conditions         []metav1.Condition
	Problems           []string
	Revision           string
}

func (r workflowReport) ready() metav1.Condition {
	if ready := meta.FindStatusCondition(r.Conditions, "Ready"); ready != nil {
		return *ready
	}
	return metav1.Condition{}
}

func newWorkflowRig(t *testing.T) *workflowRig {
	t.Parallel()
	r := &workflowRig{T: t, cluster: clustertest.Shared(t), group: "g" + uuid.NewString()[:8] + ".test"}
	r.proxy = r.cluster.Proxy(t)
	client, err := kubeclient.New(r.proxy.Config())
	r.check(err)
	r.Workflows = controllers.Workflows{
		Cluster: client, Now: time.Now,
		Watched: func(events.Watch) bool { return true },
		Busy:    func(context.Context, string) (bool, error) { return r.busy, nil },
	}
	r.wipe()
	r.check(controllers.InstallCRDs(t.Context(), client))
	return r
}

func (r *workflowRig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *workflowRig) wipe() {
	revisions, err := store.Open(r.Context(), bustest.Start(r.T).Connect(), store.Options{})
	r.check(err)
	r.Revisions = revisions
}

func (r *workflowRig) apply(manifest string) {
	r.Helper()
	r.cluster.Apply(r.T, "default", strings.ReplaceAll(manifest, "GROUP", r.group))
}

func (r *workflowRig) put(name, spec string) {
	r.Helper()
	r.apply("apiVersion: reckon.dev/v1alpha1\nkind: Workflow\nmetadata: {name: " + name + ".GROUP}\nspec: " + spec)
}

// observe gives the zero Object for a Workflow that has gone.
func (r *workflowRig) observe(name string) kube.Object {
	live := r.cluster.Get(r.T, "reckon.dev/v1alpha1", "Workflow", "", name+"."+r.group)
	if live == nil {
		return kube.Object{}
	}
	raw, err := live.MarshalJSON()
	r.check(err)
	object, err := kube.Parse(raw)
	r.check(err)
	return object
}

// settle reconciles until the Ready condition has a reason, or with none, until the Workflow has gone.
func (r *workflowRig) settle(name, reason string) (report workflowReport) {
	r.Helper()
	clustertest.Eventually(r.T, name+" to be "+reason, func() error {
		if _, err := r.Reconcile(r.Context(), r.observe(name)); err != nil {
			return err
		}
		object := r.observe(name)
		if !object.Exists() && reason == "" {
			return nil
		}
		var whole struct{ Status workflowReport }
		r.check(json.Unmarshal(object.Raw, &whole))
		if report = whole.Status; reason == "" || report.ready().Reason != reason || report.ObservedGeneration != object.Generation {
			return fmt.Errorf("its status is %+v", report)
		}
		return nil
	})
	if reason != "" && (report.ready().Status == metav1.ConditionTrue) != (reason == "Ready") {
		r.Errorf("got %+v", report.ready())
	}
	return report
}

func (r *workflowRig) expectNoWrite(observed kube.Object, match clustertest.Match) {
	r.Helper()
	r.proxy.Reset()
	retryAfter, err := r.Reconcile(r.Context(), observed)
	match.Verb = clustertest.Write
	if writes := r.proxy.Requests(match); err != nil || retryAfter <= 0 || len(writes) > 0 {
		r.Errorf("wrote %v, and gave %v, %v", writes, retryAfter, err)
	}
}

func (r *workflowRig) crd(jsonPath string) string {
	return r.cluster.Kubectl(r.T, "get", "crd", "things."+r.group, "-o", "jsonpath="+jsonPath)
}

func (r *workflowRig) remove(name string) {
	r.cluster.Delete(r.T, "reckon.dev/v1alpha1", "Workflow", "", name+"."+r.group)
}

func thingWorkflow(version, fields string) string {
	return `{defines: {group: GROUP, version: ` + version + `, kind: Thing, spec: {` + fields + `}}, ` + thingResources + `}`
}

const (
	thingResources   = `resources: [{id: config, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${self.metadata.name}"}}}]`
	attachedWorkflow = `{attachesTo: {apiVersion: GROUP/v1, kind: Thing}, ` + thingResources + `}`
)

const thingFields = `size: "integer | default=0 minimum=0", loud: "boolean | default=false"`

func TestAWorkflowIsReadyOnceWatchedAndThenQuiet(t *testing.T) {
	r := newWorkflowRig(t)
	watched := false
	r.Watched = func(w events.Watch) bool {
		return watched && w == events.Watch{Target: events.Local, Role: events.RoleInstance, Group: r.group, Kind: "Thing"}
	}
	r.put("a", thingWorkflow("v1", thingFields))
	hash := r.settle("a", "NotWatched").Revision
	data, err := r.Revisions.Revision(t.Context(), hash)
	r.check(err)
	if revision, err := workflow.Load(data); err != nil || revision.Hash != controllers.RevisionOf(r.observe("a")) {
		t.Errorf("the stored revision is %+v, %v", revision, err)
	}
	watched = true
	if report := r.settle("a", "Ready"); len(report.Conditions) != 2 || report.Conditions[1].Type != "RolledOut" {
		t.Errorf("got %+v", report)
	}
	r.expectNoWrite(r.observe("a"), clustertest.Match{})

	r.wipe()
	r.expectNoWrite(r.observe("a"), clustertest.Match{})
	_, err = r.Revisions.Revision(t.Context(), hash)
	r.check(err)
}

func TestABrokenEditKeepsTheLastGoodRevisionThroughAWipe(t *testing.T) {
	r := newWorkflowRig(t)
	r.put("a", thingWorkflow("v1", thingFields))
	good := r.settle("a", "Ready").Revision
	r.put("a", thingWorkflow("v1", "size: intger"))
	report := r.settle("a", "Invalid")
	if report.Revision != good || !strings.Contains(report.ready().Message, "defines.spec.size") || len(report.Problems) != 1 || !meta.IsStatusConditionTrue(report.Conditions, "Stalled") {
		t.Errorf("got %+v", report)
	}
	r.wipe()
	r.expectNoWrite(r.observe("a"), clustertest.Match{})
	_, err := r.Revisions.Revision(t.Context(), good)
	r.check(err)

	r.put("a", thingWorkflow("v1", "size: integer"))
	if report := r.settle("a", "Ready"); report.Revision == good || len(report.Problems) > 0 {
		t.Errorf("got %+v", report)
	}
	if field := r.crd("{.spec.versions[0].schema.openAPIV3Schema.properties.spec.properties.loud}"); !strings.Contains(field, "Removed") {
		t.Errorf("a removed field, which the earlier revision still reads, is %q", field)
	}
}

func TestAnOldObservationPutsNoOldSchemaBack(t *testing.T) {
	r := newWorkflowRig(t)
	r.put("a", thingWorkflow("v1", "size: integer"))
	r.settle("a", "Ready")
	old := r.observe("a")
	r.put("a", thingWorkflow("v1", thingFields))
	r.settle("a", "Ready")
	r.expectNoWrite(old, clustertest.Match{Resource: "customresourcedefinitions"})
}

func TestAnEditedOrDeletedCRDIsPutBack(t *testing.T) {
	r := newWorkflowRig(t)
	r.put("a", thingWorkflow("v1", thingFields))
	r.settle("a", "Ready")
	r.cluster.Kubectl(t, "patch", "crd", "things."+r.group, "--type=json", "-p", `[{"op":"remove","path":"/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/loud"}]`)
	r.settle("a", "Ready")
	if schema := r.crd("{.spec.versions[0].schema}"); !strings.Contains(schema, "loud") {
		t.Errorf("got %s", schema)
	}
	r.cluster.Kubectl(t, "delete", "crd", "things."+r.group)
	r.settle("a", "Ready")
	r.apply("apiVersion: GROUP/v1\nkind: Thing\nmetadata: {name: a}")
}

func TestTheKindIsFixedButItsVersionMayChange(t *testing.T) {
	r := newWorkflowRig(t)
	original := thingWorkflow("v1", "size: integer")
	r.put("a", original)
	good := r.settle("a", "Ready").Revision
	r.apply("apiVersion: GROUP/v1\nkind: Thing\nmetadata: {name: a}\nspec: {size: 3}")
	for _, changed := range []string{
		strings.Replace(original, "Thing", "Other", 1),
		strings.Replace(original, "GROUP", "other.GROUP", 1),
		strings.Replace(original, "kind: Thing", "kind: Thing, scope: Cluster", 1),
		attachedWorkflow,
	} {
		r.put("a", strings.Replace(changed, `metadata: {`, `metadata: {namespace: default, `, 1))
		if report := r.settle("a", "KindChanged"); report.Revision != good {
			t.Errorf("got %+v", report)
		}
	}
	r.put("a", thingWorkflow("v2", thingFields))
	r.settle("a", "Ready")
	r.expectNoWrite(r.observe("a"), clustertest.Match{})
	if got := r.crd("{.spec.versions[?(@.served==true)].name} {.spec.versions[?(@.storage==true)].name}"); got != "v2 v1 v2" {
		t.Errorf("served and stored: %s", got)
	}
	if size := r.cluster.Kubectl(t, "get", "things.v2."+r.group, "a", "-o", "jsonpath={.spec.size}"); size != "3" {
		t.Errorf("the stored instance has size %q", size)
	}
}

func TestAStrangersCRDIsTakenOnlyOnRequest(t *testing.T) {
	r := newWorkflowRig(t)
	r.apply(fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: things.GROUP
  ownerReferences: [{apiVersion: v1, kind: Namespace, name: default, uid: %s}]
spec:
  group: GROUP
  scope: Namespaced
  names: {kind: Thing, plural: things}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]`, r.cluster.Get(t, "v1", "Namespace", "", "default").GetUID()))
	r.put("a", thingWorkflow("v1", thingFields))
	if report := r.settle("a", "CRDConflict"); report.Revision != "" || !strings.Contains(report.ready().Message, "reckon.dev/adopt-crd=true") || r.crd("{.metadata.generation}") != "1" {
		t.Errorf("got %+v", report)
	}
	r.cluster.Kubectl(t, "annotate", "workflows.reckon.dev", "a."+r.group, "reckon.dev/adopt-crd=true")
	r.settle("a", "Ready")
	if owners := r.crd("{.metadata.ownerReferences}"); owners != "" {
		t.Errorf("the CRD is still owned by %s", owners)
	}
}

func TestOneWorkflowAtATimeDefinesAKind(t *testing.T) {
	r := newWorkflowRig(t)
	r.put("a", thingWorkflow("v1", thingFields))
	r.settle("a", "Ready")
	r.put("b", thingWorkflow("v1", thingFields))
	r.cluster.Kubectl(t, "annotate", "workflows.reckon.dev", "b."+r.group, "reckon.dev/adopt-crd=true")
	if message := r.settle("b", "CRDConflict").ready().Message; !strings.Contains(message, "a."+r.group) {
		t.Errorf("got %q", message)
	}
	r.put("c", strings.Replace(thingWorkflow("v1", thingFields), "kind: Thing", "kind: Thing, plural: thingies", 1))
	r.settle("c", "CRDConflict")
	r.remove("a")
	r.settle("a", "")
	r.settle("b", "Ready")
}

func TestDeletingAWorkflowWaitsForItsInstancesAndKeepsItsCRD(t *testing.T) {
	r := newWorkflowRig(t)
	r.put("a", thingWorkflow("v1", "size: integer"))
	before := r.settle("a", "Ready").Revision
	r.apply("apiVersion: GROUP/v1\nkind: Thing\nmetadata: {name: a, finalizers: [reckon.dev/teardown]}")
	r.remove("a")
	r.settle("a", "WaitingForInstances")
	r.expectNoWrite(r.observe("a"), clustertest.Match{})
	r.put("a", thingWorkflow("v1", thingFields))
	if r.settle("a", "WaitingForInstances").Revision == before {
		t.Error("an edit during deletion was ignored")
	}
	r.apply("apiVersion: GROUP/v1\nkind: Thing\nmetadata: {name: a}")
	r.settle("a", "")
	if r.crd("{.metadata.deletionTimestamp}") != "" {
		t.Error("the CRD is being deleted")
	}
}

func TestAnAttachedWorkflowWaitsForItsKindAndThenForItsTeardowns(t *testing.T) {
	r := newWorkflowRig(t)
	spec := thingWorkflow("v1", thingFields)
	r.put("attached", attachedWorkflow)
	r.settle("attached", "KindNotServed")
	r.put("a", spec)
	r.settle("a", "Ready")
	r.settle("attached", "Ready")

	finalizer := controllers.FinalizerFor(&workflow.Revision{Name: "attached." + r.group, Attached: true})
	r.apply("apiVersion: GROUP/v1\nkind: Thing\nmetadata: {name: a, finalizers: [reckon.dev/teardown, " + finalizer + "]}")
	r.remove("attached")
	r.settle("attached", "WaitingForInstances")
	r.busy = true
	r.apply("apiVersion: GROUP/v1\nkind: Thing\nmetadata: {name: a, finalizers: [reckon.dev/teardown]}")
	r.expectNoWrite(r.observe("attached"), clustertest.Match{})
	r.busy = false
	r.settle("attached", "")
}

// It is not parallel, because it takes a CRD away for a moment.
func TestProcessesInstallTheCRDsTogetherAndThenWriteNothing(t *testing.T) {
	cluster := clustertest.Shared(t)
	cluster.Kubectl(t, "delete", "crd", "targets.reckon.dev", "--ignore-not-found")
	proxy := cluster.Proxy(t)
	install := func() error {
		client, err := kubeclient.New(proxy.Config())
		if err != nil {
			return err
		}
		return controllers.InstallCRDs(t.Context(), client)
	}
	var processes errgroup.Group
	for range 3 {
		processes.Go(install)
	}
	if err := processes.Wait(); err != nil {
		t.Fatal(err)
	}
	cluster.Apply(t, "", "apiVersion: reckon.dev/v1alpha1\nkind: Target\nmetadata: {name: needs-no-spec}")
	proxy.Reset()
	if err := install(); err != nil || proxy.Count(clustertest.Match{Verb: clustertest.Write}) > 0 {
		t.Errorf("wrote %v, and gave %v", proxy.Requests(clustertest.Match{Verb: clustertest.Write}), err)
	}
}

func TestAttachedFinalizersAreValidAndDistinct(t *testing.T) {
	seen := map[string]bool{events.TeardownFinalizer: true}
	for length := 1; length < 253; length++ {
		for _, last := range []string{"a", "b"} {
			finalizer := controllers.FinalizerFor(&workflow.Revision{Name: strings.Repeat("a", length) + last, Attached: true})
			if problems := validation.IsQualifiedName(finalizer); len(problems) > 0 || seen[finalizer] {
				t.Fatalf("%s: repeated, or %v", finalizer, problems)
			}
			seen[finalizer] = true
		}
	}
}

func TestSourcesCoverWhatARevisionReadsAndMakesLocally(t *testing.T) {
	documents, err := document.Parse("sources.yaml", []byte(`
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: sources}
spec:
  defines: {group: example.test, version: v1, kind: Thing}
  uses: [{id: profile, ref: {apiVersion: v1, kind: ConfigMap, name: profile}, hold: true}]
  resources:
    - {id: a, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}}
    - {id: b, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: b}}}
    - {id: far, targets: {selector: {}}, template: {apiVersion: v1, kind: Service, metadata: {name: c}}}
  plans:
    - {name: backup, steps: [{name: dump, job: {template: {spec: {containers: [{name: a, image: a}]}}}}]}
`))
	if err != nil {
		t.Fatal(err)
	}
	revision, problems := workflow.Compile(documents[0], nil)
	if revision == nil {
		t.Fatal(problems)
	}
	var got []string
	for _, source := range controllers.Sources(revision) {
		got = append(got, fmt.Sprint(source.Role, " ", source.Group, "/", source.Version, " ", source.Kind))
	}
	want := []string{"instance example.test/v1 Thing", "child /v1 ConfigMap", "child batch/v1 Job", "reference /v1 ConfigMap", "reference example.test/v1 Thing"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
