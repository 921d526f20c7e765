package engine

import (
	"encoding/json"
	"errors"
	"iter"
	"slices"
	"sort"
	"strings"

	"github.com/reckon-dev/reckon/events"
)

// Inventory is every object that an incarnation has made or may have made, in
// the order of [events.Ref.Compare]. The zero value is empty. A copy is not
// affected by later folds, and shares with them all that they leave alone.
type Inventory struct {
	leaves     []*leaf
	size, jobs int
}

// leaf is a run of neighbouring entries. It is never empty, and never changed.
type leaf struct{ entries []*Entry }

// maxLeaf keeps an edit cheap. An edit copies one leaf and the list of leaves, so neither should be long.
const maxLeaf = 64

// Len counts the entries.
func (i Inventory) Len() int { return i.size }

// Get returns an object's entry, or nil.
func (i Inventory) Get(ref events.Ref) *Entry {
	if at, index, found := i.find(ref); found {
		return i.leaves[at].entries[index]
	}
	return nil
}

// find gives the leaf and the index where an object is, or belongs.
func (i Inventory) find(ref events.Ref) (at, index int, found bool) {
	if len(i.leaves) == 0 {
		return 0, 0, false
	}
	at = sort.Search(len(i.leaves)-1, func(n int) bool { return i.leaves[n+1].entries[0].compare(&ref) > 0 })
	entries := i.leaves[at].entries
	index, found = sort.Find(len(entries), func(n int) int { return -entries[n].compare(&ref) })
	return at, index, found
}

// compare looks at the target first, which decides most comparisons without copying a reference.
func (e *Entry) compare(ref *events.Ref) int {
	if order := strings.Compare(e.Object.Target, ref.Target); order != 0 {
		return order
	}
	return e.Object.Compare(*ref)
}

// All yields the entries in order.
func (i Inventory) All() iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		for _, leaf := range i.leaves {
			for _, entry := range leaf.entries {
				if !yield(entry) {
					return
				}
			}
		}
	}
}

// Sorted returns the entries in order, in a new slice.
func (i Inventory) Sorted() []*Entry { return slices.AppendSeq(make([]*Entry, 0, i.size), i.All()) }

// Since yields, in order, each entry that differs from an earlier inventory's, as it
// was and as it is. Either is nil where there is none. What the two share is not visited.
func (i Inventory) Since(earlier Inventory) iter.Seq2[*Entry, *Entry] {
	return func(yield func(before, after *Entry) bool) {
		old, now := cursor{leaves: earlier.leaves}, cursor{leaves: i.leaves}
		for len(old.leaves) > 0 || len(now.leaves) > 0 {
			if old.index == now.index && len(old.leaves) > 0 && len(now.leaves) > 0 && old.leaves[0] == now.leaves[0] {
				old, now = cursor{leaves: old.leaves[1:]}, cursor{leaves: now.leaves[1:]}
				continue
			}
			before, after := old.entry(), now.entry()
			if before != after && before != nil && after != nil {
				if order := before.Object.Compare(after.Object); order < 0 {
					after = nil
				} else if order > 0 {
					before = nil
				}
			}
			if before != nil {
				old.advance()
			}
			if after != nil {
				now.advance()
			}
			if before != after && !yield(before, after) {
				return
			}
		}
	}
}

// cursor is a place in the first of some leaves.
type cursor struct {
	leaves []*leaf
	index  int
}

func (c *cursor) entry() *Entry {
	if len(c.leaves) == 0 {
		return nil
	}
	return c.leaves[0].entries[c.index]
}

func (c *cursor) advance() {
	c.index++
	if c.index == len(c.leaves[0].entries) {
		*c = cursor{leaves: c.leaves[1:]}
	}
}

// in yields the entries in one target.
func (i Inventory) in(target string) iter.Seq[*Entry] { return i.from(events.Ref{Target: target}) }

// from yields the entries from a place in a target to that target's end.
func (i Inventory) from(first events.Ref) iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		at, index, _ := i.find(first)
		for _, leaf := range i.leaves[at:] {
			for _, entry := range leaf.entries[index:] {
				if entry.Object.Target != first.Target || !yield(entry) {
					return
				}
			}
			index = 0
		}
	}
}

// groupFrom gives the first API group, at or after a name, that has objects in a target.
func (i Inventory) groupFrom(target, name string) (group string, found bool) {
	for entry := range i.from(events.Ref{Target: target, Group: name}) {
		return entry.Object.Group, true
	}
	return "", false
}

// where returns the matching entries in order.
func (i Inventory) where(match func(*Entry) bool) []*Entry {
	var entries []*Entry
	for entry := range i.All() {
		if match(entry) {
			entries = append(entries, entry)
		}
	}
	return entries
}

// jobsWhere returns the matching Jobs in order. It costs nothing if there are none.
func (i Inventory) jobsWhere(match func(*Entry) bool) []*Entry {
	if i.jobs == 0 {
		return nil
	}
	return i.where(func(entry *Entry) bool { return isJob(entry.Object) && match(entry) })
}

// edit replaces an entry with a copy that the caller may change. An unknown
// object gives a throwaway, so that a fact about one changes nothing.
func (i *Inventory) edit(ref events.Ref) *Entry {
	var entry Entry
	if at, index, found := i.find(ref); found {
		entry = *i.leaves[at].entries[index]
		i.splice(at, index, 1, &entry)
	}
	return &entry
}

// put adds an entry, or replaces that of the same object.
func (i *Inventory) put(entry *Entry) {
	switch at, index, found := i.find(entry.Object); {
	case found:
		i.splice(at, index, 1, entry)
		return
	case i.size == 0:
		i.leaves = []*leaf{{[]*Entry{entry}}}
	default:
		i.splice(at, index, 0, entry)
	}
	i.count(entry.Object, 1)
}

func (i *Inventory) remove(ref events.Ref) {
	if at, index, found := i.find(ref); found {
		i.splice(at, index, 1)
		i.count(ref, -1)
	}
}

func (i *Inventory) count(ref events.Ref, change int) {
	i.size += change
	if isJob(ref) {
		i.jobs += change
	}
}

// splice replaces some entries of a leaf with others.
func (i *Inventory) splice(at, index, removed int, added ...*Entry) {
	old := i.leaves[at].entries
	entries := slices.Concat(old[:index], added, old[index+removed:])
	var leaves []*leaf
	switch half := len(entries) / 2; {
	case len(entries) > maxLeaf:
		leaves = []*leaf{{slices.Clone(entries[:half])}, {slices.Clone(entries[half:])}}
	case len(entries) > 0:
		leaves = []*leaf{{entries}}
	}
	i.leaves = slices.Concat(i.leaves[:at], leaves, i.leaves[at+1:])
}

// MarshalJSON implements [json.Marshaler].
func (i Inventory) MarshalJSON() ([]byte, error) { return json.Marshal(i.Sorted()) }

// UnmarshalJSON implements [json.Unmarshaler].
func (i *Inventory) UnmarshalJSON(data []byte) error {
	var entries []*Entry
	if err := json.Unmarshal(data, &entries); err != nil {
		return err
	}
	*i = Inventory{}
	for _, entry := range entries {
		if entry == nil {
			return errors.New("an entry of the inventory is empty")
		}
		i.put(entry)
	}
	return nil
}

func (s *State) anyEntry(match func(*Entry) bool) bool {
	for entry := range s.Objects.All() {
		if match(entry) {
			return true
		}
	}
	return false
}

func (s *State) hasObject(resource string, match func(*Entry) bool) bool {
	return s.anyEntry(func(entry *Entry) bool { return entry.Resource == resource && match(entry) })
}
