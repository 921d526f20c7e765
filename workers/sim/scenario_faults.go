package sim

import (
	"math/rand/v2"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// maskedFaults are those that Reckon promises to hide from a workflow, so every expectation must hold under them.
// The others rightly change what happens: a lost history stalls a run, and a failed Job fails its step.
var maskedFaults = where(faults, func(k *kind) bool {
	return slices.Contains([]string{
		faultCrashBefore, faultCrashAfter, faultOutage, faultPause, faultTwoWorkers,
		faultRefused, faultLostAnswer, faultLateCall, faultSlowAnswer,
		faultDropped, faultRepeated, faultDelayed, faultReordered, faultExpired,
	}, k.name)
})

// moment is how far time may jump while a fault lasts. It is enough for Reckon's first few retries.
const moment = 400 * time.Millisecond

// plannedFault strikes once so many things have happened.
type plannedFault struct {
	after int
	kind  *kind
	seed  uint64
}

// drawFaults spreads a seed's faults over as many moves as this play took, which had none.
func (p *scenarioPlay) drawFaults(seed uint64) []plannedFault {
	random := rand.New(rand.NewPCG(seed, 3))
	planned := make([]plannedFault, minFaults+random.IntN(2*len(p.Steps)))
	for i := range planned {
		k, _ := pick(random, maskedFaults)
		planned[i] = plannedFault{random.IntN(max(1, p.moves)), k, random.Uint64()}
	}
	slices.SortStableFunc(planned, func(a, b plannedFault) int { return a.after - b.after })
	return planned
}

// explainSeed first leaves out each fault without which the scenario still fails.
func (p *preparedScenario) explainSeed(r *runner, seed uint64, planned []plannedFault) *ScenarioFailure {
	failed := p.play(r, seed, planned, false)
	for i := len(planned) - 1; i >= 0; i-- {
		fewer := slices.Delete(slices.Clone(planned), i, i+1)
		if trial := p.play(r, seed, fewer, false); trial.failure != nil {
			planned, failed = fewer, trial
		}
	}
	failure := failed.explain(p.play(r, seed, planned, true))
	failure.Seed = &seed
	return failure
}

// advance makes one thing happen, after the faults that are due. It reports false if nothing can until time passes.
func (p *scenarioPlay) advance() bool {
	for p.failure == nil && len(p.planned) > 0 && p.planned[0].after <= p.moves {
		fault := p.planned[0]
		p.planned = p.planned[1:]
		fault.kind.play(p.simulation, rand.New(rand.NewPCG(fault.seed, 2)))
	}
	if !p.step() {
		return false
	}
	p.moves++
	return true
}

// awaitQuiet goes on until Reckon has nothing to do and every fault is over and made up for. A fault that leaves
// Reckon idle ends at once, or the wait would count against the workflow's timeouts.
func (p *scenarioPlay) awaitQuiet() {
	p.lastEffect = p.now
	needsResync := false
	for p.failure == nil {
		switch {
		case p.advance():
		case p.sleepUntil(p.lastEffect.Add(moment)):
		case len(p.alarms) > 0:
			p.hastenAlarm()
		case p.repairs > 0:
			p.repairs, needsResync = 0, true
			p.compareNow()
		case needsResync:
			needsResync = false
			p.resyncNow()
		case p.sleepUntil(p.lastEffect.Add(lull)):
		default:
			p.steps = 0 // The bound on steps is for one stretch of work.
			return
		}
	}
}

func (p *scenarioPlay) hastenAlarm() {
	first := &p.alarms[0]
	for i := range p.alarms {
		if p.alarms[i].step < first.step {
			first = &p.alarms[i]
		}
	}
	first.step = p.steps
}

// compareNow brings forward each bridge's periodic comparison, and resyncNow each worker's resync.
func (p *scenarioPlay) compareNow() {
	p.tell(faultActor, "the periodic comparison comes round")
	for _, process := range p.processes {
		for _, w := range process.watches {
			w.tracker.Interrupt(apierrors.NewResourceExpired("it is time to compare"))
			w.watcher, w.openAt = nil, p.now
		}
	}
}

func (p *scenarioPlay) resyncNow() {
	for _, process := range p.processes {
		if process.worker != nil {
			process.resyncAt = p.now
		}
	}
}
