package workers

import (
	"context"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/projections"
)

// maxRing bounds how many waiting instances are followed in search of a cycle.
const maxRing = 64

// nameCycle follows a wait for a use from history to history, and makes it a
// cycle if it leads back here. Each member's status changes as it starts or
// stops waiting, which wakes the member before it, so nothing polls.
func (l *look) nameCycle(ctx context.Context, revision *workflow.Revision, waiting events.Problem) (events.Problem, error) {
	members := []events.Ref{l.instance().Ref}
	for next := waiting.Object; len(members) <= maxRing; {
		need := needOf(revision, next)
		if revision != nil && need == needsNothing || revision == nil && next.Name == "" {
			break
		}
		if next == members[0] {
			if l.Defines(next.Group, next.Kind) && (need != needsField || l.inc.state.Active() == nil) {
				waiting.Reason, waiting.Message = events.ReasonCycle, describeRing(members)
			}
			break
		}
		state, err := l.livingOwnKind(ctx, next)
		if err != nil || state == nil || slices.Contains(members, next) {
			return waiting, err
		}
		members = append(members, next)
		standing := projections.StandingOf(state)
		switch revision, next = nil, standing.Object; {
		case state.Awaited.Reason != "" && standing.Problem == state.Awaited:
			revision = l.revisionOfOther(state)
			if revision == nil {
				return waiting, nil
			}
		case need == needsField || state.Objects.Get(next) == nil:
			return waiting, nil // its run may yet fill in the field, or waits for something other than a child
		}
	}
	return waiting, nil
}

func describeRing(members []events.Ref) string {
	if len(members) == 1 {
		return members[0].String() + " uses itself, and waits for itself to be ready"
	}
	names := make([]string, len(members))
	for i, member := range members {
		names[i] = member.String()
	}
	return "these wait for one another to be ready: " + strings.Join(names, ", ") + "; change what one of them uses"
}

// need is what an instance wants of another's status before it will use it.
type need int

const (
	needsNothing need = iota
	needsField
	needsConditions
)

func needOf(revision *workflow.Revision, object events.Ref) (most need) {
	if revision == nil {
		return needsConditions // a parent waits for its child to be ready
	}
	for _, use := range revision.Uses {
		if use.ReadyWhen == nil || use.Kind.Group != object.Group || use.Kind.Kind != object.Kind {
			continue
		}
		for _, path := range revision.Reads(use.ID) {
			switch {
			case len(path) > 0 && path[0] != "status":
			case len(path) < 2 || path[1] == "conditions":
				return needsConditions
			default:
				most = needsField
			}
		}
	}
	return most
}

// livingOwnKind reads the state of an instance whose status is Reckon's, or gives nil.
func (w *Worker) livingOwnKind(ctx context.Context, ref events.Ref) (*engine.State, error) {
	definer := w.definerOf(ref)
	if definer == "" || ref.Target != events.Local {
		return nil, nil
	}
	ids, err := w.config.Log.Histories(ctx, store.Filter{Key: ref.Key()})
	if err != nil {
		return nil, err
	}
	for _, id := range ids {
		history, err := w.load(ctx, id)
		state := history.state
		if err != nil || state.Position > 0 && state.Deletion == nil && state.Instance.Workflow == definer {
			return state, err
		}
	}
	return nil, nil
}
