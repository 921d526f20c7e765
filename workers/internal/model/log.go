package model

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
)

// entry is a record as the log holds it.
type entry struct {
	History  events.HistoryID
	Sequence uint64
	record   events.Record
	// data is the record's JSON, unless the log is quick.
	data []byte
}

// Published is an observation as the log holds it.
type Published struct {
	events.Observation
	Sequence uint64
}

type subject struct {
	events.Watch
	bucket          int
	namespace, name string
}

func subjectOf(o events.Observation) subject {
	s := subject{Watch: o.Watch, bucket: -1, namespace: o.Namespace, name: o.Name}
	if o.Instance != "" {
		s.bucket = int(o.Instance.Bucket())
	}
	return s
}

// Log has the methods of [store.Store] that do not block. Its zero value is an empty log.
type Log struct {
	// Appended and Observed are told of what is stored. Either may be nil.
	Appended func(events.Stored)
	Observed func(Published)
	// OnChartKind is told of each kind that is to be watched. It may be nil.
	OnChartKind func(events.ChartKind)
	// Quick hands readers the very records that were appended, without a trip through JSON.
	Quick bool

	entries   []entry
	heads     map[events.HistoryID]uint64
	revisions map[string][]byte
	sequence  uint64

	observations map[subject]Published
	cursors      map[events.Watch]events.Cursor
	published    uint64
}

// Backup gives a copy that later writes do not reach.
func (l *Log) Backup() Log {
	return Log{
		entries: slices.Clone(l.entries), heads: maps.Clone(l.heads), revisions: maps.Clone(l.revisions), sequence: l.sequence,
		observations: maps.Clone(l.observations), cursors: maps.Clone(l.cursors), published: l.published,
	}
}

// Restore goes back to a backup, sequences included.
func (l *Log) Restore(backup *Log) {
	restored := backup.Backup()
	restored.Appended, restored.Observed, restored.OnChartKind, restored.Quick = l.Appended, l.Observed, l.OnChartKind, l.Quick
	*l = restored
}

// Append is [store.Store.Append].
func (l *Log) Append(_ context.Context, id events.HistoryID, after uint64, record events.Record) (uint64, error) {
	if l.heads[id] != after {
		next := slices.IndexFunc(l.entries, func(e entry) bool { return e.Sequence > after && e.History == id })
		if next >= 0 && l.entries[next].record.ID == record.ID {
			return l.entries[next].Sequence, nil
		}
		return 0, events.ErrConflict
	}
	record.Format = cmp.Or(record.Format, events.Format)
	added := entry{History: id, Sequence: l.sequence + 1, record: record}
	if !l.Quick {
		var err error
		if added.data, err = events.Encode(record); err != nil {
			return 0, err
		}
	}
	l.sequence++
	l.entries = append(l.entries, added)
	put(&l.heads, id, l.sequence)
	if l.Appended != nil {
		stored, err := added.stored()
		if err != nil {
			return 0, err
		}
		l.Appended(stored)
	}
	return l.sequence, nil
}

func (e entry) stored() (events.Stored, error) {
	var err error
	if e.data != nil {
		e.record, err = events.Decode(e.data)
	}
	return events.Stored{History: e.History, Sequence: e.Sequence, Record: e.record}, err
}

// Read is [store.Store.Read].
func (l *Log) Read(_ context.Context, id events.HistoryID, after uint64) ([]events.Stored, error) {
	var records []events.Stored
	for _, entry := range l.entries {
		if entry.Sequence > after && entry.History == id {
			stored, err := entry.stored()
			if err != nil {
				return nil, err
			}
			records = append(records, stored)
		}
	}
	return records, nil
}

// Head is [store.Store.Head].
func (l *Log) Head(_ context.Context, id events.HistoryID) (uint64, error) { return l.heads[id], nil }

func selects(filter store.Filter, id events.HistoryID) bool {
	return filter.Rollouts == id.Rollout && (filter.Buckets == nil || slices.Contains(filter.Buckets, id.Key.Bucket())) &&
		(filter.Namespace == nil || *filter.Namespace == id.Namespace) && (filter.Key == "" || filter.Key == id.Key)
}

// Histories is [store.Store.Histories].
func (l *Log) Histories(_ context.Context, filter store.Filter) ([]events.HistoryID, error) {
	ids := slices.DeleteFunc(slices.Collect(maps.Keys(l.heads)), func(id events.HistoryID) bool { return !selects(filter, id) })
	slices.SortFunc(ids, func(a, b events.HistoryID) int {
		return cmp.Or(cmp.Compare(a.Key.Bucket(), b.Key.Bucket()), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Key, b.Key), cmp.Compare(a.Incarnation, b.Incarnation))
	})
	return ids, nil
}

