package bustest

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
)

// Proxy stands between clients and one server, to lose or hold up traffic.
type Proxy struct {
	listener net.Listener
	muted    atomic.Bool
	// held is locked for writing while traffic is frozen.
	held sync.RWMutex

	mu    sync.Mutex
	conns []net.Conn
}

// Proxy starts a proxy to this server.
func (s *Server) Proxy() *Proxy {
	s.t.Helper()
	listener, err := new(net.ListenConfig).Listen(s.t.Context(), "tcp", "127.0.0.1:0")
	s.check(err)
	p, target := &Proxy{listener: listener}, s.running.Addr().String()
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := new(net.Dialer).DialContext(s.t.Context(), "tcp", target)
			if err != nil {
				_ = client.Close()
				continue
			}
			p.mu.Lock()
			p.conns = append(p.conns, client, server)
			p.mu.Unlock()
			go p.forward(server, client, new(atomic.Bool))
			go p.forward(client, server, &p.muted)
		}
	}()
	s.t.Cleanup(func() {
		_ = listener.Close()
		p.Cut()
	})
	return p
}

// URL is the proxy's address. On a cluster, connect with nats.IgnoreDiscoveredServers to stay behind it.
func (p *Proxy) URL() string { return "nats://" + p.listener.Addr().String() }

// LoseAnswers discards what the server sends, until [Proxy.Cut].
func (p *Proxy) LoseAnswers() { p.muted.Store(true) }

// Freeze holds up traffic both ways, as if the client were paused, until thaw is called.
func (p *Proxy) Freeze() (thaw func()) {
	p.held.Lock()
	return sync.OnceFunc(p.held.Unlock)
}

// Cut breaks the present connections. New ones work.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		_ = conn.Close()
	}
	p.conns = nil
	p.muted.Store(false)
}

func (p *Proxy) forward(to io.WriteCloser, from io.Reader, muted *atomic.Bool) {
	defer func() { _ = to.Close() }()
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		p.held.RLock()
		if err == nil && !muted.Load() {
			_, err = to.Write(buffer[:n])
		}
		p.held.RUnlock()
		if err != nil {
			return
		}
	}
}
