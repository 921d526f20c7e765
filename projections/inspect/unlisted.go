package inspect

import (
	"context"
	"errors"
	"slices"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// kindsIn finds the kinds that have instances in a namespace, for a user who may not list Workflows.
func (in *Installation) kindsIn(ctx context.Context, namespace string) ([]kube.Kind, error) {
	if namespace == "" {
		return nil, errors.New("you may not list the cluster's Workflows, so choose one namespace, or name a kind: reckon list KIND")
	}
	kinds, err := in.Cluster.ListableCustomKinds(ctx, namespace)
	// Some authorizers cannot say what they allow.
	if err != nil || len(kinds) == 0 {
		return nil, errors.New("you may not list the cluster's Workflows, so name a kind: reckon list KIND")
	}
	return slices.DeleteFunc(kinds, func(kind kube.Kind) bool {
		list, _ := in.Cluster.List(ctx, kube.Query{Kind: kind, Namespace: namespace, MetadataOnly: true})
		return !slices.ContainsFunc(list.Items, func(object kube.Object) bool { return object.HasFinalizer(events.TeardownFinalizer) })
	}), nil
}
