package server

import (
	"context"
	"net/http"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/workers"
	"github.com/reckon-dev/reckon/workers/internal/clusterlease"
	"github.com/reckon-dev/reckon/workers/internal/executor"
)

// fencedTransport lets no write reach the API server unless the cluster's Lease is held.
type fencedTransport struct {
	next  http.RoundTripper
	lease *clusterlease.Holder
}

func (t fencedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodGet {
		return t.next.RoundTrip(request)
	}
	if err := t.lease.Confirm(request.Context()); err != nil {
		return nil, err
	}
	return t.next.RoundTrip(request)
}

// fencedExecutor does the same for commands, some of which go to handlers and agents instead.
type fencedExecutor struct {
	workers.Executor
	lease *clusterlease.Holder
}

func (e fencedExecutor) Execute(ctx context.Context, order executor.Order, confirm executor.Confirm) executor.Report {
	if err := e.lease.Confirm(ctx); err != nil {
		return executor.Report{Result: events.Result{Outcome: events.Delayed, Reason: events.ReasonUnavailable, Message: err.Error()}}
	}
	return e.Executor.Execute(ctx, order, confirm)
}
