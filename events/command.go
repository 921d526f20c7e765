package events

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"time"
)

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
	// VerbRender renders a chart and saves the result in the cluster. If that render is saved already, it only reads it.
	VerbRender Verb = "render"
	// VerbInstallCRDs creates or updates the CRDs of a render's crds/ folders, and waits until they are served.
	VerbInstallCRDs Verb = "install"
	// VerbDiscard deletes an incarnation's saved renders.
	VerbDiscard Verb = "discard"
	// VerbHide puts Helm's records of a release out of its sight, unless Helm has changed the release since it was read.
	VerbHide Verb = "hide"
	// VerbPurge deletes the records that an incarnation has hidden.
	VerbPurge Verb = "purge"
	// VerbHandBack gives a render's objects to Helm, with a record of their release.
	VerbHandBack Verb = "return"
	// VerbHTTP sends an HTTP request.
	VerbHTTP Verb = "http"
	// VerbQuery reads the pods of some workloads.
	VerbQuery Verb = "query"
	// VerbExec runs a command line in a pod.
	VerbExec Verb = "exec"
	// VerbEvict takes the restart of a pod one stage further.
	VerbEvict Verb = "evict"
)

// Traits are all that code outside a verb's own files may ask about it.
type Traits struct {
	// Applies means that it sends the command's Desired, and may create the object.
	Applies bool
	// Deletes means that it deletes the object.
	Deletes bool
	// Releases means that it only takes Reckon's finalizer off the object.
	Releases bool
	// DeletesPods means that it may delete pods that the object owns.
	DeletesPods bool
	// MayBeInvalid means that it changes the object's spec, so a refusal by the API server is final.
	MayBeInvalid bool
	// Replies means that it is about no object of the inventory, so no stamp fences it. Its result goes to its step.
	Replies bool
	// CallsOut means that a try waits for a server that is no part of Kubernetes or Reckon.
	CallsOut bool
	// LeastPause is the shortest time between two tries, if there is one.
	LeastPause time.Duration
	// Reads means that it has no effect. What it returns is for its step's expressions, and is not the step's result.
	Reads bool
	// AtMostOnce means that it is not safe to repeat. Once it is in doubt, only the process that has started it may finish it.
	AtMostOnce bool
	// Evicts means that it may evict one pod of a workload.
	Evicts bool

	// ForRelease means that it replies to a chart's release and not to its step, and is carried out in that release's target.
	ForRelease bool
	// Renders means that it renders a chart, which changes nothing that a user would see.
	Renders bool
	// actsOn is [Command.ActsOn] for a verb that replies.
	actsOn func(Command) (sort, name string)
}

var verbs = map[Verb]Traits{
	VerbApply:   {Applies: true, MayBeInvalid: true},
	VerbDelete:  {Deletes: true},
	VerbStart:   {MayBeInvalid: true},
	VerbStop:    {DeletesPods: true},
	VerbUnblock: {DeletesPods: true},
	VerbRelease: {Releases: true},
	VerbCall:    {Replies: true, CallsOut: true, actsOn: handlerOf},

	VerbRender:      {Replies: true, ForRelease: true, Renders: true, actsOn: chartOf},
	VerbInstallCRDs: {Replies: true, ForRelease: true, MayBeInvalid: true, actsOn: crdsOf},
	VerbDiscard:     {Replies: true, ForRelease: true, actsOn: unusedRendersOf},
	VerbHide:        {Replies: true, ForRelease: true, actsOn: helmReleaseOf},
	VerbPurge:       {Replies: true, ForRelease: true, actsOn: helmReleaseOf},
	VerbHandBack:    {Replies: true, ForRelease: true, actsOn: helmReleaseOf},
	VerbHTTP:        {Replies: true, CallsOut: true, LeastPause: 500 * time.Millisecond, actsOn: requestOf},
	VerbQuery:       {Replies: true, Reads: true, actsOn: queriedWorkload},
	VerbExec:        {Replies: true, AtMostOnce: true, actsOn: execPod},
	VerbEvict:       {Replies: true, Evicts: true, actsOn: evictedPod},
}

// Verbs lists every verb of a command, by name.
func Verbs() []Verb { return slices.Sorted(maps.Keys(verbs)) }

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
	// Adopt lets an apply take over this one object, which is in its way. It lets a render take over the release that is in this Secret of Helm's.
	Adopt *Occupant `json:"adopt,omitempty"`
	// Adopted means that the object with the UID was someone else's at first, and would be again after a restore of etcd.
	Adopted bool `json:"adopted,omitempty"`
	// MovedFrom is the object's entry in the inventory under another API group.
	MovedFrom *Ref `json:"movedFrom,omitempty"`
	// KeepIfOrphaned makes a delete keep an object that has its stamp but has lost its owner reference.
	KeepIfOrphaned bool `json:"keepIfOrphaned,omitempty"`

	Protection

	Pod   *Pod          `json:"pod,omitempty"`
	Call  *Call         `json:"call,omitempty"`
	Chart *ChartCommand `json:"chart,omitempty"`
	HTTP  *HTTPRequest  `json:"http,omitempty"`

	PodQuery *PodQuery `json:"podQuery,omitempty"`
	Exec     *Exec     `json:"exec,omitempty"`
	Eviction *Eviction `json:"eviction,omitempty"`
}

// Traits are those of the command's verb. An unknown verb has none, and an executor refuses it.
func (c *Command) Traits() Traits { return verbs[c.Verb] }

// Target is where the command is carried out.
func (c *Command) Target() string {
	switch {
	case c.Chart != nil:
		return c.Chart.Target
	case c.Traits().Replies:
		return Local
	}
	return c.Object.Target
}

// ActsOn gives the sort of thing that the command acts on, such as "object" or "handler", and its name.
func (c *Command) ActsOn() (sort, name string) {
	if traits := c.Traits(); traits.Replies {
		return traits.actsOn(*c)
	}
	return "object", c.Object.String()
}

// Subject is what the command acts on, as a message names it.
func (c *Command) Subject() string {
	sort, name := c.ActsOn()
	if c.Traits().Replies {
		return sort + " " + name
	}
	return name
}

// Undoes reports whether the command reverses an earlier one.
func (c *Command) Undoes() bool { return c.Call != nil && c.Call.Undoing }

// OnlyAsks is true of a command that has no effect to be in doubt about.
func (c *Command) OnlyAsks() bool {
	return c.Traits().Reads || c.HTTP != nil && (c.HTTP.Polls || c.HTTP.Method == http.MethodGet || c.HTTP.Method == http.MethodHead)
}

func handlerOf(command Command) (sort, name string) {
	return "handler", cmp.Or(command.Call, &Call{}).Handler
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
type Occupant struct {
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
