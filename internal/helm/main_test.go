package helm

import (
	"encoding/json"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/e2e/leaktest"
	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/helm/helmtest"
	"github.com/reckon-dev/reckon/internal/kube"
)

// shared saves each test the start of a process.
var shared = New()

func TestMain(m *testing.M) { leaktest.Main(m, shared.Close, clustertest.StopShared) }

type files = helmtest.Files

func requestFor(t *testing.T, chart files, values charts.Values) charts.Request {
	return charts.Request{Archive: helmtest.Package(t, chart), Release: "demo", Namespace: "demo", Values: values}
}

func mustRender(t *testing.T, request charts.Request) charts.Rendering {
	t.Helper()
	rendering, err := shared.Render(t.Context(), request)
	if err != nil {
		t.Fatal(err)
	}
	return rendering
}

func wantError(t *testing.T, err error, reason charts.Reason, parts ...string) {
	t.Helper()
	if charts.ReasonOf(err) != reason {
		t.Fatalf("got %s: %v; want %s", charts.ReasonOf(err), err, reason)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("%q lacks %q", err, part)
		}
	}
}

func secret(text string) charts.SecretText { return charts.SecretText{{Text: text, Secret: true}} }

func configMap(name, data string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name + "\ndata:\n  value: " + data + "\n"
}

func secretWith(name, data string) string {
	return "apiVersion: v1\nkind: Secret\nmetadata:\n  name: " + name + "\nstringData:\n  value: " + data + "\n"
}

func treeOf(object charts.Object) any {
	var tree any
	_ = json.Unmarshal(object.Manifest, &tree)
	return tree
}

func valueOf(object charts.Object) string {
	return kube.TextAt(treeOf(object), "data", "value") + kube.TextAt(treeOf(object), "stringData", "value")
}

func namesOf(objects []charts.Object) string {
	var names []string
	for _, object := range objects {
		names = append(names, object.Kind.Kind+"/"+object.Name.Name)
	}
	return strings.Join(names, " ")
}

func parseValues(t *testing.T, text string) charts.Values {
	t.Helper()
	var values charts.Values
	err := yaml.Unmarshal([]byte(text), &values)
	if err != nil {
		t.Fatal(err)
	}
	return values
}
