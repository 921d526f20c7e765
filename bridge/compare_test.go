package bridge_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-dev/reckon/bridge"
	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/bus/bustest"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/internal/kube"
)

var gone = apierrors.NewResourceExpired("too old")

// tappedCluster shows a test each list before it is made, and where the last watch began.
type tappedCluster struct {
	kube.Cluster
	beforeList   func(context.Context, kube.Query) error
	watchedAfter uint64
}

func (c *tappedCluster) List(ctx context.Context, query kube.Query) (kube.List, error) {
	if err := c.beforeList(ctx, query); err != nil {
		return kube.List{}, err
	}
	return c.Cluster.List(ctx, query)
}

func (c *tappedCluster) Watch(ctx context.Context, query kube.Query, after uint64) (kube.Watcher, error) {
	c.watchedAfter = after
	return c.Cluster.Watch(ctx, query, after)
}

func (r *rig) tap(beforeList func(context.Context, kube.Query) error) *tappedCluster {
	tapped := &tappedCluster{Cluster: r.direct, beforeList: beforeList}
	r.config.Cluster = tapped
	return tapped
}

// compared makes the log agree with the cluster, and forgets what that published.
func (r *rig) compared() *bridge.Tracker {
	tracker := bridge.NewTracker(r.config, r.source)
	must(0, tracker.Compare(r.t.Context()))(r.t)
	r.log.published = nil
	return tracker
}

func TestChangesPassWhileAComparisonWaitsForAPage(t *testing.T) {
	for cause, first := range map[string][]string{"a first list": {"Seen a=1 (gap)"}, "a restart": nil, "410 Gone": nil} {
		t.Run(cause, func(t *testing.T) {
			r := installedRig(t, events.RoleShared)
			r.config.PageSize, r.config.EveryVersion = 1, false
			for _, name := range []string{"a", "changed", "deleted"} {
				r.put(name, 1)
			}
			if first == nil {
				r.compared()
			}
			if cause == "410 Gone" {
				r.proxy.Gone(clustertest.Match{Verb: "watch", Times: 1})
			}
			waiting, released := make(chan struct{}), make(chan struct{})
			noteWaiting := sync.OnceFunc(func() { close(waiting) })
			r.config.Cluster = &tappedCluster{Cluster: r.config.Cluster, beforeList: func(ctx context.Context, query kube.Query) error {
				if query.Continue != "" {
					noteWaiting()
					select {
					case <-released:
					case <-ctx.Done():
					}
				}
				return nil
			}}
			r.start()
			<-waiting
			r.put("changed", 2)
			r.remove("deleted")
			r.put("new", 1)
			mark := " (gap)"
			if cause == "a restart" {
				mark = ""
			}
			r.expect(append(first, "Seen changed=2"+mark, "Left deleted"+mark, "Seen new=1")...)
			// The pages to come show the first two as they were, and lack the third.
			close(released)
			r.expect("Compared")
			must(0, r.agrees())(t)
		})
	}
}

func TestAComparisonReadsOnlyTheObjectsThatDiffer(t *testing.T) {
	r := installedRig(t, events.RoleShared)
	r.config.PageSize = 2
	var lists []string
	r.tap(func(_ context.Context, query kube.Query) error {
		what := strings.TrimSpace("whole " + query.FieldSelector)
		if query.MetadataOnly {
			what = "metadata"
		}
		lists = append(lists, what)
		return nil
	})
	for _, name := range strings.Fields("a b c d e f g h i j") {
		r.put(name, 1)
	}
	tracker := r.compared()
	for _, name := range strings.Fields("b e f") {
		r.put(name, 2)
	}
	lists = nil
	must(0, tracker.Compare(t.Context()))(t)
	r.expect("Seen b=2 (gap)", "Seen e=2 (gap)", "Seen f=2 (gap)", "Compared")
	// The third page is read again, and the fourth is expected to be like it.
	if want := []string{"metadata", "whole metadata.name=b", "metadata", "metadata", "whole", "whole", "metadata"}; !slices.Equal(lists, want) {
		t.Errorf("it listed %q, want %q", lists, want)
	}
}

func TestAListThatCannotGoOnDeletesNothingAndStartsAgain(t *testing.T) {
	r := installedRig(t, events.RoleShared)
	r.config.PageSize = 1
	for _, name := range []string{"a", "b", "c"} {
		r.put(name, 1)
	}
	r.compared()
	expiries := 2
	r.tap(func(_ context.Context, query kube.Query) error {
		if query.Continue == "" || expiries == 0 {
			return nil
		}
		expiries--
		return gone
	})
	_, stop := r.start()
	r.expect("Compared")
	stop()
	if expiries > 0 {
		t.Error("no page has expired")
	}
}

