package events

// Ownership is what a read of an object showed of its belonging to this incarnation.
type Ownership struct {
	Object Ref `json:"object,omitzero"`
	// UID is empty if there is no such object.
	UID string `json:"uid,omitempty"`
	// Stamp is zero unless it is this incarnation's.
	Stamp Stamp `json:"stamp,omitzero"`
	// Owned means that it has an owner reference to the instance.
	Owned bool `json:"owned,omitempty"`
}

// Stamped reports whether the object bears this incarnation's stamp.
func (o Ownership) Stamped() bool { return o.Stamp != Stamp{} }

// OwnershipSeen gives the owner references of a deleted instance's objects. What the worker may not read is left out.
type OwnershipSeen struct {
	event
	Children  []Ownership `json:"children,omitempty"`
	Dependent *Ownership  `json:"dependent,omitempty"`
	// CRDDeleted means that the CRD of the instance's kind is being deleted.
	CRDDeleted bool `json:"crdDeleted,omitempty"`
}

// DeletionJudged sets the fields of the same names in the [Deletion].
type DeletionJudged struct {
	event
	Orphan   bool   `json:"orphan,omitempty"`
	KeepData string `json:"unasked,omitempty"`
}

// OccupantSeen says whose object has delayed a command.
type OccupantSeen struct {
	event
	Number int64 `json:"number"`
	// Ancestors is set if the object made this instance. It names that object, and then each instance between the two.
	Ancestors []string `json:"ancestors,omitempty"`
	// Owner is nil if the object has no stamp, or the history that its stamp names does not exist.
	Owner *Owner `json:"owner,omitempty"`
}

// Owner is what the history of another incarnation says of an object that it stamped.
type Owner struct {
	Instance Instance `json:"instance"`
	Deleting bool     `json:"deleting,omitempty"`
	Detached bool     `json:"detached,omitempty"`
	Ended    bool     `json:"ended,omitempty"`
	// Manages means that the object is in its inventory, and Sweeps that it is a stray which will be deleted.
	Manages bool `json:"manages,omitempty"`
	Sweeps  bool `json:"sweeps,omitempty"`
}

// OccupantJudged says what a delayed command waits for, in place of the executor's words. Free is as in [Occupant].
type OccupantJudged struct {
	event
	Number  int64  `json:"number"`
	Reason  Reason `json:"reason"`
	Message string `json:"message"`
	Free    bool   `json:"free,omitempty"`
}

// StraySeen gives an object that Reckon made and that no inventory has, as it was read just before the record.
type StraySeen struct {
	event
	Ownership
	// Made and Kept are what the earlier records say: that they made this very object
	// and have not given it up, and that they left an object of its name on purpose.
	Made bool `json:"made,omitempty"`
	Kept bool `json:"kept,omitempty"`
	// MadeAnother means that they know of another object of its name, so that it may be a backup's copy of that.
	MadeAnother bool `json:"madeAnother,omitempty"`
	// Refused is why the executor would not delete it.
	Refused string `json:"refused,omitempty"`
	// DeletedJob means that it is a Job which someone has deleted, and which still has Reckon's finalizer.
	DeletedJob bool `json:"deletedJob,omitempty"`
	// RenderOf is set for a saved render. InstanceGone then says whether that instance has gone.
	RenderOf     *Instance `json:"renderOf,omitempty"`
	InstanceGone bool      `json:"instanceGone,omitempty"`
}

// StrayJudged says what is to be done with the object of a [StraySeen], and why.
type StrayJudged struct {
	event
	Object  Ref    `json:"object"`
	UID     string `json:"uid"`
	Fate    Fate   `json:"fate"`
	Message string `json:"message"`
}

// Fate is what becomes of a stray. It is empty for one that is no concern of the history's.
type Fate string

// The fates. A Job that is released only loses Reckon's finalizer.
const (
	FateDeleted  Fate = "deleted"
	FateReleased Fate = "released"
	FateKept     Fate = "kept"
)
