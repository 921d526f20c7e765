package events

// Release is how far one chart has got under one name in one cluster. A checkpoint keeps it, so it only names its renders.
type Release struct {
	// ID hashes the target, the namespace, the release's name and the chart's.
	ID       string `json:"id"`
	Target   string `json:"target"`
	Resource string `json:"resource,omitempty"`
	// After lists the resources that must outlast it.
	After []string `json:"after,omitempty"`
	// Revision counts the installs, upgrades and rollbacks that have started.
	Revision int `json:"revision,omitempty"`
	// Installed means that one of them has finished, and Deployed is the render of the last that has.
	Installed bool   `json:"installed,omitempty"`
	Deployed  string `json:"deployed,omitempty"`
	// Succeeded is the render of the last successful inputs, to which a rollback returns.
	Succeeded string `json:"succeeded,omitempty"`
	// Tested is the last run whose test hooks have passed.
	Tested    int               `json:"tested,omitempty"`
	Operation *ReleaseOperation `json:"operation,omitempty"`
	FromHelm  *TakeOver         `json:"fromHelm,omitempty"`
}

// HelmRelease is one revision of a release, as Helm names it.
type HelmRelease struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Revision  int    `json:"revision"`
}

// TakeOver is how far a release has been taken from Helm.
type TakeOver struct {
	HelmRelease
	// Hidden means that Helm no longer sees it, and Settled that a change has since succeeded.
	Hidden  bool `json:"hidden,omitempty"`
	Settled bool `json:"settled,omitempty"`
}

// ReleaseAction is what is done to a release. It decides which hooks run.
type ReleaseAction string

// The actions, as the names of Helm's hooks have them.
const (
	ReleaseInstall  ReleaseAction = "install"
	ReleaseUpgrade  ReleaseAction = "upgrade"
	ReleaseRollback ReleaseAction = "rollback"
	ReleaseDelete   ReleaseAction = "delete"
	ReleaseTest     ReleaseAction = "test"
)

// The actions by which a release comes from Helm and goes to it. They have no hooks.
const (
	ReleaseTakeOver ReleaseAction = "takeover"
	ReleaseHandBack ReleaseAction = "handback"
)

// Applies reports whether the action brings the release's objects to a render.
func (a ReleaseAction) Applies() bool {
	return a != ReleaseDelete && a != ReleaseTest && a != ReleaseHandBack
}

// ReleaseStage is a part of an action.
type ReleaseStage string

// The stages, in order. One that has nothing to do is passed over.
const (
	StageHelm      ReleaseStage = "helm"
	StageCRDs      ReleaseStage = "crds"
	StagePreHooks  ReleaseStage = "pre"
	StageObjects   ReleaseStage = "objects"
	StagePostHooks ReleaseStage = "post"
)

// ReleaseOperation is an action that has started and not finished. A later run that wants the same goes on with it.
type ReleaseOperation struct {
	Action ReleaseAction `json:"action"`
	Render string        `json:"render"`
	// Run is the one that started it, if any did.
	Run   int          `json:"run,omitempty"`
	Stage ReleaseStage `json:"stage"`
	// Since is the position at which this attempt at the stage began. It sets the attempt's hooks apart from all earlier ones.
	Since int64 `json:"since"`
	// Done counts the stage's hooks that have succeeded. In [StageCRDs] it is 1 once the CRDs are served, and in a hand-back once Helm has the release.
	Done int `json:"done,omitempty"`
	// Failure ends the attempt, at the position FailedAt.
	Failure  Problem `json:"failure,omitzero"`
	FailedAt int64   `json:"failedAt,omitempty"`
}

// ReleaseID names the release of an event, by its id and in words.
type ReleaseID struct {
	Release string `json:"release"`
	Name    string `json:"name,omitempty"`
}

// ReleaseStarted begins an action, in place of any that has not finished.
type ReleaseStarted struct {
	event
	ReleaseID
	StepID
	Action   ReleaseAction `json:"action"`
	Render   string        `json:"render"`
	Stage    ReleaseStage  `json:"stage"`
	Resource string        `json:"resource"`
	After    []string      `json:"after,omitempty"`
}

// ReleaseAdvanced begins the next stage of an action, or another attempt at the same one.
type ReleaseAdvanced struct {
	event
	ReleaseID
	Stage ReleaseStage `json:"stage"`
}

// HookFinished says that a stage's next hook has succeeded, or why it has failed.
type HookFinished struct {
	event
	ReleaseID
	StepID
	// Event is such as pre-install.
	Event   string  `json:"event"`
	Object  Ref     `json:"object"`
	Failure Problem `json:"failure,omitzero"`
}

// ReleaseFinished ends an action. After a deletion the release is gone, with all its renders.
type ReleaseFinished struct {
	event
	ReleaseID
	StepID
	Action ReleaseAction `json:"action"`
}

// RendersDropped gives up some of a release's renders. A release that has never started goes with its last one.
type RendersDropped struct {
	event
	Release string   `json:"release"`
	Renders []string `json:"renders,omitempty"`
}

// ChartSourcesRotated says that a Secret's value has changed since a chart was rendered with it.
type ChartSourcesRotated struct {
	event
	Release string `json:"release"`
	Render  string `json:"render"`
	// Sources are the values that differ, each as NAME/KEY.
	Sources []string `json:"sources"`
}
