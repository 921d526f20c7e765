package helm

import (
	"encoding/base64"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/helm/helmtest"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
)

func TestReleaseIsReadFromAndWrittenForHelm(t *testing.T) {
	c := clustertest.Shared(t)
	namespace := c.Namespace(t)
	cluster, err := kubeclient.New(c.Config())
	if err != nil {
		t.Fatal(err)
	}
	helm := func(args ...string) string {
		return helmtest.Helm(t, append(args, "--kubeconfig", c.Kubeconfig(), "--namespace", namespace)...)
	}
	archive := helmtest.Package(t, files{
		"templates/a.yaml":     configMap("settings", "|\n    {{ .Values.color }}"),
		"templates/extra.yaml": "{{ if .Values.extra }}" + configMap("extra", `{{ .Capabilities.APIVersions | sortAlpha | join " " }} {{ .Capabilities.KubeVersion.Version }}`) + "{{ end }}",
		"templates/login.yaml": secretWith("login", "x{{ randAlphaNum 20 }}"),
		"templates/hook.yaml":  hook("ConfigMap", "farewell", `helm.sh/hook: pre-delete, helm.sh/hook-weight: "2"`),
	})
	path := helmtest.Save(t, archive)
	helm("install", "demo", path, "--set", "color=red")
	helm("upgrade", "demo", path, "--set", "color=turquoise,extra=true")

	list, err := cluster.List(t.Context(), charts.ReleaseQuery(namespace, "demo"))
	if err != nil {
		t.Fatal(err)
	}
	newest, _ := charts.NewestRelease(list.Items)
	release, err := shared.ReadRelease(t.Context(), newest, nil)
	if err != nil {
		t.Fatal(err)
	}
	if release.Revision != 2 || release.Status != charts.Deployed || release.Chart.Version != "1.0.0" || !release.Values.Equal(charts.Values{"color": secret("turquoise"), "extra": true}) {
		t.Errorf("got %+v", release)
	}

	// Given the cluster's capabilities, a render is what Helm installed, but for the password.
	capabilities, err := cluster.Capabilities(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	rendering := mustRender(t, charts.Request{Archive: archive, Release: "demo", Namespace: namespace, Values: release.Values, Capabilities: capabilities})
	if diff := cmp.Diff(rendering.All()[1:], release.All()[1:]); diff != "" || !release.Objects[0].Generated {
		t.Errorf("the Secret is %+v; the rest differs by %s", release.Objects[0], diff)
	}
	_, err = shared.ReadRelease(t.Context(), newest, charts.Values{"color": secret("turquoise")})
	wantError(t, err, charts.SecretExposed, "ConfigMap/settings")

	c.Kubectl(t, "delete", "secret", "-n", namespace, "-l", "owner=helm")
	release.Revision = 7
	written, err := shared.WriteRelease(t.Context(), release, archive)
	if err != nil {
		t.Fatal(err)
	}
	c.Apply(t, namespace, string(written))
	again, _ := kube.Parse(written)
	reread, err := shared.ReadRelease(t.Context(), again, nil)
	if diff := cmp.Diff(release, reread); err != nil || diff != "" {
		t.Error(err, diff)
	}
	if got := helm("list") + helm("get", "values", "demo") + helm("get", "hooks", "demo"); !containsAll(got, "deployed", "demo-1.0.0", "color: turquoise", "farewell") {
		t.Error(got)
	}
	if got := helm("upgrade", "demo", path, "--reuse-values", "--set", "extra=false"); !strings.Contains(got, "REVISION: 8") {
		t.Error(got)
	}
	c.AwaitGone(t, "v1", "ConfigMap", namespace, "extra")
	helm("rollback", "demo", "7")
	c.Await(t, "v1", "ConfigMap", namespace, "extra", nil)
}

func containsAll(text string, parts ...string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
}

func TestDamagedReleaseIsRefused(t *testing.T) {
	for _, text := range []string{"", "not JSON", "{}", `{"info": {}, "chart": {"metadata": {}}, "manifest": "a: [hunter2"}`} {
		data := map[string][]byte{"release": []byte(base64.StdEncoding.EncodeToString([]byte(text)))}
		stored, _ := kube.Parse(kube.Encode(map[string]any{"metadata": map[string]string{"name": "old"}, "data": data}))
		_, err := shared.ReadRelease(t.Context(), stored, nil)
		wantError(t, err, charts.InvalidRelease, "Secret/old")
	}
}

func TestReleaseThatShowsItsPasswordIsRefused(t *testing.T) {
	request := requestFor(t, files{"templates/a.yaml": secretWith("a", "{{ .Values.p }}") + "---\n" + configMap("b", "{{ .Values.p }}")}, nil)
	for text, want := range map[string]charts.Reason{"u7GxPq02LmZa": charts.SecretExposed, "demo-postgresql.demo.svc": ""} {
		request.Values = charts.Values{"p": text}
		written, err := shared.WriteRelease(t.Context(), charts.Release{Name: "demo", Rendering: mustRender(t, request)}, request.Archive)
		if err != nil {
			t.Fatal(err)
		}
		stored, _ := kube.Parse(written)
		_, err = shared.ReadRelease(t.Context(), stored, nil)
		if (err == nil) != (want == "") || charts.ReasonOf(err) != want {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
