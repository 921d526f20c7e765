package inspect

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
)

// askAgain is the pause before a broken watch is reopened, and between reads by a user who may not watch.
const askAgain = 500 * time.Millisecond

// feeds runs sources of changes until one fails or the follower stops. The one goroutine that owns what is followed applies each change.
type feeds struct {
	group   *errgroup.Group
	stop    context.CancelFunc
	done    <-chan struct{}
	changes chan func()
}

func newFeeds(ctx context.Context) (*feeds, context.Context) {
	ctx, stop := context.WithCancel(ctx)
	group, ctx := errgroup.WithContext(ctx)
	return &feeds{group: group, stop: stop, done: ctx.Done(), changes: make(chan func())}, ctx
}

func (f *feeds) send(apply func()) {
	select {
	case f.changes <- apply:
	case <-f.done:
	}
}

// run calls look at once and after each change, until it is done.
func (f *feeds) run(ctx context.Context, look func() (done bool, err error)) error {
	defer func() {
		f.stop()
		_ = f.group.Wait()
	}()
	for {
		if done, err := look(); done || err != nil {
			return err
		}
		select {
		case apply := <-f.changes:
			apply()
		case <-f.done:
			if err := f.group.Wait(); err != nil {
				return err
			}
			return ctx.Err()
		}
	}
}

// Follow calls each with an incarnation as it is, and again whenever its
// object, history or Workflow changes, until each is done. Later calls' histories
// have no records. While the history is out of reach, an instance that has a status goes by that.
func (in *Installation) Follow(ctx context.Context, found Found, each func(Found) (done bool, err error)) error {
	uid, ref, hasStatus := found.Instance.UID, found.Instance.Ref, found.hasStatus()
	reachable, catchingUp := true, found.outdated != nil
	if catchingUp {
		found = found.withHistory(found.outdated)
	}
	observe := func(observation events.Observation) error {
		if observation.Role != events.RoleInstance || observation.UID != uid || observation.ResourceVersion <= found.observed.Version() {
			return nil
		}
		found.observed, _ = kube.Parse(observation.Object) // one that has left has no object
		return nil
	}
	// Histories alone will do, so a failure to read observations is passed over.
	if in.Cluster == nil {
		_ = in.Store.Observations(ctx, store.Selection{Objects: []events.Ref{ref}}, observe)
	}

	feeds, feeding := newFeeds(ctx)
	if in.Cluster == nil {
		feeds.group.Go(func() error {
			_ = in.Store.Observations(feeding, store.Selection{Objects: []events.Ref{ref}, Follow: true}, func(observation events.Observation) error {
				feeds.send(func() { _ = observe(observation) })
				return nil
			})
			return nil
		})
	}
	if name := found.Name(); found.Object.Exists() {
		feeds.group.Go(func() error {
			return watchObject(feeding, in.Cluster, name, uid, func(object kube.Object) { feeds.send(func() { found.Object = object }) })
		})
	}
	in.keepUp(feeding, feeds, in.PresentName(found.Instance.Workflow))
	var after uint64
	if history := found.anyHistory(); history != nil {
		after = history.Head
	}
	if id := found.Instance.History(); in.Store != nil && !found.isWorkflow {
		reader := in.Reader()
		in.followHistory(feeding, feeds, hasStatus, func(is bool) { reachable, catchingUp = is, true }, func() error {
			return reader.Follow(feeding, oneName(ref), after, func(stored events.Stored) error {
				if stored.History == id {
					feeds.send(func() { found = found.withHistory(found.anyHistory().Next(stored)) })
				}
				return nil
			})
		})
	}
	return feeds.run(ctx, func() (bool, error) {
		catchingUp = catchingUp && (!reachable || found.historyIsBehind())
		if catchingUp {
			return each(found.byStatus())
		}
		return each(found)
	})
}

// watchObject gives each version of one object, and the zero Object when it is gone.
func watchObject(ctx context.Context, cluster *kubeclient.Client, name kube.Name, uid string, each func(kube.Object)) error {
	query := kube.Query{Kind: name.Kind, Namespace: name.Namespace, FieldSelector: "metadata.name=" + fields.EscapeValue(name.Name)}
	err := watchObjects(ctx, cluster, query, []string{uid}, func(object kube.Object, gone bool) {
		switch {
		case object.UID != uid:
		case gone:
			each(kube.Object{})
		default:
			each(object)
		}
	})
	if !apierrors.IsForbidden(err) {
		return err
	}
	for {
		object, err := cluster.Get(ctx, name)
		switch {
		case refused(err):
			return fmt.Errorf("reading %s/%s: %w", name.Kind.Kind, name.Name, err)
		case kube.Absent(err) || err == nil && object.UID != uid:
			each(kube.Object{})
			return nil
		case err == nil:
			each(object)
		}
		if err := pause(ctx); err != nil {
			return err
		}
	}
}

// watchObjects reports what a query selects and each change to that, riding
// out an API server that is away. The UIDs known are reported gone if they are.
func watchObjects(ctx context.Context, cluster *kubeclient.Client, query kube.Query, known []string, each func(object kube.Object, gone bool)) error {
	present := map[string]bool{}
	for _, uid := range known {
		present[uid] = true
	}
	report := func(object kube.Object, gone bool) {
		present[object.UID] = true
		if gone {
			delete(present, object.UID)
		}
		each(object, gone)
	}
	for {
		list, err := cluster.List(ctx, query)
		if err == nil || errors.Is(err, kube.ErrNoKind) {
			missing := maps.Clone(present)
			for _, object := range list.Items {
				delete(missing, object.UID)
				report(object, false)
			}
			for _, uid := range slices.Sorted(maps.Keys(missing)) {
				report(kube.Object{Metadata: kube.Metadata{UID: uid}}, true)
			}
		}
		if err == nil {
			err = kube.WatchEach(ctx, cluster, query, list.ResourceVersion, func(event kube.Event) error {
				report(event.Object, event.Type == kube.Deleted)
				return nil
			})
		}
		if refused(err) {
			return fmt.Errorf("watching %s: %w", kindName(query.Kind), err)
		}
		if err := pause(ctx); err != nil {
			return err
		}
	}
}

func refused(err error) bool { return apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) }

func pause(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(askAgain):
		return nil
	}
}
