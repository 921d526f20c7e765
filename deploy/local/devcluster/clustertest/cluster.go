package clustertest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/internal/kube"
)

// fieldManager owns the fields that [Cluster.Apply] sets.
const fieldManager = "clustertest"

// A Cluster is a control plane with conveniences for tests.
type Cluster struct {
	*devcluster.Cluster
	// Dynamic is an administrator's client that passes through no proxy.
	Dynamic dynamic.Interface

	mapper     *restmapper.DeferredDiscoveryRESTMapper
	namespaces atomic.Int64
}

var stopShared = func() {}

var shared = sync.OnceValues(func() (*Cluster, error) {
	c, err := start(context.Background(), devcluster.Options{})
	if err == nil {
		stopShared = c.Stop
	}
	return c, err
})

// StopShared stops the control plane of [Shared], if a test has started it. It is for TestMain.
func StopShared() { stopShared() }

// Shared returns the test binary's one control plane, which starts at first use
// and ends with the binary. Tests must not stop or restore it.
func Shared(t testing.TB) *Cluster {
	t.Helper()
	c, err := shared()
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// Isolated starts a control plane that ends with the test. Its etcd does not sync.
func Isolated(t testing.TB, options devcluster.Options) *Cluster {
	t.Helper()
	c, err := start(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Stop)
	return c
}

func start(ctx context.Context, options devcluster.Options) (*Cluster, error) {
	options.NoSync = true
	options.Progress = os.Stderr
	cluster, err := devcluster.Start(ctx, options)
	if err != nil {
		return nil, err
	}
	config := cluster.Config()
	config.UserAgent = fieldManager
	config.WarningHandler = rest.NoWarnings{}
	return &Cluster{
		Cluster: cluster,
		Dynamic: dynamic.NewForConfigOrDie(config),
		mapper:  restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(discovery.NewDiscoveryClientForConfigOrDie(config))),
	}, nil
}

var notInNames = regexp.MustCompile(`[^a-z0-9]+`)

// Namespace creates a namespace, named for the test, that can take pods. It is
// left in place afterwards, because deleting one is costly.
func (c *Cluster) Namespace(t testing.TB) string {
	t.Helper()
	name := notInNames.ReplaceAllString(strings.ToLower(strings.TrimPrefix(t.Name(), "Test")), "-")
	name = strings.TrimLeft(fmt.Sprintf("%.30s-%d", name, c.namespaces.Add(1)), "-")
	c.Apply(t, "", fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %q}}", name))
	c.Await(t, "v1", "ServiceAccount", name, "default", nil)
	return name
}

// Resource returns a client for a kind, once the kind is served. The namespace
// is ignored if the kind has none.
func (c *Cluster) Resource(t testing.TB, apiVersion, kind, namespace string) dynamic.ResourceInterface {
	t.Helper()
	wanted := schema.FromAPIVersionAndKind(apiVersion, kind)
	var mapping *meta.RESTMapping
	Eventually(t, wanted.String()+" to be served", func() (err error) {
		if mapping, err = c.mapper.RESTMapping(wanted.GroupKind(), wanted.Version); err != nil {
			c.mapper.Reset()
		}
		return err
	})
	if mapping.Scope.Name() == meta.RESTScopeNameRoot {
		return c.Dynamic.Resource(mapping.Resource)
	}
	return c.Dynamic.Resource(mapping.Resource).Namespace(namespace)
}

// Objects parses YAML documents.
func Objects(t testing.TB, manifests string) []*unstructured.Unstructured {
	t.Helper()
	var objects []*unstructured.Unstructured
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifests)); ; {
		var object *unstructured.Unstructured
		if err := decoder.Decode(&object); errors.Is(err, io.EOF) {
			return objects
		} else if err != nil {
			t.Fatalf("parse a manifest: %v", err)
		}
		if object != nil {
			objects = append(objects, object)
		}
	}
}

