package devcluster_test

// These tests pin the behaviour of Kubernetes on which Reckon's guarantees rest.

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
)

const (
	finalizer = "example.com/keep"
	service   = `{apiVersion: v1, kind: Service, metadata: {name: x, labels: {stamp: a}}, spec: {selector: {app: x}, ports: [{port: 80}]}}`
	widget    = `{apiVersion: example.com/v1, kind: Widget, metadata: {name: x}}`
)

func crd(kind, description string) string {
	return fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[2]ss.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: %[1]s, plural: %[2]ss}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema: {openAPIV3Schema: {type: object, description: %[3]s, x-kubernetes-preserve-unknown-fields: true}}
`, kind, strings.ToLower(kind), description)
}

func sharedNamespace(t *testing.T) (*clustertest.Cluster, string) {
	t.Helper()
	t.Parallel()
	c := clustertest.Shared(t)
	return c, c.Namespace(t)
}

func wantCode(t *testing.T, what string, err error, want int32) {
	t.Helper()
	got := int32(http.StatusOK)
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		got = status.Status().Code
	} else if err != nil {
		t.Fatalf("%s: %v", what, err)
	}
	if got != want {
		t.Errorf("%s: got %d (%v), want %d", what, got, err, want)
	}
}

func finalized(name string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, finalizers: [%s]}}`, name, finalizer)
}

