package main

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reckon-dev/reckon/bench/internal/lab"
	"github.com/reckon-dev/reckon/bench/internal/report"
)

const (
	probePrefix = "probe-"
	// probePause keeps the lone instances a small part of the load. The worst time may be missed by as much.
	probePause = 250 * time.Millisecond
	// worstBound is the target for the worst time, in seconds.
	worstBound = 2

	probeLatency = "create to Ready, s"
	worstLatency = "the slowest create to Ready, s"
)

// probe makes one instance after another while do runs, and gives the seconds that each took to be Ready.
func (p *population) probe(ctx context.Context, driver *lab.Driver, do func(context.Context) error) (latencies []float64, err error) {
	var finished atomic.Bool
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer finished.Store(true)
		return do(ctx)
	})
	group.Go(func() error {
		for len(latencies) == 0 || !finished.Load() {
			p.probes++
			latency, err := driver.Create(ctx, fmt.Sprint(probePrefix, p.probes))
			if err != nil {
				return err
			}
			latencies = append(latencies, latency.Seconds())
			if err := lab.Sleep(ctx, probePause); err != nil {
				return err
			}
		}
		return nil
	})
	err = group.Wait()
	return latencies, err
}

// judgeProbes gives no verdict unless what the probes were to meet is proven to have happened meanwhile.
func judgeProbes(section *report.Section, latencies []float64, proven bool, proof string) {
	section.Add("lone instances made meanwhile", byReckon, float64(len(latencies)))
	for _, latency := range latencies {
		section.Add(probeLatency, byReckon, latency)
	}
	section.Judge(worstLatency, onlyIf(proven, slices.Max(latencies)), report.AtMost, worstBound, proof)
}

// onlyIf leaves a value that rests on nothing unmeasured.
func onlyIf(proven bool, value float64) float64 {
	if !proven {
		return math.NaN()
	}
	return value
}