// Scan is [store.Store.Scan].
func (l *Log) Scan(_ context.Context, filter store.Filter, each func(events.Stored) error) (upTo uint64, err error) {
	upTo = l.sequence
	for _, entry := range l.entries {
		if !selects(filter, entry.History) {
			continue
		}
		stored, err := entry.stored()
		if err == nil {
			err = each(stored)
		}
		if err != nil {
			return 0, err
		}
	}
	return upTo, nil
}

// TrimBelow is [store.Store.TrimBelow].
func (l *Log) TrimBelow(_ context.Context, id events.HistoryID, sequence uint64) error {
	i := slices.IndexFunc(l.entries, func(e entry) bool { return e.Sequence == sequence })
	if i < 0 {
		return nil
	}
	if stored, err := l.entries[i].stored(); err != nil || stored.History != id || len(stored.Record.Snapshot) == 0 {
		return fmt.Errorf("message %d is not a snapshot of this history", sequence)
	}
	l.purge(id, sequence)
	return nil
}

// Drop is [store.Store.Drop].
func (l *Log) Drop(_ context.Context, id events.HistoryID, upTo uint64) error {
	if l.heads[id] > upTo {
		return events.ErrConflict
	}
	l.purge(id, upTo+1)
	delete(l.heads, id)
	return nil
}

// Damage loses one record, as a corrupt block does.
func (l *Log) Damage(sequence uint64) {
	l.entries = slices.DeleteFunc(slices.Clone(l.entries), func(e entry) bool { return e.Sequence == sequence })
}

func (l *Log) purge(id events.HistoryID, below uint64) {
	l.entries = slices.DeleteFunc(slices.Clone(l.entries), func(e entry) bool { return e.History == id && e.Sequence < below })
}

// PutRevision is [store.Store.PutRevision].
func (l *Log) PutRevision(_ context.Context, hash string, data []byte) error {
	if l.revisions[hash] == nil {
		put(&l.revisions, hash, data)
	}
	return nil
}

// Revision is [store.Store.Revision].
func (l *Log) Revision(_ context.Context, hash string) ([]byte, error) {
	if data := l.revisions[hash]; data != nil {
		return data, nil
	}
	return nil, fmt.Errorf("revision %s: %w", hash, events.ErrNotStored)
}

// Publish is [store.Store.Publish].
func (l *Log) Publish(_ context.Context, observations ...events.Observation) (uint64, error) {
	for _, observation := range observations {
		observation.Format = cmp.Or(observation.Format, events.Format)
		l.published++
		published := Published{observation, l.published}
		put(&l.observations, subjectOf(observation), published)
		if l.Observed != nil {
			l.Observed(published)
		}
	}
	return l.published, nil
}

// Latest gives the last observation on each subject, in stream order, for one watch or with nil for all.
func (l *Log) Latest(watch *events.Watch) []Published {
	var latest []Published
	for subject, published := range l.observations {
		if watch == nil || subject.Watch == *watch {
			latest = append(latest, published)
		}
	}
	slices.SortFunc(latest, func(a, b Published) int { return cmp.Compare(a.Sequence, b.Sequence) })
	return latest
}

// Outlines is [store.Store.Outlines], for a stream that keeps one observation of each object.
func (l *Log) Outlines(_ context.Context, watch events.Watch, after uint64, each func(events.Observation)) error {
	for _, published := range l.Latest(&watch) {
		if published.Sequence > after {
			published.Object = nil
			each(published.Observation)
		}
	}
	return nil
}

// Forget is [store.Store.Forget].
func (l *Log) Forget(_ context.Context, tombstone events.Observation) error {
	last := l.observations[subjectOf(tombstone)]
	if last.Change == events.Left && last.UID == tombstone.UID && last.Epoch == tombstone.Epoch && last.ResourceVersion == tombstone.ResourceVersion {
		delete(l.observations, subjectOf(tombstone))
	}
	return nil
}

// SaveCursor is [store.Store.SaveCursor].
func (l *Log) SaveCursor(_ context.Context, watch events.Watch, cursor events.Cursor) error {
	cursor.Format = cmp.Or(cursor.Format, events.Format)
	l.published++
	if l.published <= cursor.Sequence {
		delete(l.cursors, watch)
		return store.ErrReplaced
	}
	put(&l.cursors, watch, cursor)
	return nil
}

// Cursor is [store.Store.Cursor].
func (l *Log) Cursor(_ context.Context, watch events.Watch) (events.Cursor, bool, error) {
	cursor, found := l.cursors[watch]
	return cursor, found, nil
}

func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}
