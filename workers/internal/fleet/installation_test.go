package fleet_test

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/workers/internal/fleet"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

const note = `
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: note}
spec:
  defines: {group: $GROUP, version: v1, kind: Note, spec: {text: string}}
  resources:
    - id: copy
      targets: {selector: {}}
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: note}, data: {text: "${self.spec.text}"}}
---
apiVersion: $GROUP/v1
kind: Note
metadata: {name: hello}
spec: {text: hello}
`

// withAgentUser has the permissions that docs/targets.md lists, for target edge.1. Everyone else may do anything.
func withAgentUser(o *server.Options) {
	o.NoAuthUser = "hub"
	o.Users = []*server.User{{Username: "hub"}, {Username: "edge", Password: "edge", Permissions: &server.Permissions{
		Subscribe: &server.SubjectPermission{Allow: []string{"reckon.agent.edge~1.>"}},
		Publish: &server.SubjectPermission{Allow: []string{
			"reckon.hub.edge~1.>", "reckon.observed.edge~1.>", "reckon.cursor.edge~1.>", "reckon.blob.observed.edge~1.>",
			"$JS.API.DIRECT.GET.RECKON_OBSERVATIONS.reckon.cursor.edge~1.>",
			"$JS.API.DIRECT.GET.RECKON_OBSERVATIONS.reckon.blob.observed.edge~1.>",
			"$JS.API.CONSUMER.CREATE.RECKON_OBSERVATIONS.*.reckon.observed.edge~1.>",
			"$JS.API.CONSUMER.MSG.NEXT.RECKON_OBSERVATIONS.*",
		}},
	}}}
}

func awaitReason(target servertest.Object, reason string) *unstructured.Unstructured {
	return target.Await(func(object *unstructured.Unstructured) error {
		if status := fmt.Sprint(object.Object["status"]); !strings.Contains(status, "reason:"+reason) {
			return fmt.Errorf("its status is %s, want %s", status, reason)
		}
		return nil
	})
}

// TestAnInstallation has one control plane for both the hub and its target. Each part goes on from the one before.
func TestAnInstallation(t *testing.T) {
	t.Parallel()
	rig := servertest.Isolated(t, devcluster.Options{}, withAgentUser)
	member, asAgent := rig.Member(rig.Cluster), nats.UserInfo("edge", "edge")
	servers := []*servertest.Server{rig.Start(), rig.Start()}
	agent := member.StartAgent("edge.1", asAgent)
	rig.Eventually("the agent to miss its Target", func() error {
		return servertest.Equal("its readiness", fmt.Sprint(agent.Ready(t.Context())), "the hub has no Target named edge.1; create it there")
	})
	target := rig.Apply(`{apiVersion: reckon.dev/v1alpha1, kind: Target, metadata: {name: edge.1}}`)
	online := awaitReason(target, "Online").GetResourceVersion()
	hello := rig.Apply(note)
	hello.AwaitReady()
	correctsDrift := func() {
		member.ConfigMap("note").Patch(`{"data": {"text": "edited"}}`)
		member.ConfigMap("note").AwaitField("data.text", "hello")
	}
	correctsDrift()

	checkConfinement(t, rig, asAgent)

	// Neither a restart of NATS nor a change of the hub's servers is news about the target.
	rig.Bus.Restart()
	servers = append(servers, rig.Start())
	servers[0].Stop()
	servers[1].Kill()
	clustertest.Consistently(t, "the Target to be left alone", 6*time.Second, func() error {
		return servertest.Equal("its version", target.Get().GetResourceVersion(), online)
	})

	rig.Bus.Wipe()
	correctsDrift()
	agent.Kill()
	awaitReason(target, "Offline")

	// With the history lost, nothing says what is in the target, so the teardown waits to look there.
	servers[2].Stop()
	rig.Bus.Wipe()
	hello.Delete()
	rig.Start()
	hello.AwaitCondition("Reconciling", "target edge.1 may still have objects")
	agent = member.StartAgent("edge.1", asAgent)
	hello.AwaitGone()
	if member.ConfigMap("note").Get() != nil {
		t.Error("a remote object outlived an instance whose history was lost")
	}
	agent.Stop()
	rig.Apply(note)

	t.Run("the chart's permissions are enough", func(t *testing.T) { checkChart(t, rig, target) })
}

