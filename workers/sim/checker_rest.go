package sim

import (
	"maps"
	"strings"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// noteRest ends every excuse that lasts until recovery. It is for when things have settled and no fault is left.
func (c *checker) noteRest() {
	isSettled := true
	for _, l := range c.lives {
		if l.recovering {
			c.noteRecovery(l)
		}
		state := c.reader.state(l.instance)
		switch {
		case c.isAtEase(l):
			c.endExcuses(l)
			isSettled = isSettled && c.revisionOf(l) == c.inForce(l.revision)
		case c.object(l) != nil || state.Position > 0 && !state.Ended:
			isSettled = false
		}
	}
	for _, e := range c.suite.editions {
		if workflow := c.findWorkflow(e.workflow); isSettled && workflow != nil {
			inForce := c.suite.editionWith(kube.TextAt(workflow.Tree, "status", "revision"))
			c.outgrown[e] = inForce != nil && e != inForce
		}
	}
}

// noteRecovery confines the excuses for notices and windows to the runs that there have been so far.
func (c *checker) noteRecovery(l *life) {
	l.recovering, l.undeleted = false, false
	for run := range l.plans {
		delete(c.servers.owed, toldOf{string(events.NoticeFailed), l.instance.UID, run})
	}
	for _, run := range l.windows.runs {
		run.mayLackRecords = true
	}
}

// isAtEase reports whether an instance is ready, and has nothing under way or put off.
func (c *checker) isAtEase(l *life) bool {
	return c.alive(l) && c.ready(l, c.object(l)) && c.isIdle(l) && !c.reader.state(l.instance).Suspended
}

// endExcuses has an instance that is at ease judged as if nothing had ever gone wrong. An approval that was not used is spent,
// a delete plan that has run is owed again, and a stray that the history has taken in is a child like any other.
func (c *checker) endExcuses(l *life) {
	l.untidy = false
	ofDeletePlan := func(step string, _ bool) bool { return strings.HasPrefix(step, "delete/") }
	maps.DeleteFunc(l.succeeded, ofDeletePlan)
	maps.DeleteFunc(l.leftOut, ofDeletePlan)
	for _, w := range c.works {
		object := w.site.FindUID(w.uid)
		if w.life != l || object == nil || object.Terminating() {
			continue
		}
		w.approved, w.replaceable = false, false
		entry := c.reader.state(l.instance).Objects.Get(refOf(w.site.name, w.key))
		if entry != nil && entry.UID == w.uid {
			w.late, w.stray, w.returned, w.unrecorded = false, false, false, false
		}
	}
}
