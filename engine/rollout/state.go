package rollout

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

// State is all that a rollout history says. The zero value is an empty history.
// What it points to is never changed, only replaced, the map of instances aside.
type State struct {
	// Position and Time are those of the last record.
	Position int64     `json:"position"`
	Time     time.Time `json:"time"`

	// Workflow is as it was last seen, and Policy the rollout policy in that.
	Workflow events.WorkflowSeen `json:"workflow"`
	Policy   workflow.Rollout    `json:"policy"`

	events.RolloutCheckpoint `json:"checkpoint"`
	// Marks holds the record of each recent checkpoint, by which the cluster's is recognised.
	Marks []string `json:"marks,omitempty"`

	// Listed is the revision for which the cluster was last asked what instances there are.
	Listed string `json:"listed,omitempty"`
	// Instances goes by short id.
	Instances map[string]*Instance `json:"instances,omitempty"`
	// Retry is the last in this rollout.
	Retry events.RolloutRetried `json:"retry,omitzero"`

	// Notices are read by no decision.
	Notices engine.Notices `json:"notices,omitzero"`

	Answers []engine.Answer `json:"answers,omitempty"`
	// Forgotten is the time of the newest request that no longer fits in Answers.
	Forgotten time.Time `json:"forgotten,omitzero"`
}

// Instance is an instance as it was last reported.
type Instance struct {
	events.InstanceReport
	// Done means that it has been Ready on the rollout's revision. Later work of its own does not undo that.
	Done bool `json:"done,omitempty"`
}

// String gives the instance's namespace and name.
func (i *Instance) String() string { return qualifiedName(i.Namespace, i.Name) }

func qualifiedName(namespace, name string) string {
	if namespace == "" {
		return name
	}
	return namespace + "/" + name
}

func (i *Instance) isUnwell() bool {
	return i.State == events.InstanceStalled || i.State == events.InstanceDegraded
}

// Clone returns a state that can be folded further without changing this one.
func (s *State) Clone() *State {
	clone := *s
	clone.Instances = maps.Clone(s.Instances)
	return &clone
}

// Lacks reports whether a checkpoint is none of this history's recent ones.
func (s *State) Lacks(checkpoint events.RolloutCheckpoint) bool {
	return !slices.Contains(s.Marks, checkpoint.Record)
}

// HasAnswered reports whether a request has been settled.
func (s *State) HasAnswered(id string) bool {
	return slices.ContainsFunc(s.Answers, func(answer engine.Answer) bool { return answer.ID == id })
}

// News cuts a report down to what the rollout cares about, and says whether that is worth recording.
func (s *State) News(report events.InstanceReport) (events.InstanceReport, bool) {
	if report.Latest != s.Revision {
		return report, false
	}
	known := s.Instances[report.ID]
	report = s.relevant(report, known != nil && known.Done)
	return report, known == nil || !reflect.DeepEqual(known.InstanceReport, report)
}

// IsUnseen reports whether an instance has yet to report in this rollout.
func (s *State) IsUnseen(id string) bool {
	return s.Instances[id] == nil || s.Instances[id].Latest != s.Revision
}

// relevant spares the history the everyday changes of instances that the rollout has finished with.
func (s *State) relevant(report events.InstanceReport, done bool) events.InstanceReport {
	finishedWith := report.Pin != "" || report.Revision == s.Revision && (done || !s.Excused.Has(report.ID))
	if s.Completed && finishedWith {
		return events.InstanceReport{
			ID: report.ID, Namespace: report.Namespace, Name: report.Name,
			Revision: report.Revision, Latest: report.Latest, Pin: report.Pin, PinUnknown: report.PinUnknown,
		}
	}
	if len(report.Labels) == 0 {
		report.Labels = nil // as it is once stored
	}
	return report
}

// RetryFor gives the retry that an instance has been asked to pass on to its failed run, if any.
func (s *State) RetryFor(id string) (events.RolloutRetried, bool) {
	return s.Retry, s.Retry.Instances.Has(id)
}

// RevisionsInUse lists those that an instance runs or has been given. It is whole only if every instance has reported.
func (s *State) RevisionsInUse() (revisions []string, whole bool) {
	revisions, whole = append(s.Revisions(), s.Revision), s.Listed == s.Revision
	for _, instance := range s.Instances {
		whole = whole && instance.Revision != ""
		if instance.Revision != "" && !slices.Contains(revisions, instance.Revision) {
			revisions = append(revisions, instance.Revision)
		}
	}
	slices.Sort(revisions)
	return slices.Compact(revisions), whole
}

// progressOf takes a wave's number, from 1.
func (s *State) progressOf(wave int) events.WaveProgress {
	selector := s.Policy.Waves[wave-1].Selector
	for _, progress := range s.Waves {
		if progress.Selector == selector {
			return progress
		}
	}
	return events.WaveProgress{Selector: selector}
}

// waveWith gives the number of the first wave whose approval is at a stage, or 0.
func (s *State) waveWith(approval events.Approval) int {
	for i, wave := range s.Policy.Waves {
		if wave.Approve && s.progressOf(i+1).Approval == approval {
			return i + 1
		}
	}
	return 0
}

// failing gives the failures that count against the rollout. They include instances that have since recovered or gone.
func (s *State) failing() events.InstanceSet { return s.Failed.Without(s.Excused) }

func (s *State) isHalted() bool { return s.failing().Len() > s.Policy.MaxFailures }
