package main

import (
	"context"
	"fmt"
	"time"

	"github.com/reckon-dev/reckon/bench/internal/lab"
	"github.com/reckon-dev/reckon/bench/internal/report"
)

// history edits the same instances again and again. Each edit is a run that changes all three children.
func (b *bench) history(ctx context.Context) error {
	section := &report.Section{Measure: "history", Title: fmt.Sprintf("the cost of a run, over all the runs so far of %d Trios", b.histories)}
	err := b.WithReckon(ctx, "", func(ctx context.Context, reckon *lab.Reckon) error {
		driver, err := b.driveWarmTrios(ctx)
		if err != nil {
			return err
		}
		defer driver.Close()
		names := lab.Names("history", b.histories)
		if err := b.lengthen(ctx, reckon, driver, names, &section.Table); err != nil {
			return err
		}
		_, err = driver.Delete(ctx, names...)
		return err
	})
	if err != nil {
		return err
	}
	// An average over all runs would hide half of a steady rise.
	judgeGrowth(section, b.latestRunsEach())
	return b.publish(section)
}

func (b *bench) latestRunsEach() string {
	return fmt.Sprintf("ms each, of the last %d runs", b.historyRuns.small)
}

func (b *bench) lengthen(ctx context.Context, reckon *lab.Reckon, driver *lab.Driver, names []string, table *report.Table) error {
	growth, err := b.beginGrowth(ctx, reckon)
	if err != nil {
		return err
	}
	var runs []time.Duration
	run := func() (time.Duration, error) {
		if len(runs) == 0 {
			return driver.Create(ctx, names...)
		}
		return driver.Edit(ctx, fmt.Sprint("edit-", len(runs)), names...)
	}
	for _, length := range []int{b.historyRuns.small, b.historyRuns.large} {
		b.Logf("history: up to %d runs", length)
		err := growth.grow(ctx, fmt.Sprint("history-", length), func() (time.Duration, error) {
			from := len(runs)
			for len(runs) < length {
				took, err := run()
				if err != nil {
					return 0, err
				}
				runs = append(runs, took)
			}
			return sum(runs[from:]), nil
		})
		if err != nil {
			return err
		}
		now, err := weigh(ctx, reckon, b.settle)
		if err != nil {
			return err
		}
		column, window := fmt.Sprint(length, " runs"), b.historyRuns.small
		growth.recordTime(table, column, length*len(names))
		growth.recordMemory(table, column, length*len(names), now)
		table.Add(b.latestRunsEach(), column, millisecondsEach(sum(runs[length-window:]), window*len(names)))
	}
	return nil
}
