package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/output"
	"github.com/reckon-dev/reckon/projections/inspect"
)

func newWaitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "wait KIND/NAME...",
		Short: "Wait until instances are ready or deleted, or a Workflow is rolled out",
		Long: `Wait until each instance is in the state that --for names:

  ready      its latest spec is carried out, and its resources are ready
  idle       ready, and no plan is running or queued
  approval   a step waits for approval
  stalled    it needs a person
  suspended  it is suspended
  deleted    its teardown is over and it is gone

For workflow/NAME the default is rolled-out, which idle also means. There ready
means only that its spec is accepted, and stalled that its rollout has halted.

It exits 1 as soon as waiting cannot help, as when a run has failed, and 3 when
the time runs out.`,
		Example: `  kubectl apply -f shop.yaml && reckon wait webapp/shop
  kubectl apply -f database.yaml && reckon wait workflow/database --timeout 1h
  reckon wait database/shop --for deleted --timeout 30m`,
		Args: arguments("KIND/NAME..."),
	}
	f, format, timeout := addInstanceFlags(cmd), addOutputFlag(cmd), addTimeoutFlag(cmd, 5*time.Minute)
	wanted := cmd.Flags().String("for", "", "`state` to wait for: "+strings.Join(inspect.Goals(), ", ")+"; by default ready, or for a Workflow rolled-out")
	completeFlag(cmd, "for", inspect.Goals()...)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		var goal inspect.Goal
		if *wanted != "" || cmd.Flags().Changed("for") {
			if goal, err = inspect.ParseGoal(*wanted); err != nil {
				return err
			}
		}
		queries := make([]inspect.Query, len(args))
		for i, argument := range args {
			if queries[i], err = f.query(argument); err != nil {
				return err
			}
		}
		in, disconnect, err := f.open(cmd.Context())
		if err != nil {
			return err
		}
		defer disconnect()
		w := waiter{cmd: cmd, in: in, goal: goal, format: *format, encoder: output.NewEncoder(cmd.OutOrStdout(), *format)}
		var stop func()
		w.quiet, stop = f.watchSilence(cmd.Context(), in.Sources)
		defer stop()
		awaited := cmp.Or(goal, inspect.GoalReady)
		if goal == "" && inspect.NamesWorkflows(queries[0].Kind) {
			awaited = inspect.GoalRolledOut
		}
		err = timeout.wait(cmd.Context(), strings.Join(args, ", ")+" to be "+stateName(awaited), func(ctx context.Context) error {
			for _, query := range queries {
				if err := w.wait(ctx, query); err != nil {
					return err
				}
			}
			return nil
		})
		if exitCode(err) == exitExpired && w.standing != "" {
			return fmt.Errorf("%w; %s", err, w.standing)
		}
		return judged(err)
	}
	return cmd
}

// judged marks an error that says that waiting will not help as a failure.
func judged(err error) error {
	if errors.Is(err, inspect.ErrHopeless) {
		return failed(err)
	}
	return err
}

func stateName(goal inspect.Goal) string {
	if goal == inspect.GoalApproval {
		return "waiting for approval"
	}
	return strings.ReplaceAll(string(goal), "-", " ")
}

type waiter struct {
	cmd *cobra.Command
	in  *inspect.Installation
	// goal is empty for the usual one.
	goal    inspect.Goal
	format  output.Format
	encoder *output.Encoder
	// standing says how what is waited for last stood.
	standing string
	quiet    *silence
}

// wait tells each standing that is not the one waited for as progress.
func (w *waiter) wait(ctx context.Context, query inspect.Query) error {
	w.standing = ""
	isWorkflow, err := w.in.MeansWorkflow(ctx, query)
	if err != nil {
		return err
	}
	var last any
	name, goal := query.Kind+"/"+query.Name, cmp.Or(w.goal, inspect.GoalReady)
	if isWorkflow {
		name, goal = events.WorkflowRef(query.Name).String(), cmp.Or(w.goal, inspect.GoalRolledOut)
		last, err = w.waitForWorkflow(ctx, query, goal, 0)
	} else {
		err = w.in.Wait(ctx, query, goal, func(report inspect.Report, over bool) {
			last, name = report, report.Instance.String()
			w.tell(fmt.Sprintf("%s is %s: %s", name, report.State, report.Message), over)
		})
	}
	switch {
	case w.format != output.Human && w.standing != "":
		return errors.Join(err, w.encoder.Encode(last))
	case w.format == output.Human && err == nil:
		_, err = fmt.Fprintf(w.cmd.OutOrStdout(), "%s is %s\n", output.Line(name), stateName(goal))
	}
	return err
}

func (w *waiter) tell(standing string, over bool) {
	if standing != w.standing && !over {
		fmt.Fprintln(w.cmd.ErrOrStderr(), output.Line(standing))
	}
	w.quiet.note(standing, standing != w.standing)
	w.standing = standing
}
