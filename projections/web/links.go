package web

import (
	"slices"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
)

// cause is a [projections.Cause] with the key of the instance that it is about, if that has a page here.
type cause struct {
	projections.Cause
	Key    events.Key `json:"key,omitempty"`
	Causes []cause    `json:"causes,omitempty"`
}

// linked gives no key to an instance that the index lacks, as one in a namespace that the site leaves out.
func (x *index) linked(answer projections.Cause) cause {
	c := cause{Cause: answer}
	isMeant := func(r *row) bool { return r.Instance.UID == answer.UID }
	if answer.UID != "" && slices.ContainsFunc(x.incarnations(answer.Object.Key()), isMeant) {
		c.Key = answer.Object.Key()
	}
	for _, inner := range answer.Causes {
		c.Causes = append(c.Causes, x.linked(inner))
	}
	return c
}
