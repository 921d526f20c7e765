package story

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/rollout"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

// A RolloutNarrator tells the history of a Workflow's rollouts. In its lines, Run is a rollout's number and Step a wave's.
// The zero value starts at the first record or at a snapshot.
type RolloutNarrator struct{ state rollout.State }

// Next gives a line for each event of the next record.
func (n *RolloutNarrator) Next(record events.Record) ([]Line, error) {
	isFirst, lines := n.state.Position == 0, RolloutRecord(&n.state, record)
	if err := rollout.Fold(&n.state, record); err != nil {
		return nil, err
	}
	if record.Snapshot != nil {
		return []Line{snapshot(events.WorkflowRef(n.state.Workflow.Name), record, isFirst)}, nil
	}
	return lines, nil
}

// RolloutRecord gives a line for each event of a rollout's record, given the state before it.
func RolloutRecord(before *rollout.State, record events.Record) []Line {
	lines := scene{before: &engine.State{}, rolloutBefore: before, record: record}.lines()
	number := before.Number
	for i, line := range lines {
		switch e := line.Event.(type) {
		case events.RolloutStarted:
			number = e.Number
		case events.RolloutCheckpointFound:
			number = e.Checkpoint.Number
		}
		lines[i].Run = number
	}
	return lines
}

// named lists instances by name. One that the history no longer knows is only counted.
func (s scene) named(set events.InstanceSet) string {
	var names []string
	add := func(report events.InstanceReport) { names = append(names, Qualified(report.Namespace, report.Name)) }
	isKnown := func(id string) bool { return s.rolloutBefore != nil && s.rolloutBefore.Instances[id] != nil }
	for _, id := range set.Where(isKnown).IDs() {
		add(s.rolloutBefore.Instances[id].InstanceReport)
	}
	for _, fact := range s.record.Facts {
		seen, _ := fact.(events.InstancesSeen)
		for _, report := range seen.Reports {
			if set.Has(report.ID) && !isKnown(report.ID) {
				add(report)
			}
		}
	}
	if len(names) != set.Len() || len(names) == 0 {
		return instances(set.Len())
	}
	slices.Sort(names)
	return list(names)
}

// Qualified names one of a Workflow's instances, which are all of one kind.
func Qualified(namespace, name string) string { return strings.TrimPrefix(namespace+"/"+name, "/") }

// Wave says what a policy asks of one of its waves, which are counted from 1.
func Wave(number int, wave workflow.Wave) string {
	everyone := "the rest"
	if number == 1 {
		everyone = "all"
	}
	parts := []string{cmp.Or(wave.Selector, everyone)}
	if wave.Approve {
		parts = append(parts, "once approved")
	}
	switch {
	case wave.Percent == 100:
		parts = append(parts, "at the same time")
	case wave.Percent > 0:
		parts = append(parts, fmt.Sprintf("%d%% at a time", wave.Percent))
	case wave.Size > 0:
		parts = append(parts, fmt.Sprintf("%d at a time", wave.Size))
	default:
		parts = append(parts, "one and then twice as many each time")
	}
	if wave.Pause.Duration > 0 {
		parts = append(parts, "then a pause of "+Duration(wave.Pause.Duration))
	}
	return strings.Join(parts, ", ")
}
