package e2e

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/workers/handler"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

const widgetHead = `
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: widget-$NS}
spec:
  defines:
    group: $GROUP
    version: v1
    kind: Widget
    spec:
      value: string | default="1"
      other: string | default="1"
      image: string | default="app:1"
      items: '[]string | default=[]'
      flag: boolean | default=false`

// widgetMacros keep the tests' workflows short. $MAP(x) is a ConfigMap that holds spec.value, and $JOB(x) a Job whose argument is x.
var widgetMacros = []struct {
	pattern *regexp.Regexp
	text    string
}{
	{regexp.MustCompile(`\$MAP\((\w+)\)`), `{apiVersion: v1, kind: ConfigMap, metadata: {name: "$${self.metadata.name}-${1}"}, data: {value: "$${self.spec.value}"}}`},
	{regexp.MustCompile(`\$JOB\((".*?"|)\)`), `{backoffLimit: 0, template: {spec: {restartPolicy: Never, containers: [{name: main, image: task, args: [${1}]}]}}}`},
	{regexp.MustCompile(`\$POD`), `{spec: {restartPolicy: Never, containers: [{name: main, image: task}]}}`},
	{regexp.MustCompile(`\$SERVER`), `{apiVersion: apps/v1, kind: Deployment, metadata: {name: "$${self.metadata.name}-server"}, spec: {replicas: 1,
          selector: {matchLabels: {app: "$${self.metadata.name}"}}, template: {metadata: {labels: {app: "$${self.metadata.name}"}},
          spec: {containers: [{name: main, image: "$${self.spec.image}", resources: {requests: {cpu: 1000m}}}]}}}}`},
}

// widgets is a rig with a Widget kind.
type widgets struct {
	*servertest.Rig
	t *testing.T
}

// sharedWidgets makes the test parallel, and gives it a Workflow whose spec ends in body.
func sharedWidgets(t *testing.T, body string) widgets {
	t.Helper()
	t.Parallel()
	kind := widgets{servertest.Shared(t), t}
	kind.define(body)
	return kind
}

func (k widgets) define(body string) servertest.Object {
	k.t.Helper()
	return k.Apply(widgetHead + expandMacros(body))
}

func expandMacros(text string) string {
	for _, macro := range widgetMacros {
		text = macro.pattern.ReplaceAllString(text, macro.text)
	}
	return text
}

func (k widgets) create(name, spec string) widget {
	k.t.Helper()
	return k.widget(k.Apply(`{apiVersion: $GROUP/v1, kind: Widget, metadata: {name: "` + name + `"}, spec: {` + spec + `}}`))
}

func (k widgets) ready(name, spec string) widget {
	k.t.Helper()
	w := k.create(name, spec)
	w.AwaitReady()
	return w
}

func (k widgets) widget(object servertest.Object) widget { return widget{object, k} }

// pods gives a behavior to the pods whose names have a prefix, until the result is called.
func (k widgets) pods(prefix string, behavior devcluster.Behavior) func() {
	return k.Pods(k.t, k.NS, prefix, behavior)
}

// serve runs handlers until the test ends.
func (k widgets) serve(register func(*handler.Server)) {
	server := handler.NewServer(k.Conn, handler.Options{Grace: 1})
	register(server)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- server.Run(ctx) }()
	k.t.Cleanup(func() {
		cancel()
		<-done
	})
}

// widget is an instance, with the checks that tests of plans need.
type widget struct {
	servertest.Object
	kind widgets
}

func (w widget) set(spec string) { w.kind.t.Helper(); w.Patch(`{"spec": {` + spec + `}}`) }

func (w widget) configMap(id string) servertest.Object { return w.kind.ConfigMap(w.Name + "-" + id) }

func (w widget) server() servertest.Object {
	return w.kind.Object("apps/v1", "Deployment", w.Name+"-server")
}

// ask makes a request that must be accepted.
func (w widget) ask(request events.Request) events.RequestAnswered {
	w.kind.t.Helper()
	answer := w.Request(request)
	if !answer.Accepted {
		w.kind.t.Fatalf("%s was refused: %s", request.Action, answer.Message)
	}
	return answer
}

func (w widget) do(action events.Action) { w.kind.t.Helper(); w.ask(events.Request{Action: action}) }

func (w widget) run(plan string) {
	w.kind.t.Helper()
	w.ask(events.Request{Action: events.ActionRun, Plan: plan})
}

func (w widget) wantRefused(request events.Request, why string) {
	w.kind.t.Helper()
	if answer := w.Request(request); answer.Accepted || !strings.Contains(answer.Message, why) {
		w.kind.t.Errorf("%+v was answered %+v, want a refusal with %q", request, answer, why)
	}
}

