package bus

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

// tunnelRetry is the pause before a tunnel is opened again. Each try costs an API server several requests.
const tunnelRetry = time.Second

// Tunnel leads the [Reader] to an embedded server that has no address on this machine.
type Tunnel struct {
	// Open is called for each connection. It gives the reader's password as it is then.
	Open func(context.Context) (conn net.Conn, password string, err error)
	// TLS means that the server demands it.
	TLS bool
}

// tunnelDialer is a tunnel as the client library wants it.
type tunnelDialer struct {
	tunnel *Tunnel
	ctx    context.Context

	mu       sync.Mutex
	password string
	// failure is that of the last try, which the library does not always pass on.
	failure error
}

func (d *tunnelDialer) Dial(_, _ string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(d.ctx, 2*connectTimeout)
	defer cancel()
	conn, password, err := d.tunnel.Open(ctx)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.password, d.failure = password, err
	return conn, err
}

func (d *tunnelDialer) login() (user, password string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return string(Reader), d.password
}

// connect tries once. The connection then reconnects for as long as ctx lasts.
func (t *Tunnel) connect(ctx context.Context, settings []nats.Option) (*nats.Conn, error) {
	dialer := &tunnelDialer{tunnel: t, ctx: ctx}
	settings = append(settings, nats.SetCustomDialer(dialer), nats.SkipHostLookup(), nats.ReconnectWait(tunnelRetry),
		nats.UserInfoHandler(dialer.login), nats.CustomInboxPrefix(readerInbox))
	if t.TLS {
		// The tunnel has proved whose pod this is. The certificate is for the names by which others reach it.
		settings = append(settings, nats.Secure(&tls.Config{InsecureSkipVerify: true})) //nolint:gosec // See above.
	}
	conn, err := nats.Connect("nats://tunnel.invalid", settings...)
	if err != nil && dialer.failure != nil {
		return nil, dialer.failure
	}
	return conn, err
}
