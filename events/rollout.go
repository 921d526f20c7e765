package events

import "encoding/json"

// AnnotationRevision on an instance pins it to the revision that it names, or to [LatestRevision], whatever the rollout does.
const AnnotationRevision = "reckon.dev/revision"

// LatestRevision is the pin that follows a Workflow's newest revision at once.
const LatestRevision = "latest"

// WorkflowRef names a Workflow.
func WorkflowRef(name string) Ref {
	return Ref{Target: Local, Group: Group, Kind: "Workflow", Name: name}
}

// RolloutHistory names the log of a Workflow's rollouts.
func RolloutHistory(workflow, uid string) HistoryID {
	return HistoryID{Key: WorkflowRef(workflow).Key(), Incarnation: uid, Rollout: true}
}

// WorkflowSeen gives the revision and the policy that a Workflow has accepted. It opens a rollout history.
type WorkflowSeen struct {
	event
	Name     string `json:"name"`
	UID      string `json:"uid"`
	Revision string `json:"revision"`
	// Policy is a workflow.Rollout.
	Policy json.RawMessage `json:"policy"`
	// Version is the resource version at which it was read, by which a restore of etcd shows.
	Version uint64 `json:"version"`
}

// RolloutCheckpointFound gives the checkpoint in a Workflow's status, when it does not come from this history.
type RolloutCheckpointFound struct {
	event
	Checkpoint RolloutCheckpoint `json:"checkpoint"`
}

// InstancesListed says how the cluster's instances differ from those that the history knows.
type InstancesListed struct {
	event
	// Revision was the Workflow's at the time.
	Revision string `json:"revision"`
	// Unknown has only each instance's id and name.
	Unknown []InstanceReport `json:"unknown,omitempty"`
	Gone    InstanceSet      `json:"gone,omitempty"`
}

// InstancesSeen is a worker's word on some of its own instances.
type InstancesSeen struct {
	event
	Reports []InstanceReport `json:"reports,omitempty"`
	Gone    InstanceSet      `json:"gone,omitempty"`
}

// InstanceState is how an instance is doing, as far as a rollout cares.
type InstanceState string

// They are named as an instance's conditions are.
const (
	InstanceReady       InstanceState = "Ready"
	InstanceReconciling InstanceState = "Reconciling"
	InstanceDegraded    InstanceState = "Degraded"
	InstanceStalled     InstanceState = "Stalled"
)

// InstanceReport is all that a rollout knows of an instance.
type InstanceReport struct {
	// ID is its [ShortID].
	ID        string `json:"id"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// Revision is the one that it runs. If Latest, the Workflow's newest at the time, is another, then that one would change something.
	Revision string `json:"revision,omitempty"`
	Latest   string `json:"latest,omitempty"`
	// Pin is its annotation. PinUnknown means that this names no stored revision.
	Pin        string `json:"pin,omitempty"`
	PinUnknown bool   `json:"pinUnknown,omitempty"`

	// The rest is left out once the rollout has no more interest in it.
	Labels    map[string]string `json:"labels,omitempty"`
	State     InstanceState     `json:"state,omitempty"`
	Message   string            `json:"message,omitempty"`
	Suspended bool              `json:"suspended,omitempty"`
	// Blocked means that it waits for an approval, or for something that it uses.
	Blocked bool `json:"blocked,omitempty"`
	// Recovering means that it is Degraded only until an object that is ready again has stayed so for a while.
	Recovering bool `json:"recovering,omitempty"`
	// Retried is the id of the rollout's last retry, once the instance has answered it.
	Retried string `json:"retried,omitempty"`
}

// InstanceFailure is an instance that failed or became degraded on the new revision.
type InstanceFailure struct {
	ID        string        `json:"id"`
	Namespace string        `json:"namespace,omitempty"`
	Name      string        `json:"name"`
	State     InstanceState `json:"state"`
	Message   string        `json:"message,omitempty"`
}

// RolloutStarted begins a rollout, in place of any that is under way.
type RolloutStarted struct {
	event
	Number   int    `json:"number"`
	Revision string `json:"revision"`
	// Back means that it goes back to the stable revision, which those that had moved take at once.
	Back bool `json:"back,omitempty"`
}

// RolloutSurveyed says that every instance has reported, and that those which needed a fix have been given it.
type RolloutSurveyed struct{ event }

// InstancesAdmitted lets instances take the rollout's revision.
type InstancesAdmitted struct {
	event
	// Wave counts from 1. It is 0 for unwell instances, which take a fix out of turn.
	Wave      int         `json:"wave,omitempty"`
	Instances InstanceSet `json:"instances"`
	// Excused are those of them that were not well before.
	Excused InstanceSet `json:"excused,omitempty"`
}

// InstancesFailed counts instances against the rollout.
type InstancesFailed struct {
	event
	Failures []InstanceFailure `json:"failures"`
}

// InstancesExcused lets the rollout go on without instances that have failed, are not done, or have not reported.
type InstancesExcused struct {
	event
	Instances InstanceSet `json:"instances"`
}

// WaveApprovalAsked makes a wave, counted from 1, wait for an approval.
type WaveApprovalAsked struct {
	event
	Wave    int    `json:"wave"`
	Message string `json:"message,omitempty"`
}

// WaveApproved lets a wave start.
type WaveApproved struct {
	event
	Wave    int    `json:"wave"`
	Verdict string `json:"verdict"`
}

// WaveRejected halts the rollout before a wave.
type WaveRejected struct {
	event
	Wave    int    `json:"wave"`
	Verdict string `json:"verdict"`
}

// WindowSkipped lets a wave go on outside the window.
type WindowSkipped struct {
	event
	Wave int `json:"wave"`
}

// WavePaused starts the pause that follows a wave.
type WavePaused struct {
	event
	Wave int `json:"wave"`
}

// WavePassed ends a wave's pause.
type WavePassed struct {
	event
	Wave int `json:"wave"`
}

// RolloutRetried forgets the failures and any rejection.
type RolloutRetried struct {
	event
	// Request is empty if nobody asked, since those that failed have recovered and no other is left to admit.
	Request string `json:"request,omitempty"`
	By      string `json:"by,omitempty"`
	// Instances are to retry their failed runs.
	Instances InstanceSet `json:"instances,omitempty"`
}

// RolloutCompleted makes the revision the stable one. It is repeated whenever the instances that it has left behind change.
type RolloutCompleted struct {
	event
	Behind []RevisionInstances `json:"behind,omitempty"`
}

// ReasonMissingRevision is why an instance has no inputs if the revision that it should run is not stored.
const ReasonMissingRevision Reason = "MissingRevision"
