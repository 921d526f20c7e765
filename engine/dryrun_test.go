package engine_test

import (
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/engine"
)

func TestADryRunLeavesOutTheStepsThatARunSkips(t *testing.T) {
	for verb, skipped := range map[string]bool{
		`approve: {message: "${cache == null ? 'no cache' : 'a cache'}"}`:        false,
		`sleep: "${cache == null ? '1s' : '2s'}"`:                                false,
		`wait: "${cache == null}"`:                                               true,
		`call: {handler: flush, input: "${cache == null ? 'none' : 'a cache'}"}`: true,
	} {
		s := newStage(t)
		s.do(`workflow
  resources:
    - {id: cache, when: "${self.metadata.name == 'other'}", template: {apiVersion: v1, kind: ConfigMap, metadata: {name: cache}}}
  plans:
    - {name: deploy, steps: [{name: only, ` + verb + `}]}`)
		self := map[string]any{"metadata": map[string]any{"name": "web", "namespace": "default"}, "spec": map[string]any{}}
		_, steps, err := engine.DryRun{Revision: s.revision(s.latest), Self: self}.Render("deploy", nil)
		if err != nil {
			t.Fatalf("%s: %v", verb, err)
		}
		notes, decisions := strings.Join(steps[0].Notes, "; "), strings.Join(s.do("spec {}"), "\n")
		if strings.Contains(notes, "left out with cache") != skipped || strings.Contains(decisions, "StepSkipped") != skipped {
			t.Errorf("%s: want skipped to be %t; the dry run notes %q, and the run decides:\n%s", verb, skipped, notes, decisions)
		}
	}
}
