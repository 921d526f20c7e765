//go:build realnode

package realnode

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	store = "etcd/store"
	// leastWrites is how many keys the client must get acknowledged during each change.
	leastWrites = 10
)

// writerPod puts one new key after another until /tmp/stop exists, and prints each that etcd acknowledges.
// A letter and seven digits are valid base64, which is how the JSON gateway takes and gives keys.
const writerPod = `
apiVersion: v1
kind: Pod
metadata: {name: writer}
spec:
  restartPolicy: Never
  terminationGracePeriodSeconds: 1
  securityContext: {runAsNonRoot: true, runAsUser: 999, seccompProfile: {type: RuntimeDefault}}
  containers:
    - name: writer
      image: busybox:1
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      volumeMounts: [{name: tmp, mountPath: /tmp}]
      command:
        - sh
        - -c
        - |
          n=1000000
          until [ -e /tmp/stop ]; do
            n=$((n + 1))
            timeout 10 wget -q -O /dev/null --post-data "{\"key\": \"k$n\"}" "http://$STORE_SERVICE_HOST:2379/v3/kv/put" 2>/dev/null && echo "k$n"
            sleep 0.5
          done
          exec sleep 86400
  volumes: [{name: tmp, emptyDir: {}}]`

// killerPod sees the node's processes. Deleting Reckon's pod would let it hand its work over first.
const killerPod = `
apiVersion: v1
kind: Pod
metadata: {name: killer}
spec:
  hostPID: true
  terminationGracePeriodSeconds: 1
  containers: [{name: killer, image: "busybox:1", command: [sleep, "86400"]}]`

// cluster is an instance of the etcd example, with a client that writes to it.
type cluster struct {
	user
	// admin is in a namespace that admits the killerPod.
	admin user
}

func testEtcd(u user) {
	c := cluster{user: u.inNewNamespace(), admin: u}
	c.define(c.read("examples/etcd/workflow.yaml"))
	// An emulated node can keep a leader silent for seconds.
	c.apply(strings.Replace(c.read("examples/etcd/instance.yaml"), "size: 3", "size: 1", 1) + "  electionMilliseconds: 10000\n  snapshotSchedule: ''\n")
	u.apply(killerPod)
	u.Cleanup(func() { u.kubectl("delete", "pod/killer", "--wait=false") })
	c.await(store, "ready")
	c.apply(writerPod)
	c.kubectl("wait", "--for=condition=Ready", "pod/writer", timeout)
	u.kubectl("wait", "--for=condition=Ready", "pod/killer", timeout)

	c.changeUnderWrites(`"size": 3`, "join/1/start", "join/")
	c.wantVoters(3)
	c.rollingRestart()
	c.kubectl("exec", "writer", "--", "touch", "/tmp/stop")
	c.snapshotAndRestore()

	c.set(store, `"size": 1`)
	c.await(store, "approval")
	c.reckon("approve", store, "--wait", timeout)
	c.wantVoters(1)
	c.wantNoKeyLost()
	c.kubectl("wait", "--for=delete", "pvc/data-store-1", "pvc/data-store-2", timeout)
}

// changeUnderWrites edits the spec, and kills the worker once the run is at a step, which is in that group.
func (c cluster) changeUnderWrites(fields, step, group string) {
	c.Helper()
	began, before := time.Now(), len(c.acknowledged())
	c.set(store, fields)
	c.eventually("step "+step, func() error { return contains(c.standing(store), step) })
	killed := c.killWorker()
	if at := c.get(store, "{.status.activePlan.step}"); !strings.HasPrefix(at, group) {
		c.Fatalf("the kill missed %s: the run is at step %q", group, at)
	}
	c.admin.awaitKilledWorker(killed)
	c.await(store, "ready")
	written := len(c.acknowledged()) - before
	if written < leastWrites {
		c.Fatalf("only %d writes were acknowledged during the change to %s", written, fields)
	}
	c.wantNoKeyLost()
	c.Logf("%s: %d writes acknowledged in %s, and none lost", fields, written, time.Since(began).Round(time.Second))
}

// killWorker returns the id of the container that it has killed.
func (c cluster) killWorker() string {
	c.Helper()
	_, id, _ := strings.Cut(c.admin.workerStatus("containerID"), "://")
	if id == "" {
		c.Fatal("Reckon's pod has no container")
	}
	const script = `kill -9 $(grep -ls "$0" /proc/[0-9]*/cgroup | cut -d/ -f3)`
	c.admin.kubectl("exec", "killer", "--", "sh", "-ec", script, id)
	return id
}

