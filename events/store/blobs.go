package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

// maxInline fits the default payload limit even in the base64 of an API response.
const maxInline = 512 << 10

// blobHeader marks a message whose payload is stored in chunks before it.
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

// write publishes a payload of any size up to MaxSize.
func (s *stream) write(ctx context.Context, subject string, header nats.Header, data []byte) (uint64, error) {
	if len(data) > MaxSize {
		return 0, fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLarge, len(data), MaxSize)
	}
	limit := int(min(maxInline, s.conn.MaxPayload()/2))
	if len(data) <= limit {
		return s.publish(ctx, &nats.Msg{Subject: subject, Header: header, Data: data})
	}
	hash := digest(data)
	b, suffix := blob{hash: hash, series: hash}, ""
	// An agent cannot see the stream's settings, and publishes only to an installation's.
	if s.versions > 0 || s.options.Agent != "" {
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
	errDamaged = fmt.Errorf("its blob is missing or %w", ErrDamaged)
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

// payload is the inverse of write.
func (s *stream) payload(ctx context.Context, msg *message) ([]byte, error) {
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
	if s == s.observations {
		return nil, errRemoved
	}
	still, err := s.get(ctx, getRequest{Sequence: msg.Sequence})
	if err != nil {
		return nil, err
	}
	if still == nil {
		return nil, errRemoved
	}
	return nil, errDamaged
}

// CollectBlobs removes the blobs that nothing refers to, and the markers of
// deleted revisions, and returns how many. Age is by the server's clock.
// olderThan must be well above [Options.Patience], so that no write in progress loses its blob.
func (s *Store) CollectBlobs(ctx context.Context, olderThan time.Duration) (int, error) {
	removed := 0
	if !s.history.closed {
		if err := s.collectRevisionMarkers(ctx, olderThan, &removed); err != nil {
			return removed, fmt.Errorf("collecting deleted revisions: %w", err)
		}
	}
	for _, stream := range []*stream{s.history, s.observations} {
		if stream.closed {
			continue
		}
		if err := stream.collect(ctx, olderThan, &removed); err != nil {
			return removed, fmt.Errorf("collecting blobs in %s: %w", stream.name, err)
		}
	}
	return removed, nil
}

func (s *stream) collect(ctx context.Context, olderThan time.Duration, removed *int) error {
	stem := s.subject("blob")
	info, err := s.list(ctx, stem+".>")
	if err != nil {
		return err
	}
	hashesByOwner := map[string]map[string]bool{}
	for subject := range info.State.Subjects {
		tokens := strings.Split(strings.TrimPrefix(subject, stem+"."), ".")
		if len(tokens) < 4 {
			continue
		}
		owner, hash := s.subject(tokens[:len(tokens)-2]...), tokens[len(tokens)-2]
		if hashesByOwner[owner] == nil {
			hashesByOwner[owner] = map[string]bool{}
		}
		hashesByOwner[owner][hash] = true
	}
	for _, owner := range slices.Sorted(maps.Keys(hashesByOwner)) {
		unused := hashesByOwner[owner]
		owners := reader{stream: s, subjects: []string{owner}, headersOnly: true, each: func(msg *message) error {
			b, _ := blobOf(msg)
			delete(unused, b.series)
			return nil
		}}
		if err := owners.run(ctx); err != nil {
			return err
		}
		for _, hash := range slices.Sorted(maps.Keys(unused)) {
			chunks := s.blobSubject(owner) + "." + hash + ".*"
			last, err := s.get(ctx, getRequest{Last: chunks})
			if err != nil {
				return err
			}
			if last == nil || info.TimeStamp.Sub(last.Time) < olderThan {
				continue
			}
			if err := s.purge(ctx, chunks, last.Sequence+1); err != nil {
				return err
			}
			*removed++
		}
	}
	return nil
}
