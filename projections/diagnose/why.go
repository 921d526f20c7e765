package diagnose

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/projections/inspect"
)

// ReasonNoWorker is the reason of the cause that says that no worker is running.
const ReasonNoWorker events.Reason = "NoWorker"

// Why explains an incarnation. Commands get -n for any namespace but the one given.
// What the user may not read in the cluster is left out of the answer, which names the rights.
func Why(ctx context.Context, in *inspect.Installation, found inspect.Found, namespace string) (answer projections.Cause, err error) {
	p := &probe{target: events.Local, store: in.Store, namespace: namespace}
	refused := &refusals{Cluster: in.Cluster}
	if in.Cluster != nil {
		p.cluster = refused
	}
	damage, damaged := found.Damage()
	switch ref := found.Instance.Ref; {
	case found.History != nil:
		answer, err = in.Reader().Why(ctx, found.History.State, namespace)
		if err != nil {
			return answer, err
		}
		p.deepen(ctx, &answer)
		answer.Causes = append(answer.Causes, p.unexaminedWhy...)
		addUnseen(ctx, in, found, &answer)
	case damaged:
		answer = projections.Cause{
			Text: ref.String() + " is " + strings.ToLower(string(damage.State)), Object: ref, UID: found.Instance.UID, State: damage.State,
			Causes: []projections.Cause{{Text: damage.Message, Reason: damage.Reason}},
		}
	case in.Store != nil:
		answer = projections.Cause{Text: ref.String() + " has no history: no worker has seen it", Object: ref, UID: found.Instance.UID}
	default:
		byStatus := &statusProbe{probe: p, findKinds: in.Cluster.Find, seen: map[events.Ref]bool{}}
		answer = byStatus.instance(ctx, ref, found.Object, !found.Attached)
	}
	if in.Cluster != nil {
		if answer.State == projections.Ended && found.Object.Terminating() {
			answer.Causes = append(answer.Causes, p.finalizers(ctx, found.Instance.Ref, found.Object)...)
		}
		if answer.State != projections.Ended {
			answer.Causes = append(answer.Causes, p.agents(ctx, answer)...)
			answer.Causes = append(answer.Causes, p.workflow(ctx, in.PresentName(found.Instance.Workflow))...)
		}
	}
	answer.Forbidden = refused.rights
	answer.Causes = append(answer.Causes, placeInRollout(ctx, in, found)...)
	addNoWorker(ctx, in, &answer)
	return answer, ctx.Err()
}

// addUnseen keeps an answer from the history from passing for the present, as while JetStream has no room for the next record.
func addUnseen(ctx context.Context, in *inspect.Installation, found inspect.Found, answer *projections.Cause) {
	standing, isUnseen := in.Unseen(ctx, found)
	if !isUnseen {
		return
	}
	answer.Text = found.History.State.Instance.String() + " is " + strings.ToLower(string(standing.State))
	answer.State, answer.Reason, answer.Since = standing.State, standing.Reason, time.Time{}
	answer.Causes = slices.Insert(answer.Causes, 0, projections.Cause{
		Text: standing.Message, Reason: standing.Reason, Advice: "if that lasts, see the workers' /readyz and logs",
	})
}

func addNoWorker(ctx context.Context, in *inspect.Installation, answer *projections.Cause) {
	if answer.State != projections.Ended && in.HasNoWorker(ctx) {
		answer.Causes = slices.Insert(answer.Causes, 0, projections.Cause{
			Text: "no worker is running, so nothing will change and this may be out of date", Reason: ReasonNoWorker,
			Advice: "start reckon serve",
		})
	}
}

func (p *probe) workflow(ctx context.Context, name string) []projections.Cause {
	if name == "" { // the user may not list Workflows
		return nil
	}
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
