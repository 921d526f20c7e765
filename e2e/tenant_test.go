package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/bus"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

func TestTheTenantExampleLivesItsWholeLife(t *testing.T) {
	t.Parallel()
	k := widgets{servertest.Shared(t), t}
	k.ApplyFile("../examples/tenant/workflow.yaml")
	payments := k.widget(k.ApplyFile("../examples/tenant/instance.yaml"))
	payments.awaitWaiting("register", events.ReasonNoHandler)
	hosts := k.startRegistrar()
	payments.AwaitReady()
	k.wantValue(payments.Object, "status.host", "payments.example.com")
	k.wantValue(k.Object("v1", "ResourceQuota", "tenant").In("tenant-payments"), "spec.hard", "map[requests.cpu:4 requests.memory:8Gi]")
	mayEdit := func(user, want string) {
		k.Eventually(user+"'s access", func() error {
			answer, _ := k.TryKubectl("", "auth", "can-i", "create", "configmaps", "-n", "tenant-payments", "--as", user)
			return servertest.Equal("their leave to edit", strings.TrimSpace(answer) == "yes", want == "yes")
		})
	}
	mayEdit("developer@example.com", "yes")

	payments.set(`"members": [{"name": "developer@example.com", "role": "view"}]`)
	payments.AwaitReady()
	binding := func(user string) servertest.Object {
		return k.Object("rbac.authorization.k8s.io/v1", "RoleBinding", "member-"+user).In("tenant-payments")
	}
	k.wantValue(binding("developer@example.com"), "roleRef.name", "view")
	k.wantAbsent(binding("lead@example.com"))
	mayEdit("developer@example.com", "no")

	rival := k.widget(k.Apply(`{apiVersion: examples.reckon.dev/v1, kind: Tenant, metadata: {name: rival}, spec: {host: payments.example.com}}`))
	rival.AwaitCondition("Stalled", "belongs to another tenant")
	payments.set(`"host": "pay.example.com"`)
	payments.AwaitReady()
	rival.do(events.ActionRetry)
	rival.AwaitReady()
	payments.wantList("hosts", k.registeredHosts(hosts), "pay.example.com, payments.example.com")

	payments.Delete()
	rival.Delete()
	payments.AwaitGone()
	rival.AwaitGone()
	k.wantAbsent(k.Object("v1", "Namespace", "tenant-payments"), k.Object("v1", "Namespace", "tenant-rival"))
	payments.wantList("hosts", k.registeredHosts(hosts), "")
}

// startRegistrar returns the directory of its names.
func (k widgets) startRegistrar() string {
	program := filepath.Join(k.t.TempDir(), "registrar")
	if output, err := exec.CommandContext(k.t.Context(), "go", "build", "-o", program, "../examples/tenant/registrar").CombinedOutput(); err != nil {
		k.t.Fatalf("%v\n%s", err, output)
	}
	registrar := exec.CommandContext(k.t.Context(), program)
	registrar.Env, registrar.Stderr = append(os.Environ(), "NATS_URL="+k.NATSURLFor(bus.Handler)), os.Stderr
	registrar.Dir = filepath.Dir(program)
	if err := registrar.Start(); err != nil {
		k.t.Fatal(err)
	}
	k.t.Cleanup(func() { _ = registrar.Wait() })
	return filepath.Join(registrar.Dir, "hosts")
}

func (k widgets) registeredHosts(dir string) (hosts []string) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		k.t.Fatal(err)
	}
	for _, entry := range entries {
		hosts = append(hosts, entry.Name())
	}
	return hosts
}
