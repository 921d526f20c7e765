package diagnose

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/projections"
)

// reasonUnexamined is that of the cause which says why an object in a target was not looked into.
const reasonUnexamined events.Reason = "Unexamined"

// Findings are what a hub passes on from an agent's [Child].
type Findings struct {
	Causes  []projections.Cause `json:"causes,omitempty"`
	Failure string              `json:"failure,omitempty"`
}

// Child is for an agent. It says what its cluster knows of why one of Reckon's objects there is stuck.
func Child(ctx context.Context, cluster kube.Cluster, ref events.Ref) ([]projections.Cause, error) {
	live, err := cluster.Get(ctx, kubenames.Of(ref, ""))
	if err != nil && !kube.Absent(err) {
		return nil, err
	}
	// Whoever asks may read histories, and not this cluster. So any other object is passed over as if it were absent.
	if stamp, stamped := events.ReadStamp(live.Labels); !stamped || stamp.Object != ref.StampKey() {
		return nil, nil
	}
	return (&probe{cluster: cluster, target: ref.Target}).object(ctx, ref, live), nil
}

// remote has the agent of an object's target look into it. A target that fails to is told of once, and not asked again.
func (p *probe) remote(ctx context.Context, ref events.Ref) []projections.Cause {
	if p.store == nil || slices.Contains(p.unexamined, ref.Target) {
		return nil
	}
	var findings Findings
	answer, err := p.store.Diagnose(ctx, ref)
	if err == nil {
		err = json.Unmarshal(answer, &findings)
	}
	if err == nil && findings.Failure != "" {
		err = errors.New(findings.Failure)
	}
	if err == nil {
		return findings.Causes
	}
	p.unexamined = append(p.unexamined, ref.Target)
	p.unexaminedWhy = append(p.unexaminedWhy, projections.Cause{
		Text: fmt.Sprintf("the pods and Events in target %s were not looked at: %v", ref.Target, err), Reason: reasonUnexamined, Object: targetRef(ref.Target),
	})
	return nil
}

func targetRef(name string) events.Ref {
	return events.Ref{Target: events.Local, Group: kubenames.TargetKind.Group, Kind: kubenames.TargetKind.Kind, Name: name}
}

// agents says what is wrong with those of the targets that an answer is about, beyond their being offline.
func (p *probe) agents(ctx context.Context, answer projections.Cause) (causes []projections.Cause) {
	names := targetsIn(answer, nil)
	for _, name := range names[:min(len(names), maxProbed)] {
		target, _ := p.cluster.Get(ctx, kube.Name{Kind: kubenames.TargetKind, Name: name})
		for _, c := range read(target).Status.Conditions {
			if c.Type == "Ready" && c.Status == "False" && c.Reason != "Offline" || c.Type == "Degraded" && c.Status == "True" {
				ref := targetRef(name)
				causes = append(causes, projections.Cause{Text: joined(ref.String()+": "+c.Reason, c.Message), Reason: events.Reason(c.Reason), Object: ref})
			}
		}
	}
	return causes
}

func targetsIn(cause projections.Cause, names []string) []string {
	name := cause.Object.Target
	if cause.Object == targetRef(cause.Object.Name) {
		name = cause.Object.Name
	}
	if name != "" && name != events.Local && !slices.Contains(names, name) {
		names = append(names, name)
	}
	for _, inner := range cause.Causes {
		names = targetsIn(inner, names)
	}
	return names
}
