package membership

import (
	"crypto/sha256"
	"encoding/binary"
	"strconv"

	"github.com/reckon-dev/reckon/events"
)

// View is who is alive, as one member sees it.
type View struct {
	Self string
	// Members is sorted, and includes Self.
	Members []string
}

// owner picks a member for any named duty by rendezvous hashing, so that a
// member's coming or going moves only the duties that it gains or had.
func (v View) owner(duty string) string {
	var owner string
	var best uint64
	for _, member := range v.Members {
		sum := sha256.Sum256([]byte(member + "\x00" + duty))
		if score := binary.BigEndian.Uint64(sum[:]); owner == "" || score > best {
			owner, best = member, score
		}
	}
	return owner
}

// Owns reports whether a duty falls to this member.
func (v View) Owns(duty string) bool { return v.owner(duty) == v.Self }

// Buckets lists this member's buckets in order. It is never nil, which to the store would mean all of them.
func (v View) Buckets() []uint8 {
	buckets := []uint8{}
	for bucket := range events.Buckets {
		if v.Owns("bucket/" + strconv.Itoa(bucket)) {
			buckets = append(buckets, uint8(bucket))
		}
	}
	return buckets
}

// Watches reports whether this member's bridge runs a watch.
func (v View) Watches(watch events.Watch) bool {
	return v.Owns("watch/" + watch.Target + "/" + string(watch.Role) + "/" + watch.Group + "/" + watch.Kind)
}
