package web

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/projections/history"
	"github.com/reckon-dev/reckon/projections/story"
)

// refusal is an error that is the request's fault.
type refusal struct {
	code    int
	message string
}

func (r refusal) Error() string { return r.message }

var errNoHistory = refusal{http.StatusNotFound, "No such history is kept here."}

// A download is written afresh, with new checksums and counts.
var errDamagedFile = refusal{http.StatusConflict, "The file is damaged, and a download would hide that. Pass on the file itself."}

func (s *Site) routes(mux *http.ServeMux) {
	const history = "GET /api/histories/{key}/{incarnation}"
	mux.Handle("GET /api/status", answer(s.status))
	mux.Handle("GET /api/instances", answer(s.instances))
	mux.Handle("GET /api/rollouts", answer(s.rollouts))
	mux.Handle("GET /api/rollouts/{workflow}", answer(s.rollout))
	mux.Handle("GET /api/histories/{key}", answer(s.incarnations))
	mux.Handle(history+"/moment", answer(s.moment))
	mux.Handle(history+"/why", answer(s.why))
	mux.Handle(history+"/events", answer(s.lines))
	mux.Handle(history+"/events/{position}/{index}", answer(s.event))
	mux.HandleFunc(history+"/export", s.download)
}

func answer[T any](compute func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		value, err := compute(r)
		if err != nil {
			fail(w, err)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(value) // fails only if the browser has left
	}
}

func fail(w http.ResponseWriter, err error) {
	refused := refusal{code: http.StatusServiceUnavailable}
	errors.As(err, &refused)
	http.Error(w, err.Error(), refused.code)
}

func number(name, text string, absent int64) (int64, error) {
	if text == "" {
		return absent, nil
	}
	value, err := strconv.ParseInt(text, 10, 32)
	if err != nil || value < 0 {
		return 0, refusal{http.StatusBadRequest, fmt.Sprintf("%s is %q; it must be a whole number", name, text)}
	}
	return value, nil
}

func (s *Site) status(*http.Request) (status, error) {
	shown := s.source.status()
	shown.Version, shown.Namespace = s.index.currentVersion(), s.Namespace
	return shown, nil
}

func (s *Site) instances(r *http.Request) (listing, error) {
	page, err := number("page", r.FormValue("page"), 1)
	return s.index.list(r.FormValue("q"), projections.State(r.FormValue("state")), int(page)), err
}

func (s *Site) incarnations(r *http.Request) ([]*row, error) {
	rows := s.index.incarnations(events.Key(r.PathValue("key")))
	if len(rows) == 0 {
		return nil, errNoHistory
	}
	return rows, nil
}

// history reads the one that a path names. Only an id from the index reaches the source.
func (s *Site) history(r *http.Request) (*history.Reader, *history.History, error) {
	rows := s.index.incarnations(events.Key(r.PathValue("key")))
	i := slices.IndexFunc(rows, func(known *row) bool { return known.ID.Incarnation == r.PathValue("incarnation") })
	if i < 0 {
		return nil, nil, errNoHistory
	}
	reader, err := s.source.reader()
	if err != nil {
		return nil, nil, err
	}
	h, err := reader.History(r.Context(), rows[i].ID)
	switch {
	case err != nil:
		return nil, nil, err
	case h == nil:
		return nil, nil, errNoHistory
	}
	return reader, h, h.Damage
}

func (s *Site) moment(r *http.Request) (moment, error) {
	position, err := number("at", r.FormValue("at"), math.MaxInt64)
	if err != nil {
		return moment{}, err
	}
	_, h, err := s.history(r)
	if err != nil {
		return moment{}, err
	}
	return momentAt(h.Records, position)
}

func (s *Site) why(r *http.Request) (cause, error) {
	_, h, err := s.history(r)
	if err != nil {
		return cause{}, err
	}
	why, err := s.source.why(r.Context(), h.State)
	return s.index.linked(why), err
}

// line is an event in words, with its place in its record. Its manifests come only when it is opened.
type line struct {
	story.Line
	Index int `json:"index"`
}

func (s *Site) lines(r *http.Request) ([]line, error) {
	_, h, err := s.history(r)
	if err != nil {
		return nil, err
	}
	var narrator story.Narrator
	all := []line{}
	for _, record := range h.Records {
		told, err := narrator.Next(record)
		if err != nil {
			return nil, err
		}
		for i, l := range told {
			l.Change = nil
			all = append(all, line{l, i})
		}
	}
	return all, nil
}

type openedEvent struct {
	// Stored is indented here, because a browser would round its large numbers.
	Stored string `json:"stored"`
	Diff   string `json:"diff,omitempty"`
}

func (s *Site) event(r *http.Request) (openedEvent, error) {
	position, badPosition := number("position", r.PathValue("position"), 0)
	place, badPlace := number("index", r.PathValue("index"), 0)
	_, h, err := s.history(r)
	if err := errors.Join(badPosition, badPlace, err); err != nil {
		return openedEvent{}, err
	}
	var told []story.Line
	_, err = foldUpTo(h.Records, position, func(before *engine.State, next events.Record) {
		if next.Position == position {
			told = slices.Concat(told, story.Record(before, next))
		}
	})
	if err != nil {
		return openedEvent{}, err
	}
	if place >= int64(len(told)) {
		return openedEvent{}, refusal{http.StatusNotFound, "No such event is kept here."}
	}
	var stored strings.Builder
	encoder := json.NewEncoder(&stored)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	err = encoder.Encode(told[place].Event)
	opened := openedEvent{Stored: stored.String()}
	if change := told[place].Change; change != nil {
		opened.Diff = change.Diff()
	}
	return opened, err
}

func (s *Site) download(w http.ResponseWriter, r *http.Request) {
	if shown := s.source.status(); shown.File != "" && shown.Problem != "" {
		fail(w, errDamagedFile)
		return
	}
	reader, h, err := s.history(r)
	if err != nil {
		fail(w, err)
		return
	}
	var file bytes.Buffer
	header := history.Header{Reckon: s.version, Time: s.source.status().Now.UTC().Truncate(time.Millisecond)}
	_, err = reader.Only(h).Export(r.Context(), &file, header, store.Filter{})
	if err != nil {
		fail(w, err)
		return
	}
	name := strings.ToLower(h.State.Instance.Kind) + "-" + h.State.Instance.Name + ".jsonl"
	w.Header().Set("Content-Type", "application/jsonl")
	w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	_, _ = file.WriteTo(w) // fails only if the browser has left
}
