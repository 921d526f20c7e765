package workers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/controllers"
)

// query is a read of objects that instances use: one by name, or else all that a selector matches.
type query struct {
	kind                      kube.Kind
	namespace, name, selector string
	as                        string
	// sourceIn is set only for the source of a secretValue, and names its cluster.
	sourceIn string
}

func (q query) String() string {
	if q.name != "" {
		return q.kind.Kind + "/" + q.name
	}
	return strings.TrimSpace(q.kind.Kind + " " + q.selector)
}

func (q query) compare(other query) int {
	return cmp.Or(q.ref().Compare(other.ref()), strings.Compare(q.kind.Version, other.kind.Version),
		strings.Compare(q.selector, other.selector), strings.Compare(q.as, other.as), strings.Compare(q.sourceIn, other.sourceIn))
}

func (q query) ref() events.Ref {
	return events.Ref{Target: cmp.Or(q.sourceIn, events.Local), Group: q.kind.Group, Kind: q.kind.Kind, Namespace: q.namespace, Name: q.name}
}

// answer is what a query gave. It is shared, and never changed.
type answer struct {
	objects []usedObject
	// noKind means that the cluster does not serve the kind.
	noKind bool
	digest string
	// serial orders answers by when they were asked for.
	serial uint64
	// since is the serial at which the query came to have this digest.
	since uint64
}

type usedObject struct {
	kube.Metadata
	fields map[string]any
	// annotations are those of a Secret that an expression may read by name. They are hashed in fields.
	annotations map[string]string
}

// queries shares each read among all the instances that make it. When an object changes it is read once, and they
// are woken only if it differs in more than Reckon's own labels, so a hold by one user costs the others nothing.
type queries struct {
	answers       map[query]*answer
	subscribers   map[query]map[*incarnation]struct{}
	subscriptions map[*incarnation]map[query]bool
	// byRef finds queries by the object that they name, or for a selector by kind and namespace.
	byRef   map[events.Ref]map[query]labels.Selector
	serials uint64
}

func newQueries() queries {
	return queries{
		answers: map[query]*answer{}, subscribers: map[query]map[*incarnation]struct{}{},
		subscriptions: map[*incarnation]map[query]bool{}, byRef: map[events.Ref]map[query]labels.Selector{},
	}
}

func (s *queries) nextSerial() uint64 {
	s.serials++
	return s.serials
}

func add[K, E comparable, V any](sets map[K]map[E]V, key K, element E, value V) {
	if sets[key] == nil {
		sets[key] = map[E]V{}
	}
	sets[key][element] = value
}

// drop reports whether the set is now empty.
func drop[K, E comparable, V any](sets map[K]map[E]V, key K, element E) bool {
	delete(sets[key], element)
	if len(sets[key]) > 0 {
		return false
	}
	delete(sets, key)
	return true
}

func (s *queries) subscribe(inc *incarnation, q query, selector labels.Selector) {
	add(s.subscribers, q, inc, struct{}{})
	add(s.subscriptions, inc, q, true)
	add(s.byRef, q.ref(), q, selector)
}

// unsubscribe ends those of an incarnation's subscriptions that match.
func (s *queries) unsubscribe(inc *incarnation, match func(query) bool) {
	for q := range s.subscriptions[inc] {
		if !match(q) {
			continue
		}
		drop(s.subscriptions, inc, q)
		unused := drop(s.subscribers, q, inc)
		if unused {
			delete(s.answers, q)
			drop(s.byRef, q.ref(), q)
		}
	}
}

// changedSince reports whether any answer that an incarnation subscribes to has changed after a serial, or is not known.
func (s *queries) changedSince(inc *incarnation, serial uint64) bool {
	for q := range s.subscriptions[inc] {
		if known := s.answers[q]; known == nil || known.since > serial {
			return true
		}
	}
	return false
}

func everyQuery(query) bool { return true }

// ask answers a query from the cache if it can. It subscribes before it reads, so that no change can fall between the two.
func (g *gatherer) ask(ctx context.Context, q query, selector labels.Selector) (*answer, error) {
	var known *answer
	g.locked(func() {
		g.queries.subscribe(g.inc, q, selector)
		known = g.queries.answers[q]
	})
	if known != nil && known.serial > g.inc.loaded {
		return known, nil
	}
	return g.runQuery(ctx, q)
}

func (c *cache) reread(ctx context.Context, q query) error {
	wanted := false
	c.locked(func() { wanted = len(c.queries.subscribers[q]) > 0 })
	if !wanted {
		return nil
	}
	if _, err := c.runQuery(ctx, q); err != nil && !forbidden(err) {
		return fmt.Errorf("reading %s: %w", q, err)
	}
	return nil
}

