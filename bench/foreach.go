package main

import (
	"context"
	"fmt"
	"time"

	"github.com/reckon-dev/reckon/bench/internal/lab"
	"github.com/reckon-dev/reckon/bench/internal/report"
)

const deletingEach = "ms each, to delete"

// forEach makes about as many children at either size, in a new Reckon each time, so that only the length of the list differs.
func (b *bench) forEach(ctx context.Context) error {
	total := 2 * b.forEachItems.large
	section := &report.Section{Measure: "foreach", Title: fmt.Sprintf("the cost of an item, over about %d ConfigMaps made by one instance at a time", total)}
	for _, items := range []int{b.forEachItems.small, b.forEachItems.large} {
		b.Logf("foreach: %d items", items)
		err := b.WithReckon(ctx, "", func(ctx context.Context, reckon *lab.Reckon) error {
			driver, err := b.driveWorkflow(ctx, fan, fanWorkflow(), lab.Unaudited)
			if err != nil {
				return err
			}
			defer driver.Close()
			driver.Spec = map[string]any{"items": lab.Names("item", b.forEachItems.small)}
			if err := driver.WarmUp(ctx, 1); err != nil {
				return err
			}
			return b.fanOut(ctx, reckon, driver, total/items, items, &section.Table)
		})
		if err != nil {
			return err
		}
	}
	judgeGrowth(section, deletingEach)
	return b.publish(section)
}

func (b *bench) fanOut(ctx context.Context, reckon *lab.Reckon, driver *lab.Driver, instances, items int, table *report.Table) error {
	driver.Spec = map[string]any{"items": lab.Names("item", items)}
	names, column, units := lab.Names("fan", instances), fmt.Sprint(items, " items"), instances*items
	oneByOne := func(act action) (total time.Duration, err error) {
		for _, name := range names {
			took, err := act(ctx, name)
			if err != nil {
				return 0, err
			}
			total += took
		}
		return total, nil
	}
	growth, err := b.beginGrowth(ctx, reckon)
	if err != nil {
		return err
	}
	if err := growth.grow(ctx, fmt.Sprint("foreach-", items), func() (time.Duration, error) { return oneByOne(driver.Create) }); err != nil {
		return err
	}
	if err := driver.ExpectChildren(ctx, lab.ConfigMap, units); err != nil {
		return err
	}
	now, err := weigh(ctx, reckon, b.settle)
	if err != nil {
		return err
	}
	growth.recordTime(table, column, units)
	growth.recordMemory(table, column, units, now)
	return reckon.Profile(ctx, fmt.Sprint("foreach-delete-", items), func() error {
		took, err := oneByOne(driver.Delete)
		if err != nil {
			return err
		}
		table.Add(deletingEach, column, millisecondsEach(took, units))
		return driver.ExpectChildren(ctx, lab.ConfigMap, 0)
	})
}
