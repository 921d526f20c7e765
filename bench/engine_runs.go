package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/reckon-dev/reckon/bench/internal/instant"
	"github.com/reckon-dev/reckon/bench/internal/lab"
	"github.com/reckon-dev/reckon/bench/internal/report"
	"github.com/reckon-dev/reckon/bridge"
	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers"
	"github.com/reckon-dev/reckon/workers/server"
)

var (
	trioKind      = kube.Kind{Group: trio.Group, Version: "v1", Kind: trio.Name}
	configMapKind = kube.Kind{Version: "v1", Kind: "ConfigMap"}
)

// instantReckon is a bridge and a worker on a real store and a cluster in memory.
type instantReckon struct {
	cluster     *instant.Cluster
	store       *store.Store
	records     atomic.Int64
	conclusions chan conclusion
}

// conclusion is a status that says Ready, or else a problem.
type conclusion struct {
	of      kube.Name
	problem error
}

func (b *bench) timeRuns(ctx context.Context, conn *nats.Conn, table *report.Table, count int) (err error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	r := &instantReckon{conclusions: make(chan conclusion, count)}
	r.cluster = instant.New(func(name kube.Name, object kube.Object) { r.noteStatus(ctx, name, object) })
	if r.store, err = store.Open(ctx, conn, store.Options{}); err != nil {
		return err
	}
	r.start(ctx, group, slog.New(slog.NewTextHandler(b.lab.Progress, &slog.HandlerOptions{Level: slog.LevelWarn})))
	group.Go(func() error {
		defer stop()
		if err := r.define(ctx); err != nil {
			return err
		}
		return b.ProfileSelf("engine", func() error { return r.measure(ctx, table, count) })
	})
	return group.Wait()
}

func (r *instantReckon) start(ctx context.Context, group *errgroup.Group, logger *slog.Logger) {
	watches := bridge.New(bridge.Config{Cluster: r.cluster, Log: r.store, Logger: logger})
	watches.Set([]events.Source{kubenames.LocalSource(events.RoleShared, kubenames.WorkflowKind), kubenames.LocalSource(events.RoleInstance, trioKind), kubenames.LocalSource(events.RoleChild, configMapKind)})
	worker := server.NewLoneWorker(workers.Config{
		Log: r.store, Cluster: r.cluster, Logger: logger,
		Hooks: workers.Hooks{Recorded: func(context.Context, events.Record, *engine.State, *engine.State) { r.records.Add(1) }},
	})
	group.Go(func() error { return watches.Run(ctx) })
	group.Go(func() error { return worker.Run(ctx, r.store, func() {}) })
}

func (r *instantReckon) noteStatus(ctx context.Context, name kube.Name, object kube.Object) {
	var fields struct {
		Status struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}
	problem := json.Unmarshal(object.Raw, &fields)
	switch conditions := fields.Status.Conditions; {
	case meta.IsStatusConditionTrue(conditions, "Stalled"):
		problem = fmt.Errorf("%s is stalled: %s", name.Name, meta.FindStatusCondition(conditions, "Stalled").Message)
	case problem == nil && !meta.IsStatusConditionTrue(conditions, "Ready"):
		return
	}
	select {
	case r.conclusions <- conclusion{name, problem}:
	case <-ctx.Done():
	}
}

func (r *instantReckon) define(ctx context.Context) error {
	manifest, err := yaml.YAMLToJSON([]byte(trioWorkflow(trio, "")))
	if err != nil {
		return err
	}
	if _, err := r.cluster.Create(ctx, kube.Name{Kind: kubenames.WorkflowKind, Name: "trio"}, manifest, false); err != nil {
		return err
	}
	return r.awaitReady(ctx, kubenames.WorkflowKind, 1)
}

func (r *instantReckon) measure(ctx context.Context, table *report.Table, count int) error {
	body := fmt.Appendf(nil, `{"apiVersion":%q,"kind":%q,"spec":{"value":"first"}}`, trioKind.APIVersion(), trioKind.Kind)
	before, sizeBefore := r.cluster.Load(), r.store.Usage(ctx)
	took, err := timeSelf(table, ofRuns, count, func() error {
		for _, name := range lab.Names("run", count) {
			if _, err := r.cluster.Create(ctx, kube.Name{Kind: trioKind, Namespace: lab.Unaudited, Name: name}, body, false); err != nil {
				return err
			}
		}
		return r.awaitReady(ctx, trioKind, count)
	})
	if err != nil {
		return err
	}
	after, sizeAfter, records := r.cluster.Load(), r.store.Usage(ctx), float64(r.records.Load())
	if children, err := r.cluster.List(ctx, kube.Query{Kind: configMapKind}); len(children.Items) != count*trioChildren {
		return cmp.Or(err, fmt.Errorf("%d runs made %d ConfigMaps", count, len(children.Items)))
	}
	// The first of the two streams has the histories.
	if len(sizeBefore) != 2 || len(sizeAfter) != 2 {
		return errors.New("a stream did not tell its size")
	}
	table.Add(recordSize, ofRuns, float64(sizeAfter[0].Bytes-sizeBefore[0].Bytes)/records)
	table.Add("records each", ofRuns, records/float64(count))
	table.Add("cluster writes each, the create included", ofRuns, float64(after.Writes-before.Writes)/float64(count))
	table.Add("time the cluster was busy, %", ofRuns, 100*(after.Busy-before.Busy).Seconds()/took.Seconds())
	return nil
}

func (r *instantReckon) awaitReady(ctx context.Context, kind kube.Kind, count int) error {
	for seen := map[string]bool{}; len(seen) < count; {
		select {
		case got := <-r.conclusions:
			if got.problem != nil {
				return got.problem
			}
			if got.of.Kind.Kind == kind.Kind {
				seen[got.of.Name] = true
			}
		case <-time.After(lab.Patience):
			return fmt.Errorf("only %d of %d objects of kind %s became Ready", len(seen), count, kind.Kind)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}
