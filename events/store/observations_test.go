package store_test

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/bus/bustest"
	"github.com/reckon-dev/reckon/events/store"
)

var maps = events.Watch{Target: events.Local, Role: events.RoleReference, Kind: "ConfigMap"}

func describe(o events.Observation) string {
	return fmt.Sprintf("%s %s@%d", o.Change, o.Name, o.ResourceVersion)
}

func followDescribed(t *testing.T, s *store.Store, buckets []uint8) (*collector[string], func() error) {
	got := new(collector[string])
	return got, background(t, func(ctx context.Context) error {
		return s.FollowObservations(ctx, buckets, func(o events.Observation) { got.put(describe(o)) }, func() { got.put("caught up") })
	})
}

func lastDescribed(t *testing.T, s *store.Store, watch events.Watch) []string {
	t.Helper()
	var got collector[string]
	wantError(t, s.LastObservations(t.Context(), watch, func(o events.Observation) error { return got.add(describe(o)) }), nil)
	return got.all()
}

func followObservations(t *testing.T, server *bustest.Server, options store.Options) {
	ctx, s := t.Context(), open(t, server.Connect(), options)
	early, _ := followDescribed(t, s, nil)
	equal(t, "an empty stream", early.await(t, 1), []string{"caught up"})
	compared := events.Observation{Watch: things, Change: events.Compared, ResourceVersion: 5}
	for _, o := range []events.Observation{seen(things, "a", 1), seen(things, "b", 2), seen(things, "a", 3), seen(maps, "m", 4), compared} {
		must(s.Publish(ctx, o))
	}
	_, found, err := s.Cursor(ctx, things)
	wantError(t, err, nil)
	equal(t, "a cursor before any is saved", found, false)
	want := events.Cursor{Format: events.Format, Epoch: 1, ResourceVersion: 5, Sequence: 5}
	wantError(t, s.SaveCursor(ctx, things, want), nil)
	cursor, _, err := s.Cursor(ctx, things)
	wantError(t, err, nil)
	equal(t, "cursor", cursor, want)
	// A replica that is behind gives an object's earlier observations as well.
	server.AwaitReplicas()
	equal(t, "last of the watch", lastDescribed(t, s, things), []string{"Seen b@2", "Seen a@3", "Compared @5"})

	var allButB []uint8
	for bucket := range events.Buckets {
		if uint8(bucket) != seen(things, "b", 0).Instance.Bucket() {
			allButB = append(allButB, uint8(bucket))
		}
	}
	share, _ := followDescribed(t, s, allButB)
	none, _ := followDescribed(t, s, []uint8{})
	share.await(t, 4)
	equal(t, "no buckets", none.await(t, 3), []string{"Seen m@4", "Compared @5", "caught up"})
	must(s.Publish(ctx, seen(things, "b", 6)))
	must(s.Publish(ctx, seen(things, "a", 7)))
	equal(t, "a share", share.await(t, 5), []string{"Seen a@3", "Seen m@4", "Compared @5", "caught up", "Seen a@7"})
}

func forgetting(t *testing.T, server *bustest.Server, options store.Options) {
	ctx, s := t.Context(), open(t, server.Connect(), options)
	for _, name := range []string{"gone", "back"} {
		left := seen(things, name, 2)
		left.Change = events.Left
		must(s.Publish(ctx, seen(things, name, 1)))
		must(s.Publish(ctx, left))
		if name == "back" {
			must(s.Publish(ctx, seen(things, name, 3)))
		}
		wantError(t, s.Forget(ctx, left), nil)
	}
	server.AwaitReplicas()
	equal(t, "left over", lastDescribed(t, s, things), []string{"Seen back@3"})
}

func retention(t *testing.T, server *bustest.Server, options store.Options) {
	options.ObservationsOnly, options.ObservationVersions, options.ObservationMaxAge = true, 4, time.Hour
	ctx, s := t.Context(), open(t, server.Connect(), options)
	_, err := s.Head(ctx, history("shop", "a"))
	wantError(t, err, store.ErrNotPermitted)
	// Opening with no retention given leaves it as it is.
	open(t, server.Connect(), store.Options{Prefix: options.Prefix, ObservationsOnly: true})
	for version, name := range []string{"a", "a", "b", "a", "a", "c", "a"} {
		must(s.Publish(ctx, seen(things, name, uint64(version))))
	}
	must(s.Publish(ctx, seen(maps, "a", 7)))
	server.AwaitReplicas()
	retained := func(objects ...events.Ref) (versions []uint64) {
		wantError(t, s.Observations(ctx, store.Selection{Objects: objects}, func(o events.Observation) error {
			versions = append(versions, o.ResourceVersion)
			return nil
		}), nil)
		return versions
	}
	a, b := seen(things, "a", 0).Ref(), seen(things, "b", 0).Ref()
	equal(t, "two objects", retained(a, b, a), []uint64{1, 2, 3, 4, 6})
	equal(t, "a kind and one of it", retained(b, events.Ref{Group: a.Group, Kind: a.Kind}), []uint64{1, 2, 3, 4, 5, 6})
	equal(t, "another namespace", retained(events.Ref{Namespace: "other"}), nil)
	equal(t, "everything", len(retained()), 7)

	options.ObservationMaxAge = 100 * time.Millisecond
	open(t, server.Connect(), options)
	eventually(t, "expiry", func() bool { return len(retained()) == 0 })
}

func TestBadObservationsArePassedOver(t *testing.T) {
	t.Parallel()
	conn := bustest.Start(t).Connect()
	s := open(t, conn, store.Options{})
	for i, data := range [][]byte{[]byte("not JSON"), []byte("{}"), must(json.Marshal(seen(things, "misplaced", 1)))} {
		must(conn.Request(fmt.Sprint("reckon.observed.edge.all.child.Pod.", i), data, deadline))
	}
	must(s.Publish(t.Context(), seen(things, "good", 2)))
	got, wait := followDescribed(t, s, nil)
	equal(t, "followed", got.await(t, 2), []string{"Seen good@2", "caught up"})

	newer := seen(things, "newer", 3)
	newer.Format++
	must(s.Publish(t.Context(), newer))
	wantError(t, wait(), events.ErrNewerFormat)
}
