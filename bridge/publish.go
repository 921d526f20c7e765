package bridge

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

func (t *Tracker) publishEvent(ctx context.Context, event kube.Event) error {
	observation, routed := observe(t.source, event.Object)
	name := objectName{observation.Namespace, observation.Name}
	if owner, known := t.owners[name]; known && (!routed || owner != observation.Instance) {
		left := observation
		left.Change, left.Instance, left.ResourceVersion = events.Left, owner, observation.ResourceVersion-1
		if err := t.publish(ctx, left); err != nil {
			return err
		}
		delete(t.owners, name)
	}
	if !routed {
		return nil
	}
	if event.Type == kube.Deleted {
		observation.Change = events.Left
		delete(t.owners, name)
		return t.publish(ctx, observation)
	}
	var err error
	if observation.Object, err = t.publishable(event.Object); err != nil {
		return err
	}
	if t.source.Role == events.RoleChild {
		t.owners[name] = observation.Instance
	}
	return t.publish(ctx, observation)
}

func (t *Tracker) publish(ctx context.Context, observation events.Observation) error {
	if t.source.Role == events.RoleInstance && observation.Change != events.Compared {
		// A run's trace begins with the change that caused it, whether a watch or a comparison found that.
		var span trace.Span
		ctx, span = otel.Tracer("github.com/reckon-dev/reckon/bridge").Start(ctx, "observe "+t.source.Kind,
			trace.WithNewRoot(), trace.WithSpanKind(trace.SpanKindProducer),
			trace.WithAttributes(attribute.String("k8s.namespace.name", observation.Namespace), attribute.String("k8s.object.name", observation.Name)))
		defer span.End()
	}
	observation.Format, observation.Watch = events.Format, t.source.Watch
	observation.Epoch, observation.Time = t.cursor.Epoch, t.config.Now().UTC()
	if trace.SpanContextFromContext(ctx).IsValid() {
		carrier := propagation.MapCarrier{}
		propagation.TraceContext{}.Inject(ctx, carrier)
		observation.Trace = carrier.Get("traceparent")
	}
	sequence, err := t.config.Log.Publish(ctx, observation)
	if err != nil {
		return fmt.Errorf("publishing an observation of %s: %w", observation.Ref(), err)
	}
	t.cursor.Sequence = sequence
	return nil
}

// observe says that an object was seen, without its body. It reports false for
// a child whose label names no instance.
func observe(s events.Source, object kube.Object) (observation events.Observation, routed bool) {
	observation = events.Observation{
		Watch: s.Watch, Change: events.Seen,
		Namespace: object.Namespace, Name: object.Name, UID: object.UID, ResourceVersion: object.Version(),
	}
	switch s.Role {
	case events.RoleInstance:
		observation.Instance = observation.Ref().Key()
	case events.RoleChild:
		observation.Instance = events.Key(object.Labels[events.LabelInstance])
		return observation, observation.Instance.Valid()
	case events.RoleReference, events.RoleShared:
	}
	return observation, true
}

// writer is what is kept of a managedFields entry, whose list of fields is often most of an object.
type writer struct {
	Manager     string `json:"manager,omitempty"`
	Operation   string `json:"operation,omitempty"`
	Time        string `json:"time,omitempty"`
	Subresource string `json:"subresource,omitempty"`
}

// publishable gives the same bytes for an object whether it was listed or watched.
func (t *Tracker) publishable(object kube.Object) (json.RawMessage, error) {
	var err error
	if t.source.Role != events.RoleReference && t.source.Group == "" && t.source.Kind == "Secret" {
		if len(t.config.Redactor.Key) == 0 {
			return nil, errors.New("a Secret cannot be published without a redaction key")
		}
		if object, err = t.config.Redactor.Redact(kindOf(t.source), object); err != nil {
			return nil, err
		}
	}
	raw, err := trim(object.Raw, t.source.Role)
	if err != nil {
		return nil, fmt.Errorf("reading %s/%s: %w", t.source.Kind, object.Name, err)
	}
	return raw, nil
}

// trim leaves a child's managed fields whole, since drift is judged by who owns what.
func trim(raw []byte, role events.Role) (json.RawMessage, error) {
	fields, err := kube.Split(raw)
	if err != nil {
		return nil, err
	}
	metadata, err := kube.Split(fields["metadata"])
	if err != nil {
		return nil, err
	}
	if role == events.RoleReference {
		delete(metadata, "annotations")
		delete(metadata, "managedFields")
		fields = kube.Members{"apiVersion": fields["apiVersion"], "kind": fields["kind"]}
	}
	if managed, ok := metadata["managedFields"]; ok && role != events.RoleChild {
		var writers []writer
		if err := kube.Unmarshal(managed, &writers); err != nil {
			return nil, err
		}
		if metadata["managedFields"], err = kube.Marshal(writers); err != nil {
			return nil, err
		}
	}
	fields["metadata"] = metadata.Join()
	// The log keeps this form, and a comparison hashes what the log has kept.
	return kube.Compact(fields.Join())
}
