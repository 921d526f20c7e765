package kubeclient

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-dev/reckon/internal/kube"
)

// parallelDiscovery is how many API groups Find reads at once.
const parallelDiscovery = 16

// Find returns every resource that a user may mean by a kind, plural, singular
// or short name, alone or followed by ".GROUP" or ".VERSION.GROUP"; a bare
// trailing dot is the core group. The core group comes first. With no match the
// error wraps [kube.ErrNoKind].
func (c *Client) Find(ctx context.Context, typed string) ([]kube.Resource, error) {
	groups, err := c.apiGroups(ctx)
	if err != nil {
		return nil, err
	}
	name, suffix, qualified := strings.Cut(strings.ToLower(typed), ".")
	groups = slices.DeleteFunc(append([]metav1.APIGroup{coreGroup()}, groups...), func(g metav1.APIGroup) bool {
		return qualified && !strings.HasSuffix(suffix, g.Name)
	})
	kinds, failures := make([][]servedKind, len(groups)), make([]error, len(groups))
	var reads errgroup.Group
	reads.SetLimit(parallelDiscovery)
	for i, group := range groups {
		reads.Go(func() error {
			kinds[i], failures[i] = c.kindsOf(ctx, group)
			return nil
		})
	}
	_ = reads.Wait() // A group that is down must not hide the others.

	var found []kube.Resource
	for _, kind := range slices.Concat(kinds...) {
		inGroup := !qualified || suffix == kind.Group || suffix == kind.Version+"."+kind.Group
		inAnotherVersion := func(r kube.Resource) bool { return r.Group == kind.Group && r.Plural == kind.Plural }
		if name != "" && inGroup && slices.Contains(kind.names, name) && !slices.ContainsFunc(found, inAnotherVersion) {
			found = append(found, kind.Resource)
		}
	}
	if len(found) == 0 {
		return nil, errors.Join(append([]error{fmt.Errorf("%q: %w", typed, kube.ErrNoKind)}, failures...)...)
	}
	return found, nil
}

// FindOne is [Client.Find] for one resource. It prefers the core group, as kubectl does, and otherwise guesses nothing.
func (c *Client) FindOne(ctx context.Context, typed string) (kube.Resource, error) {
	found, err := c.Find(ctx, typed)
	switch {
	case errors.Is(err, kube.ErrNoKind):
		return kube.Resource{}, fmt.Errorf("the cluster has no resource called %q; `kubectl api-resources` lists them", typed)
	case err != nil:
		return kube.Resource{}, fmt.Errorf("reading the cluster's kinds: %w", err)
	case len(found) == 1 || found[0].Group == "":
		return found[0], nil
	}
	choices := make([]string, len(found))
	for i, resource := range found {
		choices[i] = resource.Plural + "." + resource.Group
	}
	return kube.Resource{}, fmt.Errorf("%q names more than one resource; which is meant?\n  %s", typed, strings.Join(choices, "\n  "))
}
