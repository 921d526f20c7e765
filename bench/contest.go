package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/reckon-dev/reckon/bench/internal/lab"
	"github.com/reckon-dev/reckon/bench/internal/report"
	"github.com/reckon-dev/reckon/bench/internal/stats"
)

// The contenders.
const (
	byReckon   = "Reckon"
	byOperator = "operator"
	byControl  = "operator again"
	byDriver   = "API server's limit"
)

// The rows whose ratios are given.
const (
	readyRate    = "ready a second"
	upgradedRate = "upgraded a second"
	deletedRate  = "deleted a second"
	loneLatency  = "create to Ready, ms"
)

// loneBound is the target for a lone instance's time, over the operator's.
const loneBound = 1.2

// contest measures throughput and a lone instance's latency. Each contender runs only during its own turn.
type contest struct {
	*bench
	contenders []string
	// kind is Reckon's. The operator's has the same name in another group.
	kind     lab.Kind
	workflow string
	// burst is the number of instances in a round of throughput, and life gives their phases.
	burst int
	life  func(driver *lab.Driver, count int) []phase
	// writesRow is the name of the row that counts API writes.
	writesRow string
	// extraMeters are read beside the control plane's.
	extraMeters []lab.Meter

	// dataDir lasts from turn to turn, so that Reckon works with the histories of earlier rounds in its store.
	dataDir          string
	throughput, lone report.Section
}

type ratioTarget struct {
	section  *report.Section
	row      string
	relation report.Relation
	bound    float64
}

func (t ratioTarget) compare() stats.Comparison {
	return stats.Compare(t.section.Samples(t.row, byReckon), t.section.Samples(t.row, byControl), t.section.Samples(t.row, byOperator))
}

func (b *bench) contest(ctx context.Context) error {
	c := b.newTrioContest("throughput", "lone")
	return c.run(ctx, c.trioTargets(0.9))
}

func (b *bench) newTrioContest(throughput, lone string) *contest {
	c := &contest{
		bench: b, contenders: []string{byReckon, byOperator, byControl},
		kind: trio, workflow: trioWorkflow(trio, ""), burst: b.instances, life: trioLife, writesRow: trioWrites,
	}
	if !b.noLimit {
		c.contenders = append(c.contenders, byDriver)
	}
	c.throughput.Measure, c.lone.Measure = throughput, lone
	return c
}

func (c *contest) trioTargets(rateBound float64) []ratioTarget {
	return []ratioTarget{
		{&c.throughput, readyRate, report.AtLeast, rateBound},
		{&c.throughput, deletedRate, report.AtLeast, rateBound},
		{&c.lone, loneLatency, report.AtMost, loneBound},
	}
}

func (c *contest) run(ctx context.Context, targets []ratioTarget) error {
	if err := c.prepare(ctx); err != nil {
		return err
	}
	targets = slices.DeleteFunc(targets, func(target ratioTarget) bool { return !c.wants(target.section.Measure) })
	unclear := func(target ratioTarget) bool { return !target.compare().Clear() }
	rounds := 0
	for ; rounds < c.rounds || rounds < c.maxRounds && slices.ContainsFunc(targets, unclear); rounds++ {
		for _, i := range stats.Order(len(c.contenders), rounds) {
			c.Logf("round %d: %s", rounds+1, c.contenders[i])
			if err := c.enter(ctx, c.contenders[i], c.play); err != nil {
				return fmt.Errorf("%s: %w", c.contenders[i], err)
			}
		}
	}
	for _, target := range targets {
		comparison := target.compare()
		target.section.Judge(target.row+", over the operator's", comparison.Ratio.Median, target.relation, target.bound, remark(comparison, target.bound))
	}
	c.throughput.Title = fmt.Sprintf("%d %ss at once; median and range of %d rounds", c.burst, c.kind.Name, rounds)
	c.lone.Title = fmt.Sprintf("one %s at a time, %d in a round; median and range of %d rounds' medians", c.kind.Name, c.samples, rounds)
	return c.publish(&c.throughput, &c.lone)
}

// prepare defines both kinds and warms the API server, which is slow over its first requests of each sort.
func (c *contest) prepare(ctx context.Context) (err error) {
	c.throughput.Columns, c.lone.Columns = c.contenders, c.contenders
	if c.dataDir, err = c.NewDir(); err != nil || slices.Contains(c.warmed, c.kind) {
		return err
	}
	if err := c.DefineByCRD(ctx, operatorKind(c.kind)); err != nil {
		return err
	}
	for _, contender := range []string{byReckon, byOperator} {
		c.Logf("warming up: %s", contender)
		if err := c.enter(ctx, contender, func(ctx context.Context, t turn) error { return t.driver.WarmUp(ctx, c.burst/2+1) }); err != nil {
			return err
		}
	}
	c.warmed = append(c.warmed, c.kind)
	return nil
}

// enter starts a contender, and stops it once play returns.
func (c *contest) enter(ctx context.Context, contender string, play func(context.Context, turn) error) error {
	if contender == byReckon {
		return c.WithReckon(ctx, c.dataDir, func(ctx context.Context, reckon *lab.Reckon) error {
			driver, err := c.driveWorkflow(ctx, c.kind, c.workflow, lab.Unaudited)
			if err != nil {
				return err
			}
			defer driver.Close()
			return play(ctx, turn{contender, driver, reckon.Process, reckon.Profile})
		})
	}
	driver, err := c.Drive(ctx, operatorKind(c.kind), lab.Unaudited)
	if err != nil {
		return err
	}
	defer driver.Close()
	unprofiled := func(_ context.Context, _ string, do func() error) error { return do() }
	if contender == byDriver {
		c.PlayOperator(driver)
		return play(ctx, turn{contender, driver, nil, unprofiled})
	}
	operator, err := c.StartOperator(ctx, c.kind)
	if err != nil {
		return err
	}
	defer operator.Stop()
	return operator.Supervise(ctx, func(ctx context.Context) error { return play(ctx, turn{contender, driver, operator, unprofiled}) })
}

// remark says how far a ratio can be trusted.
func remark(c stats.Comparison, bound float64) string {
	text := fmt.Sprintf("%.2f to %.2f; control %.2f, %.2f to %.2f: ", c.Ratio.Low, c.Ratio.High, c.Control.Median, c.Control.Low, c.Control.High)
	switch {
	case !c.Ratio.Confident:
		return text + "too few rounds to tell from noise"
	case c.Clear():
		text += "clear of the control"
	default:
		text += "not clear of the control"
	}
	if c.Ratio.Low < bound && bound < c.Ratio.High {
		text += "; the target lies within the interval"
	}
	return text
}
