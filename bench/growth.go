package main

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/reckon-dev/reckon/bench/internal/lab"
	"github.com/reckon-dev/reckon/bench/internal/report"
)

// growthBound is how much more a unit may cost at the larger size.
const growthBound = 1.3

// memory is in bytes.
type memory struct{ resident, peak, heap float64 }

// weigh reads resident memory before it forces a collection to find the live heap.
func weigh(ctx context.Context, reckon *lab.Reckon, pause time.Duration) (memory, error) {
	if err := lab.Sleep(ctx, pause); err != nil {
		return memory{}, err
	}
	usage, err := reckon.Read()
	if err != nil {
		return memory{}, err
	}
	heap, err := reckon.LiveHeap(ctx)
	return memory{usage.Resident, usage.Peak, heap}, err
}

// growth keeps what one Reckon has spent since it held nothing.
type growth struct {
	reckon *lab.Reckon
	// meters begin with Reckon's.
	meters []lab.Meter
	empty  memory
	wall   time.Duration
	spent  []time.Duration
}

func (b *bench) beginGrowth(ctx context.Context, reckon *lab.Reckon) (g *growth, err error) {
	g = &growth{reckon: reckon, meters: append([]lab.Meter{reckon.Meter}, b.Meters()...)}
	g.meters[0].Name, g.spent = byReckon, make([]time.Duration, len(g.meters))
	if g.empty, err = weigh(ctx, reckon, b.settle); err != nil {
		return nil, err
	}
	return g, lab.Quiet(ctx, g.meters...)
}

// grow adds the cost of some work, which tells how long it took.
func (g *growth) grow(ctx context.Context, profile string, work func() (time.Duration, error)) error {
	return g.reckon.Profile(ctx, profile, func() error {
		spent, err := lab.Spend(g.meters, func() error {
			took, err := work()
			g.wall += took
			if err != nil {
				return err
			}
			return lab.Quiet(ctx, g.reckon.Meter)
		})
		for i := range spent {
			g.spent[i] += spent[i]
		}
		return err
	})
}

// The rows that should not grow with size.
const (
	wallEach      = "ms each"
	processorEach = "processor ms each: "
	heapEach      = "live heap each, kB"
	residentEach  = "resident each, kB"
)

// forgetTime counts time from now on.
func (g *growth) forgetTime() {
	g.wall = 0
	clear(g.spent)
}

// recordTime adds all that has been spent so far, for each of so many units.
func (g *growth) recordTime(table *report.Table, column string, units int) {
	table.Add(wallEach, column, millisecondsEach(g.wall, units))
	for i, meter := range g.meters {
		table.Add(processorEach+meter.Name, column, millisecondsEach(g.spent[i], units))
	}
}

// recordMemory adds the memory now, in all and for each of so many units.
func (g *growth) recordMemory(table *report.Table, column string, units int, now memory) {
	table.Add(heapEach, column, (now.heap-g.empty.heap)/kilobyte/float64(units))
	table.Add(residentEach, column, (now.resident-g.empty.resident)/kilobyte/float64(units))
	table.Add("live heap, MB", column, now.heap/megabyte)
	table.Add("resident, MB", column, now.resident/megabyte)
	table.Add("peak resident, MB", column, now.peak/megabyte)
}

// judgeGrowth compares a table's last column with each other in time, in live heap, and in any further rows.
func judgeGrowth(section *report.Section, more ...string) {
	last := len(section.Columns) - 1
	for _, column := range section.Columns[:last] {
		for _, row := range append([]string{wallEach, processorEach + byReckon, heapEach}, more...) {
			small, large := section.Samples(row, column)[0], section.Samples(row, section.Columns[last])[0]
			ratio, remark := large/small, ""
			if small <= 0 || large <= 0 {
				ratio, remark = math.NaN(), "too little to tell from noise"
			}
			section.Judge(fmt.Sprintf("%s, at %s over %s", row, section.Columns[last], column), ratio, report.AtMost, growthBound, remark)
		}
	}
}

const (
	kilobyte = 1e3
	megabyte = 1e6
)

func milliseconds(duration time.Duration) float64 { return duration.Seconds() * 1000 }

func millisecondsEach(duration time.Duration, count int) float64 {
	return milliseconds(duration) / float64(count)
}

func perSecond(count int, duration time.Duration) float64 { return float64(count) / duration.Seconds() }

func sum(durations []time.Duration) (total time.Duration) {
	for _, duration := range durations {
		total += duration
	}
	return total
}
