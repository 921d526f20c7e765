package sim

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// The faults, as a report counts them.
const (
	faultCrashBefore = "crash before an effect"
	faultCrashAfter  = "crash after an effect"
	faultPause       = "worker paused"
	faultTwoWorkers  = "two workers on one bucket"
	faultLostAnswer  = "call timed out but landed"
	faultLateCall    = "call timed out and landed late"
	faultSlowAnswer  = "answer held up"
	faultRefused     = "call refused"
	faultDropped     = "observation dropped"
	faultRepeated    = "observation repeated"
	faultDelayed     = "observations delayed"
	faultReordered   = "observations reordered"
	faultExpired     = "watch expired (410)"
	faultRollback    = "bus rolled back"
	faultDamage      = "history damaged"
	faultRestore     = "etcd restored"
	faultCutOff      = "target unreachable"
	faultWorkload    = "workload failed"
	faultPodsDie     = "pods died"
	faultHandler     = "handler failed"
	faultOutage      = "Reckon down"
)

// mishap is what happens to one call.
type mishap int

const (
	noMishap mishap = iota
	crashBefore
	crashAfter
	crashInFlight
	pauseBefore
	loseAnswer
	landLate
	slowAnswer
	refuse
)

// trap waits for a call.
type trap struct {
	fault   string
	mishap  mishap
	classes class
	// skip is how many matching calls pass first.
	skip int
	// only, if set, is the one call that matches, as in "get Trio/a".
	only string
}

// alarm is something that happens after a number of steps, and at the latest when faults stop.
type alarm struct {
	step int
	ring func()
}

// mishaps is the state of a seed's faults.
type mishaps struct {
	faults int
	traps  []trap
	alarms []alarm
	// dropEvents and failCalls are how many of the next watch events and handler calls go wrong.
	dropEvents, failCalls int
	// landingLate means that the request which is taking effect was held up.
	landingLate bool
	// repairs is how many periods it may take to make up for what was lost.
	repairs  int
	healedAt time.Time
}

// The first three are in every script.
var faults = []*kind{
	{faultCrashAfter, 2, setting(faultCrashAfter, writes|appends|publishes, crashAfter, crashAfter, crashInFlight)},
	{faultPause, 2, setting(faultPause, writes|appends, pauseBefore)},
	{faultLateCall, 2, setting(faultLateCall, writes|appends, landLate)},
	{faultCrashBefore, 2, setting(faultCrashBefore, writes|appends|publishes, crashBefore)},
	{faultLostAnswer, 2, setting(faultLostAnswer, writes|appends|publishes, loseAnswer)},
	{faultRefused, 2, setting(faultRefused, reads|writes|appends|publishes, refuse)},
	{faultSlowAnswer, 2, setting(faultSlowAnswer, reads|appends, slowAnswer)},
	{faultTwoWorkers, 2, (*simulation).addRival},
	{faultDropped, 2, func(s *simulation, _ *rand.Rand) bool { s.dropEvents++; return true }},
	{faultRepeated, 1, (*simulation).repeatObservations},
	{faultDelayed, 2, (*simulation).delayObservations},
	{faultReordered, 2, (*simulation).reorderObservations},
	{faultExpired, 2, (*simulation).expireWatches},
	{faultOutage, 2, (*simulation).stopForAWhile},
	{faultPodsDie, 2, (*simulation).killPods},
	{faultRollback, 2, (*simulation).rollBackBus},
	{faultDamage, 1, (*simulation).damageHistory},
	{faultRestore, 1, (*simulation).restoreEtcd},
	{faultCutOff, 3, (*simulation).cutOffTarget},
	{faultWorkload, 2, func(s *simulation, random *rand.Rand) bool { s.failNext += 1 + random.IntN(3); return true }},
	{faultHandler, 1, func(s *simulation, random *rand.Rand) bool { s.failCalls += 1 + random.IntN(3); return true }},
}

