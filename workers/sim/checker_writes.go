package sim

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

func (c *checker) requested(verb string, name kube.Name) {
	if !c.resting {
		return
	}
	// No watch shows Reckon's own ConfigMaps and CRDs, so it finds a late write or a restored one only when it next reads it.
	key, _ := c.hub.KeyOf(name)
	mends := verb == "delete" || key.Kind == "CustomResourceDefinition"
	if object := c.hub.Find(key); !mends || object == nil || !slices.Contains(c.lateBookkeeping, object.UID) {
		c.fail(quietAtRest, "Reckon sent a %s of %s although nothing had changed", verb, named(name))
	}
}

func (c *checker) changed(site *site, change model.Change) {
	object := change.Object()
	if site == c.hub && change.After != nil {
		c.noteInstance(change.After)
		c.noteEdition(change.After)
		c.noteServed(change.After)
		c.checkCheckpoint(change.After)
	} else if site == c.hub {
		c.noteGone(object)
	}
	if change.After == nil && c.acting != nil && c.acting.order == nil {
		c.noteKept(object)
	}
	c.pods.notePods(change)
	if change.Actor == userActor {
		c.giveCause()
	}
	if change.Before != nil { // Losing data matters more than whichever other rule the change breaks.
		c.checkData(site, change)
	}
	switch {
	case c.acting == nil:
		c.changedByOthers(change)
	case c.acting.order == nil && change.Before == nil:
		c.bookkeeping[object.UID] = true
		if c.landingLate {
			c.lateBookkeeping = append(c.lateBookkeeping, object.UID)
		}
	case c.acting.order == nil && c.landingLate && object.Key.Kind == "CustomResourceDefinition":
		c.lateBookkeeping = append(c.lateBookkeeping, object.UID)
	case c.acting.order != nil && c.acting.order.Command.Traits().ForRelease:
		c.noteForRelease(site, change, c.acting.order)
	case c.acting.order != nil && !sweeps(c.acting.order.Command, change):
		c.commanded(site, change, c.acting.order.Instance, c.acting.order.Command)
	case deletes(change):
		c.swept(object)
	}
	if change.Before == nil {
		c.checkData(site, change)
	}
	if w := c.works[object.UID]; w != nil && w.step != "" && deletes(change) {
		c.doubtOutcome(w)
	}
	if w := c.works[object.UID]; w != nil && w.hook != "" && deletes(change) {
		w.dropped = true
	}
	if site == c.hub {
		c.checkHolds(change)
		c.checkSchema(change)
		c.noteDeletion(change)
	}
}

// sweeps tells a sweep from a recorded delete: it borrows the id of the command that made the object.
func sweeps(command events.Command, change model.Change) bool {
	return command.Traits().Deletes && change.Object().Labels[events.LabelCommandID] == command.ID
}

func startsTerminating(change model.Change) bool {
	return change.Before != nil && change.After != nil && change.After.Terminating() && !change.Before.Terminating()
}

func deletes(change model.Change) bool {
	return change.After == nil && !change.Before.Terminating() || startsTerminating(change)
}

// noteDeletion looks for an instance that goes, and for any way of that but a plain deletion and its teardown.
func (c *checker) noteDeletion(change model.Change) {
	object := change.Object()
	for _, l := range c.lives {
		cutShort := change.After == nil && c.acting == nil || change.Actor == model.NamespaceController || object.HasFinalizer(metav1.FinalizerDeleteDependents)
		if l.instance.UID == object.UID {
			l.untidy, l.deleted = l.untidy || cutShort, l.deleted || change.After == nil || object.Terminating()
		}
		if change.Actor == model.NamespaceController && object.Name == "reckon-"+l.instance.Incarnation()+"-dependent" {
			l.untidy = true
		}
	}
}

