package events

import "encoding/json"

// Verb is the kind of effect that a command has.
type Verb string

const (
	// VerbApply creates or updates an object. A Job is created suspended, with a finalizer and no TTL.
	VerbApply Verb = "apply"
	// VerbDelete deletes an object that is the incarnation's own.
	VerbDelete Verb = "delete"
	// VerbStart lets the Job with the command's UID run.
	VerbStart Verb = "start"
	// VerbStop makes a Job end, if none of its work has begun or someone has deleted it. Otherwise the outcome is Unchanged.
	VerbStop Verb = "stop"
	// VerbUnblock deletes the command's pod, if it still blocks a StatefulSet's roll. Otherwise the outcome is Unchanged.
	VerbUnblock Verb = "unblock"
	// VerbRelease takes the finalizer off a Job whose outcome is recorded.
	VerbRelease Verb = "release"
	// VerbCall calls a handler.
	VerbCall Verb = "call"
)

// Command is one effect. It is recorded before it is tried, and trying it many
// times has the effect of once.
type Command struct {
	Number int64  `json:"number"`
	ID     string `json:"id"`
	Verb   Verb   `json:"verb"`
	// Run is zero for a command outside any run, such as a drift correction.
	Run  int    `json:"run,omitempty"`
	Step string `json:"step,omitempty"`

	Object Ref `json:"object,omitzero"`
	// Version is the API version to try first.
	Version string `json:"version,omitempty"`
	// UID is that of the object as last known, or empty if none is known to exist.
	// An object with this UID is the incarnation's own even if it has lost its stamp.
	UID string `json:"uid,omitempty"`
	// Cluster is the identity that a remote target must have.
	Cluster string `json:"cluster,omitempty"`
	// As is the user to impersonate.
	As string `json:"as,omitempty"`

	Desired *Desired `json:"desired,omitempty"`
	// Adopt lets an apply take over this one object, which is in its way.
	Adopt *Holder `json:"adopt,omitempty"`
	// MovedFrom is the object's entry in the inventory under another API group.
	MovedFrom *Ref `json:"movedFrom,omitempty"`
	// KeepIfOrphaned makes a delete keep an object that has its stamp but has lost its owner reference.
	KeepIfOrphaned bool `json:"keepIfOrphaned,omitempty"`

	Protection

	Pod  *Pod  `json:"pod,omitempty"`
	Call *Call `json:"call,omitempty"`
}

// Desired is what an apply sends, and how the object is to be treated afterwards.
type Desired struct {
	// Resource is the workflow's id for the object, and empty for a step's Job.
	Resource string          `json:"resource,omitempty"`
	Manifest json.RawMessage `json:"manifest"`
	// Secrets are the keys of a Secret whose values only the executor may know.
	Secrets []SecretField `json:"secrets,omitempty"`
	// Base hashes what the resource rendered to before a step's overlay.
	Base string `json:"base,omitempty"`
	// Owned asks for an owner reference to the instance.
	Owned  bool `json:"owned,omitempty"`
	Retain bool `json:"retain,omitempty"`
	// Confirm marks an object that holds data although its kind does not say so.
	Confirm bool `json:"confirm,omitempty"`
	// Ignore lists the paths that others own once the object exists. "*" is every element of a list or map.
	Ignore [][]string `json:"ignore,omitempty"`
	// Unignored lists the paths that are usually ignored, and are sent because a step's overlay sets them.
	Unignored [][]string `json:"borrowed,omitempty"`
	// Replace allows deleting the object when an immutable field changes.
	Replace     bool `json:"replace,omitempty"`
	ReportDrift bool `json:"reportDrift,omitempty"`
	// After lists the resources that must outlast this one.
	After []string `json:"after,omitempty"`
}

// SecretField is one key of a Secret. Its value is its parts, joined.
type SecretField struct {
	Key   string       `json:"key"`
	Parts []SecretPart `json:"parts"`
}

// SecretPart is plain text, a key of another Secret in the same namespace, or a random value.
type SecretPart struct {
	Text   string `json:"text,omitempty"`
	Secret string `json:"secret,omitempty"`
	Key    string `json:"key,omitempty"`
	// Random is a length. A random part is always the whole value.
	Random int `json:"random,omitempty"`
}

// Call asks a handler to do something, or to undo it.
type Call struct {
	Handler string `json:"handler"`
	// Key is the same each time that this call is made.
	Key   string          `json:"key"`
	Input json.RawMessage `json:"input,omitempty"`
	// Slot names the step and item, so that a later call can replace this one.
	Slot string `json:"slot"`
	// Undo is the handler that reverses this call.
	Undo string `json:"undo,omitempty"`
	// Repeated marks a call that an earlier command may already have made.
	Repeated bool `json:"repeated,omitempty"`
	// Undoing marks the reversal itself. Result is then what the call
	// returned, or empty if that was never learned.
	Undoing bool            `json:"undoing,omitempty"`
	Result  json.RawMessage `json:"result,omitempty"`
}

// Occupant is an object that already has the name which a command wants.
type Holder struct {
	UID string `json:"uid"`
	// Instance and Incarnation come from its stamp, and are empty if it has none of its own.
	Instance    Key    `json:"instance,omitempty"`
	Incarnation string `json:"incarnation,omitempty"`
	CommandID   string `json:"commandId,omitempty"`
	// Controller and ControllerUID come from its controlling owner reference.
	Controller    string `json:"controller,omitempty"`
	ControllerUID string `json:"controllerUid,omitempty"`
	// Free means that no live owner claims it.
	Free bool `json:"free,omitempty"`
}

// Sources lists the parts that copy from a Secret other than the one being made.
func (d *Desired) Sources(ownName string) []SecretPart {
	var sources []SecretPart
	for _, field := range d.Secrets {
		for _, part := range field.Parts {
			if part.Secret != "" && part.Secret != ownName {
				sources = append(sources, part)
			}
		}
	}
	return sources
}

// Source is NAME/KEY of the value that a part copies.
func (p SecretPart) Source() string { return p.Secret + "/" + p.Key }
