package model

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-dev/reckon/internal/kube"
)

// The actors that a cluster brings along.
const (
	GarbageCollector    = "garbage collector"
	NamespaceController = "namespace controller"
	WorkloadController  = "controller"
)

// Chore is one write that a controller of the cluster is about to make. It
// must be done before anything else changes the cluster, or not at all.
type Chore func()

// Chores gives what the cluster's controllers have left to do.
func (c *Cluster) Chores() []Chore {
	if !c.choresStale {
		return c.chores
	}
	c.chores, c.choresStale = c.chores[:0], false
	for _, object := range c.objects {
		if do := c.collect(object); do != nil {
			c.chores = append(c.chores, do)
		}
		if do := c.emptyNamespace(object); do != nil {
			c.chores = append(c.chores, do)
		}
		if do := c.runWorkload(object); do != nil {
			c.chores = append(c.chores, do)
		}
	}
	return c.chores
}

// Reconsider makes the next call to Chores ask [Workloads] again.
func (c *Cluster) Reconsider() { c.choresStale = true }

func (c *Cluster) collect(object *Object) func() {
	collector := Client{c, GarbageCollector, "kube-controller-manager"}
	drop := func(list string, unwanted func(item any) bool) func() {
		return func() {
			// Taking an item out of these lists is always valid.
			_ = collector.Edit(object, func(tree map[string]any) {
				Set(tree, slices.DeleteFunc(kube.ListAt(tree, "metadata", list), unwanted), "metadata", list)
			})
		}
	}
	if object.Terminating() {
		for _, finalizer := range []string{metav1.FinalizerOrphanDependents, metav1.FinalizerDeleteDependents} {
			if object.HasFinalizer(finalizer) && !c.hasDependents(object, finalizer == metav1.FinalizerDeleteDependents) {
				return drop("finalizers", func(name any) bool { return name == finalizer })
			}
		}
	}
	var lost []string
	solid, awaited := false, false
	for _, reference := range object.OwnerReferences {
		uid := string(reference.UID)
		switch owner := c.FindUID(uid); {
		case owner == nil, owner.Namespace != "" && owner.Namespace != object.Namespace:
			lost = append(lost, uid)
		case owner.Terminating() && owner.HasFinalizer(metav1.FinalizerOrphanDependents):
			return drop("ownerReferences", func(item any) bool { return kube.TextAt(item, "uid") == uid })
		case owner.Terminating() && owner.HasFinalizer(metav1.FinalizerDeleteDependents):
			lost, awaited = append(lost, uid), true
		default:
			solid = true
		}
	}
	switch {
	case len(lost) == 0, object.Terminating():
		return nil
	case solid:
		return drop("ownerReferences", func(item any) bool { return slices.Contains(lost, kube.TextAt(item, "uid")) })
	case awaited && c.hasDependents(object, false):
		return func() { collector.Remove(object, metav1.DeletePropagationForeground) }
	}
	return func() { collector.Remove(object, metav1.DeletePropagationBackground) }
}

func (c *Cluster) hasDependents(owner *Object, blockingOnly bool) bool {
	return slices.ContainsFunc(c.objects, func(object *Object) bool {
		return slices.ContainsFunc(object.OwnerReferences, func(reference metav1.OwnerReference) bool {
			return string(reference.UID) == owner.UID && (!blockingOnly || reference.BlockOwnerDeletion != nil && *reference.BlockOwnerDeletion)
		})
	})
}

func (c *Cluster) emptyNamespace(object *Object) func() {
	if object.Key.groupKind() == namespaceKind {
		if !object.Terminating() || len(object.Finalizers) > 0 || slices.ContainsFunc(c.objects, func(o *Object) bool { return o.Namespace == object.Name }) {
			return nil
		}
		return func() { c.commit(NamespaceController, object.Key, nil, nil) }
	}
	if object.Namespace == "" || object.Terminating() {
		return nil
	}
	if namespace := c.Find(Key{Kind: "Namespace", Name: object.Namespace}); namespace != nil && namespace.Terminating() {
		return func() { c.remove(NamespaceController, object, "") }
	}
	return nil
}
