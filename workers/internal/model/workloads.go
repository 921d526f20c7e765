package model

import (
	"cmp"
	"maps"

	"github.com/reckon-dev/reckon/internal/kube"
)

// Workloads decides how what runs in a cluster turns out. Its answers must not
// change without a call to [Cluster.Reconsider].
type Workloads interface {
	// Fails reports whether a Job fails, or another workload cannot become ready for now.
	Fails(object *Object) bool
	// CannotStart reports whether a Job's image cannot be pulled.
	CannotStart(job *Object) bool
	// Output is the termination message of a Job.
	Output(job *Object) string
	// Status gives fields to add to the status of an object once it is ready, or nil.
	Status(object *Object) map[string]any
}

type healthy struct{}

func (healthy) Fails(*Object) bool            { return false }
func (healthy) CannotStart(*Object) bool      { return false }
func (healthy) Output(*Object) string         { return "" }
func (healthy) Status(*Object) map[string]any { return nil }

func (c *Cluster) runWorkload(object *Object) func() {
	if object.Terminating() {
		return nil
	}
	workloads := cmp.Or[Workloads](c.Workloads, healthy{})
	kind := object.Key.groupKind()
	var status map[string]any
	switch {
	case kind == jobKind:
		return c.runJob(object, workloads)
	case c.RunsPods && isControlled(object) && (kind == podKind || kind.kind == "ReplicaSet"):
		return nil
	case kind.replicated():
		if c.RunsPods {
			if chore, settled := c.runPods(object, workloads); !settled {
				return chore
			}
		}
		// A rollout is first seen and then finished, so that there is a time when it is current but not ready.
		seen := kube.ValueAt(object.Tree, "status", "observedGeneration") == any(object.Generation)
		switch {
		case seen && kube.Holds(object.Tree, "Available"):
			return nil
		case !seen || kube.ValueAt(object.Tree, "spec", "replicas") != any(int64(0)) && workloads.Fails(object):
			return c.setStatus(object, c.rolloutStatus(object, false))
		}
		status = c.rolloutStatus(object, true)
	case kind == claimKind:
		status = map[string]any{"phase": "Bound"}
	case kind == podKind && len(object.OwnerReferences) > 0 && object.OwnerReferences[0].Kind == "Job":
		return nil
	case kind == podKind:
		status = map[string]any{"phase": "Running", "podIP": "10.1.0.1", "conditions": []any{condition("Ready", "True", "")}}
	}
	if extra := workloads.Status(object); extra != nil {
		if status == nil {
			status = maps.Clone(kube.MapAt(object.Tree, "status"))
		}
		status = kube.MapAt(merged(Clone(status), Clone(extra)))
	}
	if status == nil {
		return nil
	}
	return c.setStatus(object, status)
}

func (c *Cluster) setStatus(object *Object, status map[string]any) func() {
	if Equal(status, object.Tree["status"]) {
		return nil
	}
	return func() { c.replaceStatus(WorkloadController, object, status) }
}

func (c *Cluster) rolloutStatus(object *Object, finished bool) map[string]any {
	replicas := replicasOf(object)
	status := map[string]any{"observedGeneration": object.Generation, "replicas": replicas}
	if c.RunsPods && object.Key.Kind == "StatefulSet" {
		status["currentRevision"], status["updateRevision"] = templateHash(object), templateHash(object)
	}
	counts := []string{"readyReplicas", "availableReplicas", "updatedReplicas", "currentReplicas", "fullyLabeledReplicas"}
	if object.Key.Kind == "DaemonSet" {
		status["desiredNumberScheduled"] = replicas
		counts = []string{"currentNumberScheduled", "updatedNumberScheduled", "numberAvailable", "numberReady"}
	}
	if !finished {
		return status
	}
	for _, count := range counts {
		// The server leaves out a count of zero.
		if replicas > 0 {
			status[count] = replicas
		}
	}
	status["conditions"] = []any{condition("Available", "True", "MinimumReplicasAvailable"), condition("Progressing", "True", "NewReplicaSetAvailable")}
	return status
}

