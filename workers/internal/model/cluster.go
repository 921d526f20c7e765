package model

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/reckon-dev/reckon/internal/kube"
)

// Change is one write that took effect. Before is nil for a create, and After for a removal.
type Change struct {
	// Actor names the client that made it.
	Actor         string
	Version       uint64
	Before, After *Object
}

// Object is the changed object's latest state.
func (c Change) Object() *Object { return cmp.Or(c.After, c.Before) }

// Cluster is an API server with its storage and its controllers.
type Cluster struct {
	Now func() time.Time
	// Changed is told of every change, after it is made. It may be nil.
	Changed func(Change)
	// Workloads decides how what runs in the cluster turns out. If it is nil, everything succeeds.
	Workloads Workloads
	// RunsPods gives Deployments, StatefulSets and the like their pods. Without it they have only a status.
	RunsPods bool

	kinds   map[groupKind]served
	objects []*Object // in the order of their keys
	version uint64
	uids    uint64

	// changes are those after floor. A watch from an earlier version is refused.
	changes []Change
	floor   uint64
	// restarts counts the times that every watch was broken.
	restarts int
	// remainders are those of paged lists, by their continue tokens.
	remainders map[string]remainder

	chores      []Chore
	choresStale bool
}

// firstVersion leaves room below for versions that no object has.
const firstVersion = 100

// NewCluster returns a cluster with the built-in kinds and two namespaces. Clusters
// with different numbers have no UID in common.
func NewCluster(number uint16, now func() time.Time) *Cluster {
	c := &Cluster{Now: now, kinds: builtInKinds(), version: firstVersion, floor: firstVersion, uids: uint64(number) << 32}
	for _, name := range []string{"default", "kube-system"} {
		_, _ = c.insert("", Key{Kind: "Namespace", Name: name}, map[string]any{}, nil) // Nothing can refuse these.
	}
	return c
}

// Serve adds a kind that has no CRD here. It reports false if the kind is served already.
func (c *Cluster) Serve(kind kube.Kind, namespaced bool) bool {
	_, known := c.kinds[groupKind{kind.Group, kind.Kind}]
	if !known {
		c.setKind(served{Resource: resourceOf(kind, namespaced)})
	}
	return !known
}

// Define serves the kind of a CRD, without storing the CRD.
func (c *Cluster) Define(crd map[string]any) { c.setKind(definedKind(crd)) }

// ServeLike serves the kinds that another cluster does.
func (c *Cluster) ServeLike(other *Cluster) { c.kinds = other.kinds }

// Schema gives a custom kind's OpenAPI schema, or nil.
func (c *Cluster) Schema(kind kube.Kind) map[string]any {
	return c.kinds[groupKind{kind.Group, kind.Kind}].schema
}

// setKind copies the map, which snapshots share.
func (c *Cluster) setKind(kind served) {
	c.kinds = maps.Clone(c.kinds)
	c.kinds[groupKind{kind.Group, kind.Kind.Kind}] = kind
}

// Objects gives every object, in a fixed order. The caller must not change the slice.
func (c *Cluster) Objects() []*Object { return c.objects }

// Find gives the object at a key, or nil.
func (c *Cluster) Find(key Key) *Object {
	if i, found := c.search(key); found {
		return c.objects[i]
	}
	return nil
}

// FindUID gives the object with a UID, or nil.
func (c *Cluster) FindUID(uid string) *Object {
	for _, object := range c.objects {
		if object.UID == uid {
			return object
		}
	}
	return nil
}

func (c *Cluster) search(key Key) (int, bool) {
	return slices.BinarySearchFunc(c.objects, key, func(object *Object, key Key) int {
		if order := strings.Compare(object.Key.Kind, key.Kind); order != 0 {
			return order
		}
		return cmp.Or(strings.Compare(object.Key.Group, key.Group), strings.Compare(object.Key.Namespace, key.Namespace), strings.Compare(object.Key.Name, key.Name))
	})
}

// Snapshot is a backup of etcd.
type Snapshot struct {
	kinds   map[groupKind]served
	objects []*Object
	version uint64
	uids    uint64
}

// Snapshot costs next to nothing, since objects never change.
func (c *Cluster) Snapshot() Snapshot { return Snapshot{c.kinds, c.objects, c.version, c.uids} }

// Restore goes back to a snapshot, resource versions included, and breaks every watch.
func (c *Cluster) Restore(snapshot Snapshot) {
	c.kinds, c.objects, c.version, c.uids = snapshot.kinds, snapshot.objects, snapshot.version, max(c.uids, snapshot.uids)
	c.choresStale = true
	c.ExpireWatches()
}

