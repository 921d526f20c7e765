package executor_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/yaml"

	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
	"github.com/reckon-dev/reckon/workers/internal/executor"
)

// bench is one incarnation in a namespace of its own, with an executor whose requests are noted.
type bench struct {
	*testing.T
	ctx      context.Context
	cluster  kube.Cluster
	executor *executor.Executor
	spy      *spy
	instance events.Instance
	number   int64
	// pending is the history's answer, and confirmed how often it was asked.
	pending   bool
	confirmed int
}

var namespaces atomic.Int64

func newBench(t *testing.T) *bench {
	t.Helper()
	b := &bench{T: t, ctx: t.Context(), cluster: connect(t), pending: true, spy: &spy{}}
	b.executor = &executor.Executor{Cluster: spied{b.cluster, b.spy}, Redactor: kube.Redactor{Key: []byte("key")}}
	b.instance.Namespace = fmt.Sprintf("executor-%d", namespaces.Add(1))
	b.create(`{apiVersion: v1, kind: Namespace, metadata: {name: ` + b.instance.Namespace + `}}`)
	owner := b.create(`{apiVersion: v1, kind: ConfigMap, metadata: {name: owner}}`)
	b.instance = events.Instance{Ref: b.ref("v1", "ConfigMap", "owner"), Version: "v1", UID: owner.UID, Workflow: "test"}
	return b
}

// successor is a later incarnation that shares the namespace.
func (b *bench) successor() *bench {
	next := *b
	next.number = 0
	next.instance.UID = b.create(`{apiVersion: v1, kind: ConfigMap, metadata: {name: successor}}`).UID
	next.instance.Name = "successor"
	return &next
}

func (b *bench) ref(apiVersion, kind, name string) events.Ref {
	ref := events.Ref{Target: events.Local, Kind: kind, Namespace: b.instance.Namespace, Name: name}
	if group, _, ok := strings.Cut(apiVersion, "/"); ok {
		ref.Group = group
	}
	if kind == "Namespace" || kind == "StorageClass" || kind == "ValidatingAdmissionPolicy" || kind == "ValidatingAdmissionPolicyBinding" {
		ref.Namespace = ""
	}
	return ref
}

func toJSON(t testing.TB, text string) []byte {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func tree(t testing.TB, data []byte) map[string]any {
	t.Helper()
	fields, err := kube.Object{Raw: data}.Fields()
	if err != nil {
		t.Fatal(err)
	}
	return fields
}

// applyOf is the next command, which applies a manifest.
func (b *bench) applyOf(manifest string) events.Command {
	data := toJSON(b, manifest)
	fields := tree(b, data)
	apiVersion := fields["apiVersion"].(string)
	command := b.next(events.VerbApply, b.ref(apiVersion, fields["kind"].(string), at(fields, "metadata", "name").(string)), "")
	command.Version = apiVersion[strings.Index(apiVersion, "/")+1:]
	command.Desired = &events.Desired{Resource: "child", Manifest: data, Owned: true}
	return command
}

// updateOf is applyOf for an object that an earlier command made.
func (b *bench) updateOf(earlier executor.Report, manifest string) events.Command {
	command := b.applyOf(manifest)
	command.UID = earlier.Result.UID
	return command
}

func (b *bench) next(verb events.Verb, ref events.Ref, uid string) events.Command {
	b.number++
	return events.Command{Number: b.number, ID: uuid.NewString(), Verb: verb, Object: ref, Version: "v1", UID: uid}
}

// want executes a command on the world's view, live, and checks how it ends.
func (b *bench) want(command events.Command, live json.RawMessage, outcome events.Outcome, reason ...events.Reason) executor.Report {
	b.Helper()
	report := b.execute(command, live)
	if report.Result.Outcome != outcome || len(reason) > 0 && report.Result.Reason != reason[0] {
		b.Fatalf("%s %s: got %+v, want %s %s", command.Verb, command.Object, report.Result, outcome, reason)
	}
	return report
}

func (b *bench) execute(command events.Command, live json.RawMessage) executor.Report {
	b.spy.requests, b.confirmed = nil, 0
	order := executor.Order{Instance: b.instance, Command: command, Live: live}
	return b.executor.Execute(b.ctx, order, func(context.Context) (bool, error) {
		b.confirmed++
		return b.pending, nil
	})
}

func (b *bench) wantRequests(requests string) {
	b.Helper()
	if got := strings.Join(b.spy.requests, " "); got != requests {
		b.Errorf("requests: got %q, want %q", got, requests)
	}
}

func nameOf(ref events.Ref) kube.Name {
	return kube.Name{Kind: kube.Kind{Group: ref.Group, Kind: ref.Kind}, Namespace: ref.Namespace, Name: ref.Name}
}

// create makes an object as a stranger would.
func (b *bench) create(manifest string) kube.Object {
	b.Helper()
	command := b.applyOf(manifest)
	object, err := b.cluster.Create(b.ctx, nameOf(command.Object), command.Desired.Manifest, false)
	if err != nil {
		b.Fatal(err)
	}
	return object
}

// edit merges changes by an update, so that they are not among the fields that Reckon applied.
func (b *bench) edit(ref events.Ref, patch string) kube.Object {
	b.Helper()
	object, err := b.cluster.Patch(b.ctx, nameOf(ref), kube.Patch{Merge: !strings.HasPrefix(patch, "["), Body: toJSON(b, patch)})
	if err != nil {
		b.Fatal(err)
	}
	return object
}

func (b *bench) remove(ref events.Ref) {
	b.Helper()
	if _, err := b.cluster.Delete(b.ctx, nameOf(ref), kube.Deletion{}); err != nil {
		b.Fatal(err)
	}
}

// get gives the zero Object for one that is absent.
func (b *bench) get(ref events.Ref) kube.Object {
	b.Helper()
	object, err := b.cluster.Get(b.ctx, nameOf(ref))
	if err != nil && !apierrors.IsNotFound(err) {
		b.Fatal(err)
	}
	return object
}

func (b *bench) field(ref events.Ref, path ...any) any {
	b.Helper()
	return at(tree(b, b.get(ref).Raw), path...)
}

func (b *bench) wantField(ref events.Ref, want any, path ...any) {
	b.Helper()
	if got := b.field(ref, path...); fmt.Sprint(got) != fmt.Sprint(want) {
		b.Errorf("%s %v: got %v, want %v", ref, path, got, want)
	}
}

func (b *bench) wantUntouched(ref events.Ref, before kube.Object) {
	b.Helper()
	if after := b.get(ref); after.UID != before.UID || after.ResourceVersion != before.ResourceVersion {
		b.Errorf("%s was changed:\n%s\nto\n%s", ref, before.Raw, after.Raw)
	}
}

func (b *bench) eventually(what string, done func() bool) {
	b.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.Fatalf("timed out waiting until %s", what)
		}
	}
}

