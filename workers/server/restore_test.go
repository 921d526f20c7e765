package server_test

import (
	"testing"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

func TestChildrenThatARestoreOfEtcdBringsBackAreRemovedAgain(t *testing.T) {
	rig := servertest.Isolated(t, devcluster.Options{NoStandIn: true})
	server := rig.Start()
	// In another namespace they have no owner reference, so the garbage collector cannot help.
	rig.Apply(`
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: note}
spec:
  defines: {group: $GROUP, version: v1, kind: Note, spec: {text: string}}
  otherNamespaces: true
  resources:
    - id: page
      template: {apiVersion: v1, kind: ConfigMap, metadata: {namespace: default, name: "${self.metadata.name}-${self.spec.text}"}}
`)
	page := func(name string) servertest.Object { return rig.ConfigMap(name).In("default") }
	pruned, deleted, twice := writeNote(rig, "pruned", "old"), writeNote(rig, "deleted", "old"), writeNote(rig, "twice", "old")
	server.Stop()
	pruned.Patch(`{"spec": {"text": "new"}}`)
	deleted.Delete()
	snapshot, err := rig.Snapshot()
	must(t, err)

	server = rig.Start()
	remove(twice)
	deleted.AwaitGone()
	page("pruned-old").AwaitGone()
	pruned.AwaitReady()
	server.Stop()
	must(t, rig.Restore(t.Context(), snapshot))
	twice.Delete()
	for _, name := range []string{"pruned-old", "deleted-old", "twice-old"} {
		page(name).Await(nil)
	}

	rig.Start()
	for _, object := range []servertest.Object{page("pruned-old"), page("deleted-old"), page("twice-old"), deleted, twice} {
		object.AwaitGone()
	}
	page("pruned-new").Await(nil)
	pruned.AwaitReady()
}
