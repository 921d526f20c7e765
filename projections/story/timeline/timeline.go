package timeline

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections/story"
)

// What is what an entry says happened.
type What string

// What can happen to a name.
const (
	// Seen is the first that is known of an object, which may be older.
	Seen    What = "Seen"
	Created What = "Created"
	Changed What = "Changed"
	// Deleting means that the object has just been given a deletion timestamp.
	Deleting What = "Deleting"
	Deleted  What = "Deleted"
	// Left means that a child of an instance was deleted or lost its labels.
	Left What = "Left"
	// Recreated means that the name now belongs to another UID.
	Recreated What = "Recreated"
)

// Entry is one version of one object.
type Entry struct {
	// Time is when the bridge saw it.
	Time            time.Time  `json:"time"`
	Object          events.Ref `json:"object"`
	What            What       `json:"what"`
	UID             string     `json:"uid"`
	PreviousUID     string     `json:"previousUid,omitempty"`
	ResourceVersion uint64     `json:"resourceVersion"`
	// Gap means that a list found this version, so that others before it may be missing.
	Gap bool `json:"gap,omitempty"`
	// Rewound means that the resource version went back, as after an etcd restore.
	Rewound bool `json:"rewound,omitempty"`
	// By is the field manager that wrote last, where the object tells.
	By string `json:"by,omitempty"`
	// Fields are the differences from the version before.
	Fields []string `json:"fields,omitempty"`
	// Change holds both versions, less resource versions and managed fields.
	Change *story.Change `json:"change,omitempty"`
}

// A Timeline remembers the last version of each name. The zero value is ready.
type Timeline struct {
	last map[events.Ref]version
}

type version struct {
	events.Observation
	// body is the object without what changes at every write.
	body        json.RawMessage
	writers     []writer
	terminating bool
}

type writer struct{ Manager, Operation, Subresource, Time string }

// Add takes the next observation in stream order. It reports false for one that
// says nothing new: a bridge may repeat itself, and a kind may be watched in several roles.
func (t *Timeline) Add(observation events.Observation) (Entry, bool) {
	ref, now := observation.Ref(), versionOf(observation)
	was, known := t.last[ref]
	if t.last == nil {
		t.last = map[events.Ref]version{}
	}
	rewound := known && now.Role == was.Role && now.Epoch > was.Epoch && now.ResourceVersion < was.ResourceVersion
	if known && !rewound && repeats(was, now) {
		if now.UID == was.UID && now.ResourceVersion == was.ResourceVersion && now.Change == was.Change && now.Role != events.RoleReference {
			t.last[ref] = now
		}
		return Entry{}, false
	}
	t.last[ref] = now
	entry := Entry{Time: now.Time, Object: ref, What: Changed, UID: now.UID, ResourceVersion: now.ResourceVersion, Gap: now.Gap && known, Rewound: rewound}
	switch {
	case now.Change == events.Left && now.Role == events.RoleChild:
		entry.What = Left
	case now.Change == events.Left:
		entry.What = Deleted
	case known && was.UID != now.UID:
		entry.What, entry.PreviousUID, was = Recreated, was.UID, version{}
	case !known && !now.Gap && justCreated(observation):
		entry.What = Created
	case !known || was.Change == events.Left:
		entry.What = Seen
	case now.terminating && !was.terminating:
		entry.What = Deleting
	}
	if now.Change == events.Left {
		return entry, true
	}
	// A reference has only part of the metadata, so nothing can be compared across that role.
	alike := (was.Role == events.RoleReference) == (now.Role == events.RoleReference)
	entry.Change = &story.Change{Object: ref, After: now.body}
	if was.body != nil && alike {
		entry.Change.Before, entry.Fields = was.body, story.Fields("", was.body, now.body)
	}
	if entry.What == Changed || entry.What == Created || entry.What == Recreated {
		entry.By = author(was.writers, now.writers)
	}
	return entry, true
}

// repeats goes by resource versions. A deletion that a list found has the list's.
func repeats(was, now version) bool {
	switch {
	case now.UID != was.UID:
		return now.ResourceVersion < was.ResourceVersion
	case now.Change == events.Left:
		return was.Change == events.Left
	}
	return now.ResourceVersion <= was.ResourceVersion
}

// creationLag is how long after its creation an object's first version is taken to be seen. Timestamps are whole seconds.
const creationLag = 2 * time.Second

func justCreated(observation events.Observation) bool {
	var object struct {
		Metadata struct{ CreationTimestamp time.Time }
	}
	_ = json.Unmarshal(observation.Object, &object) // without a timestamp, it is not known to be new
	created := object.Metadata.CreationTimestamp
	return !created.IsZero() && observation.Time.Sub(created) < creationLag
}

func versionOf(observation events.Observation) version {
	v := version{Observation: observation}
	v.Object = nil
	var fields, metadata map[string]json.RawMessage
	if json.Unmarshal(observation.Object, &fields) != nil || json.Unmarshal(fields["metadata"], &metadata) != nil {
		return v
	}
	_ = json.Unmarshal(metadata["managedFields"], &v.writers) // there may be none
	v.terminating = metadata["deletionTimestamp"] != nil
	delete(metadata, "managedFields")
	delete(metadata, "resourceVersion")
	fields["metadata"], _ = json.Marshal(metadata) // all of it came from JSON
	v.body, _ = json.Marshal(fields)
	return v
}

// author is the one manager whose entry is new. Entries have whole seconds, so a second write within one names nobody.
func author(before, after []writer) string {
	fresh := slices.DeleteFunc(slices.Clone(after), func(w writer) bool { return slices.Contains(before, w) })
	if len(fresh) == 0 {
		return ""
	}
	return slices.MaxFunc(fresh, func(a, b writer) int { return cmp.Compare(a.Time, b.Time) }).Manager
}
