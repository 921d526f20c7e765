package sim

import (
	"maps"
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

// Work is bounded: left alone, Reckon neither repeats itself nor runs what no change calls for.

const (
	// maxRepeats is how often Reckon may give an object the same content while nothing else happens.
	maxRepeats = 25
	// freeWrites is how many writes to one object pass before their content is looked at.
	freeWrites = 6
)

// effort counts what Reckon has written since a user, a fault or a schedule last gave it cause.
type effort struct {
	writes  map[place]int
	repeats map[repeat]int
}

type repeat struct {
	place
	content string
}

func (c *checker) giveCause() {
	clear(c.effort.writes)
	clear(c.effort.repeats)
}

func (c *checker) countWrite(site *site, object *model.Object, w *work) {
	here := place{site, object.Key}
	if w.step != "" { // Each attempt's Job has another name.
		here.key.Name = w.life.key.Name + " " + w.step
	}
	c.effort.writes[here]++
	if c.effort.writes[here] <= freeWrites {
		return
	}
	content := maps.Clone(object.Tree)
	delete(content, "metadata")
	delete(content, "status")
	same := repeat{here, compact(content)}
	c.effort.repeats[same]++
	if c.effort.repeats[same] > maxRepeats {
		c.fail(workIsBounded, "Reckon has written the same to %s more than %d times, with nothing else happening", site.describe(object.Key), maxRepeats)
	}
}

// checkRewording edits no more than a description. An instance at rest must stay as it is, even one that has failed.
func (s *simulation) checkRewording() {
	reworded := s.suite.edition(func(e *edition) bool { return e.harmless })
	if reworded == nil || !s.controlled || s.failure != nil || !s.undisturbed() {
		return
	}
	base := s.suite.editions[0]
	followsRevision := slices.ContainsFunc(base.revision.Plans, func(plan *workflow.Plan) bool { return plan.OnRevision })
	if s.written(base.workflow) != base || s.inForce(base.revision) != base.revision || followsRevision {
		return
	}
	for _, l := range s.checker.lives {
		l.idle = l.revision == base.revision && s.checker.alive(l) && s.isIdle(l) && s.checker.revisionOf(l) == base.revision
	}
	s.rewrite(reworded)
	s.settle()
	for _, l := range s.checker.lives {
		l.idle = false
	}
}

// isIdle reports whether an instance has taken up its inputs, and has nothing under way.
func (s *simulation) isIdle(l *life) bool {
	state := s.reader.state(l.instance)
	return state.Desired != nil && state.Active() == nil && awaitingWindow(state) == nil && len(state.Pending)+len(state.Queue) == 0 && !state.Outdated() && state.Awaited.Reason == ""
}

func (c *checker) checkIdle(l *life, plan string) {
	if l.idle {
		c.fail(workIsBounded, "%s ran %s although only a description had changed", l.key, plan)
	}
}
