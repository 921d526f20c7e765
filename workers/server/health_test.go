package server_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/workers/server"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

func mentions(err error, text string) error {
	if err == nil || !strings.Contains(err.Error(), text) {
		return fmt.Errorf("got %w, want %q", err, text)
	}
	return nil
}

func TestAnEngineThatMakesNoProgressSaysSoAndItsCRDsAreRestored(t *testing.T) {
	t.Parallel()
	rig := servertest.Isolated(t, devcluster.Options{NoStandIn: true}, func(o *natsserver.Options) { o.JetStreamLimits.MaxRequestBatch = 256 })
	var ahead atomic.Int64
	server := rig.Start(func(config *server.Config) {
		config.Worker.Concurrency = 1
		config.Worker.Now = func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }
	})
	ready := func() error { return server.Ready(t.Context()) }

	creations := rig.Proxy.Hold(clustertest.Match{Verb: "create", Resource: "customresourcedefinitions"})
	rig.Kubectl(t, "delete", "crd", "workflows.reckon.dev", "targets.reckon.dev")
	rig.Eventually("readiness to fail", func() error { return mentions(ready(), "watching Workflows") })
	creations.Release()
	rig.Eventually("the CRDs to be restored", ready)
	rig.Apply(note)

	// One namespace can take one of the two slots.
	hanging := rig.Proxy.Hold(clustertest.Match{Verb: "apply", Name: "hanging"})
	rig.Apply(`{apiVersion: $GROUP/v1, kind: Note, metadata: {name: hanging}, spec: {text: a}}`)
	hanging.Wait(t, 1)
	waiting := rig.Apply(`{apiVersion: $GROUP/v1, kind: Note, metadata: {name: waiting}, spec: {text: a}}`)
	must(t, ready())
	rig.Eventually("readiness to fail", func() error {
		ahead.Add(int64(10 * time.Second))
		return mentions(ready(), "no progress")
	})
	ahead.Add(int64(10 * time.Minute))
	must(t, server.Healthy(t.Context()))
	rig.Apply(`{apiVersion: $GROUP/v1, kind: Note, metadata: {namespace: default, name: hanging}, spec: {text: a}}`)
	hanging.Wait(t, 2)
	ahead.Add(int64(11 * time.Minute))
	must(t, mentions(server.Healthy(t.Context()), "no progress"))

	hanging.Release()
	waiting.AwaitReady()
	rig.Eventually("readiness", ready)
	must(t, server.Healthy(t.Context()))
}
