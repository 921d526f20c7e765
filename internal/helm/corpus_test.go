package helm

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/helm/helmtest"
	"github.com/reckon-dev/reckon/internal/kube"
)

// makesPasswords are the charts whose Secrets, and so whose checksums, differ between two renders by Helm itself.
var makesPasswords = []string{"harbor", "grafana", "kube-prometheus-stack", "postgresql", "redis", "etcd", "nginx"}

// TestCorpusRendersAsHelmDoes also shows that the scan for secrets raises no false alarm, at an install or an upgrade.
func TestCorpusRendersAsHelmDoes(t *testing.T) {
	for _, name := range helmtest.Corpus(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			request := charts.Request{Archive: helmtest.FromCorpus(t, name), Release: "demo", Namespace: "demo", Capabilities: charts.Capabilities{KubeVersion: "v1.34.0"}}
			want := documentsOf(t, helmtest.Helm(t, "template", "demo", helmtest.Save(t, request.Archive), "-n", "demo", "--include-crds", "--kube-version", "v1.34.0"))
			rendering := mustRender(t, request)
			all := rendering.All()
			if len(all) != len(want) {
				t.Fatalf("got %d objects, and Helm %d", len(all), len(want))
			}
			got := make([]any, len(all))
			for i, object := range all {
				got[i] = treeOf(object)
			}
			// Helm prints hooks by kind, and not in the order in which they run.
			hooks := len(all) - len(rendering.Hooks)
			slices.SortFunc(got[hooks:], byName)
			slices.SortFunc(want[hooks:], byName)
			for i := range got {
				generated := i < hooks && all[i].Generated
				if slices.Contains(makesPasswords, name) {
					dropRandom(got[i], want[i], generated)
				} else if generated {
					t.Errorf("%s is taken to hold a generated value", namesOf(all[i:i+1]))
				}
				if string(kube.Encode(want[i])) != string(kube.Encode(got[i])) {
					t.Error(cmp.Diff(want[i], got[i]))
				}
			}
			// The keys that etcd makes take seconds.
			if slices.Contains(makesPasswords, name) && name != "etcd" {
				checkUpgrade(t, request, rendering)
			}
		})
	}
}

func checkUpgrade(t *testing.T, request charts.Request, installed charts.Rendering) {
	request.Upgrade = true
	request.Lookup = func(_ context.Context, name kube.Name) ([]byte, error) {
		for _, object := range installed.Objects {
			if object.Kind == name.Kind && object.Name.Name == name.Name {
				return object.Manifest, nil
			}
		}
		return nil, nil
	}
	upgraded := mustRender(t, request)
	generated := func(rendering charts.Rendering) string {
		return namesOf(slices.DeleteFunc(rendering.Objects, func(object charts.Object) bool { return !object.Generated }))
	}
	if before, after := generated(installed), generated(upgraded); before == "" || before != after {
		t.Errorf("the Secrets with generated values were %q, and are %q after an upgrade", before, after)
	}
}

func documentsOf(t *testing.T, text string) []any {
	var documents []any
	reader := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(text)))
	for {
		document, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return documents
		}
		var tree any
		asJSON, parseErr := yaml.YAMLToJSON(document)
		err = errors.Join(err, parseErr, json.Unmarshal(asJSON, &tree))
		if err != nil {
			t.Fatal(err)
		}
		// Helm prints traefik's crds/kustomization.yaml, which is no object.
		if tree != nil && kube.TextAt(tree, "kind") != "Kustomization" {
			documents = append(documents, tree)
		}
	}
}

func byName(a, b any) int {
	key := func(tree any) string { return kube.TextAt(tree, "kind") + "/" + kube.TextAt(tree, "metadata", "name") }
	return strings.Compare(key(a), key(b))
}

// dropRandom blanks the pods' checksums of Secrets, and the values of a Secret that is marked as generated.
func dropRandom(got, want any, generated bool) {
	for _, tree := range []any{got, want} {
		annotations := kube.MapAt(tree, "spec", "template", "metadata", "annotations")
		for key := range annotations {
			if strings.HasPrefix(key, "checksum/") && strings.Contains(key, "secret") {
				annotations[key] = ""
			}
		}
		for key := range kube.MapAt(tree, "data") {
			if generated {
				kube.MapAt(tree, "data")[key] = ""
			}
		}
	}
}

func TestCorpusPasswordsInConfigMapsAreRefused(t *testing.T) {
	password := secret("correct-horse")
	type m = map[string]any
	for name, values := range map[string]charts.Values{
		"nats":         {"config": m{"merge": m{"authorization": m{"token": password}}}},
		"alertmanager": {"config": m{"global": m{"smtp_auth_password": password}}},
		"prometheus":   {"server": m{"remoteWrite": []any{m{"url": "https://example.com", "basic_auth": m{"password": password}}}}},
		"grafana":      {"datasources": m{"a.yaml": m{"datasources": []any{m{"password": password}}}}},
	} {
		_, err := shared.Render(t.Context(), charts.Request{Archive: helmtest.FromCorpus(t, name), Release: "demo", Namespace: "demo", Values: values})
		wantError(t, err, charts.SecretExposed, "ConfigMap/demo-"+name)
	}
	for name, values := range map[string]charts.Values{
		"metrics-server": {"tls": m{"type": "helm"}},
		"postgresql":     {"auth": m{"postgresPassword": secret("postgres")}},
		"redis":          {"auth": m{"password": secret("a")}},
	} {
		mustRender(t, charts.Request{Archive: helmtest.FromCorpus(t, name), Release: "demo", Namespace: "demo", Values: values})
	}
}
