package devcluster_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
)

func workload(kind, name, image string) string {
	return fmt.Sprintf(`
apiVersion: apps/v1
kind: %[1]s
metadata: {name: %[2]s}
spec:
  selector: {matchLabels: {app: %[2]s}}
  template:
    metadata: {labels: {app: %[2]s}}
    spec: {containers: [{name: main, image: %[3]q}]}
`, kind, name, image)
}

func job(name, annotations string) string {
	return fmt.Sprintf(`
apiVersion: batch/v1
kind: Job
metadata: {name: %s}
spec:
  backoffLimit: 0
  template:
    metadata: {annotations: {%s}}
    spec: {restartPolicy: Never, containers: [{name: main, image: tool}]}
`, name, annotations)
}

func pod(name, image, annotations string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, annotations: {%s}}, spec: {containers: [{name: main, image: %q}]}}`,
		name, annotations, image)
}

func claim(name, class string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s},
  spec: {storageClassName: %s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`, name, class)
}

// field is a check that the value at a dotted path prints with the text wanted.
func field(path, want string) func(*unstructured.Unstructured) error {
	return func(object *unstructured.Unstructured) error {
		value, _, _ := unstructured.NestedFieldNoCopy(object.Object, strings.Split(path, ".")...)
		if !strings.Contains(fmt.Sprint(value), want) {
			return fmt.Errorf("%s is %v, want %s", path, value, want)
		}
		return nil
	}
}

func TestWorkloadsBecomeReady(t *testing.T) {
	t.Parallel()
	c := clustertest.Shared(t)
	ns := c.Namespace(t)
	for kind, ready := range map[string]string{"Deployment": "availableReplicas", "StatefulSet": "readyReplicas", "DaemonSet": "numberReady"} {
		name := strings.ToLower(kind)
		c.Apply(t, ns, workload(kind, name, "web:1"))
		c.Await(t, "apps/v1", kind, ns, name, field("status."+ready, "1"))
	}
	c.Apply(t, ns, workload("Deployment", "deployment", "web:2"))
	c.Kubectl(t, "-n", ns, "rollout", "status", "deployment/deployment", "--timeout=2m")
}

func TestJobsFinishAsAnnotated(t *testing.T) {
	t.Parallel()
	c := clustertest.Shared(t)
	ns := c.Namespace(t)
	for name, test := range map[string]struct {
		code      int32
		condition string
	}{"good": {0, "Complete"}, "bad": {3, "Failed"}} {
		made := c.Apply(t, ns, job(name, fmt.Sprintf(`%s: "%d", %s: last words`, devcluster.ExitCodeAnnotation, test.code, devcluster.MessageAnnotation)))
		c.Await(t, "batch/v1", "Job", ns, name, clustertest.Condition(test.condition, "True"))

		runs := c.StandIn().JobRuns(ns)
		run := runs[len(runs)-1]
		if run.Job != name || run.JobUID != made.GetUID() {
			t.Fatalf("the last run is %+v, want one of %s", run, name)
		}
		var ran corev1.Pod
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(c.Get(t, "v1", "Pod", ns, run.Pod).Object, &ran); err != nil {
			t.Fatal(err)
		}
		if end := ran.Status.ContainerStatuses[0].State.Terminated; end.ExitCode != test.code || end.Message != "last words" {
			t.Errorf("%s ended with %+v", name, end)
		}
	}
	if runs := c.StandIn().JobRuns(ns); len(runs) != 2 {
		t.Errorf("got runs %+v, want two", runs)
	}
}

func TestAPodWhoseDeletionWasCutShortIsRemoved(t *testing.T) {
	t.Parallel()
	c := clustertest.Shared(t)
	ns := c.Namespace(t)
	made := c.Apply(t, ns, pod("half-deleted", "web", ""))
	marked := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: ns, Name: made.GetName(), UID: made.GetUID(), DeletionTimestamp: new(metav1.Now()), DeletionGracePeriodSeconds: new(int64(0)),
		},
		Status: corev1.PodStatus{Phase: corev1.PodSucceeded},
	}
	if err := c.StandIn().StopPod(t.Context(), c.Dynamic, marked); err != nil {
		t.Fatal(err)
	}
	c.AwaitGone(t, "v1", "Pod", ns, made.GetName())
}

