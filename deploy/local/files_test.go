package local

import (
	"io"
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/engine/workflow/document"
)

func TestAFileMayGrowPastTheLimitOnAnnotationsAndShrinkAgain(t *testing.T) {
	cluster, err := devcluster.Start(t.Context(), devcluster.Options{NoStandIn: true, NoSync: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Stop)
	env := &Environment{Cluster: cluster}
	configMap := func(name, text string) document.Document {
		return document.Document{Object: map[string]any{
			"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": name, "namespace": "default"}, "data": map[string]any{"text": text},
		}}
	}
	for _, size := range []int{10, 900_000, 300_000, 20} {
		text := strings.Repeat("x", size)
		if err := env.applyStage(t.Context(), []document.Document{configMap("edited", text), configMap("small", "same")}, io.Discard); err != nil {
			t.Fatalf("with %d bytes: %v", size, err)
		}
		got, err := cluster.RunKubectl(t.Context(), "", "get", "configmaps", "edited", "small", "-o", "jsonpath={.items[*].data.text}")
		if err != nil || got != text+" same" {
			t.Fatalf("with %d bytes, the cluster has %d: %v", size, len(got)-len(" same"), err)
		}
	}
}
