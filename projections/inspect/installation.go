package inspect

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
	"github.com/reckon-dev/reckon/projections/history"
)

// optionalClusterTimeout is how long a cluster that can be done without may take to answer.
const optionalClusterTimeout = 5 * time.Second

// Sources are what a command has been pointed at. Each of Cluster and Store is
// either set or comes with the reason why it is not.
type Sources struct {
	Cluster   *kubeclient.Client
	NoCluster error
	Store     *store.Store
	NoStore   error
	// DefaultServer means that the user did not name the NATS server, so it is
	// believed only on proof that it serves the cluster.
	DefaultServer bool
	// InCluster is that proof: the store was reached through the cluster. NotInCluster is why it was not, if that was tried.
	InCluster    bool
	NotInCluster error
	// NeedCluster keeps the cluster, and not the store, if the two do not belong together.
	NeedCluster bool
	// Warn, if set, hears of trouble that a command goes on in spite of.
	Warn func(error)
}

// Installation is the sources that belong together. At least one is there.
// It is not safe for concurrent use.
type Installation struct {
	Sources
	// Mismatch is set when a source that the user named was set aside.
	Mismatch error
	// DryRun has the API server check each request, and keep none.
	DryRun bool

	definitions []definition
	// workflows has those that exist, by name.
	workflows map[string]workflowObject
	// unlisted means that the user may not list the cluster's Workflows.
	unlisted bool
	// unconfirmed is a store at the default address, which may yet prove to have the history of a live instance.
	unconfirmed *store.Store
	reader      *history.Reader
}

// Open reads the workflows of both sources, and sets aside one that is not of the same installation.
func Open(ctx context.Context, sources Sources) (*Installation, error) {
	in := &Installation{Sources: sources}
	var observed []definition
	if in.Store != nil {
		var err error
		observed, err = observedWorkflows(ctx, in.Store)
		if err != nil && !in.DefaultServer {
			return nil, err
		} else if err != nil {
			in.Store, in.NoStore = nil, err
		}
	}
	if in.Cluster != nil {
		if err := in.readCluster(ctx); err != nil {
			return nil, err
		}
	}
	if in.Cluster != nil && in.Store != nil && !in.InCluster {
		in.compare(ctx, observed)
	}
	switch {
	case in.Cluster == nil && in.NeedCluster:
		return nil, in.NoCluster
	case in.Cluster == nil && in.Store == nil:
		return nil, errors.Join(in.NoCluster, in.NoStore)
	case in.Store != nil && (in.Cluster == nil || in.unlisted):
		in.definitions = observed
	}
	in.workflows = map[string]workflowObject{}
	for _, d := range in.definitions {
		if object, err := kube.Parse(d.raw); err == nil {
			in.workflows[d.name] = readWorkflow(object)
		}
	}
	if in.Store == nil {
		return in, nil
	}
	stored, err := storedRevisions(ctx, in.Store)
	in.definitions = append(in.definitions, stored...)
	return in, err
}

func (in *Installation) readCluster(ctx context.Context) error {
	optional := in.Store != nil && !in.DefaultServer && !in.NeedCluster
	if optional {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, optionalClusterTimeout)
		defer cancel()
	}
	list, err := in.Cluster.List(ctx, kube.Query{Kind: kubenames.WorkflowKind})
	switch {
	case apierrors.IsForbidden(err):
		in.unlisted = true
	case err == nil, errors.Is(err, kube.ErrNoKind):
	case optional:
		in.Cluster, in.NoCluster = nil, fmt.Errorf("reading the cluster: %w", err)
	default:
		return fmt.Errorf("reading the cluster: %w", err)
	}
	for _, item := range list.Items {
		in.definitions = append(in.definitions, readDefinition(item.Raw, item.UID))
	}
	return nil
}

