package clustertest

import (
	"bytes"
	"context"
	"encoding/pem"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"
)

// A Proxy passes requests on to the API server, except as its rules say. The
// newest rule that matches a request decides.
type Proxy struct {
	upstream  *rest.Config
	transport http.RoundTripper
	server    *httptest.Server
	// upgrades speaks HTTP/1.1, since only that can be upgraded, as for a command in a pod.
	upgrades http.RoundTripper
	life     context.Context // ends with the proxy

	mu       sync.Mutex
	rules    []*Rule
	requests []*Request
	watches  map[*exchange]bool
}

// An exchange is one request on its way through the proxy.
type exchange struct {
	request *Request
	in      *http.Request
	out     http.ResponseWriter
	silent  atomic.Bool
	end     context.CancelFunc // ends the answer to a watch
}

// Proxy starts a proxy in front of the API server, which ends with the test.
func (c *Cluster) Proxy(t testing.TB) *Proxy {
	t.Helper()
	// Clients bring their own credentials, so a service account can use it too.
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(c.Config()))
	if err != nil {
		t.Fatal(err)
	}
	plain := rest.AnonymousClientConfig(c.Config())
	plain.NextProtos = []string{"http/1.1"}
	upgrades, err := rest.TransportFor(plain)
	if err != nil {
		t.Fatal(err)
	}
	life, end := context.WithCancel(context.Background())
	p := &Proxy{upstream: c.Config(), transport: transport, upgrades: upgrades, life: life, watches: map[*exchange]bool{}}
	p.server = httptest.NewUnstartedServer(http.HandlerFunc(p.serve))
	p.server.EnableHTTP2 = true
	p.server.Config.ErrorLog = log.New(io.Discard, "", 0)
	p.server.StartTLS()
	t.Cleanup(func() {
		end()
		_ = p.server.Config.Close() // Close alone would wait for open watches
		p.server.Close()
	})
	return p
}

// Config returns a new configuration for an administrator's client of the proxy.
func (p *Proxy) Config() *rest.Config {
	config := rest.CopyConfig(p.upstream)
	config.Host = p.server.URL
	config.CAData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.server.Certificate().Raw})
	return config
}

// Requests returns the matching requests since the last Reset, in order of arrival.
func (p *Proxy) Requests(match Match) []Request {
	p.mu.Lock()
	defer p.mu.Unlock()
	var found []Request
	for _, request := range p.requests {
		if match.matches(*request) {
			found = append(found, *request)
		}
	}
	return found
}

// Count is the number of matching requests since the last Reset.
func (p *Proxy) Count(match Match) int { return len(p.Requests(match)) }

// Reset forgets the requests so far. Rules stay.
func (p *Proxy) Reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests = nil
}

// CutConnections breaks every client's connection. They may connect again.
func (p *Proxy) CutConnections() { p.server.CloseClientConnections() }

// EndWatches ends the matching open watches as the server does at a timeout,
// and returns how many there were.
func (p *Proxy) EndWatches(match Match) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	ended := 0
	for x := range p.watches {
		if match.matches(*x.request) {
			x.silent.Store(false)
			x.end()
			ended++
		}
	}
	return ended
}

func (p *Proxy) serve(out http.ResponseWriter, in *http.Request) {
	body, err := io.ReadAll(in.Body)
	if err != nil {
		abort()
	}
	ctx, end := context.WithCancel(in.Context())
	defer end()
	defer context.AfterFunc(p.life, end)()
	x := &exchange{request: new(describe(in, body)), in: in.WithContext(ctx), out: out, end: end}
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.watches, x)
	}()
	if rule := p.admit(x); rule != nil {
		rule.act(x)
	} else {
		p.pass(x)
	}
}

// admit records a request and finds the rule that takes it, if any.
func (p *Proxy) admit(x *exchange) *Rule {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests = append(p.requests, x.request)
	if x.request.Verb == "watch" {
		p.watches[x] = true
	}
	for _, rule := range p.rules {
		if rule.take(x) {
			return rule
		}
	}
	return nil
}

func (p *Proxy) pass(x *exchange) {
	x.relay(p.send(x.in.Context(), x)) //nolint:bodyclose // relay closes it
}

// send returns the API server's answer, or nil if there is none.
func (p *Proxy) send(ctx context.Context, x *exchange) *http.Response {
	request, err := http.NewRequestWithContext(ctx, x.in.Method, p.upstream.Host+x.in.URL.RequestURI(), bytes.NewReader(x.request.Body))
	if err != nil {
		return nil
	}
	request.Header = x.in.Header.Clone()
	transport := p.transport
	if request.Header.Get("Upgrade") != "" {
		transport = p.upgrades
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	x.request.Status = response.StatusCode
	return response
}

// relay streams an answer to the client, unless the exchange falls silent.
func (x *exchange) relay(response *http.Response) {
	if response == nil {
		abort()
		return
	}
	defer response.Body.Close()
	if upstream, upgraded := response.Body.(io.ReadWriter); upgraded && response.StatusCode == http.StatusSwitchingProtocols {
		x.tunnel(response.Header, upstream)
		return
	}
	maps.Copy(x.out.Header(), response.Header)
	x.out.WriteHeader(response.StatusCode)
	buffer := make([]byte, 32<<10)
	for {
		_ = http.NewResponseController(x.out).Flush()
		n, err := response.Body.Read(buffer)
		if x.silent.Load() {
			<-x.in.Context().Done()
			return
		}
		_, _ = x.out.Write(buffer[:n])
		if err == io.EOF || x.in.Context().Err() != nil {
			return
		}
		if err != nil {
			abort()
		}
	}
}

// tunnel copies an upgraded connection both ways, until either side or the proxy ends.
func (x *exchange) tunnel(header http.Header, upstream io.ReadWriter) {
	client, buffered, err := http.NewResponseController(x.out).Hijack()
	if err != nil {
		abort()
	}
	defer client.Close()
	_ = (&http.Response{StatusCode: http.StatusSwitchingProtocols, ProtoMajor: 1, ProtoMinor: 1, Header: header}).Write(client)
	go func() {
		defer x.end()
		_, _ = io.Copy(upstream, buffered)
	}()
	go func() {
		defer x.end()
		_, _ = io.Copy(client, upstream)
	}()
	<-x.in.Context().Done()
}

// abort ends the current request with no answer.
func abort() { panic(http.ErrAbortHandler) }
