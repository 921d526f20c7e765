package events

import "fmt"

// DescribeScaleDown words a [ReasonScaleDown] for an approval. It comes after the StatefulSet's name.
func DescribeScaleDown(from, to int64) string {
	return fmt.Sprintf("would go from %d to %d replicas, and the claims of those that go would be deleted (whenScaled: Delete)", from, to)
}

// Protection tells an executor how far a command may go with an object that holds data.
// The zero value allows it to destroy nothing.
type Protection struct {
	// Confirmed means that a person has asked for the object to be deleted, replaced or made anew.
	Confirmed bool `json:"confirmed,omitempty"`
	// Anew limits that to making a lost object again. One that has turned up since, as from a backup, is not covered.
	Anew bool `json:"anew,omitempty"`
	// Named means that a delete step names the object, so that it goes even if it is retained.
	Named bool `json:"named,omitempty"`
	// Contents lists the keys of the instance's objects with data that the engine knows to be in a Namespace. Any other keeps it from being deleted.
	Contents []Key `json:"contents,omitempty"`
	// Existed forbids an apply to create the object, since the new one would be empty or, if it is a Job, run again.
	Existed bool `json:"existed,omitempty"`
	// Generated lists the keys of a Secret that were given a random value, and may not be given another.
	Generated []string `json:"generated,omitempty"`
}

// ConfirmationAsked names the objects whose data an approval of the step gives up.
type ConfirmationAsked struct {
	event
	StepID
	Objects []Ref `json:"objects"`
}

// DependentMade says that the instance owns a ConfigMap whose only job is to lose
// its owner reference if the instance is deleted with its dependents orphaned.
type DependentMade struct{ event }

// RetentionSeen names the resources that the Workflow's spec retains as the instance is deleted, whether or not a run has applied that.
type RetentionSeen struct {
	event
	Resources []string `json:"resources"`
}
