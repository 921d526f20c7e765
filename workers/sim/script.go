package sim

import (
	"math/rand/v2"
	"time"
)

// What every seed has at least.
const (
	minActions = 10
	minFaults  = 3
	// maxMoves ends a script whose moves keep finding nothing to act on.
	maxMoves = 80
)

// kind is a sort of user action or fault.
type kind struct {
	name   string
	weight int
	// play reports false if there was nothing to act on.
	play func(s *simulation, random *rand.Rand) bool
}

// move is one line of a script. Its own seed makes its choices, so that leaving out others does not change them.
type move struct {
	kind  *kind
	fault bool
	seed  uint64
	// After it, so many things happen and then so much time passes.
	steps int
	wait  time.Duration
	// rest lets things settle too.
	rest bool
}

// author writes a script. Each favours some kinds and leaves others out, since
// a mix of everything rarely repeats one thing often enough to break it.
type author struct {
	random          *rand.Rand
	actions, faults []*kind
	haste           int
	// restOneIn is how seldom it waits for things to settle.
	restOneIn int
}

func newAuthor(seed uint64, actions, faults []*kind) *author {
	a := &author{random: rand.New(rand.NewPCG(seed, 1))}
	a.actions, a.faults = a.favour(actions), a.favour(faults)
	a.haste, _ = pick(a.random, []int{15, 40, 120})
	a.restOneIn, _ = pick(a.random, []int{2, 4, 12, 40})
	return a
}

func (a *author) favour(kinds []*kind) []*kind {
	var urn []*kind
	for i, k := range kinds {
		times, _ := pick(a.random, []int{0, 1, 1, 3})
		if i < 3 {
			times = max(times, 1)
		}
		for range times * k.weight {
			urn = append(urn, k)
		}
	}
	return urn
}

func (a *author) next(fault bool) move {
	urn := a.actions
	if fault {
		urn = a.faults
	}
	k, _ := pick(a.random, urn)
	m := move{kind: k, fault: fault, seed: a.random.Uint64(), steps: a.random.IntN(a.haste), rest: a.random.IntN(a.restOneIn) == 0}
	switch a.random.IntN(8) {
	case 0:
		m.wait = time.Duration(a.random.IntN(3000)) * time.Millisecond
	case 1, 2:
		m.steps *= 6
	}
	return m
}

// improvise plays moves until there have been enough of each sort, and returns them.
func (s *simulation) improvise(seed uint64) []move {
	a, creations := newAuthor(seed, userActions, faults), len(s.suite.instances)
	if s.suite.fleet != nil {
		a, creations = newAuthor(seed, fleetActions, fleetFaults), 0
	}
	var script []move
	for s.failure == nil && len(script) < maxMoves && (s.actions < minActions || s.faults < minFaults) {
		// Faults are spread over the script, and most need a user's action to have something to hit.
		behind := (s.faults+len(s.traps))*minActions <= s.actions*minFaults
		fault := a.random.IntN(8) == 0 || behind && a.random.IntN(2) == 0
		m := a.next(fault)
		if s.actions > minActions {
			// What was set up has not struck, so it is the turn of a fault that always does.
			m.kind, _ = pick(a.random, certainFaults)
			m.fault = true
		}
		if len(script) < creations {
			m.kind, m.fault = userActions[0], false
		}
		script = append(script, m)
		s.play(m)
	}
	return script
}

func (s *simulation) play(m move) {
	if !m.kind.play(s, rand.New(rand.NewPCG(m.seed, 2))) {
		return
	}
	if !m.fault {
		s.actions++
		s.counts.Actions[m.kind.name]++
	}
	for range m.steps {
		if !s.step() && !s.sleepUntil(s.now.Add(time.Second)) {
			break
		}
	}
	if m.wait > 0 {
		s.runFor(m.wait)
	}
	if m.rest {
		s.rest()
	}
}
