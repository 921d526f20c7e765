package events

import (
	"encoding/json"
	"strings"
	"time"
)

// ResourcesJudged names the first resource that is not as the last successful
// inputs declare it, whatever its readiness. With no problem, all are.
type ResourcesJudged struct {
	event
	Problem
}

// OutageJudged records that an object has lost its readiness, regained it, or kept it long enough to count as well.
type OutageJudged struct {
	event
	Outage
}

// Outage is a time in which an object stopped being ready, although no command had changed it.
type Outage struct {
	Object Ref `json:"object"`
	// Stamp is the command number on the object. A later apply ends the outage.
	Stamp int64     `json:"stamp,omitempty"`
	Began time.Time `json:"began,omitzero"`
	// ReadySince is zero while the object is not ready. Message is then empty, and otherwise says what was last wrong.
	ReadySince time.Time `json:"readySince,omitzero"`
	Message    string    `json:"message,omitempty"`
	// Seconds is how long the object must stay ready for the outage to be Over.
	Seconds int  `json:"seconds,omitempty"`
	Over    bool `json:"over,omitempty"`
}

// StatusTried says what is wrong with writing the instance's status. With no problems, nothing is.
type StatusTried struct {
	event
	StatusProblems
}

// StatusProblems are messages. Each is empty if it does not apply.
type StatusProblems struct {
	// Fields is why some of the workflow's own fields are left out: an expression failed, or they are too large.
	Fields string `json:"fields,omitempty"`
	// FieldsRefused is why the API server takes the status only without the workflow's own fields.
	FieldsRefused string `json:"fieldsRefused,omitempty"`
	// Refused is why it takes no status at all.
	Refused string `json:"refused,omitempty"`
}

// Health is an object's readiness, by its workflow's expressions or else the built-in rules.
type Health struct {
	Ready   bool   `json:"ready,omitempty"`
	Reason  Reason `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

// ObjectJudged gives an object's readiness.
type ObjectJudged struct {
	event
	Object Ref `json:"object"`
	Health
}

// Verdict is what the built-in rules say of an object's readiness.
type Verdict struct {
	Ready  bool `json:"ready,omitempty"`
	Failed bool `json:"failed,omitempty"`
	// Running is true of a Job that has been started and has not finished.
	Running bool `json:"running,omitempty"`
	// Unstarted is true of a running Job none of whose work has begun.
	Unstarted bool `json:"unstarted,omitempty"`
	// Reconciling means that the object's own condition says that a change is under way.
	Reconciling bool `json:"reconciling,omitempty"`
	// Outdated means that the status describes an earlier generation, so no
	// expression may conclude anything from it.
	Outdated bool `json:"outdated,omitempty"`
	// Message says why it is not ready or, of a Job that has succeeded, why its output is unknown.
	Message string `json:"message,omitempty"`
	// Cause is set if the message comes from its pods. It is Kubernetes' reason where there is one, such as CrashLoopBackOff.
	Cause Reason `json:"cause,omitempty"`
	// Log is the last lines of a container that failed, if the message does not have them all.
	Log string `json:"log,omitempty"`
	// Replace is a broken pod that blocks a StatefulSet's roll, and that is safe to delete.
	Replace *Pod `json:"replace,omitempty"`
	// Output is the JSON of a finished Job's termination message.
	Output json.RawMessage `json:"output,omitempty"`
}

// Stopping is true of a Job that has failed, while a pod of it may still be running.
func (v Verdict) Stopping() bool {
	return v.Running && (v.Cause == ReasonJobFailed || v.Cause == ReasonPodDeleted)
}

// Pod is one pod of a workload, in the workload's namespace.
type Pod struct {
	Name string `json:"name"`
	UID  string `json:"uid"`
}

// Redacted stands for a Secret's value in what a pod said.
const Redacted = "[redacted]"

// maxLogLine leaves room in a status message for all that is put before it.
const maxLogLine = 400

// LogLine is the end of a container's log as a message quotes it: on one line.
func LogLine(log string) string {
	letters := []rune(strings.Join(strings.Fields(log), " "))
	if len(letters) > maxLogLine {
		return "…" + string(letters[len(letters)-maxLogLine:])
	}
	return string(letters)
}
