package server_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/events/bus/bustest"
	"github.com/reckon-dev/reckon/workers/internal/clusterlease"
	"github.com/reckon-dev/reckon/workers/server"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

var leaseWrites = clustertest.Match{Verb: clustertest.Write, Resource: "leases"}

// rival is a server with a way of its own to the cluster, which may end by itself.
type rival struct {
	*server.Server
	proxy *clustertest.Proxy
	ended chan error
}

func startRival(t *testing.T, rig *servertest.Rig, conn *nats.Conn) *rival {
	r := &rival{proxy: rig.Cluster.Proxy(t), ended: make(chan error, 1)}
	var err error
	r.Server, err = server.New(server.Config{Cluster: r.proxy.Config(), NATS: conn, Namespace: "elsewhere"})
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 2*clustertest.Patience)
	done := make(chan struct{})
	go func() {
		defer close(done)
		r.ended <- r.Run(ctx)
	}()
	t.Cleanup(func() {
		cancel()
		<-done
	})
	return r
}

func (r *rival) wantRefusal(t *testing.T) {
	t.Helper()
	if err := <-r.ended; !errors.Is(err, clusterlease.ErrTaken) || !strings.Contains(err.Error(), fmt.Sprintf("process %d on ", os.Getpid())) {
		t.Fatalf("a second installation ended with %v", err)
	}
	if all, ofLease := r.proxy.Requests(clustertest.Match{Verb: clustertest.Write}), r.proxy.Count(leaseWrites); len(all) != ofLease {
		t.Errorf("a second installation wrote %v", all)
	}
}

func TestASecondInstallationIsRefusedAndAnotherWorkerIsNot(t *testing.T) {
	t.Parallel()
	rig := servertest.Isolated(t, devcluster.Options{NoStandIn: true})
	first := rig.Start()
	rig.Apply(note)
	writeNote(rig, "a", "one")
	written := rig.Proxy.Count(leaseWrites)
	second := rig.Start()
	first.Stop()
	if now := rig.Proxy.Count(leaseWrites); written != 1 || now != 1 {
		t.Errorf("the Lease was written %d times for one worker, and %d once another had taken its place", written, now)
	}

	copied := bustest.Start(t)
	copied.Stop()
	rig.Bus.Stop()
	must(t, os.RemoveAll(copied.Dir()))
	must(t, os.CopyFS(copied.Dir(), os.DirFS(rig.Bus.Dir())))
	rig.Bus.Start()
	copied.Start()
	writeNote(rig, "a", "two")
	for _, other := range []*rival{startRival(t, rig, bustest.Start(t).Connect()), startRival(t, rig, copied.Connect())} {
		other.wantRefusal(t)
	}

	// Deleting the Lease stops nothing.
	lease := rig.Object("coordination.k8s.io/v1", "Lease", clusterlease.Name.Name).In(clusterlease.Name.Namespace)
	lease.Delete()
	lease.Await(nil)
	writeNote(rig, "a", "three")

	// After a clean stop there is nobody to challenge: one write takes it.
	second.Stop()
	next := startRival(t, rig, bustest.Start(t).Connect())
	rig.Eventually("the next installation", func() error { return next.Ready(t.Context()) })
	must(t, servertest.Equal("writes of the Lease", next.proxy.Count(leaseWrites), 1))
}

func TestAnInstallationThatWasAwayIsReplacedAndThenStops(t *testing.T) {
	t.Parallel()
	rig := servertest.Isolated(t, devcluster.Options{NoStandIn: true})
	old := startRival(t, rig, bustest.Start(t).Connect())
	rig.Eventually("the first installation", func() error { return old.Ready(t.Context()) })
	rig.Apply(note)
	writeNote(rig, "a", "one")

	// It sees nothing of the Lease, as if it were paused, and still sees all else: the worst that a waking process can do.
	blind := old.proxy.Fail(clustertest.Match{Resource: "leases"}, http.StatusServiceUnavailable)
	old.proxy.EndWatches(clustertest.Match{Resource: "leases"})
	rig.Start()
	before := old.proxy.Count(clustertest.Match{Verb: clustertest.Write})
	writeNote(rig, "a", "two")
	writeNote(rig, "b", "new")
	must(t, servertest.Equal("writes by the old installation", old.proxy.Count(clustertest.Match{Verb: clustertest.Write}), before))

	blind.Remove()
	old.proxy.Reset()
	old.wantRefusal(t)
	writeNote(rig, "a", "three")
}
