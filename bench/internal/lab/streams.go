package lab

import (
	"context"
	"crypto/rand"
	"errors"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// WithStreams is [Lab.WithReckon] on a new directory, with a connection to the embedded NATS server.
func (l *Lab) WithStreams(ctx context.Context, do func(context.Context, *Reckon, jetstream.JetStream) error) error {
	dir, err := l.NewDir()
	if err != nil {
		return err
	}
	address, err := freeAddress(ctx)
	if err != nil {
		return err
	}
	token := rand.Text()
	storage := []string{"--data-dir", dir, "--nats-listen", address.String(), "--token", token}
	return l.withReckon(ctx, storage, func(ctx context.Context, reckon *Reckon) error {
		conn, err := nats.Connect("nats://"+address.String(), nats.Token(token))
		if err != nil {
			return err
		}
		defer conn.Close()
		streams, err := jetstream.New(conn)
		if err != nil {
			return err
		}
		return do(ctx, reckon, streams)
	})
}

// Stored adds up the subjects, headers and payloads of a stream's messages after one sequence, up to another.
// It also counts those that the stream has already let go of.
func Stored(ctx context.Context, stream jetstream.Stream, after, upTo uint64) (bytes, missing int, err error) {
	for sequence := after + 1; sequence <= upTo; sequence++ {
		message, err := stream.GetMsg(ctx, sequence)
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			missing++
			continue
		}
		if err != nil {
			return 0, 0, err
		}
		// A direct get adds headers that are not stored.
		for _, added := range []string{jetstream.StreamHeader, jetstream.SubjectHeader, jetstream.SequenceHeader, jetstream.TimeStampHeaer} {
			message.Header.Del(added)
		}
		bytes += (&nats.Msg{Subject: message.Subject, Header: message.Header, Data: message.Data}).Size()
	}
	return bytes, missing, nil
}
