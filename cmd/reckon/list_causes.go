package main

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/output"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/projections/inspect"
)

// formatNames is a value of -o that only list has.
const formatNames output.Format = "name"

// typedName is KIND.GROUP/NAME, as both reckon and kubectl take it.
func typedName(ref events.Ref) string {
	return strings.TrimSuffix(strings.ToLower(ref.Kind)+"."+ref.Group, ".") + "/" + ref.Name
}

// namedInGroup is how many of a group's instances its row names.
const namedInGroup = 3

func printCauses(w io.Writer, groups []inspect.Group, withNamespaces bool) error {
	table := output.NewTable(w, "COUNT", "KIND", "STATE", "REASON", "PLAN", "STEP", "INSTANCES", "MESSAGE OF THE FIRST")
	for _, group := range groups {
		var names []string
		for _, instance := range group.Instances[:min(group.Count, namedInGroup)] {
			name := instance.Name
			if withNamespaces && instance.Namespace != "" {
				name = instance.Namespace + "/" + name
			}
			names = append(names, name)
		}
		if more := group.Count - namedInGroup; more > 0 {
			names = append(names, fmt.Sprintf("+%d", more))
		}
		standing := projections.Standing{State: group.State}
		if group.Reason != "" {
			standing.Attention = []events.Reason{group.Reason}
		}
		table.AddCells(
			output.Cell{Text: strconv.Itoa(group.Count)}, output.Cell{Text: group.Kind}, output.Cell{Text: string(group.State), Style: inspect.StyleOf(standing)},
			output.Cell{Text: cmp.Or(string(group.Reason), "-")}, output.Cell{Text: cmp.Or(group.Plan, "-")}, output.Cell{Text: cmp.Or(group.Step, "-")},
			output.Cell{Text: strings.Join(names, ",")}, output.Cell{Text: group.Message},
		)
	}
	return table.Flush()
}
