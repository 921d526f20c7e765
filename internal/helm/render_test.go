package helm

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/helm/helmtest"
	"github.com/reckon-dev/reckon/internal/kube"
)

const widgetCRD = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com, annotations: {note: "{{ not a template }}"}}
spec: {group: example.com, names: {kind: Widget}, versions: [{name: v1, served: true}, {name: v0, served: false}]}
`

func hook(kind, name, annotations string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: %s, metadata: {name: %s, annotations: {%s}}}\n", kind, name, annotations)
}

func TestObjectsAndHooksComeInHelmsOrder(t *testing.T) {
	rendering := mustRender(t, requestFor(t, files{
		"crds/widget.yaml":    widgetCRD,
		"templates/NOTES.txt": "not: [yaml",
		"templates/a.yaml": "# only a comment\n---\n" + hook("Service", "web", "") + hook("PersistentVolumeClaim", "data", "helm.sh/resource-policy: keep") +
			"---\n{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: ConfigMap, metadata: {name: one}}, {apiVersion: v1, kind: ConfigMap, metadata: {name: two}}]}\n",
		"templates/hooks.yaml": hook("Pod", "late", `helm.sh/hook: "pre-install, pre-upgrade", helm.sh/hook-weight: "5", helm.sh/hook-delete-policy: "hook-succeeded,hook-failed"`) +
			hook("Pod", "b", "helm.sh/hook: pre-install") + hook("ServiceAccount", "b", "helm.sh/hook: pre-install") + hook("Pod", "a", "helm.sh/hook: pre-install") +
			hook("Pod", "a", "helm.sh/hook: test-success") + hook("Pod", "dropped", "helm.sh/hook: crd-install") +
			hook("CustomResourceDefinition", "early", `helm.sh/hook: pre-install, helm.sh/hook-weight: "-1", helm.sh/hook-delete-policy: hook-succeeded`),
	}, nil))

	if got := namesOf(rendering.CRDs) + " | " + namesOf(rendering.Objects); got != "CustomResourceDefinition/widgets.example.com | PersistentVolumeClaim/data Service/web ConfigMap/one ConfigMap/two" {
		t.Error(got)
	}
	if !rendering.Objects[0].Keep || rendering.Objects[1].Keep {
		t.Error("only the claim is to be kept")
	}
	var got []string
	for _, hook := range append(rendering.HooksOf(charts.PreInstall), rendering.HooksOf(charts.Test)...) {
		got = append(got, fmt.Sprint(namesOf([]charts.Object{hook.Object}), hook.Events, hook.Weight, hook.Delete))
	}
	want := []string{
		"CustomResourceDefinition/early[pre-install] -1 []",
		"Pod/a[pre-install] 0 [before-hook-creation]",
		"ServiceAccount/b[pre-install] 0 [before-hook-creation]",
		"Pod/b[pre-install] 0 [before-hook-creation]",
		"Pod/late[pre-install pre-upgrade] 5 [hook-succeeded hook-failed]",
		"Pod/a[test] 0 [before-hook-creation]",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestChartSeesItsReleaseAndCluster(t *testing.T) {
	request := requestFor(t, files{
		"crds/widget.yaml": widgetCRD,
		"templates/a.yaml": configMap("a", `"{{ .Release.Name }} {{ .Release.Namespace }} {{ .Release.Revision }} {{ .Release.IsInstall }} {{ .Release.IsUpgrade }} {{ .Capabilities.KubeVersion.Version }}`+
			`{{ range list "apps/v1" "example.com/v1/Widget" "example.com/v0" }} {{ $.Capabilities.APIVersions.Has . }}{{ end }} {{ kindOf .Values.count }}"`),
	}, charts.Values{"count": int64(3)})
	if got := valueOf(mustRender(t, request).Objects[0]); got != "demo demo 1 true false v1.37.0 true false false float64" {
		t.Error(got)
	}
	request.Upgrade, request.Revision = true, 4
	request.Capabilities = charts.Capabilities{KubeVersion: "v1.33.4-gke.1", APIVersions: []string{"v1"}}
	if got := valueOf(mustRender(t, request).Objects[0]); got != "demo demo 4 false true v1.33.4-gke.1 false true false float64" {
		t.Error(got)
	}
}

