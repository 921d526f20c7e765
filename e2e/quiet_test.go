package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/engine/rollout"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/bus/bustest"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/workers/server"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

func countRecords(rig *servertest.Rig) (count int) {
	for _, history := range rig.Histories() {
		count += len(history.Records)
	}
	return count
}

func TestSettledInstancesCauseNoWritesAcrossARestart(t *testing.T) {
	t.Parallel()
	rig := servertest.Isolated(t, devcluster.Options{})
	first := rig.Start()
	workflow := rig.Apply(chain)
	var instances []servertest.Object
	for i := range 100 {
		instances = append(instances, newChain(rig, fmt.Sprint("web", i), "1"))
	}
	for _, instance := range instances {
		instance.AwaitReady()
	}
	// The last status is written unseen, so that the stream's copy of that instance is behind.
	write := rig.Proxy.Hold(clustertest.Match{Verb: "patch", Subresource: "status", Name: "unseen", Times: 1})
	unseen := newChain(rig, "unseen", "1")
	write.Wait(t, 1)
	blind := rig.Proxy.Fail(clustertest.Match{Verb: "list watch", Resource: "chains"}, http.StatusServiceUnavailable)
	rig.Proxy.EndWatches(clustertest.Match{Resource: "chains"})
	blind.Wait(t, 1)
	write.Release()
	unseen.AwaitReady()
	workflow.AwaitCounts(rollout.Counts{Total: 101, Updated: 101})
	first.Stop()
	records := countRecords(rig)
	rig.Proxy.Reset()

	rig.Start(func(config *server.Config) { config.Worker.ResyncPeriod = 500 * time.Millisecond })
	clustertest.Consistently(t, "nothing to be written", 3*time.Second, func() error {
		if writes := rig.Proxy.Requests(clustertest.Match{Verb: clustertest.Write}); len(writes) != 1 || writes[0].Resource != "leases" {
			return fmt.Errorf("Reckon wrote %v, and should only have taken the cluster's Lease", writes)
		}
		return nil
	})
	if now := countRecords(rig); now != records {
		t.Errorf("the histories grew from %d records to %d", records, now)
	}
	// It was quiet, not dead.
	blind.Remove()
	instances[99].Patch(`{"spec": {"value": "2"}}`)
	instances[99].AwaitReady()
}

func TestAWholeLifeCostsNineWritesAndNoReads(t *testing.T) {
	t.Parallel()
	rig := servertest.Isolated(t, devcluster.Options{})
	rig.Start()
	rig.Apply(chain)
	newChain(rig, "first", "1").AwaitReady()
	published := make(chan *nats.Msg, 1000)
	if _, err := rig.Conn.ChanSubscribe("*.observed.>", published); err != nil {
		t.Fatal(err)
	}
	web := newChain(rig, "web", "1")
	web.AwaitReady()
	web.Delete()
	web.AwaitGone()
	newChain(rig, "last", "1").AwaitReady()

	var got []string
	for _, request := range rig.Proxy.Requests(clustertest.Match{Namespace: rig.NS}) {
		if len(request.Name) < 3 || request.Name[:3] == "web" {
			got = append(got, request.Verb+" "+request.Name+" "+request.Subresource)
		}
	}
	want := []string{
		"patch web ", "apply web-a ", "apply web-b ", "apply web-c ", "patch web status",
		"delete web-c ", "delete web-b ", "delete web-a ", "patch web ",
	}
	if !slices.Equal(got, want) {
		t.Errorf("the requests were %q, want %q", got, want)
	}
	observations := 0
	for len(published) > 0 {
		if msg := <-published; strings.Contains(msg.Header.Get("Reckon-Observation"), " "+rig.NS+" web") {
			observations++
		}
	}
	// There is one for each write, the user's two included, unless the next has overtaken it.
	if observations == 0 || observations > len(want)+2 {
		t.Errorf("it took %d observations", observations)
	}
}

func TestAnAppendWhoseAnswerIsLostIsRecordedOnce(t *testing.T) {
	t.Parallel()
	rig := servertest.Isolated(t, devcluster.Options{})
	wire := rig.Bus.Proxy()
	rig.Start(func(config *server.Config) {
		config.NATS, config.Store = bustest.Connect(t, wire.URL()), store.Options{Timeout: 300 * time.Millisecond}
	})
	rig.Apply(chain)

	// The append that follows this command's result is stored, but the worker is not told.
	held := rig.Proxy.Hold(clustertest.Match{Verb: "apply", Name: "web-a", Times: 1})
	web := newChain(rig, "web", "1")
	held.Wait(t, 1)
	wire.LoseAnswers()
	held.Release()
	rig.Eventually("the record to land", func() error { return servertest.Equal("records", len(web.History().Records), 2) })
	wire.Cut()

	web.AwaitReady()
	history := web.History()
	issued, tried := servertest.Events[events.CommandIssued](history), servertest.Events[events.CommandTried](history)
	if len(history.Plans()) != 1 || len(issued) != 3 || len(tried) != 3 {
		t.Errorf("the history has %d runs, %d commands and %d results, want 1, 3 and 3", len(history.Plans()), len(issued), len(tried))
	}
}
