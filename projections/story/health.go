package story

import (
	"cmp"

	"github.com/reckon-dev/reckon/events"
)

func (s scene) health(event events.Event) Line {
	switch e := event.(type) {
	case events.ResourcesJudged:
		if e.Reason == "" {
			return detail("every resource is as declared")
		}
		// A plan that stops or deletes something tells of that itself.
		return say(Pending, "a resource is not as declared").because(e.Problem).detailIf(s.before.Active() != nil)
	case events.OutageJudged:
		switch {
		case e.Over:
			return say(Good, "%s is well again", e.Object).detailIf(e.Seconds == 0)
		case e.ReadySince.IsZero():
			return detail("%s has lost its readiness", e.Object)
		}
		return detail("%s must stay ready for %ds", e.Object, e.Seconds)
	case events.StatusTried:
		if message := cmp.Or(e.Refused, e.FieldsRefused, e.Fields); message != "" {
			return say(Bad, "the status is not written in full: %s", message)
		}
		return say(Good, "the status is written in full again")
	}
	return Line{}
}
