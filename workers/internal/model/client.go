package model

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-dev/reckon/internal/kube"
)

// Client makes requests of a cluster.
type Client struct {
	Cluster *Cluster
	// Actor is named in the changes that it makes, and Manager owns the fields that it sets.
	Actor, Manager string
}

var _ kube.Cluster = Client{}

// As implements [kube.Cluster]. Everyone may do everything.
func (c Client) As(string) kube.Cluster { return c }

// Resolve implements [kube.Cluster].
func (c Client) Resolve(_ context.Context, kind kube.Kind) (kube.Resource, error) {
	return c.Cluster.resolve(kind)
}

func (c *Cluster) resolve(kind kube.Kind) (kube.Resource, error) {
	found, ok := c.kinds[groupKind{kind.Group, kind.Kind}]
	if !ok {
		return kube.Resource{}, fmt.Errorf("%s.%s: %w", kind.Kind, kind.Group, kube.ErrNoKind)
	}
	return found.Resource, nil
}

// KeyOf drops the namespace from the name of a cluster-scoped object.
func (c *Cluster) KeyOf(name kube.Name) (Key, error) {
	resource, err := c.resolve(name.Kind)
	key := Key{Group: name.Group, Kind: name.Kind.Kind, Name: name.Name}
	if resource.Namespaced {
		key.Namespace = name.Namespace
	}
	return key, err
}

func (c *Cluster) lookUp(name kube.Name) (*Object, error) {
	key, err := c.KeyOf(name)
	if err != nil {
		return nil, err
	}
	if object := c.Find(key); object != nil {
		return object, nil
	}
	return nil, apierrors.NewNotFound(c.resource(key), key.Name)
}

func (c Client) manager(operation string) manager {
	return manager{Name: c.Manager, Operation: operation, Time: c.Cluster.timestamp()}
}

func respond(object *Object, err error) (kube.Object, error) {
	if object == nil {
		return kube.Object{}, err
	}
	return object.answer(false), err
}

// Get implements [kube.Cluster].
func (c Client) Get(_ context.Context, name kube.Name) (kube.Object, error) {
	return respond(c.Cluster.lookUp(name))
}

func (c Client) decode(name kube.Name, body []byte) (Key, map[string]any, error) {
	key, err := c.Cluster.KeyOf(name)
	if err != nil {
		return Key{}, nil, err
	}
	tree, err := kube.Object{Raw: body}.Fields()
	if err != nil || tree == nil || key.Namespace == "" && c.Cluster.kinds[key.groupKind()].Namespaced {
		return Key{}, nil, apierrors.NewBadRequest("the body is not an object, or its namespace is missing")
	}
	return key, tree, nil
}

// Create implements [kube.Cluster].
func (c Client) Create(_ context.Context, name kube.Name, body []byte, dryRun bool) (kube.Object, error) {
	key, tree, err := c.decode(name, body)
	if err != nil {
		return kube.Object{}, err
	}
	if !dryRun {
		return respond(c.Insert(key, tree))
	}
	err = c.Cluster.admit(key, tree)
	if err == nil && c.Cluster.Find(key) != nil {
		err = apierrors.NewAlreadyExists(c.Cluster.resource(key), key.Name)
	}
	if err != nil {
		return kube.Object{}, err
	}
	return kube.Parse(body)
}

// Insert creates an object from a tree, which it keeps.
func (c Client) Insert(key Key, tree map[string]any) (*Object, error) {
	by := c.manager("Update")
	by.Fields, _ = written("", nil, tree)
	return c.Cluster.insert(c.Actor, key, tree, []manager{by})
}

// Apply implements [kube.Cluster].
func (c Client) Apply(_ context.Context, name kube.Name, body []byte) (kube.Object, error) {
	key, config, err := c.decode(name, body)
	if err != nil {
		return kube.Object{}, err
	}
	old := c.Cluster.Find(key)
	if old == nil && kube.TextAt(config, "metadata", "uid") != "" {
		return kube.Object{}, c.Cluster.conflict(key)
	}
	tree, managers := applied(old, c.manager("Apply"), config)
	if old == nil {
		return respond(c.Cluster.insert(c.Actor, key, tree, managers))
	}
	return respond(c.Cluster.replace(c.Actor, old, tree, managers))
}

// Patch implements [kube.Cluster].
func (c Client) Patch(_ context.Context, name kube.Name, patch kube.Patch) (kube.Object, error) {
	old, err := c.Cluster.lookUp(name)
	if err != nil {
		return kube.Object{}, err
	}
	tree, err := patched(Clone(old.Tree), patch)
	switch version := kube.TextAt(tree, "metadata", "resourceVersion"); {
	case err != nil:
		return kube.Object{}, err
	case version != "" && version != old.ResourceVersion:
		return kube.Object{}, c.Cluster.conflict(old.Key)
	case patch.Status:
		return respond(c.Cluster.replaceStatus(c.Actor, old, tree["status"]), nil)
	}
	return respond(c.Cluster.replace(c.Actor, old, tree, updated(old, c.manager("Update"), tree)))
}

// Edit changes a copy of the latest version of an object, and stores that.
func (c Client) Edit(object *Object, change func(tree map[string]any)) error {
	tree := Clone(object.Tree)
	change(tree)
	_, err := c.Cluster.replace(c.Actor, object, tree, updated(object, c.manager("Update"), tree))
	return err
}

// SetStatus replaces the status of the latest version of an object.
func (c Client) SetStatus(object *Object, status map[string]any) {
	c.Cluster.replaceStatus(c.Actor, object, status)
}

// Delete implements [kube.Cluster].
func (c Client) Delete(_ context.Context, name kube.Name, deletion kube.Deletion) (kube.Object, error) {
	old, err := c.Cluster.lookUp(name)
	if err != nil {
		return kube.Object{}, err
	}
	if deletion.UID != "" && deletion.UID != old.UID || deletion.ResourceVersion != 0 && deletion.ResourceVersion != old.Version() {
		return kube.Object{}, c.Cluster.conflict(old.Key)
	}
	policy := metav1.DeletePropagationBackground
	if deletion.Foreground {
		policy = metav1.DeletePropagationForeground
	}
	return respond(c.Remove(old, policy), nil)
}

// Remove deletes the latest version of an object. It gives nil if the object is gone, and not just terminating.
func (c Client) Remove(object *Object, policy metav1.DeletionPropagation) *Object {
	finalizer := ""
	switch policy {
	case metav1.DeletePropagationForeground:
		finalizer = metav1.FinalizerDeleteDependents
	case metav1.DeletePropagationOrphan:
		finalizer = metav1.FinalizerOrphanDependents
	case metav1.DeletePropagationBackground:
	}
	return c.Cluster.remove(c.Actor, object, finalizer)
}
