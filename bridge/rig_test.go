package bridge_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/uuid"

	"github.com/reckon-dev/reckon/bridge"
	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/bus/bustest"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// rig is a real cluster behind a proxy, a real log, and a kind that only this test uses.
type rig struct {
	t       *testing.T
	cluster *clustertest.Cluster
	proxy   *clustertest.Proxy
	direct  *kubeclient.Client
	log     *tappedLog
	source  events.Source
	config  bridge.Config
}

// tappedLog remembers what was published, and can refuse to publish.
type tappedLog struct {
	*store.Store
	mu        sync.Mutex
	published []events.Observation
	batches   int
	refusal   error
}

func (l *tappedLog) Publish(ctx context.Context, observations ...events.Observation) (uint64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.refusal != nil {
		return 0, l.refusal
	}
	sequence, err := l.Store.Publish(ctx, observations...)
	if err == nil {
		l.published = append(l.published, observations...)
		l.batches++
	}
	return sequence, err
}

func (l *tappedLog) refuse(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.refusal = err
}

func (l *tappedLog) all() []events.Observation {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.published)
}

func openStore(t *testing.T) *store.Store {
	return must(store.Open(t.Context(), bustest.Start(t).Connect(), store.Options{}))(t)
}

func newRig(t *testing.T, cluster *clustertest.Cluster, role events.Role) *rig {
	r := &rig{t: t, cluster: cluster, proxy: cluster.Proxy(t), direct: must(kubeclient.New(cluster.Config()))(t), log: &tappedLog{Store: openStore(t)}}
	r.source = events.Source{Version: "v1", Watch: events.Watch{Target: events.Local, Role: role, Group: "g" + uuid.NewString()[:8] + ".test", Kind: "Thing"}}
	r.config = bridge.Config{Cluster: must(kubeclient.New(r.proxy.Config()))(t), Log: r.log, CursorPeriod: 20 * time.Millisecond, EveryVersion: true}
	return r
}

func installedRig(t *testing.T, role events.Role) *rig {
	t.Parallel()
	r := newRig(t, clustertest.Shared(t), role)
	r.install("")
	return r
}

func (r *rig) install(moreProperties string) {
	r.cluster.Apply(r.t, "", fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: things.%s}
spec:
  group: %[1]s
  scope: Namespaced
  names: {kind: Thing, plural: things}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {value: {type: integer}, %s}}}}`, r.source.Group, moreProperties))
	clustertest.Eventually(r.t, "a kind that can be watched", func() error {
		watcher, err := r.direct.Watch(r.t.Context(), kube.Query{Kind: r.name("").Kind}, 0)
		if err == nil {
			watcher.Close()
		}
		return err
	})
}

func (r *rig) name(name string) kube.Name {
	return kube.Name{Kind: kube.Kind{Group: r.source.Group, Version: "v1", Kind: r.source.Kind}, Namespace: "default", Name: name}
}

func (r *rig) put(name string, value int) { r.putOwned(name, value, "") }

func (r *rig) putOwned(name string, value int, owner events.Key) {
	r.t.Helper()
	labels := ""
	if owner != "" {
		labels = fmt.Sprintf("%q:%q", events.LabelInstance, owner)
	}
	body := fmt.Appendf(nil, `{"apiVersion":"%s/v1","kind":"Thing","metadata":{"name":%q,"labels":{%s}},"value":%d}`, r.source.Group, name, labels, value)
	clustertest.Eventually(r.t, "applying "+name, func() error {
		_, err := r.direct.Apply(r.t.Context(), r.name(name), body)
		return err
	})
}

func (r *rig) remove(name string) {
	r.t.Helper()
	must(r.direct.Delete(r.t.Context(), r.name(name), kube.Deletion{}))(r.t)
}

func (r *rig) start() (b *bridge.Bridge, stop func()) {
	b = bridge.New(r.config)
	b.Set([]events.Source{r.source})
	ctx, cancel := context.WithCancel(r.t.Context())
	done := make(chan error, 1)
	go func() { done <- b.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			r.t.Error(err)
		}
	})
	r.t.Cleanup(stop)
	return b, stop
}

// expect waits for exactly these observations since the last call, and returns them.
func (r *rig) expect(want ...string) []events.Observation {
	r.t.Helper()
	clustertest.Eventually(r.t, fmt.Sprint(want), func() error {
		if got := r.log.all(); len(got) < len(want) {
			return fmt.Errorf("got %q", describe(got))
		}
		return nil
	})
	r.log.mu.Lock()
	defer r.log.mu.Unlock()
	got := r.log.published[:len(want)]
	r.log.published = r.log.published[len(want):]
	if diff := cmp.Diff(want, describe(got)); diff != "" {
		r.t.Fatal(diff)
	}
	return got
}

func describe(observations []events.Observation) (lines []string) {
	for _, o := range observations {
		line := strings.TrimSpace(fmt.Sprint(o.Change, " ", o.Name))
		if fields, err := (kube.Object{Raw: o.Object}).Fields(); err == nil && fields["value"] != nil {
			line += fmt.Sprint("=", fields["value"])
		}
		if o.Gap {
			line += " (gap)"
		}
		lines = append(lines, line)
	}
	return lines
}

func (r *rig) last() (last []events.Observation) {
	must(0, r.log.LastObservations(r.t.Context(), r.source.Watch, func(o events.Observation) error {
		last = append(last, o)
		return nil
	}))(r.t)
	return last
}

// agrees checks that a worker that started now would see the cluster as it is, in one epoch.
func (r *rig) agrees() error {
	want, got, epochs := map[string]int{}, map[string]int{}, map[int64]bool{}
	for _, object := range must(r.direct.List(r.t.Context(), kube.Query{Kind: r.name("").Kind}))(r.t).Items {
		if owner := object.Labels[events.LabelInstance]; r.source.Role != events.RoleChild || events.Key(owner).Valid() {
			want[fmt.Sprint(object.Name, " ", object.UID, " ", object.Version(), " ", owner)]++
		}
	}
	for _, o := range r.last() {
		if o.Change != events.Left {
			epochs[o.Epoch] = true
		}
		if o.Change == events.Seen {
			if r.source.Role != events.RoleChild {
				o.Instance = ""
			}
			got[fmt.Sprint(o.Name, " ", o.UID, " ", o.ResourceVersion, " ", o.Instance)]++
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		return errors.New(diff)
	}
	if len(epochs) != 1 {
		return fmt.Errorf("the log has epochs %v", epochs)
	}
	return nil
}

func (r *rig) awaitProblem(b *bridge.Bridge, is func(error) bool) {
	r.t.Helper()
	clustertest.Eventually(r.t, "the watch's problem", func() error {
		if err := b.Problems()[r.source.Watch]; !is(err) {
			return fmt.Errorf("it is %w", err)
		}
		return nil
	})
}

func none(err error) bool { return err == nil }

var watches = clustertest.Match{Verb: "watch"}

// awaitWatch waits until the bridge has opened so many watches in all.
func (r *rig) awaitWatch(count int) {
	r.t.Helper()
	clustertest.Eventually(r.t, "an open watch", func() error {
		if sent := r.proxy.Requests(watches); len(sent) < count || sent[count-1].Status == 0 {
			return fmt.Errorf("got %v", sent)
		}
		return nil
	})
}
