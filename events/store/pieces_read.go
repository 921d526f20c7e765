package store

import (
	"bytes"
	"context"
	"errors"
	"strconv"
	"sync/atomic"
)

// pieceCache keeps one reader from fetching the same pieces for message after message. Readers
// share none, so that a new one finds what is really stored. The zero value is empty.
type pieceCache struct {
	newer, older map[cacheKey][]byte
	// size is the bytes in newer.
	size int
}

type cacheKey struct{ owner, digest string }

// cacheGeneration is the most that each of a cache's two maps holds.
const cacheGeneration = 4 << 20

func (c *pieceCache) get(key cacheKey) []byte {
	if piece := c.newer[key]; piece != nil {
		return piece
	}
	return c.older[key]
}

func (c *pieceCache) put(key cacheKey, piece []byte) {
	if c.newer[key] != nil {
		return
	}
	if c.newer == nil || c.size+len(piece) > cacheGeneration {
		c.newer, c.older, c.size = map[cacheKey][]byte{}, c.newer, 0
	}
	c.newer[key] = piece
	c.size += len(piece)
}

// errBadPieces means that a piece is missing, or that they do not add up to the payload's size.
var errBadPieces = errors.New("the pieces do not match their list")

// payload is the inverse of write.
func (s *stream) payload(ctx context.Context, msg *message, cache *pieceCache) ([]byte, error) {
	if !hasPieces(msg) {
		return s.body(ctx, msg)
	}
	list, err := s.pieceList(ctx, msg)
	if err != nil {
		return nil, err
	}
	size, err := strconv.Atoi(msg.Header.Get(piecesHeader))
	if err != nil || size > MaxSize {
		return nil, s.incomplete(ctx, msg)
	}
	pieces, err := s.fetchPieces(ctx, msg.Subject, list, size, cache)
	var data []byte
	if err == nil {
		data, err = join(list, pieces, size)
	}
	if errors.Is(err, errBadPieces) {
		return nil, s.incomplete(ctx, msg)
	}
	return data, err
}

// fetchPieces gives up once it holds more than the payload's size, however well the pieces compress.
func (s *stream) fetchPieces(ctx context.Context, owner string, list pieceList, size int, cache *pieceCache) (map[pieceName][]byte, error) {
	pieces := map[pieceName][]byte{}
	var wanted []pieceName
	for name := range list.names {
		if _, listed := pieces[name]; listed {
			continue
		}
		pieces[name] = cache.get(cacheKey{owner, name.digest()})
		if pieces[name] == nil {
			wanted = append(wanted, name)
		}
	}
	fetched := make([][]byte, len(wanted))
	var total atomic.Int64
	err := inParallel(ctx, len(wanted), func(i int) (err error) {
		fetched[i], err = s.fetchPiece(ctx, owner, wanted[i])
		soFar := total.Add(int64(len(fetched[i])))
		if err == nil && (len(fetched[i]) == 0 || soFar > int64(size)) {
			return errBadPieces
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for i, name := range wanted {
		pieces[name] = fetched[i]
	}
	for name, piece := range pieces {
		cache.put(cacheKey{owner, name.digest()}, piece)
	}
	return pieces, nil
}

// fetchPiece returns nil if it is not stored.
func (s *stream) fetchPiece(ctx context.Context, owner string, name pieceName) ([]byte, error) {
	subject := s.pieceSubject(owner, name)
	// A later observation may have taken the slot, so the last message is only the likeliest.
	for request := (getRequest{Last: subject}); ; {
		msg, err := s.get(ctx, request)
		if err != nil || msg == nil {
			return nil, err
		}
		switch piece := decompress(msg); {
		case pieceDigest(piece) == name.digest():
			return piece, nil
		case s.options.Agent != "": // It can read only the last on a subject.
			return nil, nil
		case request.Last != "":
			request = getRequest{Sequence: 1, Next: subject}
		default:
			request.Sequence = msg.Sequence + 1
		}
	}
}

// join checks the size before it copies anything, since a short list can name one piece many times.
func join(list pieceList, pieces map[pieceName][]byte, size int) ([]byte, error) {
	var parts [][]byte
	for _, section := range list.Sections {
		parts = append(parts, []byte(section.Text))
		for _, name := range section.Pieces {
			parts = append(parts, pieces[name])
		}
	}
	for _, part := range parts {
		size -= len(part)
	}
	if size != 0 {
		return nil, errBadPieces
	}
	return bytes.Join(parts, nil), nil
}
