package server_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/projections/diagnose"
	"github.com/reckon-dev/reckon/projections/inspect"
	"github.com/reckon-dev/reckon/workers/server"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

const seededNote = note + `
  plans:
    - name: deploy
      steps:
        - {name: write, apply: [page]}
        - {name: seed, once: true, job: {template: {spec: {restartPolicy: Never, containers: [{name: seed, image: seed}]}}}}
`

// flipBits changes the file of HISTORY where it has each text, while its server is stopped.
func flipBits(t *testing.T, rig *servertest.Rig, texts ...string) {
	rig.Bus.Stop()
	paths, err := filepath.Glob(filepath.Join(rig.Bus.Dir(), "jetstream/*/streams/RECKON_HISTORY/msgs/1.blk"))
	must(t, err)
	block, err := os.ReadFile(paths[0])
	must(t, err)
	for _, text := range texts {
		block[bytes.Index(block, []byte(text))] ^= 1
	}
	must(t, os.WriteFile(paths[0], block, 0o600))
	rig.Bus.Start()
}

func TestDamagedHistoriesRecoverAndSayWhatWasLost(t *testing.T) {
	t.Parallel()
	ctx, rig := t.Context(), servertest.Isolated(t, devcluster.Options{})
	server := rig.Start()
	rig.Apply(seededNote)
	names := []string{"first", "middle", "last", "garbled", "leaving", "whole"}
	notes, records, pages := map[string]servertest.Object{}, map[string][]events.Stored{}, map[string]string{}
	for _, name := range names {
		notes[name], pages[name] = writeNote(rig, name, "one"), string(rig.ConfigMap(name).Await(nil).GetUID())
	}
	server.Stop()
	for _, name := range names {
		var err error
		records[name], err = rig.Store().Read(ctx, notes[name].History().State.Instance.History(), 0)
		must(t, err)
	}
	js, err := jetstream.New(rig.Conn)
	must(t, err)
	stream, err := js.Stream(ctx, "RECKON_HISTORY")
	must(t, err)
	garbled, err := stream.GetMsg(ctx, records["garbled"][0].Sequence)
	must(t, err)
	_, err = js.Publish(ctx, garbled.Subject, []byte("not a record"))
	must(t, err)
	id := func(name string, index int) string { return `"id":"` + records[name][index].Record.ID }
	flipBits(t, rig, id("first", 0), id("middle", 1), id("last", len(records["last"])-1), id("leaving", 1))
	notes["leaving"].Delete()

	// Until a worker runs, the commands say how things are, and still take requests.
	cluster, err := kubeclient.New(rig.Config())
	must(t, err)
	in, err := inspect.Open(ctx, inspect.Sources{Cluster: cluster, Store: rig.Store()})
	must(t, err)
	listing, err := in.List(ctx, inspect.Selection{Namespace: rig.NS, Ended: true})
	must(t, err)
	var damaged []string
	for _, report := range listing.Reports() {
		if report.Reason == inspect.ReasonDamaged && report.State != projections.Ready {
			damaged = append(damaged, report.Instance.Name)
		}
	}
	if want := []string{"first", "garbled", "leaving", "middle"}; !slices.Equal(damaged, want) {
		t.Errorf("the list has %q as damaged, want %q", damaged, want)
	}
	found, err := in.Find(ctx, inspect.Query{Kind: "Note", Namespace: rig.NS, Name: "leaving"})
	must(t, err)
	why, err := diagnose.Why(ctx, in, found, rig.NS)
	must(t, err)
	if why.State != projections.Deleting || !slices.ContainsFunc(why.Causes, func(c projections.Cause) bool { return c.Reason == inspect.ReasonDamaged }) {
		t.Errorf("why answers %+v", why)
	}
	asked, err := in.Ask(ctx, found, events.Request{Action: events.ActionAbandon})
	must(t, err)

	rig.Start()
	must(t, asked.Await(ctx))
	must(t, servertest.Equal("the abandon's acceptance", asked.Answer.Accepted, true))
	notes["leaving"].AwaitGone()
	for name, lost := range map[string]string{"first": "records 1 to ", "middle": "records 2 to ", "garbled": fmt.Sprintf("records %d to ", len(records["garbled"])+1)} {
		rig.Eventually("an Event about "+name, func() error {
			told := rig.Kubectl(t, "get", "events", "-n", rig.NS, "--field-selector", "reason=HistoryDamaged,involvedObject.name="+name, "-o", "jsonpath={.items[*].message}")
			return servertest.Equal(told, strings.Count(told, lost), 1)
		})
	}
	for _, name := range []string{"first", "middle", "last", "garbled", "whole"} {
		writeNote(rig, name, "two")
		must(t, servertest.Equal("the UID of "+name, string(rig.ConfigMap(name).AwaitField("data.text", "two").GetUID()), pages[name]))
		remove(notes[name])
		rig.ConfigMap(name).AwaitGone()
	}
	must(t, servertest.Equal("Jobs run", len(rig.StandIn().JobRuns(rig.NS)), len(names)))
}

