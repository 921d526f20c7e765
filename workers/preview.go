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
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/executor"
)

// Previewer forecasts what a revision would do, from the inputs that a worker
// would gather for it. It only reads, and reads each used object once.
type Previewer struct {
	worker   *Worker
	revision *workflow.Revision
	earlier  engine.Revisions
}

// NewPreviewer contacts nothing. Earlier finds the revisions that instances are on.
func NewPreviewer(cluster kube.Cluster, revision *workflow.Revision, earlier engine.Revisions) *Previewer {
	// Taking a hold is the one write in gathering inputs, and no part of their values.
	holdless := *revision
	holdless.Uses = slices.Clone(revision.Uses)
	for i, use := range holdless.Uses {
		unheld := *use
		unheld.Hold = false
		holdless.Uses[i] = &unheld
	}
	local := &executor.Executor{Cluster: cluster}
	return &Previewer{New(Config{Cluster: cluster, Executor: func(string) Executor { return local }}), &holdless, earlier}
}

// Preview takes an incarnation's state, which is empty but for its instance if
// it is yet to begin, and its live object. If the inputs cannot be gathered it says why.
func (p *Previewer) Preview(ctx context.Context, state *engine.State, object kube.Object) (engine.Forecast, events.Problem, error) {
	l := &look{Worker: p.worker, object: object, definition: definition{latest: p.revision}}
	l.locked(func() { l.inc = l.track(state.Instance.History()) })
	l.inc.instance = state.Instance
	turn := engine.Begin(state, "", state.Time, "")
	inputs, err := l.gatherInputs(ctx, turn, p.revision)
	if waiting := (awaited{}); errors.As(err, &waiting) {
		return engine.Forecast{}, events.Problem(waiting), nil
	}
	if err == nil {
		err = p.resolveKinds(ctx, l, turn)
	}
	if err == nil {
		err = p.rereadChildren(ctx, turn)
	}
	if err != nil {
		return engine.Forecast{}, events.Problem{}, err
	}
	return engine.Preview(turn.State, p.revision, &inputs, p.earlier), events.Problem{}, nil
}

// resolveKinds leaves a kind that only a target serves as the history has it.
func (p *Previewer) resolveKinds(ctx context.Context, l *look, turn *engine.Turn) error {
	resolved := events.KindsResolved{ClusterScoped: slices.Clone(turn.ClusterScoped)}
	for _, resource := range p.revision.Resources {
		switch namespaced, err := l.namespaced(ctx, turn, resource); {
		case errors.Is(err, kube.ErrNoKind):
			if resource.Targets == nil {
				resolved.Missing = append(resolved.Missing, engine.KindName(resource.Kind))
			}
		case err != nil:
			return err
		case !namespaced:
			resolved.ClusterScoped = append(resolved.ClusterScoped, engine.KindName(resource.Kind))
		}
	}
	turn.Learn(resolved)
	return nil
}

// rereadChildren fetches what the revision reads of them, since the history has only what the last one read.
func (p *Previewer) rereadChildren(ctx context.Context, turn *engine.Turn) error {
	for entry := range turn.Objects.All() {
		var paths document.Paths
		version := ""
		for _, resource := range p.revision.Resources {
			if reads := p.revision.Reads(resource.ID); reads != nil && resource.Kind.Group == entry.Object.Group && resource.Kind.Kind == entry.Object.Kind {
				paths, version = append(paths, reads...), resource.Kind.Version
			}
		}
		if paths == nil || entry.Object.Target != events.Local || entry.Resource == "" {
			continue
		}
		child, err := p.worker.config.Cluster.Get(ctx, entry.Object.KubeName(version))
		if kube.Absent(err) {
			continue
		} else if err != nil {
			return fmt.Errorf("reading %s: %w", entry.Object, err)
		}
		fields, err := child.Fields()
		if err != nil {
			return fmt.Errorf("reading %s: %w", entry.Object, err)
		}
		turn.Learn(events.ObjectSeen{Object: entry.Object, Sight: events.Sight{Values: encode(paths.Project(engine.Readable(fields)))}})
	}
	return nil
}
