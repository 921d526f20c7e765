package kubeclient

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-dev/reckon/internal/kube"
)

const (
	// trustPresence is long because a request to a kind that has gone corrects the cache at once.
	trustPresence = 10 * time.Minute
	// trustAbsence limits how often callers that wait for a kind make the client ask for it.
	trustAbsence = 250 * time.Millisecond
)

// discovery is what a client and its impersonating copies know of the cluster's kinds.
type discovery struct {
	mu        sync.Mutex
	groups    map[string]*groupCache
	documents map[string]*document
}

type groupCache struct {
	// turn lets one caller ask the server while the others wait for its answer.
	turn   chan struct{}
	latest atomic.Pointer[groupKinds]
}

// groupKinds is an API group as it was at one time, the preferred version first.
type groupKinds struct {
	asked, answered time.Time
	kinds           []servedKind
	// err is why some of the group's versions could not be read.
	err error
}

type servedKind struct {
	kube.Resource
	// names are all that a user may call it, in lower case.
	names []string
}

func (d *discovery) group(name string) *groupCache {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.groups[name] == nil {
		d.groups[name] = &groupCache{turn: make(chan struct{}, 1)}
	}
	return d.groups[name]
}

// Resolve implements [kube.Cluster].
func (c *Client) Resolve(ctx context.Context, kind kube.Kind) (kube.Resource, error) {
	if known := c.discovery.group(kind.Group).latest.Load(); known != nil {
		age := time.Since(known.answered)
		resource, err := known.find(kind)
		if age < trustAbsence || (age < trustPresence && err == nil && serves(resource, kind)) {
			return resource, err
		}
	}
	return c.resolveAfresh(ctx, kind, func(known *groupKinds) bool { return time.Since(known.answered) < trustAbsence })
}

// resolveAfresh asks the server, unless another caller has meanwhile had an answer that will do.
func (c *Client) resolveAfresh(ctx context.Context, kind kube.Kind, willDo func(*groupKinds) bool) (kube.Resource, error) {
	cache := c.discovery.group(kind.Group)
	select {
	case cache.turn <- struct{}{}:
		defer func() { <-cache.turn }()
	case <-ctx.Done():
		return kube.Resource{}, ctx.Err()
	}
	if known := cache.latest.Load(); known != nil && willDo(known) {
		return known.find(kind)
	}
	known := &groupKinds{asked: time.Now()}
	if kind.Group == "" {
		known.kinds, known.err = c.kindsOf(ctx, coreGroup())
	} else {
		before := c.checkStarted(ctx)
		groups, err := c.apiGroups(ctx)
		if err != nil {
			return kube.Resource{}, err
		}
		if i := slices.IndexFunc(groups, func(g metav1.APIGroup) bool { return g.Name == kind.Group }); i >= 0 {
			known.kinds, known.err = c.kindsOf(ctx, groups[i])
		}
		known.err = cmp.Or(known.err, before, c.checkStarted(ctx))
	}
	known.answered = time.Now()
	if ctx.Err() == nil {
		cache.latest.Store(known)
	}
	return known.find(kind)
}

// checkStarted fails for a server that is not ready. One that is starting answers
// before it lists its CRDs' kinds, and all their objects would pass for deleted.
func (c *Client) checkStarted(ctx context.Context) error {
	_, err := c.as("").exchange(ctx, request{operation: "discover", method: http.MethodGet, path: "/readyz"})
	if err == nil || apierrors.IsForbidden(err) || apierrors.IsNotFound(err) { // A gateway may not pass the question on.
		return nil
	}
	return apierrors.NewServiceUnavailable("the API server is not ready, so it may not list all of its kinds")
}

func (g *groupKinds) find(kind kube.Kind) (kube.Resource, error) {
	var preferred *kube.Resource
	for i := range g.kinds {
		resource := &g.kinds[i].Resource
		if resource.Kind.Kind != kind.Kind {
			continue
		}
		if serves(*resource, kind) {
			return *resource, nil
		}
		if preferred == nil {
			preferred = resource
		}
	}
	switch {
	case g.err != nil:
		// Absence is a conclusion that callers act on, so it needs a whole answer.
		return kube.Resource{}, g.err
	case preferred != nil:
		return *preferred, nil
	}
	return kube.Resource{}, noKind(kind)
}

func serves(r kube.Resource, kind kube.Kind) bool {
	return kind.Version == "" || kind.Version == r.Version
}

func noKind(kind kube.Kind) error {
	return fmt.Errorf("%s: %w", strings.Trim(kind.Kind+"."+kind.Group, "."), kube.ErrNoKind)
}

func coreGroup() metav1.APIGroup {
	return metav1.APIGroup{Versions: []metav1.GroupVersionForDiscovery{{Version: "v1"}}}
}

func (c *Client) apiGroups(ctx context.Context) ([]metav1.APIGroup, error) {
	var list metav1.APIGroupList
	if err := c.as("").getJSON(ctx, "/apis", &list); err != nil {
		return nil, discoveryFailure(err)
	}
	return list.Groups, nil
}

// discoveryFailure keeps a 404 from something that is no API server from passing for a missing object.
func discoveryFailure(err error) error {
	if apierrors.IsNotFound(err) {
		return apierrors.NewServiceUnavailable("the server lists no kinds; is this the address of a Kubernetes API server?")
	}
	return err
}

// kindsOf relies on the server to list a group's versions in order of preference.
func (c *Client) kindsOf(ctx context.Context, group metav1.APIGroup) (kinds []servedKind, failure error) {
	for _, version := range group.Versions {
		var list metav1.APIResourceList
		err := c.as("").getJSON(ctx, root(kube.Kind{Group: group.Name, Version: version.Version}), &list)
		if err != nil && (group.Name == "" || !apierrors.IsNotFound(err)) {
			failure = discoveryFailure(err)
		}
		for _, r := range list.APIResources {
			if strings.Contains(r.Name, "/") {
				continue
			}
			kinds = append(kinds, servedKind{
				Resource: kube.Resource{Kind: kube.Kind{Group: group.Name, Version: version.Version, Kind: r.Kind}, Plural: r.Name, Namespaced: r.Namespaced},
				names:    append(r.ShortNames, r.Name, r.SingularName, strings.ToLower(r.Kind)),
			})
		}
	}
	return kinds, failure
}

// root is the path of a kind's group and version.
func root(k kube.Kind) string {
	if k.Group == "" {
		return "/api/" + k.Version
	}
	return "/apis/" + k.APIVersion()
}
