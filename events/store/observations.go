package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nats.go"

	"github.com/reckon-dev/reckon/events"
)

// An observation is mostly an object's bytes, which encoding/json would scan three times as slowly.
var inOnePass = jsonv2.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// checkTarget refuses at once what an agent's NATS permissions would refuse by silence.
func (s *Store) checkTarget(target string) error {
	if s.options.Agent != "" && s.options.Agent != target {
		return fmt.Errorf("%w: this store is confined to target %q", ErrNotPermitted, s.options.Agent)
	}
	return nil
}

// eachObservation passes over what is unreadable or is not on its own subject.
// One agent's bad message must neither stop the workers nor speak for another
// target, and the bridge's next comparison replaces it.
func (s *Store) eachObservation(ctx context.Context, each func(events.Observation) error) func(*message) error {
	var cache pieceCache
	watches := localWatches{}
	return func(msg *message) error {
		data, err := s.observations.payload(ctx, msg, &cache)
		if errors.Is(err, errRemoved) {
			return nil
		}
		if err != nil {
			return err
		}
		if observation, ok := watches.fromHeader(msg, data); ok {
			return permanent(each(observation))
		}
		var observation events.Observation
		err = jsonv2.Unmarshal(data, &observation, inOnePass)
		if observation.Format > events.Format {
			return fmt.Errorf("%s: %w", msg.Subject, events.CheckFormat(observation.Format))
		}
		if readable := err == nil && observation.Format > 0; !readable || s.observationSubject(observation) != msg.Subject {
			return nil
		}
		return permanent(each(observation))
	}
}

// LastObservations gives the last observation on each of a watch's subjects, in
// stream order: tombstones and the last [events.Compared] too. An object that
// changes meanwhile, or has moved between instances, comes more than once.
func (s *Store) LastObservations(ctx context.Context, watch events.Watch, each func(events.Observation) error) error {
	if err := s.checkTarget(watch.Target); err != nil {
		return err
	}
	r := reader{stream: s.observations, subjects: []string{s.watchSubject(watch, "*", "*")}, latest: true, each: s.eachObservation(ctx, each)}
	return r.run(ctx)
}

// FollowObservations gives the last observation of each object in these buckets
// (nil for all) and of those that every worker reads, calls caughtUp once, and
// then gives each new one until ctx ends.
func (s *Store) FollowObservations(ctx context.Context, buckets []uint8, each func(events.Observation), caughtUp func()) error {
	if err := s.checkTarget(""); err != nil {
		return err
	}
	return s.followLatest(ctx, s.bucketSubjects(buckets), each, caughtUp)
}

// FollowWatch is [Store.FollowObservations] for one watch.
func (s *Store) FollowWatch(ctx context.Context, watch events.Watch, each func(events.Observation), caughtUp func()) error {
	if err := s.checkTarget(watch.Target); err != nil {
		return err
	}
	return s.followLatest(ctx, []string{s.watchSubject(watch, "*", "*")}, each, caughtUp)
}

func (s *Store) followLatest(ctx context.Context, subjects []string, each func(events.Observation), caughtUp func()) error {
	r := reader{stream: s.observations, subjects: subjects, latest: true, live: true, caughtUp: caughtUp}
	r.each = s.eachObservation(ctx, func(observation events.Observation) error {
		each(observation)
		return nil
	})
	return r.run(ctx)
}

// Selection chooses retained observations.
type Selection struct {
	// Objects is empty for all of them. In each, an empty Target means every
	// target, an empty Kind every kind, and an empty Name every name; with no
	// Name, an empty Namespace means every namespace.
	Objects []events.Ref
	// Follow goes on with new observations until the context ends.
	Follow bool
}

