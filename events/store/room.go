package store

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// messageOverhead is above what a server adds to each message, and the hashes that a chunk has in its subject and header.
const messageOverhead = 256

// room keeps a payload that takes several messages from being stored in part. No message would
// name those parts, and until they were collected they would hold the room that smaller payloads need.
type room struct {
	mu sync.Mutex
	// reserved is the size of the payloads that this process is storing.
	reserved uint64
	// refused is the size of the last that did not fit.
	refused   uint64
	refusedAt time.Time
}

// storedSize is the most that a message adds to its stream.
func storedSize(subject string, header nats.Header, bodySize int) uint64 {
	empty := nats.Msg{Subject: subject, Header: header}
	return uint64(empty.Size() + bodySize + messageOverhead)
}

// sizeOfParts is the most that writeBody adds to the stream.
func (s *stream) sizeOfParts(subject string, header nats.Header, data []byte, pieces []*nats.Msg) uint64 {
	chunks := uint64(len(data)/s.inlineLimit() + 1)
	size := storedSize(subject, header, len(data)) + chunks*storedSize(s.blobSubject(subject), nil, 0)
	for _, piece := range pieces {
		size += storedSize(piece.Subject, nil, len(piece.Data))
	}
	return size
}

func lacksRoom(info *jetstream.StreamInfo, size uint64) bool {
	return info.Config.MaxBytes > 0 && info.State.Bytes+size > uint64(info.Config.MaxBytes)
}

// reserve returns [ErrFull] unless the stream has room for so many bytes, beside those that are being stored.
// The caller releases them once it has stored them, or failed to.
func (s *stream) reserve(ctx context.Context, size uint64) (release func(), err error) {
	if s.options.Agent != "" { // It may not ask for the stream's size.
		return func() {}, nil
	}
	r := s.rooms[s]
	r.mu.Lock()
	r.reserved += size
	reserved := r.reserved
	r.mu.Unlock()
	release = func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.reserved -= size
	}
	info, err := s.list(ctx, "")
	if hasCode(err, codeNoStream) {
		err = s.markReplaced()
	}
	if err == nil && lacksRoom(info, reserved) {
		r.mu.Lock()
		r.refused, r.refusedAt = size, time.Now()
		r.mu.Unlock()
		err = s.noRoomFor(info, size)
	}
	if err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// checkRefusals fails while a writer keeps asking for more room than there is, even if smaller writes succeed.
func (s *stream) checkRefusals(info *jetstream.StreamInfo) error {
	r := s.rooms[s]
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.refusedAt) < failuresExpire && lacksRoom(info, r.refused) {
		return s.noRoomFor(info, r.refused)
	}
	return nil
}

func (s *stream) noRoomFor(info *jetstream.StreamInfo, size uint64) error {
	return fmt.Errorf("%w: %s holds %d of %d bytes, and a write needs %d; raise its limit or keep less", ErrFull, s.name, info.State.Bytes, info.Config.MaxBytes, size)
}
