package web

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/rollout"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/projections/history"
	"github.com/reckon-dev/reckon/projections/inspect"
	"github.com/reckon-dev/reckon/projections/story"
)

// A rollout's page names at most so many instances of one wave and phase, and tells so many events.
const (
	mostInPhase       = 100
	mostRolloutEvents = 100
)

var errNoRollout = refusal{http.StatusNotFound, "No rollout of such a Workflow is kept here."}

// rolloutEntry is the fold of a Workflow's rollout history.
type rolloutEntry struct {
	history history.Rollout
	// report is nil until it is asked for. It is replaced, never changed.
	report *inspect.RolloutReport
}

func (x *index) foldRollout(stored events.Stored) {
	x.change(func() {
		if x.rollouts[stored.History] == nil {
			x.rollouts[stored.History] = &rolloutEntry{}
		}
		e := x.rollouts[stored.History]
		e.history.Fold(stored)
		e.report = nil
	})
}

// followRollouts leaves the page without them if the NATS user may not read them.
func (l *live) followRollouts(ctx context.Context, reader *history.Reader) error {
	fold := func(stored events.Stored) error {
		l.index.foldRollout(stored)
		return nil
	}
	upTo, err := reader.Scan(ctx, history.RolloutFilter(""), fold)
	if err == nil {
		err = reader.Follow(ctx, history.RolloutFilter(""), upTo, fold)
	}
	if errors.Is(err, store.ErrNotPermitted) {
		return nil
	}
	return err
}

// rolloutReports has, by name, the report on the last Workflow to have had it.
func (x *index) rolloutReports() map[string]*inspect.RolloutReport {
	x.mu.Lock()
	defer x.mu.Unlock()
	newest := map[string]*rolloutEntry{}
	for _, e := range x.rollouts {
		name := e.history.State.Workflow.Name
		if name != "" && (newest[name] == nil || e.history.State.Time.After(newest[name].history.State.Time)) {
			newest[name] = e
		}
	}
	reports := map[string]*inspect.RolloutReport{}
	for name, e := range newest {
		if e.report == nil {
			e.report = new(inspect.RolloutReportOf(&e.history))
		}
		reports[name] = e.report
	}
	return reports
}

// historiesOf names the history of each of a Workflow's instances, by its short id.
func (x *index) historiesOf(workflow string) map[string]events.HistoryID {
	x.mu.Lock()
	defer x.mu.Unlock()
	ids := map[string]events.HistoryID{}
	for id, e := range x.entries {
		if instance := e.State.Instance; instance.Workflow == workflow {
			ids[events.ShortID(instance.UID)] = id
		}
	}
	return ids
}

// rolloutRow is a rollout in brief.
type rolloutRow struct {
	Workflow  string            `json:"workflow"`
	Revision  string            `json:"revision"`
	State     projections.State `json:"state"`
	Reason    events.Reason     `json:"reason"`
	Suspended bool              `json:"suspended,omitempty"`
	Counts    rollout.Counts    `json:"instances"`
}

func rolloutRowOf(report *inspect.RolloutReport) rolloutRow {
	return rolloutRow{report.Workflow, report.Revision, report.State(), report.Reason, report.Suspended, report.Counts}
}

// rollouts lists those of the Workflows that have a live instance here, since a history outlasts its Workflow. A file's are all listed.
func (s *Site) rollouts(*http.Request) ([]rolloutRow, error) {
	inUse, isFile := map[string]bool{}, s.source.status().File != ""
	for _, r := range s.index.present() {
		inUse[r.Instance.Workflow] = inUse[r.Instance.Workflow] || r.State != projections.Ended
	}
	rows := []rolloutRow{}
	for name, report := range s.index.rolloutReports() {
		if inUse[name] || isFile {
			rows = append(rows, rolloutRowOf(report))
		}
	}
	slices.SortFunc(rows, func(a, b rolloutRow) int {
		return cmp.Or(slices.Index(urgency, a.State)-slices.Index(urgency, b.State), strings.Compare(a.Workflow, b.Workflow))
	})
	return rows, nil
}

