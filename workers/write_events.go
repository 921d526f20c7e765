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
	"github.com/reckon-dev/reckon/projections"
)

const (
	normal  = "Normal"
	warning = "Warning"
	// maxEvents keeps a record about many objects from flooding the cluster.
	maxEvents = 8
)

// kubeEvent is a Kubernetes Event about an instance.
type kubeEvent struct{ severity, reason, message string }

// emitEvents reports what is notable in a record, as Kubernetes Events and in the log.
func (l *look) emitEvents(ctx context.Context, record events.Record, before *engine.State) {
	var list []kubeEvent
	for _, decision := range record.Decisions {
		if event := l.eventFor(decision); event.reason != "" && len(list) < maxEvents {
			list = append(list, event)
		}
	}
	for _, fact := range record.Facts {
		if closed, ok := fact.(events.NoticeClosed); ok && closed.Dropped != "" && len(list) < maxEvents {
			list = append(list, kubeEvent{warning, "NoticeDropped", "notice " + closed.ID + " was not sent: " + closed.Dropped})
		}
	}
	explained := slices.ContainsFunc(list, func(event kubeEvent) bool { return event.severity == warning })
	changes := standingEvents(before, l.inc.state, explained)
	for _, event := range append(list, changes[:min(len(changes), maxEvents)]...) {
		l.emitEvent(ctx, event)
	}
}

func (l *look) eventFor(decision events.Event) kubeEvent {
	switch e := decision.(type) {
	case events.RunSucceeded:
		// A run too short for a RunStarted Event gets none for its end either.
		if run := l.inc.state.Run(e.Run); run != nil && l.inc.progress.announced == e.Run && !l.inc.state.Ended {
			return kubeEvent{normal, "RunSucceeded", fmt.Sprintf("plan %s (run %d) succeeded", run.Plan, e.Run)}
		}
	case events.RunFailed:
		message := fmt.Sprintf("run %d failed at step %s: %s", e.Run, engine.StepName(e.Step), e.Message)
		if run := l.inc.state.Run(e.Run); run != nil {
			message = "plan " + run.Plan + ": " + message
		}
		return kubeEvent{warning, "RunFailed", message}
	case events.StepSkipped:
		if e.Reason == events.ReasonImpossible {
			return kubeEvent{warning, "StepImpossible", fmt.Sprintf("step %s was left out: %s", engine.StepName(e.Step), e.Message)}
		}
	case events.DriftReported:
		return kubeEvent{warning, string(e.Reason), e.Message}
	case events.ObjectForgotten:
		if e.Kept == events.ReasonAbandoned {
			return kubeEvent{warning, "Abandoned", e.Object.String() + " may have been left behind"}
		}
		if e.Message != "" {
			return kubeEvent{warning, "Kept", e.Object.String() + " is kept: " + e.Message}
		}
	case events.RequestAnswered:
		if !e.Accepted {
			return kubeEvent{warning, "RequestRefused", e.Message}
		}
	case events.Recovered:
		return kubeEvent{warning, "Recovered", "part of the history was lost; going on from the checkpoint"}
	}
	return kubeEvent{}
}

func (l *look) emitRunStarted(ctx context.Context) {
	if run := l.inc.state.Active(); run != nil && l.inc.progress.announced != run.Number {
		l.inc.progress.announced = run.Number
		// After a restart, a run that began long ago has been announced already.
		if run.Started.After(l.worker.started.Add(-quietPeriod)) {
			l.emitEvent(ctx, kubeEvent{normal, "RunStarted", fmt.Sprintf("plan %s (run %d) started: %s", run.Plan, run.Number, run.Cause)})
		}
	}
}

// standingEvents says how a record has changed an instance's standing. Explained means that the record has a warning of its own.
func standingEvents(before, after *engine.State, explained bool) []kubeEvent {
	var list []kubeEvent
	was, is := projections.StandingOf(before), projections.StandingOf(after)
	switch {
	case is.Degraded && !was.Degraded:
		list = append(list, kubeEvent{warning, string(projections.Degraded), is.Message})
	case is.State == projections.Stalled && was.State != projections.Stalled && !explained && !failedBefore(before):
		list = append(list, kubeEvent{warning, string(projections.Stalled), is.Message})
	case is.State == projections.Ready && was.Degraded:
		list = append(list, kubeEvent{normal, string(projections.Ready), "it is well again"})
	}
	if len(is.Attention) == 0 {
		return list
	}
	known := projections.ConcernsOf(before)
	for _, concern := range projections.ConcernsOf(after) {
		reported := slices.ContainsFunc(known, func(old projections.Concern) bool {
			return old.Reason == concern.Reason && old.Subject == concern.Subject
		})
		switch {
		case reported || concern.Reason == projections.ReasonRunFailed: // each failure of a run has its own Event
		case concern.Reason == events.ReasonNotReady && was.Degraded:
		case concern.Reason == events.ReasonApproval || concern.Reason == events.ReasonWindow:
			list = append(list, kubeEvent{normal, string(concern.Reason), concern.Message})
		default:
			list = append(list, kubeEvent{warning, string(concern.Reason), concern.Message})
		}
	}
	return list
}

// failedBefore is true while a failed change's onFailure plans run. The stall that follows them has already been reported.
func failedBefore(state *engine.State) bool {
	change := state.Change()
	return change != nil && change.Phase == engine.Failed
}

func (l *look) emitEvent(ctx context.Context, event kubeEvent) {
	if event.severity == warning {
		l.warn(ctx, event.message, "reason", event.reason)
	}
	l.worker.createEvent(ctx, l.instanceName(), l.instance().UID, event)
}

// createEvent is best effort, since the history has all that an Event says.
func (w *Worker) createEvent(ctx context.Context, object kube.Name, uid string, event kubeEvent) {
	now := w.now().UTC().Format(time.RFC3339)
	name := kube.Name{
		Kind: kube.Kind{Version: "v1", Kind: "Event"}, Namespace: cmp.Or(object.Namespace, metav1.NamespaceDefault), Name: "reckon." + w.newID(),
	}
	_, err := w.config.Cluster.Create(ctx, name, kube.Encode(map[string]any{
		"apiVersion": name.Version, "kind": name.Kind.Kind, "metadata": kube.Metadata{Namespace: name.Namespace, Name: name.Name},
		"involvedObject": map[string]string{
			"apiVersion": object.APIVersion(), "kind": object.Kind.Kind, "namespace": object.Namespace, "name": object.Name, "uid": uid,
		},
		"type": event.severity, "reason": event.reason, "message": event.message, "source": map[string]string{"component": kube.FieldManager},
		"firstTimestamp": now, "lastTimestamp": now, "count": 1,
	}), false)
	if err != nil {
		w.logger.DebugContext(ctx, "an Event was not written", "kind", object.Kind.Kind, "name", object.Name, "error", err)
	}
}
