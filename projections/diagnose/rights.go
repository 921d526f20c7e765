package diagnose

import (
	"context"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-dev/reckon/internal/kube"
)

// refusals notes the reads that a cluster forbids, so that an answer can say what it lacks.
type refusals struct {
	kube.Cluster
	// rights are like "list pods".
	rights []string
}

func (r *refusals) Get(ctx context.Context, name kube.Name) (kube.Object, error) {
	object, err := r.Cluster.Get(ctx, name)
	r.note(ctx, "get", name.Kind, err)
	return object, err
}

func (r *refusals) List(ctx context.Context, query kube.Query) (kube.List, error) {
	list, err := r.Cluster.List(ctx, query)
	r.note(ctx, "list", query.Kind, err)
	return list, err
}

func (r *refusals) note(ctx context.Context, verb string, kind kube.Kind, err error) {
	if !apierrors.IsForbidden(err) {
		return
	}
	resource, err := r.Resolve(ctx, kind)
	if err == nil {
		r.rights = withRights(r.rights, verb+" "+strings.TrimSuffix(resource.Plural+"."+resource.Group, "."))
	}
}

func withRights(rights []string, more ...string) []string {
	return slices.Compact(slices.Sorted(slices.Values(append(rights, more...))))
}
