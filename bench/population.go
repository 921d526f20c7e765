package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/reckon-dev/reckon/bench/internal/lab"
	"github.com/reckon-dev/reckon/bench/internal/report"
)

// fillBatch instances are made at once. If all that a size adds were, a larger size would also be a longer queue.
const fillBatch = 1000

// population is what the measures of many instances share.
type population struct {
	*bench
	dataDir string
	names   []string
	// The first split instances are Trios. That is all of them, unless bulk is to upgrade only some; the rest are then Bystanders.
	split             int
	trios, bystanders *lab.Driver
	// probes counts the lone instances made so far.
	probes int
	// lastRepair is the highest resident memory in the last repair that was watched, or else that of the empty process.
	lastRepair footprint
}

func (b *bench) populate(ctx context.Context) (err error) {
	p := &population{bench: b, names: lab.Names("old", slices.Max(b.populationSizes()))}
	p.split = len(p.names)
	if b.wants("bulk") {
		p.split = b.bulk
	}
	if b.wants("comparison") { // so that a failed build does not come after the rests
		if _, err := b.BuildProxy(ctx); err != nil {
			return err
		}
	}
	if p.dataDir, err = b.NewDir(); err != nil {
		return err
	}
	defer p.closeDrivers()
	err = b.WithReckon(ctx, p.dataDir, func(ctx context.Context, reckon *lab.Reckon) (err error) {
		if p.trios, err = b.driveWorkflow(ctx, trio, trioWorkflow(trio, ""), lab.Audited); err != nil {
			return err
		}
		if p.split < len(p.names) {
			if p.bystanders, err = b.driveWorkflow(ctx, bystander, trioWorkflow(bystander, ""), lab.Audited); err != nil {
				return err
			}
		}
		return p.grow(ctx, reckon)
	})
	switch {
	case err != nil:
		return err
	case b.wants("comparison"):
		return b.WithProxy(ctx, 0, p.startAgain)
	case b.wants("restart", "bulk"):
		return p.startAgain(ctx, nil)
	}
	return nil
}

func (p *population) closeDrivers() {
	for _, driver := range []*lab.Driver{p.trios, p.bystanders} {
		if driver != nil {
			driver.Close()
		}
	}
}

// commoner gives the kind with more instances, whose comparison takes longer, and the name of one of them.
func (p *population) commoner() (driver *lab.Driver, name string) {
	if 2*p.split < len(p.names) {
		return p.bystanders, p.names[(p.split+len(p.names))/2]
	}
	return p.trios, p.names[p.split/2]
}

// fill makes the instances in a range of indexes.
func (p *population) fill(ctx context.Context, from, to int) (total time.Duration, err error) {
	p.Logf("filling from %d to %d instances", from, to)
	for from < to {
		driver, end := p.bystanders, min(from+fillBatch, to)
		if from < p.split {
			driver, end = p.trios, min(end, p.split)
		}
		took, err := driver.Create(ctx, p.names[from:end]...)
		if err != nil {
			return 0, fmt.Errorf("after %d instances: %w", from, err)
		}
		p.Logf("%d instances; the last %d took %.1f ms each", end, end-from, millisecondsEach(took, end-from))
		from, total = end, total+took
	}
	return total, nil
}

// grow takes the population through its sizes, and measures at each what is wanted there.
func (p *population) grow(ctx context.Context, reckon *lab.Reckon) error {
	section := &report.Section{Measure: "scale", Title: "the cost of an instance with three children, on one worker with embedded NATS"}
	section.Notef("Times are for the instances added since the size before, up to %d at once. Memory is for all of them, above the empty process's.", fillBatch)
	if err := p.trios.WarmUp(ctx, warmInstances); err != nil {
		return err
	}
	growth, err := p.beginGrowth(ctx, reckon)
	if err != nil {
		return err
	}
	p.lastRepair = footprint{resident: growth.empty.resident}
	made := 0
	for _, size := range p.populationSizes() {
		if err := p.growTo(ctx, growth, section, made, size); err != nil {
			return err
		}
		made = size
		largest := size == len(p.names)
		if largest && p.wants("scale") {
			judgeGrowth(section, residentEach)
			if err := p.publish(section); err != nil {
				return err
			}
		}
		rests, probes := p.wants("rest") && slices.Contains(p.restSizes(), size), p.wants("resync") && largest
		if !rests && !probes {
			continue
		}
		if err := p.watchRepair(ctx, reckon, size, rests, probes); err != nil {
			return err
		}
	}
	return nil
}

func (p *population) growTo(ctx context.Context, growth *growth, section *report.Section, from, to int) error {
	began := time.Now()
	growth.forgetTime()
	if err := growth.grow(ctx, fmt.Sprint("scale-", to), func() (time.Duration, error) { return p.fill(ctx, from, to) }); err != nil {
		return err
	}
	resyncs, err := resyncsSince(growth.reckon, began)
	if err != nil {
		return err
	}
	if len(resyncs) > 0 {
		section.Notef("The way to %d instances included a resync, at %s.", to, clock(resyncs...))
	}
	if err := p.trios.ExpectChildren(ctx, lab.ConfigMap, to*trioChildren); err != nil || !p.wants("scale", "rest", "resync") {
		return err
	}
	now, err := weigh(ctx, growth.reckon, p.settle)
	if err != nil {
		return err
	}
	column := instancesColumn(to)
	growth.recordTime(&section.Table, column, to-from)
	growth.recordMemory(&section.Table, column, to, now)
	p.Logf("%s: %.2f ms of Reckon's processor time for each new one, and %.0f MB resident", column, millisecondsEach(growth.spent[0], to-from), now.resident/megabyte)
	return p.recordSurroundings(ctx, growth.reckon, &section.Table, column)
}

// recordSurroundings adds what else limits a population.
func (p *population) recordSurroundings(ctx context.Context, reckon *lab.Reckon, table *report.Table, column string) error {
	stored, err := reckon.Metric(ctx, "reckon_stream_bytes")
	if err != nil {
		return err
	}
	etcd, err := p.EtcdSize()
	if err != nil {
		return err
	}
	table.Add("both streams, MB", column, stored/megabyte)
	table.Add("etcd's database, MB", column, etcd/megabyte)
	for _, meter := range p.Meters() {
		usage, err := meter.Read()
		if err != nil {
			return err
		}
		table.Add("resident, MB: "+meter.Name, column, usage.Resident/megabyte)
	}
	return nil
}

func instancesColumn(size int) string { return fmt.Sprint(size, " instances") }