// runJob takes a Job through its start, the end of its pod, and its own end.
func (c *Cluster) runJob(job *Object, workloads Workloads) func() {
	started := kube.TextAt(job.Tree, "status", "startTime")
	isIdle := kube.ValueAt(job.Tree, "spec", "parallelism") == any(int64(0))
	// The model has no timers, so only the shortest deadline passes.
	isOverdue := kube.ValueAt(job.Tree, "spec", "activeDeadlineSeconds") == any(int64(1))
	switch {
	case kube.ValueAt(job.Tree, "spec", "suspend") == true, kube.Holds(job.Tree, "Complete"), kube.Holds(job.Tree, "Failed"):
		return nil
	case isIdle && isOverdue:
		return c.setStatus(job, map[string]any{"startTime": c.timestamp(), "conditions": []any{condition("Failed", "True", "DeadlineExceeded")}})
	case isIdle:
		return nil
	case started == "":
		return func() {
			if workloads.CannotStart(job) {
				c.addPod(job, "Pending", "waiting", map[string]any{"reason": "ImagePullBackOff", "message": "Back-off pulling image"})
			}
			c.replaceStatus(WorkloadController, job, map[string]any{"startTime": c.timestamp(), "active": int64(1)})
		}
	}
	failed := map[string]any{"startTime": started, "failed": int64(1), "conditions": []any{condition("Failed", "True", "BackoffLimitExceeded")}}
	switch pending := c.Find(podOf(job)); {
	case pending != nil && workloads.CannotStart(job) && isOverdue:
		return func() { c.remove(WorkloadController, pending, "") }
	case pending != nil && workloads.CannotStart(job):
		return nil
	case workloads.CannotStart(job) && isOverdue:
		failed["conditions"] = []any{condition("Failed", "True", "DeadlineExceeded")}
		return c.setStatus(job, failed)
	case workloads.CannotStart(job): // Its pod was deleted.
		return c.setStatus(job, failed)
	}
	return func() {
		if workloads.Fails(job) {
			c.addPod(job, "Failed", "terminated", map[string]any{"exitCode": int64(1), "reason": "Error", "message": workloads.Output(job)})
			c.replaceStatus(WorkloadController, job, failed)
			return
		}
		c.addPod(job, "Succeeded", "terminated", map[string]any{"exitCode": int64(0), "reason": "Completed", "message": workloads.Output(job)})
		c.replaceStatus(WorkloadController, job, map[string]any{
			"startTime": started, "completionTime": c.timestamp(), "succeeded": int64(1), "conditions": []any{condition("Complete", "True", "")},
		})
	}
}

func podOf(job *Object) Key {
	return Key{Kind: "Pod", Namespace: job.Namespace, Name: job.Name + "-" + job.UID[len(job.UID)-5:]}
}

// addPod gives a Job its one pod, unless the namespace is going.
func (c *Cluster) addPod(job *Object, phase, state string, details map[string]any) {
	spec := Clone(kube.MapAt(job.Tree, "spec", "template", "spec"))
	// The model lets in quantities that a server refuses, and with which a pod could not be read.
	for _, container := range kube.ListAt(spec, "containers") {
		delete(kube.MapAt(container), "resources")
	}
	pod, err := c.insert(WorkloadController, podOf(job), map[string]any{
		"metadata": map[string]any{
			"labels": map[string]any{"batch.kubernetes.io/controller-uid": job.UID},
			"ownerReferences": []any{map[string]any{
				"apiVersion": "batch/v1", "kind": "Job", "name": job.Name, "uid": job.UID, "controller": true, "blockOwnerDeletion": true,
			}},
		},
		"spec": spec,
	}, nil)
	if err == nil {
		c.replaceStatus(WorkloadController, pod, map[string]any{
			"phase": phase, "containerStatuses": []any{map[string]any{"name": "main", "state": map[string]any{state: details}}},
		})
	}
}
