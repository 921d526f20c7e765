package sim

import (
	"slices"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// appended reads which runs a record starts and ends, and what was asked of people.
func (c *checker) appended(id events.HistoryID, record events.Record) {
	l := c.byID[id.Incarnation]
	if l == nil {
		c.fail(isolation, "Reckon began a history for something that is not an instance")
		return
	}
	l.unheard = l.unheard && record.Snapshot != nil        // A damaged history is restarted before anything is read of the cluster.
	l.unselected = l.unselected || c.withdrawn(l.revision) // A worker that lags may begin one after its Workflow has gone.
	c.ledgers.note(id, record)
	c.checkWindows(l, record)
	for _, event := range slices.Concat(record.Facts, record.Decisions) {
		began := 0
		switch e := event.(type) {
		case events.RunStarted:
			began = e.Run
			l.plans[e.Run] = e.Plan
			c.checkIdle(l, e.Plan)
		case events.RunResumed:
			began = e.Run
			c.checkIdle(l, l.plans[e.Run])
		case events.CheckpointFound:
			delete(c.active, id)
			l.notePlansOf(e.Checkpoint)
		case events.RunSucceeded, events.RunFailed, events.RunSuperseded, events.RunParked, events.ReturnSeen:
			delete(c.active, id)
		case events.CommandIssued:
			c.commands[issued{l, e.Number}] = e.ID
			c.stepOf[e.ID] = l.plans[e.Run] + "/" + e.Step
			if w := c.works[e.UID]; w != nil && e.Traits().Deletes && e.Named {
				w.replaceable = true // A delete step gives it up, even if someone else is quicker.
			}
			for _, w := range c.worksAt(l, e.Object) {
				w.tornDown = e.Traits().Deletes && e.Step == "(teardown)"
				letsGoOfLost := e.Traits().Deletes && l.lost[w.place] == w
				w.givenUp = w.givenUp || letsGoOfLost && e.Step == "(prune)"
				// If a restore of etcd then brings the instance back, it is as if the teardown had been quicker.
				w.replaceable = w.replaceable || letsGoOfLost && (e.Step == "(teardown)" || e.Step == "(uninstall)")
			}
		case events.CommandDoubted:
			c.doubted[c.commands[issued{l, e.Number}]] = true
		case events.CommandTried:
			if e.InDoubt {
				c.doubted[c.commands[issued{l, e.Number}]] = true
			}
		case events.PlanQueued, events.JobExpired:
			c.resting, l.idle = false, false // The workflow's own timers are not rest.
			c.giveCause()
		}
		c.noteEvent(l, event)
		c.noteForServers(l, event)
		c.checkReports(l, event)
		c.pods.note(l, event)
		if running := c.active[id]; began != 0 && running != 0 {
			c.fail(oneRun, "run %d of %s began while run %d was active", began, l.key, running)
		} else if began != 0 {
			c.active[id] = began
		}
	}
	if c.resting {
		c.fail(quietAtRest, "Reckon added to the history of %s although nothing had changed: %s", l.key, compact(slices.Concat(record.Facts, record.Decisions)))
	}
}

func (c *checker) noteEvent(l *life, event events.Event) {
	switch e := event.(type) {
	case events.RunStarted:
		if e.Purpose == events.Teardown {
			l.hadTeardown = true
			c.giveUpJobs(l)
		}
	case events.RunFailed:
		l.hasFailed = true
		if e.Reason == events.ReasonCancelled || e.Reason == events.ReasonTimeout {
			c.giveUpJobs(l)
		}
	case events.Ended:
		l.droppedInputs = true
	case events.ReturnSeen:
		if l.unselected { // It starts afresh.
			clear(l.once)
		}
	case events.StepApproved:
		c.noteApproval(l, e.StepID)
	case events.StepSkipped:
		l.leftOut[l.plans[e.Run]+"/"+e.Step] = e.Reason == events.ReasonLeftOut
		l.untidy = l.untidy || e.Reason == events.ReasonImpossible
	case events.JobFinished:
		c.noteOutcome(l, e.Object.Name)
	case events.ObjectForgotten:
		for _, w := range c.worksAt(l, e.Object) {
			w.givenUp = true // A run has found it to be no longer declared, or a step has deleted it.
			w.tornDown = w.tornDown && e.Kept == events.ReasonAbandoned
		}
	case events.ItemStarted:
		c.checkRoomForItem(l, e)
	case events.ItemFinished, events.StepRetried:
		c.giveCause()
	}
}

func (c *checker) giveUpJobs(l *life) {
	for _, w := range c.works {
		if w.life == l && w.step != "" {
			c.doubtOutcome(w)
		}
	}
}

// notePlansOf is needed since a history that was damaged may have given a checkpoint's run numbers to other plans.
func (l *life) notePlansOf(checkpoint events.Checkpoint) {
	var saved struct {
		Work struct {
			Runs []struct {
				Run struct {
					Number int    `json:"number"`
					Plan   string `json:"plan"`
				} `json:"run"`
			} `json:"runs"`
		} `json:"work"`
	}
	_ = kube.Unmarshal(kube.Encode(checkpoint), &saved) // Work of another shape names no plan.
	for _, work := range saved.Work.Runs {
		l.plans[work.Run.Number] = work.Run.Plan
	}
}
