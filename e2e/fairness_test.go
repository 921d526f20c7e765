package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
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

func TestAServerThatHangsStopsOnlyTheInstancesThatNeedIt(t *testing.T) {
	t.Parallel()
	var asked callLog
	var abandoned atomic.Int64
	url := mockServer(t, func(_ http.ResponseWriter, r *http.Request) {
		asked.add(r.URL.Path)
		select {
		case <-t.Context().Done():
		case <-r.Context().Done():
			abandoned.Add(1)
		}
	})
	k := widgets{servertest.Isolated(t, devcluster.Options{NoStandIn: true}), t}
	k.Start(func(config *server.Config) { config.Worker.Concurrency = 1 })
	k.define(strings.ReplaceAll(`
  resources:
    - {id: app, when: "${self.spec.value == 'chart'}", chart: {repository: "URL/charts", name: app, version: 1.0.0}}
  plans:
    - name: deploy
      steps:
        - {name: ask, when: "${self.spec.value == 'request'}", http: {url: "URL/inventory"}}
        - {name: install, apply: [app]}`, "URL", url))
	for i, value := range []string{"request", "chart"} {
		k.create(value, "value: "+value)
		k.awaitCount("the "+value+" to hang", &asked, i+1)
	}
	k.ready("healthy", "value: neither")
	if count := abandoned.Load(); count > 0 {
		t.Errorf("it had to wait for %d of the requests %q to time out", count, asked.all())
	}
}
