package fleet_test

import (
	"context"
	"encoding/json"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/reckon-dev/reckon/bridge"
	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/workers"
	"github.com/reckon-dev/reckon/workers/internal/controllers"
	"github.com/reckon-dev/reckon/workers/internal/executor"
	"github.com/reckon-dev/reckon/workers/internal/fleet"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

const scaleWorkflow = `
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: app}
spec:
  defines: {group: example.com, version: v1, kind: App, spec: {image: string}}
  resources:
    - id: config
      targets: {selector: {}}
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {cluster: "${target.name}"}}
    - id: server
      after: [config]
      failWhen: '${self.spec.image == "app:broken"}'
      targets: {selector: {}}
      template:
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: app}
        spec:
          selector: {matchLabels: {app: app}}
          template: {metadata: {labels: {app: app}}, spec: {containers: [{name: main, image: "${self.spec.image}"}]}}
  plans:
    - name: deploy
      steps: [{name: roll, apply: [config, server]%s}]
`

// simulatedFleet is the real worker, bridge, executor and responder, over modelled clusters and a modelled log.
type simulatedFleet struct {
	t      testing.TB
	now    time.Time
	log    model.Log
	worker *workers.Worker
	// state is the last that was recorded.
	state   *engine.State
	hub     *simulatedCluster
	members map[string]*simulatedCluster
	// changed holds the clusters whose controllers and watches have something to do.
	changed []*simulatedCluster
}

type simulatedCluster struct {
	model.Client
	trackers []*bridge.Tracker
	watchers []*model.Watcher
	queued   bool
}

var appName = kube.Name{Kind: kube.Kind{Group: "example.com", Version: "v1", Kind: "App"}, Namespace: "default", Name: "web"}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func simulate(t testing.TB, targets int, batch string) *simulatedFleet {
	return simulateWorkflow(t, fmt.Sprintf(scaleWorkflow, batch), targets)
}

func simulateWorkflow(t testing.TB, text string, targets int) *simulatedFleet {
	f := &simulatedFleet{t: t, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), members: map[string]*simulatedCluster{}}
	ctx := t.Context()
	f.hub = f.newCluster(0)
	f.hub.Cluster.Serve(kubenames.WorkflowKind, false)
	f.hub.Cluster.Serve(kubenames.TargetKind, false)
	f.worker = workers.New(workers.Config{
		Hooks: workers.Hooks{Recorded: func(_ context.Context, _ events.Record, _, after *engine.State) { f.state = after }},
		Log:   &f.log, Cluster: f.hub, Now: f.clock,
		Executor: func(target string) workers.Executor {
			if target == events.Local {
				return &executor.Executor{Cluster: f.hub}
			}
			return fleet.Remote{Target: target, Link: f}
		},
		Parallel: func(count int, do func(int)) {
			for i := range count {
				do(i)
			}
		},
	})
	must(f.worker.TakeOver(context.Background()))
	f.log.Observed = func(published model.Published) { f.worker.Observe(published.Observation) }
	revision, problems := workflow.Compile(must(document.Parse("workflow.yaml", []byte(text)))[0], nil)
	if revision == nil {
		t.Fatal(problems)
	}
	for i := range targets {
		name := kube.Name{Kind: kubenames.TargetKind, Name: fmt.Sprintf("edge-%04d", i)}
		f.members[name.Name] = f.newCluster(uint16(i + 1))
		f.watch(f.members[name.Name], fleet.Sources(name.Name, revision.Needs().RemoteChildren)...)
		target := must(f.hub.Insert(must(f.hub.Cluster.KeyOf(name)), map[string]any{}))
		f.hub.SetStatus(target, map[string]any{"cluster": name.Name, "conditions": []any{map[string]any{"type": "Ready", "status": "True"}}})
	}
	must(f.hub.Apply(ctx, kube.Name{Kind: kubenames.WorkflowKind, Name: "app"}, must(clustertest.Objects(t, text)[0].MarshalJSON())))
	for _, kind := range []kube.Kind{kubenames.WorkflowKind, kubenames.TargetKind} {
		f.watch(f.hub, events.Source{Watch: events.Watch{Target: events.Local, Role: events.RoleShared, Group: kind.Group, Kind: kind.Kind}})
	}
	f.settle()
	for _, source := range controllers.Sources(revision) {
		f.watch(f.hub, source)
	}
	f.settle()
	return f
}

func (f *simulatedFleet) clock() time.Time { return f.now }

func (f *simulatedFleet) newCluster(number uint16) *simulatedCluster {
	c := &simulatedCluster{Client: model.Client{Cluster: model.NewCluster(number, f.clock), Manager: kube.FieldManager}}
	c.Cluster.Changed = func(model.Change) {
		if !c.queued {
			c.queued, f.changed = true, append(f.changed, c)
		}
	}
	return c
}

func (f *simulatedFleet) watch(c *simulatedCluster, sources ...events.Source) {
	for _, source := range sources {
		tracker := bridge.NewTracker(bridge.Config{Cluster: c, Log: &f.log, Now: f.clock, EveryVersion: true}, source)
		watcher, _ := must(tracker.Open(f.t.Context())).(*model.Watcher)
		c.trackers, c.watchers = append(c.trackers, tracker), append(c.watchers, watcher)
	}
}

