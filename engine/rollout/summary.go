package rollout

import (
	"time"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

// Summary is where a Workflow's latest rollout stands.
type Summary struct {
	Number   int       `json:"number"`
	Revision string    `json:"revision"`
	Stable   string    `json:"stable"`
	Started  time.Time `json:"started,omitzero"`
	// Back means that it is going back to the stable revision.
	Back bool `json:"back,omitempty"`
	// RolledOut, Reason and Message are the Workflow's condition.
	RolledOut bool          `json:"rolledOut"`
	Reason    events.Reason `json:"reason"`
	Message   string        `json:"message"`
	// Wave is the one that is under way or waits, from 1, or 0. Until is when a pause ends or the window opens.
	Wave   int       `json:"wave,omitempty"`
	Until  time.Time `json:"until,omitzero"`
	Counts Counts    `json:"instances"`
	// Failures are the first ten that count against the rollout, as they were when they failed.
	Failures []events.InstanceFailure `json:"failures,omitempty"`
}

// Counts is a Workflow's status.instances. An instance is in at most one of the last three.
type Counts struct {
	Total   int `json:"total"`
	Updated int `json:"updated"`
	Failed  int `json:"failed"`
	Pinned  int `json:"pinned"`
}

// Summarize needs a history with at least one record.
func Summarize(s *State) Summary {
	all := s.fleet()
	next := s.next(all)
	summary := Summary{
		Number: s.Number, Revision: s.Revision, Stable: s.Stable, Started: s.Started, Back: s.Back,
		RolledOut: next.reason == ReasonRolledOut, Reason: next.reason, Wave: next.wave, Until: next.until,
		Counts: s.counts(all), Failures: s.Failures,
	}
	if next.decision != nil { // only a history that other rules wrote is left with one to make
		summary.Reason = ReasonProgressing
	}
	summary.Message = s.describe(all, next, summary.Counts)
	return summary
}

func (s *State) counts(all fleet) Counts {
	counts := Counts{Total: len(all)}
	for _, m := range all {
		switch {
		case m.phase == Failed:
			counts.Failed++
		case m.Pin != "":
			counts.Pinned++
		case m.phase == Updated, m.phase == Unseen && s.Completed && s.Allows(s.Revision, m.ID):
			counts.Updated++
		}
	}
	return counts
}

// WaveSummary is a wave of the policy, and its instances in the order of their names.
type WaveSummary struct {
	// Number counts from 1.
	Number int `json:"number"`
	workflow.Wave
	Progress  events.WaveProgress `json:"progress"`
	Instances []InstanceSummary   `json:"instances"`
}

// InstanceSummary is an instance's place in a rollout.
type InstanceSummary struct {
	events.InstanceReport
	Phase Phase `json:"phase"`
	// Admitted is false of one that has the revision because it changed nothing.
	Admitted bool `json:"admitted,omitempty"`
	// Excused means that it neither blocks nor halts the rollout.
	Excused bool `json:"excused,omitempty"`
}

// WavesOf lists every instance under its wave. A completed rollout no longer knows the labels of those that it
// has finished with, and has them in the last wave.
func WavesOf(s *State) []WaveSummary {
	waves := make([]WaveSummary, len(s.Policy.Waves))
	for i, wave := range s.Policy.Waves {
		waves[i] = WaveSummary{Number: i + 1, Wave: wave, Progress: s.progressOf(i + 1), Instances: []InstanceSummary{}}
	}
	for _, m := range s.fleet().sortedByName() {
		wave := &waves[m.wave-1]
		if m.State == "" {
			wave = &waves[len(waves)-1]
		}
		wave.Instances = append(wave.Instances, InstanceSummary{m.InstanceReport, m.phase, m.admitted, s.Excused.Has(m.ID)})
	}
	return waves
}
