package sim

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

// This file notes what a loss of records or a restore of etcd excuses. An excuse is for one object,
// Job or call that nothing left can tell of, or lasts until checker_rest.go ends it.

// logWentBack notes that the log has been wiped or restored, and has just these ledgers now.
func (c *checker) logWentBack(left ledgers) {
	before := c.ledgers
	c.ledgers, c.active = left, map[events.HistoryID]int{}
	for _, l := range c.lives {
		incarnation := l.instance.Incarnation()
		if left.of(incarnation).lacksEndOf(before.of(incarnation)) {
			c.recordsLost(l, left.of(incarnation))
		}
	}
}

func (c *checker) recordsLost(l *life, left *ledger) {
	l.recovering, l.unheard, l.lostRecords, l.untidy = true, true, true, true
	maps.DeleteFunc(c.marked, func(run runOf, _ bool) bool { return run.life == l && left.plans[run.number] == "" })
	for _, w := range c.works {
		if object := w.site.FindUID(w.uid); w.life == l && object != nil && !left.issued[c.commands[issued{l, w.command}]] {
			// A delete leaves no stamp, so its number may be given out again.
			stamped, _ := strconv.ParseInt(object.Labels[events.LabelCommand], 10, 64)
			w.command = min(w.command, stamped)
		}
		if w.life != l || left.uids[w.uid] {
			continue
		}
		w.unrecorded = true
		if w.stripped {
			w.excused = "it had no labels when the record of it was lost"
		}
		if c.jobs[w.key] == w { // Its name may be given out again.
			delete(c.jobs, w.key)
		}
	}
	for _, done := range l.once {
		job := c.works[done.job]
		done.recorded = done.recorded && left.finished[job.key.Name]
		done.doubtful = done.doubtful || !done.recorded && (job.dropped || job.stripped) && !c.checkpointHasDone(l, done.step)
	}
	for _, e := range c.effects {
		if e.life == l && !left.calls[e.call.Key] {
			e.unrecorded = true
			e.untraceable = e.untraceable || !c.clusterMentions(e.call.Key)
		}
	}
	if c.object(l) == nil {
		c.excuseUnrecorded(l)
	}
}

// landedUnrecorded is for a create that was on its way when the record of its command was lost.
func (c *checker) landedUnrecorded(w *work) {
	w.unrecorded = true
	if !c.alive(w.life) {
		w.excused = "it was created when its instance was going, by a command whose record was lost"
	}
}

// clusterMentions reports whether a text is in the hub, as in a checkpoint.
func (c *checker) clusterMentions(text string) bool {
	return slices.ContainsFunc(c.hub.Objects(), func(object *model.Object) bool { return bytes.Contains(object.Raw(), []byte(text)) })
}

// checkpointHasDone reports whether the cluster's checkpoint says that a once step has succeeded.
func (c *checker) checkpointHasDone(l *life, step string) bool {
	var checkpoint any
	if companion := c.hub.Find(model.Key{Kind: "ConfigMap", Namespace: l.key.Namespace, Name: "reckon-" + l.instance.Incarnation()}); companion != nil {
		_ = json.Unmarshal([]byte(kube.TextAt(companion.Tree, "data", "checkpoint")), &checkpoint) // Anything else says nothing.
	} else if instance := c.stored(l); instance != nil {
		checkpoint = kube.ValueAt(instance.Tree, "status", "checkpoint")
	}
	return slices.Contains(kube.ListAt(checkpoint, "once"), any(step)) && !slices.Contains(kube.ListAt(checkpoint, "unfinished"), any(step))
}

// noteGone excuses what nothing could have told Reckon of before an instance went, its records being lost.
func (c *checker) noteGone(instance *model.Object) {
	for _, e := range c.effects {
		// An attached object's checkpoint is in a ConfigMap, which may go before it.
		e.untraceable = e.untraceable || e.unrecorded && e.life.unheard && !c.clusterMentions(e.call.Key)
	}
	for _, l := range c.livesOf(instance) {
		if l.unheard {
			c.excuseUnrecorded(l)
		}
		for _, w := range c.works {
			if w.life == l && w.unrecorded && w.site.wasCutOff && w.site.wasDeselected {
				w.excused = "its target was neither selected nor reachable, and the record of it was lost"
			}
		}
	}
}

