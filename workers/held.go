package workers

import (
	"context"
	"strings"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/workers/internal/controllers"
)

const abandonOne = "; end it with `reckon abandon` on one of them"

// heldBy says why a deleted instance may not start its teardown. Its own
// descendants do not count, since the teardown is what removes them.
func (l *look) heldBy(ctx context.Context, last events.Problem) (events.Problem, error) {
	if !l.object.Terminating() {
		return events.Problem{}, nil
	}
	line, err := l.recursiveLineage(ctx)
	if ring := l.ownersRing(line); ring != "" {
		return events.Problem{Reason: events.ReasonCycle, Message: ring + abandonOne}, nil
	}
	if err != nil || !l.object.HasFinalizer(events.HoldFinalizer) {
		return events.Problem{}, err
	}
	// Naming the same user for as long as it stays keeps the cost of each departure flat.
	var user controllers.User
	var users []controllers.User
	found := false
	l.locked(func() {
		if user, found = l.holds.user(l.object.UID, last.Object); !found {
			users = l.holds.usersOf(l.object.UID)
		}
	})
	if !found {
		user, found, err = l.firstOutsider(ctx, users)
	}
	if !found && err == nil {
		// That nobody else holds it is a conclusion, so the cluster is asked.
		if users, err = l.holdController("").Users(ctx, l.instanceName().Kind, l.object.Metadata); err == nil {
			user, found, err = l.firstOutsider(ctx, users)
		}
	}
	if !found || err != nil {
		return events.Problem{}, err
	}
	held := events.Problem{Reason: events.ReasonHeld, Message: "held by " + user.Ref.String(), Object: user.Ref}
	cycle, err := l.cycleThrough(ctx, user)
	if cycle != nil {
		held.Reason = events.ReasonCycle
		held.Message = "these wait for one another to go: " + strings.Join(cycle, ", ") + abandonOne
	}
	return held, err
}

func (l *look) firstOutsider(ctx context.Context, users []controllers.User) (controllers.User, bool, error) {
	for _, user := range users {
		if user.UID == l.object.UID {
			continue
		}
		if own, err := l.removes(ctx, user.Ref, user.Metadata); err != nil || !own {
			return user, err == nil, err
		}
	}
	return controllers.User{}, false, nil
}

// cycleThrough follows deleted users, each waiting for its own users, and
// returns the members if that leads back to this instance or to one that owns it.
func (l *look) cycleThrough(ctx context.Context, first controllers.User) ([]string, error) {
	if !first.Terminating() {
		return nil, nil
	}
	self := controllers.User{Ref: l.instance().Ref, Metadata: l.object.Metadata}
	ancestors, err := l.ancestors(ctx, self.Ref, self.Metadata)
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
		if i := indexOf(ancestors, user.UID); i >= 0 && ancestors[i].removes {
			return downwards(ancestors[:i+1])
		}
		for _, next := range l.holds.usersOf(user.UID) {
			if rest := search(next); rest != nil {
				return append([]string{user.Ref.String()}, rest...)
			}
		}
		return nil
	}
	var members []string
	if l.locked(func() { members = search(first) }); members == nil {
		return nil, nil
	}
	return append([]string{self.Ref.String()}, members...), nil
}
