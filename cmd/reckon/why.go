package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/reckon-dev/reckon/internal/output"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/projections/diagnose"
	"github.com/reckon-dev/reckon/projections/history"
	"github.com/reckon-dev/reckon/projections/inspect"
	"github.com/reckon-dev/reckon/projections/story"
)

func newWhyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "why KIND/NAME",
		Short: "Say what an instance or a rollout waits for, and what would unblock it",
		Long: `Follow what an instance waits for through the objects that it uses, the instances
that hold it, its children and its targets, down to the root cause.

The chain comes from the histories in NATS or, without them, from the status. It
goes on into the cluster and the targets: to a pod that cannot start, or a
finalizer that nobody removes. It says once what it was not allowed to read.

With workflow/NAME, say what has halted its rollout, or what that waits for.`,
		Example: `  reckon why database/shop
  reckon why workflow/database
  reckon why database/shop --file report.jsonl`,
		Args: arguments("[KIND/NAME]"),
	}
	f, format := addExportFlag(addInstanceFlags(cmd)), addOutputFlag(cmd)
	show := func(answer projections.Cause, now time.Time) error {
		out := cmd.OutOrStdout()
		if *format != output.Human {
			return output.NewEncoder(out, *format).Encode(answer)
		}
		for _, point := range story.Why(answer, now) {
			fmt.Fprintln(out, strings.Repeat("  ", point.Depth)+output.PaletteFor(out).Paint(toneStyles[point.Tone], point.Text))
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if f.path != "" {
			file, histories, workflows, err := f.readOne(args)
			if err != nil {
				return err
			}
			if len(workflows) > 0 {
				return show(diagnose.WhyRolloutInFile(cmd.Context(), file, workflows[len(workflows)-1].Report()), file.Time)
			}
			answer, err := history.FromFile(file).Why(cmd.Context(), histories[len(histories)-1].State, "")
			if err != nil {
				return err
			}
			return show(answer, file.Time)
		}
		if len(args) == 0 {
			return errNoInstance
		}
		// The commands in the answer are run without this one's -n.
		usual, _ := (&kubeFlags{kubeconfig: f.kube.kubeconfig, context: f.kube.context}).chosenNamespace()
		return f.withFound(cmd.Context(), args[0], func(in *inspect.Installation, found inspect.Found) error {
			answer, err := diagnose.Why(cmd.Context(), in, found, usual)
			if err != nil {
				return err
			}
			defer f.warnOfLimits(in, answer)
			return show(answer, time.Now())
		}, func(in *inspect.Installation, found inspect.FoundWorkflow) error {
			answer, err := diagnose.WhyRollout(cmd.Context(), in, found.Report(), usual)
			if err != nil {
				return err
			}
			defer f.warnOfLimits(in, answer)
			return show(answer, time.Now())
		})
	}
	return cmd
}

// warnOfLimits says, in one warning, what more an answer could have and what that needs.
func (f *instanceFlags) warnOfLimits(in *inspect.Installation, answer projections.Cause) {
	var limits []string
	if err := in.NeedStore("seeing every step, object and target, and what happened before,"); err != nil {
		limits = append(limits, err.Error())
	}
	if len(answer.Forbidden) > 0 {
		limits = append(limits, "looking further in the cluster needs the rights to "+strings.Join(answer.Forbidden, ", "))
	}
	if len(limits) > 0 && (answer.State != projections.Ready || len(answer.Causes) > 0) {
		f.warn("%s", strings.Join(limits, "\n  and "))
	}
}
