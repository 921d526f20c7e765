package sim

import (
	"context"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/executor"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

// chartLedger is what the checker knows of charts.
type chartLedger struct {
	// started has the Job that has run for each hook and event.
	started map[hookRun]*work
	// migrated has the digests of the values for which the model chart's first Job has succeeded.
	migrated map[hookRun]bool
	// renders has the incarnation of each saved render that was made in time for its teardown to know of it, by UID.
	renders map[string]*life
}

// hookRun is a hook's object on one occasion.
type hookRun struct {
	life *life
	place
	occasion string
}

func newChartLedger() chartLedger {
	return chartLedger{started: map[hookRun]*work{}, migrated: map[hookRun]bool{}, renders: map[string]*life{}}
}

// noteForRelease is for a change to a saved render or to a chart's CRD, which are in no inventory.
func (c *checker) noteForRelease(site *site, change model.Change, order *executor.Order) {
	object := change.Object()
	owner := object.Labels[executor.LabelRenderOf]
	switch w := c.works[object.UID]; {
	case order.Command.Chart.Helm != nil && object.Labels[charts.LabelName] == order.Command.Chart.Helm.Name && object.Key.Kind == "Secret":
		c.noteHelmSecret(site, change, c.byID[order.Instance.Incarnation()])
		if change.After != nil && object.Labels[charts.LabelOwner] == charts.OwnerHelm {
			c.noteHandBack(c.byID[order.Instance.Incarnation()], order.Command.Chart.Release)
		}
	case order.Command.Chart.Helm != nil && w != nil && w.life.instance.UID == order.Instance.UID && !deletes(change):
		w.excused = "it was handed back to Helm"
	case owner == "" && (object.Key.Kind != "CustomResourceDefinition" || deletes(change)):
		c.fail(isolation, "command %d of %s, which is for a release, changed %s", order.Command.Number, order.Instance.Ref, object.Key)
	case owner != "" && owner != order.Instance.Incarnation():
		c.fail(isolation, "%s changed %s, which is another incarnation's", order.Instance.Ref, object.Key)
	case owner != "" && change.Before == nil && c.ledgers.pending(order.Instance, order.Command):
		c.charts.renders[object.UID] = c.byID[owner]
	}
}

// noteHandBack lets all of a release stay, since a hand-back need not change each object. Only a teardown takes hooks along.
func (c *checker) noteHandBack(l *life, release string) {
	for _, w := range c.works {
		if w.life == l && w.release == release && (w.hook == "" || c.alive(l)) {
			w.excused = "it was handed back to Helm"
		}
	}
}

// noteHelmSecret is for a change to one of the Secrets in which Helm keeps a release.
func (c *checker) noteHelmSecret(site *site, change model.Change, l *life) {
	if deletes(change) && change.Before.Labels[charts.LabelOwner] == charts.OwnerHelm {
		c.fail(noWrongDelete, "%s deleted %s, which is Helm's", l.key, change.Before.Key)
	}
	if change.After == nil || change.After.Labels[charts.LabelOwner] == charts.OwnerHelm || c.suite.design == nil {
		return
	}
	// The hooks of a release that is taken over have run before.
	release, _ := modelHelm{}.ReadRelease(context.Background(), kube.Object{Raw: kube.Encode(change.After.Tree)}, nil) // An empty Secret has none.
	job := model.Key{Group: "batch", Kind: "Job", Namespace: release.Namespace, Name: release.Name + "-migrate"}
	c.charts.migrated[hookRun{l, place{site, job}, valuesDigest(release.Values)}] = true
}

// outlastsTeardown reports whether an object is a saved render that an ordinary teardown has left behind.
func (c *checker) outlastsTeardown(site *site, object *model.Object) bool {
	l := c.charts.renders[object.UID]
	return l != nil && c.object(l) == nil && !l.untidy && !l.abandoned && !site.wasCutOff
}

// noteChartObject is for an apply of one of a chart's objects or hooks.
func (c *checker) noteChartObject(change model.Change, w *work, desired *events.Desired) {
	w.ofChart, w.hook, w.release = true, desired.Hook, desired.Release
	for _, other := range c.works {
		if w.hook == "" && other.hook != "" && other.life == w.life && other.release == w.release {
			other.resource = w.resource // A hook stays with its release when the resource gets another id.
		}
	}
	w.data = w.data || slices.ContainsFunc(desired.Secrets, func(field events.SecretField) bool { return field.Rendered().Generated })
	if c.suite.design == nil || change.After == nil {
		return
	}
	if w.key.Kind == "Secret" {
		w.generated, w.data, w.password = []string{passwordKey}, true, kube.TextAt(change.After.Tree, "data", passwordKey)
		if !slices.Contains(c.secrets, w.password) {
			c.noteSecret(w.password)
		}
	}
	values, l := change.After.Annotations[valuesAnnotation], w.life
	job := place{w.site, model.Key{Group: "batch", Kind: "Job", Namespace: w.key.Namespace, Name: strings.TrimSuffix(w.key.Name, "config") + "migrate"}}
	// An adoption may first take a label off what an earlier incarnation applied.
	isApplied := change.After.Labels[events.LabelIncarnation] == l.instance.Incarnation()
	if isApplied && values != "" && w.hook == "" && !c.charts.migrated[hookRun{l, job, values}] {
		c.fail(order, "Reckon applied %s for %s before the hook that comes first had succeeded", w.site.describe(w.key), l.key)
	}
}

// checkHook follows a hook's Job as its controller starts and ends it.
func (c *checker) checkHook(before, after *model.Object, w *work) {
	if kube.Holds(after.Tree, "Complete") {
		c.charts.migrated[hookRun{w.life, w.place, after.Annotations[valuesAnnotation]}] = true
	}
	if kube.ValueAt(before.Tree, "status", "startTime") != nil || kube.ValueAt(after.Tree, "status", "startTime") == nil {
		return
	}
	run := hookRun{w.life, w.place, w.hook}
	earlier := c.charts.started[run]
	// Nothing tells of a Job which was deleted while the record of it was lost.
	if earlier != nil && earlier != w && (!earlier.unrecorded || !earlier.dropped) {
		c.fail(deduplication, "the hook %s ran twice for one %s", w.site.describe(w.key), w.hook)
	}
	c.charts.started[run] = w
}

// renderChart gives the objects of the model chart. What another chart gives may depend on when it was rendered, and so is not known.
func (c *checker) renderChart(resource *workflow.Resource, scope expr.Scope, instance events.Ref) (manifests []map[string]any, known bool) {
	request, _, err := resource.ChartRequest(scope, instance)
	if err != nil || c.suite.design == nil {
		return nil, false
	}
	values, _ := kube.Object{Raw: request.Values}.Fields() // The compiler has encoded them.
	delete(values, "token")
	source := c.hub.Find(model.Key{Kind: "Secret", Namespace: instance.Namespace, Name: "source"})
	if source != nil && request.Secrets != nil {
		values["token"] = decoded(kube.TextAt(source.Tree, "data", "token"))
	}
	return modelObjects(request.Release, values, ""), true
}

// makesJobs is false of a chart, since the only one whose objects are known has Jobs only as hooks.
func makesJobs(resource *workflow.Resource) bool {
	return resource.Chart == nil && resource.MayMake("Job")
}
