package history

import (
	"context"
	"fmt"
	"slices"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/rollout"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/projections/story"
)

// Rollout is the history of one Workflow's rollouts. Its fields are as in a [History].
type Rollout struct {
	ID      events.HistoryID
	Records []events.Record
	State   *rollout.State
	Damage  error
	Head    uint64
	Lines   []int
}

// Fold is as [History.Fold].
func (r *Rollout) Fold(stored events.Stored) bool {
	if r.State == nil {
		r.ID, r.State = stored.History, &rollout.State{}
	}
	r.Head = stored.Sequence
	if r.Damage != nil && stored.Record.Snapshot == nil {
		return false
	}
	if r.Damage != nil {
		r.Records = nil
	}
	r.Damage = rollout.Fold(r.State, stored.Record)
	return r.Damage == nil
}

// Workflow names the Workflow in the way that an instance is named.
func (r *Rollout) Workflow() events.Instance {
	return WorkflowOf(r.State.Workflow.Name, r.ID.Incarnation)
}

// WorkflowOf names a Workflow in the way that an instance is named.
func WorkflowOf(name, uid string) events.Instance {
	return events.Instance{Ref: events.WorkflowRef(name), Version: kubenames.WorkflowKind.Version, UID: uid, Workflow: name}
}

// RolloutFilter selects the rollout histories of the Workflows that have had a name or, with "", of all.
func RolloutFilter(workflow string) store.Filter {
	filter := store.Filter{Rollouts: true}
	if workflow != "" {
		filter.Key = events.WorkflowRef(workflow).Key()
	}
	return filter
}

// Rollouts gives the histories that [RolloutFilter] selects, the last to have changed last. A damaged one is among them, and says so.
func (r *Reader) Rollouts(ctx context.Context, workflow string) ([]*Rollout, error) {
	filter := RolloutFilter(workflow)
	if r.store == nil {
		return slices.DeleteFunc(slices.Clone(r.rollouts), func(kept *Rollout) bool { return workflow != "" && kept.ID.Key != filter.Key }), nil
	}
	var rollouts []*Rollout
	byID := map[events.HistoryID]*Rollout{}
	_, err := r.Scan(ctx, filter, func(stored events.Stored) error {
		read := byID[stored.History]
		if read == nil {
			read = &Rollout{}
			byID[stored.History], rollouts = read, append(rollouts, read)
		}
		if read.Fold(stored) {
			read.Records = append(read.Records, stored.Record)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("reading the rollouts' histories: %w", err)
	}
	slices.SortStableFunc(rollouts, func(a, b *Rollout) int { return a.State.Time.Compare(b.State.Time) })
	return rollouts, nil
}

// OnlyRollouts is as [Reader.Only].
func (r *Reader) OnlyRollouts(rollouts ...*Rollout) *Reader {
	return &Reader{rollouts: rollouts, revisionBytes: r.revisionBytes}
}

// RolloutsOf gives every rollout history if a filter selects every instance, and otherwise none, since a Workflow is in no namespace.
func (r *Reader) RolloutsOf(ctx context.Context, filter store.Filter) ([]*Rollout, error) {
	if filter.Namespace != nil || filter.Key != "" {
		return nil, nil
	}
	return r.Rollouts(ctx, "")
}

// rolloutRecord takes in a line of an export.
func (r *parser) rolloutRecord(uid string, record events.Record) error {
	i := slices.IndexFunc(r.file.Rollouts, func(read *Rollout) bool { return read.ID.Incarnation == uid })
	read := &Rollout{State: &rollout.State{}}
	if i >= 0 {
		read = r.file.Rollouts[i]
	}
	state := read.State.Clone()
	if err := rollout.Fold(state, record); err != nil {
		return err
	}
	if state.Workflow.UID != uid || len(state.Policy.Waves) == 0 {
		return fmt.Errorf("the line is damaged: record %d is not of the Workflow with UID %s", record.Position, uid)
	}
	read.ID, read.State = events.RolloutHistory(state.Workflow.Name, uid), state
	read.Records, read.Lines = append(read.Records, record), append(read.Lines, r.number)
	if i < 0 {
		r.counts.Histories++
		r.file.Rollouts = append(r.file.Rollouts, read)
	}
	return nil
}

// ReplayRollout is as [Replayer.Replay]. It returns the state apart, and the result has none.
func (r *Replayer) ReplayRollout(history *Rollout) (Result, *rollout.State, error) {
	var result Result
	state := &rollout.State{}
	for _, record := range history.Records {
		if r.Until.excludes(record) {
			break
		}
		difference, err := redecide(record, func() (*engine.Difference, error) { return rollout.Redecide(state, record) })
		if err != nil {
			return result, state, err
		}
		if difference != nil {
			result.Difference = &Difference{
				Instance: history.Workflow(), Difference: *difference, Time: record.Time, Engine: record.Engine, Facts: record.Facts,
				tell: func(record events.Record) []story.Line { return story.RolloutRecord(state, record) },
			}
			break
		}
		if err := rollout.Fold(state, record); err != nil {
			return result, state, err
		}
		result.Records++
	}
	return result, state, nil
}
