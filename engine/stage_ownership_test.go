package engine_test

import (
	"strings"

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