func owned(name, owner string, uid types.UID) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, ownerReferences: [
  {apiVersion: v1, kind: ConfigMap, name: %s, uid: %s, controller: true, blockOwnerDeletion: true}]}}`, name, owner, uid)
}

func TestApplyTakesPreconditions(t *testing.T) {
	c, ns := sharedNamespace(t)
	c.Apply(t, "", crd("Widget", "one"))
	for _, manifest := range []string{configMap("x", ""), service, widget} {
		object := clustertest.Objects(t, manifest)[0]
		client := c.Resource(t, object.GetAPIVersion(), object.GetKind(), ns)
		tries := 0
		apply := func(what string, uid types.UID, version string, want int32) *unstructured.Unstructured {
			tries++
			object.SetUID(uid)
			object.SetResourceVersion(version)
			object.SetLabels(map[string]string{"try": fmt.Sprint(tries)})
			stored, err := client.Apply(t.Context(), "x", object, metav1.ApplyOptions{FieldManager: "test", Force: true})
			wantCode(t, object.GetKind()+": "+what, err, want)
			return stored
		}
		apply("a UID for a missing object", "other", "", http.StatusConflict)
		made := apply("version 1 for a missing object", "", "1", http.StatusOK)
		apply("version 1 for an existing object", "", "1", http.StatusConflict)
		apply("another UID", "other", "", http.StatusUnprocessableEntity)
		changed := apply("its UID and version", made.GetUID(), made.GetResourceVersion(), http.StatusOK)
		apply("a stale version", made.GetUID(), made.GetResourceVersion(), http.StatusConflict)
		if version(t, changed) <= version(t, made) {
			t.Errorf("%s: versions do not rise", object.GetKind())
		}
	}
}

func TestStatusMergePatchIgnoresUID(t *testing.T) {
	c, ns := sharedNamespace(t)
	c.Apply(t, "", crd("Widget", "one"))
	stale := c.Apply(t, ns, widget).GetResourceVersion()
	for _, test := range []struct {
		kind  types.PatchType
		patch string
		want  int32
	}{
		{types.MergePatchType, `{"metadata":{"uid":"other"},"status":{"n":1}}`, http.StatusOK},
		{types.MergePatchType, `{"metadata":{"resourceVersion":"` + stale + `"},"status":{"n":2}}`, http.StatusConflict},
		{types.JSONPatchType, `[{"op":"test","path":"/metadata/uid","value":"other"},{"op":"add","path":"/status","value":{}}]`, http.StatusUnprocessableEntity},
	} {
		_, err := c.Resource(t, "example.com/v1", "Widget", ns).Patch(t.Context(), "x", test.kind, []byte(test.patch), metav1.PatchOptions{}, "status")
		wantCode(t, test.patch, err, test.want)
	}
}

func TestTerminatingObjectTakesNoNewFinalizer(t *testing.T) {
	c, ns := sharedNamespace(t)
	c.Apply(t, ns, finalized("x"))
	c.Delete(t, "v1", "ConfigMap", ns, "x")
	_, err := c.Resource(t, "v1", "ConfigMap", ns).Patch(t.Context(), "x", types.JSONPatchType,
		[]byte(`[{"op":"add","path":"/metadata/finalizers/-","value":"example.com/late"}]`), metav1.PatchOptions{})
	wantCode(t, "adding a finalizer", err, http.StatusUnprocessableEntity)
}

func TestDeploymentReactsToAnnotationsButNotLabels(t *testing.T) {
	c, ns := sharedNamespace(t)
	c.Apply(t, ns, workload("Deployment", "web", "web"))
	before := c.Await(t, "apps/v1", "Deployment", ns, "web", field("status.readyReplicas", "1")).GetGeneration()
	for i, key := range []string{"labels", "annotations"} {
		after, err := c.Resource(t, "apps/v1", "Deployment", ns).Patch(t.Context(), "web", types.MergePatchType,
			fmt.Appendf(nil, `{"metadata":{%q:{"stamp":"a"}}}`, key), metav1.PatchOptions{})
		if err != nil {
			t.Fatal(err)
		}
		if got := after.GetGeneration(); got != before+int64(i) {
			t.Errorf("a change of %s took the generation from %d to %d", key, before, got)
		}
	}
	clustertest.Eventually(t, "the annotation alone to be copied", func() error {
		sets, err := c.Resource(t, "apps/v1", "ReplicaSet", ns).List(t.Context(), metav1.ListOptions{})
		if err == nil && (sets.Items[0].GetAnnotations()["stamp"] != "a" || sets.Items[0].GetLabels()["stamp"] != "") {
			return fmt.Errorf("the ReplicaSet has %v", sets.Items[0].Object["metadata"])
		}
		return err
	})
}

func TestCascadesDoNotWaitForAnOwnersFinalizer(t *testing.T) {
	c, ns := sharedNamespace(t)
	deleteOwner := func(name string, policy metav1.DeletionPropagation) {
		c.Apply(t, ns, owned(name+"-child", name, c.Apply(t, ns, finalized(name)).GetUID()))
		// The collector orphans only those children that it has seen. It sees
		// ConfigMaps in order, so it knows this one once it has removed the next.
		c.Apply(t, ns, owned("marker", "nobody", "gone"))
		c.AwaitGone(t, "v1", "ConfigMap", ns, "marker")
		if err := c.Resource(t, "v1", "ConfigMap", ns).Delete(t.Context(), name, metav1.DeleteOptions{PropagationPolicy: &policy}); err != nil {
			t.Fatal(err)
		}
		c.Await(t, "v1", "ConfigMap", ns, name, func(owner *unstructured.Unstructured) error {
			if !slices.Equal(owner.GetFinalizers(), []string{finalizer}) {
				return fmt.Errorf("it has finalizers %q", owner.GetFinalizers())
			}
			return nil
		})
	}
	deleteOwner("foreground", metav1.DeletePropagationForeground)
	c.AwaitGone(t, "v1", "ConfigMap", ns, "foreground-child")
	deleteOwner("orphan", metav1.DeletePropagationOrphan)
	if child := c.Get(t, "v1", "ConfigMap", ns, "orphan-child"); child == nil || len(child.GetOwnerReferences()) > 0 {
		t.Errorf("the orphan is %v", child)
	}
}

func TestTerminatingNamespaceRemovesChildrenAndRefusesCreates(t *testing.T) {
	c, ns := sharedNamespace(t)
	c.Apply(t, ns, owned("child", "owner", c.Apply(t, ns, finalized("owner")).GetUID()))
	c.Delete(t, "v1", "Namespace", "", ns)
	c.AwaitGone(t, "v1", "ConfigMap", ns, "child")
	if c.Get(t, "v1", "ConfigMap", ns, "owner") == nil {
		t.Error("the owner went in spite of its finalizer")
	}
	_, err := c.Resource(t, "batch/v1", "Job", ns).Create(t.Context(), clustertest.Objects(t, job("late", ""))[0], metav1.CreateOptions{})
	if !apierrors.IsForbidden(err) || !apierrors.HasStatusCause(err, "NamespaceTerminating") {
		t.Errorf("creating a Job gave %v", err)
	}
}

func TestCollectorCountsAReplacedOrForeignOwnerAsGone(t *testing.T) {
	c, ns := sharedNamespace(t)
	owner := c.Apply(t, ns, configMap("owner", ""))
	c.Apply(t, ns, owned("of-predecessor", "owner", "earlier"))
	c.AwaitGone(t, "v1", "ConfigMap", ns, "of-predecessor")
	elsewhere := c.Namespace(t)
	c.Apply(t, elsewhere, owned("foreign", "owner", owner.GetUID()))
	c.AwaitGone(t, "v1", "ConfigMap", elsewhere, "foreign")
}

func TestServiceLabelsAreCopied(t *testing.T) {
	c, ns := sharedNamespace(t)
	c.Apply(t, ns, service)
	for apiVersion, kind := range map[string]string{"v1": "Endpoints", "discovery.k8s.io/v1": "EndpointSlice"} {
		clustertest.Eventually(t, kind+" with the Service's label", func() error {
			list, err := c.Resource(t, apiVersion, kind, ns).List(t.Context(), metav1.ListOptions{LabelSelector: "stamp=a"})
			if err == nil && len(list.Items) == 0 {
				return errors.New("there is none")
			}
			return err
		})
	}
}

func TestFieldLeftOutOfAnApplyIsReset(t *testing.T) {
	c, ns := sharedNamespace(t)
	manifest := workload("StatefulSet", "db", "db")
	for _, test := range []struct{ manifest, want string }{{manifest + "  replicas: 0\n", "0"}, {manifest, "1"}} {
		if err := field("spec.replicas", test.want)(c.Apply(t, ns, test.manifest)); err != nil {
			t.Error(err)
		}
	}
}

func TestReplaceStripsLabelsWhichAWatchReportsAsDeletion(t *testing.T) {
	c, ns := sharedNamespace(t)
	labelled := c.Apply(t, ns, `{apiVersion: v1, kind: ConfigMap, metadata: {name: x, labels: {stamp: a}}}`)
	w := openWatch(t, c.Resource(t, "v1", "ConfigMap", ns), metav1.ListOptions{LabelSelector: "stamp", ResourceVersion: labelled.GetResourceVersion()})
	if _, err := c.TryKubectl("---\n"+configMap("x", ""), "-n", ns, "replace", "-f", "-"); err != nil {
		t.Fatal(err)
	}
	if event := next(t, w); event.Type != watch.Deleted {
		t.Errorf("got %+v", event)
	}
	if after := c.Get(t, "v1", "ConfigMap", ns, "x"); after == nil || after.GetUID() != labelled.GetUID() {
		t.Errorf("the object is now %v", after)
	}
}

func TestChangingACRDEndsItsWatches(t *testing.T) {
	c, ns := sharedNamespace(t)
	c.Apply(t, "", crd("Gadget", "one"))
	gadgets := c.Resource(t, "example.com/v1", "Gadget", ns)
	c.Apply(t, ns, strings.Replace(widget, "Widget", "Gadget", 1))
	// With no version, the server wants its cache of this kind to reach the latest write to any kind, and may time out.
	w := openWatch(t, gadgets, metav1.ListOptions{ResourceVersion: "0"})
	if event := next(t, w); event.Type != watch.Added {
		t.Fatalf("got %+v", event)
	}
	c.Apply(t, "", crd("Gadget", "two"))
	if event := next(t, w); event.Type != "" {
		t.Errorf("got %+v, want the end of the watch", event)
	}
}

func TestKubectlReadsAKeyOnAsTrue(t *testing.T) {
	c, ns := sharedNamespace(t)
	got, err := c.TryKubectl("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: x}\ndata: {on: v}", "-n", ns, "create", "-f", "-", "-o", "jsonpath={.data}")
	if err != nil || got != `{"true":"v"}` {
		t.Errorf("got %s, %v", got, err)
	}
}
