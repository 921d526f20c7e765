package model

import (
	"context"
	"fmt"
	"io"
	"maps"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/reckon-dev/reckon/internal/kube"
)

// selection is a parsed query.
type selection struct {
	kube.Query
	labels labels.Selector
	fields fields.Selector
}

func (c *Cluster) selection(query kube.Query) (selection, error) {
	resource, err := c.resolve(query.Kind)
	if err != nil {
		return selection{}, err
	}
	if !resource.Namespaced {
		query.Namespace = ""
	}
	s := selection{Query: query}
	if s.labels, err = labels.Parse(query.LabelSelector); err == nil {
		s.fields, err = fields.ParseSelector(query.FieldSelector)
	}
	if err != nil {
		return selection{}, apierrors.NewBadRequest(err.Error())
	}
	return s, nil
}

func (s *selection) has(object *Object) bool {
	return object != nil && object.Key.Kind == s.Kind.Kind && object.Key.Group == s.Group &&
		(s.Namespace == "" || s.Namespace == object.Key.Namespace) && s.labels.Matches(labels.Set(object.Labels)) &&
		(s.fields.Empty() || s.fields.Matches(fields.Set{"metadata.name": object.Name, "metadata.namespace": object.Namespace}))
}

// List implements [kube.Cluster].
func (c Client) List(_ context.Context, query kube.Query) (kube.List, error) {
	selection, err := c.Cluster.selection(query)
	if err != nil {
		return kube.List{}, err
	}
	rest := remainder{c.Cluster.version, c.Cluster.objects}
	if query.Continue != "" {
		var known bool
		if rest, known = c.Cluster.remainders[query.Continue]; !known {
			return kube.List{}, apierrors.NewResourceExpired("the continue parameter is too old")
		}
	}
	list, count := kube.List{ResourceVersion: rest.version}, 0
	for i, object := range rest.objects {
		if !selection.has(object) {
			continue
		}
		if count == query.Limit && count > 0 {
			list.Continue = fmt.Sprint(c.Cluster.restarts, "/", len(c.Cluster.remainders))
			put(&c.Cluster.remainders, list.Continue, remainder{rest.version, rest.objects[i:]})
			break
		}
		list.Add(query, object.answer(query.MetadataOnly))
		count++
	}
	return list, nil
}

// remainder is what a list has yet to give, as it stood at its first page.
type remainder struct {
	version uint64
	objects []*Object
}

// Watch implements [kube.Cluster]. The watcher is a [*Watcher].
func (c Client) Watch(_ context.Context, query kube.Query, after uint64) (kube.Watcher, error) {
	selection, err := c.Cluster.selection(query)
	if err != nil {
		return nil, err
	}
	return &Watcher{cluster: c.Cluster, selection: selection, after: after, restarts: c.Cluster.restarts}, nil
}

// Watcher is an open watch. One from a version in the future is silent until the cluster gets there.
type Watcher struct {
	cluster   *Cluster
	selection selection
	after     uint64
	restarts  int
}

// Ready reports whether Next has more than a bookmark to give.
func (w *Watcher) Ready() bool {
	c := w.cluster
	if w.restarts != c.restarts || w.after < c.floor {
		return true
	}
	for ; w.after < c.version; w.after++ {
		if change := &c.changes[w.after-c.floor]; w.selection.has(change.Before) || w.selection.has(change.After) {
			return true
		}
	}
	return false
}

// Next gives a bookmark where a real watch would block.
func (w *Watcher) Next(context.Context) (kube.Event, error) {
	switch c := w.cluster; {
	case w.restarts != c.restarts:
		return kube.Event{}, io.EOF
	case w.after < c.floor:
		return kube.Event{}, apierrors.NewResourceExpired("too old resource version")
	case !w.Ready():
		return kube.Event{Type: kube.Bookmark, Object: kube.Object{Metadata: kube.Metadata{ResourceVersion: formatVersion(c.version)}}}, nil
	}
	change := w.cluster.changes[w.after-w.cluster.floor]
	w.after++
	event := kube.Event{Type: kube.Modified}
	switch {
	case !w.selection.has(change.After):
		// It comes as it last matched, with the version at which it stopped.
		last := &Object{Tree: maps.Clone(change.Before.Tree), Metadata: change.Before.Metadata}
		last.Tree["metadata"] = maps.Clone(kube.MapAt(last.Tree, "metadata"))
		Set(last.Tree, formatVersion(change.Version), "metadata", "resourceVersion")
		last.ResourceVersion = formatVersion(change.Version)
		return kube.Event{Type: kube.Deleted, Object: last.answer(w.selection.MetadataOnly)}, nil
	case !w.selection.has(change.Before):
		event.Type = kube.Added
	}
	event.Object = change.After.answer(w.selection.MetadataOnly)
	return event, nil
}

// Close implements [kube.Watcher].
func (w *Watcher) Close() {}