func TestAnInstanceOutlivesTheRevisionThatItsHistoryRestsOn(t *testing.T) {
	t.Parallel()
	rig := servertest.Isolated(t, devcluster.Options{NoStandIn: true})
	server := rig.Start()
	workflow := rig.Apply(strings.Replace(note, "data: {text", "data: {edition: earlier, text", 1))
	object := writeNote(rig, "a", "one")
	server.Stop()
	flipBits(t, rig, "earlier")
	workflow.Patch(`{"status": {"keptRevisions": null}}`, "status") // as in a Workflow that has no room for copies
	rig.Cluster.Apply(t, "", rig.Expand(note))
	// An observation of the earlier Workflow would have the revision stored again.
	js, err := jetstream.New(rig.Conn)
	must(t, err)
	rig.Eventually("the observations to go", func() error { return js.DeleteStream(t.Context(), "RECKON_OBSERVATIONS") })

	rig.Start()
	rig.ConfigMap("a").AwaitField("data", map[string]any{"text": "one"})
	if lost := object.History().Records[0].Lost; !strings.Contains(lost, "because revision") {
		t.Errorf("the history says %q of its loss", lost)
	}
	remove(object)
}

func TestARecordThatGoesWhileAWorkerRunsCostsOnlyThePast(t *testing.T) {
	t.Parallel()
	ctx, rig := t.Context(), servertest.Isolated(t, devcluster.Options{NoStandIn: true})
	rig.Start(func(config *server.Config) { config.Retention.Period = time.Second })
	rig.Apply(note)
	writeNote(rig, "a", "one")
	object, streams := writeNote(rig, "a", "two"), rig.Store()
	id := object.History().State.Instance.History()
	records, err := streams.Read(ctx, id, 0)
	must(t, err)
	js, err := jetstream.New(rig.Conn)
	must(t, err)
	stream, err := js.Stream(ctx, "RECKON_HISTORY")
	must(t, err)
	must(t, stream.DeleteMsg(ctx, records[1].Sequence))

	rig.Eventually("the history to be mended", func() error {
		records, err := streams.Read(ctx, id, 0)
		must(t, err)
		return servertest.Equal("whether it tells of a loss", records[0].Record.Lost != "", true)
	})
	history := writeNote(rig, "a", "three").History()
	if recoveries := servertest.Events[events.Recovered](history); len(recoveries) > 0 || history.State.LastRun != 3 {
		t.Errorf("it has had %d runs and %d recoveries, want 3 and none", history.State.LastRun, len(recoveries))
	}
}

func TestAHistoryAtRestThatLosesAPieceIsMended(t *testing.T) {
	t.Parallel()
	ctx, rig := t.Context(), servertest.Isolated(t, devcluster.Options{NoStandIn: true})
	rig.Start(func(config *server.Config) { config.Retention.Period = time.Second })
	rig.Apply(note)
	id := writeNote(rig, "large", longText("one")).History().State.Instance.History()
	js, err := jetstream.New(rig.Conn)
	must(t, err)
	stream, err := js.Stream(ctx, "RECKON_HISTORY")
	must(t, err)
	piece, err := stream.GetLastMsgForSubject(ctx, "reckon.blob.history.>")
	must(t, err)
	must(t, stream.DeleteMsg(ctx, piece.Sequence))
	rig.Eventually("the history to be restarted", func() error {
		records, err := rig.Store().Read(ctx, id, 0)
		if err != nil {
			return err
		}
		return servertest.Equal("that it begins with a snapshot", len(records) > 0 && records[0].Record.Lost != "", true)
	})
}
