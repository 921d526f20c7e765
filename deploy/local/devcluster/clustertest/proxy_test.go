package clustertest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
)

// rig is a client of ConfigMaps behind a proxy.
type rig struct {
	*Proxy
	t         *testing.T
	cluster   *Cluster
	namespace string
	client    dynamic.ResourceInterface
}

func newRig(t *testing.T) rig {
	t.Parallel()
	c := Shared(t)
	r := rig{Proxy: c.Proxy(t), t: t, cluster: c, namespace: c.Namespace(t)}
	r.client = dynamic.NewForConfigOrDie(r.Config()).Resource(schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}).Namespace(r.namespace)
	return r
}

func configMap(name string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}}", name)
}

func (r rig) apply(ctx context.Context, name string) error {
	_, err := r.client.Apply(ctx, name, Objects(r.t, configMap(name))[0], metav1.ApplyOptions{FieldManager: "test"})
	return err
}

func (r rig) exists(name string) bool {
	return r.cluster.Get(r.t, "v1", "ConfigMap", r.namespace, name) != nil
}

func (r rig) watch() watch.Interface {
	w, err := r.client.Watch(r.t.Context(), metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(w.Stop)
	return w
}

// next returns the zero event if the watch has ended.
func (r rig) next(w watch.Interface) watch.Event {
	r.t.Helper()
	select {
	case event := <-w.ResultChan():
		return event
	case <-time.After(Patience):
		r.t.Fatal("the watch is silent")
		return watch.Event{}
	}
}

func TestRequestsAreDescribed(t *testing.T) {
	for _, test := range []struct{ method, url, want string }{
		{"GET", "/apis/apps/v1", "get ////"},
		{"GET", "/api/v1/pods", "list /pods///"},
		{"GET", "/api/v1/namespaces/a/pods?watch=true", "watch /pods/a//"},
		{"GET", "/api/v1/pods?fieldSelector=metadata.name%3Db", "list /pods///"},
		{"GET", "/api/v1/namespaces/a", "get /namespaces//a/"},
		{"PUT", "/api/v1/namespaces/a/finalize", "update /namespaces//a/finalize"},
		{"PATCH", "/apis/apps/v1/namespaces/a/deployments/b/status", "patch apps/deployments/a/b/status"},
		{"POST", "/api/v1/nodes", "create /nodes///"},
		{"DELETE", "/api/v1/nodes", "deletecollection /nodes///"},
		{"DELETE", "/api/v1/nodes/b", "delete /nodes//b/"},
	} {
		r := describe(httptest.NewRequest(test.method, test.url, nil), nil)
		if got := fmt.Sprintf("%s %s/%s/%s/%s/%s", r.Verb, r.Group, r.Resource, r.Namespace, r.Name, r.Subresource); got != test.want {
			t.Errorf("%s %s: got %q, want %q", test.method, test.url, got, test.want)
		}
	}
}

func TestProxyRecordsWhatKubectlAsks(t *testing.T) {
	r := newRig(t)
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	if err := devcluster.WriteKubeconfig(kubeconfig, r.Config()); err != nil {
		t.Fatal(err)
	}
	r.cluster.Kubectl(t, "--kubeconfig", kubeconfig, "-n", r.namespace, "create", "configmap", "x")
	r.cluster.Kubectl(t, "--kubeconfig", kubeconfig, "-n", r.namespace, "get", "configmap", "x")
	if writes := r.Requests(Match{Verb: Write}); len(writes) != 1 || writes[0].Status != http.StatusCreated || len(writes[0].Body) == 0 {
		t.Errorf("got writes %v", writes)
	}
	if reads := r.Requests(Match{Verb: "get list"}); len(reads) != 1 {
		t.Errorf("got reads %v, want one and no discovery", reads)
	}
	if r.Reset(); r.Count(Match{}) != 0 {
		t.Error("requests survived a reset")
	}
}

func TestHeldRequestLandsAfterItsClientGaveUp(t *testing.T) {
	r := newRig(t)
	held := r.Hold(Match{Verb: "apply", Name: "late"})
	ctx, giveUp := context.WithCancel(t.Context())
	result := make(chan error, 1)
	go func() { result <- r.apply(ctx, "late") }()
	held.Wait(t, 1)
	giveUp()
	if err := <-result; !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	if err := r.apply(t.Context(), "other"); err != nil || r.exists("late") {
		t.Fatalf("another request gave %v; the held one has landed: %t", err, r.exists("late"))
	}
	if landed := held.Release(); len(landed) != 1 || landed[0].Status != http.StatusCreated || !r.exists("late") {
		t.Errorf("released %+v", landed)
	}
}

func TestRequestsAreFailedOrLeftInDoubt(t *testing.T) {
	r := newRig(t)
	failing := r.Fail(Match{Name: "failed"}, http.StatusInternalServerError)
	r.LoseAnswer(Match{Name: "doubted", Times: 1})
	for name, lands := range map[string]bool{"failed": false, "doubted": true} {
		err := r.apply(t.Context(), name)
		if err == nil || apierrors.IsInternalError(err) != (name == "failed") || r.exists(name) != lands {
			t.Errorf("%s: got %v; it exists: %t", name, err, r.exists(name))
		}
	}
	failing.Remove()
	for _, name := range []string{"failed", "doubted"} {
		if err := r.apply(t.Context(), name); err != nil {
			t.Errorf("%s, with its rule over: %v", name, err)
		}
	}
}

func TestWatchesAreExpiredEndedAndCut(t *testing.T) {
	r := newRig(t)
	r.Gone(Match{Times: 1})
	if event := r.next(r.watch()); event.Type != watch.Error || !apierrors.IsResourceExpired(apierrors.FromObject(event.Object)) {
		t.Errorf("got %+v, want 410", event)
	}
	w := r.watch()
	r.EndWatches(Match{Resource: "configmaps"})
	if event := r.next(w); event.Type != "" {
		t.Errorf("got %+v, want the end", event)
	}
	w = r.watch()
	r.CutConnections()
	if event := r.next(w); event.Type != "" && event.Type != watch.Error {
		t.Errorf("got %+v, want the end", event)
	}
}

func TestSilencedWatchesStayOpenAndDeliverNothing(t *testing.T) {
	r := newRig(t)
	before := r.watch()
	silence := r.Silence(Match{Resource: "configmaps"})
	during := r.watch()
	silence.Remove()
	after := r.watch()
	r.cluster.Apply(t, r.namespace, configMap("x"))
	if event := r.next(after); event.Type != watch.Added {
		t.Fatalf("got %+v", event)
	}
	select {
	case event := <-before.ResultChan():
		t.Errorf("the earlier watch gave %+v", event)
	case event := <-during.ResultChan():
		t.Errorf("the later watch gave %+v", event)
	case <-time.After(300 * time.Millisecond):
	}
}
