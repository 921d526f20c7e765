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

// maxCycleLength bounds how many waiting instances are followed in search of a cycle.
const maxCycleLength = 64

// detectUseCycle follows a wait for a use from history to history, and reports a cycle if it leads back to this instance.
// Nothing polls: a member's status changes when it starts or stops waiting, which wakes the member that uses it.
func (g *gatherer) detectUseCycle(ctx context.Context, revision *workflow.Revision, waiting events.Problem) (events.Problem, error) {
	members := []events.Ref{g.instance().Ref}
	for next := waiting.Object; len(members) <= maxCycleLength; {
		need := needOf(revision, next)
		if revision != nil && need == needsNothing || revision == nil && next.Name == "" {
			break
		}
		if next == members[0] {
			if g.Defines(next.Group, next.Kind) && (need != needsField || g.inc.state.Active() == nil) {
				waiting.Reason, waiting.Message = events.ReasonCycle, describeCycle(members)
			}
			break
		}
		state, err := g.liveStateOf(ctx, next)
		if err != nil || state == nil || slices.Contains(members, next) {
			return waiting, err
		}
		members = append(members, next)
		standing := projections.StandingOf(state)
		revision, next = nil, standing.Object
		switch {
		case state.Awaited.Reason != "" && standing.Problem == state.Awaited:
			revision = g.revisionOfOther(state)
			if revision == nil {
				return waiting, nil
			}
		case need == needsField || state.Objects.Get(next) == nil:
			return waiting, nil // its run may yet fill in the field, or waits for something other than a child
		}
	}
	return waiting, nil
}

func describeCycle(members []events.Ref) string {
	if len(members) == 1 {
		return members[0].String() + " uses itself, and waits for itself to be ready"
	}
	var names []string
	for _, member := range members {
		names = append(names, member.String())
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

// liveStateOf reads the state of a living instance of a kind that a Workflow defines, or gives nil.
func (c *cache) liveStateOf(ctx context.Context, ref events.Ref) (*engine.State, error) {
	definer := c.definerOf(ref)
	if definer == "" || ref.Target != events.Local {
		return nil, nil
	}
	ids, err := c.log.Histories(ctx, store.Filter{Key: ref.Key()})
	if err != nil {
		return nil, err
	}
	for _, id := range ids {
		history, err := c.loadHistory(ctx, id)
		state := history.state
		if err != nil || state.Position > 0 && state.Deletion == nil && state.Instance.Workflow == definer {
			return state, err
		}
	}
	return nil, nil
}
