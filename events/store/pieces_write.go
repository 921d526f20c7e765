package store

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"strconv"
	"unicode/utf8"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"

	"github.com/reckon-dev/reckon/events"
)

const (
	// largePayload is the size from which a record or an observation is stored in pieces.
	largePayload = 64 << 10
	// maxText is the longest section that a list holds itself. Such a one is mostly what changes each time.
	maxText = 4 << 10
)

// write publishes a record or an observation of any size up to MaxSize.
func (s *stream) write(ctx context.Context, subject string, header nats.Header, data []byte) (uint64, error) {
	// A bridge's own stream is there for users' clients, and a piece would expire from it before the observations that share it.
	shares := s == s.history || s.keepsVersions()
	if !shares || len(data) < largePayload || len(data) > MaxSize || s.inlineLimit() < maxPiece {
		return s.writeBody(ctx, subject, header, data)
	}
	list, pieces := cut(data)
	var missing []pieceName
	var err error
	if s == s.history {
		missing, err = s.missingFromHistory(ctx, subject, guardOf(header), pieces)
	} else {
		missing, err = s.assignSlots(ctx, subject, list)
	}
	if err != nil {
		return 0, err
	}
	body, err := jsonv2.Marshal(list)
	if err != nil {
		return 0, err
	}
	header.Set(piecesHeader, strconv.Itoa(len(data)))
	parts := make([]*nats.Msg, len(missing))
	for i, name := range missing {
		parts[i] = &nats.Msg{Subject: s.pieceSubject(subject, name), Data: compressor().EncodeAll(pieces[name.digest()], nil)}
	}
	return s.writeBody(ctx, subject, header, body, parts...)
}

// cut gives a payload's list, with no slots yet, and its pieces by digest.
func cut(data []byte) (pieceList, map[string][]byte) {
	list, pieces := pieceList{Format: events.Format}, map[string][]byte{}
	for rest := range sections(data) {
		var next section
		if len(rest) <= maxText && utf8.Valid(rest) {
			next.Text, rest = string(rest), nil
		}
		for len(rest) > 0 {
			piece := firstPiece(rest)
			digest := pieceDigest(piece)
			pieces[digest] = piece
			next.Pieces = append(next.Pieces, pieceName(digest))
			rest = rest[len(piece):]
		}
		list.Sections = append(list.Sections, next)
	}
	return list, pieces
}

// missingFromHistory names the pieces that must be stored for the record that follows a sequence.
// Each of the others has been read back, so a new record never inherits damage.
func (s *stream) missingFromHistory(ctx context.Context, owner string, after uint64, pieces map[string][]byte) ([]pieceName, error) {
	digests := slices.Sorted(maps.Keys(pieces))
	whole := make([]bool, len(digests))
	err := inParallel(ctx, len(digests), func(i int) error {
		last, err := s.get(ctx, getRequest{Last: s.pieceSubject(owner, pieceName(digests[i]))})
		whole[i] = bytes.Equal(decompress(last), pieces[digests[i]])
		return err
	})
	if err != nil {
		return nil, err
	}
	var missing []pieceName
	stored := map[pieceName]bool{}
	for i, digest := range digests {
		if whole[i] {
			stored[pieceName(digest)] = true
		} else {
			missing = append(missing, pieceName(digest))
		}
	}
	err = s.deleteInUse(ctx, owner, after, stored)
	return slices.AppendSeq(missing, maps.Keys(stored)), err
}

// deleteInUse takes out of a set the pieces that a history names, from its latest snapshot up to a sequence.
// No trim can remove those records before another is appended. Any other piece may be purged at any moment.
func (s *stream) deleteInUse(ctx context.Context, owner string, sequence uint64, pieces map[pieceName]bool) error {
	for sequence > 0 && len(pieces) > 0 {
		msg, err := s.get(ctx, getRequest{Sequence: sequence})
		if err != nil || msg == nil || msg.Subject != owner {
			return err
		}
		err = s.eachPiece(ctx, msg, func(name pieceName) { delete(pieces, name) })
		if err != nil || msg.Header.Get(snapshotHeader) != "" {
			return err
		}
		// A record's guard names the one before it.
		sequence = min(guardOf(msg.Header), sequence-1)
	}
	return nil
}

// eachPiece gives the pieces that a message names: none if it is small, or cannot be read.
func (s *stream) eachPiece(ctx context.Context, msg *message, each func(pieceName)) error {
	if !hasPieces(msg) {
		return nil
	}
	list, err := s.pieceList(ctx, msg)
	if unreadable(err) {
		return nil
	}
	if err != nil {
		return err
	}
	for name := range list.names {
		each(name)
	}
	return nil
}

func inSlot(digest string, slot int) pieceName { return pieceName(digest + "@" + strconv.Itoa(slot)) }

// assignSlots gives each piece of an observation a slot of its own, and names those that are not in theirs yet.
//
// A slot is a subject. An observation adds at most one message to each, so the stream's limit on each subject
// keeps the pieces of the observations that it keeps, and drops others with no purge, which an agent may not ask for.
func (s *stream) assignSlots(ctx context.Context, owner string, list pieceList) (missing []pieceName, err error) {
	slots, err := s.slotsByDigest(ctx, owner)
	if err != nil {
		return nil, err
	}
	taken := map[int]bool{}
	for name := range list.names {
		if slot, stored := slots[name.digest()]; stored {
			taken[slot] = true
		}
	}
	free := 0
	for _, section := range list.Sections {
		for i, name := range section.Pieces {
			digest := name.digest()
			if _, stored := slots[digest]; !stored {
				for taken[free] {
					free++
				}
				slots[digest], taken[free] = free, true
				missing = append(missing, inSlot(digest, free))
			}
			section.Pieces[i] = inSlot(digest, slots[digest])
		}
	}
	return missing, nil
}

// slotsByDigest reads the last piece in each of an object's slots. They are filled from 0, so it stops at an empty one.
func (s *stream) slotsByDigest(ctx context.Context, owner string) (map[string]int, error) {
	slots := map[string]int{}
	for first := 0; ; first += requestsAtOnce {
		var found [requestsAtOnce]*message
		err := inParallel(ctx, len(found), func(i int) (err error) {
			found[i], err = s.get(ctx, getRequest{Last: s.pieceSubject(owner, inSlot("", first+i))})
			return err
		})
		if err != nil {
			return nil, err
		}
		for i, msg := range found {
			if msg == nil {
				return slots, nil
			}
			slots[pieceDigest(decompress(msg))] = first + i
		}
	}
}
