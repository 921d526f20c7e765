package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/projections/diagnose"
	"github.com/reckon-dev/reckon/workers/internal/executor"
)

// Request is one thing that a hub asks of an agent. Exactly one of its pointers is set.
type Request struct {
	Format int `json:"format"`
	// Cluster is the identity that the agent's cluster must have, if one is known.
	Cluster string `json:"cluster,omitempty"`

	Order    *executor.Order `json:"order,omitempty"`
	Read     *Subject        `json:"read,omitempty"`
	Judge    *Subject        `json:"judge,omitempty"`
	List     *Subject        `json:"list,omitempty"`
	Resolve  *Subject        `json:"resolve,omitempty"`
	Diagnose *Subject        `json:"diagnose,omitempty"`
	// RendersOf is an incarnation, and asks for the kinds in its saved renders.
	RendersOf string `json:"rendersOf,omitempty"`
}

// Subject is the object or kind that a question is about.
type Subject struct {
	events.Ref
	Version     string          `json:"version,omitempty"`
	Object      json.RawMessage `json:"object,omitempty"`
	Incarnation string          `json:"incarnation,omitempty"`
}

func (s *Subject) kind() kube.Kind {
	return kube.Kind{Group: s.Group, Version: s.Version, Kind: s.Kind}
}

// Reply holds the field that answers the request, or a failure, which means that nothing was changed.
type Reply struct {
	Report     executor.Report     `json:"report,omitzero"`
	Object     json.RawMessage     `json:"object,omitempty"`
	Objects    []json.RawMessage   `json:"objects,omitempty"`
	Verdict    events.Verdict      `json:"verdict,omitzero"`
	Namespaced bool                `json:"namespaced,omitempty"`
	Causes     []projections.Cause `json:"causes,omitempty"`
	Kinds      []kube.Kind         `json:"kinds,omitempty"`
	Failure    *Failure            `json:"failure,omitempty"`
}

// Failure is an error, with the distinctions that a worker draws.
type Failure struct {
	Message   string `json:"message"`
	NoKind    bool   `json:"noKind,omitempty"`
	Forbidden bool   `json:"forbidden,omitempty"`
}

func (f *Failure) err() error {
	switch {
	case f.NoKind:
		return kube.ErrNoKind
	case f.Forbidden:
		return &apierrors.StatusError{ErrStatus: metav1.Status{Reason: metav1.StatusReasonForbidden, Message: f.Message}}
	}
	return errors.New(f.Message)
}

// Responder carries out requests in one cluster.
type Responder struct {
	// Cluster is that cluster's identity.
	Cluster  string
	Executor *executor.Executor
	// Trying may be nil.
	Trying Trying
}

// Trying is called before each try of a command. It gives the try's context, and what takes its result.
type Trying func(ctx context.Context, order executor.Order) (context.Context, func(events.Result))

// Respond answers one request. Confirm asks the hub, since an agent cannot read a history.
func (r Responder) Respond(ctx context.Context, request Request, confirm executor.Confirm) Reply {
	reply, err := r.respond(ctx, request, confirm)
	if err != nil {
		return Reply{Failure: &Failure{Message: err.Error(), NoKind: errors.Is(err, kube.ErrNoKind), Forbidden: apierrors.IsForbidden(err)}}
	}
	return reply
}

func (r Responder) respond(ctx context.Context, request Request, confirm executor.Confirm) (reply Reply, err error) {
	switch {
	case request.Format > format:
		err = fmt.Errorf("the agent knows format %d and was sent %d; upgrade it", format, request.Format)
	case cmp.Or(request.Cluster, r.Cluster) != r.Cluster:
		err = fmt.Errorf("the agent is in cluster %s, not %s; point it at that cluster, or abandon the target", r.Cluster, request.Cluster)
	case request.Order != nil:
		tried := func(events.Result) {}
		if r.Trying != nil {
			ctx, tried = r.Trying(ctx, *request.Order)
		}
		reply.Report = r.Executor.Execute(ctx, *request.Order, confirm)
		tried(reply.Report.Result)
	case request.Read != nil:
		reply.Object, err = r.Executor.Read(ctx, request.Read.Ref, request.Read.Version, "")
	case request.Judge != nil:
		var fields map[string]any
		if fields, err = (kube.Object{Raw: request.Judge.Object}).Fields(); err == nil {
			reply.Verdict, err = r.Executor.Judge(ctx, request.Judge.Ref, fields, "")
		}
	case request.Resolve != nil:
		reply.Namespaced, err = r.Executor.Namespaced(ctx, request.Resolve.kind())
	case request.Diagnose != nil:
		reply.Causes, err = diagnose.Child(ctx, r.Executor.Cluster, request.Diagnose.Ref)
	case request.RendersOf != "":
		reply.Kinds, err = r.Executor.RenderedKinds(ctx, request.RendersOf)
	case request.List != nil:
		var objects []kube.Object
		objects, err = r.Executor.Stamped(ctx, request.List.kind(), request.List.Incarnation)
		for _, object := range objects {
			reply.Objects = append(reply.Objects, object.Raw)
		}
	default:
		err = errors.New("the agent does not know this request; upgrade it")
	}
	return reply, err
}