var certainFaults = where(faults, func(k *kind) bool {
	return slices.Contains([]string{faultTwoWorkers, faultDelayed, faultExpired, faultRepeated}, k.name)
})

func setting(fault string, classes class, mishaps ...mishap) func(*simulation, *rand.Rand) bool {
	return func(s *simulation, random *rand.Rand) bool {
		t := trap{fault: fault, classes: classes, skip: random.IntN(5)}
		t.mishap, _ = pick(random, mishaps)
		if random.IntN(2) == 0 && classes&writes != 0 {
			t.classes = writes
		}
		s.traps = append(s.traps, t)
		return true
	}
}

// strike counts a fault that has happened.
func (s *simulation) strike(fault, format string, args ...any) {
	s.faults++
	s.counts.Faults[fault]++
	s.checker.giveCause()
	if s.story != nil {
		s.tell(faultActor, format, args...)
	}
}

var mishapWords = map[mishap]string{
	crashBefore:   "%s crashes before it can %s %s",
	crashAfter:    "%s crashes just after its %s of %s",
	crashInFlight: "%s crashes with its %s of %s still on the way",
	pauseBefore:   "%s is paused as it is about to %s %s",
	loseAnswer:    "%s gets no answer to its %s of %s, which lands",
	landLate:      "%s gets no answer to its %s of %s, which is held up",
	slowAnswer:    "%s waits long for the answer to its %s of %s",
	refuse:        "%s cannot %s %s: the connection breaks",
}

// spring gives what happens to a call.
func (s *simulation) spring(p *process, sort class, verb string, about fmt.Stringer) mishap {
	for i := range s.traps {
		t := &s.traps[i]
		if t.classes&sort == 0 || (t.mishap == pauseBefore || t.mishap == slowAnswer) && p.worker == nil {
			continue
		}
		if t.only != "" && t.only != verb+" "+about.String() {
			continue
		}
		t.skip--
		if t.skip < 0 {
			sprung := *t
			s.traps = slices.Delete(s.traps, i, i+1)
			s.strike(sprung.fault, mishapWords[sprung.mishap], p.name, verb, about)
			return sprung.mishap
		}
	}
	return noMishap
}

// after sets an alarm for a moment later, or for long after.
func (s *simulation) after(random *rand.Rand, ring func()) {
	span, _ := pick(random, []int{20, 150, 600, 2000})
	s.alarms = append(s.alarms, alarm{s.steps + 1 + random.IntN(span), ring})
}

func (s *simulation) passAlarms() {
	for i := 0; i < len(s.alarms); i++ {
		if due := s.alarms[i]; due.step <= s.steps {
			s.alarms = slices.Delete(s.alarms, i, i+1)
			due.ring()
			i--
		}
	}
}

// postpone lets a request land later.
func (s *simulation) postpone(land func()) {
	s.after(s.random, func() {
		s.tell(faultActor, "the request that was held up arrives")
		s.landingLate = true
		land()
		s.landingLate = false
	})
}

// holdUp keeps the current task waiting while the rest of its process goes on, and another worker does its work.
func (s *simulation) holdUp() {
	t, rival := s.current, s.startWorker()
	t.children, rival.ousted = 1, true
	s.after(s.random, func() {
		t.children = 0
		s.after(s.random, func() { s.retire(rival) })
	})
}

func (s *simulation) crash(p *process) {
	p.dead = true
	if !p.ousted {
		s.after(s.random, func() { s.restart(p) })
	}
}

// pause freezes a worker for long enough to lose its leases. It comes back unaware, and works on for a while.
func (s *simulation) pause(p *process) {
	p.paused = true
	if !p.ousted {
		p.ousted = true
		s.alarms = append(s.alarms, alarm{s.steps + s.random.IntN(20), func() { s.restart(p) }})
	}
	s.after(s.random, func() {
		p.paused = false
		if !p.dead {
			s.tell(faultActor, "%s is back", p.name)
			s.after(s.random, func() { s.retire(p) })
		}
	})
}

