package kubeclient_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
)

var configMaps = kube.Kind{Version: "v1", Kind: "ConfigMap"}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func connect(t *testing.T, config *rest.Config) *kubeclient.Client {
	return must(kubeclient.New(config))(t)
}

func manifest(name kube.Name, rest string) []byte {
	return fmt.Appendf(nil, `{"apiVersion":%q,"kind":%q,"metadata":{"name":%q}%s}`, name.APIVersion(), name.Kind.Kind, name.Name, rest)
}

func crd(group, version string) string {
	return fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gateways.%s}
spec:
  group: %[1]s
  scope: Namespaced
  names: {kind: Gateway, plural: gateways}
  versions: [{name: %s, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]`, group, version)
}

func TestTextArrivesUnchangedThroughAnApply(t *testing.T) {
	c := clustertest.Shared(t)
	name := kube.Name{Kind: configMaps, Namespace: c.Namespace(t), Name: "text"}
	want := map[string]string{"yes": "yes", "zeros": "007", "yaml": "a: b\n- c", "script": "日本語 🙂", "controls": "a\x7fb\u0085c\u009f\ufeff\u2028\uffff"}
	object := must(connect(t, c.Config()).Apply(t.Context(), name, manifest(name, `,"data":`+string(must(json.Marshal(want))(t)))))(t)
	var got struct{ Data map[string]string }
	if err := json.Unmarshal(object.Raw, &got); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got.Data); diff != "" {
		t.Error(diff)
	}
}

func TestAWriteIsParsedOnceAndAnApplyStillRefusesAnUnknownField(t *testing.T) {
	c := clustertest.Shared(t)
	proxy := c.Proxy(t)
	client, namespace := connect(t, proxy.Config()), c.Namespace(t)
	c.Apply(t, "", crd("strict.test", "v1"))
	for _, kind := range []kube.Kind{configMaps, {Group: "strict.test", Version: "v1", Kind: "Gateway"}} {
		name := kube.Name{Kind: kind, Namespace: namespace, Name: "strict"}
		clustertest.Eventually(t, "an apply", func() error {
			_, err := client.Apply(t.Context(), name, manifest(name, ""))
			return err
		})
		must(client.Patch(t.Context(), name, kube.Patch{Merge: true, Body: []byte(`{"metadata":{"labels":{"a":"b"}}}`)}))(t)
		for _, name.Name = range []string{"strict", "new"} {
			if _, err := client.Apply(t.Context(), name, manifest(name, `,"date":{}`)); err == nil || !strings.Contains(err.Error(), ".date: field not declared") {
				t.Errorf("an unknown field in the %s %q gave %v", kind.Kind, name.Name, err)
			}
		}
	}
	writes := proxy.Requests(clustertest.Match{Verb: clustertest.Write})
	if len(writes) < 8 {
		t.Errorf("the proxy saw %d writes", len(writes))
	}
	for _, write := range writes {
		if validation := write.Query.Get("fieldValidation"); validation != "Ignore" {
			t.Errorf("%s %s has fieldValidation=%q, for which the server parses it twice", write.Verb, write.Path, validation)
		}
	}
}

func TestDeleteTellsGoneFromTerminating(t *testing.T) {
	c := clustertest.Shared(t)
	client, namespace := connect(t, c.Config()), c.Namespace(t)
	for _, test := range []struct {
		kind, name, rest string
		foreground       bool
		lingers          bool
	}{
		{kind: "ConfigMap", name: "plain"},
		{kind: "ConfigMap", name: "foreground", foreground: true, lingers: true},
		{kind: "ServiceAccount", name: "answers-with-its-last-state"},
		{kind: "Pod", name: "never-scheduled", rest: `,"spec":{"schedulingGates":[{"name":"wait"}],"containers":[{"name":"a","image":"a"}]}`},
		{kind: "Namespace", name: "lingers-with-no-finalizer", lingers: true},
	} {
		name := kube.Name{Kind: kube.Kind{Version: "v1", Kind: test.kind}, Namespace: namespace, Name: test.name}
		created := must(client.Create(t.Context(), name, manifest(name, test.rest), false))(t)
		if _, err := client.Delete(t.Context(), name, kube.Deletion{UID: "another"}); !apierrors.IsConflict(err) {
			t.Errorf("%s: deleting under another UID gave %v", test.name, err)
		}
		left := must(client.Delete(t.Context(), name, kube.Deletion{UID: created.UID, Foreground: test.foreground}))(t)
		if left.Exists() != test.lingers {
			t.Errorf("%s: lingers = %v", test.name, left.Exists())
		}
	}
}

func TestAnImpossibleNameReachesNothing(t *testing.T) {
	c := clustertest.Shared(t)
	proxy := c.Proxy(t)
	client := connect(t, proxy.Config())
	for _, bad := range [][2]string{{"default", ""}, {"default", ".."}, {"default", "a/status"}, {"", "a"}} {
		name := kube.Name{Kind: configMaps, Namespace: bad[0], Name: bad[1]}
		if _, err := client.Delete(t.Context(), name, kube.Deletion{}); !apierrors.IsNotFound(err) {
			t.Errorf("deleting %q gave %v", bad, err)
		}
		if _, err := client.Apply(t.Context(), name, manifest(name, "")); !apierrors.IsBadRequest(err) {
			t.Errorf("applying %q gave %v", bad, err)
		}
	}
	if sent := proxy.Requests(clustertest.Match{}); len(sent) > 0 {
		t.Errorf("sent %v", sent)
	}
}

func TestAKindComesMovesAndGoes(t *testing.T) {
	c := clustertest.Shared(t)
	proxy := c.Proxy(t)
	client := connect(t, proxy.Config())
	name := kube.Name{Kind: kube.Kind{Group: "late.test", Version: "v1", Kind: "Gateway"}, Namespace: "default", Name: "a"}
	gives := func(is func(error) bool) func() error {
		return func() error {
			if _, err := client.Get(t.Context(), name); !is(err) {
				return fmt.Errorf("got %w", err)
			}
			return nil
		}
	}
	noKind := gives(func(err error) bool { return errors.Is(err, kube.ErrNoKind) && !apierrors.IsNotFound(err) })
	for range 200 {
		if err := noKind(); err != nil {
			t.Fatal(err)
		}
	}
	if asked := proxy.Count(clustertest.Match{Where: func(clustertest.Request) bool { return true }}); asked > 20 {
		t.Errorf("200 calls for a missing kind made %d requests", asked)
	}

	c.Apply(t, "", crd("late.test", "v1"))
	clustertest.Eventually(t, "a missing object", gives(apierrors.IsNotFound))
	elsewhere := name
	elsewhere.Namespace = "absent"
	if _, err := client.Create(t.Context(), elsewhere, manifest(name, ""), false); !apierrors.IsNotFound(err) {
		t.Errorf("a missing namespace gave %v", err)
	}

	c.Kubectl(t, "delete", "crd", "gateways.late.test")
	clustertest.Eventually(t, "a missing kind", noKind)

	c.Apply(t, "", crd("late.test", "v2"))
	clustertest.Eventually(t, "a read in the preferred version", gives(apierrors.IsNotFound))
	if _, err := client.Apply(t.Context(), name, manifest(name, "")); !errors.Is(err, kube.ErrNoKind) {
		t.Errorf("applying a version that is not served gave %v", err)
	}
}

func TestFailingDiscoveryIsNotAbsence(t *testing.T) {
	proxy := clustertest.Shared(t).Proxy(t)
	for path, code := range map[string]int{"/apis": http.StatusNotFound, "/apis/apps/v1": http.StatusServiceUnavailable} {
		rule := proxy.Fail(clustertest.Match{Where: func(r clustertest.Request) bool { return r.Path == path }}, code)
		_, err := connect(t, proxy.Config()).Get(t.Context(), kube.Name{Kind: kube.Kind{Group: "apps", Kind: "Deployment"}, Namespace: "default", Name: "a"})
		if !apierrors.IsServiceUnavailable(err) {
			t.Errorf("%d for %s gave %v", code, path, err)
		}
		rule.Remove()
	}
}

func TestAWriteIsSentOnce(t *testing.T) {
	c := clustertest.Shared(t)
	proxy := c.Proxy(t)
	client, name := connect(t, proxy.Config()), kube.Name{Kind: configMaps, Namespace: c.Namespace(t), Name: "once"}
	writes := clustertest.Match{Verb: clustertest.Write}
	for fault, inject := range map[string]func() *clustertest.Rule{
		"throttled":   func() *clustertest.Rule { return proxy.Fail(writes, http.StatusTooManyRequests) },
		"answer lost": func() *clustertest.Rule { return proxy.LoseAnswer(writes) },
	} {
		proxy.Reset()
		rule := inject()
		if _, err := client.Apply(t.Context(), name, manifest(name, "")); err == nil || proxy.Count(writes) != 1 {
			t.Errorf("%s: %d writes gave %v", fault, proxy.Count(writes), err)
		}
		rule.Remove()
	}
}

func TestTheTimeoutBoundsRequestsButNotWatches(t *testing.T) {
	c := clustertest.Shared(t)
	proxy := c.Proxy(t)
	config := proxy.Config()
	config.Timeout = 2 * time.Second
	client, name := connect(t, config), kube.Name{Kind: configMaps, Namespace: c.Namespace(t), Name: "late"}
	query := kube.Query{Kind: configMaps, Namespace: name.Namespace, FieldSelector: "metadata.name=late", MetadataOnly: true}
	// On a busy machine, the short timeout can end these too.
	var watcher kube.Watcher
	clustertest.Eventually(t, "a watch", func() error {
		list, err := client.List(t.Context(), query)
		if err == nil {
			watcher, err = client.Watch(t.Context(), query, list.ResourceVersion)
		}
		return err
	})
	defer watcher.Close()

	held := proxy.Hold(clustertest.Match{Verb: "create"})
	if _, err := client.Create(t.Context(), name, manifest(name, `,"data":{"a":"b"}`), false); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a held request gave %v", err)
	}
	held.Release()
	event := must(watcher.Next(t.Context()))(t)
	if fields := must(event.Object.Fields())(t); event.Type != kube.Added || fields["kind"] != "ConfigMap" || fields["data"] != nil {
		t.Errorf("got %s %s", event.Type, event.Object.Raw)
	}
}

func TestAListIsPagedAndItsItemsAreTyped(t *testing.T) {
	c := clustertest.Shared(t)
	proxy := c.Proxy(t)
	direct, namespace := connect(t, c.Config()), c.Namespace(t)
	const count = 510
	var creates errgroup.Group
	creates.SetLimit(16)
	for i := range count {
		creates.Go(func() error {
			name := kube.Name{Kind: configMaps, Namespace: namespace, Name: fmt.Sprint("item-", i)}
			_, err := direct.Create(t.Context(), name, manifest(name, ""), false)
			return err
		})
	}
	must(0, creates.Wait())(t)
	query := kube.Query{Kind: kube.Kind{Kind: "ConfigMap"}, Namespace: namespace, FieldSelector: "metadata.name!=kube-root-ca.crt"}
	list := must(connect(t, proxy.Config()).List(t.Context(), query))(t)
	if pages := proxy.Count(clustertest.Match{Verb: "list"}); len(list.Items) != count || pages != 2 {
		t.Fatalf("%d items in %d pages", len(list.Items), pages)
	}
	if fields := must(list.Items[count-1].Fields())(t); fields["apiVersion"] != "v1" || fields["kind"] != "ConfigMap" {
		t.Errorf("got %s", list.Items[count-1].Raw)
	}
}

func TestAListGivesNoItemTwiceWhenItsKindMovesBetweenPages(t *testing.T) {
	c := clustertest.Shared(t)
	client, kind := connect(t, c.Config()), kube.Kind{Group: "paged.test", Version: "v1", Kind: "Gateway"}
	c.Apply(t, "", crd(kind.Group, "v1"))
	clustertest.Eventually(t, "the kind", func() error {
		_, err := client.List(t.Context(), kube.Query{Kind: kind})
		return err
	})
	const count = 501
	var creates errgroup.Group
	creates.SetLimit(16)
	for i := range count {
		creates.Go(func() error {
			name := kube.Name{Kind: kind, Namespace: "default", Name: fmt.Sprint("item-", i)}
			_, err := client.Create(t.Context(), name, manifest(name, ""), false)
			return err
		})
	}
	must(0, creates.Wait())(t)
	move := sync.OnceFunc(func() {
		c.Apply(t, "", strings.Replace(crd(kind.Group, "v2"), "[{name: v2",
			"[{name: v1, served: false, storage: false, schema: {openAPIV3Schema: {type: object}}}, {name: v2", 1))
		clustertest.Eventually(t, "the move", func() error {
			if resource, err := connect(t, c.Config()).Resolve(t.Context(), kind); err != nil || resource.Version != "v2" {
				return fmt.Errorf("it is at %q: %w", resource.Version, err)
			}
			return nil
		})
	})
	given := 0
	query := kube.Query{Kind: kind, Each: func(kube.Object) { given++; move() }}
	if _, err := client.List(t.Context(), query); given > count || err == nil && given != count {
		t.Errorf("a list of %d gave %d items, and then %v", count, given, err)
	}
	clustertest.Eventually(t, "a list at the new version", func() error {
		given = 0
		_, err := client.List(t.Context(), query)
		return err
	})
	if given != count {
		t.Errorf("the next list of %d gave %d items", count, given)
	}
}

func TestImpersonationLeavesTheOriginalAlone(t *testing.T) {
	client, query := connect(t, clustertest.Shared(t).Config()), kube.Query{Kind: configMaps, Namespace: "default"}
	const user = "system:serviceaccount:default:nobody"
	if _, err := client.As(user).List(t.Context(), query); !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), user) {
		t.Errorf("got %v", err)
	}
	must(client.List(t.Context(), query))(t)
}

func TestOnlyTracedCallsHaveSpansAndNoneQuotesARefusal(t *testing.T) {
	recorder := tracetest.NewSpanRecorder()
	otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder)))
	client := connect(t, clustertest.Shared(t).Config())
	must(kube.Identity(t.Context(), client))(t)
	ctx, parent := otel.Tracer("test").Start(t.Context(), "run")
	name := kube.Name{Kind: kube.Kind{Version: "v1", Kind: "Secret"}, Namespace: "default", Name: "refused"}
	if _, err := client.Apply(ctx, name, manifest(name, `,"stringData":{"pin":80417733}`)); err == nil || !strings.Contains(err.Error(), "80417733") {
		t.Fatalf("the server was meant to quote the value, and gave %v", err)
	}
	spans := tracetest.SpanStubsFromReadOnlySpans(recorder.Ended())
	if len(spans) != 1 || spans[0].Name != "apply Secret" || spans[0].Parent.SpanID() != parent.SpanContext().SpanID() || strings.Contains(fmt.Sprint(spans), "80417733") {
		t.Errorf("got %+v", spans)
	}
}

func TestFindTakesWhatKubectlTakes(t *testing.T) {
	c := clustertest.Shared(t)
	c.Apply(t, "", crd("one.test", "v1"))
	c.Apply(t, "", crd("two.test", "v1"))
	clustertest.Eventually(t, "discovery to list both", func() error {
		_, one := connect(t, c.Config()).Find(t.Context(), "gateway.one.test")
		_, two := connect(t, c.Config()).Find(t.Context(), "gateway.two.test")
		return errors.Join(one, two)
	})
	client := connect(t, c.Config())
	for typed, want := range map[string]string{
		"deploy": "apps/v1", "Deployment": "apps/v1", "deployments.apps": "apps/v1", "deployment.v1.apps": "apps/v1",
		"hpa": "autoscaling/v2", "hpa.v1.autoscaling": "autoscaling/v1", "events": "v1 events.k8s.io/v1", "events.": "v1",
		"gateway.two.test": "two.test/v1", "deploy.batch": "", "": "",
	} {
		found, err := client.Find(t.Context(), typed)
		var got []string
		for _, resource := range found {
			got = append(got, resource.APIVersion())
		}
		if strings.Join(got, " ") != want || errors.Is(err, kube.ErrNoKind) != (want == "") {
			t.Errorf("%q gave %v, %v", typed, got, err)
		}
	}
	if found := must(client.Find(t.Context(), "Gateway"))(t); len(found) < 2 {
		t.Errorf("a kind in two groups gave %v", found)
	}
}

func TestSchemasHaveNoReferences(t *testing.T) {
	client := connect(t, clustertest.Shared(t).Config())
	schema := must(client.Schema(t.Context(), kube.Kind{Group: "apps", Kind: "Deployment"}))(t)
	if got, _, _ := unstructured.NestedString(schema, "properties", "spec", "properties", "replicas", "type"); got != "integer" {
		t.Errorf("spec.replicas has type %q", got)
	}
	recursive := must(client.Schema(t.Context(), kube.Kind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}))(t)
	if bytes.Contains(must(json.Marshal([]any{schema, recursive}))(t), []byte("#/components/")) {
		t.Error("a reference remains")
	}
	if _, err := client.Schema(t.Context(), kube.Kind{Group: "apps", Version: "v1", Kind: "Nothing"}); !errors.Is(err, kube.ErrNoKind) {
		t.Errorf("an unknown kind gave %v", err)
	}
}

func TestRacingProcessesShareOneRedactionKey(t *testing.T) {
	client := connect(t, clustertest.Shared(t).Config())
	redactors := make([]kube.Redactor, 8)
	var loads errgroup.Group
	for i := range redactors {
		loads.Go(func() (err error) {
			redactors[i], err = kube.LoadRedactor(t.Context(), client, "not-yet-there")
			return err
		})
	}
	must(0, loads.Wait())(t)
	other := must(kube.LoadRedactor(t.Context(), client, "default"))(t)
	for _, redactor := range redactors {
		if !bytes.Equal(redactor.Key, redactors[0].Key) || bytes.Equal(redactor.Key, other.Key) {
			t.Error("each installation should have one key of its own")
		}
	}
}

func TestLoadConfig(t *testing.T) {
	c := clustertest.Shared(t)
	t.Setenv("KUBECONFIG", c.Kubeconfig())
	config, namespace, err := kubeclient.LoadConfig("", "")
	if err != nil || namespace != "default" {
		t.Fatalf("got namespace %q, %v", namespace, err)
	}
	if got, want := must(kube.Identity(t.Context(), connect(t, config)))(t), c.Get(t, "v1", "Namespace", "", "kube-system").GetUID(); got != string(want) {
		t.Errorf("the identity is %q, not %q", got, want)
	}
	if _, _, err := kubeclient.LoadConfig("", "staging"); err == nil || !strings.Contains(err.Error(), "staging") {
		t.Errorf("an unknown context gave %v", err)
	}
	empty := filepath.Join(t.TempDir(), "empty")
	must(0, os.WriteFile(empty, nil, 0o600))(t)
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	if _, _, err := kubeclient.LoadConfig(empty, ""); err == nil || !strings.Contains(err.Error(), "--kubeconfig") {
		t.Errorf("an empty file gave %v", err)
	}
}
