package history

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

// maxLine is the limit on one line: room for the largest record that can be stored.
const maxLine = 65 << 20

// File is an export that has been read.
type File struct {
	Header
	// Name is the one that errors give.
	Name string
	// Histories are in the order of their first records.
	Histories []*History
	Rollouts  []*Rollout
	// Revisions holds what workflow.Load takes, by hash.
	Revisions map[string][]byte
	// Altered lists the lines that can be read but are not as they were written.
	Altered []int
}

func (f *File) revision(_ context.Context, hash string) ([]byte, error) {
	if data, ok := f.Revisions[hash]; ok {
		return data, nil
	}
	return nil, notInFile{}
}

// notInFile is [events.ErrNotStored] in words that fit a file.
type notInFile struct{}

func (notInFile) Error() string { return "it is not in the file" }
func (notInFile) Unwrap() error { return events.ErrNotStored }

// Error is the place at which a file cannot be read.
type Error struct {
	Name string
	Line int
	Err  error
}

func (e *Error) Error() string { return fmt.Sprintf("%s:%d: %v", e.Name, e.Line, e.Err) }

func (e *Error) Unwrap() error { return e.Err }

// ErrCutOff is wrapped by the error about a file that ends too soon.
var ErrCutOff = errors.New("the file is cut off")

var errNotAnExport = errors.New("this is not an export: the first line of `reckon export` has the type Export")

// ReadFile is [Read] for the export at a path.
func ReadFile(path string) (*File, error) {
	opened, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	return Read(path, opened)
}

// Read reads an export. The name is for errors. With an [*Error] it also returns all that came before the line.
func Read(name string, r io.Reader) (*File, error) {
	state := parser{file: &File{Name: name, Revisions: map[string][]byte{}}, histories: map[string]*History{}}
	// Windows PowerShell redirects output as UTF-16.
	lines := bufio.NewScanner(filling{transform.NewReader(r, unicode.BOMOverride(transform.Nop))})
	lines.Buffer(nil, maxLine)
	for lines.Scan() {
		state.number++
		if text := bytes.TrimSpace(lines.Bytes()); len(text) > 0 {
			if err := state.take(text); err != nil {
				return state.file, &Error{name, state.number, state.diagnose(err, lines)}
			}
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return state.file, &Error{name, state.number + 1, fmt.Errorf("the line is longer than %d MiB", maxLine>>20)}
	case err != nil:
		return state.file, &Error{name, state.number + 1, err}
	case !state.begun:
		return state.file, &Error{name, 1, errors.New("the file is empty")}
	case !state.ended:
		return state.file, &Error{name, state.number, fmt.Errorf("%w after this line, since it has no End line; export it again", ErrCutOff)}
	}
	return state.file, nil
}

// filling reads whole buffers. A Scanner searches its line again after each read, so small reads make a long line slow.
type filling struct{ from io.Reader }

func (f filling) Read(buffer []byte) (n int, err error) {
	for n < len(buffer) && err == nil {
		var more int
		more, err = f.from.Read(buffer[n:])
		n += more
	}
	return n, err
}

// parser takes an export line by line.
type parser struct {
	file         *File
	histories    map[string]*History
	counts       Counts
	number       int
	begun, ended bool
}

// diagnose tells a last line that stops short from one that is damaged.
func (r *parser) diagnose(err error, lines *bufio.Scanner) error {
	if _, syntax := errors.AsType[*json.SyntaxError](err); !syntax {
		return err
	}
	short := errors.Is(json.NewDecoder(bytes.NewReader(lines.Bytes())).Decode(new(json.RawMessage)), io.ErrUnexpectedEOF)
	switch {
	case short && !lines.Scan():
		return fmt.Errorf("%w in this line; export it again", ErrCutOff)
	case !r.begun:
		return errNotAnExport
	}
	return fmt.Errorf("the line is damaged: %w", err)
}

func (r *parser) take(text []byte) error {
	if r.ended {
		return errors.New("more follows the End line; keep each export in a file of its own")
	}
	var next line
	err := json.Unmarshal(text, &next)
	switch _, syntax := errors.AsType[*json.SyntaxError](err); {
	case syntax:
		return err
	case !r.begun && next.Type != typeExport:
		return errNotAnExport
	case !r.begun:
		r.begun, r.file.Header = true, next.Header
		return events.CheckFormat(next.Format)
	case err != nil:
		return fmt.Errorf("the line is damaged: %w", err)
	case next.Type == typeRevision && next.Hash != "" && next.Workflow != nil:
		r.counts.Revisions++
		r.file.Revisions[next.Hash] = r.verified(next.Workflow, next.Sum)
		return nil
	case next.Type == typeRecord && next.Incarnation != "" && next.Record != nil:
		r.counts.Records++
		return r.record(next)
	case next.Type == typeEnd && next.Counts != nil:
		r.ended = true
		if *next.Counts != r.counts {
			return fmt.Errorf("lines are missing or added: the file was written with %v, and has %v", next.Counts, r.counts)
		}
		return nil
	}
	return fmt.Errorf("the line is damaged: its type is %q, and it is not a whole Revision, Record or End", next.Type)
}

// verified notes a value that has changed, and returns its canonical form.
func (r *parser) verified(data json.RawMessage, want string) []byte {
	spelled, sum, _ := canonical(data) // it was parsed with its line
	if sum != want {
		r.file.Altered = append(r.file.Altered, r.number)
	}
	return spelled
}

func (r *parser) record(next line) error {
	record, err := events.Decode(r.verified(next.Record, next.Sum))
	if err != nil {
		return err
	}
	if next.Rollout {
		return r.rolloutRecord(next.Incarnation, record)
	}
	history, known := r.histories[next.Incarnation]
	if !known {
		history = &History{State: &engine.State{}}
	}
	state := history.State.Clone()
	if err := engine.Fold(state, record); err != nil {
		return err
	}
	if state.Instance.Incarnation() != next.Incarnation {
		return fmt.Errorf("the line is damaged: record %d is not of incarnation %s", record.Position, next.Incarnation)
	}
	history.ID, history.State, history.Ended = state.Instance.History(), state, state.Ended
	history.Records, history.Lines = append(history.Records, record), append(history.Lines, r.number)
	if !known {
		r.counts.Histories++
		r.histories[next.Incarnation], r.file.Histories = history, append(r.file.Histories, history)
	}
	return nil
}
