package server_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/workers/server"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

func TestAForbiddenWatchShowsInTheWorkflowsStatusWhicheverMemberRunsIt(t *testing.T) {
	rig := servertest.Isolated(t, devcluster.Options{NoStandIn: true})
	grant := func(rules string) {
		rig.Apply(`
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: limited}
rules:
  - {apiGroups: [reckon.dev, apiextensions.k8s.io, $GROUP], resources: ["*"], verbs: ["*"]}
  - {apiGroups: [""], resources: [namespaces, secrets], verbs: [get, create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [reckon-installation], verbs: [get, list, watch, create, patch]}
  - ` + rules)
	}
	grant(`{apiGroups: [""], resources: [services], verbs: [list]}`)
	rig.Kubectl(t, "create", "clusterrolebinding", "limited", "--clusterrole=limited", "--user=limited")
	for range 3 {
		rig.Start(func(config *server.Config) {
			config.Cluster = rig.Config()
			config.Cluster.Impersonate.UserName = "limited"
		})
	}

	// With six watches among three members, some are almost surely another's than the Workflow is.
	manifest := note + "  uses:\n"
	for _, kind := range []string{"Service", "Pod", "LimitRange", "ResourceQuota", "ServiceAccount"} {
		manifest += fmt.Sprintf("    - {id: a%s, ref: {apiVersion: v1, kind: %[1]s, name: x}}\n", kind)
	}
	rig.Cluster.Apply(t, "", rig.Expand(manifest))
	workflow := rig.Object("reckon.dev/v1alpha1", "Workflow", "note")
	// The message is cut short, and the problems are whole.
	for _, want := range []string{
		`cannot list resource "configmaps"`, `cannot watch resource "services"`, `cannot list resource "pods"`,
		`cannot list resource "limitranges"`, `cannot list resource "resourcequotas"`, `cannot list resource "serviceaccounts"`,
	} {
		rig.Eventually(want, func() error {
			if status := fmt.Sprint(workflow.Get().Object["status"]); !strings.Contains(status, want) {
				return errors.New(status)
			}
			return nil
		})
	}
	workflow.AwaitStatus(func(status projections.Status) error {
		return servertest.Equal("Ready", status.Conditions[0].Status+" "+status.Conditions[0].Reason, "False Forbidden")
	})

	grant(`{apiGroups: [""], resources: ["*"], verbs: [list, watch]}`)
	workflow.AwaitCondition("Ready", "")
}

func TestAServerNamesWhatItWaitsForAndRefusesWhatWillNotMend(t *testing.T) {
	rig := servertest.Isolated(t, devcluster.Options{NoStandIn: true})
	first, err := server.New(server.Config{Cluster: rig.Config(), NATS: rig.Conn})
	must(t, err)
	rig.StopAPIServer()
	ended := make(chan error, 1)
	go func() { ended <- first.Run(t.Context()) }()
	rig.Eventually("the cluster to be named", func() error {
		if err := first.Ready(t.Context()); err == nil || !strings.Contains(err.Error(), rig.Config().Host) {
			return fmt.Errorf("readiness gives %w", err)
		}
		return nil
	})
	must(t, first.Healthy(t.Context()))
	must(t, rig.StartAPIServer(t.Context()))
	rig.Eventually("readiness", func() error { return first.Ready(t.Context()) })

	js, err := jetstream.New(rig.Conn)
	must(t, err)
	stream, err := js.Stream(t.Context(), "RECKON_HISTORY")
	must(t, err)
	unsafe := stream.CachedInfo().Config
	unsafe.Discard = jetstream.DiscardOld
	_, err = js.UpdateStream(t.Context(), unsafe)
	must(t, err)
	second, err := server.New(server.Config{Cluster: rig.Config(), NATS: rig.Conn})
	must(t, err)
	if err := second.Run(t.Context()); !errors.Is(err, store.ErrUnsuitable) || !strings.Contains(err.Error(), "discard must be new") {
		t.Errorf("on a stream that discards old records, Run gives %v", err)
	}
	if len(ended) > 0 {
		t.Errorf("the first server ended: %v", <-ended)
	}
}
