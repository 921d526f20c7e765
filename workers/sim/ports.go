package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

// class is the sort of call that a trap waits for.
type class int

const (
	reads class = 1 << iota
	writes
	appends
	publishes
)

var errUnavailable = errors.New("connection reset by peer")

// call is the one way from a process to the world outside it. Anything else
// may happen before the request arrives and before its answer does.
func call[T any](ctx context.Context, p *process, sort class, verb string, about fmt.Stringer, request func() (T, error)) (T, error) {
	s := p.simulation
	s.beginCall(ctx, verb, about)
	s.yield()
	var none T
	if s.spinning() {
		s.tell(p.name, "asks to %s %s", verb, about)
	}
	mishap := s.spring(p, sort, verb, about)
	switch mishap {
	case crashBefore:
		s.crash(p)
		s.yield()
	case pauseBefore:
		s.pause(p)
		s.yield()
	case refuse:
		return none, errUnavailable
	case landLate, crashInFlight:
		if sort == publishes {
			s.repairs = max(s.repairs, 1) // It will overwrite a newer one.
		}
		born := s.generation
		s.postpone(func() {
			// A client keeps nothing across connections, so a request to JetStream does not outlive the server that is restored.
			if sort == writes || born == s.generation {
				_, _ = request() // Nobody waits for the answer any more.
			}
		})
		if mishap == crashInFlight {
			s.crash(p)
		}
		s.yield()
		return none, context.DeadlineExceeded
	case noMishap, crashAfter, loseAnswer, slowAnswer:
	}
	answer, err := request()
	if mishap == crashAfter {
		s.crash(p)
	}
	if mishap == slowAnswer {
		s.holdUp()
	}
	s.yield()
	if mishap == loseAnswer {
		return none, context.DeadlineExceeded
	}
	return answer, err
}

type named kube.Name

func (n named) String() string {
	if n.Name == "" {
		return n.Kind.Kind + " objects"
	}
	return n.Kind.Kind + "/" + n.Name
}

type phrase string

func (p phrase) String() string { return string(p) }

// clusterPort is a process's connection to a cluster.
type clusterPort struct {
	*process
	to     *site
	client model.Client
}

var _ kube.Cluster = clusterPort{}

func reaching[T any](to *site, request func() (T, error)) func() (T, error) {
	return func() (answer T, err error) {
		if to.cutOff > 0 {
			return answer, errUnavailable
		}
		return request()
	}
}

func (c clusterPort) As(string) kube.Cluster { return c }

// Resolve is answered from a cache, so nothing comes between.
func (c clusterPort) Resolve(ctx context.Context, kind kube.Kind) (kube.Resource, error) {
	return c.client.Resolve(ctx, kind)
}

func (c clusterPort) Get(ctx context.Context, name kube.Name) (kube.Object, error) {
	object, err := call(ctx, c.process, reads, "get", named(name), reaching(c.to, func() (kube.Object, error) { return c.client.Get(ctx, name) }))
	if object.Terminating() {
		c.current.sawDeleted = append(c.current.sawDeleted, object.UID)
	}
	return object, err
}

func (c clusterPort) List(ctx context.Context, query kube.Query) (kube.List, error) {
	return call(ctx, c.process, reads, "list", named{Kind: query.Kind}, reaching(c.to, func() (kube.List, error) { return c.client.List(ctx, query) }))
}

func (c clusterPort) Watch(ctx context.Context, query kube.Query, after uint64) (kube.Watcher, error) {
	return call(ctx, c.process, reads, "watch", named{Kind: query.Kind}, func() (kube.Watcher, error) { return c.client.Watch(ctx, query, after) })
}

func (c clusterPort) write(ctx context.Context, verb string, name kube.Name, request func() (kube.Object, error)) (kube.Object, error) {
	sent := &act{order: c.current.order, sawDeleted: c.current.sawDeleted}
	return call(ctx, c.process, writes, verb, named(name), reaching(c.to, func() (kube.Object, error) {
		c.acting, c.lastEffect = sent, c.now
		defer func() { c.acting = nil }()
		c.checker.requested(verb, name)
		if c.admit != nil {
			if err := c.admit(sent.order); err != nil {
				return kube.Object{}, err
			}
		}
		return request()
	}))
}

func (c clusterPort) Create(ctx context.Context, name kube.Name, body []byte, dryRun bool) (kube.Object, error) {
	if name.Kind.Kind == "Event" && c.current.order == nil {
		// Nothing reads an Event, so none is kept.
		c.checker.requested("create", name)
		c.checker.checkForSecrets("an Event", body)
		return kube.Object{}, nil
	}
	return c.write(ctx, "create", name, func() (kube.Object, error) { return c.client.Create(ctx, name, body, dryRun) })
}

func (c clusterPort) Apply(ctx context.Context, name kube.Name, body []byte) (kube.Object, error) {
	return c.write(ctx, "apply", name, func() (kube.Object, error) { return c.client.Apply(ctx, name, body) })
}

