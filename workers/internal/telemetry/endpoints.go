package telemetry

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Subject is what the health endpoints ask about.
type Subject interface {
	// Healthy fails for trouble that only a restart would mend.
	Healthy(ctx context.Context) error
	// Ready fails while no work can be done.
	Ready(ctx context.Context) error
}

// Endpoints serve /healthz, /readyz and /metrics.
type Endpoints struct {
	server  http.Server
	mux     http.ServeMux
	address string
	subject atomic.Pointer[Subject]
}

// Listen serves on HOST:PORT until [Endpoints.Close], or nowhere if address is empty.
// Until [Endpoints.Watch] the process is healthy and not ready, since it is waiting for NATS.
func Listen(ctx context.Context, address string, metrics prometheus.Gatherer) (*Endpoints, error) {
	e := &Endpoints{}
	e.Watch(Idle("waiting for NATS"))
	if address == "" {
		return e, nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	e.mux.Handle("GET /healthz", e.probe(Subject.Healthy))
	e.mux.Handle("GET /readyz", e.probe(Subject.Ready))
	e.mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	e.address = listener.Addr().String()
	e.server.Handler, e.server.ReadHeaderTimeout, e.server.IdleTimeout = &e.mux, 5*time.Second, 2*time.Minute
	go e.server.Serve(listener) //nolint:errcheck // It returns only at Close.
	return e, nil
}

// AllowProfiling also serves the Go runtime's profiles, but not the command line, which may hold a password.
func (e *Endpoints) AllowProfiling() {
	e.mux.HandleFunc("GET /debug/pprof/", pprof.Index)
	e.mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	e.mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
}

// Address is where the endpoints listen.
func (e *Endpoints) Address() string { return e.address }

// Watch makes the probes ask a subject.
func (e *Endpoints) Watch(subject Subject) { e.subject.Store(&subject) }

// Close stops listening.
func (e *Endpoints) Close() { _ = e.server.Close() }

func (e *Endpoints) probe(check func(Subject, context.Context) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := check(*e.subject.Load(), r.Context()); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	}
}

// Idle is a subject that is healthy and not ready, for this reason.
type Idle string

// Healthy implements [Subject].
func (Idle) Healthy(context.Context) error { return nil }

// Ready implements [Subject].
func (i Idle) Ready(context.Context) error { return errors.New(string(i)) }
