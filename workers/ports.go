package workers

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"time"

	"github.com/google/uuid"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/controllers"
	"github.com/reckon-dev/reckon/workers/internal/executor"
)

// Log is where histories and revisions are kept. [store.Store] is one.
type Log interface {
	logReader
	controllers.Revisions
	chartLog
	Append(ctx context.Context, id events.HistoryID, after uint64, record events.Record) (uint64, error)
	Head(ctx context.Context, id events.HistoryID) (uint64, error)
	Heads(ctx context.Context, filter store.Filter, each func(events.HistoryID, uint64)) error
	TrimBelow(ctx context.Context, id events.HistoryID, sequence uint64) error
	Scan(ctx context.Context, filter store.Filter, each func(events.Stored) error) (uint64, error)
}

// Executor acts in one cluster. [executor.Executor] is one.
type Executor interface {
	targetReader
	Execute(ctx context.Context, order executor.Order, confirm executor.Confirm) executor.Report
}

// remoteExecutor is what an agent's executor has beyond a local one.
type remoteExecutor interface {
	// In gives an executor that refuses to act unless its agent is in the cluster with this id.
	In(cluster string) Executor
}

// Config says what a worker is connected to. Log, Cluster and Executor are required.
type Config struct {
	Log     Log
	Cluster kube.Cluster
	// Executor gives the executor for a target. Handlers are called through the local one.
	Executor func(target string) Executor
	Redactor kube.Redactor
	// Helm fetches charts, which executors then render. It may be nil.
	Helm charts.Helm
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
	// ResyncPeriod is how often [Worker.Run] reads the observations again and makes a resync. The default is 15 minutes.
	ResyncPeriod time.Duration
	// RecheckEvery is the number of resyncs in which a settled name gets one look all the same. The default is 32.
	RecheckEvery int
}

// Hooks are for metrics and traces. Any may be nil, and they are called concurrently.
type Hooks struct {
	// Recorded follows each append, with the states that the record came from and led to.
	Recorded func(ctx context.Context, record events.Record, before, after *engine.State)
	// Conflicted follows an append that another worker's got ahead of.
	Conflicted func(instance events.Instance)
	// Notified follows each try of a message that has so many notices.
	Notified func(workflow string, notices int, sent bool)
	// Tried follows each try of a command.
	Tried func(command events.Command, result events.Result)
	// Settled comes before a look that a resync would have skipped. Such a look should find nothing to do.
	Settled func()
}

// readPorts is a [Config] with every way to write left out. It is all that the gathering side can reach.
type readPorts struct {
	log       logReader
	cluster   clusterReader
	clusterAs func(user string) clusterReader
	// target reads from a target. If a cluster id is given, a read fails unless the target is still that cluster.
	target func(name, cluster string) targetReader
	// listUsers lists the instances that hold an object.
	listUsers func(ctx context.Context, kind kube.Kind, held kube.Metadata) ([]controllers.User, error)
	// dryRunner is nil for a cluster with no admission control, such as the simulator's.
	dryRunner dryRunner

	redactor  kube.Redactor
	compile   func(data []byte) (*workflow.Revision, error)
	now       func() time.Time
	newID     func() string
	logger    *slog.Logger
	namespace string
}

type logReader interface {
	Revision(ctx context.Context, hash string) ([]byte, error)
	Read(ctx context.Context, id events.HistoryID, after uint64) ([]events.Stored, error)
	Histories(ctx context.Context, filter store.Filter) ([]events.HistoryID, error)
}

type clusterReader interface {
	Resolve(ctx context.Context, kind kube.Kind) (kube.Resource, error)
	Get(ctx context.Context, name kube.Name) (kube.Object, error)
	List(ctx context.Context, query kube.Query) (kube.List, error)
}

type targetReader interface {
	Read(ctx context.Context, ref events.Ref, version, as string) (json.RawMessage, error)
	Judge(ctx context.Context, ref events.Ref, object map[string]any, as string) (events.Verdict, error)
	Namespaced(ctx context.Context, kind kube.Kind) (bool, error)
	Stamped(ctx context.Context, kind kube.Kind, incarnation string) ([]kube.Object, error)
	RenderedKinds(ctx context.Context, incarnation string) ([]kube.Kind, error)
}

type dryRunner interface {
	TryMerge(ctx context.Context, name kube.Name, body []byte) error
}

// readPorts also fills in the defaults.
func (c Config) readPorts() readPorts {
	ports := readPorts{
		log: c.Log, cluster: c.Cluster, target: c.targetReader,
		clusterAs: func(user string) clusterReader { return c.Cluster.As(user) },
		redactor:  c.Redactor, compile: c.Load, now: c.Now, newID: c.NewID,
		logger: cmp.Or(c.Logger, slog.New(slog.DiscardHandler)), namespace: c.Namespace,
	}
	ports.dryRunner, _ = c.Cluster.(dryRunner)
	if c.Now == nil {
		ports.now = time.Now
	}
	if c.NewID == nil {
		ports.newID = uuid.NewString
	}
	if c.Load == nil {
		ports.compile = workflow.Load
	}
	return ports
}

func (c Config) targetReader(name, cluster string) targetReader {
	target := c.Executor(name)
	if remote, ok := target.(remoteExecutor); ok && cluster != "" {
		return remote.In(cluster)
	}
	return target
}
