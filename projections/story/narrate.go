package story

import (
	"slices"
	"time"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/rollout"
	"github.com/reckon-dev/reckon/events"
)

// Tone is what a line means for its reader.
type Tone string

// The tones. A Heading begins a run or an incarnation.
const (
	Plain   Tone = ""
	Heading Tone = "heading"
	Good    Tone = "good"
	Pending Tone = "pending"
	Bad     Tone = "bad"
)

// Line is one event, in words.
type Line struct {
	// Position and Time are those of the record.
	Position int64     `json:"position"`
	Time     time.Time `json:"time"`
	// Type is the event's stored type, or "Snapshot".
	Type string `json:"type"`
	// Fact is true of what was learned, and false of what was decided.
	Fact bool `json:"fact,omitempty"`
	// Run and Step are those that the event belongs to, if any.
	Run  int    `json:"run,omitempty"`
	Step string `json:"step,omitempty"`
	// Text can be read by itself. It names the run or step only if the event is about that run or step.
	Text string `json:"text"`
	Tone Tone   `json:"tone,omitempty"`
	// Detail marks bookkeeping, which [Concise] leaves out.
	Detail bool `json:"detail,omitempty"`
	// Change is set where a command changed an object.
	Change *Change `json:"change,omitempty"`
	// Event is nil for a snapshot.
	Event events.Event `json:"-"`
}

// Concise returns the lines that are not details.
func Concise(lines []Line) []Line {
	return slices.DeleteFunc(slices.Clone(lines), func(line Line) bool { return line.Detail })
}

// History gives every line of one incarnation's records. After an error it has those before it.
func History(records []events.Record) ([]Line, error) {
	var narrator Narrator
	var all []Line
	for _, record := range records {
		lines, err := narrator.Next(record)
		if err != nil {
			return all, err
		}
		all = append(all, lines...)
	}
	return all, nil
}

// A Narrator tells one incarnation's history. The zero value starts at its first record or at a snapshot.
type Narrator struct {
	state *engine.State
}

// State is the fold of the records so far. Later records do not change it.
func (n *Narrator) State() *engine.State {
	if n.state == nil {
		n.state = &engine.State{}
	}
	return n.state
}

// Next gives a line for each event of the next record.
func (n *Narrator) Next(record events.Record) ([]Line, error) {
	before := n.State()
	after := before.Clone()
	if err := engine.Fold(after, record); err != nil {
		return nil, err
	}
	n.state = after
	if record.Snapshot != nil {
		return []Line{snapshot(after.Instance.Ref, record, before.Position == 0)}, nil
	}
	return Record(before, record), nil
}

func snapshot(of events.Ref, record events.Record, isFirst bool) Line {
	line := detail("snapshot of the state")
	if isFirst {
		line = say(Heading, "%s, from a snapshot: the records up to %d have been trimmed", of, record.Position)
	}
	if record.Lost != "" {
		line = say(Bad, "%s, from a snapshot: %s", of, record.Lost)
	}
	line.Position, line.Time, line.Type = record.Position, record.Time, "Snapshot"
	return line
}

// Record gives a line for each event of a record, given the state before it.
func Record(before *engine.State, record events.Record) []Line {
	return scene{before: before, record: record}.lines()
}

func (s scene) lines() []Line {
	record := s.record
	lines := make([]Line, 0, len(record.Facts)+len(record.Decisions))
	for i, event := range slices.Concat(record.Facts, record.Decisions) {
		line := s.tell(event)
		line.Position, line.Time, line.Type, line.Event = record.Position, record.Time, events.TypeOf(event), event
		line.Fact = i < len(record.Facts)
		lines = append(lines, line)
	}
	return lines
}

// scene is a record and the state before it. Events name runs and commands only by number, so telling one needs both.
type scene struct {
	before *engine.State
	// rolloutBefore is set in a Workflow's rollout history, where before is empty.
	rolloutBefore *rollout.State
	record        events.Record
}

func (s scene) tell(event events.Event) Line {
	for _, teller := range []func(events.Event) Line{s.instance, s.request, s.run, s.step, s.command, s.health, s.notice, s.object, s.release, s.rollout} {
		if line := teller(event); line.Text != "" {
			return line
		}
	}
	return Line{}
}

// find returns the record's first event of a type that matches.
func find[E events.Event](record events.Record, match func(E) bool) (E, bool) {
	for _, list := range []events.List{record.Facts, record.Decisions} {
		for _, event := range list {
			if typed, ok := event.(E); ok && match(typed) {
				return typed, true
			}
		}
	}
	var none E
	return none, false
}
