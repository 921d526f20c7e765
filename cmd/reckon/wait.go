package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/reckon-dev/reckon/internal/output"
	"github.com/reckon-dev/reckon/projections/inspect"
)

func newWaitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "wait KIND/NAME...",
		Short: "Wait until instances are ready, or deleted",
		Long: `Wait until each instance is in the state that --for names:

  ready      its latest spec is carried out, and its resources are ready
  idle       ready, and no plan is running or queued
  approval   a step waits for approval
  stalled    it needs a person
  suspended  it is suspended
  deleted    its teardown is over and it is gone

It exits 1 as soon as waiting cannot help, as when a run has failed, and 3 when
the time runs out.`,
		Example: `  kubectl apply -f shop.yaml && reckon wait webapp/shop
  reckon wait database/shop --for deleted --timeout 30m`,
		Args: arguments("KIND/NAME..."),
	}
	f, format, timeout := addInstanceFlags(cmd), addOutputFlag(cmd), addTimeoutFlag(cmd, 5*time.Minute)
	wanted := cmd.Flags().String("for", string(inspect.GoalReady), "`state` to wait for: "+strings.Join(inspect.Goals(), ", "))
	completeFlag(cmd, "for", inspect.Goals()...)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		goal, err := inspect.ParseGoal(*wanted)
		if err != nil {
			return err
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
		err = timeout.wait(cmd.Context(), strings.Join(args, ", ")+" to be "+stateName(goal), func(ctx context.Context) error {
			for _, query := range queries {
				if err := w.wait(ctx, query); err != nil {
					return err
				}
			}
			return nil
		})
		if exitCode(err) == exitExpired && w.last.State != "" {
			return fmt.Errorf("%w; %s is %s: %s", err, w.last.Instance.Ref, w.last.State, w.last.Message)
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
	return string(goal)
}

type waiter struct {
	cmd     *cobra.Command
	in      *inspect.Installation
	goal    inspect.Goal
	format  output.Format
	encoder *output.Encoder
	last    inspect.Report
}

// wait tells each standing that is not the one waited for as progress.
func (w *waiter) wait(ctx context.Context, query inspect.Query) error {
	w.last = inspect.Report{}
	name, told := query.Kind+"/"+query.Name, ""
	err := w.in.Wait(ctx, query, w.goal, func(report inspect.Report, over bool) {
		w.last, name = report, report.Instance.String()
		if line := fmt.Sprintf("%s is %s: %s", name, report.State, report.Message); line != told && !over {
			told = line
			fmt.Fprintln(w.cmd.ErrOrStderr(), output.Line(line))
		}
	})
	switch {
	case w.format != output.Human && w.last.State != "":
		return errors.Join(err, w.encoder.Encode(w.last))
	case w.format == output.Human && err == nil:
		_, err = fmt.Fprintf(w.cmd.OutOrStdout(), "%s is %s\n", output.Line(name), stateName(w.goal))
	}
	return err
}
