package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reckon-dev/reckon/workers/server"
)

const podNamespaceFile = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"

// daemonFlags are those that serve and agent have in common.
type daemonFlags struct {
	kube      *kubeFlags
	nats      *natsFlags
	log       *logFlags
	listen    string
	profiling bool
	namespace string
}

func addDaemonFlags(cmd *cobra.Command) *daemonFlags {
	d := &daemonFlags{kube: addKubeFlags(cmd), nats: addNATSFlags(cmd), log: addLogFlags(cmd)}
	flags := cmd.Flags()
	flags.StringVar(&d.listen, "listen", "", "`HOST:PORT` for /healthz, /readyz and /metrics")
	flags.BoolVar(&d.profiling, "profiling", false, "also serve Go's profiles under /debug/pprof/ at --listen")
	flags.StringVar(&d.namespace, "system-namespace", "", "`name` of Reckon's own namespace: by default the pod's, else "+server.DefaultNamespace)
	fromEnvironment(cmd, "system-namespace", "RECKON_SYSTEM_NAMESPACE")
	return d
}

// process checks the flags and fills in what follows from them, contacting nothing.
func (d *daemonFlags) process(cmd *cobra.Command) (*server.Process, error) {
	if d.namespace == "" && d.kube.kubeconfig == "" && os.Getenv("KUBECONFIG") == "" {
		pod, _ := os.ReadFile(podNamespaceFile)
		d.namespace = strings.TrimSpace(string(pod))
	}
	d.namespace = cmp.Or(d.namespace, server.DefaultNamespace)
	switch {
	case d.profiling && d.listen == "":
		return nil, errors.New("--profiling needs --listen HOST:PORT")
	case len(validation.IsDNS1123Label(d.namespace)) > 0:
		return nil, fmt.Errorf("--system-namespace is %q; use up to 63 lower-case letters, digits and hyphens", d.namespace)
	}
	logger, err := d.log.logger(cmd)
	if err != nil {
		return nil, err
	}
	cluster, err := d.kube.config()
	if err != nil {
		return nil, err
	}
	return &server.Process{
		Cluster: cluster, NATS: d.nats.bus, Store: d.nats.store, Namespace: d.namespace,
		Version: currentBuild().Version, Logger: logger, Listen: d.listen, Profiling: d.profiling,
	}, nil
}
