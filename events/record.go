package events

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
)

// Format is the version of everything that this release stores.
const Format = 2

var (
	// ErrNewerFormat is wrapped by errors about data that a later release wrote.
	ErrNewerFormat = errors.New("written by a newer Reckon; upgrade to read it")
	// ErrConflict means that a history has moved on since it was read.
	ErrConflict = errors.New("the history has changed")
	// ErrNotStored means that the history or revision asked for does not exist.
	ErrNotStored = errors.New("not stored")
)

// Record is one entry of a history: what was learned, and what followed from it.
type Record struct {
	Format int `json:"format"`
	// ID is unique, so that an append whose answer was lost can be recognised.
	ID string `json:"id"`
	// Position counts an incarnation's records from 1.
	Position int64     `json:"position"`
	Time     time.Time `json:"time"`
	// Engine is the version of the rules that made the decisions.
	Engine int `json:"engine"`
	// Trace is a W3C traceparent.
	Trace     string `json:"trace,omitempty"`
	Facts     List   `json:"facts,omitempty"`
	Decisions List   `json:"decisions,omitempty"`
	// Snapshot is the whole state at this position. A record that has one has no events.
	Snapshot json.RawMessage `json:"snapshot,omitempty"`
	// Lost says, on a snapshot that starts a damaged history again, which records are gone and why.
	Lost string `json:"lost,omitempty"`

	// Final tells the log that no worker needs the history while this is its
	// last record. It is not part of the record, and is false when one is read.
	Final bool `json:"-"`
}

// Stored is a record with its place in the stream.
type Stored struct {
	History HistoryID
	// Sequence counts the records of all histories together, so one history's has gaps.
	Sequence uint64
	Record   Record
}

// Encode gives the same bytes as [json.Marshal], faster. The record needs its Format set, or [Decode] will refuse them.
func Encode(record Record) ([]byte, error) {
	if record.Snapshot != nil {
		return jsonv2.Marshal(&record, asStored)
	}
	// Write the lists directly. Through their marshaler, their bytes would be parsed a second time.
	facts, decisions := record.Facts, record.Decisions
	record.Facts, record.Decisions = nil, nil
	out := bytes.NewBuffer(make([]byte, 0, usualEventBytes*(1+len(facts)+len(decisions))))
	err := jsonv2.MarshalWrite(out, &record, asStored)
	if err != nil {
		return nil, err
	}
	out.Truncate(out.Len() - len("}"))
	if len(facts) > 0 {
		out.WriteString(`,"facts":`)
		err = facts.write(out)
	}
	if len(decisions) > 0 && err == nil {
		out.WriteString(`,"decisions":`)
		err = decisions.write(out)
	}
	if err != nil {
		return nil, err
	}
	out.WriteByte('}')
	return out.Bytes(), nil
}

const usualEventBytes = 256

// Decode reads a record. A newer format or an unknown type of event gives an
// error that wraps [ErrNewerFormat]. With any error, the record is empty.
func Decode(data []byte) (Record, error) {
	var read struct {
		Record
		Facts     []listElement `json:"facts"`
		Decisions []listElement `json:"decisions"`
	}
	err := jsonv2.Unmarshal(data, &read, asStored)
	if err == nil {
		if err := CheckFormat(read.Format); err != nil {
			return Record{}, err
		}
		read.Record.Facts, read.Record.Decisions = listOf(read.Facts), listOf(read.Decisions)
		return read.Record, nil
	}
	if wrapped, ok := errors.AsType[*jsonv2.SemanticError](err); ok && errors.Is(err, ErrNewerFormat) {
		err = wrapped.Err
	}
	// A newer format may not parse at all, and naming it is the better error.
	var envelope struct{ Format int }
	if json.Unmarshal(data, &envelope) == nil && envelope.Format > Format {
		return Record{}, CheckFormat(envelope.Format)
	}
	return Record{}, fmt.Errorf("reading a record: %w", err)
}

// CheckFormat refuses a format that this release cannot read.
func CheckFormat(format int) error {
	switch {
	case format > Format:
		return fmt.Errorf("format %d (this release reads up to %d): %w", format, Format, ErrNewerFormat)
	case format < 1:
		return errors.New("no format number: this was not written by Reckon")
	}
	return nil
}
