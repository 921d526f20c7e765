package events

import "cmp"

// Workload is a StatefulSet, Deployment, DaemonSet or ReplicaSet of the instance's, or the attached instance itself.
// For an exec it may also be a Pod. Only an object with this UID counts.
type Workload struct {
	Object Ref    `json:"object"`
	UID    string `json:"uid"`
}

// IsWorkload is true of the kinds that keep pods running.
func (r Ref) IsWorkload() bool {
	return r.Group == "apps" && (r.Kind == "StatefulSet" || r.Kind == "Deployment" || r.Kind == "DaemonSet" || r.Kind == "ReplicaSet")
}

// IsPod is true of a Pod.
func (r Ref) IsPod() bool { return r.Group == "" && r.Kind == "Pod" }

// PodQuery asks for the value of pods(ID).
type PodQuery struct {
	ID        string     `json:"id"`
	Workloads []Workload `json:"workloads"`
	// Unless is the [Digest] of an earlier answer. The command is delayed for as long as the answer would be the same.
	Unless string `json:"unless,omitempty"`
}

// ListedPod is one element of that value.
type ListedPod struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Workload  string `json:"workload"`
	// Ordinal is a StatefulSet's, and otherwise the pod's place among its workload's.
	Ordinal int64  `json:"ordinal"`
	IP      string `json:"ip"`
	Node    string `json:"node"`
	Ready   bool   `json:"ready"`
	// Updated means that it was made from its workload's present template.
	Updated bool              `json:"updated"`
	Labels  map[string]string `json:"labels"`
}

// OwnPod names a pod that must belong to one of some workloads, which are all in one namespace.
type OwnPod struct {
	Name      string     `json:"name"`
	Workloads []Workload `json:"workloads"`
}

// Exec is a command line to run in a pod.
type Exec struct {
	Pod OwnPod `json:"pod"`
	// Container is empty for the pod's default.
	Container string   `json:"container,omitempty"`
	Command   []string `json:"command"`
}

// Eviction is how far the restart of a pod has got. Each command takes it one stage further, and gives it back in its result:
// the pod is found, then evicted, then replaced. So the UID is recorded before anything is done to it.
type Eviction struct {
	Pod OwnPod `json:"pod"`
	// Listed means that the name came from pods(), so a pod that is not found has been replaced since.
	Listed bool `json:"listed,omitempty"`

	// UID and the next three are set once the pod is found.
	UID      string   `json:"uid,omitempty"`
	Workload Workload `json:"workload,omitzero"`
	Node     string   `json:"node,omitempty"`
	// Unready names the other pods of a Deployment or ReplicaSet that were not ready then, and so are no successors.
	Unready []string `json:"unready,omitempty"`

	Evicted bool `json:"evicted,omitempty"`
	// Successors names the pods that a Deployment or ReplicaSet has made since, one of which takes the pod's place.
	Successors []string `json:"successors,omitempty"`
	// Ready means that the successor has been seen ready, and Replaced that it still was a moment later.
	Ready    bool `json:"ready,omitempty"`
	Replaced bool `json:"replaced,omitempty"`
}

// ReadsBack is the object whose present state comes with the command's result, if any does.
func (c *Command) ReadsBack() Ref {
	if c.Eviction != nil {
		return c.Eviction.Workload.Object
	}
	return c.Object
}

func queriedWorkload(command Command) (sort, name string) {
	return "workload", cmp.Or(command.PodQuery, &PodQuery{}).ID
}

func execPod(command Command) (sort, name string) {
	return "pod", cmp.Or(command.Exec, &Exec{}).Pod.Name
}

func evictedPod(command Command) (sort, name string) {
	return "pod", cmp.Or(command.Eviction, &Eviction{}).Pod.Name
}
