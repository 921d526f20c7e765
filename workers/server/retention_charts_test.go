package server_test

import (
	"strings"
	"testing"
	"time"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/internal/helm/helmtest"
	"github.com/reckon-dev/reckon/workers/server"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

func TestWhatNoChartNeedsIsCollected(t *testing.T) {
	repository := helmtest.Repository(t, helmtest.Package(t, helmtest.Files{
		"templates/page.yaml": `{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Release.Name }}}, data: {text: {{ .Values.text | quote }}}}`,
	}))
	rig := servertest.Isolated(t, devcluster.Options{NoStandIn: true})
	collecting := keeping(server.Retention{Period: time.Second})
	reckon := rig.Start(collecting)
	head, _, _ := strings.Cut(note, "template:")
	rig.Apply(head + `chart: {repository: "` + repository.URL + `", name: demo, version: 1.0.0, values: {text: "${self.spec.text}"}}`)
	awaitKept := func(renders, archives int) {
		t.Helper()
		rig.Eventually("the collection", func() error {
			saved := rig.Kubectl(t, "get", "secrets", "-n", server.DefaultNamespace, "-l", "reckon.dev/render-of", "-o", "name")
			stored, err := rig.Store().Charts(t.Context())
			must(t, err)
			return servertest.Equal("the saved renders and the archives", [2]int{strings.Count(saved, "secret/"), len(stored)}, [2]int{renders, archives})
		})
	}
	lost, kept := writeNote(rig, "lost", 1), writeNote(rig, "kept", 1)
	awaitKept(2, 1)

	// No teardown follows an instance that goes while there is no history of it.
	reckon.Stop()
	rig.Bus.Wipe()
	lost.Patch(`{"metadata": {"finalizers": null}}`)
	remove(lost)
	rig.Start(collecting)
	writeNote(rig, "kept", 2)
	awaitKept(1, 1)
	lost.WantTold(": it is a saved render of this instance, which has gone, and whose earlier history is lost", 1)
	remove(kept)
	awaitKept(0, 0)
}
