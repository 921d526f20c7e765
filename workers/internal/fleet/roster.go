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

// roster is what has been heard from one target's agents. It counts silence in
// the hub's own ticks, so no clock is compared with another, and a hub that was
// paused or cut off blames nobody.
type roster struct {
	// ticks is for how long the hub has been listening.
	ticks  int
	agents map[string]*voice
}

type voice struct {
	heartbeat
	// silent counts the ticks since its last heartbeat, and troubled those since its last good one.
	silent, troubled int
	// proven means that it has sent a good one.
	proven bool
}

func (r *roster) hear(beat heartbeat) {
	v := r.agents[beat.Agent]
	if v == nil {
		if len(r.agents) == maxAgents {
			return
		}
		v = &voice{}
		r.agents[beat.Agent] = v
	}
	beat.Version, beat.Trouble, beat.Unwatched = clip(beat.Version), clip(beat.Trouble), clip(beat.Unwatched)
	if v.heartbeat, v.silent = beat, 0; beat.Trouble == "" && validID(beat.Cluster) {
		v.troubled, v.proven = 0, true
	}
}

func (r *roster) tick() {
	r.ticks++
	maps.DeleteFunc(r.agents, func(_ string, v *voice) bool {
		v.silent, v.troubled = v.silent+1, v.troubled+1
		return v.silent > missedBeats
	})
}

// forgive starts the counts again, so that agents have time to come back after NATS has.
func (r *roster) forgive() {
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
func (r *roster) judge(pinned string) (verdict liveness, known bool) {
	voices := slices.SortedFunc(maps.Values(r.agents), func(a, b *voice) int {
		return cmp.Or(strings.Compare(a.Cluster, b.Cluster), strings.Compare(a.Version, b.Version), strings.Compare(a.Agent, b.Agent))
	})
	verdict = liveness{cluster: pinned, reason: "Offline", message: "its agent has stopped sending heartbeats"}
	if pinned == "" {
		verdict.reason, verdict.message = "NoAgent", "no agent has connected; run `reckon agent` for it"
	}
	for _, v := range voices {
		switch {
		case v.Cluster != "" && pinned != "" && v.Cluster != pinned:
			verdict.reason, verdict.message = "WrongCluster", wrongCluster(pinned, clip(v.Cluster))
		case v.proven && v.troubled <= missedBeats && validID(v.Cluster):
			return liveness{ready: true, reason: "Online", message: "its agent is serving", cluster: v.Cluster, version: v.Version, unwatched: v.Unwatched}, true
		case v.troubled > missedBeats:
			verdict.reason, verdict.message = "AgentFailing", v.Trouble
		}
	}
	return verdict, r.ticks > missedBeats
}

func wrongCluster(pinned, found string) string {
	return fmt.Sprintf("the Target is cluster %s, but the agent is in cluster %s; correct the agent, or delete and create the Target to move it", pinned, found)
}

func clip(text string) string { return fmt.Sprintf("%.*s", maxText, text) }
