package bustest

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

const deadline = 90 * time.Second

// Server is one JetStream server. It keeps its port and its data across restarts.
type Server struct {
	t       testing.TB
	options *server.Options
	running *server.Server
	// cluster is nil for a lone server.
	cluster *Cluster
}

// Start runs a lone server. Each of configure may change its options, to add users for example.
func Start(t testing.TB, configure ...func(*server.Options)) *Server {
	t.Helper()
	s := prepare(t, "lone", configure)
	s.Start()
	return s
}

func prepare(t testing.TB, name string, configure []func(*server.Options)) *Server {
	s := &Server{t: t, options: &server.Options{
		ServerName: name, Host: "127.0.0.1", Port: freePort(t),
		JetStream: true, StoreDir: t.TempDir(), NoSigs: true, NoLog: true,
	}}
	for _, change := range configure {
		change(s.options)
	}
	t.Cleanup(s.Stop)
	return s
}

// URL is the server's client address.
func (s *Server) URL() string { return fmt.Sprintf("nats://127.0.0.1:%d", s.options.Port) }

// Dir holds the server's data.
func (s *Server) Dir() string { return s.options.StoreDir }

// Start runs a stopped server again.
func (s *Server) Start() {
	s.t.Helper()
	running, err := server.NewServer(s.options.Clone())
	if err != nil {
		s.t.Fatalf("configuring NATS: %v", err)
	}
	s.running = running
	running.Start()
	if !running.ReadyForConnections(deadline) {
		s.t.Fatalf("NATS server %s did not start", s.options.ServerName)
	}
}

// Stop shuts the server down, if it is running.
func (s *Server) Stop() {
	if s.running != nil {
		s.running.Shutdown()
		s.running.WaitForShutdown()
		s.running = nil
	}
}

// Restart stops and starts the server.
func (s *Server) Restart() {
	s.t.Helper()
	s.Stop()
	s.Start()
}

// Sever restarts a cluster's server so that it hears and says nothing on a subject, such as one Raft group's.
func (s *Server) Sever(subject string) {
	s.t.Helper()
	deny := &server.SubjectPermission{Deny: []string{subject}}
	s.options.Cluster.Permissions = &server.RoutePermissions{Import: deny, Export: deny}
	s.Restart()
}

// Consumers counts those that this server runs.
func (s *Server) Consumers() int {
	s.t.Helper()
	info, err := s.running.Jsz(nil)
	s.check(err)
	return info.Consumers
}

// ReservedBytes is the disk space that this server has set aside for streams' limits.
func (s *Server) ReservedBytes() int64 {
	s.t.Helper()
	_, reserved, err := s.running.JetStreamReservedResources()
	s.check(err)
	return reserved
}

// LimitAccount sets the default account's limits, until the server restarts.
func (s *Server) LimitAccount(limits server.JetStreamAccountLimits) {
	s.t.Helper()
	s.check(s.running.GlobalAccount().UpdateJetStreamLimits(map[string]server.JetStreamAccountLimits{"": limits}))
}

// Wipe restarts the server with no data.
func (s *Server) Wipe() {
	s.t.Helper()
	s.Stop()
	s.check(os.RemoveAll(s.Dir()))
	s.Start()
}

// Backup restarts the server to copy its data, and returns a function that restarts it on that copy.
func (s *Server) Backup() (restore func()) {
	s.t.Helper()
	backup := s.t.TempDir()
	s.Stop()
	s.check(os.CopyFS(backup, os.DirFS(s.Dir())))
	s.Start()
	return func() {
		s.t.Helper()
		s.Stop()
		s.check(os.RemoveAll(s.Dir()))
		s.check(os.CopyFS(s.Dir(), os.DirFS(backup)))
		s.Start()
	}
}

func (s *Server) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// Connect returns a connection that reconnects quickly and for ever.
func (s *Server) Connect(options ...nats.Option) *nats.Conn {
	s.t.Helper()
	return Connect(s.t, s.URL(), options...)
}