// ExpireWatches breaks every watch and forgets past changes, as a restart of the API server does.
func (c *Cluster) ExpireWatches() {
	c.changes, c.remainders, c.floor = nil, nil, c.version
	c.restarts++
}

// commit makes one change. A nil tree removes the object.
func (c *Cluster) commit(actor string, key Key, tree map[string]any, managers []manager) *Object {
	c.version++
	change := Change{Actor: actor, Version: c.version}
	objects := append(make([]*Object, 0, len(c.objects)+1), c.objects...)
	i, exists := c.search(key)
	if exists {
		change.Before = objects[i]
		objects = slices.Delete(objects, i, i+1)
	}
	if tree != nil {
		Set(tree, formatVersion(c.version), "metadata", "resourceVersion")
		change.After = &Object{Key: key, Tree: tree, Metadata: metadataOf(tree), managers: managers}
		objects = slices.Insert(objects, i, change.After)
		if key.groupKind() == crdKind {
			c.setKind(definedKind(tree))
		}
	}
	c.objects, c.changes, c.choresStale = objects, append(c.changes, change), true
	if c.Changed != nil {
		c.Changed(change)
	}
	return change.After
}

func (c *Cluster) timestamp() string { return c.Now().UTC().Format(time.RFC3339) }

// admit is what a create must pass before its name is looked up.
func (c *Cluster) admit(key Key, tree map[string]any) error {
	if key.Namespace != "" {
		switch namespace := c.Find(Key{Kind: "Namespace", Name: key.Namespace}); {
		case namespace == nil:
			return apierrors.NewNotFound(schema.GroupResource{Resource: "namespaces"}, key.Namespace)
		case namespace.Terminating():
			refusal := apierrors.NewForbidden(c.resource(key), key.Name, errors.New("its namespace is being terminated"))
			refusal.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: "NamespaceTerminating", Field: "metadata.namespace"}}
			return refusal
		}
	}
	return validate(key, tree)
}

func (c *Cluster) insert(actor string, key Key, tree map[string]any, managers []manager) (*Object, error) {
	if err := c.admit(key, tree); err != nil {
		return nil, err
	}
	if c.Find(key) != nil {
		return nil, apierrors.NewAlreadyExists(c.resource(key), key.Name)
	}
	c.uids++
	delete(tree, "status")
	c.Default(key, tree)
	metadata := kube.MapAt(tree, "metadata")
	delete(metadata, "deletionTimestamp")
	delete(metadata, "generation")
	metadata["uid"] = fmt.Sprintf("00000000-0000-4000-8000-%012x", c.uids)
	metadata["creationTimestamp"] = c.timestamp()
	switch kind := key.groupKind(); {
	case kind == crdKind:
		tree["status"] = map[string]any{"conditions": []any{condition("Established", "True", "InitialNamesAccepted")}}
	case kind == namespaceKind:
		tree["status"] = map[string]any{"phase": "Active"}
	case kind == claimKind, kind == podKind:
		tree["status"] = map[string]any{"phase": "Pending"}
	case kind == serviceKind && kube.TextAt(tree, "spec", "clusterIP") == "":
		Set(tree, fmt.Sprintf("10.0.%d.%d", c.uids>>8&0xff, c.uids&0xff), "spec", "clusterIP")
	}
	if key.groupKind().countsGenerations() {
		metadata["generation"] = int64(1)
	}
	return c.commit(actor, key, tree, managers), nil
}

// Default gives a tree its name and its defaults, as every write does.
func (c *Cluster) Default(key Key, tree map[string]any) {
	kind := c.kinds[key.groupKind()]
	tree["apiVersion"], tree["kind"] = kind.APIVersion(), key.Kind
	Set(tree, key.Name, "metadata", "name")
	metadata := kube.MapAt(tree, "metadata")
	delete(metadata, "namespace")
	if key.Namespace != "" {
		metadata["namespace"] = key.Namespace
	}
	delete(metadata, "managedFields")
	for _, name := range []string{"labels", "annotations", "finalizers", "ownerReferences"} {
		if len(kube.MapAt(metadata, name))+len(kube.ListAt(metadata, name)) == 0 {
			delete(metadata, name)
		}
	}
	applyDefaults(tree, kind.schema)
	switch kind := key.groupKind(); {
	case kind == secretKind:
		for name, value := range kube.MapAt(tree, "stringData") {
			Set(tree, base64.StdEncoding.EncodeToString([]byte(kube.TextAt(value))), "data", name)
		}
		delete(tree, "stringData")
	case kind.replicated() && kind.kind != "DaemonSet" && kube.ValueAt(tree, "spec", "replicas") == nil:
		Set(tree, int64(1), "spec", "replicas")
	}
}

