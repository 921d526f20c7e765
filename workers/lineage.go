package workers

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/controllers"
)

const (
	// maxLineage bounds how many levels of instances within instances are followed.
	maxLineage = 32
	// maxRecursion is how many instances may stand above one of a kind that makes itself.
	maxRecursion = 10
	// maxRepeats is how many of them may have the very same inputs, names aside.
	// It stops a kind that makes several of itself long before maxRecursion would.
	maxRepeats = 1
)

// ancestor is a living instance that made an object, or made one that did.
type ancestor struct {
	controllers.User
	state *engine.State
	// removes means that its teardown reaches the object: nothing between them is retained.
	removes bool
}

// ancestors lists an object's, the nearest first. In a ring of owners each comes once.
func (w *Worker) ancestors(ctx context.Context, ref events.Ref, object kube.Metadata) ([]ancestor, error) {
	var line []ancestor
	for removes := true; len(line) < maxLineage; {
		stamp, ok := events.ReadStamp(object.Labels)
		if !ok || stamp.Object != ref.Key() {
			break
		}
		state, err := w.find(ctx, stamp.Instance, stamp.Incarnation)
		if err != nil || state == nil || state.Ended || indexOf(line, state.Instance.UID) >= 0 {
			return line, err
		}
		parent, err := w.config.Cluster.Get(ctx, state.Instance.Ref.KubeName(state.Instance.Version))
		if kube.Absent(err) || err == nil && parent.UID != state.Instance.UID {
			break
		} else if err != nil {
			return nil, err
		}
		ref, object, removes = state.Instance.Ref, parent.Metadata, removes && !stamp.Retain
		line = append(line, ancestor{controllers.User{Ref: ref, Metadata: object}, state, removes})
	}
	return line, nil
}

func indexOf(line []ancestor, uid string) int {
	return slices.IndexFunc(line, func(a ancestor) bool { return a.UID == uid })
}

// downwards names a line from its eldest member.
func downwards(line []ancestor) []string {
	var names []string
	for _, a := range slices.Backward(line) {
		names = append(names, a.Ref.String())
	}
	return names
}

// removes reports whether this incarnation's teardown is what deletes an object.
func (l *look) removes(ctx context.Context, ref events.Ref, object kube.Metadata) (bool, error) {
	if stamp, own := l.ownStamp(ref, kube.Object{Metadata: object}); own {
		return !stamp.Retain, nil
	}
	if revision := l.revision(); revision == nil || len(l.madeBy(revision)) == 0 {
		return false, nil
	}
	line, err := l.ancestors(ctx, ref, object)
	return slices.ContainsFunc(line, func(a ancestor) bool { return a.removes && a.state.Instance.Incarnation() == l.inc.id.Incarnation }), err
}

// recursiveLineage gives the instance's ancestors if its kind can make itself. Other kinds cost no read.
func (l *look) recursiveLineage(ctx context.Context) ([]ancestor, error) {
	revision := l.revision()
	if l.object.Labels[events.LabelIncarnation] == "" || revision == nil || !l.madeBy(revision)[revision.Name] {
		return nil, nil
	}
	return l.ancestors(ctx, l.instance().Ref, l.object.Metadata)
}

// ownersRing names the members if the instance is among its own ancestors, which two adoptions at once can bring about.
func (l *look) ownersRing(line []ancestor) string {
	if indexOf(line, l.object.UID) < 0 {
		return ""
	}
	return "these own one another: " + strings.Join(downwards(line), ", ")
}

// checkLineage keeps a new instance from running if that would carry on a recursion with no end.
func (l *look) checkLineage(ctx context.Context, turn *engine.Turn, inputs events.Inputs) error {
	parent := l.object.Labels[events.LabelIncarnation]
	if turn.Succeeded != nil || turn.Deletion != nil || parent == l.inc.soundParent {
		return nil
	}
	line, err := l.recursiveLineage(ctx)
	if err != nil {
		return err
	}
	if ring := l.ownersRing(line); ring != "" {
		return await(events.ReasonCycle, events.Ref{}, "%s; delete one of them, then `reckon abandon` it", ring)
	}
	repeats := 0
	for _, a := range line {
		if a.state.Desired != nil && sameButForName(*a.state.Desired, inputs) {
			repeats++
		}
	}
	if repeats <= maxRepeats && len(line) <= maxRecursion {
		l.inc.soundParent = parent
		return nil
	}
	return await(events.ReasonCycle, events.Ref{}, "these make one another without end: %s, %s; stop it with a `when` in workflow %s",
		strings.Join(downwards(line), ", "), l.instance().Ref, l.instance().Workflow)
}

func sameButForName(a, b events.Inputs) bool {
	nameless := func(inputs events.Inputs) map[string]any {
		self, _ := decode(inputs.Self).(map[string]any)
		metadata, _ := self["metadata"].(map[string]any)
		maps.DeleteFunc(metadata, func(field string, _ any) bool { return field != "labels" && field != "annotations" })
		return self
	}
	return a.Revision == b.Revision && events.Digest(a.Uses) == events.Digest(b.Uses) && reflect.DeepEqual(nameless(a), nameless(b))
}

// refuseAncestor turns the wait for an object that is in the way into a cycle, if that object made this instance.
func (l *look) refuseAncestor(ctx context.Context, result events.Result) (events.Result, bool) {
	line, err := l.recursiveLineage(ctx)
	if err != nil {
		return events.Result{Outcome: events.Delayed, Reason: events.ReasonUnavailable, Message: "reading the instance's owners: " + err.Error(), InDoubt: result.InDoubt}, true
	}
	i := indexOf(line, result.Holder.UID)
	if i < 0 {
		return result, false
	}
	result.Reason = events.ReasonCycle
	result.Message = "these would own one another: " + strings.Join(append(downwards(line[:i+1]), l.instance().String()), ", ")
	return result, true
}