// Observations gives every retained observation of the chosen objects, in stream order.
// It leaves out [events.Compared], which is about no object.
func (s *Store) Observations(ctx context.Context, selection Selection, each func(events.Observation) error) error {
	if err := s.checkTarget(""); err != nil {
		return err
	}
	r := reader{stream: s.observations, subjects: s.objectSubjects(selection.Objects), live: selection.Follow}
	r.each = s.eachObservation(ctx, func(o events.Observation) error {
		chosen := len(selection.Objects) == 0 || slices.ContainsFunc(selection.Objects, func(want events.Ref) bool {
			return (want.Target == "" || want.Target == o.Target) &&
				(want.Kind == "" || want.Kind == o.Kind && want.Group == o.Group) &&
				(want.Name == "" || want.Name == o.Name) &&
				(want.Namespace == o.Namespace || want.Name == "" && want.Namespace == "")
		})
		if !chosen || o.Change == events.Compared {
			return nil
		}
		return each(o)
	})
	return r.run(ctx)
}

// objectSubjects covers the objects with filters that do not overlap, as the server demands.
func (s *Store) objectSubjects(objects []events.Ref) []string {
	if len(objects) == 0 || slices.ContainsFunc(objects, func(ref events.Ref) bool { return ref.Kind == "" }) {
		return []string{s.subject("observed.>")}
	}
	wholeKind := map[string]bool{}
	for _, ref := range objects {
		if ref.Name == "" {
			wholeKind[kindToken(ref.Group, ref.Kind)] = true
		}
	}
	var subjects []string
	for _, ref := range objects {
		kind, key := kindToken(ref.Group, ref.Kind), string(ref.Key())
		if wholeKind[kind] {
			key = "*"
		}
		subjects = append(subjects, s.subject("observed.*.*.*", kind, key))
	}
	slices.Sort(subjects)
	return slices.Compact(subjects)
}

// Forget removes a tombstone and what came before it on its subject. If the
// object has been observed again since, it does nothing. So it does for an
// agent, because a purge cannot be confined by subject.
func (s *Store) Forget(ctx context.Context, tombstone events.Observation) error {
	if s.options.Agent != "" {
		return s.checkTarget(tombstone.Target)
	}
	subject := s.observationSubject(tombstone)
	last, err := s.observations.get(ctx, getRequest{Last: subject})
	if err != nil || last == nil {
		return err
	}
	return s.eachObservation(ctx, func(o events.Observation) error {
		if o.Change != events.Left || o.UID != tombstone.UID || o.Epoch != tombstone.Epoch || o.ResourceVersion != tombstone.ResourceVersion {
			return nil
		}
		return s.observations.purge(ctx, subject, last.Sequence+1)
	})(last)
}

// SaveCursor stores where a watch resumes.
func (s *Store) SaveCursor(ctx context.Context, watch events.Watch, cursor events.Cursor) error {
	if err := s.checkTarget(watch.Target); err != nil {
		return err
	}
	cursor.Format = cmp.Or(cursor.Format, events.Format)
	data, err := json.Marshal(cursor)
	if err != nil {
		return err
	}
	subject := s.cursorSubject(watch)
	sequence, err := s.observations.publish(ctx, &nats.Msg{Subject: subject, Data: data})
	if err != nil {
		return fmt.Errorf("saving the cursor of %s: %w", watch.Kind, err)
	}
	if sequence <= cursor.Sequence {
		// The observations that this cursor vouches for are not in this stream. Cursor will not return it.
		return s.observations.markReplaced()
	}
	s.savedCursor.CompareAndSwap(nil, &subject)
	return nil
}

// Cursor returns where a watch resumes, or false if it must start with a list.
func (s *Store) Cursor(ctx context.Context, watch events.Watch) (events.Cursor, bool, error) {
	if err := s.checkTarget(watch.Target); err != nil {
		return events.Cursor{}, false, err
	}
	last, err := s.observations.get(ctx, getRequest{Last: s.cursorSubject(watch)})
	if err != nil || last == nil {
		return events.Cursor{}, false, err
	}
	var cursor events.Cursor
	readable := json.Unmarshal(last.Data, &cursor) == nil
	if cursor.Format > events.Format {
		return events.Cursor{}, false, fmt.Errorf("%s: %w", last.Subject, events.CheckFormat(cursor.Format))
	}
	if !readable || cursor.Format < 1 || cursor.Sequence >= last.Sequence {
		return events.Cursor{}, false, nil
	}
	return cursor, true, nil
}
