package sim

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"sigs.k8s.io/yaml"
)

// seedsPerDesign is how many seeds in a row share a generated Workflow, which costs a few seeds' time to install.
const seedsPerDesign = 10

// SoakOptions says which generated seeds to play.
type SoakOptions struct {
	FirstSeed uint64
	Seeds     int
	// Parallel is how many play at once.
	Parallel int
	// Failed is told of each failure as it is found, one at a time, and reports whether to go on. It may be nil.
	Failed func(Failure) bool
}

// SoakReport is the outcome of a range of generated seeds.
type SoakReport struct {
	Seeds, Workflows int
	Counts
	// Failures are in the order of their seeds, and have no stories.
	Failures []Failure
}

// Soak plays seeds that each generate their own Workflow, and goes on past failures. If ctx ends, it reports on those that were played.
func Soak(ctx context.Context, options SoakOptions) SoakReport {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	report := SoakReport{Counts: newCounts()}
	var mu sync.Mutex
	note := func(seed uint64, p *played, firstOfDesign bool) {
		mu.Lock()
		defer mu.Unlock()
		report.Seeds++
		report.add(p.counts)
		if firstOfDesign {
			report.Workflows++
		}
		if p.failure == nil {
			return
		}
		p.failure.Seed = seed
		report.Failures = append(report.Failures, *p.failure)
		if options.Failed != nil && !options.Failed(*p.failure) {
			stop()
		}
	}

	end := options.FirstSeed + uint64(options.Seeds)
	var designs atomic.Uint64
	designs.Store(options.FirstSeed / seedsPerDesign)
	var running sync.WaitGroup
	for range max(1, options.Parallel) {
		running.Go(func() {
			r := &runner{}
			defer r.close()
			for ctx.Err() == nil {
				number := designs.Add(1) - 1
				first, last := max(options.FirstSeed, number*seedsPerDesign), min(end, (number+1)*seedsPerDesign)
				if first >= end {
					return
				}
				if failure := r.generate(first); failure != nil {
					note(first, &played{failure: failure}, true)
					continue
				}
				for seed := first; seed < last && ctx.Err() == nil; seed++ {
					note(seed, r.play(seed), seed == first)
				}
			}
		})
	}
	running.Wait()
	slices.SortFunc(report.Failures, func(a, b Failure) int { return cmp.Compare(a.Seed, b.Seed) })
	return report
}

// generate gives the runner a seed's Workflow, or says why that could not be installed.
func (r *runner) generate(seed uint64) *Failure {
	var d interface {
		suite(*runner) (*Suite, error)
		text() string
	}
	if seed < FirstRolloutSeed {
		d = new(newDesign(seed / seedsPerDesign))
	} else {
		d = newFleetDesign(seed / seedsPerDesign)
	}
	if _, err := d.suite(r); err != nil {
		return &Failure{Seed: seed, Guarantee: convergence, Message: "the Workflow is refused: " + err.Error(), Workflow: d.text()}
	}
	return nil
}

// Explain plays one generated seed. If that fails, it gives the smallest Workflow and story that it can find for the same guarantee.
func Explain(seed uint64, verbose bool) *Failure {
	r := &runner{verbose: verbose}
	defer r.close()
	if failure := r.generate(seed); failure != nil {
		return failure
	}
	p := r.play(seed)
	if p.failure == nil {
		return nil
	}
	return r.explain(seed, p)
}

// text gives the Workflow as YAML, with its edits in comments.
func (d *design) text() string {
	var text strings.Builder
	data, _ := yaml.Marshal(d.workflow()) // It has only JSON's types.
	text.Write(data)
	for _, e := range d.edits {
		if after, words := d.edited(e); after != nil {
			fmt.Fprintf(&text, "# It may be edited so that %s.\n", words)
		}
	}
	return text.String()
}
