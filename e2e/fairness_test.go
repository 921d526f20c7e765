package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/workers/server"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

func TestANamespaceWhoseWritesHangStopsNoOther(t *testing.T) {
	t.Parallel()
	const slots = 4
	rig := servertest.Isolated(t, devcluster.Options{})
	rig.Start(func(config *server.Config) {
		// No request gives up by itself, so the other namespace gets on only if it has slots of its own.
		config.Cluster.Timeout, config.Worker.Concurrency = time.Hour, slots
	})
	rig.Apply(`
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: pages-$NS}
spec:
  defines: {group: $GROUP, version: v1, kind: Book}
  resources:
    - id: pages
      forEach: ${lists.range(20)}
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${self.metadata.name}-${item}"}}`)
	hung := rig.Namespace(t)
	held := rig.Proxy.Hold(clustertest.Match{Verb: "apply", Resource: "configmaps", Namespace: hung})
	defer held.Release()
	for i := range 3 * slots {
		rig.Cluster.Apply(t, hung, rig.Expand(fmt.Sprintf(`{apiVersion: $GROUP/v1, kind: Book, metadata: {name: book-%d}}`, i)))
	}
	const share = slots + 32
	held.Wait(t, share)

	book := rig.Apply(`{apiVersion: $GROUP/v1, kind: Book, metadata: {name: healthy}}`)
	book.AwaitReady()
	book.Delete()
	book.AwaitGone()
	if hanging := len(held.Requests()); hanging != share {
		t.Errorf("%d requests hang, want the namespace's share of %d", hanging, share)
	}
}
