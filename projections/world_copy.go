package projections

import (
	"bytes"
	"cmp"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/internal/packed"
)

// Copy is an object at one version. With no Object, it marks that the object left at that version.
type Copy struct {
	Role    events.Role
	Ref     events.Ref
	UID     string
	Version uint64
	// Instance is the key of the instance that it is or belongs to.
	Instance events.Key
	Object   json.RawMessage
	Trace    string
	// InForeground means that this version of an instance, or an earlier one, was being deleted in the foreground.
	// The garbage collector takes that finalizer off within milliseconds.
	InForeground bool

	// packed stands in for Object from [World.Pack] until the copy is next handed out.
	packed *packed.Bytes
	// echo is set if the copy came from a response, and the bridge has reported the same version. It is that report.
	echo *Copy
	// serial tells it from every other copy that the world has had. Packing keeps it.
	serial uint64
	epoch  int64
	// observedVersion is that of the newest observation, which decides observed.
	observedVersion uint64
	// observed is false while the object is known only from a response. The bridge would then not report its deletion.
	observed bool
	// fromResponse means that the copy came from a response, and no observation has matched it yet.
	fromResponse bool
	// expiring marks a tombstone or a response that the next call of Expire forgets.
	expiring bool
}

func (c *Copy) exists() bool { return c != nil && (c.Object != nil || c.packed != nil) }

// present gives the copy with its Object, or nil if there is none.
func (c *Copy) present() *Copy {
	if !c.exists() {
		return nil
	}
	if c.packed != nil {
		c.Object, c.packed = c.packed.Unpack(), nil
	}
	return c
}

// replaces reports whether an observation takes a copy's place. After a restore one version can have two
// contents, so a response with an echo gives way when that version is observed again, as it is at a resync.
func (c *Copy) replaces(cached *Copy) bool {
	return c.supersedes(cached) || cached.fromResponse && cached.expiring || cached.echo != nil && c.repeats(cached)
}

func (c *Copy) supersedes(other *Copy) bool {
	switch {
	case c.epoch != other.epoch:
		return c.epoch > other.epoch
	case c.Version != other.Version:
		return c.Version > other.Version
	}
	return !c.exists() && c.UID == other.UID
}

// noteForeground sets InForeground of a copy that takes the place of another, which may be nil.
func (c *Copy) noteForeground(old *Copy) {
	if c.Role != events.RoleInstance {
		return
	}
	c.InForeground = old != nil && old.InForeground && old.UID == c.UID && old.epoch == c.epoch && old.Version <= c.Version
	if !c.InForeground && bytes.Contains(c.Object, []byte(metav1.FinalizerDeleteDependents)) {
		object, _ := kube.Parse(c.Object) // What is not an object has no finalizer.
		c.InForeground = object.Terminating() && object.HasFinalizer(metav1.FinalizerDeleteDependents)
	}
}

func (c *Copy) repeats(other *Copy) bool {
	return c.exists() && other.exists() && c.epoch == other.epoch && c.UID == other.UID && c.Version == other.Version
}

func comparePlaces(a, b *Copy) int {
	if a.Role != b.Role {
		return cmp.Compare(a.Role, b.Role)
	}
	return a.Ref.Compare(b.Ref)
}

// Change is a difference in the world. Before or After is nil where there is no object.
type Change struct{ Before, After *Copy }

// Either returns the newer side that exists.
func (c Change) Either() *Copy {
	if c.After != nil {
		return c.After
	}
	return c.Before
}
