package sim

import (
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

// Data is kept: nothing that holds data is destroyed unless a person asked for that very thing.
// No loss of records excuses it.

// The values of a resource's deletion field.
const (
	policyConfirm = "Confirm"
	policyDelete  = "Delete"
	policyRetain  = "Retain"
)

// place is a name in one cluster.
type place struct {
	site *site
	key  model.Key
}

func storesData(key model.Key) bool {
	return slices.Contains([]string{"PersistentVolumeClaim", "PersistentVolume", "Namespace", "CustomResourceDefinition"}, key.Kind)
}

// policies gives the deletion field of an object's resource, as written in each of some editions.
func policies(w *work, editions []*edition) (found []string) {
	for _, e := range editions {
		found = append(found, e.policies(w.resource)...)
	}
	return found
}

// currentPolicies goes by the outgrown editions only if no other has the resource.
func (c *checker) currentPolicies(w *work) []string {
	if found := policies(w, c.currentEditions(w.life)); found != nil {
		return found
	}
	return policies(w, c.editionsOf(w.life))
}

func (c *checker) ever(w *work, policy string) bool {
	return slices.Contains(policies(w, c.editionsOf(w.life)), policy)
}

func (c *checker) sometimes(w *work, policy string) bool {
	return slices.Contains(c.currentPolicies(w), policy)
}

func (c *checker) always(w *work, policy string) bool {
	return slices.Equal(slices.Compact(c.currentPolicies(w)), []string{policy})
}

// holdsData is also true of an instance that would take data along, and of what its author wants confirmed.
func (c *checker) holdsData(object *model.Object, w *work) bool {
	if w.data || c.always(w, policyConfirm) {
		return true
	}
	for _, other := range c.works {
		if other.data && other.life.instance.UID == object.UID && !c.ever(other, policyRetain) && c.hub.FindUID(other.uid) != nil {
			return true
		}
	}
	return false
}

// checkData judges one change to something that Reckon made, or that has the name of such a thing.
func (c *checker) checkData(site *site, change model.Change) {
	object := change.Object()
	w := c.works[object.UID]
	if w == nil && change.Before != nil {
		w = c.standIn(site, object)
	}
	switch {
	case w == nil || w.resource == "":
	case change.Before == nil && c.acting != nil:
		c.checkNewData(site, object, w)
	case !deletes(change):
		c.checkGeneratedValues(change, w)
	case c.acting != nil || change.Actor == model.GarbageCollector:
		c.checkDestruction(site, object, w)
	case w.data && !w.doomed:
		w.life.lost[place{site, object.Key}] = w
	}
}

// standIn is for an object that a person has put in a child's place, as from a backup, and that a command is about to take or delete.
// It holds what the child held. An approval goes by name, and so covers both.
func (c *checker) standIn(site *site, object *model.Object) *work {
	if c.acting == nil || c.acting.order == nil {
		return nil
	}
	w := &work{place: place{site, object.Key}, uid: object.UID, life: c.byID[c.acting.order.Instance.Incarnation()]}
	wasInUse := false
	for _, uid := range document.SortedKeys(c.works) {
		if child := c.works[uid]; w.life != nil && child.place == w.place && child.life.key == w.life.key {
			w.resource, w.data, w.generated, w.approved = child.resource, child.data, child.generated, w.approved || child.approved
			wasInUse = wasInUse || c.knows(child)
		}
	}
	if w.data && wasInUse && sweeps(c.acting.order.Command, model.Change{Before: object}) && !c.ever(w, policyDelete) {
		c.fail(dataIsKept, "Reckon swept %s, which a person had restored", site.describe(object.Key))
	}
	return w
}

func (c *checker) checkDestruction(site *site, object *model.Object, w *work) {
	if !c.holdsData(object, w) {
		return
	}
	who := "Reckon deleted"
	if c.acting == nil {
		who = "Reckon let the garbage collector delete"
	}
	if why := c.whyToKeep(w); why != "" && !c.deleteStepNames(w) {
		c.fail(dataIsKept, "%s %s, although %s", who, site.describe(object.Key), why)
	}
	w.doomed = true
	if object.Key.Kind != "Namespace" {
		return
	}
	for _, inside := range site.Objects() {
		other := c.works[inside.UID]
		if other == nil || inside.Namespace != object.Name || inside.Terminating() || !c.holdsData(inside, other) {
			continue
		}
		if why := c.whyToKeep(other); why != "" {
			c.fail(dataIsKept, "%s %s with %s in it, although %s", who, object.Key, inside.Key, why)
		}
		other.doomed = true
	}
}

// whyToKeep is empty if a person has asked for an object to go.
func (c *checker) whyToKeep(w *work) string {
	l := w.life
	switch {
	case w.doomed:
		return ""
	case c.always(w, policyRetain):
		return "it is to be retained"
	case w.approved, w.late && w.key.Kind == "Secret" && !w.served: // Nothing has ever used the latter.
		return ""
	case c.adopts(w) && c.sometimes(w, policyDelete):
		return ""
	case c.adopts(w):
		return "nobody approved that"
	case w.kept && (!c.landingLate || !l.lostRecords): // Nothing can call back a delete whose record is lost.
		return "it was kept when " + l.key.String() + " went"
	case w.orphaned && !l.unselected && c.tearsDown():
		return l.key.String() + " was deleted with --cascade=orphan"
	case c.sometimes(w, policyDelete):
		return ""
	case !c.isDeleted(l) && !c.justSawDeleted(l):
		return "nobody approved that, and " + l.key.String() + " was not deleted"
	case w.orphaned:
		return l.key.String() + " was deleted with --cascade=orphan"
	}
	if step := c.stepNotRun(l); step != "" {
		return "step " + step + " of the delete plan of " + l.key.String() + " has not succeeded"
	}
	return ""
}

// adopts reports whether the request that is taking effect is another incarnation's, which replaces the object as it takes it over.
func (c *checker) adopts(w *work) bool {
	if c.acting == nil || c.acting.order == nil {
		return false
	}
	adopt := c.acting.order.Command.Adopt
	return adopt != nil && adopt.UID == w.uid
}

// isDeleted is false of an instance that only a restore of etcd has taken away.
func (c *checker) isDeleted(l *life) bool {
	if instance := c.stored(l); instance != nil {
		return instance.Terminating()
	}
	return l.deleted
}

// justSawDeleted is true if a restore of etcd has taken a deletion back while the request that it called for was on its way.
func (c *checker) justSawDeleted(l *life) bool {
	return c.acting != nil && slices.Contains(c.acting.sawDeleted, l.instance.UID)
}

// tearsDown is false of a delete that a run asked for before the instance was deleted.
func (c *checker) tearsDown() bool {
	return c.acting == nil || c.acting.order == nil || c.acting.order.Command.Step == "(teardown)"
}

// deleteStepNames reports whether the delete that is taking effect is the author's own word.
func (c *checker) deleteStepNames(w *work) bool {
	if c.acting == nil || c.acting.order == nil {
		return false
	}
	return c.anyStep(w.life, func(_ *workflow.Plan, step *workflow.Step) bool {
		return step.Name == workflow.DeclaredName(c.acting.order.Command.Step) && step.Verb.Traits().Deletes && slices.Contains(step.Resources, w.resource)
	})
}

// stepNotRun names a Job or call that the delete plan is still owed. It is enough that one edition's plan has run in full.
func (c *checker) stepNotRun(l *life) (name string) {
	for _, e := range c.currentEditions(l) {
		plan := e.revision.Plan("delete")
		if plan == nil {
			return ""
		}
		i := slices.IndexFunc(plan.Steps, func(step *workflow.Step) bool { return c.owes(l, plan, step) })
		if i < 0 {
			return ""
		}
		name = plan.Steps[i].Name
	}
	return name
}

// owes reports whether a step that must have an effect outside Reckon has not had it.
func (c *checker) owes(l *life, plan *workflow.Plan, step *workflow.Step) bool {
	name := plan.Name + "/" + step.Name
	acts := step.Verb.Traits().HasSideEffects
	return acts && step.ForEach == nil && step.Group == nil && !l.succeeded[name] && !l.leftOut[name]
}

// noteKept marks what is left when Reckon lets an instance go, as never to be deleted for it.
func (c *checker) noteKept(instance *model.Object) {
	for _, site := range c.sites {
		for _, object := range site.Objects() {
			w := c.works[object.UID]
			if w != nil && w.life.instance.UID == instance.UID && !w.stray && !object.OwnedBy(instance.UID) && !w.tornDown {
				w.kept, w.approved = true, false
			}
		}
	}
}

// checkNewData fails if an empty object takes the place of one with data, unasked.
func (c *checker) checkNewData(site *site, object *model.Object, w *work) {
	l, here := w.life, place{site, object.Key}
	if !w.data || w.stray {
		return
	}
	gone := l.lost[here]
	delete(l.lost, here)
	isRestored := gone != nil && w.ofChart && w.key.Kind == "Secret" && gone.password == w.password
	if gone != nil && !isRestored && c.knows(gone) && !c.mayBeReplaced(gone) {
		c.fail(dataIsKept, "someone deleted %s, and Reckon made an empty one without asking", site.describe(object.Key))
	}
	if gone != nil && gone.replaceable { // It takes that one's place, whatever else a cancelled change has left.
		return
	}
	for _, e := range c.editionsOf(l) {
		if resource := e.revision.Resource(w.resource); resource != nil && resource.ForEach != nil || w.ofChart && c.suite.design == nil {
			return
		}
	}
	for _, other := range site.Objects() {
		old := c.works[other.UID]
		if old == nil || old == w || old.life != l || old.resource != w.resource || other.Terminating() || !c.knows(old) {
			continue
		}
		isSibling := w.ofChart && old.key.Kind != w.key.Kind
		if !isSibling && !c.mayBeReplaced(old) {
			c.fail(dataIsKept, "Reckon put an empty %s in the place of %s without asking", object.Key, other.Key)
		}
	}
}

// knows reports whether Reckon can tell that an object has existed, from its history or from a status that said Ready.
func (c *checker) knows(w *work) bool {
	return w.served || c.ledgers.of(w.life.instance.Incarnation()).uids[w.uid]
}

// mayBeReplaced reports whether a person has agreed to do without what an object held.
func (c *checker) mayBeReplaced(w *work) bool {
	return w.approved || w.replaceable || w.givenUp && !c.isAlwaysDeclared(w) || c.sometimes(w, policyDelete)
}

// isAlwaysDeclared is true of an object that nothing can have made Reckon rightly let go of. That is known only of a generated Workflow.
func (c *checker) isAlwaysDeclared(w *work) bool {
	l := w.life
	if c.suite.design == nil || len(c.editionsOf(l)) > 1 || l.hadTeardown {
		return false
	}
	r := c.suite.design.resource(w.resource)
	isPlain := r != nil && r.sort != aChart && !r.ifEnabled && !r.ifUsed && !r.forEach && r.reads == "" && r.inside == ""
	return isPlain && !c.anyStep(l, func(_ *workflow.Plan, step *workflow.Step) bool {
		return step.Verb.Traits().Deletes && slices.Contains(step.Resources, w.resource)
	})
}

// worksAt lists an incarnation's objects of one name.
func (c *checker) worksAt(l *life, ref events.Ref) (found []*work) {
	for _, w := range c.works {
		if w.life == l && w.key.Kind == ref.Kind && w.key.Name == ref.Name && w.key.Namespace == ref.Namespace {
			found = append(found, w)
		}
	}
	return found
}

// checkGeneratedValues fails if Reckon overwrites a random value.
func (c *checker) checkGeneratedValues(change model.Change, w *work) {
	if c.acting == nil || change.Before == nil || change.After == nil {
		return
	}
	for _, key := range w.generated {
		was, is := kube.TextAt(change.Before.Tree, "data", key), kube.TextAt(change.After.Tree, "data", key)
		if was != "" && is != was {
			c.fail(dataIsKept, "Reckon changed the generated value %s of %s", key, change.After.Key)
		}
	}
}

// generatedKeys lists the keys of a Secret that the Workflow's text fills with randomSecret.
func (c *checker) generatedKeys(l *life, id string) []string {
	var keys []string
	for _, e := range c.editionsOf(l) {
		for _, resource := range kube.ListAt(e.spec, "resources") {
			for _, field := range []string{"data", "stringData"} {
				for key, value := range kube.MapAt(resource, "template", field) {
					if kube.TextAt(resource, "id") == id && strings.HasPrefix(kube.TextAt(value), "${randomSecret(") {
						keys = append(keys, key)
					}
				}
			}
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// noteSchemaEdit comes just before a user writes an edition.
func (c *checker) noteSchemaEdit(e *edition) {
	c.livesAtEdit = len(c.lives)
	accepted := c.suite.editionWith(kube.TextAt(c.findWorkflow(e.workflow).Tree, "status", "revision"))
	if accepted == nil {
		return
	}
	for field := range kube.MapAt(accepted.spec, "defines", "spec") {
		if kube.ValueAt(e.spec, "defines", "spec", field) == nil {
			c.livesAtRemoval[field] = len(c.lives)
		}
	}
}

// checkSchema fails if a CRD loses a field to which an instance gave a value before that was edited away.
// A later instance can set it until the CRD is written, but its revision has no such field.
func (c *checker) checkSchema(change model.Change) {
	if c.acting == nil || change.Before == nil || change.After == nil || change.After.Key.Kind != "CustomResourceDefinition" {
		return
	}
	fieldsOf := func(crd *model.Object) map[string]any {
		return kube.MapAt(kube.ListAt(crd.Tree, "spec", "versions")[0], "schema", "openAPIV3Schema", "properties", "spec", "properties")
	}
	was, is := fieldsOf(change.Before), fieldsOf(change.After)
	for i, l := range c.lives[:c.livesAtEdit] {
		if !c.alive(l) || l.key.Kind != kube.TextAt(change.After.Tree, "spec", "names", "kind") {
			continue
		}
		for _, field := range document.SortedKeys(kube.MapAt(c.object(l).Tree, "spec")) {
			earlier, removed := c.livesAtRemoval[field]
			if was[field] != nil && is[field] == nil && (!removed || i < earlier) {
				c.fail(dataIsKept, "Reckon took spec.%s out of %s, although %s has a value there", field, change.After.Key, l.key)
			}
		}
	}
}
