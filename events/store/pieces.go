package store

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"
	"sync"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"

	"github.com/reckon-dev/reckon/events"
)

// A large record or observation is cut into compressed pieces, which the messages of one subject
// share. Its own message then holds a pieceList, and has piecesHeader with the payload's size.
const (
	piecesHeader = "Reckon-Pieces"
	// pieceSeries is the token before the last in a piece's subject.
	pieceSeries = "piece"
	// digestLength is how many hexadecimal digits of its SHA-256 identify a piece.
	digestLength = 32
	// requestsAtOnce hides most of the round trips for pieces, and lets others' appends in between them.
	requestsAtOnce = 8
)

// pieceList has a format so that an earlier release asks for an upgrade, and does not take it for damage.
type pieceList struct {
	Format   int       `json:"format"`
	Sections []section `json:"sections"`
}

// section is a short stretch of the payload itself, or the pieces of a longer one.
type section struct {
	Text   string      `json:"text,omitempty"`
	Pieces []pieceName `json:"pieces,omitempty"`
}

// pieceName is DIGEST in a history, and DIGEST@SLOT in an observation.
type pieceName string

var validPieceName = regexp.MustCompile(`^[0-9a-f]{32}(@[0-9]{1,6})?$`)

func pieceDigest(piece []byte) string { return digest(piece)[:digestLength] }

func (n pieceName) digest() string { return string(n[:digestLength]) }

// pieceSubject ends in the piece's slot if it has one, and else in its digest.
func (s *stream) pieceSubject(owner string, name pieceName) string {
	digest, slot, _ := strings.Cut(string(name), "@")
	return s.blobSubject(owner) + "." + pieceSeries + "." + cmp.Or(slot, digest)
}

func hasPieces(msg *message) bool { return msg.Header.Get(piecesHeader) != "" }

// pieceList reads that of a message which has one.
func (s *stream) pieceList(ctx context.Context, msg *message) (pieceList, error) {
	var list pieceList
	data, err := s.body(ctx, msg)
	if err != nil {
		return list, err
	}
	err = jsonv2.Unmarshal(data, &list)
	if list.Format > events.Format {
		return list, fmt.Errorf("%s: %w", msg.Subject, events.CheckFormat(list.Format))
	}
	if err != nil {
		return list, s.incomplete(ctx, msg)
	}
	for name := range list.names {
		if !validPieceName.MatchString(string(name)) {
			return list, s.incomplete(ctx, msg)
		}
	}
	return list, nil
}

// names gives each piece as often as it is used.
func (l pieceList) names(yield func(pieceName) bool) {
	for _, section := range l.Sections {
		for _, name := range section.Pieces {
			if !yield(name) {
				return
			}
		}
	}
}

// The options of both are valid.
var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(maxPiece), zstd.WithAllLitEntropyCompression(true))
		return encoder
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		decoder, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxPiece))
		return decoder
	})
)

// decompress returns nil for no message, and for one that does not hold a piece.
func decompress(msg *message) []byte {
	if msg == nil {
		return nil
	}
	piece, err := decompressor().DecodeAll(msg.Data, nil)
	if err != nil {
		return nil
	}
	return piece
}

// inParallel calls do for each index below count, until one call fails.
func inParallel(ctx context.Context, count int, do func(index int) error) error {
	group, failed := errgroup.WithContext(ctx)
	group.SetLimit(requestsAtOnce)
	for index := 0; index < count && failed.Err() == nil; index++ {
		group.Go(func() error { return do(index) })
	}
	return cmp.Or(group.Wait(), ctx.Err())
}
