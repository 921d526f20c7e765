package bridge_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/reckon-dev/reckon/bridge"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

type clock struct {
	mu  sync.Mutex
	now time.Time
}

func (c *clock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.now
}

func (c *clock) advance(by time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.now = c.now.Add(by)
}

func TestOnlyOldTombstonesAreForgotten(t *testing.T) {
	r := installedRig(t, events.RoleInstance)
	clock := &clock{now: time.Now()}
	r.config.Now = clock.Now
	tracker := bridge.NewTracker(r.config, r.source)
	compare := func() { must(0, tracker.Compare(t.Context()))(t) }
	for _, name := range []string{"old", "recent", "alive"} {
		r.put(name, 1)
	}
	compare()
	for _, name := range []string{"old", "recent"} {
		r.remove(name)
		compare()
		clock.advance(40 * time.Minute)
	}
	compare()
	if got, want := describe(r.last()), []string{"Seen alive=1 (gap)", "Left recent (gap)", "Compared"}; !slices.Equal(got, want) {
		t.Errorf("the log holds %q", got)
	}
}

func TestTheCursorMovesOnlyPastWhatIsStored(t *testing.T) {
	r := installedRig(t, events.RoleInstance)
	var lags, comparisons int
	r.config.Hooks.Published = func(events.Watch, time.Duration) { lags++ }
	r.config.Hooks.Compared = func(events.Watch, bridge.Cause, int) { comparisons++ }
	tracker := bridge.NewTracker(r.config, r.source)
	watcher := must(tracker.Open(t.Context()))(t)
	defer watcher.Close()
	listed := r.expect("Compared")[0].ResourceVersion
	expectCursor := func(want uint64) {
		t.Helper()
		must(0, tracker.SaveCursor(t.Context()))(t)
		if cursor, _, err := r.log.Cursor(t.Context(), r.source.Watch); err != nil || cursor.ResourceVersion != want {
			t.Errorf("the cursor is %+v, %v; want version %d", cursor, err, want)
		}
	}
	r.put("a", 1)
	event := must(watcher.Next(t.Context()))(t)
	r.log.refuse(errors.New("full"))
	if tracker.Handle(t.Context(), event) == nil {
		t.Error("a refused publication went unreported")
	}
	expectCursor(listed)
	r.log.refuse(nil)
	must(tracker.Open(t.Context()))(t).Close()
	r.expect("Seen a=1")
	expectCursor(event.Object.Version())

	later := event.Object.Version() + 5
	must(0, tracker.Handle(t.Context(), kube.Event{Type: kube.Bookmark, Object: kube.Object{Metadata: kube.Metadata{ResourceVersion: fmt.Sprint(later)}}}))(t)
	expectCursor(later)
	if lags != 1 || comparisons != 1 {
		t.Errorf("the hooks heard of %d publications and %d comparisons", lags, comparisons)
	}
}

