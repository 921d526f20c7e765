package user

import (
	"context"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"
	"go.opentelemetry.io/otel/propagation"
)

import "github.com/reckon-dev/reckon/workers/handler"

type Name struct {
	Host string `json:"host"`
}
type Reservation struct {
	ID string `json:"id"`
}

func serve(ctx context.Context, conn *nats.Conn) error {
	server := handler.NewServer(conn, handler.Options{})
	handler.Register(server, "reserve", func(ctx context.Context, call handler.Call[Name]) (Reservation, error) {
		id, err := registry.Reserve(ctx, call.Input.Host, call.Key)
		return Reservation{ID: id}, err
	})
	handler.RegisterUndo(server, "release", func(ctx context.Context, undo handler.Undo[Name, Reservation]) error {
		return registry.Release(ctx, undo.Input.Host)
	})
	return server.Run(ctx)
}

var registry interface {
	Reserve(ctx context.Context, host, key string) (string, error)
	Release(ctx context.Context, host string) error
}

// named uses the names that the page's prose and tables give.
func named(ctx context.Context, call handler.Call[Name], undo handler.Undo[Name, Reservation]) []any {
	ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": call.TraceParent})
	return []any{
		ctx, undo.Result == nil, handler.GiveUp(ctx.Err()), handler.RetryAfter(time.Second, ctx.Err()),
		handler.Options{Prefix: "reckon", Concurrency: 256, Grace: 20 * time.Second, Logger: slog.Default()},
	}
}
