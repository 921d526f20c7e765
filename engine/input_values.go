package engine

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// The keys of [events.InputsChanged.Versions].
const (
	VersionOfSelf     = "self"
	VersionOfWorkflow = "workflow"
)

// specDigest is kept beside what is read of an attached object whose generation is read.
const specDigest = "reckon.dev/spec"

// ReadOfSelf cuts an instance, as [Readable] gives it, down to what is recorded of it as an input.
func ReadOfSelf(self map[string]any, revision *workflow.Revision, reads document.Paths) json.RawMessage {
	read := withSpec(revision, reads).Project(asInput(self, revision, reads))
	if revision.Attached && readsGeneration(reads) {
		read[specDigest] = events.Digest(self["spec"])
	}
	data, _ := kube.Marshal(read) // It came from JSON.
	return data
}

func selfPaths(revision *workflow.Revision) document.Paths {
	return withSpec(revision, revision.InputReads("self"))
}

// withSpec adds the spec of a defined kind, which is an input whether it is read or not.
func withSpec(revision *workflow.Revision, reads document.Paths) document.Paths {
	if revision.Attached {
		return reads
	}
	return append(document.Paths{{"spec"}}, reads...)
}

// asInput leaves out what Reckon's own writes change, unless an expression names it outright.
func asInput(self map[string]any, revision *workflow.Revision, reads document.Paths) map[string]any {
	self = maps.Clone(self)
	if !revision.Attached {
		delete(self, "status")
	}
	if metadata, ok := self["metadata"].(map[string]any); ok && !readsGeneration(reads) {
		metadata = maps.Clone(metadata)
		delete(metadata, "generation")
		self["metadata"] = metadata
	}
	return self
}

func readsGeneration(reads document.Paths) bool {
	return slices.ContainsFunc(reads, func(path document.Path) bool {
		return slices.Equal(path, document.Path{"metadata", "generation"})
	})
}

// Readable strips an object, in place, of bookkeeping that changes when nothing
// of meaning has. Labels and annotations are always there, so that `in` works on them.
func Readable(object map[string]any) map[string]any {
	metadata, _ := object["metadata"].(map[string]any)
	if metadata == nil {
		return object
	}
	for _, field := range []string{"managedFields", "resourceVersion", "finalizers", "deletionGracePeriodSeconds", "deletionTimestamp"} {
		delete(metadata, field)
	}
	for _, field := range []string{"labels", "annotations"} {
		values, _ := metadata[field].(map[string]any)
		if values == nil {
			values = map[string]any{}
		}
		maps.DeleteFunc(values, func(name string, _ any) bool { return IsBookkeeping(name) })
		metadata[field] = values
	}
	return object
}

// IsBookkeeping reports whether a label or an annotation is Reckon's own or kubectl's, and so no input.
func IsBookkeeping(name string) bool {
	domain, _, _ := strings.Cut(name, "/")
	return domain == "reckon.dev" || domain == "hold.reckon.dev" || strings.HasPrefix(name, events.RequestPrefix) || name == "kubectl.kubernetes.io/last-applied-configuration"
}

// SameInputs compares only the values that are read. Comparing the JSON would not do, since it may differ in empty maps alone.
func SameInputs(revision *workflow.Revision, a, b events.Inputs) bool {
	if a.Hash == b.Hash {
		return true
	}
	if a.Revision != b.Revision || !reflect.DeepEqual(a.Targets, b.Targets) || !sameSelf(revision, decode(a.Self), decode(b.Self)) {
		return false
	}
	return !slices.ContainsFunc(revision.Uses, func(use *workflow.Use) bool {
		return !revision.OnlyWaitsOn(use.ID) && !sameReads(revision.InputReads(use.ID), decode(a.Uses[use.ID]), decode(b.Uses[use.ID]))
	})
}

// sameSelf overlooks a generation that rose with no change of spec, as a Deployment's does with each request.
func sameSelf(revision *workflow.Revision, a, b any) bool {
	x, _ := a.(map[string]any)
	y, _ := b.(map[string]any)
	if digest := x[specDigest]; digest != nil && digest == y[specDigest] {
		for _, self := range []map[string]any{x, y} {
			metadata, _ := self["metadata"].(map[string]any)
			delete(metadata, "generation")
		}
	}
	return sameReads(selfPaths(revision), a, b)
}

func sameReads(paths document.Paths, a, b any) bool {
	if list, ok := a.([]any); ok {
		other, _ := b.([]any)
		return slices.EqualFunc(list, other, func(x, y any) bool { return sameReads(paths, x, y) })
	}
	return (a == nil) == (b == nil) && !slices.ContainsFunc(paths, func(path document.Path) bool {
		x, hasX := path.Get(a)
		y, hasY := path.Get(b)
		return hasX != hasY || !reflect.DeepEqual(x, y)
	})
}

// Unseen reports whether an instance has been edited or deleted in a way that
// its history has yet to record. The revision is that of the newest inputs.
func Unseen(state *State, revision *workflow.Revision, object kube.Object) bool {
	switch {
	case state.Deletion != nil || !object.Exists():
		return false
	case object.Terminating():
		return true
	case state.Desired == nil || revision == nil || state.Awaited.Reason != "" || object.Version() <= state.Versions[VersionOfSelf]:
		return false
	}
	self, err := object.Fields()
	if err != nil {
		return false
	}
	if !revision.Attached && self["spec"] == nil {
		self["spec"] = map[string]any{}
	}
	recorded, _ := decode(state.Desired.Self).(map[string]any)
	self["apiVersion"] = revision.Kind.APIVersion()
	revision.Conform(self)
	// A worker has taken in this spec, and may have given it fields that only an earlier revision has.
	if observed, _ := (document.Path{"status", "observedGeneration"}).Get(self); !revision.Attached && observed == object.Generation {
		self["spec"] = recorded["spec"]
	}
	return !sameReads(selfPaths(revision), recorded, asInput(Readable(self), revision, revision.InputReads("self")))
}
