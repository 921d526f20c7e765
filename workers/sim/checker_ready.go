package sim

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

// Ready is true: only while every declared resource exists and is well, judged from the live objects.

// readyLag is how long a status may be behind, once no fault keeps Reckon from hearing or writing.
const readyLag = 15 * time.Second

// checkReadyIsTrue is for when things have settled.
func (s *simulation) checkReadyIsTrue() {
	if s.failure != nil || s.checker.untruth() == "" {
		return
	}
	s.runFor(readyLag)
	s.settle()
	if untruth := s.checker.untruth(); untruth != "" && s.undisturbed() {
		s.fail(readyIsTrue, "%s", untruth)
	}
}

func saysReady(instance *model.Object) bool {
	return kube.Holds(instance.Tree, "Ready") && kube.ValueAt(instance.Tree, "status", "observedGeneration") == any(instance.Generation)
}

// untruth names an instance that says that it is Ready and is not.
func (c *checker) untruth() string {
	for _, l := range c.lives {
		instance := c.object(l)
		if instance == nil || l.revision.Attached || !saysReady(instance) {
			continue
		}
		if flaw := c.flaw(l, instance); flaw != "" {
			return fmt.Sprintf("%s says that it is Ready, but %s", l.key, flaw)
		}
	}
	return ""
}

func (c *checker) flaw(l *life, instance *model.Object) (flaw string) {
	if saysPostponed(instance) {
		return c.flawWhilePostponed(l)
	}
	c.eachDeclared(l, instance, func(resource *workflow.Resource, site *site, manifests []map[string]any) {
		for _, manifest := range manifests {
			key := keyIn(c.hub.Cluster, manifest, l.key.Namespace)
			if wrong := c.wrongWith(resource, manifest, site.Find(key)); wrong != "" && flaw == "" {
				flaw = site.describe(key) + " " + wrong
			}
		}
	})
	deploy := c.revisionOf(l).Plan("deploy")
	for _, step := range deploy.Steps {
		if flaw == "" && step.Once && !l.skipped && c.owesInEveryEdition(l, step) {
			flaw = "its once step " + step.Name + " has never succeeded"
		}
	}
	return flaw
}

// owesInEveryEdition is false of a step that was added or renamed, since deploy may have run before that.
func (c *checker) owesInEveryEdition(l *life, step *workflow.Step) bool {
	return !slices.ContainsFunc(c.editionsOf(l), func(e *edition) bool {
		deploy := e.revision.Plan("deploy")
		return !slices.ContainsFunc(deploy.Steps, func(other *workflow.Step) bool { return other.Name == step.Name }) || !c.owes(l, deploy, step)
	})
}

// wrongWith says what keeps a declared object from being well, or is empty.
func (c *checker) wrongWith(resource *workflow.Resource, manifest map[string]any, object *model.Object) string {
	switch {
	case resource.Manual, object == nil && makesJobs(resource): // A Job that has finished may go.
		return ""
	case object == nil:
		return "does not exist"
	case object.Terminating() && !makesJobs(resource):
		return "is being deleted"
	case resource.ReadyWhen != nil:
		ready, err := resource.ReadyWhen.Bool(with(nil, map[string]any{"each": object.Tree, resource.ID: object.Tree}))
		if err == nil && !ready {
			return "does not meet its readyWhen"
		}
		return ""
	}
	switch object.Key.Kind {
	case "Deployment", "StatefulSet", "ReplicaSet":
		return c.wrongWithPods(manifest, object)
	case "PersistentVolumeClaim":
		if kube.TextAt(object.Tree, "status", "phase") != "Bound" {
			return "is not bound"
		}
	case "Job":
		if kube.Holds(object.Tree, "Failed") && !kube.Holds(object.Tree, "Complete") {
			return "has failed"
		}
	}
	if c.suite.reportsReady(object.Key) && !kube.Holds(object.Tree, "Ready") {
		return "is not Ready"
	}
	return ""
}

func (c *checker) wrongWithPods(manifest map[string]any, object *model.Object) string {
	wanted, _ := kube.ValueAt(object.Tree, "spec", "replicas").(int64)
	ready, _ := kube.ValueAt(object.Tree, "status", "readyReplicas").(int64)
	if ready < wanted {
		return fmt.Sprintf("has %d of %d pods ready", ready, wanted)
	}
	w := c.works[object.UID]
	stopped := wanted == 0 && kube.ValueAt(manifest, "spec", "replicas") != any(int64(0))
	if stopped && w != nil && c.ledgers.of(w.life.instance.Incarnation()).failed[w.run] {
		return "was left stopped by a run that failed"
	}
	return ""
}

// reportsReady reports whether the objects of a custom kind get a Ready condition once they are well.
func (s *Suite) reportsReady(key model.Key) bool {
	return s.defines(key) || s.declaresConditions(key) && kube.Holds(map[string]any{"status": s.statuses[[2]string{key.Group, key.Kind}]}, "Ready")
}

// eachDeclared renders an instance's templates afresh. It passes over those that depend on the history, such as one that reads an output.
func (c *checker) eachDeclared(l *life, instance *model.Object, visit func(*workflow.Resource, *site, []map[string]any)) {
	variables := c.scopeOf(l, instance)
	for _, resource := range c.revisionOf(l).Resources {
		if resource.Targets != nil {
			c.eachCopy(l, resource, variables, visit)
			continue
		}
		manifests, known := c.render(l, resource, variables)
		if !known {
			continue
		}
		visit(resource, c.hub, manifests)
		live := []any{}
		for _, manifest := range manifests {
			if object := c.hub.Find(keyIn(c.hub.Cluster, manifest, l.key.Namespace)); object != nil {
				live = append(live, object.Tree)
			}
		}
		isList := resource.ForEach != nil || resource.Chart != nil
		if isList && len(live) == len(manifests) {
			variables[resource.ID] = live
		} else if !isList && len(live) == 1 {
			variables[resource.ID] = live[0]
		}
	}
}

func (c *checker) eachCopy(l *life, resource *workflow.Resource, variables map[string]any, visit func(*workflow.Resource, *site, []map[string]any)) {
	for i, given := range c.suite.targets {
		target := c.hub.Find(given.key)
		scope := maps.Clone(variables)
		scope["target"] = map[string]any{"name": target.Name, "labels": kube.MapAt(target.Tree, "metadata", "labels")}
		if !selects(resource.Targets, target.Tree) {
			visit(resource, c.sites[i+1], nil)
		} else if manifests, known := c.render(l, resource, scope); known {
			visit(resource, c.sites[i+1], manifests)
		}
	}
}

// noteServed marks the objects of an instance that has just said that it is Ready.
func (c *checker) noteServed(instance *model.Object) {
	if !saysReady(instance) {
		return
	}
	for _, object := range c.hub.Objects() {
		if w := c.works[object.UID]; w != nil && w.life.instance.UID == instance.UID && !w.life.revision.Attached && c.knows(w) {
			w.served = true
		}
	}
}
