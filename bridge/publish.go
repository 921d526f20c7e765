package bridge

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// burst is the longest that a change waits because its object has just been published.
const burst = 5 * time.Millisecond

// unsent has the observations that the log has yet to acknowledge. They outlast
// a failure, since a watch that replayed them could put one version over a later.
type unsent struct {
	queue []events.Observation
	// acknowledged is the log's sequence of the last observation that left the queue.
	acknowledged uint64
	// inBurst has the UIDs that the watch has published in the burst that lasts until burstEnd.
	inBurst  []string
	burstEnd time.Time
}

// isInBurst reports whether an event may wait. A creation or a deletion never does.
func (u *unsent) isInBurst(event kube.Event, now time.Time) bool {
	return event.Type == kube.Modified && !event.Object.Terminating() && now.Before(u.burstEnd) && slices.Contains(u.inBurst, event.Object.UID)
}

func (u *unsent) noteBurst(uid string, now time.Time) {
	if !now.Before(u.burstEnd) {
		u.inBurst, u.burstEnd = u.inBurst[:0], now.Add(burst)
	}
	u.inBurst = append(u.inBurst, uid)
}

func (u *unsent) due() time.Time {
	if len(u.queue) == 0 {
		return time.Time{}
	}
	return u.burstEnd
}

// withdraw takes out the observation that a newer one makes needless: the last of its name, if that shows the same object.
func (u *unsent) withdraw(newer events.Observation) (withdrawn events.Observation) {
	for i, queued := range slices.Backward(u.queue) {
		if nameOf(queued) != nameOf(newer) {
			continue
		}
		if queued.Change == events.Seen && queued.UID == newer.UID && queued.Instance == newer.Instance {
			u.queue, withdrawn = slices.Delete(u.queue, i, i+1), queued
		}
		break
	}
	return withdrawn
}

// batch gives as much of the queue's start as has no name twice, since the log may store a batch in any order.
func (u *unsent) batch() []events.Observation {
	if len(u.queue) > 1 {
		names := make(map[objectName]bool, len(u.queue))
		for i, queued := range u.queue {
			if names[nameOf(queued)] {
				return u.queue[:i]
			}
			names[nameOf(queued)] = true
		}
	}
	return u.queue
}

// queueChange queues what the watch has said of an object, after the departure of whatever it replaces.
func (t *Tracker) queueChange(change kube.EventType, observation events.Observation, routed bool) {
	name := nameOf(observation)
	if owner, known := t.owners[name]; known && owner != observation.Instance {
		t.queue(name.left(observation.UID, owner, observation.ResourceVersion-1))
	}
	if c := t.comparison; c != nil {
		observation.Gap = t.gap && change != kube.Added && !c.log.isKnown(name)
		c.queueReplaced(observation)
	}
	switch {
	case !routed:
		return
	case change == kube.Deleted:
		observation.Change = events.Left
	case !t.config.EveryVersion:
		withdrawn := t.unsent.withdraw(observation)
		observation.Gap = observation.Gap || withdrawn.Gap
	}
	t.queue(observation)
}

// queue is the one way to the log. From here on the tracker takes the log to have the observation.
func (t *Tracker) queue(observation events.Observation) {
	observation.Format, observation.Watch = events.Format, t.source.Watch
	observation.Epoch, observation.Time = t.cursor.Epoch, t.config.Now().UTC()
	t.unsent.queue = append(t.unsent.queue, observation)
	if observation.Change == events.Compared {
		return
	}
	name := nameOf(observation)
	t.noteAhead(name, observation.ResourceVersion)
	if t.comparison != nil {
		t.comparison.log.put(name, entryOf(observation, true))
	}
	switch {
	case t.source.Role != events.RoleChild:
	case observation.Change == events.Seen:
		t.owners[name] = observation.Instance
	case t.owners[name] == observation.Instance:
		delete(t.owners, name)
	}
}

// flush publishes the queue, and then moves the cursor up to the position.
func (t *Tracker) flush(ctx context.Context) error {
	for len(t.unsent.queue) > 0 {
		batch := t.unsent.batch()
		if err := t.publish(ctx, batch); err != nil {
			return err
		}
		now := t.config.Now()
		for _, published := range batch {
			if published.Gap || published.Change == events.Compared {
				continue
			}
			t.unsent.noteBurst(published.UID, now)
			if hook := t.config.Hooks.Published; hook != nil {
				hook(t.source.Watch, now.Sub(published.Time))
			}
		}
		t.unsent.queue = slices.Delete(t.unsent.queue, 0, len(batch))
	}
	t.advanceCursor()
	return nil
}

func (t *Tracker) publish(ctx context.Context, batch []events.Observation) error {
	for i := range batch {
		if t.source.Role == events.RoleInstance && batch[i].Change != events.Compared {
			span := t.beginTrace(ctx, &batch[i])
			defer span.End()
		}
	}
	sequence, err := t.config.Log.Publish(ctx, batch...)
	if err != nil {
		return fmt.Errorf("publishing observations: %w", err)
	}
	t.unsent.acknowledged = sequence
	return nil
}

// beginTrace begins a run's trace with the change that caused it, whether a watch or a comparison found that.
func (t *Tracker) beginTrace(ctx context.Context, observation *events.Observation) trace.Span {
	ctx, span := otel.Tracer("github.com/reckon-dev/reckon/bridge").Start(ctx, "observe "+t.source.Kind,
		trace.WithNewRoot(), trace.WithSpanKind(trace.SpanKindProducer),
		trace.WithAttributes(attribute.String("k8s.namespace.name", observation.Namespace), attribute.String("k8s.object.name", observation.Name)))
	if span.SpanContext().IsValid() {
		carrier := propagation.MapCarrier{}
		propagation.TraceContext{}.Inject(ctx, carrier)
		observation.Trace = carrier.Get("traceparent")
	}
	return span
}