func (c *checker) commanded(site *site, change model.Change, instance events.Instance, command events.Command) {
	l, object := c.byID[instance.Incarnation()], change.Object()
	w := c.works[object.UID]
	taken := func() *work {
		if change.Before != nil {
			delete(l.lost, place{site, object.Key}) // A person has put this in the place of what was lost.
		}
		c.works[object.UID] = &work{place: place{site, object.Key}, uid: object.UID, life: l}
		return c.works[object.UID]
	}
	switch {
	case l == nil:
		c.fail(isolation, "Reckon changed %s for %s, which is not an instance", object.Key, instance.Ref)
		return
	case command.Traits().Evicts:
		c.evicted(l, command, object)
		return
	case command.Traits().DeletesPods && object.OwnedBy(command.UID) && c.works[command.UID] != nil && c.works[command.UID].life == l:
		if kube.TextAt(object.Tree, "status", "phase") != "Pending" {
			c.fail(noWrongDelete, "Reckon deleted %s, which had started", object.Key)
		}
		return
	case change.Before == nil:
		w = taken()
		w.late = !c.ledgers.pending(instance, command)
		w.stray = w.late
		c.noteSecrets(object, command)
	case w != nil && w.life == l:
	case command.Adopt != nil && command.Adopt.UID == object.UID:
		if w != nil && c.alive(w.life) && w.excused == "" && !c.retains(w) && !w.givenUp {
			c.fail(isolation, "%s adopted %s, which %s still owns", l.key, object.Key, w.life.key)
		}
		w = taken()
	case w != nil && w.stripped && command.Traits().Applies && onlyReleasesJob(change):
		return // Its labels no longer say whose it is, and someone has deleted it.
	case c.unadopted[object.UID] == l && (w == nil || change.Before.Labels[events.LabelIncarnation] == ""):
		// It cannot be told from a child whose labels someone has removed.
		w = taken()
	case w == nil && c.copies[object.UID] == l:
		// It cannot be told from the object that it is a copy of.
		w = taken()
	default:
		guarantee, did := isolation, "changed"
		if deletes(change) {
			guarantee, did = noWrongDelete, "deleted"
		}
		c.fail(guarantee, "command %d of %s %s %s, which that incarnation never made", command.Number, l.key, did, object.Key)
		return
	}
	if command.Number < w.command {
		c.fail(order, "command %d of %s changed %s after command %d had", command.Number, l.key, object.Key, w.command)
	}
	w.command = max(w.command, command.Number)
	c.checkEdition(l, command, change.After)
	c.checkReach(l, change)
	if desired := command.Desired; desired != nil {
		w.resource, w.retain, w.run, w.givenUp = desired.Resource, desired.Retain, cmp.Or(command.Run, w.run), false
		if desired.Resource == "" {
			w.step = c.stepOf[command.ID]
		}
		if object.Key.Kind == "Secret" {
			w.generated = c.generatedKeys(l, w.resource)
		}
		w.data = storesData(object.Key) || len(w.generated) > 0
		if desired.Release != "" {
			c.noteChartObject(change, w, desired)
		}
	}
	if change.Before == nil && !c.ledgers.of(instance.Incarnation()).issued[command.ID] {
		c.landedUnrecorded(w)
	}
	if change.Before == nil && w.stray && c.mayHoldData(w) {
		w.excused = "it may hold data, so it is never swept"
	}
	c.countWrite(site, object, w)
	if deletes(change) && command.Traits().Deletes {
		c.checkDelete(site, change.Before, w, command)
	}
}

// onlyReleasesJob reports whether a change does no more than take Reckon's finalizer off a Job that is being deleted.
func onlyReleasesJob(change model.Change) bool {
	before, after := change.Before, change.After
	if !before.Terminating() || !before.HasFinalizer(events.JobFinalizer) {
		return false
	}
	if after == nil {
		return len(before.Finalizers) == 1
	}
	return !after.HasFinalizer(events.JobFinalizer) && len(after.Finalizers) == len(before.Finalizers)-1 && after.Generation == before.Generation
}

func (c *checker) checkDelete(site *site, object *model.Object, w *work, command events.Command) {
	l := w.life
	byStep := command.Step != "" && !strings.HasPrefix(command.Step, "(")
	switch {
	case byStep || w.resource == "" || object.Key.Kind == "Job":
		return
	case w.retain:
		c.fail(noWrongDelete, "Reckon deleted %s, which is to be retained", object.Key)
	case w.spared && l.undeleted:
		// The teardown is that of the earlier deletion, and only a delete of data waits for a read of the instance.
		return
	case w.spared && object.Version() == w.versionTakenBack && !c.mayHoldData(w):
		// The orphaning gave it the version that it had before a restore of etcd, so no precondition could tell the two apart.
		return
	case w.spared && !w.stripped && command.Step == "(teardown)":
		c.fail(noWrongDelete, "Reckon deleted %s although %s was deleted with --cascade=orphan", object.Key, l.key)
	case command.Step != "(teardown)" || l.abandoned || w.stray || !c.ledgers.pending(l.instance, command):
		return
	}
	for _, other := range site.Objects() {
		needs := c.works[other.UID]
		if needs == nil || needs.life != l || needs.stray || needs.returned && l.recovering || needs.givenUp || c.mayRemain(needs) || other.UID == object.UID {
			continue
		}
		if c.comesAfter(needs, w) {
			c.fail(teardownEnds, "Reckon deleted %s while %s, which depends on it, still existed", object.Key, other.Key)
		}
	}
}