func at(value any, path ...any) any {
	for _, step := range path {
		fields, _ := value.(map[string]any)
		items, _ := value.([]any)
		switch step := step.(type) {
		case string:
			value = fields[step]
		case int:
			if value = nil; step < len(items) {
				value = items[step]
			}
		}
	}
	return value
}

func configMap(value string) string {
	return `{apiVersion: v1, kind: ConfigMap, metadata: {name: child}, data: {value: "` + value + `"}}`
}

// spy notes an executor's requests on their way to the real server.
type spy struct {
	requests []string
	// before runs once, ahead of the next write.
	before func()
	// loseAnswer lets the next write land, and gives this error for its answer.
	loseAnswer error
}

func (s *spy) write(verb string, request func() (kube.Object, error)) (kube.Object, error) {
	if before := s.before; before != nil {
		s.before = nil
		before()
	}
	s.requests = append(s.requests, verb)
	object, err := request()
	if lost := s.loseAnswer; lost != nil {
		s.loseAnswer = nil
		return kube.Object{}, lost
	}
	return object, err
}

type spied struct {
	kube.Cluster
	spy *spy
}

func (s spied) As(user string) kube.Cluster { return spied{s.Cluster.As(user), s.spy} }

func (s spied) Get(ctx context.Context, name kube.Name) (kube.Object, error) {
	s.spy.requests = append(s.spy.requests, "get")
	return s.Cluster.Get(ctx, name)
}

func (s spied) Apply(ctx context.Context, name kube.Name, body []byte) (kube.Object, error) {
	return s.spy.write("apply", func() (kube.Object, error) { return s.Cluster.Apply(ctx, name, body) })
}

func (s spied) Patch(ctx context.Context, name kube.Name, patch kube.Patch) (kube.Object, error) {
	return s.spy.write("patch", func() (kube.Object, error) { return s.Cluster.Patch(ctx, name, patch) })
}

func (s spied) Delete(ctx context.Context, name kube.Name, deletion kube.Deletion) (kube.Object, error) {
	return s.spy.write("delete", func() (kube.Object, error) { return s.Cluster.Delete(ctx, name, deletion) })
}

func connect(t *testing.T) kube.Cluster {
	t.Helper()
	client, err := kubeclient.New(clustertest.Shared(t).Config())
	if err != nil {
		t.Fatal(err)
	}
	return client
}