func TestSubchartsFollowTheValuesOfEachRender(t *testing.T) {
	request := requestFor(t, files{
		"Chart.yaml":                    "{apiVersion: v2, name: demo, version: 1.0.0, dependencies: [{name: sub, version: 1.0.0, alias: cache, condition: cache.enabled}]}",
		"charts/sub/Chart.yaml":         "{apiVersion: v2, name: sub, version: 1.0.0}",
		"charts/sub/crds/widget.yaml":   widgetCRD,
		"charts/sub/values.schema.json": `{"properties": {"ports": {"items": {"type": "integer"}}, "a/b": {"type": "string"}}}`,
		"charts/sub/templates/a.yaml":   configMap("{{ .Chart.Name }}", "{{ .Values.global.zone }}"),
	}, parseValues(t, "{cache: {enabled: false}}"))
	if got := namesOf(mustRender(t, request).All()); got != "" {
		t.Error(got)
	}
	request.Values = parseValues(t, "{cache: {enabled: true}, global: {zone: north}}")
	rendering := mustRender(t, request)
	if got := namesOf(rendering.All()) + " " + valueOf(rendering.Objects[0]); got != "CustomResourceDefinition/widgets.example.com ConfigMap/cache north" {
		t.Error(got)
	}
	request.Values = parseValues(t, "{cache: {ports: [1, two], a/b: 1}}")
	_, err := shared.Render(t.Context(), request)
	wantError(t, err, charts.InvalidValues, "values.cache.ports.1: got string, want integer")
	failure, _ := errors.AsType[*charts.Error](err)
	want := []charts.Violation{
		{Path: []string{"cache", "a/b"}, Message: "got number, want string"},
		{Path: []string{"cache", "ports", "1"}, Message: "got string, want integer"},
	}
	if diff := cmp.Diff(want, failure.Violations); diff != "" {
		t.Error(diff)
	}
}

func TestChartsThatAreRefused(t *testing.T) {
	for name, c := range map[string]struct {
		chart  files
		reason charts.Reason
		want   string
	}{
		"duplicate":       {files{"templates/a.yaml": configMap("a", "x"), "templates/b.yaml": configMap("a\n  namespace: demo", "y")}, charts.RenderFailed, "demo/templates/b.yaml gives ConfigMap/a, which demo/templates/a.yaml has given"},
		"duplicate hook":  {files{"templates/a.yaml": hook("Pod", "a", "helm.sh/hook: test") + hook("Pod", "a", "helm.sh/hook: test")}, charts.RenderFailed, "has given already"},
		"no name":         {files{"templates/a.yaml": "{apiVersion: v1, kind: Pod, metadata: {generateName: a-}}"}, charts.RenderFailed, "a Pod with no metadata.name"},
		"no kind":         {files{"templates/a.yaml": "a: b"}, charts.RenderFailed, "without an apiVersion and a kind"},
		"not YAML":        {files{"templates/a.yaml": "a: [b"}, charts.RenderFailed, "demo/templates/a.yaml"},
		"notes that fail": {files{"templates/NOTES.txt": `{{ fail "set a size" }}`}, charts.RenderFailed, "set a size"},
		"environment":     {files{"templates/a.yaml": `{{ env "HOME" }}`}, charts.RenderFailed, `"env" not defined`},
		"old cluster":     {files{"Chart.yaml": "{apiVersion: v2, name: demo, version: 1.0.0, kubeVersion: '>=9'}"}, charts.InvalidChart, "needs Kubernetes >=9"},
		"library":         {files{"Chart.yaml": "{apiVersion: v2, name: demo, version: 1.0.0, type: library}"}, charts.InvalidChart, "library chart"},
		"no subchart":     {files{"Chart.yaml": "{apiVersion: v2, name: demo, version: 1.0.0, dependencies: [{name: sub}]}"}, charts.InvalidChart, "helm dependency build"},
		"broken schema":   {files{"values.schema.json": "{"}, charts.InvalidChart, "values.schema.json"},
		"no version":      {files{"Chart.yaml": "{apiVersion: v2, name: demo}"}, charts.InvalidChart, "version is required"},
		"many objects":    {files{"templates/a.yaml": "{{ range until 1001 }}\n---\n" + configMap("a{{ . }}", "x") + "{{ end }}"}, charts.OverLimit, "1001 objects"},
		"much text":       {files{"templates/a.yaml": `{{ repeat 17000000 "#" }}`}, charts.OverLimit, "16 MiB"},
		"many lookups":    {files{"templates/a.yaml": `{{ range until 300 }}{{ $_ := lookup "v1" "Pod" "a" (toString .) }}{{ end }}`}, charts.RenderFailed, "limit of 200"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := shared.Render(t.Context(), requestFor(t, c.chart, nil))
			wantError(t, err, c.reason, c.want)
		})
	}
	_, err := shared.Render(t.Context(), charts.Request{Archive: []byte("<html>"), Release: "demo"})
	wantError(t, err, charts.InvalidChart)
	_, err = shared.Render(t.Context(), charts.Request{Release: strings.Repeat("a", 54)})
	wantError(t, err, charts.InvalidValues, "up to 53")
}