// runQuery reads from the cluster, and wakes the subscribers if the answer has changed.
func (c *cache) runQuery(ctx context.Context, q query) (*answer, error) {
	next := &answer{}
	c.locked(func() { next.serial = c.queries.nextSerial() })
	err := c.fetch(ctx, q, next)
	c.locked(func() {
		last := c.queries.answers[q]
		switch {
		case err != nil && !forbidden(err) || len(c.queries.subscribers[q]) == 0:
			return
		case last != nil && last.serial > next.serial:
			next = last
			return
		case err != nil:
			delete(c.queries.answers, q)
		case last != nil && last.digest == next.digest:
			next.since, c.queries.answers[q] = last.since, next
		default:
			next.since, c.queries.answers[q] = c.queries.nextSerial(), next
		}
		if last != nil && last.digest != next.digest {
			c.wakeSubscribers(q)
		}
	})
	return next, err
}

func (c *cache) wakeSubscribers(q query) {
	var keys []events.Key
	for inc := range c.queries.subscribers[q] {
		keys = append(keys, inc.id.Key)
	}
	slices.Sort(keys)
	const few = 8
	level := urgent
	if len(keys) > few {
		level = bulk
	}
	for _, key := range keys {
		c.enqueue(key, level)
	}
}

func (c *cache) fetch(ctx context.Context, q query, into *answer) error {
	if q.sourceIn != "" {
		return c.fetchSource(ctx, q, into)
	}
	cluster := c.clusterAs(q.as)
	var list kube.List
	var err error
	if q.name == "" {
		list, err = cluster.List(ctx, kube.Query{Kind: q.kind, Namespace: q.namespace, LabelSelector: q.selector})
	} else {
		var object kube.Object
		object, err = cluster.Get(ctx, kube.Name{Kind: q.kind, Namespace: q.namespace, Name: q.name})
		if err == nil {
			list.Items = []kube.Object{object}
		}
	}
	if err != nil && !kube.Absent(err) {
		return err
	}
	into.noKind = errors.Is(err, kube.ErrNoKind)
	slices.SortFunc(list.Items, func(a, b kube.Object) int {
		return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
	})
	content := []any{into.noKind}
	for _, object := range list.Items {
		var annotations map[string]string
		if q.kind.IsSecret() {
			if annotations, err = kube.ReadableAnnotations(object); err != nil {
				return err
			}
		}
		if object, err = c.redactor.Redact(q.kind, object); err != nil {
			return err
		}
		fields, err := object.Fields()
		if err != nil {
			return err
		}
		into.objects = append(into.objects, usedObject{Metadata: object.Metadata, fields: engine.Readable(fields), annotations: annotations})
		content = append(content, fields, object.Terminating(), controllers.HoldMarks(object.Metadata))
	}
	into.digest = events.Digest(content)
	return nil
}

// fetchSource reads a Secret through its target's executor, whose redaction uses the same key as the hashes of the copy.
func (c *cache) fetchSource(ctx context.Context, q query, into *answer) error {
	raw, err := c.target(q.sourceIn, "").Read(ctx, q.ref(), q.kind.Version, q.as)
	if err != nil {
		return err
	}
	fields := map[string]any{}
	if raw != nil {
		if fields, err = (kube.Object{Raw: raw}).Fields(); err != nil {
			return err
		}
		into.objects = []usedObject{{Metadata: kube.Metadata{Namespace: q.namespace, Name: q.name}, fields: map[string]any{"data": fields["data"]}}}
	}
	into.digest = events.Digest(fields["data"])
	return nil
}

func forbidden(err error) bool { return apierrors.IsForbidden(err) }

// rereadFor queues the queries whose answer a change in an object may affect. It needs the lock.
func (c *cache) rereadFor(ref events.Ref, before, after kube.Metadata) {
	inNamespace := ref
	inNamespace.Name = ""
	anywhere := inNamespace
	anywhere.Namespace = ""
	var affected []query
	for _, index := range slices.Compact([]events.Ref{ref, inNamespace, anywhere}) {
		for q, selector := range c.queries.byRef[index] {
			if selector.Matches(labels.Set(before.Labels)) || selector.Matches(labels.Set(after.Labels)) || c.queries.lists(q, ref) {
				affected = append(affected, q)
			}
		}
	}
	c.rereadAll(affected)
}

// lists reports whether an object may be in a query's answer.
func (s *queries) lists(q query, ref events.Ref) bool {
	known := s.answers[q]
	// With no answer yet, a read is under way and may have seen a version that no observation will show.
	return known == nil || slices.ContainsFunc(known.objects, func(object usedObject) bool {
		return object.Name == ref.Name && object.Namespace == ref.Namespace
	})
}

// rereadWhere needs the lock.
func (c *cache) rereadWhere(match func(query) bool) {
	c.rereadAll(slices.DeleteFunc(slices.Collect(maps.Keys(c.queries.subscribers)), func(q query) bool { return !match(q) }))
}

func (c *cache) rereadAll(affected []query) {
	slices.SortFunc(affected, query.compare)
	for _, q := range affected {
		c.push(Task{kind: rereadQuery, query: q}, urgent)
	}
}
