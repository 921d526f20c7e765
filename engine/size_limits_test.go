package engine_test

import (
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
)

func TestAGroupStopsAtTheItemWhoseOutputPassesTheLimit(t *testing.T) {
	s := newStage(t)
	s.do(`workflow
  resources: []
  plans:
    - name: deploy
      steps:
        - name: member
          forEach: ${self.spec.names}
          steps: [{name: dump, call: {handler: dump}}]
        - {name: report, call: {handler: mail, input: "${outputs.deploy.member.map(m, m.dump.size())}"}}`)
	s.answers["call dump"] = events.Result{Outcome: events.Returned, Output: s.encode(strings.Repeat("x", 6<<20))}
	s.do("spec {names: [a, b, c, d, e]}")
	const want = "step member/c/dump (item 3 of 5): the outputs of steps[member]: this takes the instance past the limit"
	if got := projections.StandingOf(s.state).Message; !strings.Contains(got, want) {
		t.Errorf("the standing is %.300q, want %q", got, want)
	}
}
