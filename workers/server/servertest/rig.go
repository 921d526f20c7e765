package servertest

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/events/bus"
	"github.com/reckon-dev/reckon/events/bus/bustest"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/workers/server"
)

// Rig is a test's view of an installation.
type Rig struct {
	*clustertest.Cluster
	// NS is the test's own namespace, and Group its own API group.
	NS, Group string
	NATSURL   string
	Conn      *nats.Conn

	// Proxy and Bus are nil in a shared installation.
	Proxy *clustertest.Proxy
	Bus   *bustest.Server

	t       testing.TB
	logPath string
	// credentials is nil unless NATS is the embedded server.
	credentials *bus.Credentials
	// workflows are those that the test applied.
	workflows []string
}

type installation struct {
	embedded *bus.Embedded
	logPath  string
	stop     func()
	err      error
}

var (
	sharedOnce sync.Once
	shared     installation
)

// Shared joins the test binary's one installation, which starts at first use and ends with the binary.
func Shared(t testing.TB) *Rig {
	t.Helper()
	cluster := clustertest.Shared(t)
	sharedOnce.Do(func() { shared = startShared(cluster) })
	if shared.err != nil {
		t.Fatal(shared.err)
	}
	// A test may begin with kubectl, which does not wait for the installation's CRDs.
	for _, kind := range []string{"Workflow", "Target"} {
		cluster.Resource(t, "reckon.dev/v1alpha1", kind, "")
	}
	rig := newRig(t, cluster, shared.logPath)
	rig.NATSURL, rig.Conn = shared.embedded.URL(), shared.embedded.Conn()
	rig.credentials = shared.embedded.Credentials()
	t.Cleanup(rig.finish)
	return rig
}

func startShared(cluster *clustertest.Cluster) installation {
	logPath := filepath.Join(cluster.Dir(), "reckon.log")
	logger, _, err := openLog(logPath)
	if err != nil {
		return installation{err: err}
	}
	embedded, err := bus.Embed(context.Background(), bus.EmbedOptions{DataDir: filepath.Join(cluster.Dir(), "nats"), Listen: "127.0.0.1:0"})
	if err != nil {
		return installation{err: err}
	}
	reckon, err := server.New(server.Config{Cluster: cluster.Config(), NATS: embedded.Conn(), Logger: logger, AgentPeriod: agentPeriod})
	if err != nil {
		return installation{err: err}
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- reckon.Run(ctx) }()
	return installation{embedded: embedded, logPath: logPath, stop: func() {
		cancel()
		<-done
		embedded.Close()
	}}
}

// StopShared stops the installation of [Shared] and its cluster, if a test has started them. It is for TestMain.
func StopShared() {
	if shared.stop != nil {
		shared.stop()
	}
	clustertest.StopShared()
}

// Isolated gives a test its own control plane and NATS server. No Reckon runs until [Rig.Start].
func Isolated(t testing.TB, options devcluster.Options, configureNATS ...func(*natsserver.Options)) *Rig {
	t.Helper()
	cluster := clustertest.Isolated(t, options)
	rig := newRig(t, cluster, filepath.Join(t.TempDir(), "reckon.log"))
	rig.Proxy, rig.Bus = cluster.Proxy(t), bustest.Start(t, configureNATS...)
	rig.NATSURL, rig.Conn = rig.Bus.URL(), rig.Bus.Connect()
	t.Cleanup(rig.finish)
	return rig
}

func newRig(t testing.TB, cluster *clustertest.Cluster, logPath string) *Rig {
	t.Helper()
	namespace := cluster.Namespace(t)
	return &Rig{Cluster: cluster, NS: namespace, Group: namespace + ".test.reckon.dev", t: t, logPath: logPath}
}

func openLog(path string) (*slog.Logger, *os.File, error) {
	file, err := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600) //nolint:gosec // The path is the test's own.
	return slog.New(slog.NewTextHandler(file, &slog.HandlerOptions{Level: slog.LevelDebug})), file, err
}

// NATSURLFor logs in as a user, if the server has users.
func (r *Rig) NATSURLFor(user bus.User) string {
	if r.credentials == nil {
		return r.NATSURL
	}
	return r.credentials.URL(user)
}

// Log returns all that Reckon has logged.
func (r *Rig) Log() string {
	text, _ := os.ReadFile(r.logPath)
	return string(text)
}

// Server is one running Reckon.
type Server struct {
	*server.Server
	// Stop ends it as SIGTERM would. Kill first cuts it off from NATS, so that it records nothing more.
	Stop, Kill func()
}

// Start runs one more Reckon, through the proxy, and returns once it has taken over its share.
func (r *Rig) Start(configure ...func(*server.Config)) *Server {
	r.t.Helper()
	logger, file, err := openLog(r.logPath)
	r.must(err)
	config := server.Config{Cluster: r.Proxy.Config(), NATS: r.Bus.Connect(), Logger: logger, AgentPeriod: agentPeriod}
	config.Membership.Period = 500 * time.Millisecond
	for _, change := range configure {
		change(&config)
	}
	server, err := server.New(config)
	r.must(err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- server.Run(ctx) }()
	stop := sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			r.t.Errorf("Reckon stopped with an error: %v", err)
		}
		config.NATS.Close()
		_ = file.Close()
	})
	r.t.Cleanup(stop)
	r.Eventually("Reckon to be ready", func() error { return server.Ready(ctx) })
	return &Server{Server: server, Stop: stop, Kill: func() {
		config.NATS.Close()
		stop()
	}}
}

// Store opens the streams as they are now, for reading.
func (r *Rig) Store() *store.Store {
	r.t.Helper()
	var streams *store.Store
	r.Eventually("the streams to open", func() (err error) {
		streams, err = store.Open(context.Background(), r.Conn, store.Options{ReadOnly: true})
		return err
	})
	return streams
}

// Eventually waits until check returns nil.
func (r *Rig) Eventually(what string, check func() error) {
	r.t.Helper()
	clustertest.Eventually(r.t, what, check)
}

func (r *Rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// Equal is an error unless two values are equal, for use in [Rig.Eventually].
func Equal[T comparable](what string, got, want T) error {
	if got != want {
		return fmt.Errorf("%s is %v, want %v", what, got, want)
	}
	return nil
}
