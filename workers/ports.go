package workers

import (
	"context"
	"encoding/json"
	"log/slog"
	"time"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/controllers"
	"github.com/reckon-dev/reckon/workers/internal/executor"
)

// Log is where histories and revisions are kept. [store.Store] is one.
type Log interface {
	controllers.Revisions
	Append(ctx context.Context, id events.HistoryID, after uint64, record events.Record) (uint64, error)
	Read(ctx context.Context, id events.HistoryID, after uint64) ([]events.Stored, error)
	Head(ctx context.Context, id events.HistoryID) (uint64, error)
	TrimBelow(ctx context.Context, id events.HistoryID, sequence uint64) error
	Histories(ctx context.Context, filter store.Filter) ([]events.HistoryID, error)
	Scan(ctx context.Context, filter store.Filter, each func(events.Stored) error) (uint64, error)
}

// Executor acts in one cluster. [executor.Executor] is one.
type Executor interface {
	Execute(ctx context.Context, order executor.Order, confirm executor.Confirm) executor.Report
	Read(ctx context.Context, ref events.Ref, version, as string) (json.RawMessage, error)
	Judge(ctx context.Context, ref events.Ref, object map[string]any, as string) (events.Verdict, error)
	Namespaced(ctx context.Context, kind kube.Kind) (bool, error)
}

// Config says what a worker is connected to. Log, Cluster and Executor are required.
type Config struct {
	Log     Log
	Cluster kube.Cluster
	// Executor gives the executor for a target. Handlers are called through the local one.
	Executor func(target string) Executor
	Redactor kube.Redactor
	// Buckets is the worker's share, or nil for all.
	Buckets []uint8
	// Namespace is Reckon's own, where checkpoints of cluster-scoped attached objects go.
	Namespace string
	// KeepRuns is how many of each incarnation's runs its history keeps. The default is 100.
	KeepRuns int

	// Compile, Schemas and WatchProblem are passed on to [controllers.Workflows].
	Compile      func(document.Document, workflow.Schemas) (*workflow.Revision, document.Problems)
	Schemas      func(ctx context.Context, kinds []kube.Kind) workflow.Schemas
	WatchProblem func(events.Watch) error

	Logger *slog.Logger
	Hooks  Hooks
	// Tracer is nil if nothing is traced.
	Tracer Tracer

	// Now, NewID and Parallel default to the clock, random UUIDs and goroutines.
	Now   func() time.Time
	NewID func() string
	// Parallel calls do for each index below count, and returns when all have.
	Parallel func(count int, do func(index int))
	// Load compiles a stored revision. The default is [workflow.Load].
	Load func(data []byte) (*workflow.Revision, error)

	// Concurrency is the number of one namespace's tasks that are done at once. All together have twice that. The default is 32.
	Concurrency int
	// ResyncPeriod is how often [Worker.Run] reads the observations again and looks at everything. The default is 15 minutes.
	ResyncPeriod time.Duration
}

// Hooks let telemetry be kept. Any may be nil, and they are called concurrently.
type Hooks struct {
	// Recorded follows each append, with the states that the record came from and led to.
	Recorded func(ctx context.Context, record events.Record, before, after *engine.State)
	// Conflicted follows an append that another worker's got ahead of.
	Conflicted func(instance events.Instance)
	// Tried follows each try of a command.
	Tried func(command events.Command, result events.Result)
}
