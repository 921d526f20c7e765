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
	// ticket orders answers by when they were asked for.
	ticket uint64
}

type usedObject struct {
	kube.Metadata
	fields map[string]any
	// annotations are those of a Secret that an expression may read by name. They are hashed in fields.
	annotations map[string]string
}

// queries shares each read among all the instances that make it. When an
// object changes it is read once, and they are woken only if it differs in
// more than bookkeeping, so a hold by one user costs the others nothing.
type queries struct {
	answers map[query]*answer
	askers  map[query]map[*incarnation]struct{}
	asked   map[*incarnation]map[query]bool
	// byRef finds queries by the object that they name, or with no name by kind and namespace.
	byRef   map[events.Ref]map[query]labels.Selector
	tickets uint64
}

func newQueries() queries {
	return queries{
		answers: map[query]*answer{}, askers: map[query]map[*incarnation]struct{}{},
		asked: map[*incarnation]map[query]bool{}, byRef: map[events.Ref]map[query]labels.Selector{},
	}
}

func (s *queries) ticket() uint64 {
	s.tickets++
	return s.tickets
}

func add[K, E comparable, V any](sets map[K]map[E]V, key K, element E, value V) {
	if sets[key] == nil {
		sets[key] = map[E]V{}
	}
	sets[key][element] = value
}

// drop reports whether the set is now empty.
func drop[K, E comparable, V any](sets map[K]map[E]V, key K, element E) bool {
	if delete(sets[key], element); len(sets[key]) > 0 {
		return false
	}
	delete(sets, key)
	return true
}

func (s *queries) note(inc *incarnation, q query, selector labels.Selector) {
	add(s.askers, q, inc, struct{}{})
	add(s.asked, inc, q, true)
	add(s.byRef, q.ref(), q, selector)
}

func (s *queries) keepOnly(inc *incarnation, keep map[query]bool) {
	for q := range s.asked[inc] {
		if !keep[q] && q.kind != targetsQuery.kind && q.sourceIn == "" {
			s.release(inc, q)
		}
	}
}

func (s *queries) forget(inc *incarnation) {
	for q := range s.asked[inc] {
		s.release(inc, q)
	}
}

func (s *queries) release(inc *incarnation, q query) {
	drop(s.asked, inc, q)
	if drop(s.askers, q, inc) {
		delete(s.answers, q)
		drop(s.byRef, q.ref(), q)
	}
}

// ask notes the interest before it reads, so that no change can fall between the two.
func (l *look) ask(ctx context.Context, q query, selector labels.Selector) (*answer, error) {
	var known *answer
	l.locked(func() {
		l.queries.note(l.inc, q, selector)
		known = l.queries.answers[q]
	})
	if known != nil && known.ticket > l.inc.loaded {
		return known, nil
	}
	return l.read(ctx, q)
}

func (w *Worker) reread(ctx context.Context, q query) error {
	wanted := false
	if w.locked(func() { wanted = len(w.queries.askers[q]) > 0 }); !wanted {
		return nil
	}
	if _, err := w.read(ctx, q); err != nil && !forbidden(err) {
		return fmt.Errorf("reading %s: %w", q, err)
	}
	return nil
}

// read asks the cluster, and wakes those who had another answer.
func (w *Worker) read(ctx context.Context, q query) (*answer, error) {
	next := &answer{}
	w.locked(func() { next.ticket = w.queries.ticket() })
	err := w.fetch(ctx, q, next)
	w.locked(func() {
		last := w.queries.answers[q]
		switch {
		case err != nil && !forbidden(err) || len(w.queries.askers[q]) == 0:
			return
		case last != nil && last.ticket > next.ticket:
			next = last
			return
		case err != nil:
			delete(w.queries.answers, q)
		default:
			w.queries.answers[q] = next
		}
		if last != nil && last.digest != next.digest {
			w.wakeAskers(q)
		}
	})
	return next, err
}

func (w *Worker) wakeAskers(q query) {
	var keys []events.Key
	for inc := range w.queries.askers[q] {
		keys = append(keys, inc.id.Key)
	}
	slices.Sort(keys)
	const few = 8
	level := fresh
	if len(keys) > few {
		level = bulk
	}
	for _, key := range keys {
		w.wake(key, level)
	}
}

func (w *Worker) fetch(ctx context.Context, q query, into *answer) error {
	if q.sourceIn != "" {
		return w.fetchSource(ctx, q, into)
	}
	cluster := w.config.Cluster.As(q.as)
	var list kube.List
	var err error
	if q.name == "" {
		list, err = cluster.List(ctx, kube.Query{Kind: q.kind, Namespace: q.namespace, LabelSelector: q.selector})
	} else {
		var object kube.Object
		if object, err = cluster.Get(ctx, kube.Name{Kind: q.kind, Namespace: q.namespace, Name: q.name}); err == nil {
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
		if object, err = w.config.Redactor.Redact(q.kind, object); err != nil {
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

func forbidden(err error) bool { return apierrors.IsForbidden(err) }

// rereadFor needs the lock. A selector's answer is also affected by an object that has just left it.
func (w *Worker) rereadFor(ref events.Ref, before, after kube.Metadata) {
	inNamespace := ref
	inNamespace.Name = ""
	anywhere := inNamespace
	anywhere.Namespace = ""
	var affected []query
	for _, index := range slices.Compact([]events.Ref{ref, inNamespace, anywhere}) {
		for q, selector := range w.queries.byRef[index] {
			if selector.Matches(labels.Set(before.Labels)) || selector.Matches(labels.Set(after.Labels)) || w.queries.lists(q, ref) {
				affected = append(affected, q)
			}
		}
	}
	w.rereadAll(affected)
}

func (s *queries) lists(q query, ref events.Ref) bool {
	known := s.answers[q]
	// With no answer yet, a read is under way and may have seen a version that no observation will show.
	return known == nil || slices.ContainsFunc(known.objects, func(object usedObject) bool {
		return object.Name == ref.Name && object.Namespace == ref.Namespace
	})
}

// rereadWhere needs the lock.
func (w *Worker) rereadWhere(match func(query) bool) {
	w.rereadAll(slices.DeleteFunc(slices.Collect(maps.Keys(w.queries.askers)), func(q query) bool { return !match(q) }))
}

func (w *Worker) rereadAll(affected []query) {
	slices.SortFunc(affected, query.compare)
	for _, q := range affected {
		w.push(Task{kind: rereadQuery, query: q}, fresh)
	}
}
