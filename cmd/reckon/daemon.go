package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/reckon-dev/reckon/workers/server"
	"github.com/reckon-dev/reckon/workers/telemetry"
)

const podNamespaceFile = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"

// daemon is what serve and agent have in common: each runs in one cluster until it is told to stop.
type daemon struct {
	kube      *kubeFlags
	nats      *natsFlags
	log       *logFlags
	listen    string
	profiling bool
	namespace string

	// The rest is set before the command's own work begins.
	version   string
	logger    *slog.Logger
	cluster   *rest.Config
	endpoints *telemetry.Endpoints
	tracing   *telemetry.Tracing
}

func addDaemonFlags(cmd *cobra.Command) *daemon {
	d := &daemon{kube: addKubeFlags(cmd), nats: addNATSFlags(cmd), log: addLogFlags(cmd), version: currentBuild().Version}
	flags := cmd.Flags()
	flags.StringVar(&d.listen, "listen", "", "`HOST:PORT` for /healthz, /readyz and /metrics")
	flags.BoolVar(&d.profiling, "profiling", false, "also serve Go's profiles under /debug/pprof/ at --listen")
	flags.StringVar(&d.namespace, "system-namespace", "", "`name` of Reckon's own namespace: by default the pod's, else "+server.DefaultNamespace)
	fromEnvironment(cmd, "system-namespace", "RECKON_SYSTEM_NAMESPACE")
	return d
}

// run serves the probes, the metrics and the traces for as long as work lasts. A signal is a clean end.
func (d *daemon) run(cmd *cobra.Command, metrics prometheus.Gatherer, work func(context.Context) error) (err error) {
	ctx := cmd.Context()
	if err := d.complete(cmd); err != nil {
		return err
	}
	if d.endpoints, err = telemetry.Listen(ctx, d.listen, metrics); err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	defer d.endpoints.Close()
	if d.profiling {
		d.endpoints.AllowProfiling()
	}
	d.tracing = telemetry.StartTracing(ctx, d.version, d.logger)
	defer d.tracing.Stop(ctx)

	d.logger.InfoContext(ctx, "starting", "version", d.version, "cluster", d.cluster.Host, "listen", d.endpoints.Address())
	if err := work(ctx); ctx.Err() == nil {
		return err
	}
	d.logger.InfoContext(ctx, "stopped")
	return nil
}

// complete checks the flags and fills in what follows from them, contacting nothing.
func (d *daemon) complete(cmd *cobra.Command) error {
	if d.namespace == "" && d.kube.kubeconfig == "" && os.Getenv("KUBECONFIG") == "" {
		pod, _ := os.ReadFile(podNamespaceFile)
		d.namespace = strings.TrimSpace(string(pod))
	}
	d.namespace = cmp.Or(d.namespace, server.DefaultNamespace)
	switch {
	case d.profiling && d.listen == "":
		return errors.New("--profiling needs --listen HOST:PORT")
	case len(validation.IsDNS1123Label(d.namespace)) > 0:
		return fmt.Errorf("--system-namespace is %q; use up to 63 lower-case letters, digits and hyphens", d.namespace)
	}
	logger, err := d.log.logger(cmd)
	if err != nil {
		return err
	}
	d.logger = telemetry.WithTraceIDs(logger)
	d.cluster, err = d.kube.config()
	return err
}
