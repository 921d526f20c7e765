package kubeclient

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
)

const (
	// longestNodeFailure bounds what is read of a node's reason for ending a port-forward, and nodeFailurePatience the wait for it.
	longestNodeFailure  = 4 << 10
	nodeFailurePatience = time.Second
)

// Forward connects to a port on a pod's loopback address, through the API server. It opens no local port.
// The context bounds the opening alone. If nothing listens in the pod, it is the first read or write that says so.
func (c *Client) Forward(ctx context.Context, namespace, pod string, port int) (net.Conn, error) {
	if !isSegment(namespace) || !isSegment(pod) {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("%q in namespace %q cannot be the name of a pod", pod, namespace))
	}
	address, err := url.Parse(c.server + "/api/v1/namespaces/" + url.PathEscape(namespace) + "/pods/" + url.PathEscape(pod) + "/portforward")
	if err != nil {
		return nil, err
	}
	return dialWithin(ctx, c.timeout, address, func(ctx context.Context) (net.Conn, error) { return c.forward(ctx, address, port) })
}

// dialWithin gives up when the time is over or the context ends, which the upgrade of a connection does not heed by itself.
func dialWithin[Conn io.Closer](ctx context.Context, timeout time.Duration, address *url.URL, dial func(context.Context) (Conn, error)) (Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	type outcome struct {
		conn Conn
		err  error
	}
	opened := make(chan outcome)
	go func() {
		conn, err := dial(ctx)
		select {
		case opened <- outcome{conn, err}:
		case <-ctx.Done():
			if err == nil {
				conn.Close()
			}
		}
	}()
	select {
	case result := <-opened:
		return result.conn, result.err
	case <-ctx.Done():
		var none Conn
		return none, fmt.Errorf("no answer from the API server at %s: %w", address.Host, ctx.Err())
	}
}

func (c *Client) forward(ctx context.Context, address *url.URL, port int) (net.Conn, error) {
	tunnel, err := c.openTunnel(ctx, address)
	if err != nil {
		return nil, err
	}
	openStream := func(kind string) (httpstream.Stream, error) {
		headers := http.Header{}
		headers.Set(corev1.StreamType, kind)
		headers.Set(corev1.PortHeader, strconv.Itoa(port))
		headers.Set(corev1.PortForwardRequestIDHeader, "0")
		return tunnel.CreateStream(headers)
	}
	var data httpstream.Stream
	failures, err := openStream(corev1.StreamTypeError)
	if err == nil {
		failures.Close() // It is only read.
		data, err = openStream(corev1.StreamTypeData)
	}
	if err != nil {
		_ = tunnel.Close()
		return nil, fmt.Errorf("opening a stream to port %d: %w", port, err)
	}
	return newForwarded(tunnel, data, failures), nil
}

// openTunnel tries a WebSocket, which proxies pass on, and then SPDY, which every API server takes.
func (c *Client) openTunnel(ctx context.Context, address *url.URL) (httpstream.Connection, error) {
	config := c.impersonating()
	dialer, err := portforward.NewSPDYOverWebsocketDialerForStreaming(address, config)
	if err != nil {
		return nil, err
	}
	tunnel, _, err := dialer.Dial(portforward.PortForwardProtocolV1Name)
	if httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err) {
		return openSPDYTunnel(ctx, config, address, portforward.PortForwardProtocolV1Name)
	}
	if err != nil {
		return nil, fmt.Errorf("no answer from the API server at %s: %w", address.Host, err)
	}
	return tunnel, nil
}

func (c *Client) impersonating() *rest.Config {
	config := rest.CopyConfig(c.config)
	if c.user != "" {
		config.Impersonate = rest.ImpersonationConfig{UserName: c.user}
	}
	return config
}

// openSPDYTunnel makes the request itself, since client-go's dialer turns a refusal into mere text.
func openSPDYTunnel(ctx context.Context, config *rest.Config, address *url.URL, protocol string) (httpstream.Connection, error) {
	security, err := rest.TLSConfigFor(config)
	if err != nil {
		return nil, err
	}
	settings := spdy.RoundTripperConfig{TLS: security, Proxier: http.ProxyFromEnvironment, PingPeriod: portforward.PingPeriod}
	if config.Proxy != nil {
		settings.Proxier = config.Proxy
	}
	upgrader, err := spdy.NewRoundTripperWithConfig(settings)
	if err != nil {
		return nil, err
	}
	transport, err := rest.HTTPWrappersForConfig(config, upgrader)
	if err != nil {
		return nil, err
	}
	sent, err := http.NewRequestWithContext(ctx, http.MethodPost, address.String(), nil)
	if err != nil {
		return nil, err
	}
	sent.Header.Set(httpstream.HeaderProtocolVersion, protocol)
	answer, err := transport.RoundTrip(sent)
	if err != nil {
		return nil, fmt.Errorf("no answer from the API server at %s: %w", address.Host, err)
	}
	defer answer.Body.Close()
	if answer.StatusCode != http.StatusSwitchingProtocols {
		return nil, refusal(http.MethodPost, answer)
	}
	return upgrader.NewConnection(answer)
}

// forwarded is one end of a pipe, which has the deadlines that a tunnel's streams lack.
type forwarded struct {
	net.Conn
	// failure is set before the pipe's other end is closed.
	failure atomic.Pointer[error]
}

func newForwarded(tunnel httpstream.Connection, data, failures httpstream.Stream) *forwarded {
	near, far := net.Pipe()
	conn := &forwarded{Conn: near}
	told := make(chan []byte, 1)
	go func() {
		text, _ := io.ReadAll(io.LimitReader(failures, longestNodeFailure))
		told <- text
	}()
	go func() {
		defer func() { _ = tunnel.Close() }()
		_, err := io.Copy(data, far)
		if err != nil {
			_, _ = io.Copy(io.Discard, far) // The reader learns why, and a writer must not block meanwhile.
		}
	}()
	go func() {
		defer far.Close()
		_, _ = io.Copy(far, data)
		select {
		case text := <-told:
			if len(text) > 0 {
				conn.failure.Store(new(errors.New(string(text))))
			}
		case <-time.After(nodeFailurePatience):
		}
	}()
	return conn
}

func (f *forwarded) Read(p []byte) (int, error) {
	n, err := f.Conn.Read(p)
	return n, f.explain(err)
}

func (f *forwarded) Write(p []byte) (int, error) {
	n, err := f.Conn.Write(p)
	return n, f.explain(err)
}

// explain gives the node's reason for the end of the connection, if it gave one.
func (f *forwarded) explain(err error) error {
	if failure := f.failure.Load(); failure != nil && (errors.Is(err, io.EOF) || errors.Is(err, io.ErrClosedPipe)) {
		return *failure
	}
	return err
}