func TestLookupAsksTheCaller(t *testing.T) {
	request := requestFor(t, files{"templates/a.yaml": configMap("a",
		`"{{ (lookup "apps/v1" "Deployment" "demo" "web").spec.replicas }} {{ len (lookup "v1" "Pod" "demo" "absent") }} {{ len (lookup "v1" "Node" "" "").items }}"`)}, nil)
	answers := map[string]string{"apps/v1 Deployment demo web": `{"spec": {"replicas": 3000000}}`, "v1 Node  ": `{"items": [{}, {}]}`}
	request.Lookup = func(_ context.Context, name kube.Name) ([]byte, error) {
		answer, found := answers[fmt.Sprint(name.Kind, " ", name.Namespace, " ", name.Name)]
		if !found {
			return nil, nil
		}
		return []byte(answer), nil
	}
	if got := valueOf(mustRender(t, request).Objects[0]); got != "3000000 0 2" {
		t.Error(got)
	}
	forbidden := errors.New("forbidden")
	request.Lookup = func(context.Context, kube.Name) ([]byte, error) { return nil, forbidden }
	_, err := shared.Render(t.Context(), request)
	if !errors.Is(err, forbidden) {
		t.Errorf("got %v, want the lookup's own error", err)
	}
}

func TestPlainYAMLIsCarriedUnchanged(t *testing.T) {
	const script = "echo ${HOME} {{ $labels.instance }} {{- end }} `date`\n"
	rendering := mustRender(t, requestFor(t, files{
		"templates/all.yaml": "{{- range $path, $_ := .Files.Glob \"manifests/**.yaml\" }}\n---\n{{ $.Files.Get $path }}\n{{- end }}\n",
		"manifests/a.yaml":   "---\n" + configMap("a", "|\n    "+script) + "---\n" + configMap("b", "x"),
		"manifests/c/c.yaml": strings.TrimSpace(configMap("c", "'${y}'")),
	}, nil))
	if got := namesOf(rendering.Objects); got != "ConfigMap/a ConfigMap/b ConfigMap/c" {
		t.Fatal(got)
	}
	if valueOf(rendering.Objects[0]) != script || valueOf(rendering.Objects[2]) != "${y}" {
		t.Errorf("got %s and %s", rendering.Objects[0].Manifest, rendering.Objects[2].Manifest)
	}
}

var randomChart = files{"templates/a.yaml": `{{ $ca := genCA "a" 1 }}` + secretWith("a",
	`{{ list (randAlphaNum 12) uuidv4 (genSignedCert "b" nil (list "b") 1 $ca).Key (now | unixEpoch) | join " " | quote }}`)}

func TestStandInsMakeARenderRepeatable(t *testing.T) {
	request := requestFor(t, randomChart, nil)
	request.StandIns = true
	first, second := mustRender(t, request).Objects[0], mustRender(t, request).Objects[0]
	if valueOf(first) != valueOf(second) || !strings.Contains(valueOf(first), "standin") || !first.Generated {
		t.Errorf("got %+v, then %s", first, second.Manifest)
	}
}

func TestDrawsCanBeReplayed(t *testing.T) {
	request := requestFor(t, randomChart, nil)
	request.Replay = map[int]string{0: "twelve.chars", 1: "not a UUID"}
	rendering := mustRender(t, request)
	if len(rendering.Draws) != 2 || len(rendering.Draws[1]) != 36 || len(rendering.Keys) != 4 {
		t.Fatalf("got draws %q and %d keys", rendering.Draws, len(rendering.Keys))
	}
	if want := "twelve.chars " + rendering.Draws[1] + " " + rendering.Keys[2]; !strings.HasPrefix(valueOf(rendering.Objects[0]), want) {
		t.Errorf("got %s", rendering.Objects[0].Manifest)
	}
}

func BenchmarkRenderPodinfo(b *testing.B) {
	request := charts.Request{Archive: helmtest.FromCorpus(b, "podinfo"), Release: "demo", Namespace: "demo"}
	for b.Loop() {
		_, err := shared.Render(b.Context(), request)
		if err != nil {
			b.Fatal(err)
		}
	}
}
