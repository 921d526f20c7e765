package main

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reckon-dev/reckon/bench/internal/lab"
	"github.com/reckon-dev/reckon/bench/internal/report"
)

const strayWrites = "API writes to other instances and their children"

// startAgain takes the measures that follow a clean stop. Only comparison needs the proxy.
func (p *population) startAgain(ctx context.Context, proxy *lab.Proxy) error {
	p.Logf("starting Reckon again")
	driver, _ := p.commoner()
	waiting, err := driver.Submit(ctx, probePrefix+"while-down")
	if err != nil {
		return err
	}
	reckon, err := p.StartReckon(ctx, lab.Embedded(p.dataDir)...)
	if err != nil {
		return err
	}
	defer reckon.Stop()
	return reckon.Supervise(ctx, func(ctx context.Context) error {
		if err := p.restart(ctx, reckon, waiting); err != nil {
			return err
		}
		if p.wants("comparison") {
			if err := p.comparison(ctx, reckon, proxy); err != nil {
				return err
			}
		}
		if !p.wants("bulk") {
			return nil
		}
		return p.upgrade(ctx, reckon)
	})
}

// startUp has the times from the start of a process.
type startUp struct {
	created, edited, ready, idle time.Duration
	repairs                      repairs
}

// restart follows a new process until it has compared and looked at everything, and makes probes meanwhile.
func (p *population) restart(ctx context.Context, reckon *lab.Reckon, waiting *lab.Expectation) error {
	driver, edited := p.commoner()
	var s startUp
	latencies, err := p.probe(ctx, driver, func(ctx context.Context) error {
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error {
			at, err := waiting.Wait(ctx)
			s.created = at.Sub(reckon.Started)
			return err
		})
		group.Go(func() error {
			_, err := driver.Edit(ctx, "edited", edited)
			s.edited = time.Since(reckon.Started)
			return err
		})
		group.Go(func() error {
			return reckon.Profile(ctx, "restart", func() (err error) {
				if err := reckon.AwaitReady(ctx); err != nil {
					return err
				}
				s.ready = time.Since(reckon.Started)
				s.repairs, err = mark{reckon: reckon, kind: driver.Kind()}.await(ctx, repairs.compared, time.Now().Add(comparisonPatience))
				s.idle = time.Since(reckon.Started)
				return err
			})
		})
		return group.Wait()
	})
	if err != nil || !p.wants("restart") {
		return err
	}
	// The pause also gives any write that is held back time to come.
	now, err := weigh(ctx, reckon, p.settle)
	if err != nil {
		return err
	}
	usage, err := reckon.Read()
	if err != nil {
		return err
	}
	section := &report.Section{Measure: "restart", Title: "from the start of the process, with " + instancesColumn(len(p.names))}
	section.Add("an instance made while it was down is Ready, s", byReckon, s.created.Seconds())
	section.Add("/readyz passes, s", byReckon, s.ready.Seconds())
	section.Add("nothing is left to look at, s", byReckon, s.idle.Seconds())
	section.Add("processor, s", byReckon, usage.Processor.Seconds())
	section.Add("live heap, MB", byReckon, now.heap/megabyte)
	section.Add("resident, MB", byReckon, now.resident/megabyte)
	section.Add("peak resident, MB", byReckon, now.peak/megabyte)
	judgeProbes(section, append(latencies, s.created.Seconds()), true, s.repairs.String())
	section.Judge("an edited instance is Ready, s", s.edited.Seconds(), report.AtMost, 10, "")
	if p.wants("comparison") {
		section.Notef("Reckon reached the API server through a proxy that adds no delay, so that its connections could be broken next.")
	}
	if err := p.judgeWrites(section, reckon.Started, edited); err != nil {
		return err
	}
	return p.publish(section)
}

func (p *population) judgeWrites(section *report.Section, since time.Time, edited string) error {
	writes, err := p.AuditedWrites(since)
	if err != nil {
		return err
	}
	expected, stray, others := 0, 0, map[string]int{}
	for _, write := range writes {
		switch object := write.ObjectRef; {
		case strings.HasPrefix(object.Name, probePrefix), strings.HasPrefix(object.Name, edited):
			expected++
		case object.APIGroup == trio.Group, object.Resource == "configmaps":
			stray++
		default:
			others[write.Verb+" "+object.Resource]++
		}
	}
	if expected == 0 {
		return errors.New("the audit log lacks even the writes for the probes and the edit")
	}
	section.Add("API writes for the probes and the edit", byReckon, float64(expected))
	for _, other := range slices.Sorted(maps.Keys(others)) {
		section.Add("API writes: "+other, byReckon, float64(others[other]))
	}
	section.Judge(strayWrites, float64(stray), report.AtMost, 0, "")
	return nil
}
