package workers

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/controllers"
)

const (
	// maxAncestors bounds how many levels of instances within instances are followed.
	maxAncestors = 32
	// maxRecursion is how many instances may be above one of a kind that makes itself.
	maxRecursion = 10
	// maxRepeats is how many of them may have the very same inputs, names aside.
	// It stops a kind that makes several of itself long before maxRecursion would.
	maxRepeats = 1
)

// ancestor is a living instance that made an object, or made one that did.
type ancestor struct {
	controllers.User
	incarnation string
	inputs      *events.Inputs
	// tearsDown means that its teardown reaches the object: nothing between them is retained.
	tearsDown bool
}

// ancestors lists the instances above an object, the nearest first. In a cycle of owners each comes once.
func (c *cache) ancestors(ctx context.Context, ref events.Ref, object kube.Metadata) ([]ancestor, error) {
	var chain []ancestor
	for tearsDown := true; len(chain) < maxAncestors; {
		stamp, ok := events.ReadStamp(object.Labels)
		if !ok || stamp.Object != ref.Key() {
			break
		}
		history, err := c.findHistory(ctx, stamp.Instance, stamp.Incarnation)
		state := history.state
		if err != nil || state == nil || state.Ended || indexOf(chain, state.Instance.UID) >= 0 {
			return chain, err
		}
		parent, err := c.cluster.Get(ctx, kubenames.Of(state.Instance.Ref, state.Instance.Version))
		if kube.Absent(err) || err == nil && parent.UID != state.Instance.UID {
			break
		} else if err != nil {
			return nil, err
		}
		ref, object, tearsDown = state.Instance.Ref, parent.Metadata, tearsDown && !stamp.Retain
		chain = append(chain, ancestor{controllers.User{Ref: ref, Metadata: object}, stamp.Incarnation, state.Desired, tearsDown})
	}
	return chain, nil
}

func indexOf(chain []ancestor, uid string) int {
	return slices.IndexFunc(chain, func(a ancestor) bool { return a.UID == uid })
}

// namesFromTop names ancestors, the farthest first.
func namesFromTop(chain []ancestor) []string {
	var names []string
	for _, a := range slices.Backward(chain) {
		names = append(names, a.Ref.String())
	}
	return names
}

// deletedByTeardown reports whether this incarnation's teardown is what deletes an object.
func (g *gatherer) deletedByTeardown(ctx context.Context, ref events.Ref, object kube.Metadata) (bool, error) {
	if stamp, own := g.ownStamp(ref, object); own {
		return !stamp.Retain, nil
	}
	if revision := g.revision(); revision == nil || len(g.nestedWorkflows(revision)) == 0 {
		return false, nil
	}
	chain, err := g.ancestors(ctx, ref, object)
	return slices.ContainsFunc(chain, func(a ancestor) bool { return a.tearsDown && a.incarnation == g.inc.id.Incarnation }), err
}

// recursiveAncestors gives the instance's ancestors if its kind can make itself. Other kinds cost no read.
func (g *gatherer) recursiveAncestors(ctx context.Context) ([]ancestor, error) {
	revision := g.revision()
	if g.object.Labels[events.LabelIncarnation] == "" || revision == nil || !g.nestedWorkflows(revision)[revision.Name] {
		return nil, nil
	}
	return g.ancestors(ctx, g.instance().Ref, g.object.Metadata)
}

// ownerCycle describes the cycle if the instance is among its own ancestors, which two adoptions at once can bring about.
func (g *gatherer) ownerCycle(chain []ancestor) string {
	if indexOf(chain, g.object.UID) < 0 {
		return ""
	}
	return "these own one another: " + strings.Join(namesFromTop(chain), ", ")
}

// checkRecursion keeps a new instance from running if that would carry on an endless recursion.
func (g *gatherer) checkRecursion(ctx context.Context, turn *engine.Turn, inputs events.Inputs) error {
	parent := g.object.Labels[events.LabelIncarnation]
	if turn.Succeeded != nil || turn.Deletion != nil || parent == g.inc.checkedParent {
		return nil
	}
	chain, err := g.recursiveAncestors(ctx)
	if err != nil {
		return err
	}
	if cycle := g.ownerCycle(chain); cycle != "" {
		return await(events.ReasonCycle, events.Ref{}, "%s; delete one of them, then `reckon abandon` it", cycle)
	}
	repeats := 0
	for _, a := range chain {
		if a.inputs != nil && sameButForName(*a.inputs, inputs) {
			repeats++
		}
	}
	if repeats <= maxRepeats && len(chain) <= maxRecursion {
		g.inc.checkedParent = parent
		return nil
	}
	return await(events.ReasonCycle, events.Ref{}, "these make one another without end: %s, %s; stop it with a `when` in workflow %s",
		strings.Join(namesFromTop(chain), ", "), g.instance().Ref, g.instance().Workflow)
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