func (c *checker) excuseUnrecorded(l *life) {
	for _, w := range c.works {
		if w.life == l && w.unrecorded {
			w.excused = "its instance went before the lost record of it could be made up for"
		}
	}
	for _, e := range c.effects {
		if e.life == l && e.unrecorded {
			e.untraceable = true
		}
	}
}

// backup is one of etcd, with what the checker knew of the hub then.
type backup struct {
	snapshot model.Snapshot
	works    map[string]work
	// lost has the objects with data that others had deleted.
	lost []*work
}

func (s *simulation) backUpEtcd() backup {
	b := backup{snapshot: s.hub.Snapshot(), works: map[string]work{}}
	for _, l := range s.checker.lives {
		b.lost = slices.AppendSeq(b.lost, maps.Values(l.lost))
	}
	for _, object := range s.hub.Objects() {
		if w := s.checker.works[object.UID]; w != nil {
			b.works[object.UID] = *w
		}
	}
	return b
}

// hubWentBack notes that the hub has gone back to a backup, from a state with these objects.
func (c *checker) hubWentBack(b backup, before []*model.Object) {
	for _, l := range c.lives {
		wasAlive := slices.ContainsFunc(before, func(was *model.Object) bool { return was.UID == l.instance.UID && !was.Terminating() })
		l.recovering, l.untidy, l.undeleted = true, true, l.undeleted || !wasAlive && c.alive(l)
		l.deleted = l.deleted && (c.stored(l) == nil || c.stored(l).Terminating())
		maps.DeleteFunc(l.lost, func(_ place, gone *work) bool { return !slices.Contains(b.lost, gone) })
	}
	clear(c.outgrown)
	for _, object := range c.hub.Objects() {
		if slices.ContainsFunc(before, func(was *model.Object) bool { return was.UID == object.UID }) {
			continue
		}
		delete(c.charts.renders, object.UID) // One that has come back is left to retention, which the simulator does not run.
		if c.bookkeeping[object.UID] {
			c.lateBookkeeping = append(c.lateBookkeeping, object.UID)
		}
	}
	for uid, w := range c.works {
		if w.site != c.hub {
			w.orphaned = w.orphaned && !c.alive(w.life)
			w.kept = w.kept && c.stored(w.life) == nil
			continue
		}
		then, now := b.works[uid], c.hub.FindUID(uid)
		w.orphaned, w.spared, w.kept, w.doomed = then.orphaned, then.spared, then.kept, then.doomed
		if slices.Contains(before, now) {
			continue
		}
		if w.step != "" {
			c.jobTakenBack(w, now)
		}
		if w.hook != "" && (now == nil || !kube.Holds(now.Tree, "Complete")) {
			maps.DeleteFunc(c.charts.started, func(_ hookRun, started *work) bool { return started == w })
		}
		if now == nil {
			continue
		}
		if then.life == nil { // It has been adopted since.
			delete(c.works, uid)
			if c.stored(w.life) != nil {
				c.unadopted[uid] = w.life
			}
			continue
		}
		if then.life != w.life && now.Labels[events.LabelIncarnation] == "" && c.stored(w.life) != nil {
			c.unadopted[uid] = w.life
		}
		i := slices.IndexFunc(before, func(was *model.Object) bool { return was.UID == uid })
		w.returned = i < 0
		if !w.returned {
			w.versionTakenBack = before[i].Version()
		}
		w.life, w.command, w.run, w.resource = then.life, then.command, then.run, then.resource
		w.retain, w.stripped = then.retain, w.stripped || then.stripped
		if c.stored(w.life) == nil || !c.alive(w.life) {
			w.stray, w.excused = true, "a restore brought it back"
		} else if w.returned && now.Labels[events.LabelIncarnation] == "" {
			w.excused = "a restore brought it back without its labels"
		}
	}
	for _, e := range c.effects {
		e.untraceable = e.untraceable || e.unrecorded && !c.clusterMentions(e.call.Key)
	}
}

// jobTakenBack lets a Job run again if the restore has undone its start or its end.
func (c *checker) jobTakenBack(w *work, now *model.Object) {
	if now == nil && c.jobs[w.key] == w {
		delete(c.jobs, w.key)
	}
	if now == nil || !kube.Holds(now.Tree, "Complete") {
		c.doubtOutcome(w)
		w.dropped = now == nil
	}
}
