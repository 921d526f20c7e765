package workers

import (
	"context"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/controllers"
)

// wantedHold is an object that an instance should hold, as its query last gave it.
type wantedHold struct {
	events.Hold
	seen  kube.Metadata
	query query
	// recorded means that the history already has the hold, so only a label or the finalizer can be missing.
	recorded bool
}

// missingHolds are those that a revision's uses ask for, and that are not in force in the cluster.
type missingHolds struct {
	revision *workflow.Revision
	holds    []wantedHold
}

// gatherHolds gives the holds that belong in the inputs, and notes which of them have yet to be taken.
func (g *gatherer) gatherHolds(ctx context.Context, turn *engine.Turn, revision *workflow.Revision, wanted []wantedHold) (holds []events.Hold, err error) {
	missing := missingHolds{revision: revision}
	for _, want := range wanted {
		if slices.Contains(holds, want.Hold) {
			continue
		}
		want.recorded = g.holding(turn.State, want.Hold, want.seen)
		labelled := g.object.Labels[controllers.HoldLabel(want.UID, revision.Name)] == g.object.UID
		// Someone may have replaced the held object with a copy that lacks the finalizer.
		inForce := labelled && want.recorded && (want.seen.Terminating() || controllers.HeldFor(want.seen, revision.Name))
		if _, child := g.ownStamp(want.Object, want.seen); child || !inForce {
			// A hold on what the teardown itself deletes could never be released.
			if own, err := g.deletedByTeardown(ctx, want.Object, want.seen); err != nil {
				return nil, err
			} else if own {
				continue
			}
		}
		holds = append(holds, want.Hold)
		if inForce || turn.Deletion != nil {
			continue
		}
		if refusal := g.refused[want.Hold]; refusal != nil {
			g.wakeIn(longestPause)
			return nil, await(events.ReasonForbidden, want.Object, "holding %s: %v", want.Object, refusal)
		}
		missing.holds = append(missing.holds, want)
	}
	g.missing = missing
	return holds, nil
}

// holding reports whether the history has a hold. During a recovery it goes by the label and the finalizer, which are all that is left.
func (g *gatherer) holding(state *engine.State, hold events.Hold, held kube.Metadata) bool {
	name := state.Instance.Workflow
	if holdsUnknown(state) && g.object.Labels[controllers.HoldLabel(hold.UID, name)] == g.object.UID && controllers.HeldFor(held, name) {
		return true
	}
	return slices.ContainsFunc(state.InPlay(), func(inputs *events.Inputs) bool { return slices.Contains(inputs.Holds, hold) })
}

// holdsUnknown is true while a history recovers, or has been reopened after its teardown and has no inputs yet.
func holdsUnknown(state *engine.State) bool {
	return state.FoundCheckpoint != nil || state.HistoryLost && state.Desired == nil
}

const abandonOne = "; end it with `reckon abandon` on one of them"

// heldBy says why a deleted instance may not start its teardown. Its own
// descendants do not count, since the teardown is what removes them.
func (g *gatherer) heldBy(ctx context.Context, last events.Problem) (events.Problem, error) {
	if !g.object.Terminating() {
		return events.Problem{}, nil
	}
	chain, err := g.recursiveAncestors(ctx)
	if cycle := g.ownerCycle(chain); cycle != "" {
		return events.Problem{Reason: events.ReasonCycle, Message: cycle + abandonOne}, nil
	}
	if err != nil || !g.object.HasFinalizer(events.HoldFinalizer) {
		return events.Problem{}, err
	}
	// Keep naming the same user for as long as it holds the instance. Then the going of any other costs no search and no record.
	var user controllers.User
	var users []controllers.User
	found := false
	g.locked(func() {
		user, found = g.holds.users[g.object.UID][last.Object]
		if !found {
			users = g.holds.usersOf(g.object.UID)
		}
	})
	if !found {
		user, found, err = g.firstBlockingUser(ctx, users)
	}
	if !found && err == nil {
		// The index may lag, so only the cluster can show that nobody holds it.
		users, err = g.listUsers(ctx, g.instanceName().Kind, g.object.Metadata)
		if err == nil {
			user, found, err = g.firstBlockingUser(ctx, users)
		}
	}
	if !found || err != nil {
		return events.Problem{}, err
	}
	held := events.Problem{Reason: events.ReasonHeld, Message: "held by " + user.Ref.String(), Object: user.Ref}
	cycle, err := g.cycleThrough(ctx, user)
	if cycle != nil {
		held.Reason = events.ReasonCycle
		held.Message = "these wait for one another to go: " + strings.Join(cycle, ", ") + abandonOne
	}
	return held, err
}

// firstBlockingUser finds the first user that is neither the instance nor one that its teardown deletes.
func (g *gatherer) firstBlockingUser(ctx context.Context, users []controllers.User) (controllers.User, bool, error) {
	for _, user := range users {
		if user.UID == g.object.UID {
			continue
		}
		if own, err := g.deletedByTeardown(ctx, user.Ref, user.Metadata); err != nil || !own {
			return user, err == nil, err
		}
	}
	return controllers.User{}, false, nil
}

// cycleThrough follows deleted users, each waiting for its own users, and
// returns the members if that leads back to this instance or to one that owns it.
func (g *gatherer) cycleThrough(ctx context.Context, first controllers.User) ([]string, error) {
	if !first.Terminating() {
		return nil, nil
	}
	self := controllers.User{Ref: g.instance().Ref, Metadata: g.object.Metadata}
	ancestors, err := g.ancestors(ctx, self.Ref, self.Metadata)
	if err != nil {
		return nil, err
	}
	visited := map[string]bool{}
	var search func(user controllers.User) []string
	search = func(user controllers.User) []string {
		if user.UID == self.UID {
			return []string{}
		}
		if !user.Terminating() || visited[user.UID] {
			return nil
		}
		visited[user.UID] = true
		if i := indexOf(ancestors, user.UID); i >= 0 && ancestors[i].tearsDown {
			return namesFromTop(ancestors[:i+1])
		}
		for _, next := range g.holds.usersOf(user.UID) {
			if rest := search(next); rest != nil {
				return append([]string{user.Ref.String()}, rest...)
			}
		}
		return nil
	}
	var members []string
	g.locked(func() { members = search(first) })
	if members == nil {
		return nil, nil
	}
	return append([]string{self.Ref.String()}, members...), nil
}
