package charts

import (
	"encoding/json"
	"slices"

	"github.com/reckon-dev/reckon/internal/kube"
)

// Rendering is a chart's objects. The data of its Secrets, Draws, Keys and Checksums are secret, and nothing else in it is.
type Rendering struct {
	Chart Metadata
	// CRDs are the objects of the crds/ folders, which come before all others and are never deleted.
	CRDs []Object
	// Objects are in the order in which Helm applies them, with no wait between one and the next.
	Objects []Object
	// Hooks are in the order in which they run. One may have the name of an object, or of a hook of other events.
	Hooks []Hook
	// Draws are what the functions for random text gave, such as randAlphaNum, uuidv4 and genPrivateKey, in the order of their calls.
	Draws []string
	// Keys are the certificates with their private keys, and the password hashes, that the chart made.
	Keys []string
	// Checksums are the hashes that the chart took of texts with a secret value in them. Its objects may have them.
	Checksums []string
}

// Metadata is the part of Chart.yaml that tells charts apart.
type Metadata struct {
	Name       string
	Version    string
	AppVersion string
}

// Object is one rendered manifest.
type Object struct {
	// Name has the namespace that the manifest gives, which is often none.
	kube.Name
	// Template is the chart's file that gave it.
	Template string
	Manifest json.RawMessage
	// Keep is Helm's resource-policy: keep.
	Keep bool
	// Generated marks a Secret with a value that the chart made up, now or in a render whose Secret it looked up.
	Generated bool
	// DrawnKeys are those of a Secret whose values follow from the render's Draws, in whatever way.
	DrawnKeys []string
}

// Hook is an object that is made when something happens to a release, and is no part of it.
type Hook struct {
	Object
	Events []Event
	Weight int
	// Delete has at least one policy, unless the hook is a CRD, which is never deleted.
	Delete []DeletePolicy
}

// Event is when a hook runs.
type Event string

// Some of the events, as the annotation helm.sh/hook names them.
const (
	PreInstall  Event = "pre-install"
	PostInstall Event = "post-install"
	PreUpgrade  Event = "pre-upgrade"
	PostUpgrade Event = "post-upgrade"
	PreRollback Event = "pre-rollback"
	PreDelete   Event = "pre-delete"
	Test        Event = "test"
)

// DeletePolicy is when a hook's object is deleted.
type DeletePolicy string

// The policies, as the annotation helm.sh/hook-delete-policy names them.
const (
	BeforeCreation DeletePolicy = "before-hook-creation"
	// OnSuccess deletes a hook that succeeded, once the last hook of the event has too or one has failed.
	OnSuccess DeletePolicy = "hook-succeeded"
	OnFailure DeletePolicy = "hook-failed"
)

// HooksOf gives the hooks of one event, in the order in which they run.
func (r Rendering) HooksOf(event Event) []Hook {
	return slices.DeleteFunc(slices.Clone(r.Hooks), func(hook Hook) bool { return !slices.Contains(hook.Events, event) })
}

// All gives the CRDs, the objects and the hooks' objects, in that order.
func (r Rendering) All() []Object {
	all := slices.Concat(r.CRDs, r.Objects)
	for _, hook := range r.Hooks {
		all = append(all, hook.Object)
	}
	return all
}
