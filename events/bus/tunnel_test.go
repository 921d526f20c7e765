package bus_test

import (
	"context"
	"net"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/reckon-dev/reckon/events/bus"
)

func TestATunnelFollowsItsServerToAnotherAddressAndPassword(t *testing.T) {
	cert, key := selfSigned(t)
	var current atomic.Pointer[bus.Embedded]
	start := func() {
		current.Store(must(bus.Embed(t.Context(), bus.EmbedOptions{DataDir: t.TempDir(), Listen: "127.0.0.1:0", CertFile: cert, KeyFile: key})))
	}
	start()
	defer func() { current.Load().Close() }()
	connected := make(chan bool, 16)
	conn := must(bus.Connect(t.Context(), bus.Options{
		OnChange: func(isConnected bool) { connected <- isConnected },
		Tunnel: &bus.Tunnel{TLS: true, Open: func(ctx context.Context) (net.Conn, string, error) {
			server := current.Load()
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", must(url.Parse(server.URL())).Host)
			return conn, server.Credentials().Password(bus.Reader), err
		}},
	}))
	defer conn.Close()
	first := conn.ConnectedServerName()

	current.Load().Close()
	if <-connected {
		t.Fatal("the loss of the connection was not told first")
	}
	start()
	if !<-connected || conn.ConnectedServerName() == first {
		t.Errorf("it is %s to %q, and was connected to %q", conn.Status(), conn.ConnectedServerName(), first)
	}
}
