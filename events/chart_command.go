package events

import (
	"cmp"
	"encoding/json"
	"slices"
)

// Why a chart cannot be rendered or applied. Package charts has further reasons.
const (
	// ReasonRenderLost means that the cluster no longer has a saved render.
	ReasonRenderLost Reason = "RenderLost"
	// ReasonHookFailed means that a hook's Job or Pod has failed.
	ReasonHookFailed Reason = "HookFailed"
)

// ChartCommand is the payload of the verbs that are for a release.
type ChartCommand struct {
	Target string `json:"target"`
	// Release and Render are ids. A discard has neither.
	Release string `json:"release,omitempty"`
	Render  string `json:"render,omitempty"`
	// Title is the chart's name and version, for messages.
	Title string `json:"title,omitempty"`

	// Resource is set on a release's first render, which Helm's release of that name may stand in the way of.
	Resource string `json:"resource,omitempty"`
	// Helm is for the verbs that act on Helm's records.
	Helm *HelmRelease `json:"helm,omitempty"`

	// Request is nil if the render may only be read.
	Request    *ChartRequest `json:"request,omitempty"`
	PullSecret string        `json:"pullSecret,omitempty"`
	// Archive is the digest that this version of the chart had when the release last rendered it.
	Archive string `json:"archive,omitempty"`
	// Revision and Upgrade are the chart's .Release.Revision and .Release.IsUpgrade.
	Revision int  `json:"revision,omitempty"`
	Upgrade  bool `json:"upgrade,omitempty"`
	// Previous is the render whose generated passwords the new one keeps.
	Previous string `json:"previous,omitempty"`
	// AnyNamespace lets the chart look up objects outside the release's namespace. Uses are others' objects that it may look up.
	AnyNamespace bool  `json:"anyNamespace,omitempty"`
	Uses         []Ref `json:"uses,omitempty"`

	// Keep lists the renders that a discard spares. It also spares those of later commands, unless Last says that none can follow.
	Keep []string `json:"keep,omitempty"`
	Last bool     `json:"last,omitempty"`
}

func (c *Command) chart() *ChartCommand { return cmp.Or(c.Chart, &ChartCommand{}) }

func chartOf(command Command) (sort, name string) {
	return "chart", command.chart().inTarget(cmp.Or(command.chart().Title, "as it was saved"))
}

func crdsOf(command Command) (sort, name string) {
	return "CRDs", command.chart().inTarget("of " + command.chart().Title)
}

func helmReleaseOf(command Command) (sort, name string) {
	return "Helm release", command.chart().inTarget(cmp.Or(command.chart().Helm, &HelmRelease{}).Name)
}

func unusedRendersOf(command Command) (sort, name string) {
	return "renders", command.chart().inTarget("that are no longer needed")
}

func (c *ChartCommand) inTarget(text string) string {
	if c.Target == Local || c.Target == "" {
		return text
	}
	return text + " on " + c.Target
}

// Rendered is what a chart rendered to. It holds no Secret's value.
type Rendered struct {
	ID string `json:"id"`
	// Key and Source are those of the [ChartRequest].
	Key    string `json:"key"`
	Source string `json:"source"`
	// Release and Namespace name the release as Helm would.
	Release   string `json:"release"`
	Namespace string `json:"namespace"`
	// Chart and Version are from Chart.yaml. Archive is the archive's digest, and Manifest that of its OCI manifest if it has one.
	Chart    string `json:"chart"`
	Version  string `json:"version"`
	Archive  string `json:"chartArchive"`
	Manifest string `json:"chartManifest,omitempty"`
	// HelmRevision is set if the objects are those that Helm had stored for this revision of the release.
	HelmRevision int `json:"helmRevision,omitempty"`
	// CRDs names those in the crds/ folders. They are shared by all releases, and so are in no inventory.
	CRDs []string `json:"crds,omitempty"`
	// Objects are in the order in which they are applied, and Hooks in that in which they run.
	Objects []ChartObject `json:"objects,omitempty"`
	Hooks   []ChartHook   `json:"hooks,omitempty"`
}

// Title is the chart's name and version.
func (r *Rendered) Title() string { return r.Chart + " " + r.Version }

// All gives the objects, and then those of the hooks.
func (r *Rendered) All() []ChartObject {
	all := slices.Clip(r.Objects)
	for _, hook := range r.Hooks {
		all = append(all, hook.ChartObject)
	}
	return all
}

// ChartObject is one object of a render.
type ChartObject struct {
	// Object has no target. Its namespace is empty if its kind has none.
	Object   Ref             `json:"object"`
	Version  string          `json:"version"`
	Manifest json.RawMessage `json:"manifest"`
	// Hash is the [Digest] of the manifest, so that a large one need not be hashed at every turn.
	Hash    string        `json:"hash"`
	Secrets []SecretField `json:"secrets,omitempty"`
	// Keep is Helm's resource-policy: keep.
	Keep bool `json:"keep,omitempty"`
}

// ChartHook is an object that is made when something happens to a release.
type ChartHook struct {
	ChartObject
	// Events are named as in the annotation helm.sh/hook.
	Events          []string `json:"events"`
	DeleteOnSuccess bool     `json:"deleteOnSuccess,omitempty"`
	DeleteOnFailure bool     `json:"deleteOnFailure,omitempty"`
}

// ChartKind is a kind that a chart has rendered, and that must therefore be watched.
type ChartKind struct {
	Group   string `json:"group,omitempty"`
	Version string `json:"version"`
	Kind    string `json:"kind"`
	// Remote means in targets, and not on the hub.
	Remote bool `json:"remote,omitempty"`
}

// Key is the same for requests that a chart cannot tell apart.
func (r ChartRequest) Key() string { return Digest(r) }

// Source is the same for requests of one version of one chart.
func (r ChartRequest) Source() string {
	return Digest([]string{r.Repository, r.Name, r.Version, r.Digest})
}

// Runs reports whether a hook of this kind runs to an end, which is waited for. Any other is only made.
func (r Ref) Runs() bool {
	return r.Group == "batch" && r.Kind == "Job" || r.Group == "" && r.Kind == "Pod"
}