// Exchange implements [fleet.Link].
func (f *simulatedFleet) Exchange(ctx context.Context, target string, request fleet.Request, confirm executor.Confirm) (fleet.Reply, error) {
	return fleet.Responder{Cluster: target, Executor: &executor.Executor{Cluster: f.members[target]}}.Respond(ctx, request, confirm), nil
}

// clustersPerLook is how many clusters answer between two of the worker's tasks. Real ones do not all answer at once either.
const clustersPerLook = 50

func (f *simulatedFleet) settle() {
	ctx := f.t.Context()
	for {
		task, due, wake := f.worker.Next()
		if due {
			must(0, f.worker.Do(ctx, task))
		}
		answering := f.changed[:min(len(f.changed), clustersPerLook)]
		f.changed = f.changed[len(answering):]
		for _, c := range answering {
			for chores := c.Cluster.Chores(); len(chores) > 0; chores = c.Cluster.Chores() {
				chores[0]()
			}
			for i, watcher := range c.watchers {
				for watcher.Ready() {
					must(0, c.trackers[i].Handle(ctx, must(watcher.Next(ctx))))
				}
			}
			c.queued = false
		}
		switch {
		case due || len(answering) > 0:
		case wake.IsZero() || wake.Sub(f.now) > 5*time.Second:
			return
		default:
			f.now = wake
		}
	}
}

func (f *simulatedFleet) deploy(image string) (status projections.Status, size int) {
	return f.apply(map[string]any{"image": image})
}

// apply gives the instance's status once nothing more happens.
func (f *simulatedFleet) apply(spec map[string]any) (status projections.Status, size int) {
	must(f.hub.Apply(f.t.Context(), appName, fmt.Appendf(nil,
		`{"apiVersion": "example.com/v1", "kind": "App", "metadata": {"name": "web"}, "spec": %s}`, must(json.Marshal(spec)))))
	f.settle()
	text := must(json.Marshal(f.hub.Cluster.Find(must(f.hub.Cluster.KeyOf(appName))).Tree["status"]))
	must(0, json.Unmarshal(text, &status))
	return status, len(text)
}

// live deploys, updates and tears down, and gives the size of the last status.
func (f *simulatedFleet) live() (status int) {
	for _, image := range []string{"app:1", "app:2"} {
		var got projections.Status
		if got, status = f.deploy(image); got.Summary.Percent != 100 || got.Summary.Targets == nil || got.Summary.Targets.Done != len(f.members) {
			f.t.Fatalf("the status is %+v, want %d targets deployed", got, len(f.members))
		}
	}
	f.tearDown()
	return status
}

func (f *simulatedFleet) tearDown() {
	must(f.hub.Delete(f.t.Context(), appName, kube.Deletion{}))
	if f.settle(); f.hub.Cluster.Find(must(f.hub.Cluster.KeyOf(appName))) != nil {
		f.t.Fatal("the instance was not torn down")
	}
}

func (f *simulatedFleet) historySize() (size int) {
	for _, record := range f.stored() {
		size += len(record)
	}
	return size
}

var stagings = []struct{ name, batch string }{{"at once", ""}, {"in batches of 50", ", batch: {size: 50}"}, {"in batches of 10", ", batch: {size: 10}"}}

// processorTime is what this process has used, which other work on the machine does not change.
func processorTime() time.Duration {
	var usage syscall.Rusage
	must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func BenchmarkTargets(b *testing.B) {
	for _, staging := range stagings {
		for _, targets := range []int{100, 1000} {
			b.Run(fmt.Sprintf("%s/%d", staging.name, targets), func(b *testing.B) {
				var history, status int
				var used time.Duration
				for range b.N {
					b.StopTimer()
					f := simulate(b, targets, staging.batch)
					b.StartTimer()
					before := processorTime()
					status = f.live()
					used += processorTime() - before
					b.StopTimer()
					history = f.historySize()
				}
				b.ReportMetric(used.Seconds()*1000/float64(b.N*targets), "cpu-ms/target")
				b.ReportMetric(float64(history)/float64(targets), "history-B/target")
				b.ReportMetric(float64(status), "status-B")
			})
		}
	}
}

func TestAHistoryGrowsInStepWithTheTargets(t *testing.T) {
	t.Parallel()
	for _, staging := range stagings {
		size := func(targets int) int {
			f := simulate(t, targets, staging.batch)
			f.live()
			return f.historySize()
		}
		if few, many := size(10), size(100); many > 10*few {
			t.Errorf("%s: 10 targets take %d bytes, and 100 take %d", staging.name, few, many)
		}
	}
}

func TestAStatusStaysSmallWhenAThousandTargetsFail(t *testing.T) {
	t.Parallel()
	f := simulate(t, 1000, "")
	status, size := f.deploy("app:broken")
	t.Logf("the status has %d bytes", size)
	if summary := status.Summary; size > 8<<10 || len(summary.Failures)+summary.MoreFailures < 1000 {
		t.Errorf("the status has %d bytes and the summary %+v; want under 8 KiB, counting every failure", size, summary)
	}
	if targets := projections.TargetsOf(f.state); len(targets) != 1000 || targets[999].Phase != projections.TargetFailed {
		t.Errorf("the history gives %d targets, the last as %+v; want all of them, failed", len(targets), targets[len(targets)-1])
	}
}
