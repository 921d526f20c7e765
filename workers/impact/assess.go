package impact

import (
	"context"
	"errors"
	"fmt"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/authoring"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/projections/history"
	"github.com/reckon-dev/reckon/workers/internal/controllers"
)

// Assess compares each of a bundle's workflows with the one in force in the cluster.
func Assess(ctx context.Context, cluster kube.Cluster, helm charts.Helm, reader *history.Reader, bundle *authoring.Bundle, scope Scope) ([]Workflow, error) {
	states, err := reader.States(ctx, store.Filter{})
	if err != nil {
		return nil, err
	}
	earlier := map[string]*workflow.Revision{}
	var usable []*engine.State
	for _, state := range states {
		err := loadRevisions(ctx, reader, state, earlier)
		switch {
		case errors.Is(err, events.ErrNotStored): // A worker takes such a history as lost too.
		case err != nil:
			return nil, fmt.Errorf("workflow %s: %w", state.Instance.Workflow, err)
		default:
			usable = append(usable, state)
		}
	}
	impacts := make([]Workflow, len(bundle.Revisions))
	for i, revision := range bundle.Revisions {
		placement, err := controllers.Place(ctx, cluster, bundle.Sources[i], revision)
		if err != nil {
			return nil, fmt.Errorf("reading Workflow %s: %w", revision.Name, err)
		}
		policy := workflow.RolloutOf(bundle.Sources[i])
		impacts[i], err = compare(ctx, cluster, helm, revision.Name, placement, policy, usable, func(hash string) *workflow.Revision { return earlier[hash] }, scope)
		if err != nil {
			return nil, err
		}
	}
	return impacts, nil
}

// loadRevisions adds those that an instance is on.
func loadRevisions(ctx context.Context, reader *history.Reader, state *engine.State, into map[string]*workflow.Revision) error {
	for _, inputs := range state.InPlay() {
		revision, err := reader.Revision(ctx, inputs.Revision)
		if err != nil {
			return err
		}
		into[inputs.Revision] = revision
	}
	return nil
}