// together reports whether the sources are of one installation, and whether that can be told. It goes by the
// cluster's identity or, for a user who may not read that, by Workflows' UIDs, which no two clusters share.
func (in *Installation) together(ctx context.Context, observed []definition) (same, known bool) {
	if bound, err := in.Store.BoundCluster(ctx); err == nil && bound != "" {
		if identity, err := kube.Identity(ctx, in.Cluster); err == nil {
			return identity == bound, true
		}
	}
	return slices.ContainsFunc(observed, func(seen definition) bool {
		return slices.ContainsFunc(in.definitions, func(own definition) bool { return own.uid == seen.uid })
	}), !in.unlisted && len(observed) > 0
}

func (in *Installation) compare(ctx context.Context, observed []definition) {
	switch same, known := in.together(ctx, observed); {
	case same:
	case in.DefaultServer:
		if !known {
			in.unconfirmed = in.Store
		}
		in.Store, in.NoStore = nil, cmp.Or(in.NotInCluster, errors.New("the NATS server at the default address is not known to serve this cluster"))
	case !known:
	case in.NeedCluster:
		in.Mismatch = errors.New("the NATS server holds another cluster's histories, so it is not used")
		in.Store, in.NoStore = nil, in.Mismatch
	default:
		in.Mismatch = errors.New("the NATS server does not serve the kubeconfig's cluster, so only its histories are shown")
		in.Cluster, in.NoCluster, in.definitions = nil, in.Mismatch, nil
	}
}

// confirmStore takes up the unconfirmed store if it has a history of a live object.
func (in *Installation) confirmStore(ctx context.Context, ref events.Ref, uid string) {
	if in.unconfirmed == nil {
		return
	}
	histories, err := history.FromStore(in.unconfirmed).Histories(ctx, oneName(ref))
	if err == nil && slices.ContainsFunc(histories, func(h *history.History) bool { return h.State.Instance.UID == uid }) {
		in.Store, in.NoStore, in.unconfirmed = in.unconfirmed, nil, nil
	}
}

func observedWorkflows(ctx context.Context, streams *store.Store) ([]definition, error) {
	watch := kubenames.LocalSource(events.RoleShared, kubenames.WorkflowKind).Watch
	byName := map[string]definition{}
	err := streams.LastObservations(ctx, watch, func(observation events.Observation) error {
		delete(byName, observation.Name)
		if observation.Change == events.Seen {
			byName[observation.Name] = readDefinition(observation.Object, observation.UID)
		}
		return nil
	})
	// A restored backup has no observations, and a user may be allowed histories alone.
	if err != nil && !errors.Is(err, store.ErrNotPermitted) && !errors.Is(err, store.ErrNoStreams) {
		return nil, fmt.Errorf("reading the workflows from NATS: %w", err)
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b definition) int { return strings.Compare(a.name, b.name) }), nil
}

// storedRevisions name the kinds of all kept histories, whether or not their Workflows still exist.
func storedRevisions(ctx context.Context, streams *store.Store) ([]definition, error) {
	following, stop := context.WithCancel(ctx)
	defer stop()
	var definitions []definition
	caughtUp := false
	err := streams.FollowRevisions(following, func(_ string, data []byte) {
		if json.Valid(data) {
			definitions = append(definitions, readDefinition(data, ""))
		}
	}, func() {
		caughtUp = true
		stop()
	})
	if !caughtUp {
		return nil, fmt.Errorf("reading the revisions: %w", cmp.Or(err, ctx.Err()))
	}
	return definitions, nil
}

// Reader reads the histories in the store, which must be there.
func (in *Installation) Reader() *history.Reader {
	if in.reader == nil {
		in.reader = history.FromStore(in.Store)
	}
	return in.reader
}

// NeedStore is an error, saying what cannot be done and why, if there is no store.
func (in *Installation) NeedStore(what string) error {
	if in.Store != nil {
		return nil
	}
	return fmt.Errorf("%s needs the histories in NATS: %w", what, in.NoStore)
}

// revision returns the one that inputs name, or nil. A report is only poorer without it.
func (in *Installation) revision(ctx context.Context, inputs *events.Inputs) *workflow.Revision {
	if inputs == nil || in.Store == nil {
		return nil
	}
	revision, _ := in.Reader().Revision(ctx, inputs.Revision)
	return revision
}
