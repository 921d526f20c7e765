package network

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/reckon-dev/reckon/engine/workflow/address"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
	"github.com/reckon-dev/reckon/workers/internal/executor"
)

const (
	connectTimeout = 5 * time.Second
	maxHeaderBytes = 32 << 10
)

// Sender is the real [executor.Sender].
type Sender struct {
	Cluster *kubeclient.Client
	// InCluster means that pods can be dialled. Otherwise they are reached through the API server.
	InCluster bool
	// StandIn is set where pods run no container. It gives the body that one answers with, or nothing.
	StandIn func(*corev1.Pod) string
	Dial    func(ctx context.Context, network, address string) (net.Conn, error)
	// Proxy is for hosts outside the cluster, and may be nil.
	Proxy func(*http.Request) (*url.URL, error)
}

// New gives the sender for a process that reaches its cluster by a configuration.
func New(cluster *kubeclient.Client, config *rest.Config) *Sender {
	own := "https://" + net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT"))
	return &Sender{Cluster: cluster, InCluster: config.Host == own, Dial: (&net.Dialer{Timeout: connectTimeout}).DialContext, Proxy: http.ProxyFromEnvironment}
}

// Send implements [executor.Sender]. It keeps no connection, so no request can travel on one that was opened for another instance.
func (s *Sender) Send(request *http.Request, service *address.Service, order executor.Order) (executor.Reply, error) {
	transport := &http.Transport{DialContext: s.Dial, DisableKeepAlives: true, TLSHandshakeTimeout: connectTimeout, MaxResponseHeaderBytes: maxHeaderBytes}
	switch {
	case service == nil:
		transport.Proxy = s.Proxy
	case s.InCluster && !service.Chosen && service.Namespace != order.Instance.Namespace:
		// The Workflow's author has named it, and the instance has no say in where it leads.
	default:
		cluster, _ := s.Cluster.As(order.Command.As).(*kubeclient.Client)
		to, err := backendOf(request.Context(), cluster, *service, address.Port(request.URL), order.Instance)
		if err != nil {
			return executor.Reply{}, err
		}
		if s.StandIn != nil {
			return standInReply(request, s.StandIn(to.pod)), nil
		}
		transport.DialContext = func(ctx context.Context, network, _ string) (net.Conn, error) {
			if s.InCluster {
				return s.Dial(ctx, network, net.JoinHostPort(to.pod.Status.PodIP, strconv.Itoa(to.port)))
			}
			conn, err := cluster.Forward(ctx, to.pod.Namespace, to.pod.Name, to.port)
			return conn, refusal(err, "a port-forward to a pod of "+service.String())
		}
	}
	return roundTrip(transport, request)
}

// roundTrip tells a request that never left from one that may have had its effect.
func roundTrip(transport *http.Transport, request *http.Request) (executor.Reply, error) {
	var connected atomic.Bool
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}
	response, err := transport.RoundTrip(request.WithContext(httptrace.WithClientTrace(request.Context(), trace))) //nolint:bodyclose // The caller closes it.
	switch {
	case err == nil || errors.As(err, new(*executor.NotSent)):
		return executor.Reply{Response: response}, err
	case strings.Contains(err.Error(), "connection refused"): // a port-forward says so only once it is open
		return executor.Reply{}, notYet(events.ReasonHTTPRetry, "cannot connect: connection refused")
	case connected.Load():
		return executor.Reply{}, err
	}
	return executor.Reply{}, notYet(events.ReasonHTTPRetry, "cannot connect: %s", cause(err))
}

// cause leaves out the addresses that differ from one try to the next.
func cause(err error) string {
	if lookup, ok := errors.AsType[*net.DNSError](err); ok && lookup.IsNotFound {
		return "no such host"
	}
	if failure, ok := errors.AsType[net.Error](err); ok && failure.Timeout() {
		return "no answer came in time"
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err.Error()
}

func standInReply(request *http.Request, body string) executor.Reply {
	reply := executor.Reply{Response: &http.Response{
		StatusCode: http.StatusOK, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(cmp.Or(body, "{}"))), Request: request,
	}}
	if body == "" {
		reply.Assumed = "no container runs, so a stand-in answered"
	}
	return reply
}