// checkConfinement gives an agent's credentials to the wrong parts of Reckon.
func checkConfinement(t *testing.T, rig *servertest.Rig, asAgent nats.Option) {
	t.Helper()
	ctx := t.Context()
	conn := rig.Bus.Connect(asAgent, nats.CustomInboxPrefix(fleet.InboxPrefix("", "edge.1")))
	for _, options := range []store.Options{{}, {ReadOnly: true}, {Agent: "edge.2"}} {
		options.Timeout = time.Second
		if _, err := store.Open(ctx, conn, options); !errors.Is(err, store.ErrNotPermitted) {
			t.Errorf("opening the store with %+v gave %v, want %v", options, err, store.ErrNotPermitted)
		}
	}
	refused := func(subject string, err error) {
		t.Helper()
		if err = errors.Join(err, conn.Flush(), conn.LastError()); !errors.Is(err, nats.ErrPermissionViolation) || !strings.Contains(err.Error(), subject) {
			t.Errorf("using %s gave %v, want a refusal", subject, err)
		}
	}
	for _, subject := range []string{"reckon.history.00.default.key.incarnation", "reckon.hub.edge~2.heartbeat", "reckon.agent.edge~2.assignment"} {
		refused(subject, conn.Publish(subject, nil))
	}
	for _, subject := range []string{"reckon.history.>", "reckon.agent.edge~2.>", "reckon.hub.edge~2.>"} {
		_, err := conn.SubscribeSync(subject)
		refused(subject, err)
	}

	// What a bridge in a member sees of the workflow's kind is not an instance.
	own, err := store.Open(ctx, conn, store.Options{Agent: "edge.1"})
	if err != nil {
		t.Fatal(err)
	}
	seen := events.Observation{
		Watch:  events.Watch{Target: "edge.1", Role: events.RoleInstance, Group: rig.Group, Kind: "Note"},
		Change: events.Seen, Namespace: rig.NS, Name: "theirs", UID: "theirs", Epoch: 1, ResourceVersion: 1,
		Object: fmt.Appendf(nil, `{"metadata": {"name": "theirs", "namespace": %q, "uid": "theirs", "resourceVersion": "1"}}`, rig.NS),
	}
	seen.Instance = seen.Ref().Key()
	must(own.Publish(ctx, seen))
	clustertest.Consistently(t, "one history", time.Second, func() error { return servertest.Equal("the count", len(rig.Histories()), 1) })
}

func checkChart(t *testing.T, rig *servertest.Rig, target servertest.Object) {
	if _, err := exec.LookPath("helm"); err != nil {
		t.Skip("helm is not on the PATH")
	}
	install := func(rules string) {
		manifests, err := exec.CommandContext(t.Context(), "helm", "template", "reckon-agent", "../../../deploy/charts/reckon-agent", "--namespace", rig.NS,
			"--set", "target=edge.1,nats.url="+rig.NATSURL+",replicas=0,nats.secret.name=nats,nats.secret.keys.ca=ca.crt,nats.secret.keys.token=token",
			"--set-json", "rbac.rules="+rules).Output()
		if err != nil {
			t.Fatalf("rendering the chart: %v", err)
		}
		rig.Cluster.Apply(t, rig.NS, string(manifests))
	}
	install(`[]`)
	config := rig.Config()
	config.Impersonate.UserName = "system:serviceaccount:" + rig.NS + ":reckon-agent"
	agent := must(fleet.NewAgent(fleet.AgentConfig{Target: "edge.1", Cluster: config, NATS: rig.Bus.Connect(), Namespace: rig.NS}))
	go agent.Run(t.Context()) //nolint:errcheck // It ends with the test.
	awaitReason(target, "WatchFailing")

	hello := rig.Object("$GROUP/v1", "Note", "hello")
	hello.Patch(`{"spec": {"text": "again"}}`)
	hello.AwaitCondition("Stalled", "Forbidden")
	install(`[{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "list", "watch", "create", "patch", "delete"]}]`)
	hello.AwaitReady()
	hello.Delete()
	hello.AwaitGone()
	rig.ConfigMap("note").AwaitGone()
}
