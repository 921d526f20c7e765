package controllers

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/reckon-dev/reckon/events"
)

// longestKept is well above the limit on a revision. It bounds what a status that someone has edited can expand to.
const longestKept = 4 << 20

// keep copies a revision into the status, where it outlives a wiped store.
func (s *workflowStatus) keep(hash string, data []byte) {
	if s.KeptRevisions[hash] != nil {
		return
	}
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	_, _ = writer.Write(data) // a buffer takes everything
	_ = writer.Close()
	if s.KeptRevisions == nil {
		s.KeptRevisions = map[string][]byte{}
	}
	s.KeptRevisions[hash] = compressed.Bytes()
}

// kept gives nil for a revision that the status lacks, or that cannot be read.
func (s *workflowStatus) kept(hash string) []byte {
	reader, err := gzip.NewReader(bytes.NewReader(s.KeptRevisions[hash]))
	if err != nil {
		return nil
	}
	data, err := io.ReadAll(io.LimitReader(reader, longestKept))
	if err != nil {
		return nil
	}
	return data
}

// keepStored copies revisions from the store. One that is not there is passed over.
func (w *Workflows) keepStored(ctx context.Context, status *workflowStatus, hashes ...string) error {
	for _, hash := range hashes {
		if hash == "" || status.KeptRevisions[hash] != nil {
			continue
		}
		data, err := w.Revisions.Revision(ctx, hash)
		if err == nil {
			status.keep(hash, data)
		} else if !errors.Is(err, events.ErrNotStored) {
			return err
		}
	}
	return nil
}

// holdOnTo sees to it that the status and the store both have the last good revision, once the spec no longer gives it.
func (w *Workflows) holdOnTo(ctx context.Context, status *workflowStatus) error {
	if status.KeptRevisions[status.Revision] == nil {
		return w.keepStored(ctx, status, status.Revision)
	}
	return w.storeAgain(ctx, status, status.Revision)
}

// storeKept puts back what the store has lost of the kept revisions, all but one.
func (w *Workflows) storeKept(ctx context.Context, status *workflowStatus, except string) error {
	for _, hash := range slices.Sorted(maps.Keys(status.KeptRevisions)) {
		if hash == except {
			continue
		}
		_, err := w.Revisions.Revision(ctx, hash)
		if errors.Is(err, events.ErrNotStored) {
			err = w.storeAgain(ctx, status, hash)
		}
		if err != nil {
			return fmt.Errorf("storing revision %s again: %w", hash, err)
		}
	}
	return nil
}

// storeAgain drops a copy that is not the revision that it claims to be.
func (w *Workflows) storeAgain(ctx context.Context, status *workflowStatus, hash string) error {
	data := status.kept(hash)
	if revision, _ := w.load(data); revision == nil || revision.Hash != hash {
		delete(status.KeptRevisions, hash)
		return nil
	}
	return w.Revisions.PutRevision(ctx, hash, data)
}