// Apply applies YAML documents on the server side, by force, and returns the
// last as stored. Those that name no namespace go in the one given. It returns
// from a CRD once its kind is served.
func (c *Cluster) Apply(t testing.TB, namespace, manifests string) *unstructured.Unstructured {
	t.Helper()
	var stored *unstructured.Unstructured
	for _, object := range Objects(t, manifests) {
		var err error
		stored, err = c.Resource(t, object.GetAPIVersion(), object.GetKind(), cmp.Or(object.GetNamespace(), namespace)).
			Apply(context.Background(), object.GetName(), object, metav1.ApplyOptions{FieldManager: fieldManager, Force: true})
		if err != nil {
			t.Fatalf("apply %s %s: %v", object.GetKind(), object.GetName(), err)
		}
		if stored.GetKind() == "CustomResourceDefinition" {
			c.Await(t, stored.GetAPIVersion(), stored.GetKind(), "", stored.GetName(), Condition("Established", "True"))
		}
	}
	return stored
}

// Get returns an object, or nil if it does not exist.
func (c *Cluster) Get(t testing.TB, apiVersion, kind, namespace, name string) *unstructured.Unstructured {
	t.Helper()
	object, err := c.Resource(t, apiVersion, kind, namespace).Get(context.Background(), name, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		t.Fatalf("get %s %s: %v", kind, name, err)
	}
	return object
}

// Delete asks for an object's deletion in the background, and does not wait.
func (c *Cluster) Delete(t testing.TB, apiVersion, kind, namespace, name string) {
	t.Helper()
	options := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
	if err := c.Resource(t, apiVersion, kind, namespace).Delete(context.Background(), name, options); err != nil {
		t.Fatalf("delete %s %s: %v", kind, name, err)
	}
}

// Await returns an object once it exists and passes check, which may be nil.
func (c *Cluster) Await(t testing.TB, apiVersion, kind, namespace, name string, check func(*unstructured.Unstructured) error) *unstructured.Unstructured {
	t.Helper()
	client := c.Resource(t, apiVersion, kind, namespace)
	var object *unstructured.Unstructured
	Eventually(t, kind+" "+name, func() (err error) {
		object, err = client.Get(context.Background(), name, metav1.GetOptions{})
		if err != nil || check == nil {
			return err
		}
		return check(object)
	})
	return object
}

// AwaitGone waits until an object does not exist.
func (c *Cluster) AwaitGone(t testing.TB, apiVersion, kind, namespace, name string) {
	t.Helper()
	Eventually(t, kind+" "+name+" to go", func() error {
		if object := c.Get(t, apiVersion, kind, namespace, name); object != nil {
			return fmt.Errorf("it exists, with finalizers %q and status %v", object.GetFinalizers(), object.Object["status"])
		}
		return nil
	})
}

// Condition is a check for [Cluster.Await]: that a condition has a status.
func Condition(kind, status string) func(*unstructured.Unstructured) error {
	return func(object *unstructured.Unstructured) error {
		if kube.Condition(object.Object, kind)["status"] == status {
			return nil
		}
		return fmt.Errorf("%s is not %s in %v", kind, status, kube.ListAt(object.Object, "status", "conditions"))
	}
}

// Kubectl runs kubectl and returns its standard output. A failure fails the test.
func (c *Cluster) Kubectl(t testing.TB, args ...string) string {
	t.Helper()
	output, err := c.TryKubectl("", args...)
	if err != nil {
		t.Fatal(err)
	}
	return output
}

// TryKubectl runs kubectl with the given standard input. The error quotes its
// standard error.
func (c *Cluster) TryKubectl(input string, args ...string) (string, error) {
	return c.RunKubectl(context.Background(), input, args...)
}

// Pods gives a behavior to a namespace's pods whose names have a prefix, until
// remove is called or the test ends.
func (c *Cluster) Pods(t testing.TB, namespace, prefix string, behavior devcluster.Behavior) (remove func()) {
	remove = c.StandIn().AddRule(func(pod *corev1.Pod) (devcluster.Behavior, bool) {
		return behavior, pod.Namespace == namespace && strings.HasPrefix(pod.Name, prefix)
	})
	t.Cleanup(remove)
	return remove
}
