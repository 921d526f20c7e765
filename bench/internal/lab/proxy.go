package lab

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
)

// Proxy is the command in ./proxy, running in front of the API server.
type Proxy struct {
	*Process
	kubeconfig     string
	client, direct dynamic.Interface
}

// BuildProxy compiles it once, and gives its path.
func (l *Lab) BuildProxy(ctx context.Context) (string, error) {
	return l.build(ctx, module+"/bench", "./proxy")
}

// WithProxy runs do, and has the contenders that it starts reach the API server through a proxy that adds a delay.
// The driver, as a user, and the cluster's controllers go on reaching it directly.
func (l *Lab) WithProxy(ctx context.Context, delay time.Duration, do func(context.Context, *Proxy) error) error {
	path, err := l.BuildProxy(ctx)
	if err != nil {
		return err
	}
	address, err := freeAddress(ctx)
	if err != nil {
		return err
	}
	p := &Proxy{kubeconfig: filepath.Join(l.dir, "proxy.kubeconfig"), direct: l.client}
	config := l.driverConfig()
	server := strings.TrimPrefix(config.Host, "https://")
	config.Host = "https://" + address.String()
	if err := devcluster.WriteKubeconfig(p.kubeconfig, config); err != nil {
		return err
	}
	if p.client, err = dynamic.NewForConfig(config); err != nil {
		return err
	}
	if p.Process, err = l.start(path, "-listen", address.String(), "-server", server, "-delay", delay.String()); err != nil {
		return err
	}
	defer p.Stop()
	l.proxy = p
	defer func() { l.proxy = nil }()
	return p.Supervise(ctx, func(ctx context.Context) error {
		err := Until(ctx, "the proxy", func() error {
			_, err := timeRead(ctx, p.client)
			return err
		})
		if err != nil {
			return err
		}
		return do(ctx, p)
	})
}

// kubeconfig is the one for contenders.
func (l *Lab) kubeconfig() string {
	if l.proxy != nil {
		return l.proxy.kubeconfig
	}
	return l.cluster.Kubeconfig()
}

// Cut breaks every connection. Clients may connect again at once.
func (p *Proxy) Cut() error { return p.process.Signal(syscall.SIGUSR1) }

// RequestDelay is how much longer one request takes through the proxy than it does directly.
func (p *Proxy) RequestDelay(ctx context.Context) (time.Duration, error) {
	direct, directErr := timeRead(ctx, p.direct)
	delayed, delayedErr := timeRead(ctx, p.client)
	return delayed - direct, errors.Join(directErr, delayedErr)
}

func timeRead(ctx context.Context, client dynamic.Interface) (time.Duration, error) {
	began := time.Now()
	_, err := client.Resource(namespaces).Get(ctx, Unaudited, metav1.GetOptions{ResourceVersion: "0"})
	return time.Since(began), err
}

// EventDelay is how much later one watch event comes through the proxy than it does directly.
func (p *Proxy) EventDelay(ctx context.Context) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	touch := func() (version string, err error) {
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{"touched":"%d"}}}`, time.Now().UnixNano())
		object, err := p.direct.Resource(namespaces).Patch(ctx, Unaudited, types.MergePatchType, patch, metav1.PatchOptions{})
		if err != nil {
			return "", err
		}
		return object.GetResourceVersion(), nil
	}
	version, err := touch()
	if err != nil {
		return 0, err
	}
	var arrivals []chan time.Time
	for _, client := range []dynamic.Interface{p.direct, p.client} {
		watcher, err := client.Resource(namespaces).Watch(ctx, metav1.ListOptions{ResourceVersion: version})
		if err != nil {
			return 0, err
		}
		arrival := make(chan time.Time, 1)
		arrivals = append(arrivals, arrival)
		go func() {
			defer watcher.Stop()
			defer close(arrival)
			if change := <-watcher.ResultChan(); change.Type == watch.Modified {
				arrival <- time.Now()
			}
		}()
	}
	if _, err := touch(); err != nil {
		return 0, err
	}
	direct, delayed := <-arrivals[0], <-arrivals[1]
	if direct.IsZero() || delayed.IsZero() {
		return 0, errors.New("a watch of namespaces ended before its event")
	}
	return delayed.Sub(direct), nil
}
