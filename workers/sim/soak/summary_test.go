package main

import (
	"testing"

	"github.com/reckon-dev/reckon/workers/sim"
)

func TestFailuresThatDifferOnlyInNamesAndNumbersAreListedTogether(t *testing.T) {
	got := summary([]sim.Failure{
		{Seed: 3, Guarantee: "convergence", Message: "App/a cannot become ready: failed 2 times: timed out after 10m0s: waiting for Job a-job2-2-1-0360df67"},
		{Seed: 5, Guarantee: "order", Message: "command 4 of App/a changed Secret/a-login1 after command 6 had"},
		{Seed: 8, Guarantee: "convergence", Message: "Host/b cannot become ready: waiting for Job b-init1-1-1-f4140f0b"},
	})
	const want = `convergence: * cannot become ready: waiting for Job *
  [3 8]
order: command * of * changed * after command * had
  [5]
`
	if got != want {
		t.Errorf("got:\n%swant:\n%s", got, want)
	}
}
