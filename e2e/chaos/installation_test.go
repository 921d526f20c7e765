package chaos

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/events/bus"
	"github.com/reckon-dev/reckon/events/bus/bustest"
)

const (
	home, elsewhere = "shops", "elsewhere"
	historyStream   = "RECKON_HISTORY"
)

// auditPolicy logs each write in full, a Secret's too, so that the checker knows what must not leak.
const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived, ResponseStarted]
omitManagedFields: true
rules:
- {level: None, resources: [{resources: [events, pods, pods/*]}, {group: apps, resources: [replicasets, "*/status"]}]}
- level: RequestResponse
  verbs: [create, update, patch, delete, deletecollection]
  namespaces: [` + home + `, ` + elsewhere + `]
`

// installation is three NATS servers, three workers and a control plane, with a link wherever two of them talk.
type installation struct {
	*clustertest.Cluster
	t       testing.TB
	dir     string
	nodes   []*node
	workers []*worker
	// agents serve the targets. There are none until startAgents.
	agents  []*worker
	targets []string
	// conn and js pass through no link.
	conn     *nats.Conn
	js       jetstream.JetStream
	registry *registry
	// restores are those of etcd. Only the servers' lane of faults adds to them.
	restores []restore
}

// node is one NATS server.
type node struct {
	process
	address         string
	routes, clients []*link
}

// worker is one `reckon serve` or `reckon agent`.
type worker struct {
	process
	address   string
	toCluster *link
	toNATS    []*link
}

// install starts everything, and applies the workflow. The flags go to each worker.
func install(t testing.TB, flags ...string) *installation {
	t.Helper()
	program, err := buildReckon()
	must(t, err)
	in := &installation{t: t, dir: t.TempDir()}
	if *keepFlag != "" {
		in.dir = filepath.Join(*keepFlag, t.Name())
		must(t, os.Mkdir(in.dir, 0o700))
	}
	in.startNATS()
	in.Cluster = clustertest.Isolated(t, devcluster.Options{Dir: filepath.Join(in.dir, "cluster"), AuditPolicy: auditPolicy})
	for i := range 3 {
		in.workers = append(in.workers, in.startWorker(i, program, flags))
	}
	t.Cleanup(in.postMortem)
	in.awaitWorkers()
	in.applyWorkflow()
	return in
}

// applyWorkflow also serves its handler.
func (in *installation) applyWorkflow() {
	t := in.t
	in.registry = serveRegistry(t, in.conn)
	in.Apply(t, "", `{apiVersion: v1, kind: Namespace, metadata: {name: `+home+`}}`)
	in.Apply(t, "", `{apiVersion: v1, kind: Namespace, metadata: {name: `+elsewhere+`}}`)
	workflow, err := os.ReadFile("testdata/workflow.yaml")
	must(t, err)
	in.Apply(t, "", string(workflow))
	in.Await(t, "reckon.dev/v1alpha1", "Workflow", "", "shop", clustertest.Condition("Ready", "True"))
}

func (in *installation) startNATS() {
	t := in.t
	self, err := os.Executable()
	must(t, err)
	var peers, urls []string
	for range 3 {
		in.nodes, peers = append(in.nodes, &node{address: bustest.FreeAddress(t)}), append(peers, bustest.FreeAddress(t))
	}
	for i, n := range in.nodes {
		var routes []string
		for j, other := range in.nodes {
			if i != j {
				route := newLink(t, peers[j])
				n.routes, other.routes = append(n.routes, route), append(other.routes, route)
				routes = append(routes, `"nats://`+route.address+`"`)
			}
		}
		// What servers tell each other and their clients leads nowhere, so that all traffic stays on the links.
		name := filepath.Join(in.dir, fmt.Sprint("nats-", i))
		must(t, os.WriteFile(name+".conf", fmt.Appendf(nil, `
			server_name: nats-%d
			logtime: true
			listen: %q
			jetstream {store_dir: %q}
			cluster {name: chaos, listen: %q, advertise: %q, no_advertise: true, pool_size: -1, routes: [%s]}
		`, i, n.address, name, peers[i], deadEnd(t), strings.Join(routes, ", ")), 0o600))
		n.process = process{t: t, logPath: name + ".log", args: []string{self}, env: []string{natsVariable + "=" + name + ".conf"}}
		n.start()
		t.Cleanup(n.kill)
		urls = append(urls, "nats://"+n.address)
	}
	in.conn, err = bus.Connect(t.Context(), bus.Options{URL: strings.Join(urls, ","), Wait: true})
	must(t, err)
	t.Cleanup(in.conn.Close)
	in.js, err = jetstream.New(in.conn)
	must(t, err)
}

// deadEnd is an address of the test's own that hangs up on everyone.
func deadEnd(t testing.TB) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			conn.Close()
		}
	}()
	return listener.Addr().String()
}

func (in *installation) startWorker(i int, program string, flags []string) *worker {
	return in.startProcess(fmt.Sprint("worker-", i), append([]string{program, "serve"}, flags...)...)
}

func (in *installation) startProcess(name string, args ...string) *worker {
	t, config := in.t, in.Config()
	name = filepath.Join(in.dir, name)
	w := &worker{address: bustest.FreeAddress(t), toCluster: newLink(t, strings.TrimPrefix(config.Host, "https://"))}
	config.Host = "https://" + w.toCluster.address
	must(t, devcluster.WriteKubeconfig(name+".kubeconfig", config))
	var urls []string
	for _, n := range in.nodes {
		way := newLink(t, n.address)
		w.toNATS, n.clients, urls = append(w.toNATS, way), append(n.clients, way), append(urls, "nats://"+way.address)
	}
	w.process = process{t: t, logPath: name + ".log", args: append(args,
		"--kubeconfig", name+".kubeconfig", "--nats", strings.Join(urls, ","), "--listen", w.address,
	)}
	w.start()
	t.Cleanup(w.checkRaces)
	t.Cleanup(w.kill)
	return w
}

func (in *installation) awaitWorkers() {
	in.t.Helper()
	for _, w := range in.workers {
		clustertest.Eventually(in.t, w.logPath+" to be ready", func() error {
			_, err := w.get("/readyz")
			return err
		})
	}
}

// get fails with the body unless the answer is 200.
func (w *worker) get(path string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 15*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+w.address+path, nil)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, body)
	}
	return string(body), err
}

// insist repeats what a fault may get in the way of. Unlike Eventually, it may be called from any goroutine.
func (in *installation) insist(what string, do func(context.Context) error) {
	for deadline := time.Now().Add(clustertest.Patience); ; time.Sleep(200 * time.Millisecond) {
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		err := do(ctx)
		if cancel(); err == nil {
			return
		}
		if time.Now().After(deadline) {
			in.t.Errorf("%s: %v", what, err)
			return
		}
	}
}
