package inspect

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
)

// Filter chooses instances by how they stand: in any of the states, for any of the reasons. An empty list allows all.
type Filter struct {
	States  []projections.State
	Reasons []events.Reason
}

// States lists those that an instance can be in.
func States() []projections.State {
	return []projections.State{
		projections.Ready, projections.Reconciling, projections.Stalled, projections.Degraded,
		projections.Suspended, projections.Deleting, projections.Ended, Unknown,
	}
}

// ParseStates takes them in any case.
func ParseStates(typed []string) ([]projections.State, error) {
	return parseWords(typed, "state", States())
}

// ParseReasons takes them in any case. Beside Reckon's own it knows any that the reports have, which a newer worker may have written.
func ParseReasons(typed []string, reports []Report) ([]events.Reason, error) {
	known := Reasons()
	for _, report := range reports {
		for _, reason := range report.Reasons() {
			if !slices.Contains(known, reason) {
				known = append(known, reason)
			}
		}
	}
	return parseWords(typed, "reason", known)
}

func parseWords[Word ~string](typed []string, noun string, known []Word) (words []Word, err error) {
	names := make([]string, len(known))
	for i, word := range known {
		names[i] = string(word)
	}
	for _, text := range typed {
		i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, strings.TrimSpace(text)) })
		if i < 0 {
			advice := document.Suggest(text, names)
			if advice == "" {
				advice = "; `reckon list --by-cause` shows those that instances have"
			}
			return nil, fmt.Errorf("there is no %s %q%s", noun, text, advice)
		}
		words = append(words, known[i])
	}
	return words, nil
}

// Reasons gives that of the instance's state, and those that need attention.
func (r Report) Reasons() []events.Reason { return append([]events.Reason{r.Reason}, r.Attention...) }

// Allows takes Suspended and Degraded as the conditions do, so they hold in other states too.
func (f Filter) Allows(report Report) bool {
	inState := func(state projections.State) bool {
		return state == report.State || state == projections.Suspended && report.Suspended || state == projections.Degraded && report.Degraded
	}
	hasReason := func(reason events.Reason) bool { return slices.Contains(report.Reasons(), reason) }
	return (len(f.States) == 0 || slices.ContainsFunc(f.States, inState)) && (len(f.Reasons) == 0 || slices.ContainsFunc(f.Reasons, hasReason))
}
