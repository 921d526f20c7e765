package events

import (
	"strconv"

	"github.com/google/uuid"
)

// The labels of a [Stamp].
const (
	LabelInstance    = "reckon.dev/instance"
	LabelIncarnation = "reckon.dev/incarnation"
	LabelCommand     = "reckon.dev/command"
	LabelCommandID   = "reckon.dev/command-id"
	LabelObject      = "reckon.dev/object"
	LabelResource    = "reckon.dev/resource"
	LabelRetain      = "reckon.dev/retain"
	LabelConfirm     = "reckon.dev/confirm"
	LabelRelease     = "reckon.dev/release"
	LabelHook        = "reckon.dev/hook"
)

// Stamp is the fence that a child carries in its labels: whose it is, and
// which command last changed it.
type Stamp struct {
	Instance    Key    `json:"instance"`
	Incarnation string `json:"incarnation"`
	Command     int64  `json:"command"`
	CommandID   string `json:"commandId"`
	// Object is the child's own key. Controllers copy labels to other
	// objects, where it then does not match.
	Object Key `json:"object"`
	// Resource is the workflow's id for the child, and empty for a step's Job.
	Resource string `json:"resource,omitempty"`
	Retain   bool   `json:"retain,omitempty"`
	// Confirm marks an object that holds data although its kind does not say so.
	Confirm bool `json:"confirm,omitempty"`
	// Release and Hook are as in [Desired].
	Release string `json:"release,omitempty"`
	Hook    string `json:"hook,omitempty"`
}

// ReadStamp reports false if the labels hold no complete stamp.
func ReadStamp(labels map[string]string) (Stamp, bool) {
	number, err := strconv.ParseInt(labels[LabelCommand], 10, 48)
	stamp := Stamp{
		Instance:    Key(labels[LabelInstance]),
		Incarnation: labels[LabelIncarnation],
		Command:     number,
		CommandID:   labels[LabelCommandID],
		Object:      Key(labels[LabelObject]),
		Resource:    labels[LabelResource],
		Retain:      labels[LabelRetain] == "true",
		Confirm:     labels[LabelConfirm] == "true",
		Release:     labels[LabelRelease],
		Hook:        labels[LabelHook],
	}
	if err != nil || !stamp.Instance.Valid() || !stamp.Object.Valid() || uuid.Validate(stamp.Incarnation) != nil {
		return Stamp{}, false
	}
	return stamp, true
}

// Labels is the inverse of [ReadStamp].
func (s Stamp) Labels() map[string]string {
	labels := map[string]string{
		LabelInstance:    string(s.Instance),
		LabelIncarnation: s.Incarnation,
		LabelCommand:     strconv.FormatInt(s.Command, 10),
		LabelCommandID:   s.CommandID,
		LabelObject:      string(s.Object),
	}
	if s.Resource != "" {
		labels[LabelResource] = s.Resource
	}
	if s.Retain {
		labels[LabelRetain] = "true"
	}
	if s.Confirm {
		labels[LabelConfirm] = "true"
	}
	if s.Release != "" {
		labels[LabelRelease] = s.Release
	}
	if s.Hook != "" {
		labels[LabelHook] = s.Hook
	}
	return labels
}
