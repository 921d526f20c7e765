package main

import (
	"context"
	"time"

	"github.com/reckon-dev/reckon/bench/internal/lab"
	"github.com/reckon-dev/reckon/bench/internal/report"
)

// comparison breaks Reckon's connections to the API server, after which it compares every kind, and makes probes until it has.
func (p *population) comparison(ctx context.Context, reckon *lab.Reckon, proxy *lab.Proxy) error {
	p.Logf("breaking the connections to the API server")
	from, err := p.mark(ctx, reckon)
	if err != nil {
		return err
	}
	var done repairs
	var trace lab.Trace
	driver, _ := p.commoner()
	latencies, err := p.probe(ctx, driver, func(ctx context.Context) (err error) {
		trace, err = reckon.Trace(ctx, func(ctx context.Context) (err error) {
			if err := proxy.Cut(); err != nil {
				return err
			}
			done, err = from.await(ctx, repairs.compared, time.Now().Add(comparisonPatience))
			return err
		})
		return err
	})
	if err != nil {
		return err
	}
	section := &report.Section{Measure: "comparison", Title: "one instance at a time, during the comparisons that follow a broken connection, with " + instancesColumn(len(p.names))}
	section.Add("until they are seen to have ended, s", byReckon, trace.Ended.Sub(trace.Began).Seconds())
	section.Add("processor, s", byReckon, trace.Processor.Seconds())
	section.Add("highest resident, MB", byReckon, trace.Highest/megabyte)
	judgeProbes(section, latencies, done.compared(), done.String())
	return p.publish(section)
}
