package network

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
	"github.com/reckon-dev/reckon/workers/internal/executor"
)

// rig sends a step's request as a worker would. Its dialer only notes the address that it is given, and connects to the mock.
type rig struct {
	t        *testing.T
	cluster  *clustertest.Cluster
	sender   *Sender
	mock     *httptest.Server
	instance events.Instance
	// own is Reckon's namespace, and user the one to impersonate.
	own, user string

	mu      sync.Mutex
	answer  http.HandlerFunc
	dialled []string
	seen    []string
}

func newRig(t *testing.T, cluster *clustertest.Cluster) *rig {
	client, err := kubeclient.New(cluster.Config())
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{t: t, cluster: cluster, own: cluster.Namespace(t), answer: func(http.ResponseWriter, *http.Request) {}}
	r.instance = events.Instance{Ref: events.Ref{Kind: "App", Namespace: cluster.Namespace(t), Name: "web"}, UID: "a", Workflow: "app"}
	r.mock = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		request.Body = io.NopCloser(strings.NewReader(string(body)))
		r.mu.Lock()
		r.seen = append(r.seen, strings.Join(strings.Fields(fmt.Sprint(request.Method, " ", request.Host, request.RequestURI, " ", request.Header.Get("Authorization"), " ", string(body))), " "))
		answer := r.answer
		r.mu.Unlock()
		answer(w, request)
	}))
	t.Cleanup(r.mock.Close)
	r.sender = &Sender{Cluster: client, InCluster: true, Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
		r.mu.Lock()
		r.dialled = append(r.dialled, address)
		r.mu.Unlock()
		return new(net.Dialer).DialContext(ctx, network, r.mock.Listener.Addr().String())
	}}
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) answerWith(answer http.HandlerFunc) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answer = answer
}

func (r *rig) apply(namespace, kind, name, fields string) {
	r.t.Helper()
	body, err := yaml.YAMLToJSON(fmt.Appendf(nil, "{apiVersion: v1, kind: %s, metadata: {name: %s, labels: {app: db}}, %s}", kind, name, fields))
	r.must(err)
	clustertest.Eventually(r.t, kind+" "+name+" to be made", func() error {
		_, err := r.sender.Cluster.Apply(r.t.Context(), kube.Name{Kind: kube.Kind{Version: "v1", Kind: kind}, Namespace: namespace, Name: name}, body)
		return err
	})
}

func (r *rig) secret(namespace, name, value string) {
	r.t.Helper()
	r.apply(namespace, "Secret", name, fmt.Sprintf("stringData: {key: %q}", value))
}

// tried is how a request ended, where it was sent, and what the mock got.
type tried struct {
	events.Result
	dialled, seen string
}

// send takes the value of a step's http field, whose expressions see the value as self.spec.value.
func (r *rig) send(step, value string, change ...func(*events.HTTPRequest)) tried {
	r.t.Helper()
	documents, err := document.Parse("app.yaml", []byte(`{apiVersion: reckon.dev/v1alpha1, kind: Workflow, metadata: {name: app}, spec: {
  defines: {group: example.com, version: v1, kind: App, spec: {value: string}}, plans: [{name: deploy, steps: [{name: send, http: `+step+`}]}]}}`))
	r.must(err)
	revision, problems := workflow.Compile(documents[0], nil)
	if revision == nil {
		r.t.Fatal(problems)
	}
	self := map[string]any{"metadata": map[string]any{"namespace": r.instance.Namespace}, "spec": map[string]any{"value": value}}
	request, err := workflow.RenderRequest(revision.Plan("deploy").Steps[0].Body, func(string) (any, bool) { return self, true }, r.instance.Namespace)
	if err != nil {
		return tried{Result: events.Result{Outcome: events.Failed, Message: err.Error()}}
	}
	for _, edit := range change {
		edit(&request)
	}
	local := executor.Executor{Cluster: r.sender.Cluster, Sender: r.sender, Namespace: r.own}
	order := executor.Order{Instance: r.instance, Command: events.Command{Verb: events.VerbHTTP, As: r.user, HTTP: &request}}
	report := local.Execute(r.t.Context(), order, func(context.Context) (bool, error) { return true, nil })
	r.mu.Lock()
	defer r.mu.Unlock()
	result := tried{report.Result, strings.Join(r.dialled, ", "), strings.Join(r.seen, ", ")}
	r.dialled, r.seen = nil, nil
	return result
}

func (got tried) String() string {
	result, _ := json.Marshal(got.Result)
	return fmt.Sprintf("%s; dialled %q; the mock saw %q", result, got.dialled, got.seen)
}

func (r *rig) wantSent(got tried, dialled, seen string) {
	r.t.Helper()
	if got.Outcome != events.Returned || got.dialled != dialled || !strings.HasSuffix(got.seen, seen) {
		r.t.Errorf("got %v\nwant it sent to %q as %q", got, dialled, seen)
	}
}

func (r *rig) wantUnsent(got tried, outcome events.Outcome, message string) {
	r.t.Helper()
	if got.Outcome != outcome || !strings.Contains(got.Message, message) || got.dialled+got.seen != "" || got.InDoubt {
		r.t.Errorf("got %v\nwant it %s with %q, and nothing sent", got, outcome, message)
	}
}
