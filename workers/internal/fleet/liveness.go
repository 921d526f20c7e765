package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	// maxAgents bounds what is remembered of one target.
	maxAgents = 32
	maxText   = 300
)

// agentSet is what has been heard from one target's agents. It counts silence in
// the hub's own ticks, so no clock is compared with another, and a hub that was
// paused or cut off blames nobody.
type agentSet struct {
	// ticks is for how long the hub has been listening.
	ticks  int
	agents map[string]*agentState
}

type agentState struct {
	heartbeat
	// silent counts the ticks since its last heartbeat, and troubled those since its last good one.
	silent, troubled int
	// wasHealthy means that it has sent a good one.
	wasHealthy bool
}

func (r *agentSet) hear(beat heartbeat) {
	v := r.agents[beat.Agent]
	if v == nil {
		if len(r.agents) == maxAgents {
			return
		}
		v = &agentState{}
		r.agents[beat.Agent] = v
	}
	beat.Version, beat.Trouble, beat.Unwatched = clip(beat.Version), clip(beat.Trouble), clip(beat.Unwatched)
	v.heartbeat, v.silent = beat, 0
	if beat.Trouble == "" && validID(beat.Cluster) {
		v.troubled, v.wasHealthy = 0, true
	}
}

func (r *agentSet) tick() {
	r.ticks++
	maps.DeleteFunc(r.agents, func(_ string, v *agentState) bool {
		v.silent, v.troubled = v.silent+1, v.troubled+1
		return v.silent > missedBeats
	})
}

// resetCounts starts the counts again, so that agents have time to come back after NATS has.
func (r *agentSet) resetCounts() {
	r.ticks = 0
	for _, v := range r.agents {
		v.silent, v.troubled = 0, 0
	}
}

// liveness is what a Target's status should say.
type liveness struct {
	ready           bool
	reason, message string
	cluster         string
	version         string
	unwatched       string
}

// judge gives no verdict against a target until it has been listened to for long enough.
func (r *agentSet) judge(bound string) (verdict liveness, known bool) {
	agents := slices.SortedFunc(maps.Values(r.agents), func(a, b *agentState) int {
		return cmp.Or(strings.Compare(a.Cluster, b.Cluster), strings.Compare(a.Version, b.Version), strings.Compare(a.Agent, b.Agent))
	})
	verdict = liveness{cluster: bound, reason: "Offline", message: "its agent has stopped sending heartbeats"}
	if bound == "" {
		verdict.reason, verdict.message = "NoAgent", "no agent has connected; run `reckon agent` for it"
	}
	for _, v := range agents {
		switch {
		case v.Cluster != "" && bound != "" && v.Cluster != bound:
			verdict.reason, verdict.message = "WrongCluster", wrongCluster(bound, clip(v.Cluster))
		case v.wasHealthy && v.troubled <= missedBeats && validID(v.Cluster):
			return liveness{ready: true, reason: "Online", message: "its agent is serving", cluster: v.Cluster, version: v.Version, unwatched: v.Unwatched}, true
		case v.troubled > missedBeats:
			verdict.reason, verdict.message = "AgentFailing", v.Trouble
		}
	}
	return verdict, r.ticks > missedBeats
}

func wrongCluster(bound, found string) string {
	return fmt.Sprintf("the Target is cluster %s, but the agent is in cluster %s; correct the agent, or delete and create the Target to move it", bound, found)
}

func clip(text string) string { return fmt.Sprintf("%.*s", maxText, text) }
