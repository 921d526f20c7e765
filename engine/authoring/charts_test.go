package authoring_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/engine/authoring"
	"github.com/reckon-dev/reckon/engine/authoring/schemas"
	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/helm"
	"github.com/reckon-dev/reckon/internal/helm/helmtest"
)

func withCharts(t *testing.T, files ...authoring.File) authoring.Charts {
	t.Helper()
	documents, problems := authoring.Parse(files)
	if problems != nil {
		t.Fatal(problems)
	}
	client := helm.NewRepeatable(t.Context())
	t.Cleanup(client.Close)
	return authoring.Charts{Bundle: authoring.Lint(documents, schemas.Builtin()), Helm: client}
}

func TestStarterOfEachCorpusChartHasNoProblem(t *testing.T) {
	client := helm.NewRepeatable(t.Context())
	t.Cleanup(client.Close)
	for _, name := range helmtest.Corpus(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			folder := t.TempDir()
			archive, metadata, err := helm.ReadLocal(helmtest.Save(t, helmtest.FromCorpus(t, name)))
			if err != nil {
				t.Fatal(err)
			}
			chart := authoring.StarterChart{Source: charts.Source{Name: metadata.Name, Version: metadata.Version}, Archive: archive}
			_, err = authoring.WriteChartStarter(t.Context(), client, folder, authoring.KindFor(name), "example.com", chart)
			if err != nil {
				t.Fatal(err)
			}
			files, err := authoring.ReadFiles([]string{folder}, nil)
			if err != nil {
				t.Fatal(err)
			}
			bundle := withCharts(t, files...)
			bundle.Helm = client
			bundle.LintDeployments()
			bundle.Lint(t.Context())
			scenarios, inScenarios := bundle.Scenarios()
			if bundle.Problems != nil || inScenarios != nil || len(scenarios) == 0 {
				t.Fatal(bundle.Problems, inScenarios)
			}
			if len(scenarios[0].Steps) < 3 {
				t.Error("no value was found that an instance can change")
			}
		})
	}
}

func TestLintLogsInWithASecretAmongTheFiles(t *testing.T) {
	archive := helmtest.Package(t, helmtest.Files{"values.schema.json": `{"properties": {"size": {"type": "integer"}}}`})
	folder := http.FileServer(http.Dir(helmtest.Index(t, [][]byte{archive})))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "sesame" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		folder.ServeHTTP(w, r)
	}))
	defer server.Close()
	workflow := `apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: private}
spec:
  defines: {group: example.com, version: v1, kind: Private}
  resources:
    - id: app
      chart: {repository: "` + server.URL + `", name: demo, version: 1.0.0, pullSecret: login, values: {size: large}}
---
`
	for secret, want := range map[string]string{
		"": "warning: resources[app].chart.pullSecret: the chart and its values were not checked",
		"{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {username: ann, password: wrong}}":            "check the login",
		"{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {username: ann}, data: {password: c2VzYW1l}}": "values.size: the schema of chart demo refuses this: got string, want integer",
	} {
		bundle := withCharts(t, authoring.File{Name: "private.yaml", Data: []byte(workflow + secret)})
		bundle.Lint(t.Context())
		if len(bundle.Problems) != 1 || !strings.Contains(bundle.Problems.Error(), want) {
			t.Errorf("got %v, want %s", bundle.Problems, want)
		}
	}
}

func TestStarterAllowsWhatItsChartLooksUp(t *testing.T) {
	client := helm.NewRepeatable(t.Context())
	t.Cleanup(client.Close)
	for lookup, want := range map[string]bool{
		`"v1" "Secret" .Release.Namespace "login"`:           false,
		`"v1" "Namespace" "" .Release.Namespace`:             false,
		`"rbac.authorization.k8s.io/v1" "ClusterRole" "" ""`: true,
	} {
		folder := t.TempDir()
		archive := helmtest.Package(t, helmtest.Files{"templates/a.yaml": "{{ $_ := lookup " + lookup + " }}"})
		_, err := authoring.WriteChartStarter(t.Context(), client, folder, "Demo", "example.com", authoring.StarterChart{Source: charts.Source{Name: "demo", Version: "1.0.0"}, Archive: archive})
		if err != nil {
			t.Fatal(err)
		}
		text, err := os.ReadFile(filepath.Join(folder, "workflow.yaml"))
		if err != nil || strings.Contains(string(text), "otherNamespaces: true") != want {
			t.Errorf("for lookup %s: %v\n%s", lookup, err, text)
		}
	}
}
