package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers"
	"github.com/reckon-dev/reckon/workers/internal/executor"
)

// ErrNoAgent means that no agent was given the request, so it has had no effect and never will.
var ErrNoAgent = errors.New("no agent answers")

// Link carries a request to one of a target's agents, and that agent's calls of confirm back.
// After any error but [ErrNoAgent], the request may have been carried out, or may yet be.
type Link interface {
	Exchange(ctx context.Context, target string, request Request, confirm executor.Confirm) (Reply, error)
}

// Remote is a worker's executor for one target.
type Remote struct {
	Target string
	Link   Link

	cluster string
}

// In returns an executor that acts only in the cluster with this identity.
func (r Remote) In(cluster string) workers.Executor {
	r.cluster = cluster
	return r
}

// Execute tries a command once.
func (r Remote) Execute(ctx context.Context, order executor.Order, confirm executor.Confirm) executor.Report {
	reply, err := r.Link.Exchange(ctx, r.Target, Request{Format: format, Cluster: order.Command.Cluster, Order: &order}, confirm)
	result := events.Result{Outcome: events.Delayed, Reason: events.ReasonUnreachable}
	switch {
	case err != nil:
		result.Message, result.InDoubt = err.Error(), !errors.Is(err, ErrNoAgent)
	case reply.Failure != nil:
		result.Message = reply.Failure.Message
	case reply.Report.Result.Outcome == "":
		result.Message, result.InDoubt = "the agent reported no outcome", true
	default:
		return reply.Report
	}
	return executor.Report{Result: result}
}

// Read gives an object as it is now, redacted, or nil if it is absent.
func (r Remote) Read(ctx context.Context, ref events.Ref, version, _ string) (json.RawMessage, error) {
	reply, err := r.ask(ctx, Request{Read: &Subject{Ref: ref, Version: version}})
	return reply.Object, err
}

// Judge asks the agent only if the verdict depends on other objects.
func (r Remote) Judge(ctx context.Context, ref events.Ref, object map[string]any, _ string) (events.Verdict, error) {
	if !executor.JudgingReads(ref, object) {
		return new(executor.Executor).Judge(ctx, ref, object, "")
	}
	raw := kube.Encode(object)
	reply, err := r.ask(ctx, Request{Judge: &Subject{Ref: ref, Object: raw}})
	return reply.Verdict, err
}

// Namespaced reports whether objects of a kind live in namespaces there.
func (r Remote) Namespaced(ctx context.Context, kind kube.Kind) (bool, error) {
	reply, err := r.ask(ctx, Request{Resolve: r.about(kind)})
	return reply.Namespaced, err
}

// Stamped lists the redacted objects of a kind that bear an incarnation's label.
func (r Remote) Stamped(ctx context.Context, kind kube.Kind, incarnation string) ([]kube.Object, error) {
	subject := r.about(kind)
	subject.Incarnation = incarnation
	reply, err := r.ask(ctx, Request{List: subject})
	objects := make([]kube.Object, len(reply.Objects))
	for i := 0; i < len(objects) && err == nil; i++ {
		objects[i], err = kube.Parse(reply.Objects[i])
	}
	return objects, err
}

// RenderedKinds lists the kinds in an incarnation's saved renders.
func (r Remote) RenderedKinds(ctx context.Context, incarnation string) ([]kube.Kind, error) {
	reply, err := r.ask(ctx, Request{RendersOf: incarnation})
	return reply.Kinds, err
}

func (r Remote) about(kind kube.Kind) *Subject {
	return &Subject{Ref: events.Ref{Target: r.Target, Group: kind.Group, Kind: kind.Kind}, Version: kind.Version}
}

func (r Remote) ask(ctx context.Context, request Request) (Reply, error) {
	request.Format, request.Cluster = format, r.cluster
	reply, err := r.Link.Exchange(ctx, r.Target, request, func(context.Context) (bool, error) { return false, nil })
	if err == nil && reply.Failure != nil {
		err = reply.Failure.err()
	}
	if err != nil {
		return Reply{}, fmt.Errorf("target %s: %w", r.Target, err)
	}
	return reply, nil
}
