package server_test

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"weak"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/workers/internal/fleet"
	"github.com/reckon-dev/reckon/workers/server"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

const note = `
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: note}
spec:
  defines: {group: $GROUP, version: v1, kind: Note, spec: {text: string}}
  resources:
    - id: page
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${self.metadata.name}"}, data: {text: "${self.spec.text}"}}
`

func writeNote(rig *servertest.Rig, name string, text any) servertest.Object {
	object := rig.Apply(fmt.Sprintf(`{apiVersion: $GROUP/v1, kind: Note, metadata: {name: %s}, spec: {text: "%v"}}`, name, text))
	object.AwaitReady()
	return object
}

func remove(object servertest.Object) {
	object.Delete()
	object.AwaitGone()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// keeping also has the slow periods pass as quickly as collections do.
func keeping(retention server.Retention) func(*server.Config) {
	return func(config *server.Config) {
		config.Retention = retention
		config.Bridge.ComparePeriod, config.Bridge.TombstoneAge, config.Worker.ResyncPeriod = retention.Period, retention.Period, retention.Period
	}
}

func TestOnlyWhatIsToBeKeptStays(t *testing.T) {
	rig := servertest.Isolated(t, devcluster.Options{NoStandIn: true})
	retention := server.Retention{Runs: 4, Ended: 2, EndedFor: time.Hour, Period: time.Second}
	server := rig.Start(keeping(retention))
	definition, streams := rig.Apply(note), rig.Store()

	// Runs are trimmed, also across a restart.
	var busy servertest.Object
	for run := 1; run <= 12; run++ {
		if busy = writeNote(rig, "busy", run); run == 7 {
			server.Stop()
			server = rig.Start(keeping(retention))
		}
	}
	rig.Eventually("only the last runs to be kept", func() error {
		var runs []int
		for _, started := range servertest.Events[events.RunStarted](busy.History()) {
			runs = append(runs, started.Run)
		}
		return servertest.Equal("the runs", fmt.Sprint(runs), "[9 10 11 12]")
	})
	remove(busy)

	// The last two to have ended stay, with the revisions that they name.
	var notes []servertest.Object
	for i := range 3 {
		rig.Apply(strings.Replace(note, "data: {text", fmt.Sprintf(`data: {edition: "%d", text`, i), 1))
		notes = append(notes, writeNote(rig, fmt.Sprint("note-", i), i))
		rig.ConfigMap(notes[i].Name).AwaitField("data.edition", i)
		remove(notes[i])
	}
	rig.Eventually("two ended histories to be left", func() error {
		var names []string
		for _, history := range rig.Histories() {
			names = append(names, history.State.Instance.Name)
		}
		return servertest.Equal("the histories", fmt.Sprint(names), "[note-1 note-2]")
	})
	rig.Eventually("only their revisions to be left", func() error {
		var named []string
		for _, history := range rig.Histories() {
			for _, changed := range servertest.Events[events.InputsChanged](history) {
				named = append(named, changed.Inputs.Revision)
			}
		}
		stored, err := streams.Revisions(t.Context())
		slices.Sort(named)
		slices.Sort(stored)
		return errors.Join(err, servertest.Equal("the revisions", fmt.Sprint(stored), fmt.Sprint(slices.Compact(named))))
	})

	// With the Workflow gone and the histories too old, nothing about it stays, nor about a target that is no more.
	remove(definition)
	gone := events.Watch{Target: "gone", Role: events.RoleChild, Kind: "ConfigMap"}
	writable, err := store.Open(t.Context(), rig.Conn, store.Options{})
	must(t, err)
	for _, change := range []events.Change{events.Seen, events.Compared} {
		_, err := writable.Publish(t.Context(), events.Observation{Watch: gone, Change: change, Name: "x"})
		must(t, err)
	}
	server.Stop()
	retention.EndedFor = time.Second
	rig.Start(keeping(retention))
	rig.Eventually("everything to be collected", func() error {
		revisions, revisionsErr := streams.Revisions(t.Context())
		watches, watchesErr := streams.Watches(t.Context())
		rollouts, rolloutsErr := streams.Histories(t.Context(), store.Filter{Rollouts: true})
		objects := 0
		err := streams.Observations(t.Context(), store.Selection{}, func(events.Observation) error {
			objects++
			return nil
		})
		got := fmt.Sprintf("%d histories, %d revisions, %d objects, %d watches", len(rig.Histories())+len(rollouts), len(revisions), objects, len(watches))
		return errors.Join(revisionsErr, watchesErr, rolloutsErr, err, servertest.Equal("the rest", got, "0 histories, 0 revisions, 0 objects, 2 watches"))
	})

	// What was collected comes back when it is needed.
	rig.Apply(note)
	writeNote(rig, "again", "hello")
}

func TestAHistoryThatGrowsWithoutRunsIsTrimmed(t *testing.T) {
	rig := servertest.Isolated(t, devcluster.Options{NoStandIn: true})
	rig.Start(func(config *server.Config) { config.Retention.Runs = 1 })
	rig.Apply(note)
	object := writeNote(rig, "asked", "hello")
	for range 45 {
		object.Request(events.Request{Action: events.ActionSuspend})
		object.Request(events.Request{Action: events.ActionResume})
	}
	// One run stands for 50 records, and a quarter more may be held.
	history := object.History()
	if first := history.Records[0]; first.Snapshot == nil || len(history.Records) < 50 || len(history.Records) > 72 {
		t.Errorf("of %d records, %d are kept, from position %d", history.State.Position, len(history.Records), first.Position)
	}
}

func TestARemoteObjectThatHasGoneIsForgotten(t *testing.T) {
	rig := servertest.Isolated(t, devcluster.Options{NoStandIn: true})
	rig.Start(keeping(server.Retention{Period: time.Second}))
	rig.Apply(`{apiVersion: reckon.dev/v1alpha1, kind: Target, metadata: {name: edge}}`)
	// The agent compares as often as the hub expects, and may purge nothing itself.
	rig.StartAgentWith("edge", func(config *fleet.AgentConfig) { config.Bridge.ComparePeriod = time.Second })
	rig.Object("reckon.dev/v1alpha1", "Target", "edge").Await(clustertest.Condition("Ready", "True"))
	rig.Apply(note + "      targets: {selector: {}}\n")
	streams := rig.Store()
	awaitRemote := func(want string) {
		rig.Eventually("the target's observations", func() error {
			names := map[string]bool{}
			err := streams.Observations(t.Context(), store.Selection{Objects: []events.Ref{{Target: "edge"}}}, func(o events.Observation) error {
				names[o.Name] = true
				return nil
			})
			return errors.Join(err, servertest.Equal("their objects", fmt.Sprint(slices.Sorted(maps.Keys(names))), want))
		})
	}
	going := writeNote(rig, "going", "hello")
	writeNote(rig, "staying", "hello")
	awaitRemote("[going staying]")
	remove(going)
	awaitRemote("[staying]")
}

func TestARevisionThatNothingUsesLeavesMemory(t *testing.T) {
	rig := servertest.Isolated(t, devcluster.Options{NoStandIn: true})
	var mu sync.Mutex
	compiled := map[weak.Pointer[workflow.Revision]]string{}
	rig.Start(func(config *server.Config) {
		config.Worker.ResyncPeriod = 200 * time.Millisecond
		config.Worker.Load = func(data []byte) (*workflow.Revision, error) {
			revision, err := workflow.Load(data)
			mu.Lock()
			defer mu.Unlock()
			compiled[weak.Make(revision)] = string(regexp.MustCompile(`edition-\d`).Find(data))
			return revision, err
		}
	})
	for _, edition := range []string{"edition-1", "edition-2", "edition-1"} {
		rig.Apply(strings.Replace(note, "data: {text", "data: {edition: "+edition+", text", 1))
		writeNote(rig, "kept", "hello")
		rig.ConfigMap("kept").AwaitField("data.edition", edition)
		rig.Eventually("the earlier revision to be collected", func() error {
			runtime.GC()
			mu.Lock()
			defer mu.Unlock()
			maps.DeleteFunc(compiled, func(revision weak.Pointer[workflow.Revision], _ string) bool { return revision.Value() == nil })
			return servertest.Equal("those in memory", fmt.Sprint(slices.Collect(maps.Values(compiled))), "["+edition+"]")
		})
	}
}

// BenchmarkSteadyChurn logs sizes while instances come and go under new names and others keep changing.
// Each iteration is 50 of either, with 10 kB specs. The heap is that of Reckon and of the NATS server.
func BenchmarkSteadyChurn(b *testing.B) {
	rig := servertest.Isolated(b, devcluster.Options{NoStandIn: true})
	rig.Start(keeping(server.Retention{Runs: 8, Ended: 50, Period: 5 * time.Second}), func(config *server.Config) { config.Cluster = rig.Config() })
	rig.Apply(note)
	streams, lives := rig.Store(), 0
	for b.Loop() {
		for range 50 {
			lives++
			text := fmt.Sprint(lives, strings.Repeat(".", 10_000))
			object := writeNote(rig, fmt.Sprint("passing-", lives), text)
			writeNote(rig, fmt.Sprint("staying-", lives%5), text)
			object.Delete()
		}
		var disk int64
		must(b, filepath.WalkDir(rig.Bus.Dir(), func(_ string, entry fs.DirEntry, err error) error {
			if err == nil {
				if info, err := entry.Info(); err == nil {
					disk += info.Size()
				}
			}
			return nil
		}))
		var memory runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&memory)
		usage := streams.Usage(b.Context())
		// A benchmark's log is cut to ten lines.
		fmt.Printf("%5d lives at %3.0f s: histories %5d kB, observations %5d kB, disk %6d kB, heap %6d kB\n",
			lives, b.Elapsed().Seconds(), usage[0].Bytes/1000, usage[1].Bytes/1000, disk/1000, memory.HeapAlloc/1000)
	}
}
