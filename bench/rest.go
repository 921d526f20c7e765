package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/reckon-dev/reckon/bench/internal/lab"
	"github.com/reckon-dev/reckon/bench/internal/report"
)

const (
	// restBound is the target for the processor at rest, in percent of a core, with up to restBoundSize instances.
	restBound, restBoundSize = 0.7, 10_000
	// furtherBound is the target for the memory of each further instance, in kB.
	furtherBound = 25
	// spellsShown is enough for a repair and the removals of old data round it.
	spellsShown = 5

	restShare = "processor at rest, % of a core"
)

// footprint is resident memory, in bytes, with so many instances.
type footprint struct {
	instances int
	resident  float64
}

// window is a time in which Reckon is left alone, but for probes, and which holds one periodic repair: a resync and a comparison of each kind.
type window struct {
	*population
	start mark
	size  int
	// The next repair is expected between early and late.
	early, late time.Time

	trace   lab.Trace
	repairs repairs
	// latencies are those of the probes, and probed is what was repaired while they were made.
	latencies []float64
	probed    repairs
}

// watchRepair lasts for a whole period if it rests, and otherwise only until the next repair is through. It takes no profile, which would be most of the work.
func (p *population) watchRepair(ctx context.Context, reckon *lab.Reckon, size int, rests, probes bool) error {
	w, err := p.openWindow(ctx, reckon, size)
	if err != nil {
		return err
	}
	end := w.start.at
	if rests {
		end = end.Add(p.period)
		p.Logf("the rest at %d instances begins, and lasts until %s", size, clock(end))
	}
	p.Logf("the resync and comparisons are expected between %s and %s; leave the machine idle then", clock(w.early), clock(w.late))
	w.trace, err = reckon.Trace(ctx, func(ctx context.Context) (err error) {
		if probes {
			if err := w.probeRepair(ctx); err != nil {
				return err
			}
		}
		if err := w.start.awaitResyncLogged(ctx, w.late); err != nil {
			return err
		}
		if err := lab.Sleep(ctx, time.Until(end)); err != nil {
			return err
		}
		w.repairs, err = w.start.await(ctx, repairs.whole, w.late)
		return err
	})
	if err != nil {
		return err
	}
	p.Logf("the rest at %d instances has ended; %s", size, w.repairs)
	var sections []*report.Section
	if rests {
		sections = append(sections, w.restSection())
	}
	if probes {
		sections = append(sections, w.resyncSection())
	}
	w.addMemory(sections[0])
	w.noteSpells(sections[0])
	return p.publish(sections...)
}

// openWindow waits until no earlier work is under way.
func (p *population) openWindow(ctx context.Context, reckon *lab.Reckon, size int) (*window, error) {
	if err := awaitIdle(ctx, reckon); err != nil {
		return nil, err
	}
	start, err := p.mark(ctx, reckon)
	if err != nil {
		return nil, err
	}
	if size <= p.split { // the other kind, however common it will be, has no instances yet
		start.kind = trio
	}
	resyncs, err := reckon.Resyncs()
	due := slices.MaxFunc(append([]time.Time{reckon.Started}, resyncs...), time.Time.Compare).Add(p.period)
	// Each kind's period begins when its last comparison ended, so they drift apart.
	return &window{population: p, start: start, size: size, early: due.Add(-p.period / 30), late: due.Add(p.period / 10)}, err
}

// probeRepair makes probes only round the repair, so that they are a small part of what is spent at rest.
func (w *window) probeRepair(ctx context.Context) error {
	if err := w.start.awaitResyncLogged(ctx, w.early); err != nil {
		return err
	}
	from, err := w.mark(ctx, w.start.reckon)
	if err != nil {
		return err
	}
	w.Logf("the probes begin")
	driver, _ := w.commoner()
	w.latencies, err = w.probe(ctx, driver, func(ctx context.Context) (err error) {
		if err := w.start.awaitResyncLogged(ctx, w.late); err != nil {
			return err
		}
		w.probed, err = from.await(ctx, repairs.whole, w.late)
		return err
	})
	if err == nil {
		w.Logf("the probes have ended: the slowest took %.2f s; %s", slices.Max(w.latencies), w.probed)
	}
	return err
}

func (w *window) restSection() *report.Section {
	trace := w.trace
	section := &report.Section{Measure: "rest", Title: fmt.Sprintf("%s, from %s to %s", instancesColumn(w.size), clock(trace.Began), clock(trace.Ended))}
	length := trace.Ended.Sub(trace.Began)
	share := 100 * trace.Processor.Seconds() / length.Seconds()
	section.Add("length, s", byReckon, length.Seconds())
	section.Add("processor, s", byReckon, trace.Processor.Seconds())
	section.Add(restShare, byReckon, share)
	relation := report.AtMost
	if w.size > restBoundSize {
		relation = report.Unbounded
	}
	section.Judge(restShare+", repairs included", onlyIf(w.repairs.whole(), share), relation, restBound, w.repairs.String())
	section.Notef("Reckon looks for old data every 10 minutes, so a rest holds one or two such passes.")
	if len(w.latencies) > 0 {
		section.Notef("The processor time includes the work for %d probes.", len(w.latencies))
	}
	return section
}

func (w *window) resyncSection() *report.Section {
	section := &report.Section{Measure: "resync", Title: "one instance at a time, during the periodic resync and comparisons of " + instancesColumn(w.size)}
	judgeProbes(section, w.latencies, w.probed.whole(), w.probed.String())
	return section
}

// addMemory compares with the last window, which leaves out what a repair costs at any size.
func (w *window) addMemory(section *report.Section) {
	section.Add("highest resident, MB", byReckon, w.trace.Highest/megabyte)
	section.Add("resident at the end, MB", byReckon, w.trace.Resident/megabyte)
	last, now := w.lastRepair, footprint{w.size, w.trace.Highest}
	each := (now.resident - last.resident) / kilobyte / float64(now.instances-last.instances)
	remark := fmt.Sprintf("from %.0f MB with %d instances to %.0f MB with %d", last.resident/megabyte, last.instances, now.resident/megabyte, now.instances)
	section.Judge("resident for each further instance, repairs included, kB", onlyIf(w.repairs.whole(), each), report.AtMost, furtherBound, remark)
	w.lastRepair = now
}

func (w *window) noteSpells(section *report.Section) {
	spells := slices.SortedFunc(slices.Values(w.trace.Spells), func(a, b lab.Spell) int { return cmp.Compare(b.Processor, a.Processor) })
	for _, spell := range spells[:min(len(spells), spellsShown)] {
		section.Notef("Reckon was busy from %s to %s, and used %.2f s of processor time.", clock(spell.Began), clock(spell.Ended), spell.Processor.Seconds())
	}
}
