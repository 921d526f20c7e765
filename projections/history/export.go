package history

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
)

// Exported says what [Reader.Export] wrote.
type Exported struct {
	Counts
	// Read has every history, without its records. Of a damaged one, what follows the damage was left out.
	Read []*History
	// Rollouts is as Read, and Workflows counts those of them that gave a record. They are among the histories that are counted.
	Rollouts  []*Rollout
	Workflows int
	// Missing is as in [Writer.Missing].
	Missing []string
}

// Export writes the histories that a filter selects, and the revisions that they name. The zero filter also selects those of rollouts.
func (r *Reader) Export(ctx context.Context, w io.Writer, header Header, filter store.Filter) (Exported, error) {
	writer, err := NewWriter(w, header, func(hash string) ([]byte, error) { return r.revisionBytes(ctx, hash) })
	if err != nil {
		return Exported{}, err
	}
	read, err := r.fold(ctx, filter, func(_ *History, stored events.Stored) error { return writer.Add(stored) })
	if err != nil {
		return Exported{}, err
	}
	rollouts, err := r.RolloutsOf(ctx, filter)
	if err != nil {
		return Exported{}, err
	}
	instances := writer.counts.Histories
	for _, history := range rollouts {
		for _, record := range history.Records {
			if err := writer.Add(events.Stored{History: history.ID, Record: record}); err != nil {
				return Exported{}, err
			}
		}
	}
	counts, err := writer.Close()
	return Exported{Counts: counts, Read: read, Rollouts: rollouts, Workflows: counts.Histories - instances, Missing: writer.Missing()}, err
}

// A Writer makes an export as records arrive, and keeps none of them.
type Writer struct {
	out      *bufio.Writer
	revision func(hash string) ([]byte, error)
	counts   Counts
	// stored says of each revision named so far whether it could be included.
	stored       map[string]bool
	incarnations map[string]bool
}

// NewWriter starts an export. It calls revision once for each that a record names.
func NewWriter(w io.Writer, header Header, revision func(hash string) ([]byte, error)) (*Writer, error) {
	writer := &Writer{out: bufio.NewWriter(w), revision: revision, stored: map[string]bool{}, incarnations: map[string]bool{}}
	return writer, writer.put(line{Type: typeExport, Format: events.Format, Header: header})
}

// Add writes a history's next record. The records of several histories may be interleaved.
func (w *Writer) Add(stored events.Stored) error {
	hashes, err := revisionsOf(stored)
	if err != nil {
		return err
	}
	for _, hash := range hashes {
		if err := w.addRevision(hash); err != nil {
			return fmt.Errorf("revision %s: %w", hash, err)
		}
	}
	next := line{Type: typeRecord, Incarnation: stored.History.Incarnation, Rollout: stored.History.Rollout}
	if next.Record, err = json.Marshal(stored.Record); err != nil {
		return err
	}
	if _, next.Sum, err = canonical(next.Record); err != nil {
		return err
	}
	w.incarnations[next.Incarnation] = true
	w.counts.Histories = len(w.incarnations)
	w.counts.Records++
	return w.put(next)
}

func (w *Writer) addRevision(hash string) error {
	if _, known := w.stored[hash]; known {
		return nil
	}
	data, err := w.revision(hash)
	w.stored[hash] = err == nil
	if errors.Is(err, events.ErrNotStored) {
		return nil
	}
	if err != nil {
		return err
	}
	_, sum, err := canonical(data)
	if err != nil {
		return err
	}
	w.counts.Revisions++
	return w.put(line{Type: typeRevision, Hash: hash, Sum: sum, Workflow: data})
}

// Missing lists the revisions that records name and that are not stored. Such records cannot be decided again.
func (w *Writer) Missing() []string {
	var missing []string
	for _, hash := range slices.Sorted(maps.Keys(w.stored)) {
		if !w.stored[hash] {
			missing = append(missing, hash)
		}
	}
	return missing
}

// Close writes the End line. Without it, a reader takes the file as cut off.
func (w *Writer) Close() (Counts, error) {
	if err := w.put(line{Type: typeEnd, Counts: &w.counts}); err != nil {
		return w.counts, err
	}
	return w.counts, w.out.Flush()
}

func (w *Writer) put(next line) error { return json.NewEncoder(w.out).Encode(next) }

func revisionsOf(stored events.Stored) ([]string, error) {
	if stored.History.Rollout { // it is decided without any
		return nil, nil
	}
	var hashes []string
	record := stored.Record
	if record.Snapshot != nil {
		var state engine.State
		if err := engine.Fold(&state, record); err != nil {
			return nil, err
		}
		for _, inputs := range state.InPlay() {
			hashes = append(hashes, inputs.Revision)
		}
	}
	for _, fact := range record.Facts {
		switch e := fact.(type) {
		case events.InputsChanged:
			hashes = append(hashes, e.Inputs.Revision)
		case events.CheckpointFound:
			hashes = append(hashes, e.Checkpoint.Revision)
		}
	}
	return slices.DeleteFunc(hashes, func(hash string) bool { return hash == "" }), nil
}
