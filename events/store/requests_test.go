package store

import (
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/reckon-dev/reckon/events/bus/bustest"
)

func TestOnlyAWriteThatIsStoredNeedsNoDecoding(t *testing.T) {
	t.Parallel()
	for _, domain := range []string{"", "hub"} {
		conn := bustest.Start(t, func(o *server.Options) { o.JetStreamDomain = domain }).Connect()
		s, err := Open(t.Context(), conn, Options{Domain: domain})
		if err != nil {
			t.Fatal(err)
		}
		// The second is a conflict.
		for _, want := range []uint64{1, 0} {
			reply, err := conn.RequestMsg(&nats.Msg{Subject: s.subject("history.a"), Header: guard(0)}, time.Minute)
			if err != nil {
				t.Fatal(err)
			}
			if got := acknowledged(reply.Data); got != want {
				t.Errorf("%s gives %d, want %d", reply.Data, got, want)
			}
		}
	}
}
