package bridge

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// recorded is what the log says about a source.
type recorded struct {
	// epoch is the highest known, and 0 if the log has nothing.
	epoch int64
	// complete is the version up to which the log should hold every change of that epoch.
	complete uint64
	// newest is the highest version of that epoch.
	newest uint64
	// objects has several entries for a child that has moved between buckets.
	objects map[objectName][]*entry
}

// entry is a last observation, with a summary in place of its object.
type entry struct {
	events.Observation
	digest  [sha256.Size]byte
	outline outline
}

// outline is what a list of metadata shows of an object's content.
type outline struct {
	APIVersion string `json:"apiVersion"`
	Metadata   struct {
		Generation int64 `json:"generation"`
	} `json:"metadata"`
}

// outlineOf gives the zero outline for what cannot be read, which then differs from any object's.
func outlineOf(raw []byte) outline {
	var o outline
	_ = kube.Unmarshal(raw, &o)
	return o
}

// readRecorded reads the cursor before the observations, so that they hold all that it has passed.
func (t *Tracker) readRecorded(ctx context.Context) (*recorded, error) {
	stored, _, err := t.config.Log.Cursor(ctx, t.source.Watch)
	if err != nil {
		return nil, fmt.Errorf("reading the cursor: %w", err)
	}
	t.sawOtherBridge = t.sawOtherBridge || (t.loaded && stored != t.saved)
	r := &recorded{objects: map[objectName][]*entry{}}
	r.note(stored.Epoch, stored.ResourceVersion)
	err = t.config.Log.LastObservations(ctx, t.source.Watch, func(last events.Observation) error {
		r.note(last.Epoch, last.ResourceVersion)
		if last.Change == events.Compared {
			return nil
		}
		e := &entry{Observation: last}
		if last.Change == events.Seen {
			e.digest, e.outline, e.Object = sha256.Sum256(last.Object), outlineOf(last.Object), nil
		}
		name := objectName{last.Namespace, last.Name}
		superseded := func(earlier *entry) bool { return earlier.Instance.Bucket() == e.Instance.Bucket() }
		r.objects[name] = append(slices.DeleteFunc(r.objects[name], superseded), e)
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("reading the last observations: %w", err)
	}
	if r.epoch != 0 {
		r.note(t.cursor.Epoch, t.cursor.ResourceVersion)
	}
	for _, cursor := range []events.Cursor{stored, t.cursor} {
		if cursor.Epoch == r.epoch {
			r.complete = max(r.complete, cursor.ResourceVersion)
		}
	}
	return r, nil
}

func (r *recorded) note(epoch int64, version uint64) {
	if epoch > r.epoch {
		r.epoch, r.newest = epoch, 0
	}
	if epoch == r.epoch {
		r.newest = max(r.newest, version)
	}
}

// entries lists everything in an order that depends on nothing but its content.
func (r *recorded) entries() []*entry {
	all := slices.Concat(slices.Collect(maps.Values(r.objects))...)
	slices.SortFunc(all, func(a, b *entry) int {
		return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name), cmp.Compare(a.Instance, b.Instance))
	})
	return all
}

// has reports whether the log's last word on an object is this very observation.
func (r *recorded) has(seen events.Observation) (*entry, bool) {
	for _, e := range r.objects[objectName{seen.Namespace, seen.Name}] {
		if e.Change == events.Seen && e.Epoch == r.epoch && e.UID == seen.UID && e.ResourceVersion == seen.ResourceVersion && e.Instance == seen.Instance {
			return e, true
		}
	}
	return nil, false
}

// contradiction says why an object, read after the log was, cannot come from
// the same past. Readers would take it for old news, so it needs a new epoch.
func (r *recorded) contradiction(seen events.Observation) string {
	entries := r.objects[objectName{seen.Namespace, seen.Name}]
	if len(entries) == 0 && seen.ResourceVersion <= r.complete {
		return "is unknown but older than the cursor"
	}
	for _, e := range entries {
		switch {
		case e.Epoch != r.epoch:
		case e.Change == events.Left && (seen.ResourceVersion <= e.ResourceVersion || (seen.UID == e.UID && seen.Role != events.RoleChild)):
			return "was recorded as deleted"
		case seen.ResourceVersion < e.ResourceVersion:
			return "is older than its last observation"
		case seen.ResourceVersion == e.ResourceVersion && (seen.UID != e.UID || seen.Instance != e.Instance):
			return "is another object at the same version"
		}
	}
	return ""
}
