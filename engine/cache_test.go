package engine_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

const fleetResources = `workflow
  resources:
    - {id: hub, template: {apiVersion: apps/v1, kind: Deployment, metadata: {name: hub}, spec: {size: "${self.spec.size}"}}}
    - {id: config, targets: {selector: {}}, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: config}, data: {value: "${self.spec.value}"}}}
    - id: server
      targets: {selector: {}}
      template: {apiVersion: apps/v1, kind: Deployment, metadata: {name: server}, spec: {image: "${config.data.value}"}}`

var fleetVariants = []string{
	"",
	`
      after: [hub]
      readyWhen: ${server.status.ready && run.number > 0}
  plans: [{name: deploy, onFailure: [rollback], steps: [{name: all, apply: [hub, config, server], retries: 1}]}]`,
	`
      failWhen: ${server.status.ready == false && hub.status.ready}
  plans:
    - name: deploy
      steps:
        - {name: canary, apply: [config, server], targets: {selector: {matchLabels: {stage: canary}}}}
        - {name: rest, apply: [config, server], batch: {size: 2, maxFailures: 1}}`,
	`
    - {id: tally, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: tally}, data: {count: "${string(size(server))}"}}}`,
}

// TestACacheChangesNoDecision rests on the stage, which decides every turn both with a cache and without.
func TestACacheChangesNoDecision(t *testing.T) {
	for seed := range uint64(32) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			s, random := newStage(t), rand.New(rand.NewPCG(seed, 0))
			oneOf := func(choices ...string) string { return choices[random.IntN(len(choices))] }
			s.do(fleetResources + fleetVariants[int(seed)%len(fleetVariants)])
			s.do("targets a=canary b c")
			s.do("answer apply " + oneOf("config", "server", "nothing") + " {}")
			s.do("spec {value: v1, size: 1}")
			for range 80 {
				entries := s.state.Objects.Sorted()
				entry := entries[random.IntN(len(entries))]
				switch dice := random.IntN(24); {
				case dice == 0:
					s.do(oneOf("targets a=canary b c", "targets a=canary b=canary d"))
				case dice == 1:
					s.do(oneOf("request retry", "request skip", "advance 11m"))
				case dice == 2:
					s.do("spec {size: 1, value: " + oneOf("v1", "v2", "v3") + "}")
				case dice < 5:
					s.do(oneOf("online ", "online ", "offline ") + oneOf("a", "b", "c"))
				case dice == 5:
					s.do("answer apply server" + oneOf("", "", " {}"))
					s.do("answer apply config")
				case entry.Pending != 0:
					s.play(events.CommandTried{Number: entry.Pending, Result: events.Result{Outcome: events.Delayed, Reason: events.ReasonForbidden, Message: oneOf("one", "two")}})
				case entry.UID == "":
				case dice == 6:
					s.play(events.ObjectMissed{Object: entry.Object})
				default:
					ready := random.IntN(5) > 0
					seen := events.ObjectSeen{Object: entry.Object, LiveState: events.LiveState{
						Stamp: entry.Stamp, Drifted: dice == 7, Verdict: events.Verdict{Ready: ready, Failed: dice == 8, Message: oneOf("one", "two")},
						Values: fmt.Appendf(nil, `{"data":{"value":%q},"status":{"ready":%t}}`, oneOf("x", "x", "x", "y"), ready),
					}}
					if dice < 12 { // a turn whose record lost a race
						s.decide([]events.Event{seen})
					} else {
						s.play(seen)
					}
				}
			}
		})
	}
}

// decide makes one turn and leaves the state as it is: without a cache, with one, and again as if that record had been lost.
func (s *stage) decide(facts []events.Event) (outcome engine.Outcome) {
	s.ids++
	var want string
	for _, cache := range []*engine.Cache{nil, &s.cache, &s.cache} {
		turn := engine.Begin(s.state, s.id("record", int64(s.ids)), s.now, "")
		turn.Use(cache)
		if s.state.Position == 0 {
			turn.Learn(events.InstanceSeen{Instance: instance})
		}
		for _, fact := range facts {
			turn.Learn(fact)
		}
		var err error
		outcome, err = turn.Decide(s.revision)
		s.must(err)
		if got := string(s.encode([]any{outcome.Record, outcome.Wake})); cache == nil {
			want = got
		} else if got != want {
			s.t.Fatalf("with a cache the engine decides\n%s\nand without\n%s", got, want)
		}
	}
	return outcome
}

func TestARevisionThatIsLoadedAgainDuringARunChangesNoDecision(t *testing.T) {
	const spec = `
  resources:
    - {id: first, template: {apiVersion: apps/v1, kind: Deployment, metadata: {name: first}}}
    - {id: second, after: [first], template: {apiVersion: v1, kind: ConfigMap, metadata: {name: second}}}`
	s := newStage(t)
	s.define(spec)
	s.do("spec {value: a}")
	s.define(spec)
	s.do("see first {verdict: {ready: true}}")
	if !s.state.Converged {
		t.Errorf("the run has not succeeded: %q", s.lines)
	}
}
