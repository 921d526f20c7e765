package server

import (
	"cmp"
	"context"

	"github.com/reckon-dev/reckon/events/bus"
	"github.com/reckon-dev/reckon/workers/internal/fleet"
	"github.com/reckon-dev/reckon/workers/internal/telemetry"
)

// RunAgent serves the cluster for a hub, as the named Target, until ctx ends.
func (p *Process) RunAgent(ctx context.Context, target string) error {
	metrics := telemetry.NewAgentMetrics(p.Version)
	return p.run(ctx, metrics, func() error {
		agent, disconnect, err := p.newAgent(ctx, target, metrics)
		if err != nil {
			return err
		}
		defer disconnect()
		p.endpoints.Watch(agent)
		return agent.Run(ctx)
	})
}

// NewAgent connects an agent to the hub's NATS server, and does not run it. Nothing serves its metrics.
func (p *Process) NewAgent(ctx context.Context, target string) (agent *fleet.Agent, disconnect func(), err error) {
	return p.newAgent(ctx, target, telemetry.NewAgentMetrics(p.Version))
}

func (p *Process) newAgent(ctx context.Context, target string, metrics *telemetry.AgentMetrics) (agent *fleet.Agent, disconnect func(), err error) {
	client := p.NATS
	client.Wait, client.Logger, client.Name = true, p.Logger, "reckon agent "+target
	client.InboxPrefix = cmp.Or(client.InboxPrefix, fleet.InboxPrefix(p.Store.Prefix, target))
	client.Login = bus.Login{User: bus.Agent(target)} // Its own cluster has none of the hub's Secrets.
	conn, err := bus.Connect(ctx, client)
	if err != nil {
		return nil, nil, err
	}
	config := fleet.AgentConfig{
		Target: target, Cluster: p.Cluster, NATS: conn, Store: p.Store, Namespace: p.Namespace, Version: p.Version, Logger: p.Logger,
	}
	metrics.Instrument(&config)
	agent, err = fleet.NewAgent(config)
	if err != nil {
		conn.Close()
		return nil, nil, err
	}
	metrics.Measure(target, agent)
	return agent, conn.Close, nil
}