// comesAfter reports whether every edition has one object's resource depend on another's.
func (c *checker) comesAfter(later, earlier *work) bool {
	return !slices.ContainsFunc(c.editionsOf(later.life), func(e *edition) bool {
		resource := e.revision.Resource(later.resource)
		return resource == nil || !slices.Contains(resource.After, earlier.resource)
	})
}

// swept judges a delete that no command asked for.
func (c *checker) swept(object *model.Object) {
	switch w := c.works[object.UID]; {
	case w == nil && c.bookkeeping[object.UID]:
	case storesData(object.Key):
		c.fail(noWrongDelete, "Reckon swept %s, which holds data", object.Key)
	case w == nil && c.copies[object.UID] != nil && c.doubted[object.Labels[events.LabelCommandID]]:
		// It cannot be told from what that command may have made.
	case w == nil && c.copies[object.UID] != nil && c.tookForLost(c.copies[object.UID], object):
		// Nor from what the lost records made, of which stamps are all that is left.
	case w == nil:
		c.fail(noWrongDelete, "Reckon swept %s, which it never made", object.Key)
	case w.retain || w.spared:
		c.fail(noWrongDelete, "Reckon swept %s, which was to be kept", object.Key)
	case !w.life.recovering && !c.ledgers.of(w.life.instance.Incarnation()).swept[object.UID]:
		c.fail(noWrongDelete, "Reckon swept %s, and the history of %s does not say so", object.Key, w.life.key)
	case w.returned && w.resource == "":
		// A restore has brought back the Job of a step that is over.
	case c.isUnknownJob(object, w):
		// Its command was given up with no result, and the run that wants it makes another.
	case !w.stray && c.alive(w.life) && w.excused == "":
		c.fail(noWrongDelete, "Reckon swept %s, which %s still needs", object.Key, w.life.key)
	}
}

// tookForLost reports whether a history has taken an object for one that its lost records made.
func (c *checker) tookForLost(l *life, object *model.Object) bool {
	return l.lostRecords && (l.recovering || c.ledgers.of(l.instance.Incarnation()).uids[object.UID])
}

// isUnknownJob reports whether an object is a Job that has not started, of which its history has no record and awaits none.
func (c *checker) isUnknownJob(object *model.Object, w *work) bool {
	ledger := c.ledgers.of(w.life.instance.Incarnation())
	stamp, _ := events.ReadStamp(object.Labels)
	isAwaited := ledger.open[stamp.Command] == stamp.CommandID
	return object.Key.Kind == "Job" && kube.ValueAt(object.Tree, "status", "startTime") == nil && !ledger.uids[object.UID] && !isAwaited
}

func (c *checker) changedByOthers(change model.Change) {
	before, after := change.Before, change.After
	w := c.works[change.Object().UID]
	if w == nil || before == nil {
		return
	}
	if change.Actor == model.GarbageCollector && deletes(change) && w.spared {
		c.fail(noWrongDelete, "%s was deleted with --cascade=orphan, but Reckon left %s to the garbage collector", w.life.key, before.Key)
	}
	isRecorded := c.ledgers.of(w.life.instance.Incarnation()).issued[c.commands[issued{w.life, w.command}]]
	if after != nil && after.Labels[events.LabelCommand] == "" && w.life.lostRecords && !isRecorded {
		w.command = 0 // Its stamp was the last trace of that command.
	}
	if after != nil && w.step != "" {
		c.checkJob(before, after, w)
	}
	if after != nil && w.hook != "" {
		c.checkHook(before, after, w)
	}
}

func (c *checker) checkCheckpoint(object *model.Object) {
	incarnation := kube.TextAt(object.Tree, "status", "checkpoint", "incarnation")
	if l := c.byID[incarnation]; incarnation != "" && (l == nil || l.instance.UID != object.UID) {
		c.fail(isolation, "%s has the status of another incarnation", object.Key)
	}
}
