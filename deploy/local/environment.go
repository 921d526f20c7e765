package local

import (
	"context"
	"io"
	"log/slog"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/events/bus"
	"github.com/reckon-dev/reckon/internal/helm"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/server"
)

// Options say where an environment lives.
type Options struct {
	// Dir keeps the cluster and the histories from one start to the next. If it is empty, nothing is kept.
	Dir string
	// NATSListen lists addresses, of which the first that is free is used.
	NATSListen []string
	// Progress hears about a fetch of the control plane.
	Progress io.Writer
	Logger   *slog.Logger
	// Version is the one that the agents report.
	Version string
}

// Environment is a control plane and a NATS server. No engine runs until [Environment.Serve].
type Environment struct {
	Cluster *devcluster.Cluster
	NATS    *bus.Embedded

	options Options
	// operated are the custom kinds for whose operators it stands in.
	operated []kube.Kind
}

// Start returns when both can be used.
func Start(ctx context.Context, options Options) (*Environment, error) {
	cluster, err := devcluster.Start(ctx, devcluster.Options{Dir: options.Dir, NoSync: options.Dir == "", BindPods: true, Progress: options.Progress})
	if err != nil {
		return nil, err
	}
	env := &Environment{Cluster: cluster, options: options}
	for _, address := range options.NATSListen {
		embed := bus.EmbedOptions{DataDir: filepath.Join(cluster.Dir(), "nats"), Listen: address, Logger: options.Logger}
		if env.NATS, err = bus.Embed(ctx, embed); err == nil {
			return env, nil
		}
	}
	cluster.Stop()
	return nil, err
}

// Stop ends everything.
func (e *Environment) Stop() {
	e.NATS.Close()
	e.Cluster.Stop()
}

// Serve runs the engine in this process until ctx ends, and calls ready once it is at work.
func (e *Environment) Serve(ctx context.Context, config server.Config, ready func()) error {
	config.Cluster, config.NATS, config.DataDir = e.Cluster.Config(), e.NATS.Conn(), filepath.Join(e.Cluster.Dir(), "nats")
	config.Credentials = e.NATS.Credentials()
	config.StandIn = func(pod *corev1.Pod) string { return pod.Annotations[devcluster.MessageAnnotation] }
	charts := helm.New()
	defer charts.Close()
	charts.ReadsFolders = true
	config.Helm = charts
	server, err := server.New(config)
	if err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- server.Run(ctx) }()
	for ticks := time.Tick(50 * time.Millisecond); server.Ready(ctx) != nil; {
		select {
		case err := <-ended:
			return err
		case <-ticks:
		}
	}
	ready()
	return <-ended
}
