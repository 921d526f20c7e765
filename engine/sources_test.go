package engine_test

import (
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
)

func TestTheEngineKnowsEverySource(t *testing.T) {
	for _, source := range workflow.Sources() {
		if !engine.KnowsSource(source) {
			t.Errorf("the engine does not know the source %s", source)
		}
	}
}

func TestAnUnknownSourceFailsItsStep(t *testing.T) {
	s := newStage(t)
	s.do("workflow\n  resources: [{id: all, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: all}}}]")
	s.revision(s.latest).Resource("all").Source = "oracle"
	if got := strings.Join(s.do("spec {value: a}"), "\n"); !strings.Contains(got, "RunFailed") || !strings.Contains(got, `the source "oracle"`) {
		t.Errorf("want a failure that names the source, and got:\n%s", got)
	}
}
