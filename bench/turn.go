package main

import (
	"context"
	"slices"
	"time"

	"github.com/reckon-dev/reckon/bench/internal/lab"
	"github.com/reckon-dev/reckon/bench/internal/report"
	"github.com/reckon-dev/reckon/bench/internal/stats"
)

const (
	// warmInstances open a new process's connections and fill its caches.
	warmInstances = 16
	// lonePause lets all that one instance caused end before the next is made.
	lonePause = 40 * time.Millisecond

	trioWrites = "API writes a life, the driver's 2 included"
)

// turn is one contender's part in a round.
type turn struct {
	contender string
	driver    *lab.Driver
	// process is nil if the driver does the work.
	process *lab.Process
	profile func(ctx context.Context, name string, do func() error) error
}

func (c *contest) play(ctx context.Context, t turn) error {
	if err := t.driver.WarmUp(ctx, warmInstances); err != nil {
		return err
	}
	meters := slices.Concat(c.Meters(), c.extraMeters)
	if t.process != nil {
		own := t.process.Meter
		own.Name = "contender"
		meters = append([]lab.Meter{own}, meters...)
	}
	if c.wants(c.lone.Measure) {
		if err := t.profile(ctx, c.lone.Measure, func() error { return c.timeLone(ctx, t, meters) }); err != nil {
			return err
		}
	}
	if !c.wants(c.throughput.Measure) {
		return nil
	}
	return t.profile(ctx, c.throughput.Measure, func() error { return c.timeBurst(ctx, t, meters) })
}

func (c *contest) timeLone(ctx context.Context, t turn, meters []lab.Meter) error {
	if err := lab.Quiet(ctx, meters...); err != nil {
		return err
	}
	names := lab.Names("lone", c.samples)
	var latencies []float64
	for _, name := range names {
		took, err := t.driver.Create(ctx, name)
		if err == nil {
			err = lab.Sleep(ctx, lonePause)
		}
		if err != nil {
			return err
		}
		latencies = append(latencies, milliseconds(took))
	}
	c.lone.Add(loneLatency, t.contender, stats.Median(latencies))
	_, err := t.driver.Delete(ctx, names...)
	return err
}

func (c *contest) timeBurst(ctx context.Context, t turn, meters []lab.Meter) error {
	before, err := c.Requests(ctx)
	if err == nil {
		err = lab.Quiet(ctx, meters...)
	}
	if err != nil {
		return err
	}
	if err := timeLives(ctx, &c.throughput.Table, t.contender, c.burst, meters, c.life(t.driver, c.burst)); err != nil {
		return err
	}
	after, err := c.Requests(ctx)
	if err != nil {
		return err
	}
	c.throughput.Add(c.writesRow, t.contender, (after.Writes-before.Writes)/float64(c.burst))
	c.throughput.Add("API reads a life", t.contender, (after.Reads-before.Reads)/float64(c.burst))
	if t.process == nil {
		return nil
	}
	usage, err := t.process.Read()
	c.throughput.Add("peak resident, MB", t.contender, usage.Peak/megabyte)
	return err
}

// action changes instances, and tells how long it was until all had followed.
type action func(ctx context.Context, names ...string) (time.Duration, error)

// phase is a part of a life, which all instances go through at once.
type phase struct {
	row string
	act action
	// check proves that the work was done. It is not timed.
	check func(context.Context) error
}

func trioLife(driver *lab.Driver, count int) []phase {
	children := func(want int) func(context.Context) error {
		return func(ctx context.Context) error { return driver.ExpectChildren(ctx, lab.ConfigMap, want) }
	}
	return []phase{{readyRate, driver.Create, children(count * trioChildren)}, {deletedRate, driver.Delete, children(0)}}
}

// timeLives adds the rate of each phase, and the processor time for a whole life.
func timeLives(ctx context.Context, table *report.Table, column string, count int, meters []lab.Meter, life []phase) error {
	names, total := lab.Names("burst", count), make([]time.Duration, len(meters))
	for _, phase := range life {
		spent, err := lab.Spend(meters, func() error {
			took, err := phase.act(ctx, names...)
			if err != nil {
				return err
			}
			table.Add(phase.row, column, perSecond(count, took))
			return lab.Quiet(ctx, meters...)
		})
		if err != nil {
			return err
		}
		for i := range spent {
			total[i] += spent[i]
		}
		if err := phase.check(ctx); err != nil {
			return err
		}
	}
	for i, meter := range meters {
		table.Add("processor ms a life: "+meter.Name, column, millisecondsEach(total[i], count))
	}
	table.Add("processor ms a life: all", column, millisecondsEach(sum(total), count))
	return nil
}
