package web

import (
	"context"
	"slices"
	"time"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/projections/history"
)

// Site is the page and the histories that it shows.
type Site struct {
	version string
	index   *index
	source  source
}

// source is where histories come from.
type source interface {
	// follow keeps the index up to date until the context ends.
	follow(ctx context.Context)
	status() status
	records(ctx context.Context, id events.HistoryID) ([]events.Record, error)
	revision(ctx context.Context, hash string) ([]byte, error)
	// why explains a history's last state.
	why(ctx context.Context, state *engine.State) (projections.Cause, error)
}

// status is what every view shows at its top.
type status struct {
	Version int64 `json:"version"`
	// File is empty for a live site. Now is the time from which ages count.
	File     string    `json:"file,omitempty"`
	Now      time.Time `json:"now"`
	Loading  bool      `json:"loading,omitempty"`
	NoWorker bool      `json:"noWorker,omitempty"`
	Problem  string    `json:"problem,omitempty"`
}

// FromFile shows an export. Damage, if not nil, is why only part of it could be read.
// The version is that of the program, for the header of a download.
func FromFile(version, name string, file *history.File, damage error) *Site {
	x := &index{}
	e := &export{file: file, byKey: map[events.Key][]*history.History{}, shown: status{File: name, Now: file.Time}}
	if damage != nil {
		e.shown.Problem = "Only part of the file could be read: " + damage.Error()
	} else if len(file.Altered) > 0 {
		e.shown.Problem = "Some lines of the file do not match their checksums, so it was damaged or edited."
	}
	for _, history := range slices.SortedStableFunc(slices.Values(file.Histories), func(a, b *history.History) int { return a.State.Born.Compare(b.State.Born) }) {
		x.put(history.State)
		key := history.State.Instance.Key()
		e.byKey[key] = append(e.byKey[key], history)
		if history.State.Time.After(e.shown.Now) {
			e.shown.Now = history.State.Time
		}
	}
	return &Site{version: version, index: x, source: e}
}

type export struct {
	file  *history.File
	byKey map[events.Key][]*history.History
	shown status
}

func (*export) follow(context.Context) {}

func (e *export) status() status { return e.shown }

func (e *export) records(_ context.Context, id events.HistoryID) ([]events.Record, error) {
	for _, history := range e.byKey[id.Key] {
		if history.State.Instance.History() == id {
			return history.Records, nil
		}
	}
	return nil, nil
}

func (e *export) revision(_ context.Context, hash string) ([]byte, error) {
	if data, ok := e.file.Revisions[hash]; ok {
		return data, nil
	}
	return nil, events.ErrNotStored
}

func (e *export) why(_ context.Context, state *engine.State) (projections.Cause, error) {
	return projections.Why(state, projections.WhyOptions{Lookup: func(key events.Key) (states []*engine.State) {
		for _, history := range e.byKey[key] {
			states = append(states, history.State)
		}
		return states
	}}), nil
}
