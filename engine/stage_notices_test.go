package engine_test

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
)

// respond gives the command that polls a newer response, and says if that alone made a record.
func (s *stage) respond(response string) {
	before := len(s.records)
	s.play(events.ResponseSeen{Number: s.state.Commands()[0].Number, Output: parse[json.RawMessage](s, response)})
	s.unrecorded = nil
	if len(s.records) == before {
		s.lines = append(s.lines, "(nothing is recorded)")
	}
}

// raiseNotices does as a worker would for a Workflow with one receiver.
func (s *stage) raiseNotices(outcome engine.Outcome) (lines []string) {
	if !s.notifies {
		return nil
	}
	for _, notice := range projections.NoticesOf(s.state, outcome.State, *outcome.Record) {
		notice.To = []string{"chat"}
		outcome.Raise(notice)
		event := projections.EventOf([]projections.InstanceNotice{{Instance: instance, Notice: notice}})
		lines = append(lines, strings.ReplaceAll(fmt.Sprintf("notice %s %.4s: %s", notice.Type, notice.ID, event["message"]), "\n", "; "))
	}
	return lines
}

// notify gives the Workflow a receiver. That is then down for a reason, or else takes all that waits for it.
func (s *stage) notify(down string) {
	s.notifies = true
	if down != "" {
		s.play(events.NoticesDelayed{Message: down})
		return
	}
	for _, notice := range s.state.Notices().Unsent {
		s.play(events.NoticeSent{ID: notice.ID, Receiver: "chat", Among: 1}, events.NoticeClosed{ID: notice.ID})
	}
}
