package controllers

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// onceStep holds the names of a once step, as plan/step: its own, then its former ones.
type onceStep []string

// onceChange finds the instances that a revision would make forget a once step.
type onceChange struct {
	// current is nil if it is not known. Every step that an instance has started is then taken to be in it.
	current *workflow.Revision
	// atRisk are the current steps that lose one of their names, and kept all the names in the new revision.
	atRisk []onceStep
	kept   []string
}

func onceSteps(revision *workflow.Revision) []onceStep {
	var steps []onceStep
	for _, plan := range revision.Plans {
		for _, step := range plan.Steps {
			if step.Once {
				steps = append(steps, append(onceStep{plan.Name + "/" + step.Name}, step.Formerly...))
			}
		}
	}
	return steps
}

// newOnceChange gives nil if no instance can be harmed.
func newOnceChange(revision, current *workflow.Revision) *onceChange {
	change := &onceChange{current: current, kept: slices.Concat(onceSteps(revision)...)}
	if current == nil {
		if revision.Attached {
			return nil
		}
		return change
	}
	change.atRisk = slices.DeleteFunc(onceSteps(current), func(step onceStep) bool {
		return !slices.ContainsFunc(step, func(name string) bool { return !change.keeps(name) })
	})
	if len(change.atRisk) == 0 {
		return nil
	}
	return change
}

func (c *onceChange) keeps(name string) bool { return slices.Contains(c.kept, name) }

func (c *onceChange) breakages(instance kube.Object) []breakage {
	if c == nil {
		return nil
	}
	status := instanceStatusOf(instance)
	steps := c.atRisk
	if c.current == nil {
		for _, name := range status.Checkpoint.Once {
			steps = append(steps, onceStep{name})
		}
	}
	var breakages []breakage
	for _, step := range steps {
		names := startedAs(step, status.Checkpoint)
		if names == nil && c.mayStart(instance, step, status.ActivePlan.Name) {
			names = step[:1]
		}
		if names != nil && !slices.ContainsFunc(names, c.keeps) {
			breakages = append(breakages, breakage{document.Path{"spec", "plans"}, fmt.Sprintf(
				"the once step %s is gone, and would run again under another name or without once; if it was renamed or moved, give it formerly: [%[1]s]", names[0])})
		}
	}
	return breakages
}

// startedAs gives the names under which an instance has done a step, or failing that, started it.
func startedAs(step onceStep, checkpoint events.Checkpoint) []string {
	var started, done []string
	for _, name := range step {
		if slices.Contains(checkpoint.Unfinished, name) {
			started = append(started, name)
		} else if slices.Contains(checkpoint.Once, name) {
			done = append(done, name)
		}
	}
	if done != nil {
		return done
	}
	return started
}

// mayStart is true of an instance that is on its way to a step. An attached object's status cannot show how far it is.
func (c *onceChange) mayStart(instance kube.Object, step onceStep, activePlan string) bool {
	if c.current != nil && c.current.Attached {
		return c.current.Selector.Matches(labels.Set(instance.Labels))
	}
	return strings.HasPrefix(step[0], activePlan+"/")
}
