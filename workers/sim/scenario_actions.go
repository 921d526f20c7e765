package sim

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/authoring/scenario"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

// act plays any step but an expectation. One that cannot be done fails the scenario, whose later steps count on it.
func (p *scenarioPlay) act(step scenario.Step) {
	switch {
	case p.failure != nil:
	case step.Patch != nil:
		p.patch(step.Patch)
	case step.Request != nil && step.Request.Workflow != "":
		p.makeRolloutRequest(*step.Request)
	case step.Request != nil:
		p.makeScriptedRequest(*step.Request)
	case step.Apply != nil:
		p.applyAll(step.Apply)
	case step.Delete != nil:
		p.delete(*step.Delete)
	default:
		p.scriptResults(step)
	}
}

func (p *scenarioPlay) patch(patch map[string]any) {
	const expected = "the patch is applied"
	object := p.hub.Find(p.instanceKey)
	if object == nil {
		p.missf(expected, "%s is gone", p.instanceKey)
		return
	}
	if err := p.user(p.hub).Edit(object, func(tree map[string]any) { scenario.MergePatch(tree, patch) }); err != nil {
		p.missf(expected, "%v", err)
	}
}

func (p *scenarioPlay) makeScriptedRequest(request events.Request) {
	expected := fmt.Sprintf("the request to %s is accepted", request.Action)
	request.By = userActor
	if l := p.life(); l == nil || !p.request(l, request) {
		p.missf(expected, "nobody to ask; %s", p.describeStanding())
		return
	}
	id := fmt.Sprintf("r%d", p.requests)
	p.awaitQuiet()
	answers := p.state().Answers
	switch i := slices.IndexFunc(answers, func(answer engine.Answer) bool { return answer.ID == id }); {
	case i < 0:
		p.missf(expected, "no answer; %s", p.describeStanding())
	case !answers[i].Accepted:
		p.missf(expected, "%s; %s", answers[i].Message, p.describeStanding())
	}
}

func (p *scenarioPlay) makeRolloutRequest(request events.Request) {
	key := workflowKey(request.Workflow)
	expected := fmt.Sprintf("%s accepts the request to %s", key, request.Action)
	if object := p.hub.Find(key); object == nil || !p.askWorkflow(object, request.Action) {
		p.missf(expected, "it does not exist")
		return
	}
	id := fmt.Sprintf("r%d", p.requests)
	p.awaitQuiet()
	var answers []any
	if object := p.hub.Find(key); object != nil {
		answers = kube.ListAt(object.Tree, "status", "requests")
	}
	switch i := slices.IndexFunc(answers, func(answer any) bool { return kube.TextAt(answer, "id") == id }); {
	case i < 0:
		p.missf(expected, "no answer")
	case kube.ValueAt(answers[i], "accepted") != true:
		p.missf(expected, "%s", kube.TextAt(answers[i], "message"))
	}
}

func (p *scenarioPlay) applyAll(objects []scenario.Object) {
	for _, object := range objects {
		p.applyManifest(object.Object)
		if object.Revision != nil {
			p.awaitAccepted(object)
		}
	}
}

// awaitAccepted fails on a refused Workflow, whose instances would go on as before and so meet many an expectation.
func (p *scenarioPlay) awaitAccepted(applied scenario.Object) {
	p.awaitQuiet()
	object := p.hub.Find(workflowKey(applied.Name))
	expected := fmt.Sprintf("Workflow/%s is accepted", applied.Name)
	switch {
	case object == nil:
		p.missf(expected, "it is gone")
	case !saysReady(object) || kube.TextAt(object.Tree, "status", "revision") != applied.Revision.Hash:
		ready := kube.Condition(object.Tree, "Ready")
		p.missf(expected, "%s: %s", kube.TextAt(ready, "reason"), kube.TextAt(ready, "message"))
	}
}

func keyIn(cluster *model.Cluster, manifest map[string]any, namespace string) model.Key {
	name := nameOf(manifest)
	name.Namespace = cmp.Or(name.Namespace, namespace)
	key, _ := cluster.KeyOf(name) // Every kind in play is served.
	return key
}

// keyOf puts an object that names no namespace in the instance's.
func (p *scenarioPlay) keyOf(manifest map[string]any) model.Key {
	return keyIn(p.hub.Cluster, manifest, cmp.Or(p.instanceKey.Namespace, defaultNamespace))
}

// applyManifest is kubectl apply, except that it makes the namespace, and that a status is given as if by the object's controller.
func (p *scenarioPlay) applyManifest(manifest map[string]any) {
	key := p.keyOf(manifest)
	p.makeNamespace(key.Namespace)
	var err error
	switch object := p.hub.Find(key); {
	case object == nil:
		_, err = p.user(p.hub).Insert(key, model.Clone(manifest))
	case object.Terminating():
		err = errors.New("it is still being deleted")
	case key == workflowKey(key.Name):
		err = p.user(p.hub).Edit(object, func(tree map[string]any) {
			delete(tree, "spec")
			scenario.Reapply(tree, p.applied[key], manifest)
		})
	default:
		err = p.user(p.hub).Edit(object, func(tree map[string]any) { scenario.Reapply(tree, p.applied[key], manifest) })
	}
	if err != nil {
		p.missf(key.String()+" is applied", "%v", err)
		return
	}
	p.applied[key] = manifest
	object := p.hub.Find(key)
	if status := kube.MapAt(manifest, "status"); status != nil && !p.suite.defines(key) {
		p.ownStatus[object.UID] = model.Clone(status)
		p.hub.Reconsider()
	}
	if i := slices.IndexFunc(p.suite.targets, func(target *given) bool { return target.key == key }); i >= 0 {
		p.reportTarget(i)
	}
}

func (p *scenarioPlay) makeNamespace(name string) {
	key := model.Key{Kind: "Namespace", Name: name}
	for _, site := range p.sites {
		if name != "" && site.Find(key) == nil {
			_, _ = p.user(site).Insert(key, map[string]any{}) // If the name is refused, so is the object.
		}
	}
}

func (p *scenarioPlay) delete(deletion scenario.Deletion) {
	var found []located
	if deletion.ID != "" {
		found = p.objectsOf(deletion.Revision, deletion.ID)
	} else {
		found = p.objectsNamed(deletion.Kind, deletion.Name)
	}
	if len(found) == 0 {
		p.missf(fmt.Sprintf("%s exists, so that it can be deleted", deletion), "there is no such object")
	}
	for _, object := range found {
		p.user(object.site).Remove(object.Object, metav1.DeletePropagationBackground)
	}
}

// objectsNamed prefers the one in the instance's namespace.
func (p *scenarioPlay) objectsNamed(kind, name string) (found []located) {
	for _, object := range p.hub.Objects() {
		if object.Key.Kind != kind || object.Name != name {
			continue
		}
		if object.Namespace == p.instanceKey.Namespace {
			return []located{{p.hub, object}}
		}
		found = append(found, located{p.hub, object})
	}
	return found
}
