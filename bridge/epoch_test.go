package bridge_test

import (
	"slices"
	"testing"

	"github.com/reckon-dev/reckon/bridge"
	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/events"
)

func TestAnEtcdRestoreStartsANewEpoch(t *testing.T) {
	cluster := clustertest.Isolated(t, devcluster.Options{NoStandIn: true})
	// Each has a kind and a log of its own, and so only its own evidence of the restore.
	running, edited, deleted := newRig(t, cluster, events.RoleInstance), newRig(t, cluster, events.RoleShared), newRig(t, cluster, events.RoleInstance)
	rigs := []*rig{running, edited, deleted}
	for _, r := range rigs {
		r.install("")
		r.put("a", 1)
		r.put("b", 1)
	}
	snapshot := must(cluster.Snapshot())(t)
	epochs, stops := map[*rig]int64{}, map[*rig]func(){}
	for _, r := range rigs {
		_, stops[r] = r.start()
		epochs[r] = r.expect("Seen a=1 (gap)", "Seen b=1 (gap)", "Compared")[0].Epoch
	}
	running.put("a", 2)
	running.put("c", 1)
	running.expect("Seen a=2", "Seen c=1")
	// Its evidence is on the second page.
	edited.config.PageSize = 1
	edited.put("b", 2)
	edited.expect("Seen b=2")
	deleted.remove("a")
	cursor := deleted.expect("Left a")[0].ResourceVersion
	stops[edited]()
	stops[deleted]()

	must(0, cluster.Restore(t.Context(), snapshot))(t)
	other := newRig(t, cluster, events.RoleShared)
	other.install("")
	for value := 0; value == 0 || must(other.direct.Get(t.Context(), other.name("x")))(t).Version() <= cursor; value++ {
		other.put("x", value)
	}
	edited.start()
	deleted.start()

	for _, r := range rigs {
		want := []string{"Seen a=1 (gap)", "Seen b=1 (gap)", "Compared"}
		if r == running {
			want = slices.Insert(want, 2, "Left c (gap)")
		}
		for _, o := range r.expect(want...) {
			if o.Epoch <= epochs[r] {
				t.Errorf("%s %s is in epoch %d, after %d", o.Change, o.Name, o.Epoch, epochs[r])
			}
		}
		r.put("b", 3)
		r.expect("Seen b=3")
	}
}

func TestAWipedLogIsFilledAgainInAHigherEpoch(t *testing.T) {
	r := installedRig(t, events.RoleInstance)
	r.put("a", 1)
	tracker := bridge.NewTracker(r.config, r.source)
	must(0, tracker.Compare(t.Context()))(t)
	before := r.expect("Seen a=1 (gap)", "Compared")[0].Epoch

	r.log.Store = openStore(t)
	must(0, tracker.SaveCursor(t.Context()))(t)
	if _, found, _ := r.log.Cursor(t.Context(), r.source.Watch); found {
		t.Fatal("a cursor was saved without the observations before it")
	}
	must(tracker.Tick(t.Context()))(t)
	for read := tracker.NextRead(); read != nil; read = tracker.NextRead() {
		read.Do(t.Context())
		must(tracker.Apply(t.Context(), read))(t)
	}
	if after := r.expect("Seen a=1 (gap)", "Compared")[0].Epoch; after <= before {
		t.Errorf("epoch %d follows %d", after, before)
	}
}

func TestANewDefaultReachesTheLog(t *testing.T) {
	r := installedRig(t, events.RoleInstance)
	r.put("a", 1)
	r.start()
	before := r.expect("Seen a=1 (gap)", "Compared")[0]
	r.install("size: {type: string, default: small}")
	after := r.expect("Seen a=1 (gap)", "Compared")[0]
	if fields := fieldsOf(t, after); fields["size"] != "small" || after.ResourceVersion != before.ResourceVersion || after.Epoch <= before.Epoch {
		t.Errorf("after %+v came %+v", before, after)
	}
}
