package diagnose

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/projections/inspect"
)

// ReasonNoWorker is the reason of the cause that says that no worker is running.
const ReasonNoWorker events.Reason = "NoWorker"

// Why explains an incarnation. Commands get -n for any namespace but the one given.
// What the user may not read in the cluster is left out of the answer.
func Why(ctx context.Context, in *inspect.Installation, found inspect.Found, namespace string) (projections.Cause, error) {
	answer, err := recorded(ctx, in, found, namespace)
	if err != nil {
		return answer, err
	}
	if in.Cluster != nil {
		p := &probe{cluster: in.Cluster, namespace: namespace}
		p.deepen(ctx, &answer)
		if answer.State == projections.Ended && found.Object.Terminating() {
			answer.Causes = append(answer.Causes, p.finalizers(ctx, found.Instance.Ref, found.Object)...)
		}
		if answer.State != projections.Ended {
			answer.Causes = append(answer.Causes, p.workflow(ctx, in.PresentName(found.Instance.Workflow))...)
		}
	}
	answer.Causes = append(answer.Causes, placeInRollout(ctx, in, found)...)
	addNoWorker(ctx, in, &answer)
	return answer, ctx.Err()
}

func addNoWorker(ctx context.Context, in *inspect.Installation, answer *projections.Cause) {
	if in.Store == nil || answer.State == projections.Ended {
		return
	}
	// A NATS user that may only read cannot ask, and learns nothing either way.
	if leases, err := in.Store.Leases(ctx); err == nil && len(leases) == 0 {
		answer.Causes = slices.Insert(answer.Causes, 0, projections.Cause{
			Text: "no worker is running, so nothing will change and this may be out of date", Reason: ReasonNoWorker,
			Advice: "start reckon serve",
		})
	}
}

func recorded(ctx context.Context, in *inspect.Installation, found inspect.Found, namespace string) (projections.Cause, error) {
	if found.History == nil {
		return fromStatus(in, found), nil
	}
	return in.Reader().Why(ctx, found.History.State, namespace)
}

// fromStatus is all that can be said without a history.
func fromStatus(in *inspect.Installation, found inspect.Found) projections.Cause {
	ref, object := found.Instance.Ref, read(found.Object)
	answer := projections.Cause{Object: ref, UID: found.Instance.UID}
	ready := object.condition(string(projections.Ready))
	damage, damaged := found.Damage()
	switch {
	case damaged:
		answer.State, answer.Text = damage.State, ref.String()+" is "+strings.ToLower(string(damage.State))
		answer.Causes = []projections.Cause{{Text: damage.Message, Reason: damage.Reason}}
		return answer
	case in.Store != nil:
		answer.Text = ref.String() + " has no history: no worker has seen it"
		return answer
	case found.Attached || ready.Type == "":
		answer.Text = ref.String() + " has no status of Reckon's"
		return answer
	}
	standing := inspect.StatusStanding(found.Object)
	answer.State, answer.Attention = standing.State, standing.Attention
	answer.Text = ref.String() + " is " + strings.ToLower(string(answer.State))
	if answer.State != projections.Ready || len(answer.Attention) > 0 {
		answer.Causes = []projections.Cause{{Text: standing.Message, Reason: standing.Reason}}
	}
	return answer
}

func (p *probe) workflow(ctx context.Context, name string) []projections.Cause {
	object, err := p.cluster.Get(ctx, kube.Name{Kind: kubenames.WorkflowKind, Name: name})
	ready := read(object).condition(string(projections.Ready))
	if err != nil || ready.Status != "False" {
		return nil
	}
	ref := events.WorkflowRef(name)
	return []projections.Cause{{
		Text:   fmt.Sprintf("%s is not ready: %s", ref, cmp.Or(ready.Message, ready.Reason)),
		Reason: events.Reason(ready.Reason), Object: ref, Next: []string{p.kubectl("describe", ref)},
	}}
}
