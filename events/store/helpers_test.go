package store_test

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/uuid"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
)

const deadline = time.Minute

// must stops the test binary on an error, from any goroutine, with the line that failed.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantError(t testing.TB, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	// cmp takes seconds over a megabyte, so it only explains.
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s (-want +got):\n%.2000s", what, cmp.Diff(want, got))
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > deadline {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func open(t testing.TB, conn *nats.Conn, options store.Options) *store.Store {
	t.Helper()
	s, err := store.Open(t.Context(), conn, options)
	wantError(t, err, nil)
	return s
}

func streamInfo(t testing.TB, conn *nats.Conn, name string) *jetstream.StreamInfo {
	return must(must(jetstream.New(conn)).Stream(t.Context(), name)).CachedInfo()
}

func history(namespace, name string) events.HistoryID {
	ref := events.Ref{Group: "example.com", Kind: "Thing", Namespace: namespace, Name: name}
	return events.Instance{Ref: ref, UID: name, Workflow: "things"}.History()
}

func record(position int64) events.Record {
	return events.Record{Format: events.Format, ID: uuid.NewString(), Position: position}
}

func text(size int) json.RawMessage {
	return json.RawMessage(`"` + uuid.NewString() + strings.Repeat("x", size) + `"`)
}

func snapshot(position int64, size int) events.Record {
	r := record(position)
	r.Snapshot = text(size)
	return r
}

// incompressible gives a snapshot that takes at least size bytes of a stream, and shares no piece with that of another position.
func incompressible(position int64, size int) events.Record {
	r := record(position)
	r.Snapshot = json.RawMessage(noise(byte(position), size*4/3))
	return r
}

// grow appends records with these positions, and returns the last sequence.
func grow(t testing.TB, s *store.Store, id events.HistoryID, from, to int64) uint64 {
	t.Helper()
	head, err := s.Head(t.Context(), id)
	for position := from; err == nil && position <= to; position++ {
		head, err = s.Append(t.Context(), id, head, record(position))
	}
	wantError(t, err, nil)
	return head
}

func positions(records []events.Stored) (list []int64) {
	for _, stored := range records {
		list = append(list, stored.Record.Position)
	}
	return list
}

func upTo(last int64) (list []int64) {
	for i := range last {
		list = append(list, i+1)
	}
	return list
}

var things = events.Watch{Target: events.Local, Role: events.RoleInstance, Group: "example.com", Kind: "Thing"}

func seen(watch events.Watch, name string, version uint64) events.Observation {
	o := events.Observation{
		Format: events.Format, Watch: watch, Change: events.Seen,
		Namespace: "shop", Name: name, UID: "uid-" + name, Epoch: 1, ResourceVersion: version,
	}
	if watch.Role == events.RoleInstance {
		o.Instance = o.Ref().Key()
	}
	return o
}

// collector gathers what a reader is given.
type collector[T any] struct {
	mu    sync.Mutex
	items []T
}

func (c *collector[T]) put(item T) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.items = append(c.items, item)
}

func (c *collector[T]) add(item T) error {
	c.put(item)
	return nil
}

func (c *collector[T]) all() []T {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.items
}

func (c *collector[T]) await(t testing.TB, count int) []T {
	t.Helper()
	eventually(t, "deliveries", func() bool { return len(c.all()) >= count })
	return c.all()
}

// background runs a follower until the test ends, and returns a wait for its error.
func background(t testing.TB, follow func(context.Context) error) (wait func() error) {
	ctx, cancel := context.WithTimeout(t.Context(), 3*deadline)
	result := make(chan error, 1)
	go func() { result <- follow(ctx) }()
	wait = sync.OnceValue(func() error { return <-result })
	t.Cleanup(func() {
		cancel()
		if err := wait(); t.Failed() {
			t.Log("the follower ended with:", err)
		}
	})
	return wait
}
