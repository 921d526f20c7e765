package events

import (
	"crypto/sha256"
	"encoding/base64"
	"slices"
	"sort"
	"strings"
)

const shortIDLength = 8

// ShortID stands for an instance in a rollout. It is 48 bits of a hash of the instance's UID.
func ShortID(uid string) string {
	sum := sha256.Sum256([]byte(uid))
	return base64.RawURLEncoding.EncodeToString(sum[:shortIDLength*6/8])
}

// InstanceSet is short ids, sorted and joined. It is searched as it is stored, and a Workflow's status can hold a large one.
type InstanceSet string

// NewInstanceSet takes short ids in any order.
func NewInstanceSet(ids ...string) InstanceSet {
	return InstanceSet(strings.Join(slices.Compact(slices.Sorted(slices.Values(ids))), ""))
}

// Len counts the instances.
func (s InstanceSet) Len() int { return len(s) / shortIDLength }

func (s InstanceSet) at(i int) string { return string(s[i*shortIDLength : (i+1)*shortIDLength]) }

// Has reports whether the set holds a short id.
func (s InstanceSet) Has(id string) bool {
	_, found := sort.Find(s.Len(), func(i int) int { return strings.Compare(id, s.at(i)) })
	return found
}

// IDs lists the short ids, in order.
func (s InstanceSet) IDs() []string {
	ids := make([]string, s.Len())
	for i := range ids {
		ids[i] = s.at(i)
	}
	return ids
}

// With gives the union.
func (s InstanceSet) With(other InstanceSet) InstanceSet {
	if other == "" {
		return s
	}
	return NewInstanceSet(append(s.IDs(), other.IDs()...)...)
}

// Without gives the difference.
func (s InstanceSet) Without(other InstanceSet) InstanceSet {
	return s.Where(func(id string) bool { return !other.Has(id) })
}

// Where gives the instances that match.
func (s InstanceSet) Where(match func(id string) bool) InstanceSet {
	return InstanceSet(strings.Join(slices.DeleteFunc(s.IDs(), func(id string) bool { return !match(id) }), ""))
}
