package web

import (
	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/projections"
)

// standing adds the suspension, which a [projections.Standing] tells of only while it holds back a change.
type standing struct {
	projections.Standing
	Suspended bool `json:"suspended,omitempty"`
}

func standingOf(state *engine.State) standing {
	s := standing{Standing: projections.StandingOf(state), Suspended: state.Suspended && state.Deletion == nil}
	switch {
	case !s.Suspended || s.State == projections.Suspended:
	case s.State == projections.Ready && len(s.Attention) == 0:
		s.Message = "suspended; nothing is changed until it is resumed"
	default:
		s.Message = "suspended; " + s.Message
	}
	return s
}