func TestOnlyTheNewestOfABurstIsPublished(t *testing.T) {
	r := installedRig(t, events.RoleShared)
	clock := &clock{now: time.Now()}
	r.config.Now, r.config.EveryVersion = clock.Now, false
	tracker := bridge.NewTracker(r.config, r.source)
	watcher := must(tracker.Open(t.Context()))(t)
	defer watcher.Close()
	r.expect("Compared")
	handle := func(count int, want ...string) {
		t.Helper()
		var changes []kube.Event
		for len(changes) < count {
			if event := must(watcher.Next(t.Context()))(t); event.Type != kube.Bookmark {
				changes = append(changes, event)
			}
		}
		must(0, tracker.Handle(t.Context(), changes...))(t)
		if got := describe(r.log.all()); !slices.Equal(got, want) {
			t.Fatalf("it published %q, want %q", got, want)
		}
		r.log.published = nil
	}
	cursor := func() uint64 {
		must(0, tracker.SaveCursor(t.Context()))(t)
		saved, _, err := r.log.Cursor(t.Context(), r.source.Watch)
		return must(saved.ResourceVersion, err)(t)
	}
	r.put("a", 1)
	handle(1, "Seen a=1")
	first := cursor()
	for value := 2; value <= 3; value++ {
		r.put("a", value)
		handle(1)
	}
	if cursor() != first {
		t.Error("the cursor has passed a change that is not stored")
	}
	clock.advance(5 * time.Millisecond)
	if tracker.Due().After(clock.Now()) {
		t.Error("the last change is still not due")
	}
	must(tracker.Tick(t.Context()))(t)
	if last := r.expect("Seen a=3")[0]; cursor() != last.ResourceVersion {
		t.Error("the cursor has not followed")
	}

	r.put("a", 4)
	r.remove("a")
	r.put("a", 5)
	r.put("b", 1)
	r.put("a", 6)
	r.log.batches = 0
	handle(5, "Seen a=4", "Left a", "Seen b=1", "Seen a=6")
	if r.log.batches != 3 {
		t.Errorf("it took %d batches, want one for each observation of a", r.log.batches)
	}
}

// Two trackers lag, drop events, restart and fail to publish at random. One
// comparison must then leave both the log and a reader that followed it right.
func TestOneComparisonRepairsAnyMixOfFaults(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r := installedRig(t, events.RoleChild)
			random := rand.New(rand.NewPCG(seed, 0))
			trackers := []*bridge.Tracker{bridge.NewTracker(r.config, r.source), bridge.NewTracker(r.config, r.source)}
			for _, tracker := range trackers {
				must(0, tracker.Compare(t.Context()))(t)
			}
			watcher := must(r.direct.Watch(t.Context(), kube.Query{Kind: r.name("").Kind}, r.log.all()[0].ResourceVersion))(t)
			defer watcher.Close()
			queues, exists := make([][]kube.Event, len(trackers)), map[string]bool{}
			for step := range 150 {
				i, name := random.IntN(len(trackers)), fmt.Sprint("child-", random.IntN(4))
				switch choice := random.IntN(20); {
				case choice < 6:
					if exists[name] = !exists[name] || choice > 1; exists[name] {
						r.putOwned(name, step, owners[random.IntN(len(owners))])
					} else {
						r.remove(name)
					}
					event := must(watcher.Next(t.Context()))(t)
					for event.Type == kube.Bookmark {
						event = must(watcher.Next(t.Context()))(t)
					}
					queues[0], queues[1] = append(queues[0], event), append(queues[1], event)
				case choice < 18 && len(queues[i]) > 0:
					if choice == 16 {
						r.log.refuse(errors.New("full"))
					}
					if choice != 17 {
						_ = trackers[i].Handle(t.Context(), queues[i][0])
					}
					r.log.refuse(nil)
					queues[i] = queues[i][1:]
					must(0, trackers[i].SaveCursor(t.Context()))(t)
				case choice == 19:
					trackers[i], queues[i] = bridge.NewTracker(r.config, r.source), nil
					must(0, trackers[i].Compare(t.Context()))(t)
				}
			}
			must(0, trackers[0].Compare(t.Context()))(t)
			must(0, r.agrees())(t)

			newest := map[string]events.Observation{}
			for _, o := range r.log.all() {
				inLog := newest[o.Name]
				if o.Epoch > inLog.Epoch || (o.Epoch == inLog.Epoch && (o.ResourceVersion > inLog.ResourceVersion || (o.ResourceVersion == inLog.ResourceVersion && o.Change == events.Left))) {
					newest[o.Name] = o
				}
			}
			for name, present := range exists {
				object, _ := r.direct.Get(t.Context(), r.name(name))
				if o := newest[name]; present != (o.Change == events.Seen) || (present && o.ResourceVersion != object.Version()) {
					t.Errorf("a reader holds %s %s at %d, and the cluster has version %d", o.Change, name, o.ResourceVersion, object.Version())
				}
			}
		})
	}
}
