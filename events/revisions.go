package events

// RevisionAdvanced moves an instance to the revision of its newest inputs with no run, since that
// revision changes neither its objects nor the plans that it would run. A failure stays as it is.
type RevisionAdvanced struct {
	event
	// Succeeded is the last successful inputs under the new revision, if they are not the newest and can move too.
	Succeeded *Inputs `json:"succeeded,omitempty"`
	// Runs are those that go on, or would on a retry, under the new revision.
	Runs []int `json:"runs,omitempty"`
}

// StepRenamed gives a step what it had done under a former name. From and To are plan/step.
type StepRenamed struct {
	event
	From string `json:"from"`
	To   string `json:"to"`
	// Handler is set if it is the step's calls that move. Otherwise it is its output, and that it ran once.
	Handler string `json:"handler,omitempty"`
}

// OverlayLeft says that a run which was not converging has ended with a step's `with` still in place.
type OverlayLeft struct {
	event
	Run       int      `json:"run"`
	Plan      string   `json:"plan"`
	Resources []string `json:"resources"`
	Failed    bool     `json:"failed,omitempty"`
	// Stopped lists those of the resources that are scaled to 0.
	Stopped []string `json:"stopped,omitempty"`
}

// Overlay is a resource that differs from its template by what a run left.
type Overlay struct {
	Resource string `json:"resource"`
	Run      int    `json:"run"`
	Plan     string `json:"plan"`
	// Failed means that the run failed, and that no person has acted since.
	Failed bool `json:"failed,omitempty"`
	// Stopped means that it is scaled to 0.
	Stopped bool `json:"stopped,omitempty"`
}

// ReasonHalfDone is why a change waits while what a failed run left is in place.
const ReasonHalfDone Reason = "HalfDone"
