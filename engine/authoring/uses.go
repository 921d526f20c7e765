package authoring

import (
	"cmp"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
)

// find looks for a use's objects among the files. It gives nil if there are none, or it is not known which are meant.
func (b *Bundle) find(use *workflow.Use, scope expr.Scope, instanceNamespace string) (any, error) {
	var ref [3]any
	for i, template := range []*expr.Template{use.Name, use.Namespace, use.Selector} {
		if template == nil {
			continue
		}
		value, err := template.Eval(scope)
		if err != nil || expr.HasPlaceholder(value) {
			return nil, err
		}
		ref[i] = value
	}
	namespace, _ := ref[1].(string)
	namespace = cmp.Or(namespace, instanceNamespace)
	var terms metav1.LabelSelector
	tree, _ := ref[2].(map[string]any)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(tree, &terms); err != nil {
		return nil, fmt.Errorf("uses[%s].ref.selector: %w", use.ID, err)
	}
	selector, err := metav1.LabelSelectorAsSelector(&terms)
	if err != nil {
		return nil, fmt.Errorf("uses[%s].ref.selector: %w", use.ID, err)
	}
	var found []any
	for _, doc := range slices.SortedFunc(slices.Values(b.objects), func(a, b document.Document) int { return cmp.Compare(a.Name, b.Name) }) {
		if !isKind(doc, use.Kind) || use.Name != nil && doc.Name != ref[0] || !selector.Matches(labelsOf(doc.Object)) {
			continue
		}
		object := b.withDefaults(doc)
		in := b.defaultNamespace(object, use.Kind, instanceNamespace)
		if in == "" || in == namespace || namespace == "*" {
			found = append(found, object)
		}
	}
	switch {
	case found == nil:
		return nil, nil
	case use.Name != nil:
		return found[0], nil
	}
	return found, nil
}

// withDefaults copies an object, and fills in its defaults if a workflow in the bundle defines its kind.
func (b *Bundle) withDefaults(doc document.Document) map[string]any {
	for _, revision := range b.Revisions {
		if isKind(doc, revision.Kind) {
			object, _ := revision.Admit(doc) // Lint has reported the problems
			return object
		}
	}
	return (&unstructured.Unstructured{Object: doc.Object}).DeepCopy().Object
}
