package user

import (
	"context"

	"github.com/nats-io/nats.go"

	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/projections/history"
)

func fromNATS(ctx context.Context, conn *nats.Conn) (*history.Reader, error) {
	streams, err := store.Open(ctx, conn, store.Options{ReadOnly: true})
	if err != nil {
		return nil, err
	}
	return history.FromStore(streams), nil
}
