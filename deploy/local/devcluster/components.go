package devcluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

const (
	loopback = "127.0.0.1"

	// etcd asks for no credentials, so it listens on sockets in a private
	// directory. They are named relative to it because a socket's path is
	// limited to about 100 bytes, and with a port because etcd demands one.
	socketDir  = "sockets"
	etcdSocket = "client:0"
	peerSocket = "peer:0"

	startTimeout = 3 * time.Minute
)

// controllers leaves out those that need real nodes, a cloud or a metrics server.
var controllers = []string{
	"garbagecollector", "namespace", "serviceaccount", "serviceaccount-token", "clusterrole-aggregation",
	"deployment", "replicaset", "replicationcontroller", "statefulset", "daemonset",
	"job", "cronjob", "ttl-after-finished", "endpoint", "endpointslice", "disruption", "resourcequota",
	"persistentvolume-binder", "pvc-protection", "pv-protection",
}

func (c *Cluster) startEtcd(ctx context.Context) (err error) {
	socket := c.path(socketDir, etcdSocket)
	_ = os.Remove(socket) // left by a kill, it would pass for readiness
	c.etcd, err = c.launch(etcd,
		"--data-dir="+c.path("etcd"),
		"--listen-client-urls=unix://"+etcdSocket, "--advertise-client-urls=unix://"+etcdSocket,
		"--listen-peer-urls=unix://"+peerSocket, "--initial-advertise-peer-urls=unix://"+peerSocket,
		"--initial-cluster=default=unix://"+peerSocket,
		"--unsafe-no-fsync="+strconv.FormatBool(c.options.NoSync),
		"--log-level=error",
	)
	if err != nil {
		return err
	}
	return c.await(ctx, etcd, c.etcd, func(context.Context) error {
		_, err := os.Stat(socket)
		return err
	})
}

// startAPIServerOnFreePort prefers the port of the last start. A free port can
// be taken before the server binds it, so a failure to bind means another try.
func (c *Cluster) startAPIServerOnFreePort(ctx context.Context) error {
	err := errors.New("found no free port on " + loopback)
	for range 50 {
		if c.identity.Port != 0 && portIsFree(ctx, c.identity.Port) {
			err = c.startAPIServer(ctx)
			if err == nil || !strings.Contains(err.Error(), "address already in use") {
				return err
			}
		}
		// Below the range that kernels give to outgoing connections, so that the
		// port stays free while the server is stopped.
		c.identity.Port = 20000 + rand.IntN(12000)
	}
	return err
}

func portIsFree(ctx context.Context, port int) bool {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(loopback, strconv.Itoa(port)))
	return err == nil && listener.Close() == nil
}

func (c *Cluster) startAPIServer(ctx context.Context) error {
	flags := []string{
		"--etcd-servers=unix://" + etcdSocket,
		"--bind-address=" + loopback, "--advertise-address=" + loopback, "--secure-port=" + strconv.Itoa(c.identity.Port),
		"--tls-cert-file=" + c.path("serving.crt"), "--tls-private-key-file=" + c.path("serving.key"),
		"--token-auth-file=" + c.path("tokens.csv"), "--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + c.path("accounts.key"), "--service-account-signing-key-file=" + c.path("accounts.key"),
		"--service-cluster-ip-range=10.96.0.0/16", "--endpoint-reconciler-type=none", "--allow-privileged",
		"--disable-admission-plugins=TaintNodesByCondition", // no controller would lift the taint
		"--enable-priority-and-fairness=false", "--profiling=false",
	}
	if c.options.AuditPolicy != "" {
		flags = append(flags, "--audit-policy-file="+c.path("audit-policy.yaml"), "--audit-log-path="+c.AuditLogPath(),
			"--audit-log-maxsize=100000") // in megabytes: one file holds it all
	}
	client, err := rest.HTTPClientFor(c.Config())
	if err != nil {
		return err
	}
	if c.apiServer, err = c.launch(apiServer, append(flags, c.options.APIServerFlags...)...); err != nil {
		return err
	}
	return c.await(ctx, apiServer, c.apiServer, func(ctx context.Context) error {
		return checkReady(ctx, client, c.Config().Host+"/readyz")
	})
}

func checkReady(ctx context.Context, client *http.Client, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answers %s", url, response.Status)
	}
	return nil
}

// startClients starts what depends on the API server. These are restarted with
// it, since otherwise they would back off for up to half a minute.
func (c *Cluster) startClients(ctx context.Context) error {
	if err := c.startControllers(ctx); err != nil {
		return err
	}
	if c.options.NoStandIn {
		return nil
	}
	client, err := dynamic.NewForConfig(c.identity.config(StandInUser))
	if err != nil {
		return err
	}
	c.stopStandIn, err = c.standIn.start(ctx, client)
	return err
}

func (c *Cluster) startControllers(ctx context.Context) error {
	client, err := dynamic.NewForConfig(c.Config())
	if err != nil {
		return err
	}
	wanted := slices.DeleteFunc(slices.Clone(controllers), func(name string) bool { return slices.Contains(c.options.OmitControllers, name) })
	c.controllers, err = c.launch(controllerManager,
		"--kubeconfig="+c.path("controllers.kubeconfig"), "--leader-elect=false", "--secure-port=0",
		"--controllers="+strings.Join(wanted, ","),
		"--service-account-private-key-file="+c.path("accounts.key"), "--root-ca-file="+c.path("serving.crt"),
		"--kube-api-qps=500", "--kube-api-burst=1000",
		"--flex-volume-plugin-dir="+c.path("volume-plugins"), // or it makes one under /usr
	)
	if err != nil {
		return err
	}
	accounts := client.Resource(schema.GroupVersionResource{Version: "v1", Resource: "serviceaccounts"})
	return c.await(ctx, controllerManager, c.controllers, func(ctx context.Context) error {
		_, err := accounts.Namespace(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
}

func (c *Cluster) stopAPIServer() {
	if c.stopStandIn != nil {
		c.stopStandIn()
		c.stopStandIn = nil
	}
	c.controllers.Kill()
	c.apiServer.Kill()
}

func (c *Cluster) launch(program string, flags ...string) (*Process, error) {
	log, err := os.OpenFile(c.path(program+".log"), os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(filepath.Join(c.bin, program), flags...)
	cmd.Dir = c.path(socketDir)
	cmd.Stdout, cmd.Stderr = log, log
	// The user's ETCD_ and proxy variables are not meant for these programs.
	// They collect garbage less often, which trades some memory for CPU.
	cmd.Env = []string{"GOGC=200"}
	return StartProcess(cmd)
}

// await polls ready until it passes, and otherwise quotes the program's log.
func (c *Cluster) await(ctx context.Context, program string, process *Process, ready func(context.Context) error) error {
	deadline := time.After(startTimeout)
	for {
		try, cancel := context.WithTimeout(ctx, 5*time.Second)
		err := ready(try)
		cancel()
		if err == nil {
			return nil
		}
		select {
		case <-time.After(100 * time.Millisecond):
			continue
		case <-ctx.Done():
			process.Kill()
			return ctx.Err()
		case <-process.Done():
			err = fmt.Errorf("%s ended (%s)", program, process.cmd.ProcessState)
		case <-deadline:
			process.Kill()
			err = fmt.Errorf("%s is not ready after %s: %w", program, startTimeout, err)
		}
		log, _ := os.ReadFile(c.path(program + ".log"))
		return fmt.Errorf("%w; its log ends:\n%s", err, lastLines(string(log)))
	}
}
