package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/reckon-dev/reckon/engine/rollout"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/output"
	"github.com/reckon-dev/reckon/projections/history"
	"github.com/reckon-dev/reckon/projections/inspect"
	"github.com/reckon-dev/reckon/projections/story"
)

// This file has what each command does when its argument is workflow/NAME.

func (v *statusView) showWorkflow(ctx context.Context, f *instanceFlags, in *inspect.Installation, found inspect.FoundWorkflow, watch bool) error {
	report := found.Report()
	if in.Store == nil && v.encoder == nil && len(report.Waves) > 0 {
		defer fmt.Fprintf(f.cmd.ErrOrStderr(), "\n%s\n", output.Line(in.NeedStore("Showing each wave's instances").Error()))
	}
	f.warnIfNoWorker(ctx, in, report.State())
	if !watch {
		return v.show(report)
	}
	return in.FollowWorkflow(ctx, found, func(found inspect.FoundWorkflow) (bool, error) {
		report := found.Report()
		return report.IsGone(), v.show(report)
	})
}

// waitForWorkflow is as [waiter.wait]. Number is as in [inspect.Installation.WaitForWorkflow].
func (w *waiter) waitForWorkflow(ctx context.Context, query inspect.Query, goal inspect.Goal, number int) (last inspect.RolloutReport, err error) {
	err = w.in.WaitForWorkflow(ctx, query, goal, number, func(report inspect.RolloutReport, over bool) {
		last = report
		w.tell(fmt.Sprintf("%s %s: %s", report.Ref(), report.Predicate(), report.Brief()), over)
	})
	return last, err
}

func (r *requester) askWorkflow(ctx context.Context, in *inspect.Installation, found inspect.FoundWorkflow) error {
	asked, err := in.AskWorkflow(ctx, found, r.request)
	if err != nil {
		return err
	}
	return r.conclude(ctx, in, found.Workflow, asked, func(ctx context.Context) (string, error) {
		w := waiter{cmd: r.cmd, in: in, quiet: r.quiet}
		query := inspect.Query{Name: found.Workflow.Name, UID: found.Workflow.UID}
		var report inspect.RolloutReport
		err := r.waitLimit().wait(ctx, "the rollout to end; it goes on", func(ctx context.Context) (err error) {
			report, err = w.waitForWorkflow(ctx, query, inspect.GoalRolledOut, asked.Answer.Run)
			return err
		})
		return report.Message, err
	})
}

// ofWorkflows tells the histories of the Workflows that have had a name: all, or the last. With an installation it follows the last.
func (p *historyPrinter) ofWorkflows(ctx context.Context, f *exportFlag, found []inspect.FoundWorkflow, all bool, follow *inspect.Installation) error {
	if wave, err := strconv.Atoi(p.step); p.step != "" && (err != nil || wave < 1) {
		return fmt.Errorf("--step is %q; for a Workflow it is the number of a wave, from 1", p.step)
	}
	if !all {
		noteOthers(f, len(found)-1)
		found = found[len(found)-1:]
	}
	var narrator *story.RolloutNarrator
	var workflow events.Instance
	var head uint64
	add := func(record events.Record) error {
		lines, err := narrator.Next(record)
		if err != nil {
			return err
		}
		return p.addLines(workflow, lines)
	}
	for _, one := range found {
		narrator, workflow, head = &story.RolloutNarrator{}, one.Workflow, 0
		if one.History == nil {
			continue
		}
		head = one.History.Head
		for _, record := range one.History.Records {
			if err := add(record); err != nil {
				return err
			}
		}
		f.warnIfDamaged(one.History)
	}
	if follow == nil {
		return nil
	}
	return follow.Reader().Follow(ctx, history.RolloutFilter(workflow.Name), head, func(stored events.Stored) error {
		if stored.History.Incarnation != workflow.UID {
			return nil
		}
		return add(stored.Record)
	})
}

func (p *historyPrinter) ofLiveWorkflow(ctx context.Context, f *exportFlag, in *inspect.Installation, query inspect.Query, all bool) error {
	if err := in.NeedStore("this command"); err != nil {
		return err
	}
	found, err := in.FindWorkflows(ctx, query)
	switch {
	case err != nil:
		return err
	case p.streaming:
		return p.ofWorkflows(ctx, f, found, all, in)
	case found[len(found)-1].History == nil && (!all || len(found) == 1):
		return inspect.NoRolloutHistory(query.Name)
	}
	return p.ofWorkflows(ctx, f, found, all, nil)
}

func (f *instanceFlags) warnIfDamaged(h *history.Rollout) {
	if h.Damage != nil {
		f.warn("the history of workflow %s is damaged, and what follows the damage is left out", cmp.Or(h.Workflow().Name, h.ID.Incarnation))
	}
}

// rolloutView is what replay --until writes of a rollout.
type rolloutView struct {
	inspect.RolloutReport
	Position int64          `json:"position"`
	Time     time.Time      `json:"time"`
	State    *rollout.State `json:"state"`
}

func (r *replayRun) replayRollouts(rollouts []*history.Rollout) error {
	if len(r.Changed) > 0 { // it stands in for a revision, and a rollout reads none
		return nil
	}
	for _, h := range rollouts {
		if len(h.Records) == 0 {
			continue
		}
		result, state, err := r.ReplayRollout(h)
		where := r.locate(h.Workflow().String(), h.Lines, result)
		if err != nil {
			return failed(fmt.Errorf("%s: %w", where, err))
		}
		r.workflows++
		err = r.show(where, result, h.Records, rollout.Version, func() any {
			return rolloutView{inspect.RolloutReportOf(&history.Rollout{ID: h.ID, State: state}), state.Position, state.Time, state}
		})
		if err != nil || result.Difference != nil && !r.keepGoing {
			return err
		}
	}
	return nil
}

var errChangedForRollout = errors.New("--workflow stands in for the revision of an instance, and a rollout's history has no use for one; name an instance")

// countOfHistories counts instances' incarnations, and Workflows if there are any.
func countOfHistories(incarnations, workflows int) string {
	switch {
	case workflows == 0:
		return countOf(incarnations, "incarnation")
	case incarnations == 0:
		return countOf(workflows, "Workflow")
	}
	return countOf(incarnations, "incarnation") + " and " + countOf(workflows, "Workflow")
}
