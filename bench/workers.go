package main

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/reckon-dev/reckon/bench/internal/lab"
	"github.com/reckon-dev/reckon/bench/internal/report"
	"github.com/reckon-dev/reckon/events"
)

const (
	workerCount = 3
	// shareSlack is "about", in points of a percentage. Hashing 256 buckets gives a standard deviation of 3.
	shareSlack = 10

	together      = "together"
	instanceShare = "share of the instances, %"
)

// team is the workers of one installation.
type team []*lab.Reckon

func workerName(index int) string { return fmt.Sprint("worker ", index+1) }

func (b *bench) workers(ctx context.Context) error {
	b.Logf("starting %d NATS nodes and %[1]d workers", workerCount)
	url, stop, err := b.StartNATS(ctx, workerCount)
	if err != nil {
		return err
	}
	defer stop()
	var members team
	for i := range workerCount {
		reckon, err := b.StartReckon(ctx, "--nats", url)
		if err != nil {
			return err
		}
		defer reckon.Stop()
		reckon.Name, members = workerName(i), append(members, reckon)
	}
	section := &report.Section{Measure: "workers", Title: fmt.Sprintf(
		"%d Trios, three workers, and three NATS nodes that sync every write and run in the driver's process", b.shared)}
	if err := members.supervise(ctx, func(ctx context.Context) error { return b.share(ctx, members, &section.Table) }); err != nil {
		return err
	}
	furthest := 0.0
	for i := range members {
		furthest = max(furthest, math.Abs(section.Samples(instanceShare, workerName(i))[0]-100.0/workerCount))
	}
	section.Judge("the share furthest from a third, points", furthest, report.AtMost, shareSlack, "")
	return b.publish(section)
}

func (t team) supervise(ctx context.Context, do func(context.Context) error) error {
	if len(t) == 0 {
		return do(ctx)
	}
	return t[0].Supervise(ctx, func(ctx context.Context) error { return t[1:].supervise(ctx, do) })
}

func (b *bench) share(ctx context.Context, members team, table *report.Table) error {
	if err := lab.Until(ctx, "the workers to share the buckets", func() error { return members.settled(ctx) }); err != nil {
		return err
	}
	driver, err := b.driveWarmTrios(ctx)
	if err != nil {
		return err
	}
	defer driver.Close()
	var meters []lab.Meter
	empty := make([]memory, len(members))
	for i, member := range members {
		meters = append(meters, member.Meter)
		if empty[i], err = weigh(ctx, member, 0); err != nil {
			return err
		}
	}
	life := trioLife(driver, b.shared)
	made := life[0].check
	life[0].check = func(ctx context.Context) error {
		return errors.Join(made(ctx), members.recordShares(ctx, table, empty, b.shared))
	}
	return members[0].Profile(ctx, "workers", func() error { return timeLives(ctx, table, together, b.shared, append(meters, b.Meters()...), life) })
}

func (t team) settled(ctx context.Context) error {
	buckets, total, err := t.metric(ctx, "reckon_buckets")
	if err != nil {
		return err
	}
	for _, own := range buckets {
		if own == 0 || total != events.Buckets {
			return fmt.Errorf("they have %v", buckets)
		}
	}
	return nil
}

func (t team) metric(ctx context.Context, name string) (each []float64, total float64, err error) {
	for _, member := range t {
		value, problem := member.Metric(ctx, name)
		each, total, err = append(each, value), total+value, errors.Join(err, problem)
	}
	return each, total, err
}

func (t team) recordShares(ctx context.Context, table *report.Table, empty []memory, count int) error {
	instances, total, err := t.metric(ctx, "reckon_instances")
	if err != nil {
		return err
	}
	if total != float64(count) {
		return fmt.Errorf("the workers hold %v of %d instances", instances, count)
	}
	for i, member := range t {
		now, err := weigh(ctx, member, 0)
		if err != nil {
			return err
		}
		table.Add(instanceShare, member.Name, 100*instances[i]/total)
		table.Add("live heap for them, MB", member.Name, (now.heap-empty[i].heap)/megabyte)
		table.Add("resident, MB", member.Name, now.resident/megabyte)
	}
	return nil
}
