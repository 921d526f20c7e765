package events

const (
	// ReasonNoProgress stalls an instance whose writes keep calling for more.
	ReasonNoProgress Reason = "NoProgress"
	// ReasonAllocated delays the apply of a Service whose port or address another holds.
	ReasonAllocated Reason = "Allocated"
	// ReasonBlocked names an object that a change removes last, and that may be why a new one is refused.
	ReasonBlocked Reason = "Blocked"
)
