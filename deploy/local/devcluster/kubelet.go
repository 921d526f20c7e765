package devcluster

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/portforward"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
)

// podPort is a port in one pod.
type podPort struct{ namespace, pod, port string }

// Expose has a port-forward to a pod's port lead to an address on this machine, until remove is called.
// The API server forwards only to a pod that is on the Node: see [Options.BindPods].
func (s *StandIn) Expose(namespace, pod string, port int, address string) (remove func()) {
	key := podPort{namespace, pod, strconv.Itoa(port)}
	s.exposed.Store(key, address)
	return func() { s.exposed.CompareAndDelete(key, address) }
}

// serveKubelet answers what the API server asks of a node, on loopback, until stop is called. The context bounds the start alone.
func (n *node) serveKubelet(ctx context.Context) (stop func(), err error) {
	// The API server does not check a kubelet's certificate unless it is told to.
	own, err := newIdentity()
	if err != nil {
		return nil, err
	}
	certificate, err := tls.X509KeyPair(own.Certificate, own.ServingKey)
	if err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(loopback, "0"))
	if err != nil {
		return nil, err
	}
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	status := fmt.Appendf(nil, `{"status":{"addresses":[{"type":"InternalIP","address":%q}],"daemonEndpoints":{"kubeletEndpoint":{"Port":%s}}}}`, loopback, port)
	_, err = n.client.Resource(nodeResource).Patch(ctx, nodeName, types.MergePatchType, status, metav1.PatchOptions{}, "status")
	if err != nil {
		listener.Close()
		return nil, err
	}

	routes := http.NewServeMux()
	routes.HandleFunc("/portForward/{namespace}/{pod}", n.forwardPorts)
	routes.HandleFunc("/exec/{namespace}/{pod}/{container}", n.exec)
	routes.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "no container runs on the stand-in node", http.StatusNotImplemented)
	})
	running, cancel := context.WithCancel(context.WithoutCancel(ctx))
	server := &http.Server{
		Handler: routes, ReadHeaderTimeout: time.Minute, ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
		BaseContext: func(net.Listener) context.Context { return running },
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		_ = server.Serve(tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{certificate}})) // It ends when it is closed.
	})
	return func() {
		cancel()
		_ = server.Close()
		serving.Wait()
	}, nil
}

// forwardPorts serves a tunnel, in which each connection is a stream for errors and then one for data.
func (n *node) forwardPorts(w http.ResponseWriter, r *http.Request) {
	_, err := httpstream.Handshake(r, w, []string{portforward.PortForwardV1Name})
	if err != nil {
		return // It has answered.
	}
	var failureStreams sync.Map
	tunnel := spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(stream httpstream.Stream, replied <-chan struct{}) error {
		id := stream.Headers().Get(corev1.PortForwardRequestIDHeader)
		if stream.Headers().Get(corev1.StreamType) == corev1.StreamTypeError {
			failureStreams.Store(id, stream)
			return nil
		}
		stored, _ := failureStreams.LoadAndDelete(id)
		failures, paired := stored.(httpstream.Stream)
		if !paired {
			return fmt.Errorf("request %q has no stream for errors", id)
		}
		go func() {
			<-replied
			defer failures.Close()
			defer stream.Close()
			to := podPort{r.PathValue("namespace"), r.PathValue("pod"), stream.Headers().Get(corev1.PortHeader)}
			err := n.standIn.relay(r.Context(), to, stream)
			if err != nil {
				fmt.Fprintf(failures, "error forwarding port %s to pod %s: %v", to.port, to.pod, err)
			}
		}()
		return nil
	})
	if tunnel == nil {
		return
	}
	defer func() { _ = tunnel.Close() }()
	select {
	case <-tunnel.CloseChan():
	case <-r.Context().Done():
	}
}

// relay copies both ways until either side ends.
func (s *StandIn) relay(ctx context.Context, to podPort, stream io.ReadWriter) error {
	stored, _ := s.exposed.Load(to)
	address, exposed := stored.(string)
	if !exposed {
		return fmt.Errorf("connection refused: no container runs on node %s", nodeName)
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	go func() {
		defer conn.Close()
		_, _ = io.Copy(conn, stream)
	}()
	_, _ = io.Copy(stream, conn)
	return nil
}
