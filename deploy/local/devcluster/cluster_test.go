package devcluster_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
)

func configMap(name, value string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {key: %q}}`, name, value)
}

func openWatch(t *testing.T, client dynamic.ResourceInterface, options metav1.ListOptions) watch.Interface {
	t.Helper()
	w, err := client.Watch(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(w.Stop)
	return w
}

// next returns the zero event if the watch has ended.
func next(t *testing.T, w watch.Interface) watch.Event {
	t.Helper()
	select {
	case event := <-w.ResultChan():
		return event
	case <-time.After(clustertest.Patience):
		t.Fatal("the watch is silent")
		return watch.Event{}
	}
}

func version(t *testing.T, object *unstructured.Unstructured) int {
	t.Helper()
	number, err := strconv.Atoi(object.GetResourceVersion())
	if err != nil {
		t.Fatal(err)
	}
	return number
}

func TestFaults(t *testing.T) {
	c := clustertest.Isolated(t, devcluster.Options{AuditPolicy: auditWrites})
	ns := c.Namespace(t)
	configMaps := c.Resource(t, "v1", "ConfigMap", ns)

	t.Run("a paused server answers once resumed", func(t *testing.T) {
		resume, err := c.PauseAPIServer()
		if err != nil {
			t.Fatal(err)
		}
		clustertest.Eventually(t, "a request to time out", func() error {
			ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
			defer cancel()
			if _, err := configMaps.List(ctx, metav1.ListOptions{}); !errors.Is(err, context.DeadlineExceeded) {
				return fmt.Errorf("got %v", err) //nolint:errorlint // it may be nil
			}
			return nil
		})
		resume()
		c.Apply(t, ns, configMap("resumed", ""))
	})

	t.Run("an expired watch gets 410", func(t *testing.T) {
		seen := c.Apply(t, ns, configMap("seen", ""))
		if err := c.ExpireWatches(t.Context()); err != nil {
			t.Fatal(err)
		}
		event := next(t, openWatch(t, configMaps, metav1.ListOptions{ResourceVersion: seen.GetResourceVersion()}))
		if event.Type != watch.Error || !apierrors.IsResourceExpired(apierrors.FromObject(event.Object)) {
			t.Errorf("got %+v", event)
		}
	})

	t.Run("a restore takes versions back and blinds a watch from the future", func(t *testing.T) {
		kept := c.Apply(t, ns, configMap("kept", "before"))
		snapshot, err := c.Snapshot()
		if err != nil {
			t.Fatal(err)
		}
		c.Delete(t, "v1", "ConfigMap", ns, "kept")
		var lost *unstructured.Unstructured
		for i := range 100 {
			lost = c.Apply(t, ns, configMap("lost", strconv.Itoa(i)))
		}
		if err := c.Restore(t.Context(), snapshot); err != nil {
			t.Fatal(err)
		}
		if back := c.Get(t, "v1", "ConfigMap", ns, "kept"); back == nil || back.GetUID() != kept.GetUID() || c.Get(t, "v1", "ConfigMap", ns, "lost") != nil {
			t.Fatal("the data is not that of the snapshot")
		}

		future := metav1.ListOptions{ResourceVersion: lost.GetResourceVersion()}
		blind := openWatch(t, configMaps, future)
		if missed := c.Apply(t, ns, configMap("missed", "")); version(t, missed) >= version(t, lost) {
			t.Fatalf("version %d is not below %d", version(t, missed), version(t, lost))
		}
		for i := 0; version(t, c.Apply(t, ns, configMap("later", strconv.Itoa(i)))) <= version(t, lost); {
			i++
		}
		if event := next(t, blind); event.Type != watch.Modified || event.Object.(*unstructured.Unstructured).GetName() != "later" {
			t.Errorf("the first event is %+v, want only what came after the old version", event)
		}
	})

	t.Run("pods run after a restart", func(t *testing.T) {
		c.StopAPIServer()
		if _, err := configMaps.List(t.Context(), metav1.ListOptions{}); err == nil {
			t.Error("a stopped server answered")
		}
		if err := c.StartAPIServer(t.Context()); err != nil {
			t.Fatal(err)
		}
		c.Apply(t, ns, workload("Deployment", "web", "web"))
		c.Await(t, "apps/v1", "Deployment", ns, "web", field("status.readyReplicas", "1"))
	})

	t.Run("the audit log spans restarts and tells users apart", func(t *testing.T) {
		clustertest.Eventually(t, "the audit log", func() error {
			wanted := map[string]bool{
				devcluster.AdminUser + " configmaps": true, devcluster.ControllersUser + " replicasets": true, devcluster.StandInUser + " pods": true,
			}
			err := c.ReadAudit(func(event devcluster.AuditEvent) {
				if event.ObjectRef.Namespace == ns && len(event.ResponseObject) > 0 {
					delete(wanted, event.User.Username+" "+event.ObjectRef.Resource)
				}
			})
			if err == nil && len(wanted) > 0 {
				return fmt.Errorf("no writes by %v", wanted)
			}
			return err
		})
	})

	c.Stop()
	if _, err := os.Stat(c.Dir()); !os.IsNotExist(err) {
		t.Errorf("the temporary directory remains: %v", err)
	}
	if err := c.StartAPIServer(t.Context()); err == nil {
		t.Error("a stopped cluster started its API server")
	}
}

func TestDirectoryKeepsDataAndServesOneCluster(t *testing.T) {
	options := devcluster.Options{Dir: filepath.Join(t.TempDir(), "it's a "+strings.Repeat("long ", 30)+"name")}
	first := clustertest.Isolated(t, options)
	first.Apply(t, "default", configMap("kept", "value"))
	if _, err := devcluster.Start(t.Context(), options); err == nil || !strings.Contains(err.Error(), "another local cluster is running in "+options.Dir) {
		t.Errorf("a second start gave %v", err)
	}
	first.Stop()

	squatter, err := net.Listen("tcp", strings.TrimPrefix(first.Config().Host, "https://"))
	if err != nil {
		t.Fatal(err)
	}
	defer squatter.Close()
	second := clustertest.Isolated(t, options)
	if got := second.Kubectl(t, "get", "configmap", "kept", "-o", "jsonpath={.data.key}"); got != "value" {
		t.Errorf("after a restart on another port got %q", got)
	}
}

func TestFailedStartQuotesTheLog(t *testing.T) {
	_, err := devcluster.Start(t.Context(), devcluster.Options{APIServerFlags: []string{"--bogus"}})
	if err == nil || !strings.Contains(err.Error(), "kube-apiserver ended") || !strings.Contains(err.Error(), "unknown flag: --bogus") {
		t.Errorf("got %v", err)
	}
}

// auditWrites logs who asked for what, and the request and
// response of each write, except to a Secret. It leaves out the API server's own requests.
const auditWrites = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived, ResponseStarted]
omitManagedFields: true
rules:
- {level: None, users: ["system:apiserver"]}
- {level: Metadata, resources: [{resources: [secrets]}]}
- {level: RequestResponse, verbs: [create, update, patch, delete, deletecollection]}
- level: Metadata
`
