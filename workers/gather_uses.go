package workers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

const everyNamespace = "*"

// used is the value of a use (an object, a list or nil), and the objects in it that are to be held.
type used struct {
	value any
	holds []wantedHold
}

func scopeOf(values map[string]any) expr.Scope {
	return func(name string) (any, bool) {
		value, ok := values[name]
		return value, ok
	}
}

func (g *gatherer) gatherUse(ctx context.Context, turn *engine.Turn, revision *workflow.Revision, use *workflow.Use, live map[string]any, asked map[query]bool) (used, error) {
	q, selector, err := g.queryFor(ctx, revision, use, live)
	var missing *expr.MissingError
	switch {
	case errors.As(err, &missing) && use.Optional, err == nil && use.Name != nil && q.name == "" && use.Optional:
		return used{}, nil
	case errors.As(err, &missing):
		return used{}, await(events.ReasonMissingUse, events.Ref{}, "uses[%s]: waiting for %s to have a value", use.ID, missing.Path)
	case err != nil:
		return used{}, err
	case use.Name != nil && q.name == "":
		return used{}, await(events.ReasonMissingUse, events.Ref{}, "uses[%s]: %s is empty, so it names no %s", use.ID, use.Name.Source(), use.Kind.Kind)
	}
	asked[q] = true
	known, err := g.ask(ctx, q, selector)
	if forbidden(err) {
		g.wakeIn(pollPeriod)
		return used{}, await(events.ReasonForbidden, q.ref(), "uses[%s]: %v", use.ID, err)
	} else if err != nil {
		return used{}, fmt.Errorf("reading %s: %w", q, err)
	}
	if known.noKind && !use.Optional {
		return used{}, await(events.ReasonMissingKind, q.ref(), "uses[%s]: waiting for the cluster to serve %s; install its CRD", use.ID, engine.KindName(use.Kind))
	}
	return g.choose(turn, revision, use, q, known, live)
}

// choose takes from an answer the objects that the instance may use.
func (g *gatherer) choose(turn *engine.Turn, revision *workflow.Revision, use *workflow.Use, q query, known *answer, live map[string]any) (used, error) {
	var result used
	list := []any{}
	for _, object := range known.objects {
		object.fields = withAnnotations(object.fields, object.annotations, revision.AnnotationsRead(use.ID))
		ref := q.ref()
		ref.Namespace, ref.Name = object.Namespace, object.Name
		hold := events.Hold{Object: ref, UID: object.UID}
		if use.Hold && object.Terminating() && !g.holding(turn.State, hold, object.Metadata) && turn.Deletion == nil {
			if use.Name != nil && !use.Optional {
				return used{}, await(events.ReasonMissingUse, ref, "uses[%s]: %s is being deleted, and takes no new users", use.ID, ref)
			}
			continue
		}
		if turn.Deletion == nil {
			if err := usable(use, ref, object, live); err != nil {
				return used{}, err
			}
		}
		list = append(list, object.fields)
		if use.Hold {
			result.holds = append(result.holds, wantedHold{Hold: hold, seen: object.Metadata, query: q})
		}
	}
	switch {
	case use.Name == nil:
		result.value = list
	case len(list) > 0:
		result.value = list[0]
	}
	switch {
	case len(list) > 0 || use.Optional:
		return result, nil
	case use.Name == nil:
		return used{}, await(events.ReasonMissingUse, events.Ref{}, "uses[%s]: waiting for a %s that matches %q", use.ID, use.Kind.Kind, q.selector)
	}
	return used{}, await(events.ReasonMissingUse, q.ref(), "uses[%s]: waiting for %s to exist", use.ID, q.ref())
}

