package sim

const (
	// shrinkSchedules is how many interleavings are tried on something smaller before it counts as passing.
	shrinkSchedules = 3
	// shrinkSteps bounds each pass by work and not by time, so that its result is always the same.
	shrinkSteps = 150_000
)

// shrinker makes a failure smaller for as long as the same guarantee still breaks. The runner has the suite that goes with the script.
type shrinker struct {
	*runner
	script    []move
	schedule  uint64
	guarantee string
	steps     int
}

func (r *runner) shrink(script []move, schedule uint64, guarantee string) ([]move, uint64) {
	s := &shrinker{runner: r, script: script, schedule: schedule, guarantee: guarantee}
	s.shortenScript()
	if r.suite.design != nil && s.simplifyDesign() {
		s.shortenScript()
	}
	return s.script, s.schedule
}

// breaks keeps a script if it breaks the guarantee.
func (s *shrinker) breaks(script []move) bool {
	for i := range uint64(shrinkSchedules) {
		if s.steps > shrinkSteps {
			return false
		}
		schedule := s.schedule + i*thoroughOneIn // as thorough as the seed was
		trial := s.replay(script, schedule, false)
		s.steps += trial.steps
		if trial.failure != nil && trial.failure.Guarantee == s.guarantee {
			s.script, s.schedule = script, schedule
			return true
		}
	}
	return false
}

func (s *shrinker) shortenScript() {
	s.steps = 0
	for size := max(len(s.script)/2, 1); size > 0; {
		before := len(s.script)
		for end := len(s.script); end >= size; end -= size {
			s.breaks(append(s.script[:end-size:end-size], s.script[end:]...))
		}
		if size > 1 || len(s.script) == before {
			size /= 2
		}
	}
}

func (s *shrinker) simplifyDesign() (simplified bool) {
	s.steps = 0
	for s.trySimplerDesigns() {
		simplified = true
	}
	return simplified
}

func (s *shrinker) trySimplerDesigns() bool {
	kept := s.suite
	for _, simpler := range kept.design.simpler() {
		if _, err := simpler.suite(s.runner); err == nil && s.breaks(s.script) {
			return true
		}
	}
	s.suite = kept
	return false
}
