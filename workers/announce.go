package workers

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

const (
	normal  = "Normal"
	warning = "Warning"
	// maxEvents keeps a record about many objects from flooding the cluster.
	maxEvents = 8
)

type notice struct{ severity, reason, message string }

// announce tells what a record holds of note, in the log and as Kubernetes Events.
func (l *look) announce(ctx context.Context, record events.Record, before *engine.State) {
	var notices []notice
	for _, decision := range record.Decisions {
		if n := l.noticeOf(decision); n.reason != "" && len(notices) < maxEvents {
			notices = append(notices, n)
		}
	}
	explained := slices.ContainsFunc(notices, func(n notice) bool { return n.severity == warning })
	changes := standingNotices(before, l.inc.state, explained)
	for _, n := range append(notices, changes[:min(len(changes), maxEvents)]...) {
		l.notify(ctx, n)
	}
}

func (l *look) noticeOf(decision events.Event) notice {
	switch e := decision.(type) {
	case events.RunSucceeded:
		// A run that nobody had time to wonder about is not worth an API write.
		if run := l.inc.state.Run(e.Run); run != nil && l.inc.progress.announced == e.Run && !l.inc.state.Ended {
			return notice{normal, "RunSucceeded", fmt.Sprintf("plan %s (run %d) succeeded", run.Plan, e.Run)}
		}
	case events.RunFailed:
		message := fmt.Sprintf("run %d failed at step %s: %s", e.Run, engine.StepName(e.Step), e.Message)
		if run := l.inc.state.Run(e.Run); run != nil {
			message = "plan " + run.Plan + ": " + message
		}
		return notice{warning, "RunFailed", message}
	case events.StepSkipped:
		if e.Reason == events.ReasonImpossible {
			return notice{warning, "StepImpossible", fmt.Sprintf("step %s was left out: %s", engine.StepName(e.Step), e.Message)}
		}
	case events.DriftReported:
		return notice{warning, string(e.Reason), e.Message}
	case events.ObjectForgotten:
		if e.Kept == events.ReasonAbandoned {
			return notice{warning, "Abandoned", e.Object.String() + " may have been left behind"}
		}
		if e.Message != "" {
			return notice{warning, "Kept", e.Object.String() + " is kept: " + e.Message}
		}
	case events.RequestAnswered:
		if !e.Accepted {
			return notice{warning, "RequestRefused", e.Message}
		}
	case events.Recovered:
		return notice{warning, "Recovered", "part of the history was lost; going on from the checkpoint"}
	}
	return notice{}
}

func (l *look) announceStart(ctx context.Context) {
	if run := l.inc.state.Active(); run != nil && l.inc.progress.announced != run.Number {
		// After a restart, a run that began long ago has been announced already.
		if l.inc.progress.announced = run.Number; run.Started.After(l.started.Add(-patience)) {
			l.notify(ctx, notice{normal, "RunStarted", fmt.Sprintf("plan %s (run %d) started: %s", run.Plan, run.Number, run.Cause)})
		}
	}
}

// notify is best effort: the history is the record, and an Event only a courtesy.
func (l *look) notify(ctx context.Context, n notice) {
	instance := l.instanceName()
	if n.severity == warning {
		l.config.Logger.WarnContext(ctx, n.message, "instance", l.describe(), "reason", n.reason)
	}
	now := l.config.Now().UTC().Format(time.RFC3339)
	name := kube.Name{
		Kind: kube.Kind{Version: "v1", Kind: "Event"}, Namespace: cmp.Or(instance.Namespace, metav1.NamespaceDefault), Name: "reckon." + l.config.NewID(),
	}
	_, err := l.config.Cluster.Create(ctx, name, encode(map[string]any{
		"apiVersion": name.Version, "kind": name.Kind.Kind, "metadata": kube.Metadata{Namespace: name.Namespace, Name: name.Name},
		"involvedObject": map[string]string{
			"apiVersion": instance.APIVersion(), "kind": instance.Kind.Kind, "namespace": instance.Namespace, "name": instance.Name, "uid": l.instance().UID,
		},
		"type": n.severity, "reason": n.reason, "message": n.message, "source": map[string]string{"component": kube.FieldManager},
		"firstTimestamp": now, "lastTimestamp": now, "count": 1,
	}), false)
	if err != nil {
		l.config.Logger.DebugContext(ctx, "an Event was not written", "instance", l.describe(), "error", err)
	}
}
