package workers

import (
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

// confine keeps a use where a child may be, so that an instance can neither read nor hold what its author has no right to.
func (l *look) confine(revision *workflow.Revision, use *workflow.Use, q query) error {
	const remedy = "set spec.otherNamespaces: true in the Workflow to allow that"
	home := l.instance().Namespace
	readsOwnNamespace := q.kind.Group == "" && q.kind.Kind == "Namespace" && q.name == home && !use.Hold
	switch {
	case home == "" || revision.OtherNamespaces || q.namespace == home || readsOwnNamespace:
		return nil
	case q.namespace == "":
		return await(events.ReasonExpression, events.Ref{}, "uses[%s]: %s is cluster-scoped; %s", use.ID, q, remedy)
	}
	return await(events.ReasonExpression, events.Ref{}, "uses[%s]: %s is in namespace %q, not the instance's; %s", use.ID, q, q.namespace, remedy)
}
