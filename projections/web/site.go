package web

import (
	"context"
	"time"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/projections/history"
)

// Site is the page and the histories that it shows.
type Site struct {
	// Namespace, if not empty, is the one that the histories were chosen from. The page says so.
	Namespace string

	version string
	index   *index
	source  source
}

// source is where histories come from.
type source interface {
	// follow keeps the index up to date until the context ends.
	follow(ctx context.Context)
	status() status
	reader() (*history.Reader, error)
	// why explains a history's last state.
	why(ctx context.Context, state *engine.State) (projections.Cause, error)
}

// status is what every view shows at its top.
type status struct {
	Version   int64  `json:"version"`
	Namespace string `json:"namespace,omitempty"`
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
	e := &export{histories: history.FromFile(file), shown: status{File: name, Now: file.Time}}
	if damage != nil {
		e.shown.Problem = "Only part of the file could be read: " + damage.Error()
	} else if len(file.Altered) > 0 {
		e.shown.Problem = "Some lines of the file do not match their checksums, so it was damaged or edited."
	}
	for _, h := range file.Histories {
		x.put(h.State)
		if h.State.Time.After(e.shown.Now) {
			e.shown.Now = h.State.Time
		}
	}
	for _, h := range file.Rollouts {
		x.change(func() { x.rollouts[h.ID] = &rolloutEntry{history: *h} })
	}
	return &Site{version: version, index: x, source: e}
}

type export struct {
	histories *history.Reader
	shown     status
}

func (*export) follow(context.Context) {}

func (e *export) status() status { return e.shown }

func (e *export) reader() (*history.Reader, error) { return e.histories, nil }

func (e *export) why(ctx context.Context, state *engine.State) (projections.Cause, error) {
	return e.histories.Why(ctx, state, "")
}
