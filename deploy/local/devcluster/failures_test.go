package devcluster_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
)

func podWith(name, spec, container string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {containers: [{name: main, image: web, %s}], %s}}`, name, container, spec)
}

func TestAPodWaitsForWhatItNames(t *testing.T) {
	t.Parallel()
	c := clustertest.Shared(t)
	ns := c.Namespace(t)
	c.Apply(t, ns, podWith("variable", "", `env: [{name: A, valueFrom: {secretKeyRef: {name: login, key: password}}}]`))
	mounting := c.Apply(t, ns, podWith("volume", `volumes: [{name: files, secret: {secretName: login}}]`, ""))
	c.Apply(t, ns, podWith("optional", "", `envFrom: [{secretRef: {name: login, optional: true}}]`))
	c.Apply(t, ns, podWith("elsewhere", `nodeSelector: {disk: ssd}`, ""))
	c.Await(t, "v1", "Pod", ns, "variable", field("status.containerStatuses", `secret "login" not found`))
	c.Await(t, "v1", "Event", ns, string(mounting.GetUID())+".files", field("message", `secret "login" not found`))
	c.Await(t, "v1", "Pod", ns, "optional", clustertest.Condition("Ready", "True"))
	c.Await(t, "v1", "Pod", ns, "elsewhere", field("status.conditions", "Unschedulable"))

	c.Apply(t, ns, `{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {user: app}}`)
	c.Await(t, "v1", "Pod", ns, "volume", clustertest.Condition("Ready", "True"))
	c.Await(t, "v1", "Pod", ns, "variable", field("status.containerStatuses", "couldn't find key password"))
}

func TestACrashingPodRestartsInPlace(t *testing.T) {
	t.Parallel()
	c := clustertest.Shared(t)
	ns := c.Namespace(t)
	mend := c.Pods(t, ns, "", devcluster.Behavior{ExitCode: 7})
	c.Apply(t, ns, podWith("server", "", ""))
	c.Apply(t, ns, strings.Replace(job("work", ""), "Never", "OnFailure", 1))
	c.Await(t, "v1", "Pod", ns, "server", field("status.containerStatuses", "exitCode:7"))
	c.Await(t, "batch/v1", "Job", ns, "work", clustertest.Condition("Failed", "True"))
	c.AwaitGone(t, "v1", "Pod", ns, c.StandIn().JobRuns(ns)[0].Pod)
	mend()
	c.Await(t, "v1", "Pod", ns, "server", clustertest.Condition("Ready", "True"))
}

func TestLongMessagesAreCutAsAKubeletCutsThem(t *testing.T) {
	t.Parallel()
	c := clustertest.Shared(t)
	ns := c.Namespace(t)
	long := strings.Repeat("x", 5000) + "end"
	c.Pods(t, ns, "message", devcluster.Behavior{Message: long})
	c.Pods(t, ns, "log", devcluster.Behavior{Log: long, ExitCode: 1})
	for name, kept := range map[string]int{"message": 4096, "log": 2048} {
		c.Apply(t, ns, podWith(name, "restartPolicy: Never", "terminationMessagePolicy: FallbackToLogsOnError"))
		c.Await(t, "v1", "Pod", ns, name, field("status.containerStatuses", "message:"+long[len(long)-kept:]+" "))
	}
}
