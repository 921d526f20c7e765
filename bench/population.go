package main

import (
	"context"
	"fmt"
	"time"

	"github.com/reckon-dev/reckon/bench/internal/lab"
	"github.com/reckon-dev/reckon/bench/internal/report"
)

// population is what scale, restart and bulk share. Its first instances are the Trios that bulk upgrades, and the rest are Bystanders.
type population struct {
	*bench
	dataDir           string
	names             []string
	trios, bystanders *lab.Driver
}

func (b *bench) populate(ctx context.Context) (err error) {
	p := &population{bench: b, names: lab.Names("old", b.bulk)}
	if b.wants("scale") || b.wants("restart") {
		p.names = lab.Names("old", b.population.large)
	}
	if p.dataDir, err = b.NewDir(); err != nil {
		return err
	}
	defer p.closeDrivers()
	err = b.WithReckon(ctx, p.dataDir, func(ctx context.Context, reckon *lab.Reckon) (err error) {
		if p.trios, err = b.driveWorkflow(ctx, trio, trioWorkflow(trio, ""), lab.Audited); err != nil {
			return err
		}
		if p.bystanders, err = b.driveWorkflow(ctx, bystander, trioWorkflow(bystander, ""), lab.Audited); err != nil {
			return err
		}
		if b.wants("scale") {
			return p.scale(ctx, reckon)
		}
		_, err = p.fill(ctx, 0, len(p.names))
		return err
	})
	if err != nil || !b.wants("restart") && !b.wants("bulk") {
		return err
	}
	reckon, err := b.StartReckon(ctx, lab.Embedded(p.dataDir)...)
	if err != nil {
		return err
	}
	defer reckon.Stop()
	return reckon.Supervise(ctx, func(ctx context.Context) error {
		if err := p.restart(ctx, reckon); err != nil || !b.wants("bulk") {
			return err
		}
		return p.upgrade(ctx, reckon)
	})
}

func (p *population) closeDrivers() {
	for _, driver := range []*lab.Driver{p.trios, p.bystanders} {
		if driver != nil {
			driver.Close()
		}
	}
}

// fill makes the instances in a range of indexes.
func (p *population) fill(ctx context.Context, from, to int) (time.Duration, error) {
	p.Logf("filling from %d to %d instances", from, to)
	split := min(max(p.bulk, from), to)
	first, err := p.trios.Create(ctx, p.names[from:split]...)
	if err != nil {
		return 0, err
	}
	second, err := p.bystanders.Create(ctx, p.names[split:to]...)
	return first + second, err
}

func (p *population) scale(ctx context.Context, reckon *lab.Reckon) error {
	section := &report.Section{Measure: "scale", Title: "the cost of an instance with three children, over all made so far, with embedded NATS"}
	if err := p.trios.WarmUp(ctx, warmInstances); err != nil {
		return err
	}
	growth, err := p.beginGrowth(ctx, reckon)
	if err != nil {
		return err
	}
	var now memory
	var atRest float64
	made := 0
	for _, size := range []int{p.population.small, p.population.large} {
		if err := growth.grow(ctx, fmt.Sprint("scale-", size), func() (time.Duration, error) { return p.fill(ctx, made, size) }); err != nil {
			return err
		}
		made = size
		if err := lab.Sleep(ctx, p.settle); err != nil {
			return err
		}
		if size == p.population.large {
			if atRest, err = p.shareAtRest(ctx, reckon); err != nil {
				return err
			}
		}
		if now, err = weigh(ctx, reckon, 0); err != nil {
			return err
		}
		growth.record(&section.Table, fmt.Sprint(size, " instances"), size, now)
		if err := p.trios.ExpectChildren(ctx, size*trioChildren); err != nil {
			return err
		}
	}
	judgeGrowth(section, residentEach)
	section.Judge("resident at rest, MB", now.resident/megabyte, report.Under, 500, "the peak was "+report.Number(now.peak/megabyte))
	section.Judge("processor at rest, % of a core", 100*atRest, report.Under, 1, fmt.Sprintf("over %s, so perhaps without work that comes less often", p.rest))
	return p.publish(section)
}

// shareAtRest takes no profile, which would be most of the work.
func (p *population) shareAtRest(ctx context.Context, reckon *lab.Reckon) (float64, error) {
	p.Logf("resting for %s", p.rest)
	spent, err := lab.Spend([]lab.Meter{reckon.Meter}, func() error { return lab.Sleep(ctx, p.rest) })
	if err != nil {
		return 0, err
	}
	return spent[0].Seconds() / p.rest.Seconds(), nil
}
