package executor

import (
	"context"
	"encoding/json"
	"io"
	"sync"
	"time"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
)

// Order is a command with what an executor needs to carry it out.
type Order struct {
	Instance events.Instance `json:"instance"`
	Command  events.Command  `json:"command"`
	// Live is the redacted object as the world has it, or nil. It may lag.
	Live json.RawMessage `json:"live,omitempty"`
	// Archive is the chart, for a command that may render it.
	Archive *charts.Archive `json:"archive,omitempty"`
	// InDoubt is set for a command that runs at most once, if it may have been started before.
	InDoubt bool `json:"inDoubt,omitempty"`
	// Trace is a W3C traceparent.
	Trace string `json:"trace,omitempty"`
}

// Report is how one try of an order ended.
type Report struct {
	Result events.Result `json:"result"`
	// Object is the redacted object after the command, or as it was read. It is nil if there is none.
	Object json.RawMessage `json:"object,omitempty"`
	// RetryAfter is how long a handler or the API server asked to be left alone.
	RetryAfter time.Duration `json:"retryAfter,omitempty"`
}

// Confirm asks the history whether the command is still pending.
type Confirm func(ctx context.Context) (pending bool, err error)

// Executor carries out commands on one cluster. It is safe for concurrent use if its fields are.
type Executor struct {
	Cluster  kube.Cluster
	Redactor kube.Redactor
	// Caller may be nil, and then no handler is served.
	Caller Caller
	// Sender may be nil, and then no HTTP request is sent.
	Sender Sender
	// Namespace is Reckon's own, whose Secrets a request may use.
	Namespace string
	// Helm may be nil, and then no chart is rendered. Renders are saved in Namespace.
	Helm charts.Helm
	// Execs may be nil, and then no command is run in a pod.
	Execs Execs
	// Random is the source of random Secret values. If it is nil, crypto/rand is.
	Random io.Reader
	// OwnKind reports whether a workflow defines a kind. It may be nil.
	OwnKind func(group, kind string) bool
	// ChildKinds lists the kinds that workflows make. It may be nil.
	ChildKinds func() []kube.Kind
	// OwnsData reports whether an object is an instance whose teardown would destroy data. It may be nil.
	OwnsData func(ref events.Ref, object kube.Metadata) bool

	conditionKinds conditionKinds
	// listedKinds holds the kinds of charts' objects that Reckon has been allowed to list.
	listedKinds sync.Map
}

// Execute tries a command once. It never waits out transient trouble: the
// outcome is then [events.Delayed], and the same command may be tried again.
func (e *Executor) Execute(ctx context.Context, order Order, confirm Confirm) Report {
	effect := effects[order.Command.Verb]
	if effect == nil {
		return failed(events.ReasonInvalid, "this executor does not know the verb %q; upgrade it", order.Command.Verb)
	}
	return effect(e.begin(order, confirm), ctx)
}

// Read gives an object as it is now, redacted. It gives nil if the object or its kind is absent.
func (e *Executor) Read(ctx context.Context, ref events.Ref, version, as string) (json.RawMessage, error) {
	name := kubenames.Of(ref, version)
	object, err := e.Cluster.As(as).Get(ctx, name)
	if kube.Absent(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	object, err = e.Redactor.Redact(name.Kind, object)
	return object.Raw, err
}

// Namespaced reports whether objects of a kind live in namespaces.
func (e *Executor) Namespaced(ctx context.Context, kind kube.Kind) (bool, error) {
	resource, err := e.Cluster.Resolve(ctx, kind)
	return resource.Namespaced, err
}

// Stamped lists the redacted objects of a kind that bear an incarnation's label.
func (e *Executor) Stamped(ctx context.Context, kind kube.Kind, incarnation string) ([]kube.Object, error) {
	list, err := e.Cluster.List(ctx, kube.Query{Kind: kind, LabelSelector: events.LabelIncarnation + "=" + incarnation})
	for i := 0; i < len(list.Items) && err == nil; i++ {
		list.Items[i], err = e.Redactor.Redact(kind, list.Items[i])
	}
	return list.Items, err
}
