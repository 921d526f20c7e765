package fleet

import (
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/events/kubenames"
)

func TestLivenessIsCountedInTicks(t *testing.T) {
	beats := map[rune]heartbeat{
		'a': {Agent: "a", Cluster: "right"},
		'b': {Agent: "b", Cluster: "right"},
		't': {Agent: "a", Cluster: "right", Trouble: "the API server is away"},
		'w': {Agent: "w", Cluster: "wrong"},
		'x': {Agent: "x", Cluster: "not.a.token"},
	}
	// A letter is a heartbeat, a dot a tick, and ! a tick at which the hub was cut off. No reason means no verdict.
	for _, c := range []struct{ bound, story, reason string }{
		{"", "...", ""},
		{"", "....", "NoAgent"},
		{"", "a", "Online"},
		{"", "x", ""},
		{"right", "...", ""},
		{"right", "a...", "Online"},
		{"right", "a....", "Offline"},
		{"right", "a...!...", "Online"},
		{"right", "ab..b..b..", "Online"},
		{"right", "a.t.t.t", "Online"},
		{"right", "a.t.t.t.t", "AgentFailing"},
		{"right", "t", ""},
		{"right", "....w", "WrongCluster"},
		{"right", "....wa", "Online"},
	} {
		r := agentSet{agents: map[string]*agentState{}}
		for _, step := range c.story {
			switch step {
			case '.':
				r.tick()
			case '!':
				r.resetCounts()
			default:
				r.hear(beats[step])
			}
		}
		verdict, known := r.judge(c.bound)
		if known != (c.reason != "") || known && (verdict.reason != c.reason || c.bound != "" && verdict.cluster != c.bound) {
			t.Errorf("%q, pinned to %q: the verdict is %+v (known: %t), want %q", c.story, c.bound, verdict, known, c.reason)
		}
	}
}

func TestOnlyNamesThatAreSafeInASubjectAreTargets(t *testing.T) {
	for _, name := range []string{"", "local", "*", "a.>", "a b", "a~b", "a..b", "Edge", strings.Repeat("a", 254)} {
		if kubenames.CheckTargetName(name) == nil {
			t.Errorf("%q is accepted", name)
		}
	}
	const dotted = "edge-1.example.com"
	if got := subjectTarget(subjects{target: dotted}.heartbeat()); kubenames.CheckTargetName(dotted) != nil || got != dotted {
		t.Errorf("%q comes back as %q: %v", dotted, got, kubenames.CheckTargetName(dotted))
	}
}
