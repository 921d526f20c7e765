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
