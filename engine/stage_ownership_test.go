package engine_test

import (
	"fmt"
	"strings"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

// deleteAndRead deletes the instance, and tells the engine what a worker would read of its objects. The input
// is an OwnershipSeen, less the children. Those have their owner references, unless "but NAME" follows.
func (s *stage) deleteAndRead(input string) {
	text, orphan, _ := strings.Cut(input, " but ")
	seen := parse[events.OwnershipSeen](s, text)
	for _, entry := range s.state.OwnedChildren() {
		stamp := events.Stamp{Command: entry.Stamp, Resource: entry.Resource}
		seen.Children = append(seen.Children, events.Ownership{Object: entry.Object, UID: entry.UID, Stamp: stamp, Owned: entry.Object.Name != orphan})
	}
	s.play(events.DeletionSeen{}, seen)
}

// blockedBy delays the first pending command by another's object. The input is the Occupant, " seen ", and the OccupantSeen.
func (s *stage) blockedBy(input string) {
	occupantText, seenText, _ := strings.Cut(strings.ReplaceAll(input, "$KEY", string(instance.Key())), " seen ")
	occupant, seen := parse[events.Occupant](s, occupantText), parse[events.OccupantSeen](s, seenText)
	seen.Number = s.state.Commands()[0].Number
	result := events.Result{Outcome: events.Delayed, Reason: events.ReasonOwnedByOther, Message: "it exists", Occupant: &occupant}
	s.play(events.CommandTried{Number: seen.Number, Result: result}, seen)
}

// stray shows the engine an object that is in no inventory. The input is a StraySeen, less what the records say of it.
// A stamp that names one of the history's commands is completed from that. If " trimmed" follows, the records are gone.
func (s *stage) stray(object, input string) {
	input, isTrimmed := strings.CutSuffix(input, " trimmed")
	seen := parse[events.StraySeen](s, input)
	seen.Object = events.Ref{Target: events.Local, Namespace: instance.Namespace}
	seen.Object.Kind, seen.Object.Name, _ = strings.Cut(object, "/")
	var earlier []events.Stored
	for _, record := range s.records {
		earlier = append(earlier, events.Stored{Record: record})
		for _, decision := range record.Decisions {
			if issued, ok := decision.(events.CommandIssued); ok && issued.Number == seen.Stamp.Command {
				seen.Object, seen.Stamp.CommandID, seen.Stamp.Incarnation = issued.Object, issued.ID, instance.Incarnation()
			}
		}
	}
	if isTrimmed {
		earlier = nil
	}
	if seen.RenderOf != nil {
		seen.RenderOf = &instance
	}
	recalled := engine.RecallStray(earlier, seen.Ownership)
	seen.Made, seen.Kept, seen.MadeAnother = recalled.Made, recalled.Kept, recalled.MadeAnother
	s.ids++
	fate, outcome := engine.Begin(s.state, s.id("record", int64(s.ids)), s.now, "").JudgeStray(earlier, seen)
	if outcome.Record == nil {
		s.lines = []string{strings.TrimSpace("no record " + string(fate))}
		return
	}
	s.state, s.records = outcome.State, append(s.records, *outcome.Record)
	for _, decision := range outcome.Record.Decisions {
		line := events.TypeOf(decision)
		if judged, ok := decision.(events.StrayJudged); ok {
			line += fmt.Sprintf(" %s %s: %s", judged.Object, judged.Fate, judged.Message)
		}
		s.lines = append(s.lines, line)
	}
}
