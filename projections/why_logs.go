package projections

import (
	"strings"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

// quoteLog gives a cause the last lines of its object's failed container, in place of the one line that its text has room for.
func quoteLog(cause *Cause, state *engine.State) {
	entry := state.Objects.Get(cause.Object)
	if entry == nil {
		return
	}
	log := entry.Job.Log
	if log == "" && entry.Sight != nil {
		log = entry.Sight.Verdict.Log
	}
	if log != "" {
		cause.Text = strings.Replace(cause.Text, ": "+events.LogLine(log), "", 1)
		cause.Lines = strings.Split(log, "\n")
	}
}