func TestAListThatAlwaysOutlastsCompactionStillFindsDeletions(t *testing.T) {
	t.Parallel()
	flags := []string{"--etcd-compaction-interval=100ms", "--watch-cache=false"}
	r := newRig(t, clustertest.Isolated(t, devcluster.Options{APIServerFlags: flags}), events.RoleShared)
	r.install("")
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		r.put(name, 1)
	}
	r.compared()
	r.remove("a")
	r.remove("d")
	r.put("e", 2)
	r.config.PageSize = 1
	expiries := 0
	r.tap(func(ctx context.Context, query kube.Query) error {
		if query.Continue == "" || isAtPresent(t, query.Continue) {
			return nil
		}
		expiries++
		clustertest.Eventually(t, "a compaction", func() error {
			if _, err := r.direct.List(ctx, query); !apierrors.IsResourceExpired(err) {
				return fmt.Errorf("the page gave %w", err)
			}
			return nil
		})
		return nil
	})
	must(0, bridge.NewTracker(r.config, r.source).Compare(t.Context()))(t)
	r.expect("Seen e=2 (gap)", "Left a (gap)", "Left d (gap)", "Compared")
	must(0, r.agrees())(t)
	if expiries != 2 {
		t.Errorf("%d pages expired, want 2", expiries)
	}
}

// continuation is what an API server's continue token holds. A version of -1 is the present.
type continuation struct {
	Format  string `json:"v"`
	Version int64  `json:"rv"`
	Start   string `json:"start"`
}

func continuationOf(t *testing.T, token string) (c continuation) {
	must(0, json.Unmarshal(must(base64.RawURLEncoding.DecodeString(token))(t), &c))(t)
	return c
}

func isAtPresent(t *testing.T, token string) bool { return continuationOf(t, token).Version < 0 }

// compactedAt is the API server's answer to a token whose version it has compacted.
func compactedAt(t *testing.T, token string) error {
	rest, err := continuationOf(t, token), apierrors.NewResourceExpired("too old")
	rest.Version = -1
	err.ErrStatus.Continue = base64.RawURLEncoding.EncodeToString(must(json.Marshal(rest))(t))
	return err
}

func TestAWatchThatKeepsBreakingDoesNotPreventAComparison(t *testing.T) {
	r := installedRig(t, events.RoleShared)
	r.config.PageSize = 1
	r.put("a", 1)
	r.put("b", 1)
	tracker := bridge.NewTracker(r.config, r.source)
	for range 3 {
		must(tracker.Open(t.Context()))(t).Close()
		must(tracker.Tick(t.Context()))(t)
		tracker.Interrupt(gone)
	}
	r.expect("Seen a=1 (gap)", "Seen b=1 (gap)", "Compared")
}

func TestALogOfFormat1IsPublishedAgain(t *testing.T) {
	r := installedRig(t, events.RoleShared)
	conn := bustest.Start(t).Connect()
	r.log.Store = must(store.Open(t.Context(), conn, store.Options{}))(t)
	r.put("kept", 1)
	kept := must(r.direct.Get(t.Context(), r.name("kept")))(t)
	for _, name := range []string{"kept", "deleted"} {
		old := events.Observation{Format: 1, Watch: r.source.Watch, Change: events.Seen, Namespace: "default", Name: name, UID: kept.UID, Epoch: 1, ResourceVersion: kept.Version(), Object: kept.Raw}
		subject := strings.Replace(strings.Replace(r.log.Subjects(r.source.Watch), "*", "all", 1), "*", string(old.Ref().Key()), 1)
		must(conn.Request(subject, must(json.Marshal(old))(t), time.Minute))(t)
	}
	tracker := bridge.NewTracker(r.config, r.source)
	must(0, tracker.Compare(t.Context()))(t)
	must(0, tracker.Compare(t.Context()))(t)
	r.expect("Seen kept=1 (gap)", "Left deleted (gap)", "Compared", "Compared")
}

func TestAListAndAWatchGiveTheSameBytes(t *testing.T) {
	for _, kind := range []struct{ group, kind, fields string }{
		{"", "ConfigMap", `data: {a: "<é&>"}`},
		{"apps", "Deployment", `spec: {paused: true, selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}`},
	} {
		t.Run(kind.kind, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, clustertest.Shared(t), events.RoleChild)
			r.source.Group, r.source.Kind = kind.group, kind.kind
			tracker := bridge.NewTracker(r.config, r.source)
			watcher := must(tracker.Open(t.Context()))(t)
			defer watcher.Close()
			r.cluster.Apply(t, r.cluster.Namespace(t), fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: a, labels: {%s: %s}}, %s}",
				r.name("").APIVersion(), kind.kind, events.LabelInstance, owners[0], kind.fields))
			// A controller may change it again.
			for {
				event := must(watcher.Next(t.Context()))(t)
				for _, listed := range must(r.direct.List(t.Context(), kube.Query{Kind: r.name("").Kind, LabelSelector: events.LabelInstance}))(t).Items {
					if listed.Version() != event.Object.Version() {
						continue
					}
					if string(listed.Raw) != string(event.Object.Raw) {
						t.Errorf("listed, it is\n%s\nand watched\n%s", listed.Raw, event.Object.Raw)
					}
					return
				}
			}
		})
	}
}

