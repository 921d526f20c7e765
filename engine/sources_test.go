package engine_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
)

func TestEverySourceIsInTheEnginesTable(t *testing.T) {
	if want := slices.Sorted(slices.Values(workflow.Sources())); !slices.Equal(engine.Sources, want) {
		t.Errorf("the engine has the sources %v, and workflows have %v", engine.Sources, want)
	}
}

const listWorkflow = `workflow
  resources:
    - id: all
      template:
        apiVersion: example.com/v1
        kind: List
        metadata: {name: all}
        items:
          - {stage: 2, kind: ConfigMap, metadata: {name: route}}
          - {stage: 1, group: apps, kind: Deployment, metadata: {name: server}}
          - {stage: 1, kind: ConfigMap, metadata: {name: "config-${self.spec.value}"}}`

func TestASourceGivesObjectsOfManyKindsInStages(t *testing.T) {
	s := newStage(t)
	s.do(listWorkflow)
	resource := s.revision(s.latest).Resource("all")
	resource.Source, resource.Kinds = engine.AddListSource(t), nil
	for _, turn := range []struct {
		input string
		want  []string
	}{
		{"spec {value: a}", []string{"#1 apply Deployment/server", "#2 apply ConfigMap/config-a"}},
		{"see server {verdict: {ready: true}}", []string{"#3 apply ConfigMap/route"}},
		{"spec {value: b}", []string{"#4 apply ConfigMap/config-b", "#5 delete ConfigMap/config-a"}},
	} {
		var commands []string
		for _, line := range s.do(turn.input) {
			if command, issued := strings.CutPrefix(line, "CommandIssued "); issued {
				commands = append(commands, command)
			}
		}
		if diff := cmp.Diff(turn.want, commands); diff != "" {
			t.Errorf("%s (-want +got):\n%s", turn.input, diff)
		}
	}
	s.checkHistory()
}

func TestAnUnknownSourceFailsItsStep(t *testing.T) {
	s := newStage(t)
	s.do(listWorkflow)
	s.revision(s.latest).Resource("all").Source = "oracle"
	if got := strings.Join(s.do("spec {value: a}"), "\n"); !strings.Contains(got, "RunFailed") || !strings.Contains(got, `the source "oracle"`) {
		t.Errorf("want a failure that names the source, and got:\n%s", got)
	}
}
