package devcluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/gofrs/flock"
	"k8s.io/client-go/rest"

	"github.com/reckon-dev/reckon/internal/shell"
)

// Options say how to run a control plane. The zero value is a temporary one.
type Options struct {
	// Dir keeps data, credentials and logs from one start to the next. If it is
	// empty they go in a temporary directory that ends with the cluster.
	Dir string
	// NoSync stops etcd from syncing its writes, so a power cut can corrupt it.
	NoSync bool
	// APIServerFlags follow the usual flags, and so override them.
	APIServerFlags []string
	// OmitControllers names controllers that are not run, such as "deployment".
	OmitControllers []string
	// AuditPolicy turns on the audit log. It is the text of a policy.
	AuditPolicy string
	// NoStandIn leaves pods and volume claims pending.
	NoStandIn bool
	// BindPods assigns every pod to the Node, as Services need for their endpoints. It costs three writes a pod.
	BindPods bool
	// Progress hears about a fetch of the programs. It may be nil.
	Progress io.Writer
}

// A Cluster is a running control plane. Its methods are safe for concurrent use.
type Cluster struct {
	options  Options
	bin      string
	dir      string
	identity identity
	standIn  *StandIn

	mu                           sync.Mutex
	etcd, apiServer, controllers *Process
	stopStandIn                  func()
	release                      func() // gives up dir; nil once stopped
}

var errStopped = errors.New("the local cluster has been stopped")

// Start fetches the programs if need be, starts them, and returns when the
// cluster can take pods. The context bounds the start alone.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	bin, err := Fetch(ctx, options.Progress)
	if err != nil {
		return nil, err
	}
	c := &Cluster{options: options, bin: bin, standIn: &StandIn{bindAll: options.BindPods}}
	if err := c.claimDir(); err != nil {
		return nil, err
	}
	if err := c.start(ctx); err != nil {
		c.Stop()
		return nil, fmt.Errorf("start the local cluster: %w", err)
	}
	return c, nil
}

func (c *Cluster) claimDir() (err error) {
	if c.options.Dir == "" {
		c.dir, c.release, err = temporaryDir()
		return err
	}
	if c.dir, err = filepath.Abs(c.options.Dir); err != nil {
		return err
	}
	if err := os.MkdirAll(c.dir, 0o700); err != nil {
		return err
	}
	lock := flock.New(c.path("cluster.lock"))
	locked, err := lock.TryLock()
	if err != nil {
		return fmt.Errorf("lock %s: %w", c.dir, err)
	}
	if !locked {
		return fmt.Errorf("another local cluster is running in %s; stop it or choose another directory", c.dir)
	}
	c.release = func() { _ = lock.Close() }
	return nil
}

func (c *Cluster) start(ctx context.Context) (err error) {
	if c.identity, err = loadIdentity(c.path("identity.json")); err != nil {
		return err
	}
	if err := c.writeFiles(); err != nil {
		return err
	}
	if err := c.startEtcd(ctx); err != nil {
		return err
	}
	if err := c.startAPIServerOnFreePort(ctx); err != nil {
		return err
	}
	if err := errors.Join(
		c.identity.save(c.path("identity.json")),
		WriteKubeconfig(c.Kubeconfig(), c.Config()),
		WriteKubeconfig(c.path("controllers.kubeconfig"), c.identity.config(ControllersUser)),
	); err != nil {
		return err
	}
	return c.startClients(ctx)
}

func (c *Cluster) writeFiles() error {
	wrapper := fmt.Sprintf("#!/bin/sh\nKUBECONFIG=%s KUBECACHEDIR=%s exec %s \"$@\"\n",
		shell.Quote(c.Kubeconfig()), shell.Quote(c.path("kubectl-cache")), shell.Quote(filepath.Join(c.bin, kubectl)))
	return errors.Join(
		os.MkdirAll(c.path(socketDir), 0o700),
		os.MkdirAll(c.path("bin"), 0o700),
		os.WriteFile(c.KubectlPath(), []byte(wrapper), 0o700),
		os.WriteFile(c.path("serving.crt"), c.identity.Certificate, 0o600),
		os.WriteFile(c.path("serving.key"), c.identity.ServingKey, 0o600),
		os.WriteFile(c.path("accounts.key"), c.identity.AccountKey, 0o600),
		os.WriteFile(c.path("tokens.csv"), c.identity.tokenFile(), 0o600),
		os.WriteFile(c.path("audit-policy.yaml"), []byte(c.options.AuditPolicy), 0o600),
	)
}

func (c *Cluster) path(name ...string) string {
	return filepath.Join(c.dir, filepath.Join(name...))
}

// Dir holds the cluster's data and credentials, and a log for each program.
func (c *Cluster) Dir() string { return c.dir }

// Config returns a new client configuration for [AdminUser], with no rate limit.
func (c *Cluster) Config() *rest.Config { return c.identity.config(AdminUser) }

// Kubeconfig is the path of a kubeconfig for [AdminUser].
func (c *Cluster) Kubeconfig() string { return c.path("kubeconfig") }

// KubectlPath is the path of a kubectl that talks to this cluster with no
// flags. It is alone in its directory, which can therefore go on a PATH.
func (c *Cluster) KubectlPath() string { return c.path("bin", kubectl) }

// RunKubectl returns what kubectl prints, which after a failure may be about the part that succeeded. The error quotes its standard error.
func (c *Cluster) RunKubectl(ctx context.Context, input string, args ...string) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd := exec.Command(c.KubectlPath(), args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &stdout, &stderr
	if err := runProcess(ctx, cmd); err != nil {
		return stdout.String(), fmt.Errorf("kubectl %s: %w: %s", args[0], err, strings.TrimSpace(stderr.String()))
	}
	return stdout.String(), nil
}

// StandIn returns what plays the cluster's node.
func (c *Cluster) StandIn() *StandIn { return c.standIn }

// Stop ends the cluster's processes and removes a temporary directory. It may
// be called more than once.
func (c *Cluster) Stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopAPIServer()
	c.etcd.Kill()
	if c.release != nil {
		c.release()
		c.release = nil
	}
}
