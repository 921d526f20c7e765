package schemas

import (
	"context"
	"errors"
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
)

// FromCRD gives the schema of each version in a CustomResourceDefinition.
func FromCRD(crd map[string]any) workflow.Schemas {
	group, _, _ := unstructured.NestedString(crd, "spec", "group")
	kind, _, _ := unstructured.NestedString(crd, "spec", "names", "kind")
	scope, _, _ := unstructured.NestedString(crd, "spec", "scope")
	versions, _ := document.Path{"spec", "versions"}.Get(crd)
	list, _ := versions.([]any)
	schemas := workflow.Schemas{}
	for _, item := range list {
		version, _ := item.(map[string]any)
		tree, _ := document.Path{"schema", "openAPIV3Schema"}.Get(version)
		if out := fromOpenAPI(tree); out != nil {
			out.ClusterScoped = scope == "Cluster"
			schemas[kube.Kind{Group: group, Version: as[string](version["name"]), Kind: kind}] = out
		}
	}
	return schemas
}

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
		schemas[kind] = fromOpenAPI(tree)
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

// fromOpenAPI keeps what decides a value's shape, and leaves limits on values to the API server.
func fromOpenAPI(value any) *schema.Schema {
	tree, ok := value.(map[string]any)
	if !ok {
		if value == true {
			return &schema.Schema{}
		}
		return nil
	}
	out := &schema.Schema{
		Type:                  as[string](tree["type"]),
		Default:               tree["default"],
		Enum:                  as[[]any](tree["enum"]),
		Items:                 fromOpenAPI(tree["items"]),
		AdditionalProperties:  fromOpenAPI(tree["additionalProperties"]),
		PreserveUnknownFields: tree["x-kubernetes-preserve-unknown-fields"] == true || tree["x-kubernetes-embedded-resource"] == true,
		IntOrString:           tree["x-kubernetes-int-or-string"] == true || tree["format"] == "int-or-string",
	}
	for _, name := range as[[]any](tree["required"]) {
		out.Required = append(out.Required, as[string](name))
	}
	if properties, ok := tree["properties"].(map[string]any); ok {
		out.Properties = make(map[string]*schema.Schema, len(properties))
		for name, property := range properties {
			out.Properties[name] = fromOpenAPI(property)
		}
	}
	return out
}

// as gives the zero value for a keyword that is absent or of another type.
func as[T any](value any) T {
	typed, _ := value.(T)
	return typed
}
