package main

import (
	"context"
	"fmt"
	"time"

	"github.com/reckon-dev/reckon/bench/internal/lab"
	"github.com/reckon-dev/reckon/bench/internal/report"
)

// upgrade gives all the Trios at once a revision that changes all their children, and makes one new Trio after another until that is done.
func (p *population) upgrade(ctx context.Context, reckon *lab.Reckon) error {
	p.Logf("upgrading %d instances", p.bulk)
	old, err := p.DefineByWorkflow(ctx, trio, trioWorkflow(trio, ""))
	if err != nil {
		return err
	}
	var took time.Duration
	var latencies []float64
	var meanwhile bool
	err = reckon.Profile(ctx, "bulk", func() (err error) {
		upgrades, began := p.trios.ExpectUpgrade(p.names[:p.bulk], old), time.Now()
		if _, err := p.DefineByWorkflow(ctx, trio, trioWorkflow(trio, "-upgraded")+allAtOnce); err != nil {
			return err
		}
		meanwhile = upgrades.Left() > 0
		latencies, err = p.probe(ctx, p.trios, func(ctx context.Context) error {
			ended, err := upgrades.Wait(ctx)
			took = ended.Sub(began)
			return err
		})
		return err
	})
	if err != nil {
		return err
	}
	section := &report.Section{Measure: "bulk", Title: fmt.Sprintf("one Trio at a time, while %d of %d instances are upgraded", p.bulk, len(p.names))}
	section.Add(upgradedRate, byReckon, perSecond(p.bulk, took))
	remark := ""
	if !meanwhile {
		remark = "the upgrade was over too soon"
	}
	judgeProbes(section, latencies, meanwhile, remark)
	return p.publish(section)
}
