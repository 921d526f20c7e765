package history

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/projections/story"
)

// Until is a point in a history: a record's position, or a time. The zero value is its end.
type Until struct {
	Position int64
	Time     time.Time
	// End is set when the end was asked for by name.
	End bool
}

// Set parses a flag's value.
func (u *Until) Set(text string) error {
	position, notNumber := strconv.ParseInt(text, 10, 64)
	at, notTime := time.Parse(time.RFC3339, text)
	switch {
	case notNumber == nil && position > 0:
		*u = Until{Position: position}
	case notTime == nil:
		*u = Until{Time: at}
	case text == "end":
		*u = Until{End: true}
	default:
		return errors.New("give the number of a record, a time such as 2026-01-31T09:30:00Z, or end")
	}
	return nil
}

func (u *Until) String() string { return "" }

// Type names the flag's value in help.
func (*Until) Type() string { return "point" }

func (u Until) excludes(record events.Record) bool {
	return u.Position != 0 && record.Position > u.Position || !u.Time.IsZero() && record.Time.After(u.Time)
}

// Replayer decides recorded histories again, and reports where the decisions differ. It executes nothing.
type Replayer struct {
	// Reader finds the revisions.
	Reader *Reader
	// Changed stands in for the newest revision in each history of a workflow with its name.
	Changed []*workflow.Revision
	Until   Until
}

// Result is how one history replayed.
type Result struct {
	// Records counts those that were decided as recorded. So it is the index of a record that was not.
	Records int
	// State is the fold of those records.
	State      *engine.State
	Difference *Difference
	// Substituted means that a changed workflow stood in. Unrecorded lists what it reads and the history lacks.
	Substituted bool
	Unrecorded  []string
}

// Difference is a record that is now decided otherwise.
type Difference struct {
	Instance events.Instance `json:"instance"`
	engine.Difference
	Time time.Time `json:"time"`
	// Engine is the version of the rules that made the record.
	Engine int         `json:"engine"`
	Facts  events.List `json:"facts"`

	// tell gives the lines of a record in this one's place.
	tell func(events.Record) []story.Line
}

// Replay stops at the first difference. After an error, the result is of the records before the one at fault.
func (r *Replayer) Replay(ctx context.Context, records []events.Record) (Result, error) {
	result := Result{State: &engine.State{}}
	replaced, changed, err := r.substitute(ctx, records)
	if err != nil {
		return result, err
	}
	if changed != nil {
		result.Substituted = true
		result.Unrecorded = unrecorded(replaced, changed)
	}
	var unloadable error
	revisions := func(hash string) *workflow.Revision {
		if changed != nil && hash == replaced.Hash {
			return changed
		}
		revision, err := r.Reader.Revision(ctx, hash)
		if err != nil {
			unloadable = err
		}
		return revision
	}
	for _, record := range records {
		if r.Until.excludes(record) {
			break
		}
		difference, err := redecide(record, func() (*engine.Difference, error) { return engine.Redecide(result.State, record, revisions) })
		switch {
		case unloadable != nil:
			return result, fmt.Errorf("record %d: %w", record.Position, unloadable)
		case err != nil:
			return result, err
		case difference != nil:
			result.Difference = &Difference{
				Instance: instanceOf(result.State, record), Difference: *difference,
				Time: record.Time, Engine: record.Engine, Facts: record.Facts,
				tell: func(record events.Record) []story.Line { return story.Record(result.State, record) },
			}
			return result, nil
		}
		if err := engine.Fold(result.State, record); err != nil {
			return result, err
		}
		result.Records++
	}
	return result, nil
}

// redecide survives a state that no engine could have reached, as an edited file can describe.
func redecide(record events.Record, decide func() (*engine.Difference, error)) (difference *engine.Difference, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("record %d cannot be decided from the state before it: %v", record.Position, cause)
		}
	}()
	return decide()
}

func instanceOf(before *engine.State, record events.Record) events.Instance {
	after := before.Clone()
	_ = engine.Fold(after, record) // only the instance is wanted, and it is set either way
	return after.Instance
}

// substitute returns a history's newest revision and the one that stands in for it, or neither.
func (r *Replayer) substitute(ctx context.Context, records []events.Record) (replaced, changed *workflow.Revision, err error) {
	if len(r.Changed) == 0 {
		return nil, nil, nil
	}
	state, newest := &engine.State{}, ""
	for _, record := range records {
		if err := engine.Fold(state, record); err != nil {
			return nil, nil, err
		}
		if state.Desired != nil {
			newest = state.Desired.Revision
		}
	}
	i := slices.IndexFunc(r.Changed, func(revision *workflow.Revision) bool { return revision.Name == state.Instance.Workflow })
	if i < 0 || newest == "" {
		return nil, nil, nil
	}
	replaced, err = r.Reader.Revision(ctx, newest)
	if err != nil {
		return nil, nil, err
	}
	return replaced, r.Changed[i], nil
}

// unrecorded lists the fields that only the changed revision reads. A history holds no more than was read.
func unrecorded(recorded, changed *workflow.Revision) []string {
	ids := []string{"self"}
	for _, use := range changed.Uses {
		ids = append(ids, use.ID)
	}
	for _, resource := range changed.Resources {
		ids = append(ids, resource.ID)
	}
	var missing []string
	for _, id := range ids {
		had := recorded.Reads(id)
		if id == "self" && !recorded.Attached {
			had = append(document.Paths{{"spec"}}, had...)
		}
		for _, path := range changed.Reads(id) {
			if !slices.ContainsFunc(had, path.HasPrefix) {
				missing = append(missing, append(document.Path{id}, path...).String())
			}
		}
	}
	return missing
}

// Sides tells the record's facts, and the two sets of decisions.
func (d *Difference) Sides() (facts, recorded, replayed []story.Line) {
	tell := func(decisions events.List) []story.Line {
		return d.tell(events.Record{Position: d.Position, Time: d.Time, Facts: d.Facts, Decisions: decisions})
	}
	all := tell(d.Recorded)
	return all[:len(d.Facts)], all[len(d.Facts):], tell(d.Replayed)[len(d.Facts):]
}

// Diff compares the two sets of decisions field by field, as the hunks of a unified diff.
func (d *Difference) Diff() string {
	var change story.Change
	change.Before, _ = json.Marshal(d.Recorded) // the engine has already compared them as JSON
	change.After, _ = json.Marshal(d.Replayed)
	return change.Diff()
}

// View is a state with its projections.
type View struct {
	Instance   events.Instance         `json:"instance"`
	Position   int64                   `json:"position"`
	Time       time.Time               `json:"time"`
	Standing   projections.Standing    `json:"standing"`
	ActivePlan *projections.ActivePlan `json:"activePlan"`
	Summary    projections.Summary     `json:"summary"`
	State      *engine.State           `json:"state,omitempty"`
}

// ViewOf projects a state.
func ViewOf(state *engine.State) View {
	return View{
		Instance: state.Instance, Position: state.Position, Time: state.Time, State: state,
		Standing: projections.StandingOf(state), ActivePlan: projections.ActivePlanOf(state), Summary: projections.SummaryOf(state),
	}
}
