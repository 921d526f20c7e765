package chaos

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
)

// startAgents serves two targets, one of them twice. Both are the hub's own
// cluster under another name, so that one audit log has all that Reckon did.
func (in *installation) startAgents() {
	program, err := buildReckon()
	must(in.t, err)
	in.targets = []string{"east", "west"}
	for _, target := range in.targets {
		in.Apply(in.t, "", `{apiVersion: reckon.dev/v1alpha1, kind: Target, metadata: {name: `+target+`}}`)
	}
	for i, target := range []string{"east", "east", "west"} {
		in.agents = append(in.agents, in.startProcess(fmt.Sprint("agent-", i), program, "agent", "--target", target))
	}
	in.awaitAgents()
}

func (in *installation) awaitAgents() {
	for _, agent := range in.agents {
		clustertest.Eventually(in.t, agent.logPath+" to be ready", func() error {
			_, err := agent.get("/readyz")
			return err
		})
	}
	for _, target := range in.targets {
		in.Await(in.t, "reckon.dev/v1alpha1", "Target", "", target, clustertest.Condition("Ready", "True"))
	}
}

// offlineAfter is how long the hub waits for a silent agent.
const offlineAfter = 20 * time.Second

func (in *installation) agentFaults(random *rand.Rand) lane {
	return lane{random: random, faults: []fault{
		{"kill an agent", func() func() { return killed(&pick(random, in.agents).process) }},
		{"stop an agent", func() func() { return terminated(&pick(random, in.agents).process) }},
		{"pause an agent", func() func() { return pick(random, in.agents).pause() }},
		{"partition an agent from NATS", func() func() { return partitioned(random, pick(random, in.agents).toNATS) }},
		{"kill an agent whose writes are on their way", func() func() {
			agent := pick(random, in.agents)
			heal := agent.toCluster.partition()
			time.Sleep(2 * time.Second)
			restart := killed(&agent.process)
			return func() { heal(); restart() }
		}},
		{"take a target offline", func() func() {
			target := pick(random, in.targets)
			restart := all(slices.DeleteFunc(slices.Clone(in.agents), func(agent *worker) bool { return !slices.Contains(agent.args, target) }),
				func(agent *worker) func() { return killed(&agent.process) })
			time.Sleep(offlineAfter)
			return restart
		}},
	}}
}
