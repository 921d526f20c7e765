package main

import (
	"context"
	"fmt"
	"time"

	"github.com/reckon-dev/reckon/bench/internal/lab"
	"github.com/reckon-dev/reckon/bench/internal/report"
	"github.com/reckon-dev/reckon/bench/internal/stats"
)

const delaySamples = 21

// delayedContest is the Trio's contest, with the API server as far from each contender as on a real network.
func (b *bench) delayedContest(ctx context.Context) error {
	return b.WithProxy(ctx, b.delay, func(ctx context.Context, proxy *lab.Proxy) error {
		requests, err := medianDelay(ctx, proxy.RequestDelay)
		if err != nil {
			return err
		}
		events, err := medianDelay(ctx, proxy.EventDelay)
		if err != nil {
			return err
		}
		note := fmt.Sprintf("A proxy holds all that the API server sends a contender for %s. Measured before the rounds, it adds %.2f ms to a request and %.2f ms to a watch event.",
			b.delay, requests, events)
		if min(requests, events) < milliseconds(b.delay)/2 {
			return fmt.Errorf("the delay is not in force: %s", note)
		}
		c := b.newTrioContest("delayed-throughput", "delayed-lone")
		c.extraMeters = []lab.Meter{proxy.Meter}
		for _, section := range []*report.Section{&c.throughput, &c.lone} {
			section.Notef("%s The driver's own creates, deletes and watch are not delayed.", note)
		}
		return c.run(ctx, c.trioTargets(1))
	})
}

// medianDelay is in milliseconds.
func medianDelay(ctx context.Context, measure func(context.Context) (time.Duration, error)) (float64, error) {
	var samples []float64
	for range delaySamples {
		delay, err := measure(ctx)
		if err != nil {
			return 0, err
		}
		samples = append(samples, milliseconds(delay))
	}
	return stats.Median(samples), nil
}
