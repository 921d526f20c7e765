package main

import (
	"context"
	"fmt"
	"time"

	"github.com/reckon-dev/reckon/bench/internal/lab"
	"github.com/reckon-dev/reckon/bench/internal/report"
)

const (
	// allAtOnce is a policy to add to a Workflow's spec.
	allAtOnce = "  rollout: {waves: [{size: 100%}]}\n"
	// harmlessSuffix changes every template, and nothing that is rendered.
	harmlessSuffix = "${''}"

	rolloutTime          = "apply to all Ready, s"
	inWaves, withNoWaves = "default policy", "all at once"
)

// rolloutFleet is Trios that are given one revision after another.
type rolloutFleet struct {
	*bench
	names    []string
	trios    *lab.Driver
	revision string
}

func (b *bench) rollouts(ctx context.Context) error {
	dataDir, err := b.NewDir()
	if err != nil {
		return err
	}
	return b.WithReckon(ctx, dataDir, func(ctx context.Context, _ *lab.Reckon) (err error) {
		f := &rolloutFleet{bench: b, names: lab.Names("fleet", b.fleet)}
		if f.trios, err = b.driveWorkflow(ctx, trio, trioWorkflow(trio, ""), lab.Audited); err != nil {
			return err
		}
		defer f.trios.Close()
		b.Logf("making %d instances", len(f.names))
		if _, err := f.trios.Create(ctx, f.names...); err != nil {
			return err
		}
		if f.revision, err = b.AwaitRollout(ctx, trio, len(f.names)); err != nil {
			return err
		}
		if b.wants("harmless") {
			err = f.harmless(ctx)
		}
		if err == nil && b.wants("rollout") {
			err = f.comparePolicies(ctx)
		}
		if err == nil {
			_, err = f.trios.Delete(ctx, f.names...)
		}
		return err
	})
}

// apply returns once the revision is rolled out.
func (f *rolloutFleet) apply(ctx context.Context, manifest string) error {
	if _, err := f.DefineByWorkflow(ctx, trio, manifest); err != nil {
		return err
	}
	revision, err := f.AwaitRollout(ctx, trio, len(f.names))
	if err == nil && revision == f.revision {
		err = fmt.Errorf("the edit left the revision at %s", revision)
	}
	f.revision = revision
	return err
}

// writes counts what has been asked of children, and of all else, since a time.
func (f *rolloutFleet) writes(since time.Time) (children, others int, err error) {
	writes, err := f.AuditedWrites(since)
	for _, write := range writes {
		switch write.ObjectRef.Resource {
		case "configmaps":
			children++
		case "leases":
		default:
			others++
		}
	}
	return children, others, err
}

func (f *rolloutFleet) harmless(ctx context.Context) error {
	f.Logf("applying a harmless revision")
	began := time.Now()
	if err := f.apply(ctx, trioWorkflow(trio, harmlessSuffix)); err != nil {
		return err
	}
	took := time.Since(began)
	if err := lab.Sleep(ctx, f.settle); err != nil { // a write may follow the rollout's end
		return err
	}
	children, others, err := f.writes(began)
	if err != nil {
		return err
	}
	section := &report.Section{Measure: "harmless", Title: fmt.Sprintf("a revision that changes no child, over %d instances", len(f.names))}
	section.Add("apply to rolled out, s", byReckon, took.Seconds())
	section.Add("other writes, an instance", byReckon, float64(others)/float64(len(f.names)))
	section.Judge("writes to children", float64(children), report.AtMost, 0, "")
	return f.publish(section)
}

// comparePolicies takes them in an order that favours neither if each revision costs more than the last.
func (f *rolloutFleet) comparePolicies(ctx context.Context) error {
	section := &report.Section{Measure: "rollout", Title: fmt.Sprintf("a revision that changes every child, over %d instances", len(f.names))}
	policies, total, first := map[string]string{withNoWaves: allAtOnce}, map[string]time.Duration{}, time.Now()
	order := []string{withNoWaves, inWaves, inWaves, withNoWaves}
	for i, policy := range order {
		f.Logf("rolling out a revision: %s", policy)
		upgrades, began := f.trios.ExpectUpgrade(f.names, f.revision), time.Now()
		if err := f.apply(ctx, trioWorkflow(trio, fmt.Sprint("-", i))+policies[policy]); err != nil {
			return err
		}
		ended, err := upgrades.Wait(ctx)
		if err != nil {
			return err
		}
		total[policy] += ended.Sub(began)
		section.Add(rolloutTime, policy, ended.Sub(began).Seconds())
	}
	children, _, err := f.writes(first)
	if err != nil {
		return err
	}
	if want := len(order) * len(f.names) * trioChildren; children < want {
		return fmt.Errorf("%d writes to children were audited, where the revisions need %d", children, want)
	}
	section.Judge("time under the default policy, over that of all at once", total[inWaves].Seconds()/total[withNoWaves].Seconds(), report.AtMost, 1.5, "")
	return f.publish(section)
}
