package events

// Group is the API group of Reckon's own kinds.
const Group = "reckon.dev"

// Reckon's finalizers.
const (
	// WorkflowFinalizer keeps a Workflow until its instances have gone.
	WorkflowFinalizer = "reckon.dev/workflow"
	// TeardownFinalizer keeps an instance of a defined kind until it is torn down.
	// An attached workflow adds its own name to it.
	TeardownFinalizer = "reckon.dev/teardown"
	// HoldFinalizer keeps an object that instances use. They share it, so a hold costs the same however many there are.
	HoldFinalizer = "reckon.dev/hold"
	// JobFinalizer keeps a step's Job until its outcome is recorded.
	JobFinalizer = "reckon.dev/job"
)

// HoldLabelPrefix starts the label that an instance carries for each object that it holds.
const HoldLabelPrefix = "hold.reckon.dev/"

// AnnotationAllowBreaking on a Workflow accepts the revision that it names, whatever that would break.
const AnnotationAllowBreaking = "reckon.dev/allow-breaking"

// Source is a watch, and the API version in which its objects are wanted.
// Where that is empty or not served, they come in the preferred version.
type Source struct {
	Watch
	Version string
}