// awaitWaiting waits until the status shows a step waiting for a reason.
func (w widget) awaitWaiting(step string, reason events.Reason) projections.ActivePlan {
	w.kind.t.Helper()
	return *w.AwaitStatus(func(status projections.Status) error {
		if active := status.ActivePlan; active == nil || active.Step != step || active.Reason != reason {
			return fmt.Errorf("step %s is not waiting for %s", step, reason)
		}
		return nil
	}).ActivePlan
}

// awaitRun waits until the status shows that the latest run has a number and a phase.
func (w widget) awaitRun(number int, phase engine.Phase) projections.Status {
	w.kind.t.Helper()
	return w.AwaitStatus(func(status projections.Status) error {
		return servertest.Equal("the latest run", fmt.Sprint(status.Summary.Run, status.Summary.Phase), fmt.Sprint(number, phase))
	})
}

func (w widget) awaitState(what string, holds func(*engine.State) bool) {
	w.kind.t.Helper()
	w.kind.Eventually(what, func() error { return servertest.Equal(what, holds(w.History().State), true) })
}

func (w widget) awaitWarning(text string) {
	w.kind.t.Helper()
	w.AwaitStatus(func(status projections.Status) error {
		return servertest.Equal("a warning with "+text, strings.Contains(fmt.Sprint(status.Summary.Warnings), text), true)
	})
}

func (w widget) wantList(what string, got []string, want string) {
	w.kind.t.Helper()
	if joined := strings.Join(got, ", "); joined != want {
		w.kind.t.Errorf("the %s of %s are %q, want %q", what, w.Name, joined, want)
	}
}

func (w widget) wantPlans(want string) {
	w.kind.t.Helper()
	w.wantList("plans", w.History().Plans(), want)
}

// jobs names the step of each Job's pod that has started, in order.
func (w widget) jobs() []string {
	var steps []string
	for _, run := range w.kind.StandIn().JobRuns(w.kind.NS) {
		if rest, ok := strings.CutPrefix(run.Job, w.Name+"-"); ok {
			step, _, _ := strings.Cut(rest, "-")
			steps = append(steps, step)
		}
	}
	return steps
}

func (w widget) wantJobs(want string) { w.kind.t.Helper(); w.wantList("Jobs", w.jobs(), want) }

// job is the newest Job that a step has made.
func (w widget) job(step string) servertest.Object {
	w.kind.t.Helper()
	var name string
	w.kind.Eventually("a Job of step "+step, func() error {
		for _, issued := range servertest.Events[events.CommandIssued](w.History()) {
			if issued.Step == step && issued.Object.Kind == "Job" {
				name = issued.Object.Name
			}
		}
		return servertest.Equal("its existence", name != "", true)
	})
	return w.kind.Object("batch/v1", "Job", name)
}

// commands names the objects that a verb was issued for, in order and less the instance's name.
func (w widget) commands(verb events.Verb) []string {
	var names []string
	for _, issued := range servertest.Events[events.CommandIssued](w.History()) {
		if issued.Verb == verb && issued.Object.Kind != "Job" {
			names = append(names, strings.TrimPrefix(issued.Object.Name, w.Name+"-"))
		}
	}
	return names
}

func (w widget) skipped() []string {
	var steps []string
	for _, skipped := range servertest.Events[events.StepSkipped](w.History()) {
		steps = append(steps, skipped.Step+" "+string(skipped.Reason))
	}
	return steps
}

// wantValue checks, with no waiting, the string at a dotted path. A number in the path indexes a list.
func (k widgets) wantValue(object servertest.Object, path, want string) {
	k.t.Helper()
	if got := k.value(object, path); got != want {
		k.t.Errorf("%s of %s %s is %q, want %q", path, object.Kind, object.Name, got, want)
	}
}

func (k widgets) value(object servertest.Object, path string) string {
	k.t.Helper()
	live := object.Get()
	if live == nil {
		return "no object"
	}
	var value any = live.Object
	for name := range strings.SplitSeq(path, ".") {
		switch parent := value.(type) {
		case map[string]any:
			value = parent[name]
		case []any:
			var index int
			if _, err := fmt.Sscan(name, &index); err != nil || index >= len(parent) {
				return "no element"
			}
			value = parent[index]
		}
	}
	return fmt.Sprint(value)
}

func (k widgets) uid(object servertest.Object) string { return string(object.Await(nil).GetUID()) }

func (k widgets) wantAbsent(objects ...servertest.Object) {
	k.t.Helper()
	for _, object := range objects {
		if object.Get() != nil {
			k.t.Errorf("%s %s exists", object.Kind, object.Name)
		}
	}
}

func (w widget) awaitNoRequests() {
	w.kind.t.Helper()
	w.Await(func(object *unstructured.Unstructured) error {
		return servertest.Equal("a request's presence", slices.ContainsFunc(slices.Collect(maps.Keys(object.GetAnnotations())), func(name string) bool {
			return strings.HasPrefix(name, events.RequestPrefix)
		}), false)
	})
}

const (
	podImage    = "spec.template.spec.containers.0.image"
	podArgument = "spec.template.spec.containers.0.args.0"
)
