package workflow

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

const workloadKinds = "StatefulSet, Deployment, DaemonSet or ReplicaSet"

// podsSchema describes a list of [events.ListedPod].
var podsSchema = schema.ListOf(schema.ObjectOf(schema.Fields{
	"name": schema.String(), "namespace": schema.String(), "workload": schema.String(), "ordinal": schema.Integer(),
	"ip": schema.String(), "node": schema.String(), "labels": schema.MapOf(schema.String()),
	"ready": schema.OfType(document.TypeBoolean), "updated": schema.OfType(document.TypeBoolean),
}))

func refOf(kind kube.Kind) events.Ref { return events.Ref{Group: kind.Group, Kind: kind.Kind} }

// podsVariables gives the names that pods(ID) adds to the ids.
func (c *compiler) podsVariables() (names []string) {
	if !bytes.Contains(c.revision.data, []byte("pods")) {
		return nil
	}
	for _, id := range append(document.SortedKeys(c.objects), expr.VarSelf) {
		names = append(names, expr.PodsVariable(id))
	}
	return names
}

// whyNoPods says why pods(ID) cannot be read here, or gives "".
func (c *compiler) whyNoPods(id string, at site) string {
	object, kind := c.objects[id], c.kindOf(id)
	switch {
	case at.plan == nil && !at.isLet:
		return "pods can be read only in steps, since they are not watched; read the workload's status instead"
	case object.isUse:
		return id + " is a use, and only the instance's own pods can be read"
	case object.hasTarget:
		return id + " has targets, and pods in other clusters are out of reach; make a Job there, as a resource with targets"
	case kind != kube.Kind{} && !refOf(kind).IsWorkload():
		return fmt.Sprintf("the kind of %s is %s; name a %s", id, kind.Kind, workloadKinds)
	}
	return ""
}

// podsReadBy lists the ID of each pods(ID) in the templates.
func podsReadBy(templates ...*expr.Template) (ids []string) {
	for _, t := range templates {
		for _, variable := range t.Mentions() {
			if id, isPods := expr.PodsOf(variable); isPods {
				ids = appendNew(ids, id)
			}
		}
	}
	return ids
}

// notePods notes the pods that a step's templates read. A step that cannot do without them is skipped if their resource is left out.
func (s *Step) notePods(templates []sitedTemplate) {
	for _, t := range templates {
		s.Pods = appendNew(s.Pods, podsReadBy(t.Template)...)
		if t.Template != s.When && t.Template != s.ForEach && t.Template != s.Parallel {
			s.PodsInAttempt = appendNew(s.PodsInAttempt, podsReadBy(t.Template)...)
		}
	}
	for _, variable := range slices.Clone(s.Refers) {
		if id, isPods := expr.PodsOf(variable); isPods {
			s.Refers = append(s.Refers, id)
		}
	}
}

// ItemsArePods reports whether the forEach that the step is under, its own or its group's, reads pods.
func (s *Step) ItemsArePods() bool {
	if s.ForEach == nil && s.Group != nil {
		return s.Group.ItemsArePods()
	}
	return podsReadBy(s.ForEach) != nil
}

var podField = textField("The name of one of the instance's own pods, such as ${item.name} under forEach: ${pods(servers)}.")

// checkHasPods refuses a step on a pod if the instance can have none within reach. Suits says which kinds have such pods.
func (k *checker) checkHasPods(n document.Node, s *Step, suits func(events.Ref) bool) {
	hasPods := func(resource *Resource) bool {
		return resource.Kinds == nil || slices.ContainsFunc(resource.Kinds, func(kind kube.Kind) bool { return suits(refOf(kind)) })
	}
	isLocal := func(resource *Resource) bool { return hasPods(resource) && !resource.isRemote() }
	switch verb := n.Get(string(s.Verb)); {
	case suits(refOf(k.revision.Kind)), slices.ContainsFunc(k.revision.Resources, isLocal):
	case slices.ContainsFunc(k.revision.Resources, hasPods):
		k.KeyErrorf(verb, "the workflow's pods are all in targets, where %s cannot reach; make a Job there, as a resource with targets", s.Verb)
	default:
		k.KeyErrorf(verb, "works only on the instance's own pods, and no resource is a %s", workloadKinds)
	}
}
