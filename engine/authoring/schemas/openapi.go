package schemas

import (
	"context"
	"errors"
	"maps"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
)

// FromCluster gives the schemas of those of the kinds that a cluster serves.
func FromCluster(ctx context.Context, cluster *kubeclient.Client, kinds []kube.Kind) (workflow.Schemas, error) {
	schemas := workflow.Schemas{}
	for _, kind := range kinds {
		resource, err := cluster.Resolve(ctx, kind)
		var tree map[string]any
		if err == nil {
			tree, err = cluster.Schema(ctx, kind)
		}
		if errors.Is(err, kube.ErrNoKind) {
			continue
		}
		if err != nil {
			return nil, err
		}
		schemas[kind] = schema.FromOpenAPI(tree)
		schemas[kind].ClusterScoped = !resource.Namespaced
	}
	return schemas, nil
}

// Published is [FromCluster] for a server. A kind whose schema cannot be had
// is left out, which gives a Workflow a warning and stops nothing.
func Published(ctx context.Context, cluster *kubeclient.Client, kinds []kube.Kind) workflow.Schemas {
	schemas := workflow.Schemas{}
	for _, kind := range kinds {
		one, _ := FromCluster(ctx, cluster, []kube.Kind{kind})
		maps.Copy(schemas, one)
	}
	return schemas
}
