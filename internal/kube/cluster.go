package kube

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// FieldManager owns the fields that Reckon sets.
const FieldManager = "reckon"

// ErrNoKind is wrapped by errors about a kind that the cluster does not serve.
var ErrNoKind = errors.New("the cluster does not serve this kind")

// Absent reports whether an error says that there is no such object, or no such kind.
func Absent(err error) bool { return apierrors.IsNotFound(err) || errors.Is(err, ErrNoKind) }

// Kind names a type of object. The core group is "". Version is a hint: where it is empty or not
// served, reads and deletes use the version that the cluster prefers.
type Kind struct {
	Group   string
	Version string
	Kind    string
}

// APIVersion is the group and version as a manifest writes them.
func (k Kind) APIVersion() string {
	if k.Group == "" {
		return k.Version
	}
	return k.Group + "/" + k.Version
}

// String is like "apps/v1 Deployment".
func (k Kind) String() string { return k.APIVersion() + " " + k.Kind }

// IsSecret reports whether this is the kind whose values must stay in the cluster.
func (k Kind) IsSecret() bool { return k.Group == "" && k.Kind == "Secret" }

// Resource is a kind as a cluster serves it.
type Resource struct {
	Kind
	Plural     string
	Namespaced bool
}

// Name locates an object. The namespace is ignored for a cluster-scoped kind.
type Name struct {
	Kind
	Namespace string
	Name      string
}

// Query selects objects of one kind. An empty namespace means all.
type Query struct {
	Kind
	Namespace     string
	LabelSelector string
	FieldSelector string
	// MetadataOnly asks for objects that hold nothing but their metadata.
	MetadataOnly bool
	// Each, if set, is given a list's items as they come, in place of [List.Items].
	Each func(Object)
	// Limit, if set, asks a list for one page of about so many items. Continue asks for the page after another.
	Limit    int
	Continue string
}

// List is a consistent read of all that a query selects. Every item has its apiVersion and kind.
type List struct {
	ResourceVersion uint64
	Items           []Object
	// Continue is set on a page that is not the last. All pages show the cluster at the first one's version,
	// and asking for the next fails with 410 Gone once that has been compacted; see [ContinueAfter].
	Continue string
}

// ContinueAfter gives the token that an API server offers when a list's version has been compacted, and otherwise "".
// It asks for the remaining pages, at the present version.
func ContinueAfter(err error) string {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsResourceExpired(err) {
		return ""
	}
	return status.ErrStatus.Continue
}

// Add is how a [Cluster] answers a query with one more item.
func (l *List) Add(query Query, item Object) {
	if query.Each != nil {
		query.Each(item)
	} else {
		l.Items = append(l.Items, item)
	}
}

// Patch changes part of an object.
type Patch struct {
	// Merge means that Body is a JSON merge patch, not a JSON Patch.
	Merge bool
	// Status directs it to the status subresource.
	Status bool
	Body   []byte
}

// Operation is one step of a JSON Patch.
type Operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// Set adds or replaces a field. Setting /metadata/resourceVersion makes it a precondition.
func Set(path string, value any) Operation { return Operation{Op: "add", Path: path, Value: value} }

// Test makes the patch invalid unless a field has a value.
func Test(path string, value any) Operation { return Operation{Op: "test", Path: path, Value: value} }

// Deletion says under which conditions an object is deleted. Zero values set none.
type Deletion struct {
	UID             string
	ResourceVersion uint64
	// Foreground keeps the object until its dependents are gone.
	Foreground bool
	// Evict removes a pod through the eviction API, which heeds disruption budgets. The result is then always the zero Object.
	Evict bool
}

// EventType is what a watch event reports.
type EventType string

// The types of watch events.
const (
	Added    EventType = "ADDED"
	Modified EventType = "MODIFIED"
	Deleted  EventType = "DELETED"
	Bookmark EventType = "BOOKMARK"
)

// Event is one change on a watch. A bookmark's object has only a resource version.
type Event struct {
	Type   EventType
	Object Object
}

// Watcher is an open watch.
type Watcher interface {
	// Next blocks until there is an event. It returns io.EOF when the server
	// ends the watch in good order, and a status error such as 410 Gone as it comes.
	Next(ctx context.Context) (Event, error)
	Close()
}

// WatchEach calls each with every change after a resource version, until either fails. It always returns an error.
func WatchEach(ctx context.Context, cluster Cluster, query Query, after uint64, each func(Event) error) error {
	watcher, err := cluster.Watch(ctx, query, after)
	if err != nil {
		return err
	}
	defer watcher.Close()
	for {
		event, err := watcher.Next(ctx)
		if err == nil && event.Type != Bookmark {
			err = each(event)
		}
		if err != nil {
			return err
		}
	}
}

// Cluster is an API server. Each method is one attempt, with no retry.
type Cluster interface {
	// Resolve answers from a cache where it can.
	Resolve(ctx context.Context, kind Kind) (Resource, error)
	// Get and List read the latest state, never a cache.
	Get(ctx context.Context, name Name) (Object, error)
	List(ctx context.Context, query Query) (List, error)
	// Watch reports changes after a resource version, with bookmarks.
	Watch(ctx context.Context, query Query, after uint64) (Watcher, error)
	// Create fails if the name is taken.
	Create(ctx context.Context, name Name, body []byte, dryRun bool) (Object, error)
	// Apply is a forced server-side apply. A uid or resourceVersion in the body is a precondition.
	Apply(ctx context.Context, name Name, body []byte) (Object, error)
	Patch(ctx context.Context, name Name, patch Patch) (Object, error)
	// Delete returns the object if it is now terminating, and the zero Object if it is gone.
	Delete(ctx context.Context, name Name, deletion Deletion) (Object, error)
	// As returns the same cluster, impersonating a user. An empty name impersonates nobody.
	As(user string) Cluster
}