// retire stops a worker that has learned that its buckets are another's.
func (s *simulation) retire(p *process) {
	if !p.dead {
		p.dead = true
		s.tell(faultActor, "%s notices that it has lost its buckets, and stops", p.name)
	}
}

// stopForAWhile takes every process down at once, so that nothing sees what users do meanwhile.
func (s *simulation) stopForAWhile(random *rand.Rand) bool {
	s.stopAll()
	s.strike(faultOutage, "Reckon goes down")
	stopped := s.generation
	s.after(random, func() {
		if s.generation == stopped {
			s.tell(faultActor, "Reckon is back")
			s.startAll()
		}
	})
	return true
}

func (s *simulation) addRival(random *rand.Rand) bool {
	rival := s.startWorker()
	rival.ousted = true
	s.strike(faultTwoWorkers, "%s starts on buckets that another worker still has", rival.name)
	s.after(random, func() { s.retire(rival) })
	return true
}

func (s *simulation) anyWorker(random *rand.Rand) (*process, bool) {
	return pick(random, where(s.processes, func(p *process) bool { return p.worker != nil && !p.dead }))
}

func (s *simulation) repeatObservations(random *rand.Rand) bool {
	p, ok := s.anyWorker(random)
	if !ok || len(p.heard) == 0 {
		return false
	}
	for range 1 + random.IntN(4) {
		old, _ := pick(random, p.heard)
		p.inbox = append(p.inbox, old)
	}
	s.strike(faultRepeated, "%s is sent old observations again", p.name)
	return true
}

func (s *simulation) delayObservations(random *rand.Rand) bool {
	p, ok := pick(random, s.processes)
	if !ok {
		return false
	}
	p.deaf++
	s.strike(faultDelayed, "%s stops hearing of changes", p.name)
	s.after(random, func() {
		p.deaf--
		s.tell(faultActor, "%s hears of changes again", p.name)
	})
	return true
}

func (s *simulation) reorderObservations(random *rand.Rand) bool {
	p, ok := s.anyWorker(random)
	if ok {
		p.shuffled, p.confused = p.shuffled+1, false
		s.after(random, func() { p.shuffled-- })
	}
	return ok
}

// expireWatches keeps a bridge from hearing until the cluster has forgotten what it missed.
func (s *simulation) expireWatches(random *rand.Rand) bool {
	p, ok := pick(random, where(s.processes, func(p *process) bool { return p.site != nil && !p.dead }))
	if !ok {
		return false
	}
	p.deaf++
	s.strike(faultExpired, "the watches of %s fall behind", p.name)
	s.after(random, func() {
		p.deaf--
		p.site.ExpireWatches()
		s.tell(faultActor, "the watches of %s are answered with 410 Gone", p.name)
	})
	return true
}

func (s *simulation) stopFaults() {
	s.stopOutages()
	s.heal()
}

// stopOutages lets all that was held up happen, and then gives the periodic repairs their turn.
func (s *simulation) stopOutages() {
	s.traps, s.dropEvents, s.failCalls, s.failNext = nil, 0, 0, 0
	for s.failure == nil && len(s.alarms) > 0 {
		if !s.step() && len(s.alarms) > 0 {
			s.steps = slices.MinFunc(s.alarms, func(a, b alarm) int { return a.step - b.step }).step
			s.runFor(time.Duration(s.random.IntN(2000)) * time.Millisecond)
		}
	}
	s.tell(faultActor, "faults stop")
	if s.repairs > 0 {
		s.runFor(time.Duration(s.repairs)*resyncPeriod + time.Second)
	}
	s.repairs = 0
}

// heal lets every workload run again, and has users take back their mistakes.
func (s *simulation) heal() {
	clear(s.failing)
	for _, site := range s.sites {
		site.Reconsider()
	}
	s.correctMistakes()
	s.checker.healed, s.healedAt = true, s.now
}