func (c clusterPort) Patch(ctx context.Context, name kube.Name, patch kube.Patch) (kube.Object, error) {
	return c.write(ctx, "patch", name, func() (kube.Object, error) { return c.client.Patch(ctx, name, patch) })
}

func (c clusterPort) Delete(ctx context.Context, name kube.Name, deletion kube.Deletion) (kube.Object, error) {
	return c.write(ctx, "delete", name, func() (kube.Object, error) { return c.client.Delete(ctx, name, deletion) })
}

// logPort is a process's connection to the log.
type logPort struct{ *process }

const (
	aHistory  = phrase("a history")
	aRevision = phrase("a revision")
	anArchive = phrase("a chart")
	aCursor   = phrase("a cursor")
)

func (l logPort) do(ctx context.Context, sort class, verb string, about fmt.Stringer, request func() error) error {
	_, err := call(ctx, l.process, sort, verb, about, func() (struct{}, error) { return struct{}{}, request() })
	return err
}

func (l logPort) Append(ctx context.Context, id events.HistoryID, after uint64, record events.Record) (uint64, error) {
	return call(ctx, l.process, appends, "append", phrase("a record"), func() (uint64, error) { return l.log.Append(ctx, id, after, record) })
}

func (l logPort) Read(ctx context.Context, id events.HistoryID, after uint64) ([]events.Stored, error) {
	return call(ctx, l.process, reads, "read", aHistory, func() ([]events.Stored, error) { return l.log.Read(ctx, id, after) })
}

func (l logPort) Head(ctx context.Context, id events.HistoryID) (uint64, error) {
	return call(ctx, l.process, reads, "check", aHistory, func() (uint64, error) { return l.log.Head(ctx, id) })
}

func (l logPort) Heads(ctx context.Context, filter store.Filter, each func(events.HistoryID, uint64)) error {
	return l.do(ctx, reads, "check", phrase("the histories"), func() error { return l.log.Heads(ctx, filter, each) })
}

func (l logPort) TrimBelow(ctx context.Context, id events.HistoryID, sequence uint64) error {
	return l.do(ctx, reads, "trim", aHistory, func() error { return l.log.TrimBelow(ctx, id, sequence) })
}

func (l logPort) Histories(ctx context.Context, filter store.Filter) ([]events.HistoryID, error) {
	return call(ctx, l.process, reads, "list", phrase("the histories"), func() ([]events.HistoryID, error) { return l.log.Histories(ctx, filter) })
}

func (l logPort) Scan(ctx context.Context, filter store.Filter, each func(events.Stored) error) (uint64, error) {
	return call(ctx, l.process, reads, "read", phrase("the histories"), func() (uint64, error) { return l.log.Scan(ctx, filter, each) })
}

func (l logPort) PutRevision(ctx context.Context, hash string, data []byte) error {
	return l.do(ctx, reads, "store", aRevision, func() error { return l.log.PutRevision(ctx, hash, data) })
}

func (l logPort) Revision(ctx context.Context, hash string) ([]byte, error) {
	return call(ctx, l.process, reads, "read", aRevision, func() ([]byte, error) { return l.log.Revision(ctx, hash) })
}

func (l logPort) Publish(ctx context.Context, observations ...events.Observation) (uint64, error) {
	sent := slices.Clone(observations) // It may land late.
	return call(ctx, l.process, publishes, "publish", phrase("an observation"), func() (uint64, error) { return l.log.Publish(ctx, sent...) })
}

func (l logPort) Outlines(ctx context.Context, watch events.Watch, after uint64, each func(events.Observation)) error {
	return l.do(ctx, reads, "read", phrase("the last observations"), func() error { return l.log.Outlines(ctx, watch, after, each) })
}

func (l logPort) SaveCursor(ctx context.Context, watch events.Watch, cursor events.Cursor) error {
	return l.do(ctx, publishes, "save", aCursor, func() error { return l.log.SaveCursor(ctx, watch, cursor) })
}

func (l logPort) Cursor(ctx context.Context, watch events.Watch) (cursor events.Cursor, found bool, err error) {
	err = l.do(ctx, reads, "read", aCursor, func() (err error) {
		cursor, found, err = l.log.Cursor(ctx, watch)
		return err
	})
	return cursor, found, err
}

func (l logPort) Forget(ctx context.Context, tombstone events.Observation) error {
	return l.do(ctx, publishes, "forget", phrase("an observation"), func() error { return l.log.Forget(ctx, tombstone) })
}

func (l logPort) PutChart(ctx context.Context, digest string, archive []byte) error {
	return l.do(ctx, reads, "store", anArchive, func() error { return l.log.PutChart(ctx, digest, archive) })
}

func (l logPort) Chart(ctx context.Context, digest string) ([]byte, error) {
	return call(ctx, l.process, reads, "read", anArchive, func() ([]byte, error) { return l.log.Chart(ctx, digest) })
}

func (l logPort) PutChartKind(ctx context.Context, revision string, kind events.ChartKind) error {
	return l.do(ctx, reads, "store a kind of", anArchive, func() error { return l.log.PutChartKind(ctx, revision, kind) })
}