// Connect is [Server.Connect] for any URL, such as a proxy's.
func Connect(t testing.TB, url string, options ...nats.Option) *nats.Conn {
	t.Helper()
	conn, err := nats.Connect(url, append([]nats.Option{
		nats.Timeout(deadline), nats.MaxReconnects(-1), nats.ReconnectWait(20 * time.Millisecond),
		nats.ReconnectJitter(0, 0), nats.ReconnectBufSize(-1),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}),
	}, options...)...)
	if err != nil {
		t.Fatalf("connecting to NATS: %v", err)
	}
	t.Cleanup(conn.Close)
	return conn
}

// Cluster is three servers.
type Cluster struct {
	Servers []*Server
	t       testing.TB
}

// StartCluster returns once the cluster can place a stream with three replicas.
func StartCluster(t testing.TB, configure ...func(*server.Options)) *Cluster {
	t.Helper()
	c := &Cluster{t: t}
	var routes []string
	for i := range 3 {
		s := prepare(t, fmt.Sprintf("node-%d", i), configure)
		s.cluster, s.options.Cluster = c, server.ClusterOpts{Name: "test", Host: "127.0.0.1", Port: freePort(t)}
		c.Servers, routes = append(c.Servers, s), append(routes, fmt.Sprint("nats://127.0.0.1:", s.options.Cluster.Port))
	}
	for _, s := range c.Servers {
		s.options.Routes = server.RoutesFromStr(strings.Join(routes, ","))
		s.Start()
	}
	c.await("a leader that knows three peers", func(s *server.Server) bool { return len(s.JetStreamClusterPeers()) == 3 })
	return c
}

// URL lists the three servers.
func (c *Cluster) URL() string {
	return c.Servers[0].URL() + "," + c.Servers[1].URL() + "," + c.Servers[2].URL()
}

// Connect returns a connection that moves to another server when its own stops.
func (c *Cluster) Connect(options ...nats.Option) *nats.Conn {
	c.t.Helper()
	return Connect(c.t, c.URL(), options...)
}

// Leader waits for a stream of the default account to have a leader, and returns it.
func (c *Cluster) Leader(stream string) *Server {
	c.t.Helper()
	return c.await("a leader of "+stream, func(s *server.Server) bool {
		return s.JetStreamIsStreamLeader(server.DEFAULT_GLOBAL_ACCOUNT, stream)
	})
}

// AwaitReplicas waits until every running server of this one's cluster holds the same messages,
// so that it does not matter which of them a reader is given. On a lone server it does not wait.
func (s *Server) AwaitReplicas() {
	s.t.Helper()
	if s.cluster == nil {
		return
	}
	s.cluster.await("replicas that agree", func(one *server.Server) bool {
		want := s.holdings(one)
		return !slices.ContainsFunc(s.cluster.Servers, func(other *Server) bool {
			return other.running != nil && !maps.Equal(s.holdings(other.running), want)
		})
	})
}

// holdings gives the count of messages and the last sequence in one server's own copy of each stream.
func (s *Server) holdings(of *server.Server) map[string][2]uint64 {
	info, err := of.Jsz(&server.JSzOptions{Accounts: true, Streams: true})
	s.check(err)
	streams := map[string][2]uint64{}
	for _, account := range info.AccountDetails {
		for _, stream := range account.Streams {
			streams[stream.Name] = [2]uint64{stream.State.Msgs, stream.State.LastSeq}
		}
	}
	return streams
}

func (c *Cluster) await(what string, holds func(*server.Server) bool) *Server {
	c.t.Helper()
	for start := time.Now(); time.Since(start) < deadline; time.Sleep(20 * time.Millisecond) {
		for _, s := range c.Servers {
			if s.running != nil && holds(s.running) {
				return s
			}
		}
	}
	c.t.Fatalf("the NATS cluster never had %s", what)
	return nil
}