// replace stores a new state of an object, other than its status. It
// gives the object as the answer shows it, even if the write let it go.
func (c *Cluster) replace(actor string, old *Object, tree map[string]any, managers []manager) (*Object, error) {
	key, metadata := old.Key, kube.MapAt(tree, "metadata")
	if version := kube.TextAt(metadata, "resourceVersion"); version != "" && version != old.ResourceVersion {
		return nil, c.conflict(key)
	}
	if uid := kube.TextAt(metadata, "uid"); uid != "" && uid != old.UID {
		return nil, invalid(key, field.Invalid(field.NewPath("metadata", "uid"), uid, "field is immutable"))
	}
	c.Default(key, tree)
	metadata = kube.MapAt(tree, "metadata")
	for _, name := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp"} {
		carryOver(metadata, kube.MapAt(old.Tree, "metadata"), name)
	}
	carryOver(tree, old.Tree, "status")
	if err := cmp.Or(validate(key, tree), validateChange(old, tree)); err != nil {
		return nil, err
	}
	if Equal(tree, old.Tree) {
		// A change of ownership alone is kept, but unlike on a real server it takes no new version.
		i, _ := c.search(key)
		c.objects = slices.Clone(c.objects)
		c.objects[i] = &Object{Key: key, Tree: old.Tree, Metadata: old.Metadata, managers: managers, raw: old.raw}
		return c.objects[i], nil
	}
	if old.Generation > 0 && !sameSpec(tree, old.Tree) {
		metadata["generation"] = old.Generation + 1
	}
	if old.Terminating() && len(kube.ListAt(metadata, "finalizers")) == 0 && key.groupKind() != namespaceKind {
		c.commit(actor, key, nil, nil)
		return &Object{Key: key, Tree: tree, Metadata: metadataOf(tree)}, nil
	}
	return c.commit(actor, key, tree, managers), nil
}

func (c *Cluster) replaceStatus(actor string, old *Object, status any) *Object {
	if Equal(status, old.Tree["status"]) {
		return old
	}
	tree := maps.Clone(old.Tree)
	tree["metadata"] = maps.Clone(kube.MapAt(old.Tree, "metadata"))
	tree["status"] = status
	if status == nil {
		delete(tree, "status")
	}
	return c.commit(actor, old.Key, tree, old.managers)
}

// remove deletes an object, or marks it terminating. The finalizer, if any, stands for a propagation policy.
func (c *Cluster) remove(actor string, old *Object, finalizer string) *Object {
	finalizers := slices.DeleteFunc(slices.Clone(kube.ListAt(old.Tree, "metadata", "finalizers")), func(name any) bool {
		return name != finalizer && (name == metav1.FinalizerDeleteDependents || name == metav1.FinalizerOrphanDependents)
	})
	if finalizer != "" && !old.HasFinalizer(finalizer) {
		finalizers = append(finalizers, finalizer)
	}
	isNamespace := old.Key.groupKind() == namespaceKind
	if len(finalizers) == 0 && !isNamespace {
		return c.commit(actor, old.Key, nil, nil)
	}
	tree := Clone(old.Tree)
	metadata := kube.MapAt(tree, "metadata")
	delete(metadata, "finalizers")
	if len(finalizers) > 0 {
		metadata["finalizers"] = finalizers
	}
	if !old.Terminating() {
		metadata["deletionTimestamp"] = c.timestamp()
		if old.Generation > 0 {
			metadata["generation"] = old.Generation + 1
		}
	}
	if isNamespace {
		Set(tree, "Terminating", "status", "phase")
	}
	if Equal(tree, old.Tree) {
		return old
	}
	return c.commit(actor, old.Key, tree, old.managers)
}

func carryOver(to, from map[string]any, name string) {
	delete(to, name)
	if from[name] != nil {
		to[name] = from[name]
	}
}

func sameSpec(a, b map[string]any) bool {
	for name, value := range a {
		if name != "metadata" && !Equal(value, b[name]) {
			return false
		}
	}
	return len(a) == len(b)
}

func (c *Cluster) resource(key Key) schema.GroupResource {
	return schema.GroupResource{Group: key.Group, Resource: c.kinds[key.groupKind()].Plural}
}

func (c *Cluster) conflict(key Key) error {
	return apierrors.NewConflict(c.resource(key), key.Name, errors.New("a precondition does not hold"))
}

func condition(name, status, reason string) map[string]any {
	return map[string]any{"type": name, "status": status, "reason": reason}
}
