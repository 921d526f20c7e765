package sim

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/internal/charts"
)

// Counts says how often each kind of user action and of fault happened.
type Counts struct {
	Actions map[string]int `json:"actions"`
	Faults  map[string]int `json:"faults"`
}

func newCounts() Counts { return Counts{Actions: map[string]int{}, Faults: map[string]int{}} }

func (c Counts) add(other Counts) {
	for name, count := range other.Actions {
		c.Actions[name] += count
	}
	for name, count := range other.Faults {
		c.Faults[name] += count
	}
}

// Failure is a guarantee that a seed broke.
type Failure struct {
	Seed      uint64 `json:"seed"`
	Guarantee string `json:"guarantee"`
	Message   string `json:"message"`
	// Moves is the length of the seed's script, and Kept how much of it the story needs.
	Moves int    `json:"moves"`
	Kept  int    `json:"kept"`
	Story []Line `json:"story"`
	// Workflow is the text of one that was generated.
	Workflow string `json:"workflow,omitempty"`
}

// Report is the outcome of a range of seeds.
type Report struct {
	FirstSeed uint64 `json:"firstSeed"`
	// Seeds is how many were played, up to and including one that failed.
	Seeds     int      `json:"seeds"`
	Workflows []string `json:"workflows"`
	Instances []string `json:"instances"`
	Counts
	Assumptions []string `json:"assumptions"`
	Failure     *Failure `json:"failure,omitempty"`
}

// EmptyReport is that of a search which has played no seed.
func EmptyReport(revisions []*workflow.Revision, firstSeed uint64) Report {
	report := Report{FirstSeed: firstSeed, Instances: []string{}, Counts: newCounts(), Assumptions: []string{}}
	for _, revision := range revisions {
		report.Workflows = append(report.Workflows, revision.Name)
	}
	return report
}

// Options says which seeds to play.
type Options struct {
	FirstSeed uint64
	Seeds     int
	// Parallel is how many play at once. It does not change the report.
	Parallel int
	// Verbose tells a failure's whole story, with every record.
	Verbose bool
	// Progress is told how many seeds have passed so far. It may be nil.
	Progress func(passed int)
	// Helm must give the same answer each time that it is asked the same. It may be nil if no workflow has a chart.
	Helm charts.Helm
}

// GCPercent suits a process that only plays seeds, each of which keeps little and throws away much.
const GCPercent = 800

// batch is how many seeds are played between two looks at the results.
const batch = 100

// Run plays seeds in order until one fails or ctx ends, and then returns ctx's error.
func (s *Suite) Run(ctx context.Context, options Options) (Report, error) {
	report := EmptyReport(s.revisions, options.FirstSeed)
	report.Assumptions = append(report.Assumptions, s.Assumptions...)
	for _, instance := range s.instances {
		report.Instances = append(report.Instances, instance.key.String())
	}
	runners := newRunners(s, options)
	defer closeRunners(runners)
	seeds, failed, err := playInOrder(ctx, runners, options, report.Counts, (*runner).play)
	if failed != nil {
		report.Failure = runners[0].explain(options.FirstSeed+uint64(seeds-1), failed)
	}
	report.Seeds = seeds
	return report, err
}

func newRunners(suite *Suite, options Options) []*runner {
	runners := make([]*runner, max(1, options.Parallel))
	for i := range runners {
		runners[i] = &runner{suite: suite, verbose: options.Verbose}
	}
	return runners
}

func closeRunners(runners []*runner) {
	for _, r := range runners {
		r.close()
	}
}

// playInOrder adds each seed's counts to total. It gives how many it has played, and the last of them if that failed.
func playInOrder(ctx context.Context, runners []*runner, options Options, total Counts, play func(*runner, uint64) *played) (seeds int, failed *played, err error) {
	for seeds < options.Seeds {
		for _, outcome := range playAll(ctx, runners, options.FirstSeed+uint64(seeds), min(batch, options.Seeds-seeds), play) {
			if outcome == nil {
				return seeds, nil, ctx.Err()
			}
			seeds++
			total.add(outcome.counts)
			if outcome.failure != nil {
				return seeds, outcome, nil
			}
		}
		if options.Progress != nil {
			options.Progress(seeds)
		}
	}
	return seeds, nil, nil
}

// playAll leaves nil for the seeds after one that failed, and for those that ctx cut off.
func playAll(ctx context.Context, runners []*runner, first uint64, count int, play func(*runner, uint64) *played) []*played {
	results := make([]*played, count)
	var next atomic.Int64
	var failed atomic.Bool
	var running sync.WaitGroup
	for _, r := range runners {
		running.Go(func() {
			for ctx.Err() == nil && !failed.Load() {
				i := next.Add(1) - 1
				if i >= int64(count) {
					return
				}
				results[i] = play(r, first+uint64(i))
				if results[i].failure != nil {
					failed.Store(true)
				}
			}
		})
	}
	running.Wait()
	return results
}

// runner plays one seed after another.
type runner struct {
	scheduler
	suite   *Suite
	verbose bool
}

type played struct {
	script  []move
	counts  Counts
	failure *Failure
}

func (r *runner) play(seed uint64) *played {
	s := r.open(seed, false)
	defer s.finish()
	script := s.improvise(seed)
	s.conclude()
	return &played{script, s.counts, s.failure}
}

func (r *runner) replay(script []move, schedule uint64, narrate bool) *simulation {
	s := r.open(schedule, narrate)
	defer s.finish()
	for _, m := range script {
		s.play(m)
	}
	s.conclude()
	return s
}

// explain finds a short script that breaks the same guarantee, and tells its story.
func (r *runner) explain(seed uint64, p *played) *Failure {
	script, schedule := r.shrink(p.script, seed, p.failure.Guarantee)
	s := r.replay(script, schedule, true)
	failure := s.failure
	if failure == nil {
		// Only code that is not deterministic can pass on the same seed.
		failure = p.failure
		failure.Message += " (and playing the seed again gave another result)"
	}
	failure.Seed, failure.Moves, failure.Kept, failure.Story = seed, len(p.script), len(script), s.story.abridged()
	if r.suite.design != nil {
		failure.Workflow = r.suite.design.text()
	}
	if r.suite.fleet != nil {
		failure.Workflow = r.suite.fleet.text()
	}
	return failure
}
