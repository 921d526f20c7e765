package bussecrets

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"

	"github.com/reckon-dev/reckon/events/bus"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
)

// The reader's Secret also says where the server is, so that one right gives a command all that it needs.
const (
	// keyPod is a URL whose host is the name of a pod in the Secret's namespace.
	keyPod    = "pod"
	keyPrefix = "prefix"
)

// ErrNoPod means that the cluster names no pod that runs an embedded server.
var ErrNoPod = errors.New("no pod runs an embedded NATS server")

// Pod is where a cluster runs an embedded server.
type Pod struct {
	Namespace, Name string
	// Prefix is the installation's.
	Prefix string

	port     int
	tls      bool
	password string
}

// podURL is empty for a server outside the cluster.
func (p Publisher) podURL() string {
	address, err := url.Parse(p.Credentials.URL(bus.Reader))
	if err != nil || p.Pod == "" {
		return ""
	}
	return address.Scheme + "://" + net.JoinHostPort(p.Pod, address.Port())
}

// FindPod reads the reader's Secret in a namespace or, if that has none, in any other.
func FindPod(ctx context.Context, cluster kube.Cluster, namespace string) (Pod, error) {
	secrets, err := findSecrets(ctx, cluster, namespace, bus.Reader)
	if err != nil {
		return Pod{}, err
	}
	for _, secret := range secrets {
		data := kube.SecretData(secret)
		address, err := url.Parse(string(data[keyPod]))
		if err != nil {
			continue
		}
		port, err := strconv.Atoi(address.Port())
		if err == nil {
			return Pod{
				Namespace: secret.Namespace, Name: address.Hostname(), Prefix: string(data[keyPrefix]),
				port: port, tls: address.Scheme == "tls", password: passwordIn(secret),
			}, nil
		}
	}
	return Pod{}, ErrNoPod
}

// Tunnel leads to the pod by a port-forward. It reads the Secret again before each later connection, since a restart may change it.
func (p Pod) Tunnel(cluster *kubeclient.Client) *bus.Tunnel {
	used := false
	return &bus.Tunnel{TLS: p.tls, Open: func(ctx context.Context) (net.Conn, string, error) {
		if used {
			present, err := FindPod(ctx, cluster, p.Namespace)
			if err != nil {
				return nil, "", err
			}
			p = present
		}
		used = true
		conn, err := cluster.Forward(ctx, p.Namespace, p.Name, p.port)
		if err != nil {
			return nil, "", fmt.Errorf("port-forward: %w", err)
		}
		return conn, p.password, nil
	}}
}
