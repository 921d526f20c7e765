package sim

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

// located is an object with the cluster that it is in.
type located struct {
	site *site
	*model.Object
}

// scope gives a scenario's conditions the objects as the clusters have them, and not as Reckon believes them to be.
func (p *scenarioPlay) scope(revision *workflow.Revision) expr.Scope {
	return func(name string) (any, bool) {
		if name == expr.VarOutputs {
			return p.outputTree(), true
		}
		trees := []any{}
		for _, object := range p.objectsOf(revision, name) {
			trees = append(trees, object.Tree)
		}
		switch {
		case isList(revision, name):
			return trees, true
		case len(trees) == 0:
			return nil, true
		}
		return trees[0], true
	}
}

func isList(revision *workflow.Revision, id string) bool {
	if use := revision.Use(id); use != nil {
		return use.Name == nil
	}
	resource := revision.Resource(id)
	return resource != nil && (resource.IsList() || resource.Targets != nil)
}

func (p *scenarioPlay) outputTree() map[string]any {
	tree := map[string]any{}
	for name, output := range p.state().Outputs {
		plan, step := splitStep(name)
		value, _ := kube.Decode(output) // The engine has recorded it as JSON.
		model.Set(tree, value, plan, step)
	}
	return tree
}

// objectsOf finds what self or an id stands for, by cluster and then by name.
func (p *scenarioPlay) objectsOf(revision *workflow.Revision, id string) []located {
	if use := revision.Use(id); use != nil {
		return p.usedObjects(revision, use)
	}
	if id != expr.VarSelf {
		return p.childrenOf(id, isList(revision, id))
	}
	if object := p.hub.Find(p.instanceKey); object != nil {
		return []located{{p.hub, object}}
	}
	return nil
}

// childrenOf includes what the instance has left behind, so that a scenario can ask whether something was kept.
func (p *scenarioPlay) childrenOf(id string, many bool) (found []located) {
	for _, site := range p.sites {
		for _, object := range site.Objects() {
			if w := p.checker.works[object.UID]; w != nil && w.resource == id && w.hook == "" && p.isTested(w.life) {
				found = append(found, located{site, object})
			}
		}
	}
	if many || len(found) == 0 {
		return found
	}
	// A rename may have left an older one.
	newest := slices.MaxFunc(found, func(a, b located) int {
		x, y := p.checker.works[a.UID], p.checker.works[b.UID]
		return cmp.Or(slices.Index(p.checker.lives, x.life)-slices.Index(p.checker.lives, y.life), cmp.Compare(x.command, y.command))
	})
	return []located{newest}
}

// usedObjects goes by the instance as it last was, and finds nothing if the use's ref has no value.
func (p *scenarioPlay) usedObjects(revision *workflow.Revision, use *workflow.Use) (found []located) {
	scope := with(p.scope(revision), map[string]any{expr.VarSelf: p.lastInstance})
	var ref [3]any
	for i, template := range []*expr.Template{use.Name, use.Namespace, use.Selector} {
		if template == nil {
			continue
		}
		value, err := template.Eval(scope)
		if err != nil {
			return nil
		}
		ref[i] = value
	}
	name, namespace, selector := kube.TextAt(ref[0]), cmp.Or(kube.TextAt(ref[1]), p.instanceKey.Namespace), selectorOf(kube.MapAt(ref[2]))
	for _, object := range p.hub.Objects() {
		isOfKind := object.Key.Kind == use.Kind.Kind && object.Key.Group == use.Kind.Group
		isInReach := object.Namespace == "" || namespace == "*" || object.Namespace == namespace
		if isOfKind && isInReach && (use.Name == nil || object.Name == name) && selector.Matches(labels.Set(object.Labels)) {
			found = append(found, located{p.hub, object})
		}
	}
	return found
}

// selectorOf gives one that matches nothing for a tree that is no label selector.
func selectorOf(tree map[string]any) labels.Selector {
	var terms metav1.LabelSelector
	if runtime.DefaultUnstructuredConverter.FromUnstructured(tree, &terms) != nil {
		return labels.Nothing()
	}
	selector, err := metav1.LabelSelectorAsSelector(&terms)
	if err != nil {
		return labels.Nothing()
	}
	return selector
}