func (u user) workerStatus(field string) string {
	u.Helper()
	u.namespace = systemNamespace
	return u.get("pod/reckon-0", "{.status.containerStatuses[0]."+field+"}")
}

func (u user) awaitKilledWorker(container string) {
	u.Helper()
	u.eventually("the worker's death", func() error { return contains(u.workerStatus("lastState.terminated"), container, `"exitCode":137`) })
	u.awaitReckon()
}

func (c cluster) rollingRestart() {
	var status struct{ Leader string }
	c.ask("maintenance/status", `{}`, &status)
	members := c.members()
	leader := members[slices.IndexFunc(members, func(m member) bool { return m.ID == status.Leader })].Name

	c.changeUnderWrites(`"restart": "once"`, "/restart", "roll/")
	restarted := strings.Fields(c.kubectl("get", "pods", "-l", "app.kubernetes.io/name=etcd", "--sort-by=.metadata.creationTimestamp", "-o",
		`jsonpath={.items[?(@.metadata.annotations.examples\.reckon\.dev/restart=="once")].metadata.name}`))
	if len(restarted) != 3 || restarted[2] != leader {
		c.Fatalf("%v were restarted; want all three, and %s last", restarted, leader)
	}
	c.wantVoters(3)
}

func (c cluster) snapshotAndRestore() {
	const later = "k9999999"
	c.reckon("run", store, "snapshot", "--wait", timeout)
	c.eventually("the snapshot's name", func() error { return contains(c.get(store, "{.status.snapshots}"), "routine-") })
	file := c.get(store, "{.status.snapshots[0]}")
	c.ask("kv/put", `{"key": "`+later+`"}`, new(any))

	_, err := c.tryReckon("run", store, "restore", "--arg", "file=missing.db", "--wait", timeout)
	c.wantFailure(err, "step check", "no such file")
	c.wantText(strings.Join(c.keys(), " "), later)

	c.reckon("run", store, "restore", "--arg", "file="+file, "--wait", timeout)
	c.wantVoters(3)
	c.wantNoKeyLost()
	if slices.Contains(c.keys(), later) {
		c.Fatal("a key that was written after the snapshot is still there")
	}
	c.wantText(c.get(store, "{.status.snapshots}"), "before-restore-", file)
	c.Logf("restored %d keys", len(c.keys()))
}

// ask sends etcd a request that is safe to repeat, from the writer's pod.
func (c cluster) ask(path, request string, response any) {
	c.Helper()
	const script = `timeout 30 wget -q -O - --post-data "$1" "http://$STORE_SERVICE_HOST:2379/v3/$0"`
	c.eventually(path, func() error {
		output, err := c.tryKubectl("exec", "writer", "--", "sh", "-ec", script, path, request)
		if err != nil {
			return err
		}
		return json.Unmarshal([]byte(output), response)
	})
}

type member struct {
	ID, Name  string
	IsLearner bool
}

func (c cluster) members() []member {
	c.Helper()
	var list struct{ Members []member }
	c.ask("cluster/member/list", `{"linearizable": true}`, &list)
	return list.Members
}

func (c cluster) wantVoters(count int) {
	c.Helper()
	members := c.members()
	if len(members) != count || slices.ContainsFunc(members, func(m member) bool { return m.IsLearner }) {
		c.Fatalf("the members are %+v, want %d that vote", members, count)
	}
	c.want("ready pods", c.get("statefulset/store", "{.status.readyReplicas}"), strconv.Itoa(count))
}

func (c cluster) acknowledged() []string {
	c.Helper()
	return strings.Fields(c.kubectl("logs", "writer"))
}

func (c cluster) keys() (keys []string) {
	c.Helper()
	var found struct{ KVs []struct{ Key string } }
	c.ask("kv/range", `{"key": "kAAAAAAA", "range_end": "lAAAAAAA"}`, &found)
	for _, pair := range found.KVs {
		keys = append(keys, pair.Key)
	}
	return keys
}

func (c cluster) wantNoKeyLost() {
	c.Helper()
	acknowledged := c.acknowledged()
	keys := c.keys()
	if lost := slices.DeleteFunc(acknowledged, func(key string) bool { return slices.Contains(keys, key) }); len(lost) > 0 {
		c.Fatalf("%d acknowledged keys are lost: %v", len(lost), lost)
	}
}