// A watch that lags, breaks and expires runs between the steps of one comparison after another. From seed 4, lists are compacted too.
func TestNoOrderOfPagesAndChangesPublishesAFalsehood(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r, ctx, random := installedRig(t, events.RoleChild), t.Context(), rand.New(rand.NewPCG(seed, 0))
			clock := &clock{now: time.Now()}
			r.config.Now, r.config.PageSize, r.config.EveryVersion = clock.Now, 1+int(seed%2), seed >= 2
			r.config.ComparePeriod = time.Second
			tapped := r.tap(func(_ context.Context, query kube.Query) error {
				if seed < 4 || query.Continue == "" || isAtPresent(t, query.Continue) || random.IntN(2) == 0 {
					return nil
				}
				return compactedAt(t, query.Continue)
			})
			tracker := bridge.NewTracker(r.config, r.source)
			var changes, unread []kube.Event
			var read *bridge.Read
			isDone := false
			open := func() {
				must(tracker.Open(ctx))(t).Close()
				unread = slices.DeleteFunc(slices.Clone(changes), func(e kube.Event) bool { return e.Object.Version() <= tapped.watchedAfter })
				read = nil
			}
			open()
			watcher := must(r.direct.Watch(ctx, kube.Query{Kind: r.name("").Kind}, tapped.watchedAfter))(t)
			defer watcher.Close()
			exists := map[string]bool{}
			for step := range 500 {
				if read == nil {
					read, isDone = tracker.NextRead(), false
				}
				name, reopen := fmt.Sprint("child-", random.IntN(6)), false
				switch choice := random.IntN(40); {
				case choice < 7:
					exists[name] = !exists[name] || choice > 2
					if exists[name] {
						r.putOwned(name, step, owners[random.IntN(len(owners))])
					} else {
						r.remove(name)
					}
					event := must(watcher.Next(ctx))(t)
					for event.Type == kube.Bookmark {
						event = must(watcher.Next(ctx))(t)
					}
					changes, unread = append(changes, event), append(unread, event)
				case choice < 11:
					count := random.IntN(len(unread) + 1)
					must(0, tracker.Handle(ctx, unread[:count]...))(t)
					unread = unread[count:]
				case choice == 11:
					tracker.Interrupt([]error{io.EOF, gone}[random.IntN(2)])
					reopen = true
				case read == nil:
					clock.advance(time.Second)
					reopen = must(tracker.Tick(ctx))(t)
				case !isDone:
					read.Do(ctx)
					isDone = true
				default:
					reopen, read = must(tracker.Apply(ctx, read))(t), nil
				}
				if reopen {
					open()
				}
			}
			must(0, tracker.Compare(ctx))(t)
			checkPublished(t, r.log.all(), changes)
			must(0, r.agrees())(t)
		})
	}
}

// checkPublished holds each observation, and the log at the end of each comparison, to the changes that really happened.
func checkPublished(t *testing.T, published []events.Observation, changes []kube.Event) {
	at := func(name string, version uint64) (object kube.Object) {
		for _, change := range changes {
			if change.Object.Name == name && change.Object.Version() <= version {
				object = change.Object
				if change.Type == kube.Deleted {
					object = kube.Object{}
				}
			}
		}
		return object
	}
	shows := func(o events.Observation, object kube.Object) bool {
		return o.UID == object.UID && string(o.Instance) == object.Labels[events.LabelInstance]
	}
	last := map[string]events.Observation{}
	for _, o := range published {
		subject := fmt.Sprint(o.Name, o.Instance.Bucket())
		switch {
		case o.Epoch != published[0].Epoch:
			t.Fatalf("%s %s began an epoch with no restore", o.Change, o.Name)
		case o.ResourceVersion < last[subject].ResourceVersion:
			t.Errorf("%s %s at %d overwrote version %d", o.Change, o.Name, o.ResourceVersion, last[subject].ResourceVersion)
		case o.Change == events.Left && shows(o, at(o.Name, o.ResourceVersion)) && shows(o, at(o.Name, o.ResourceVersion+1)):
			t.Errorf("%s had not left at %d", o.Name, o.ResourceVersion)
		case o.Change == events.Compared:
			for _, seen := range last {
				if seen.Change == events.Seen && seen.ResourceVersion <= o.ResourceVersion && !shows(seen, at(seen.Name, o.ResourceVersion)) {
					t.Errorf("the comparison at %d missed that %s had left", o.ResourceVersion, seen.Name)
				}
			}
		}
		last[subject] = o
	}
}
