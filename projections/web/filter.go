package web

import (
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/projections"
)

const pageSize = 100

// needsAttention is chosen like a state. It finds every instance that needs a person, whatever state that is in.
const needsAttention projections.State = "Attention"

// is reports whether a row is among those of a state. A suspended instance is also in the state that it would otherwise have.
func (r *row) is(state projections.State) bool {
	switch state {
	case needsAttention:
		return len(r.Attention) > 0 || r.State == projections.Stalled || r.State == projections.Degraded
	case projections.Suspended:
		return r.Suspended
	}
	return r.State == state
}

type tally struct {
	State projections.State `json:"state"`
	Count int               `json:"count"`
}

// listing is one page of the list. Found counts what the words match, and Tallies those of them in each state.
type listing struct {
	Rows    []*row  `json:"rows"`
	Page    int     `json:"page"`
	Pages   int     `json:"pages"`
	Matched int     `json:"matched"`
	Found   int     `json:"found"`
	Total   int     `json:"total"`
	Tallies []tally `json:"tallies"`
}

// list gives the rows that have every word and, unless it is empty, the state. Pages count from 1.
func (x *index) list(text string, state projections.State, page int) listing {
	all, words := x.present(), strings.Fields(strings.ToLower(text))
	result, matched := listing{Total: len(all), Tallies: []tally{{State: needsAttention}}}, []*row{}
	for _, s := range urgency {
		result.Tallies = append(result.Tallies, tally{State: s})
	}
	for _, r := range all {
		if slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(r.searched, word) }) {
			continue
		}
		result.Found++
		for i := range result.Tallies {
			if r.is(result.Tallies[i].State) {
				result.Tallies[i].Count++
			}
		}
		if state == "" || r.is(state) {
			matched = append(matched, r)
		}
	}
	result.Matched, result.Pages = len(matched), max(1, (len(matched)+pageSize-1)/pageSize)
	result.Page = min(max(page, 1), result.Pages)
	result.Rows = matched[(result.Page-1)*pageSize : min(result.Page*pageSize, len(matched))]
	return result
}
