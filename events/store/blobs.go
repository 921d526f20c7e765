package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
)

// maxInline fits the default payload limit even in the base64 of an API response.
const maxInline = 512 << 10

// blobHeader marks a message whose body is stored in chunks before it.
const blobHeader = "Reckon-Blob"

// blob is the header's value. Chunks share their owner's stream, unlike those
// of a JetStream object store, so a backup cannot hold one without the other,
// the stream needs no rollups, and an agent's chunks fall under its own subjects.
type blob struct {
	hash   string
	chunks int
	// first is the sequence of the first chunk.
	first uint64
	// series is the token in the chunks' subjects: the hash, or sharedSeries.
	series string
}

// sharedSeries puts the chunks of all of an object's observations on the same subjects. The stream's limit on
// each subject then keeps as many of them as of the observations, with no purge, which an agent may not ask for.
const sharedSeries = "last"

// chunkHeader has the hash of the payload that a chunk is part of.
const chunkHeader = "Reckon-Chunk"

func blobOf(msg *message) (b blob, ok bool) {
	value := msg.Header.Get(blobHeader)
	if value == "" {
		return b, false
	}
	_, err := fmt.Sscanf(value, "%64x %d %d", new([]byte), &b.chunks, &b.first)
	b.hash, _, _ = strings.Cut(value, " ")
	b.series = b.hash
	if strings.HasSuffix(value, " "+sharedSeries) {
		b.series = sharedSeries
	}
	return b, err == nil
}

func (s *stream) chunkSubject(owner, series string, index int) string {
	return s.blobSubject(owner) + "." + series + "." + strconv.Itoa(index)
}

func (s *stream) inlineLimit() int { return int(min(maxInline, s.conn.MaxPayload()/2)) }

// keepsVersions reports whether the stream has a limit on each subject's messages.
// An agent cannot see the stream's settings, and publishes only to an installation's.
func (s *stream) keepsVersions() bool { return s.versions > 0 || s.options.Agent != "" }

// writeBody publishes a message with a body of any size up to MaxSize, after the pieces that it names.
func (s *stream) writeBody(ctx context.Context, subject string, header nats.Header, data []byte, pieces ...*nats.Msg) (uint64, error) {
	if len(data) > MaxSize {
		return 0, fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLarge, len(data), MaxSize)
	}
	limit := s.inlineLimit()
	if len(pieces) > 0 || len(data) > limit {
		release, err := s.reserve(ctx, s.sizeOfParts(subject, header, data, pieces))
		if err != nil {
			return 0, err
		}
		defer release()
		err = inParallel(ctx, len(pieces), func(i int) error {
			_, err := s.publish(ctx, pieces[i])
			return err
		})
		if err != nil {
			return 0, err
		}
	}
	if len(data) <= limit {
		return s.publish(ctx, &nats.Msg{Subject: subject, Header: header, Data: data})
	}
	hash := digest(data)
	b, suffix := blob{hash: hash, series: hash}, ""
	if s.keepsVersions() {
		b.series, suffix = sharedSeries, " "+sharedSeries
	}
	for chunk := range slices.Chunk(data, limit) {
		sequence, err := s.publish(ctx, &nats.Msg{Subject: s.chunkSubject(subject, b.series, b.chunks), Header: nats.Header{chunkHeader: {hash}}, Data: chunk})
		if err != nil {
			return 0, err
		}
		b.chunks++
		if b.chunks == 1 {
			b.first = sequence
		}
	}
	header.Set(blobHeader, fmt.Sprintf("%s %d %d%s", b.hash, b.chunks, b.first, suffix))
	return s.publish(ctx, &nats.Msg{Subject: subject, Header: header})
}

var (
	// errRemoved means that a message was trimmed or expired while it was being read.
	errRemoved = errors.New("removed while it was being read")
	errDamaged = fmt.Errorf("a part of it is missing or %w", ErrDamaged)
)

// chunk returns nil if it is no longer stored. An agent can read only the last on a subject.
func (s *stream) chunk(ctx context.Context, owner string, b blob, index int) (*message, error) {
	subject := s.chunkSubject(owner, b.series, index)
	if b.series != sharedSeries || s.options.Agent != "" {
		return s.get(ctx, getRequest{Last: subject})
	}
	// Another bridge may have been publishing the same object meanwhile.
	for from := b.first; ; {
		next, err := s.get(ctx, getRequest{Sequence: from, Next: subject})
		if err != nil || next == nil || next.Header.Get(chunkHeader) == b.hash {
			return next, err
		}
		from = next.Sequence + 1
	}
}

// body is the inverse of writeBody.
func (s *stream) body(ctx context.Context, msg *message) ([]byte, error) {
	b, ok := blobOf(msg)
	if !ok {
		return msg.Data, nil
	}
	var data []byte
	for index := 0; index < b.chunks && len(data) <= MaxSize; index++ {
		chunk, err := s.chunk(ctx, msg.Subject, b, index)
		if err != nil {
			return nil, err
		}
		if chunk == nil {
			break
		}
		data = append(data, chunk.Data...)
	}
	if digest(data) == b.hash {
		return data, nil
	}
	return nil, s.incomplete(ctx, msg)
}

// incomplete is the error for a message whose chunks or pieces do not give its payload.
func (s *stream) incomplete(ctx context.Context, msg *message) error {
	if s == s.observations {
		return errRemoved
	}
	still, err := s.get(ctx, getRequest{Sequence: msg.Sequence})
	if err != nil {
		return err
	}
	if still == nil {
		return errRemoved
	}
	return errDamaged
}
