package events

import (
	"slices"
	"time"
)

// RolloutCheckpoint is what a Workflow's status keeps of its rollout. An admission takes effect
// only once it is there, so losing JetStream neither admits more nor forgets a halt.
type RolloutCheckpoint struct {
	// Record is the id of the last record with a decision or a new policy. It is empty before the first.
	Record string `json:"record,omitempty"`
	// Number counts the Workflow's rollouts, and Revision is what this one rolls out.
	Number   int       `json:"number,omitempty"`
	Revision string    `json:"revision,omitempty"`
	Started  time.Time `json:"started,omitzero"`
	Admissions
	// Back means that it is going back to the stable revision, and has yet to complete.
	Back      bool `json:"back,omitempty"`
	Surveyed  bool `json:"surveyed,omitempty"`
	Completed bool `json:"completed,omitempty"`
	Suspended bool `json:"suspended,omitempty"`

	// Excused instances neither block nor halt the rollout. Skipped ones are not waited for, either to report or to be the first that is Ready.
	Excused InstanceSet `json:"excused,omitempty"`
	Skipped InstanceSet `json:"skipped,omitempty"`
	Failed  InstanceSet `json:"failed,omitempty"`
	// Failures tells of the first few that count.
	Failures []InstanceFailure `json:"failures,omitempty"`
	Waves    []WaveProgress    `json:"waves,omitempty"`
	Answered []string          `json:"answered,omitempty"`
}

// Admissions says which revision each of a Workflow's instances has been given.
type Admissions struct {
	// Stable is the last revision whose rollout completed. Every instance that is not listed has it.
	Stable string `json:"stable"`
	// Moved holds those that later rollouts have admitted, the latest last.
	Moved []RevisionInstances `json:"moved,omitempty"`
	// Behind holds those that the stable revision's rollout completed without, the pinned ones too.
	Behind []RevisionInstances `json:"behind,omitempty"`
}

// RevisionInstances is the instances that were given one revision.
type RevisionInstances struct {
	Revision  string      `json:"revision"`
	Instances InstanceSet `json:"instances,omitempty"`
}

// MovedTo gives the instances that have been admitted to a revision.
func (a Admissions) MovedTo(revision string) InstanceSet {
	for _, moved := range a.Moved {
		if moved.Revision == revision {
			return moved.Instances
		}
	}
	return ""
}

// HasMoved reports whether a rollout has admitted an instance since the stable revision's.
func (a Admissions) HasMoved(id string) bool { return lastWith(a.Moved, id) != "" }

// Allows reports whether an instance may take a revision without waiting for its turn.
func (a Admissions) Allows(revision, id string) bool {
	if revision == a.Stable {
		return a.HasMoved(id) || lastWith(a.Behind, id) == ""
	}
	return a.MovedTo(revision).Has(id)
}

// RevisionOf gives the revision that an instance was last given.
func (a Admissions) RevisionOf(id string) string {
	for _, groups := range [][]RevisionInstances{a.Moved, a.Behind} {
		if revision := lastWith(groups, id); revision != "" {
			return revision
		}
	}
	return a.Stable
}

// Revisions lists those that [Admissions.RevisionOf] can give.
func (a Admissions) Revisions() []string {
	revisions := []string{a.Stable}
	for _, group := range slices.Concat(a.Behind, a.Moved) {
		if group.Instances != "" && !slices.Contains(revisions, group.Revision) {
			revisions = append(revisions, group.Revision)
		}
	}
	return revisions
}

func lastWith(groups []RevisionInstances, id string) (revision string) {
	for _, group := range slices.Backward(groups) {
		if group.Instances.Has(id) {
			return group.Revision
		}
	}
	return ""
}

// Approval is how far a wave's approval has got. It is empty until it is asked for.
type Approval string

// The stages of an approval.
const (
	ApprovalAsked    Approval = "Asked"
	ApprovalGiven    Approval = "Given"
	ApprovalRejected Approval = "Rejected"
)

// WaveProgress is how far a wave has got. It goes by the wave's selector, so it outlasts other edits of the policy.
type WaveProgress struct {
	Selector string   `json:"selector,omitempty"`
	Approval Approval `json:"approval,omitempty"`
	// Verdict says who approved or rejected it, and why.
	Verdict       string    `json:"verdict,omitempty"`
	WindowSkipped bool      `json:"windowSkipped,omitempty"`
	PausedAt      time.Time `json:"pausedAt,omitzero"`
	// Passed means that its pause is over.
	Passed bool `json:"passed,omitempty"`
}
