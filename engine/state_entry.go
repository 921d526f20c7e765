package engine

import (
	"encoding/json"
	"time"

	"github.com/reckon-dev/reckon/events"
)

// Entry is one object of the inventory. It is never changed, only replaced.
type Entry struct {
	Object  events.Ref `json:"object"`
	Version string     `json:"version,omitempty"`
	// UID is empty until the object is known to have existed.
	UID     string `json:"uid,omitempty"`
	Cluster string `json:"cluster,omitempty"`
	As      string `json:"as,omitempty"`

	// Resource is empty for a step's Job.
	Resource string   `json:"resource,omitempty"`
	After    []string `json:"after,omitempty"`

	// Release and Hook are as in [events.Desired].
	Release string `json:"release,omitempty"`
	Hook    string `json:"hook,omitempty"`
	// Applied is what the last successful apply sent, which is what drift
	// correction sends again. It is nil if that is not known.
	Applied     *events.Desired `json:"applied,omitempty"`
	Fingerprint string          `json:"fingerprint,omitempty"`
	// Copied is [events.Result.Copied] of that apply. Rotated means that its sources have changed since.
	Copied  map[string]string `json:"copied,omitempty"`
	Rotated bool              `json:"rotated,omitempty"`
	// Format1 means that the apply was made by a release that stored format 1.
	Format1 bool `json:"format1,omitempty"`
	// Stamp is the number of the last command known to have changed the object.
	Stamp int64 `json:"stamp,omitempty"`
	// Run is the last run that applied or confirmed it, and Outcome what that run did.
	Run     int            `json:"run,omitempty"`
	Outcome events.Outcome `json:"outcome,omitempty"`

	Pending int64 `json:"pending,omitempty"`
	// Live is nil from a command's result until the object is next seen.
	Live *events.LiveState `json:"sight,omitempty"`

	Owned  bool `json:"owned,omitempty"`
	Retain bool `json:"retain,omitempty"`
	Gone   bool `json:"gone,omitempty"`
	// Confirm means that the object holds data although its kind does not say so. OwnsData
	// means that deleting it would delete other objects that hold data.
	Confirm  bool `json:"confirm,omitempty"`
	OwnsData bool `json:"ownsData,omitempty"`
	// Confirmed means that a person has agreed to give up its data, for the present change.
	Confirmed bool `json:"confirmed,omitempty"`
	// KeptFor says why it is retained although its resource is not.
	KeptFor string `json:"keptFor,omitempty"`
	// Adopted means that it existed, with no stamp, before it was taken over.
	Adopted bool `json:"adopted,omitempty"`
	// InDoubt means that a dropped command may have changed it, or may yet.
	InDoubt  bool `json:"inDoubt,omitempty"`
	Deleting bool `json:"deleting,omitempty"`
	// Refused is why the last command failed, and RefusedDelete says that it was a delete.
	RefusedDelete bool    `json:"refusedDelete,omitempty"`
	Refused       Trouble `json:"refused,omitzero"`

	Drift       Trouble   `json:"drift,omitzero"`
	Corrections int       `json:"corrections,omitempty"`
	CorrectedAt time.Time `json:"correctedAt,omitzero"`

	// Unblocked names the pods that have been replaced, or tried, since the last apply.
	Unblocked []string `json:"unblocked,omitempty"`

	// Rewrites is nil until the object has been applied again.
	Rewrites *rewrites `json:"rewrites,omitempty"`

	Health events.Health `json:"health,omitzero"`
	Job    Job           `json:"job,omitzero"`
}

// Trouble is what is wrong with an entry's object. The zero value is nothing.
type Trouble struct {
	Reason  events.Reason `json:"reason,omitempty"`
	Message string        `json:"message,omitempty"`
}

// Job is the progress of an entry that is a Job.
type Job struct {
	// Step is the plan/step that made it, if a step did.
	Step string `json:"step,omitempty"`
	// StartIssued means that the Job may have run. Started means that the start was carried out.
	StartIssued bool `json:"asked,omitempty"`
	Started     bool `json:"started,omitempty"`
	Failed      bool `json:"failed,omitempty"`
	Released    bool `json:"released,omitempty"`
	Expired     bool `json:"expired,omitempty"`
	// Stopped means that Reckon has told it to end.
	Stopped bool `json:"stopped,omitempty"`

	// Position is that of the record with its outcome, and zero until then.
	Position int64           `json:"position,omitempty"`
	Finished time.Time       `json:"finished,omitzero"`
	Message  string          `json:"message,omitempty"`
	Log      string          `json:"log,omitempty"`
	Output   json.RawMessage `json:"output,omitempty"`
}

// Over reports whether the Job's outcome is recorded.
func (j Job) Over() bool { return j.Position != 0 }

func isJob(ref events.Ref) bool { return ref.Group == "batch" && ref.Kind == "Job" }

// IsJob reports whether the object is a Job, whether a step or a resource made it.
func (e *Entry) IsJob() bool { return isJob(e.Object) }

func (e *Entry) isStepJob() bool { return e.Resource == "" && isJob(e.Object) }

// mayExist is false only where the history proves that there is nothing to delete.
func (e *Entry) mayExist() bool { return e.InDoubt || e.UID != "" && !e.Gone }
