package authoring

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
)

// preview is what is known offline about one instance.
type preview struct {
	*Bundle
	revision  *workflow.Revision
	namespace string
	// values lacks the variables that are known only at run time.
	values  map[string]any
	leftOut []string
	// size counts the bytes that have been rendered.
	size int
	// makers has the resource of each object that is sure to be made.
	makers map[string]*workflow.Resource
}

func (p *preview) scope(name string) (any, bool) {
	value, ok := p.values[name]
	return value, ok
}

func (p *preview) eval(t *expr.Template) (any, error) { return t.Preview(p.scope, p.known) }

// evalWithinLimit counts what a template gives towards the limit that the engine sets.
func (p *preview) evalWithinLimit(t *expr.Template) (any, error) {
	value, err := p.eval(t)
	if err != nil {
		return nil, err
	}
	data, _ := json.Marshal(value) // it is a JSON tree
	p.size += workflow.ObjectOverhead + len(data)
	return value, workflow.CheckRenderedSize(p.size)
}

// known reports whether the cluster would hold the same at a path as the files do.
func (p *preview) known(variable string, path document.Path) bool {
	root, ok := p.values[variable]
	if !ok || root == nil {
		return ok
	}
	if p.revision.Resource(variable) != nil {
		copies, isList := root.([]any)
		if !isList {
			copies = []any{root}
		}
		return !slices.ContainsFunc(copies, func(object any) bool { return !isFinal(object, path) })
	}
	value, present := path.Get(root)
	switch {
	case variable == "item":
		return !hasMark(value) && (present || !hasMark(root))
	case variable == "run":
		return len(path) > 0 && path[0] != "number"
	case variable == "index" || present:
		return true
	}
	return !setByServer(path)
}

// isFinal reports whether a manifest fixes a value. A list or an object may yet gain defaults.
func isFinal(manifest any, path document.Path) bool {
	switch value, _ := path.Get(manifest); value.(type) {
	case nil, map[string]any, []any:
		return false
	default:
		return !hasMark(value)
	}
}

func setByServer(path document.Path) bool {
	written := []string{"name", "namespace", "labels", "annotations"}
	return len(path) > 0 && path[0] == "status" || len(path) > 1 && path[0] == "metadata" && !slices.Contains(written, path[1])
}

func hasMark(value any) bool {
	switch value := value.(type) {
	case string:
		return strings.Contains(value, expr.Unknown)
	case []any:
		return slices.ContainsFunc(value, hasMark)
	case map[string]any:
		return slices.ContainsFunc(slices.Collect(maps.Values(value)), hasMark)
	}
	return false
}

// use looks for a use's objects among the files. If there are none, the use stays unknown.
func (p *preview) use(use *workflow.Use) error {
	var ref [3]any
	for i, template := range []*expr.Template{use.Name, use.Namespace, use.Selector} {
		if template == nil {
			continue
		}
		var err error
		if ref[i], err = p.eval(template); err != nil || hasMark(ref[i]) {
			return err
		}
	}
	namespace, _ := ref[1].(string)
	namespace = cmp.Or(namespace, p.namespace)
	var terms metav1.LabelSelector
	tree, _ := ref[2].(map[string]any)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(tree, &terms); err != nil {
		return fmt.Errorf("uses[%s].ref.selector: %w", use.ID, err)
	}
	selector, err := metav1.LabelSelectorAsSelector(&terms)
	if err != nil {
		return fmt.Errorf("uses[%s].ref.selector: %w", use.ID, err)
	}
	var found []any
	for _, doc := range slices.SortedFunc(slices.Values(p.objects), func(a, b document.Document) int { return cmp.Compare(a.Name, b.Name) }) {
		if !isKind(doc, use.Kind) || use.Name != nil && doc.Name != ref[0] || !selector.Matches(labelsOf(doc.Object)) {
			continue
		}
		object := p.withDefaults(doc)
		if in := p.place(object, use.Kind, p.namespace); in == "" || in == namespace || namespace == "*" {
			found = append(found, object)
		}
	}
	if len(found) > 0 {
		if p.values[use.ID] = found; use.Name != nil {
			p.values[use.ID] = found[0]
		}
	}
	return nil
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
