//go:build realnode

package realnode

func testCrashLoop(u user) {
	const daemon = "daemon/a"
	u = u.inNewNamespace()
	setMode := func(mode string) {
		u.Helper()
		u.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: daemon}, data: {MODE: " + mode + "}}")
	}
	u.define(u.read("e2e/realnode/testdata/daemon.yaml"))
	setMode("well")
	u.apply("{apiVersion: examples.reckon.dev/v1, kind: Daemon, metadata: {name: a}, spec: {}}")
	u.await(daemon, "ready")
	pod := u.kubectl("get", "pods", "-o", "name")

	setMode("crash")
	u.kubectl("exec", pod, "--", "touch", "/tmp/stop")
	const restarts = "{.status.containerStatuses[0].restartCount}"
	u.awaitValue(pod, restarts, "2")
	u.kubectl("wait", daemon, "--for=condition=Degraded", timeout)
	ready := condition("Ready", "status") + " since " + condition("Ready", "lastTransitionTime")
	before := u.get(daemon, ready)
	u.wantText(before, "False")
	u.awaitValue(pod, restarts, "3")
	u.eventually("the container's reason", func() error { return contains(u.get(daemon, condition("Degraded", "message")), "code 3") })
	u.want("Ready, a turn of the loop later", u.get(daemon, ready), before)

	setMode("well")
	u.kubectl("wait", daemon, "--for=condition=Ready", timeout)
	u.want("Degraded", u.get(daemon, condition("Degraded", "status")), "")
	warnings := u.kubectl("get", "events", "--field-selector=type=Warning,involvedObject.kind=Daemon", "-o", "jsonpath={.items[*].reason}")
	u.want("the Warning Events", warnings, "Degraded")
}
