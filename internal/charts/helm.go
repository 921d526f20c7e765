package charts

import (
	"context"

	"github.com/reckon-dev/reckon/internal/kube"
)

// Helm fetches and renders charts. It is safe for concurrent use, and reaches a cluster only through
// [Request.Lookup]. An error is an [*Error], the context's own, or the one that a lookup returned.
type Helm interface {
	// Fetch gets a chart's archive. Login is the data of the pull Secret, or nil.
	Fetch(ctx context.Context, source Source, login map[string][]byte) (Archive, error)
	// Render gives a chart's objects. It fails if a secret value would be in any but a Secret.
	Render(ctx context.Context, request Request) (Rendering, error)
	// ReadRelease decodes one of Helm's release Secrets. It fails, as Render does, if one of the
	// secret parts of values, or a generated password, is in any of its objects but a Secret.
	ReadRelease(ctx context.Context, secret kube.Object, values Values) (Release, error)
	// WriteRelease gives the manifest of the Secret from which Helm learns of a deployed release of a chart.
	WriteRelease(ctx context.Context, release Release, archive []byte) ([]byte, error)
}

// Limits on a chart and on what it renders to.
const (
	MaxArchiveBytes  = 8 << 20
	MaxExpandedBytes = 64 << 20
	MaxRenderedBytes = 16 << 20
	MaxObjects       = 1000
)

// Request is all that a render reads.
type Request struct {
	Archive   []byte
	Release   string
	Namespace string
	// Revision is .Release.Revision. Zero means 1.
	Revision int
	Upgrade  bool
	Values   Values
	// Capabilities that are zero are those of `helm template`.
	Capabilities Capabilities
	// Lookup serves the template function. It gives an object as JSON, a list with items if the name is
	// empty, or nil if there is no such object or kind. Any error ends the render. Without it nothing is found.
	Lookup func(ctx context.Context, name kube.Name) ([]byte, error)
	// StandIns puts fixed text in place of random values, keys and the time, for a render that is only looked at.
	StandIns bool
	// Replay gives texts for some of the render's [Rendering.Draws], by index, in place of new ones.
	// One is not used if the chart asks there for another length.
	Replay map[int]string
}

// Capabilities are what a chart may ask about a cluster.
type Capabilities struct {
	// KubeVersion is the server's gitVersion, such as v1.34.3-gke.1.
	KubeVersion string
	// APIVersions has each "group/version" and "group/version/Kind". Unless it is empty, a render
	// adds those of the chart's crds/ folder, so they need not be applied first.
	APIVersions []string
}