func TestPodsThatCannotRunSayWhy(t *testing.T) {
	t.Parallel()
	c := clustertest.Shared(t)
	ns := c.Namespace(t)
	for name, test := range map[string]struct{ image, annotations, want string }{
		"tag":        {"registry.example:5000/web:stuck", "", "ImagePullBackOff"},
		"name":       {"failing:1", "", "CrashLoopBackOff"},
		"annotation": {"web", devcluster.StuckAnnotation + `: "true"`, "ImagePullBackOff"},
		"mistake":    {"web", devcluster.DelayAnnotation + ": soon", `is "soon"; it must be a duration`},
	} {
		c.Apply(t, ns, pod(name, test.image, test.annotations))
		stored := c.Await(t, "v1", "Pod", ns, name, field("status.containerStatuses", test.want))
		if err := clustertest.Condition("Ready", "False")(stored); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestRuleHoldsAJobUntilRemoved(t *testing.T) {
	t.Parallel()
	c := clustertest.Shared(t)
	ns := c.Namespace(t)
	release := c.Pods(t, ns, "held", devcluster.Behavior{Hold: true})
	c.Apply(t, ns, job("held", "")+"---"+job("free", ""))
	c.Await(t, "batch/v1", "Job", ns, "free", clustertest.Condition("Complete", "True"))
	c.Await(t, "batch/v1", "Job", ns, "held", field("status.active", "1"))
	release()
	c.Await(t, "batch/v1", "Job", ns, "held", clustertest.Condition("Complete", "True"))
}

func TestSlowPodTakesItsTimeToStartAndStop(t *testing.T) {
	t.Parallel()
	c := clustertest.Shared(t)
	ns := c.Namespace(t)
	began := time.Now()
	c.Apply(t, ns, pod("web", "web", devcluster.DelayAnnotation+": 1s, "+devcluster.StopDelayAnnotation+": 1s"))
	c.Await(t, "v1", "Pod", ns, "web", clustertest.Condition("Ready", "True"))
	if took := time.Since(began); took < time.Second {
		t.Errorf("ready after only %s", took)
	}
	began = time.Now()
	c.Delete(t, "v1", "Pod", ns, "web")
	c.AwaitGone(t, "v1", "Pod", ns, "web")
	if took := time.Since(began); took < time.Second {
		t.Errorf("gone after only %s", took)
	}
}

func TestClaimsAreBoundAsTheirClassSays(t *testing.T) {
	t.Parallel()
	c := clustertest.Shared(t)
	ns := c.Namespace(t)
	c.Apply(t, "", `{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: late}, provisioner: disks.example, volumeBindingMode: WaitForFirstConsumer}`)
	c.Apply(t, ns, claim("late", "late"))
	c.Apply(t, ns, claim("now", "null"))
	bound := c.Await(t, "v1", "PersistentVolumeClaim", ns, "now", field("status.phase", "Bound"))
	if err := field("status.phase", "Pending")(c.Get(t, "v1", "PersistentVolumeClaim", ns, "late")); err != nil {
		t.Fatalf("with no consumer: %v", err)
	}

	c.Apply(t, ns, `{apiVersion: v1, kind: Pod, metadata: {name: user},
  spec: {containers: [{name: main, image: web}], volumes: [{name: data, persistentVolumeClaim: {claimName: late}}]}}`)
	c.Await(t, "v1", "Pod", ns, "user", clustertest.Condition("Ready", "True"))
	if err := field("status.phase", "Bound")(c.Get(t, "v1", "PersistentVolumeClaim", ns, "late")); err != nil {
		t.Fatalf("with a ready consumer: %v", err)
	}

	volume, _, _ := unstructured.NestedString(bound.Object, "spec", "volumeName")
	if err := c.Resource(t, "v1", "PersistentVolumeClaim", ns).Delete(t.Context(), "now", metav1.DeleteOptions{}); err != nil {
		t.Fatal(err)
	}
	c.AwaitGone(t, "v1", "PersistentVolume", "", volume)
}
