package sim

import (
	"encoding/json"
	"math/rand/v2"
	"slices"

	"github.com/reckon-dev/reckon/events"
)

// aReport tells a handler of the failure that its plan runs for. The plan, the step and the handler all have that name.
const aReport stepSort = "report"

// addReport draws from a stream of its own, and leaves the early designs as they were.
func (d *design) addReport(number uint64) {
	roll := dice{rand.New(rand.NewPCG(number, 0x7265706f7274))}
	if number < 200 || !roll.oneIn(5) {
		return
	}
	if i := slices.IndexFunc(d.plans, func(p planDesign) bool { return p.name == "update" || p.name == "upgrade" }); i >= 0 {
		d.reportFailuresOf(i)
	}
}

func (d *design) reportFailuresOf(plan int) {
	name := string(aReport)
	d.plans[plan].onFailure = name
	d.plans = append(d.plans, planDesign{name: name, steps: []stepDesign{{sort: aReport, name: name, identity: name}}})
}

// reportText allows for users, who request any plan.
func reportText() tree {
	return tree{"handler": string(aReport), "input": tree{"failure": `${has(run.failure) ? run.failure.plan + " " + run.failure.reason : ""}`}}
}

// reportLedger is what the checker knows of an incarnation's failures.
type reportLedger struct {
	// failures has the plan and the reason of each, and recovers the numbers of the runs that are for one.
	failures []string
	recovers []int
	// reported counts the reports that named a failure.
	reported int
}

// checkReports holds that an onFailure plan is told of a failure that has happened.
func (c *checker) checkReports(l *life, event events.Event) {
	ledger := &l.reports
	switch e := event.(type) {
	case events.RunFailed:
		ledger.failures = append(ledger.failures, l.plans[e.Run]+" "+string(e.Reason))
	case events.RunStarted:
		ledger.recovers = slices.DeleteFunc(ledger.recovers, func(run int) bool { return run == e.Run }) // a lost history may use the number again
		if e.Purpose == events.Recover {
			ledger.recovers = append(ledger.recovers, e.Run)
		}
	case events.CommandIssued:
		if c.suite.design == nil || e.Step != string(aReport) || !slices.Contains(ledger.recovers, e.Run) {
			return
		}
		var input struct {
			Failure string `json:"failure"`
		}
		_ = json.Unmarshal(e.Call.Input, &input) // Any other input names no failure.
		ledger.reported++
		if !slices.Contains(ledger.failures, input.Failure) {
			c.fail(convergence, "run %d of %s was told of the failure %q, and there have only been %q", e.Run, l.key, input.Failure, ledger.failures)
		}
	}
}
