package workflow

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Rollout says how a new revision reaches the instances. It is no part of a revision.
// As JSON it is kept in the Workflow's status and in the rollout's history.
type Rollout struct {
	// Waves ends with one that has no selector.
	Waves       []Wave  `json:"waves"`
	MaxFailures int     `json:"maxFailures,omitempty"`
	Window      *Window `json:"window,omitempty"`
}

// Wave is the instances that match a selector, and no earlier wave's.
type Wave struct {
	// Selector is written as for kubectl. No two waves have the same.
	Selector string `json:"selector,omitempty"`
	// At most one of Size and Percent is set. With neither, the batches double.
	Size    int             `json:"size,omitempty"`
	Percent int             `json:"percent,omitempty"`
	Pause   metav1.Duration `json:"pause,omitzero"`
	Approve bool            `json:"approve,omitempty"`
	// Message is what the approver is asked.
	Message string `json:"message,omitempty"`
}

// WaveFinder returns a function that gives the index of the wave of an instance with some labels.
func (r Rollout) WaveFinder() func(instanceLabels map[string]string) int {
	selectors := make([]labels.Selector, len(r.Waves)-1)
	for i := range selectors {
		var err error
		selectors[i], err = labels.Parse(r.Waves[i].Selector)
		if err != nil {
			selectors[i] = labels.Nothing() // the compiler writes none that fails
		}
	}
	return func(instanceLabels map[string]string) int {
		for i, selector := range selectors {
			if selector.Matches(labels.Set(instanceLabels)) {
				return i
			}
		}
		return len(selectors)
	}
}

// BatchSize says how many instances may go next, in a wave that the revision affects so many of, and of which so many are done.
func (w Wave) BatchSize(affected, done int) int {
	switch {
	case w.Size > 0:
		return w.Size
	case w.Percent > 0:
		return max(1, affected*w.Percent/100)
	}
	return done + 1
}
