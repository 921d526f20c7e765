package workers

import (
	"encoding/json"
	"testing"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

func TestHashingASecretsAnnotationsOnUpgradeIsNoChangeOfInputs(t *testing.T) {
	revision, err := workflow.Load([]byte(`{"apiVersion": "reckon.dev/v1alpha1", "kind": "Workflow", "metadata": {"name": "mirror"}, "spec": {
		"attachesTo": {"apiVersion": "v1", "kind": "Secret"},
		"uses": [{"id": "others", "ref": {"apiVersion": "v1", "kind": "Secret", "selector": {"matchLabels": {"a": "b"}}}}],
		"resources": [{"id": "copy", "template": {"apiVersion": "v1", "kind": "ConfigMap",
			"metadata": {"name": "copy", "annotations": "${self.metadata.annotations}"}, "data": "${others[0].metadata.annotations}"}}]}}`))
	if err != nil {
		t.Fatal(err)
	}
	redactor := kube.Redactor{Key: []byte("key")}
	secret := func(text string) map[string]any {
		return map[string]any{"metadata": map[string]any{"uid": "u", "annotations": map[string]any{"team": text}}}
	}
	inputs := func(self, other string) events.Inputs {
		return events.Inputs{Self: kube.Encode(secret(self)), Uses: map[string]json.RawMessage{"others": kube.Encode([]any{secret(other)})}}.Hashed()
	}
	for _, c := range []struct {
		self, other string
		same        bool
	}{{"red", "blue", true}, {"green", "blue", false}, {"red", "green", false}} {
		self, other := redactor.Hash("u", c.self), redactor.Hash("u", c.other)
		g := &gatherer{cache: &cache{readPorts: readPorts{redactor: redactor}}, live: map[string]any{"self": secret(self), "others": []any{secret(other)}}}
		if got := g.sameButForHashes(revision, inputs("red", "blue"), inputs(self, other)); got != c.same {
			t.Errorf("red and blue are now %s and %s, and the same: %t", c.self, c.other, got)
		}
	}
}
