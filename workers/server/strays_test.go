package server_test

import (
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

func TestADeletedJobThatNoInventoryHasIsReleasedEvenIfThatCannotBeRecorded(t *testing.T) {
	t.Parallel()
	rig := servertest.Isolated(t, devcluster.Options{NoStandIn: true})
	rig.Start()
	head, _, _ := strings.Cut(note, "template:")
	const job = `{apiVersion: batch/v1, kind: Job, metadata: {name: task}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: task}]}}}}`
	rig.Apply(head + "template: " + job)
	instance := rig.Apply(`{apiVersion: $GROUP/v1, kind: Note, metadata: {name: note}, spec: {text: x}}`)
	made := rig.Object("batch/v1", "Job", "task").AwaitField("spec.suspend", false)
	remove(instance)
	// A backup tool's copy has the stamp and the finalizer.
	removeCopy := func() {
		restored := rig.Apply(job)
		restored.Patch(string(kube.Encode(map[string]any{"metadata": map[string]any{"labels": made.GetLabels(), "finalizers": made.GetFinalizers()}})))
		remove(restored)
	}
	const told = "taking Reckon's finalizer off Job/task: someone has deleted it"
	removeCopy()
	instance.WantTold(told, 1)

	streams, err := jetstream.New(rig.Conn)
	must(t, err)
	stream, err := streams.Stream(t.Context(), "RECKON_HISTORY")
	must(t, err)
	full := stream.CachedInfo().Config
	full.MaxMsgs = int64(stream.CachedInfo().State.Msgs)
	_, err = streams.UpdateStream(t.Context(), full)
	must(t, err)
	removeCopy()
	instance.WantTold(told, 1)
}