// rolloutPage is all that the view of a rollout shows.
type rolloutPage struct {
	rolloutRow
	Number int        `json:"number"`
	Stable string     `json:"stable"`
	Why    cause      `json:"why"`
	Waves  []wavePart `json:"waves"`
	// Unplaced is as in [inspect.RolloutReport].
	Unplaced []phasePart  `json:"unplaced"`
	Events   []story.Line `json:"events"`
}

type wavePart struct {
	Number   int                 `json:"number"`
	Policy   string              `json:"policy"`
	Progress events.WaveProgress `json:"progress"`
	Current  bool                `json:"current,omitempty"`
	Phases   []phasePart         `json:"phases"`
}

type phasePart struct {
	Phase rollout.Phase `json:"phase"`
	Count int           `json:"count"`
	Named []member      `json:"named"`
}

// member has no ID if the instance has no page here.
type member struct {
	Name string           `json:"name"`
	Note string           `json:"note,omitempty"`
	ID   events.HistoryID `json:"id,omitzero"`
}

func (s *Site) rollout(r *http.Request) (rolloutPage, error) {
	ctx, report := r.Context(), s.index.rolloutReports()[r.PathValue("workflow")]
	if report == nil {
		return rolloutPage{}, errNoRollout
	}
	reader, err := s.source.reader()
	if err != nil {
		return rolloutPage{}, err
	}
	pages := s.index.historiesOf(report.Workflow)
	why := report.Why(func(id, _, _ string) (projections.Cause, bool) {
		state := stateOf(ctx, reader, pages[id])
		if state == nil {
			return projections.Cause{}, false
		}
		answer, err := s.source.why(ctx, state)
		answer.Causes = slices.DeleteFunc(answer.Causes, func(inner projections.Cause) bool { return inner.Object == report.Ref() })
		return answer, err == nil
	})
	page := rolloutPage{rolloutRow: rolloutRowOf(report), Number: report.Number, Stable: report.Stable, Why: s.index.linked(why), Waves: []wavePart{}}
	for _, wave := range report.Waves {
		page.Waves = append(page.Waves, wavePart{wave.Number, story.Wave(wave.Number, wave.Wave), wave.Progress, wave.Number == report.Wave, phasesOf(report, wave.Instances, pages)})
	}
	page.Unplaced = phasesOf(report, report.Unplaced, pages)
	page.Events, err = rolloutEvents(ctx, reader, report)
	return page, err
}

// stateOf is nil if the history is not here, or cannot be read. The answer is then only poorer.
func stateOf(ctx context.Context, reader *history.Reader, id events.HistoryID) *engine.State {
	if id == (events.HistoryID{}) {
		return nil
	}
	h, err := reader.History(ctx, id)
	if err != nil || h == nil || h.Damage != nil {
		return nil
	}
	return h.State
}

func phasesOf(report *inspect.RolloutReport, instances []rollout.InstanceSummary, pages map[string]events.HistoryID) []phasePart {
	parts := []phasePart{}
	for _, phase := range inspect.Phases {
		members := inspect.InPhase(instances, phase)
		part := phasePart{Phase: phase, Count: len(members)}
		for _, instance := range members[:min(len(members), mostInPhase)] {
			part.Named = append(part.Named, member{story.Qualified(instance.Namespace, instance.Name), report.NoteOn(instance), pages[instance.ID]})
		}
		if part.Count > 0 {
			parts = append(parts, part)
		}
	}
	return parts
}

// rolloutEvents gives the latest that are more than bookkeeping.
func rolloutEvents(ctx context.Context, reader *history.Reader, report *inspect.RolloutReport) ([]story.Line, error) {
	histories, err := reader.Rollouts(ctx, report.Workflow)
	i := slices.IndexFunc(histories, func(h *history.Rollout) bool { return h.ID.Incarnation == report.UID })
	if err != nil || i < 0 {
		return nil, cmp.Or[error](err, errNoRollout)
	}
	var narrator story.RolloutNarrator
	told := []story.Line{}
	for _, record := range histories[i].Records {
		lines, err := narrator.Next(record)
		if err != nil {
			return nil, err
		}
		told = append(told, story.Concise(lines)...)
	}
	return told[max(0, len(told)-mostRolloutEvents):], nil
}
