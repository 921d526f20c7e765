package events

import "encoding/json"

// Checkpoint is what the cluster keeps of a history, so that losing JetStream
// neither repeats what may happen only once nor skips an approval.
type Checkpoint struct {
	Incarnation string `json:"incarnation"`
	Position    int64  `json:"position"`
	Record      string `json:"record"`
	Run         int    `json:"run"`
	Command     int64  `json:"command"`
	// Revision and Inputs are the hashes of the last successful converging run.
	Revision string `json:"revision,omitempty"`
	Inputs   string `json:"inputs,omitempty"`
	// Once lists the once steps that have started, as plan/step, and Unfinished those of them that have not succeeded.
	// Format 1 lacks Unfinished, so it is written even when it is empty.
	Once       []string `json:"once,omitempty"`
	Unfinished []string `json:"unfinished,omitzero"`
	// InDoubt holds the unfinished once steps that may have succeeded since, each with the name of its Job if it has one.
	InDoubt map[string]string `json:"inDoubt,omitempty"`
	Work    *OpenWork         `json:"work,omitempty"`
	// Data lists objects that hold data, so that one which is missing after the history is lost is not taken for one yet to be made.
	Data []SavedObject `json:"data,omitempty"`
	// Releases are those that have started, and ChartKinds the kinds of their objects.
	Releases   []Release   `json:"releases,omitempty"`
	ChartKinds []ChartKind `json:"chartKinds,omitempty"`

	Answered  []string `json:"answered,omitempty"`
	Suspended bool     `json:"suspended,omitempty"`

	// These are left out when they are large.
	Previous json.RawMessage            `json:"previous,omitempty"`
	Outputs  map[string]json.RawMessage `json:"outputs,omitempty"`
	Undo     []Call                     `json:"undo,omitempty"`
}

// OpenWork is what an instance has accepted and not completed, and what its runs have left in place. It is absent at rest.
type OpenWork struct {
	Runs     []SavedRun `json:"runs,omitempty"`
	Queue    []Queued   `json:"queue,omitempty"`
	Overlays []Overlay  `json:"overlays,omitempty"`
	// Converging, Converged and Excluded are the fields of those names in the engine's state.
	Converging int             `json:"converging,omitempty"`
	Converged  bool            `json:"converged,omitempty"`
	Excluded   json.RawMessage `json:"spared,omitempty"`
	// Retained lists the retained objects. A search by stamp does not find them, and a later step may read them.
	Retained []SavedObject `json:"retained,omitempty"`
}

// SavedRun is an unfinished or failed run in a checkpoint.
type SavedRun struct {
	// Inputs is the hash of the run's inputs, and Request the id of the request that started it.
	Inputs  string `json:"inputs,omitempty"`
	Request string `json:"request,omitempty"`
	// Run is the engine's state of it.
	Run json.RawMessage `json:"run"`
	// Cut means that its steps and arguments did not fit.
	Cut bool `json:"cut,omitempty"`
}

// SavedObject is an object of the inventory in a checkpoint.
type SavedObject struct {
	Object   Ref    `json:"object"`
	UID      string `json:"uid"`
	Resource string `json:"resource"`
	Retain   bool   `json:"retain,omitempty"`
}
