package main

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reckon-dev/reckon/bench/internal/lab"
	"github.com/reckon-dev/reckon/bench/internal/report"
)

// probePause keeps the lone instances a small part of the load.
const probePause = 500 * time.Millisecond

// upgrade gives all the Trios at once a revision that changes all their children, and makes one new Trio after another until that is done.
func (p *population) upgrade(ctx context.Context, reckon *lab.Reckon) error {
	p.Logf("upgrading %d instances", p.bulk)
	old, err := p.DefineByWorkflow(ctx, trio, trioWorkflow(trio, ""))
	if err != nil {
		return err
	}
	var took time.Duration
	var latencies []float64
	err = reckon.Profile(ctx, "bulk", func() error {
		upgrades, began := p.trios.ExpectUpgrade(p.names[:p.bulk], old), time.Now()
		if _, err := p.DefineByWorkflow(ctx, trio, trioWorkflow(trio, "-upgraded")+allAtOnce); err != nil {
			return err
		}
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error {
			ended, err := upgrades.Wait(ctx)
			took = ended.Sub(began)
			return err
		})
		group.Go(func() error {
			for upgrades.Left() > 0 {
				latency, err := p.trios.Create(ctx, fmt.Sprint("probe-", len(latencies)))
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
		return group.Wait()
	})
	if err != nil {
		return err
	}
	section := &report.Section{Measure: "bulk", Title: fmt.Sprintf("one Trio at a time, while %d of %d instances are upgraded", p.bulk, len(p.names))}
	section.Add("upgraded a second", byReckon, perSecond(p.bulk, took))
	section.Add("lone instances made meanwhile", byReckon, float64(len(latencies)))
	for _, latency := range latencies {
		section.Add("create to Ready, s", byReckon, latency)
	}
	slowest, remark := math.NaN(), "the upgrade was over too soon"
	if len(latencies) > 0 {
		slowest, remark = slices.Max(latencies), ""
	}
	section.Judge("the slowest create to Ready, s", slowest, report.AtMost, 2, remark)
	return p.publish(section)
}
