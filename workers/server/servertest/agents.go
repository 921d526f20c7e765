package servertest

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/events/bus"
	"github.com/reckon-dev/reckon/events/bus/bustest"
	"github.com/reckon-dev/reckon/internal/helm"
	"github.com/reckon-dev/reckon/workers/internal/fleet"
)

// agentPeriod has a stopped agent noticed within four seconds.
const agentPeriod = time.Second

// Member is the test's view of a remote cluster, in which its namespace is made too. Its agents go through its Proxy.
func (r *Rig) Member(cluster *clustertest.Cluster) *Rig {
	r.t.Helper()
	cluster.Apply(r.t, "", fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %q}}", r.NS))
	return &Rig{Cluster: cluster, NS: r.NS, Group: r.Group, NATSURL: r.NATSURL, Proxy: cluster.Proxy(r.t), t: r.t, logPath: r.logPath, credentials: r.credentials}
}

// Agent is one running agent.
type Agent struct {
	*fleet.Agent
	// Stop ends it as SIGTERM would. Kill first cuts it off from NATS.
	Stop, Kill func()
}

// StartAgent runs an agent in a member, and does not wait for it.
func (r *Rig) StartAgent(target string, options ...nats.Option) *Agent {
	r.t.Helper()
	return r.StartAgentWith(target, func(*fleet.AgentConfig) {}, options...)
}

// StartAgentWith is [Rig.StartAgent] with a change to the configuration.
func (r *Rig) StartAgentWith(target string, configure func(*fleet.AgentConfig), options ...nats.Option) *Agent {
	r.t.Helper()
	logger, file, err := openLog(r.logPath)
	r.must(err)
	conn := bustest.Connect(r.t, r.NATSURLFor(bus.Agent(target)), append(options, nats.CustomInboxPrefix(fleet.InboxPrefix("", target)))...)
	renderer := helm.New()
	config := fleet.AgentConfig{Helm: renderer, Target: target, Cluster: r.Proxy.Config(), NATS: conn, Version: "test", Logger: logger}
	configure(&config)
	agent, err := fleet.NewAgent(config)
	r.must(err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- agent.Run(ctx) }()
	stop := sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil && !conn.IsClosed() {
			r.t.Errorf("the agent of %s stopped with an error: %v", target, err)
		}
		conn.Close()
		renderer.Close()
		_ = file.Close()
	})
	r.t.Cleanup(stop)
	return &Agent{Agent: agent, Stop: stop, Kill: func() {
		conn.Close()
		stop()
	}}
}