func usable(use *workflow.Use, ref events.Ref, object usedObject, live map[string]any) error {
	if use.ReadyWhen == nil {
		return nil
	}
	if observed, ok := kube.ValueAt(object.fields, "status", "observedGeneration").(int64); ok && observed < object.Generation {
		return await(events.ReasonMissingUse, ref, "uses[%s]: waiting for the status of %s to catch up with its spec", use.ID, ref)
	}
	ready, err := use.ReadyWhen.Bool(func(name string) (any, bool) {
		if name == "each" || name == use.ID {
			return object.fields, true
		}
		return scopeOf(live)(name)
	})
	var missing *expr.MissingError
	switch {
	case err != nil && !errors.As(err, &missing):
		return await(events.ReasonExpression, ref, "%v", err)
	case !ready:
		return await(events.ReasonMissingUse, ref, "uses[%s]: waiting for %s to be ready: %s", use.ID, ref, use.ReadyWhen.Source())
	}
	return nil
}

func (g *gatherer) queryFor(ctx context.Context, revision *workflow.Revision, use *workflow.Use, live map[string]any) (query, labels.Selector, error) {
	q := query{kind: use.Kind, namespace: g.instance().Namespace, as: revision.User}
	selector, err := evaluateRef(use, scopeOf(live), &q)
	if missing := (*expr.MissingError)(nil); errors.As(err, &missing) {
		return q, nil, err
	} else if err != nil {
		return q, nil, await(events.ReasonExpression, events.Ref{}, "%v", err)
	}
	switch resource, err := g.cluster.Resolve(ctx, q.kind); {
	case errors.Is(err, kube.ErrNoKind):
	case err != nil:
		return q, nil, err
	case !resource.Namespaced:
		q.namespace = ""
	case q.namespace == everyNamespace && (q.name != "" || !revision.OtherNamespaces && g.instance().Namespace != ""):
		return q, nil, await(events.ReasonExpression, events.Ref{}, "uses[%s]: namespace %q needs a selector, and spec.otherNamespaces: true", use.ID, everyNamespace)
	case q.namespace == "" && q.name != "":
		return q, nil, await(events.ReasonExpression, events.Ref{}, "uses[%s]: ref needs a namespace, since the instance has none", use.ID)
	}
	if q.namespace == everyNamespace {
		q.namespace = ""
	}
	if use.Name != nil && q.name == "" { // nothing will be read
		return q, selector, nil
	}
	return q, selector, g.confine(revision, use, q)
}

func evaluateRef(use *workflow.Use, scope expr.Scope, q *query) (labels.Selector, error) {
	if use.Namespace != nil {
		namespace, err := use.Namespace.Text(scope)
		if err != nil {
			return nil, err
		}
		if namespace != "" {
			q.namespace = namespace
		}
	}
	if use.Name != nil {
		var err error
		q.name, err = use.Name.Text(scope)
		return labels.Everything(), err
	}
	tree, err := use.Selector.Eval(scope)
	if err != nil {
		return nil, err
	}
	var fields metav1.LabelSelector
	var selector labels.Selector
	err = json.Unmarshal(kube.Encode(tree), &fields)
	if err == nil {
		selector, err = metav1.LabelSelectorAsSelector(&fields)
	}
	if err != nil {
		return nil, fmt.Errorf("uses[%s].ref.selector: %w", use.ID, err)
	}
	q.selector = selector.String()
	return selector, nil
}

// confine limits a use to the namespaces that a child may be in, so that an instance can neither read nor hold what its author has no right to.
func (g *gatherer) confine(revision *workflow.Revision, use *workflow.Use, q query) error {
	const remedy = "set spec.otherNamespaces: true in the Workflow to allow that"
	home := g.instance().Namespace
	readsOwnNamespace := q.kind.Group == "" && q.kind.Kind == "Namespace" && q.name == home && !use.Hold
	switch {
	case home == "" || revision.OtherNamespaces || q.namespace == home || readsOwnNamespace:
		return nil
	case q.namespace == "":
		return await(events.ReasonExpression, events.Ref{}, "uses[%s]: %s is cluster-scoped; %s", use.ID, q, remedy)
	}
	return await(events.ReasonExpression, events.Ref{}, "uses[%s]: %s is in namespace %q, not the instance's; %s", use.ID, q, q.namespace, remedy)
}
