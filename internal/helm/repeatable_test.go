package helm

import (
	"context"
	"fmt"
	"testing"

	"github.com/reckon-dev/reckon/internal/kube"
)

func TestRepeatableRendersOnceAndAlwaysLooksUp(t *testing.T) {
	repeatable := NewRepeatable(t.Context())
	defer repeatable.Close()
	request := requestFor(t, files{"templates/a.yaml": configMap("a", `{{ (lookup "v1" "ConfigMap" "a" "b").data.color }}-{{ randAlpha 10 }}`)}, nil)
	lookups := 0
	render := func(color string) string {
		request.Lookup = func(context.Context, kube.Name) ([]byte, error) {
			if len(repeatable.pool.running) > 0 {
				t.Error("a process is held during a lookup")
			}
			lookups++
			return fmt.Appendf(nil, `{"metadata": {"uid": "%d"}, "data": {"color": %q}}`, lookups, color), nil
		}
		rendering, err := repeatable.Render(t.Context(), request)
		if err != nil {
			t.Fatal(err)
		}
		return valueOf(rendering.Objects[0])
	}
	got := fmt.Sprintln(render("red"), render("red"), render("blue"), lookups, len(repeatable.attempts))
	if got != "red-baastandin red-baastandin blue-baastandin 3 3\n" {
		t.Error(got)
	}
}

func TestDescriptionsCanBeDropped(t *testing.T) {
	client := NewRepeatable(t.Context())
	defer client.Close()
	client.DropsDescriptions = true
	rendering, err := client.Render(t.Context(), requestFor(t, files{"templates/crd.yaml": `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: a},
  spec: {versions: [{schema: {openAPIV3Schema: {description: prose, properties: {description: {type: string, description: prose}}}}}]}}`}, nil))
	if err != nil {
		t.Fatal(err)
	}
	const want = `{"versions":[{"schema":{"openAPIV3Schema":{"properties":{"description":{"type":"string"}}}}}]}`
	if got := string(kube.Object{Raw: rendering.Objects[0].Manifest}.Member("spec")); got != want {
		t.Errorf("got %s", got)
	}
}
