package workers

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/executor"
)

// Previewer forecasts what a revision would do, from the inputs that a worker
// would gather for it. It only reads, and reads each used object once.
type Previewer struct {
	cache    *cache
	revision *workflow.Revision
	earlier  engine.Revisions
	executor *executor.Executor
	archives map[chartAccess]charts.Archive
}

// NewPreviewer contacts nothing. Earlier finds the revisions that instances are on.
func NewPreviewer(cluster kube.Cluster, helm charts.Helm, revision *workflow.Revision, earlier engine.Revisions) *Previewer {
	local := &executor.Executor{Cluster: cluster, Helm: helm}
	ports := Config{Cluster: cluster, Executor: func(string) Executor { return local }}.readPorts()
	return &Previewer{newCache(ports, func(Task, priority) {}), revision, earlier, local, map[chartAccess]charts.Archive{}}
}

// Preview takes an incarnation's state and its live object. For one with no history, the state
// has only its Instance. If the inputs cannot be gathered, the problem says why.
func (p *Previewer) Preview(ctx context.Context, state *engine.State, object kube.Object) (engine.Forecast, events.Problem, error) {
	inc := &incarnation{id: state.Instance.History(), state: state}
	g := &gatherer{cache: p.cache, inc: inc, object: object, definition: definition{latest: p.revision}}
	turn := engine.Begin(state, "", state.Time, "")
	inputs, _, err := g.gatherInputs(ctx, turn, p.revision)
	if waiting := (awaited{}); errors.As(err, &waiting) {
		return engine.Forecast{}, events.Problem(waiting), nil
	}
	if err == nil {
		err = p.resolveKinds(ctx, g, turn)
	}
	if err == nil {
		err = p.rereadChildren(ctx, turn)
	}
	if err != nil {
		return engine.Forecast{}, events.Problem{}, err
	}
	turn.AssumeRenders(p.revision, &inputs, p.earlier, func(command events.Command, deployed *events.Rendered) events.Result {
		return p.renderChart(ctx, g, command, deployed)
	})
	return engine.Preview(turn.State, p.revision, &inputs, p.earlier), events.Problem{}, nil
}

// resolveKinds cannot ask targets, so for a kind that only a target serves it keeps what the history says.
func (p *Previewer) resolveKinds(ctx context.Context, g *gatherer, turn *engine.Turn) error {
	resolved := events.KindsResolved{ClusterScoped: slices.Clone(turn.ClusterScoped)}
	for resource, kind := range p.revision.ResourceKinds() {
		switch namespaced, err := g.namespaced(ctx, turn, resource, kind); {
		case errors.Is(err, kube.ErrNoKind):
			if resource.Targets == nil {
				resolved.Missing = append(resolved.Missing, engine.KindName(kind))
			}
		case err != nil:
			return err
		case !namespaced:
			resolved.ClusterScoped = append(resolved.ClusterScoped, engine.KindName(kind))
		}
	}
	turn.Learn(resolved)
	return nil
}

// rereadChildren fetches the live values that the new revision reads, since the history has only those that the old one read.
func (p *Previewer) rereadChildren(ctx context.Context, turn *engine.Turn) error {
	for entry := range turn.Objects.All() {
		var paths document.Paths
		version := ""
		for resource, kind := range p.revision.ResourceKinds() {
			if reads := p.revision.Reads(resource.ID); reads != nil && kind.Group == entry.Object.Group && kind.Kind == entry.Object.Kind {
				paths, version = append(paths, reads...), kind.Version
			}
		}
		if paths == nil || entry.Object.Target != events.Local || entry.Resource == "" {
			continue
		}
		child, err := p.cache.cluster.Get(ctx, kubenames.Of(entry.Object, version))
		if kube.Absent(err) {
			continue
		} else if err != nil {
			return fmt.Errorf("reading %s: %w", entry.Object, err)
		}
		fields, err := child.Fields()
		if err != nil {
			return fmt.Errorf("reading %s: %w", entry.Object, err)
		}
		turn.Learn(events.ObjectSeen{Object: entry.Object, LiveState: events.LiveState{Values: kube.Encode(paths.Project(engine.Readable(fields)))}})
	}
	return nil
}
