package workers

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// newDataKinds lists the kinds that a run may be about to make, that are instances which hold data, and that the history
// does not know as such. One that was made with an owner reference would be the garbage collector's until it had been seen.
func (l *look) newDataKinds(ctx context.Context, turn *engine.Turn) (names []string, err error) {
	if turn.Deletion != nil || !turn.Outdated() && turn.Active() == nil {
		return nil, nil
	}
	for _, revision := range l.inPlay(turn) {
		for _, resource := range revision.Resources {
			kind, name := resource.Kind, engine.KindName(resource.Kind)
			custom := strings.Contains(kind.Group, ".") && !strings.HasSuffix(kind.Group, ".k8s.io")
			if !custom || resource.Targets != nil || slices.Contains(turn.DataKinds, name) || slices.Contains(names, name) {
				continue
			}
			if err := l.defineUnheardOf(ctx); err != nil {
				return nil, err
			}
			if l.Defines(kind.Group, kind.Kind) && l.OwnsData(events.Ref{Target: events.Local, Group: kind.Group, Kind: kind.Kind}, kube.Metadata{}) {
				names = append(names, name)
			}
		}
	}
	return names, nil
}

// defineUnheardOf asks the cluster for the Workflows that the world lacks, once in a worker's life. It hears of later ones as they come.
func (w *Worker) defineUnheardOf(ctx context.Context) error {
	listed := false
	w.locked(func() { listed = w.workflowsListed })
	if listed {
		return nil
	}
	list, err := w.config.Cluster.List(ctx, kube.Query{Kind: events.WorkflowKind, MetadataOnly: true})
	if err != nil {
		return fmt.Errorf("listing the Workflows: %w", err)
	}
	whole := true
	for _, object := range list.Items {
		known := false
		w.locked(func() { _, known = w.definitions[object.Name] })
		if !known {
			// Another Workflow's trouble must not stop this instance.
			_, err := w.rereadDefinition(ctx, object.Name)
			whole = whole && err == nil
		}
	}
	w.locked(func() { w.workflowsListed = whole })
	return nil
}
