package workflow

import (
	"slices"

	"github.com/reckon-dev/reckon/internal/kube"
)

// Needs is what a revision asks of clusters and workers, beside the kind of its instances. Each list has no repeats.
type Needs struct {
	// Children are made in the local cluster, by resources or by steps. RemoteChildren are made in targets.
	Children, RemoteChildren []kube.Kind
	// Used holds the kinds of the uses, and Held those of the uses with a hold.
	Used, Held []kube.Kind
	Verbs      []Verb
	// LocalSecrets and RemoteSecrets mean that a secretValue may be read there, so Secrets must be watched.
	LocalSecrets, RemoteSecrets bool
	// Pods means that a step reads pods or acts on one.
	Pods bool
	// Checkpoint means that losing a history could repeat a step, pass an approval, leave a change half done until its next window, or undo what a plan has left in place.
	Checkpoint bool
	// LocalCharts and RemoteCharts mean that a chart goes there, so there are children of kinds that only rendering tells.
	LocalCharts, RemoteCharts bool
}

// Charts reports whether any resource is a chart.
func (n Needs) Charts() bool { return n.LocalCharts || n.RemoteCharts }

// Targets reports whether any resource goes to remote clusters.
func (n Needs) Targets() bool { return n.RemoteCharts || len(n.RemoteChildren) > 0 }

// Needs gives what the revision needs. Its lists must not be changed.
func (r *Revision) Needs() Needs { return r.needs }

func (r *Revision) collectNeeds() Needs {
	var needs Needs
	for _, resource := range r.Resources {
		if resource.Targets == nil {
			needs.Children = appendNew(needs.Children, resource.Kinds...)
			needs.LocalCharts = needs.LocalCharts || resource.isChart()
		} else {
			needs.RemoteChildren = appendNew(needs.RemoteChildren, resource.Kinds...)
			needs.RemoteCharts = needs.RemoteCharts || resource.isChart()
		}
	}
	needs.Checkpoint = needs.Charts()
	for _, use := range r.Uses {
		needs.Used = appendNew(needs.Used, use.Kind)
		if use.Hold {
			needs.Held = appendNew(needs.Held, use.Kind)
		}
	}
	for _, plan := range r.Plans {
		needs.Checkpoint = needs.Checkpoint || plan.Window != nil
		for _, step := range plan.Steps {
			needs.Verbs = appendNew(needs.Verbs, step.Verb)
			traits := step.Verb.Traits()
			needs.Pods = needs.Pods || step.Pods != nil || traits.RunsInPod || traits.Evicts
			if traits.RunsJob {
				needs.Children = appendNew(needs.Children, jobKind)
			}
			if traits.HasSideEffects || traits.AsksApproval || traits.IsGroup || step.Once || step.With != nil {
				needs.Checkpoint = true
			}
		}
	}
	if r.CopiesSecrets() {
		needs.LocalSecrets = needs.LocalCharts || slices.ContainsFunc(needs.Children, kube.Kind.IsSecret)
		needs.RemoteSecrets = needs.RemoteCharts || slices.ContainsFunc(needs.RemoteChildren, kube.Kind.IsSecret)
	}
	return needs
}

func appendNew[T comparable](list []T, items ...T) []T {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

// AsksApproval reports whether a plan other than the delete plan has an approve step.
func (r *Revision) AsksApproval() bool {
	return slices.ContainsFunc(r.Plans, func(plan *Plan) bool { return plan.Name != planDelete && plan.AsksApproval() })
}

// AsksApproval reports whether the plan has an approve step. A nil Plan has none.
func (p *Plan) AsksApproval() bool {
	return p != nil && slices.ContainsFunc(p.Steps, func(step *Step) bool { return step.Verb.Traits().AsksApproval })
}
