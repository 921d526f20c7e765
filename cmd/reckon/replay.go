package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/internal/output"
	"github.com/reckon-dev/reckon/projections/history"
	"github.com/reckon-dev/reckon/projections/story"
)

type replayRun struct {
	*exportFlag
	history.Replayer
	format    *output.Format
	keepGoing bool
	fileName  string

	encoder                                                 *output.Encoder
	records, histories, workflows, differences, substituted int
	unrecorded                                              []string
}

func newReplayCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replay [KIND/NAME]",
		Short: "Decide recorded histories again, and show any difference",
		Long: `Decide each record again from its facts, and compare the decisions with those
recorded. The exit code is 1 at the first difference, and for a damaged file.
Nothing is executed, and nothing is written to a cluster or to NATS.

With no KIND/NAME it takes the namespace's histories, or all those of a file.
workflow/NAME takes the history of its rollouts.`,
		Example: `  reckon replay database/shop
  reckon replay --file report.jsonl --until 12
  reckon replay database/shop --workflow database.yaml`,
		Args: arguments("[KIND/NAME]"),
	}
	r := &replayRun{exportFlag: addExportFlag(addInstallationFlags(cmd)), format: addOutputFlag(cmd)}
	flags := cmd.Flags()
	flags.StringVar(&r.uid, "uid", "", "`UID` of the one incarnation to replay, or its start")
	flags.Var(&r.Until, "until", "stop after a record's number, at an RFC 3339 time or at the end, and write the state and its projections")
	flags.BoolVar(&r.keepGoing, "keep-going", false, "go on to the next history after a difference or a missing revision")
	changed := flags.String("workflow", "", "decide with the Workflow in this `file` in place of each history's newest revision")
	cobra.CheckErr(cmd.MarkFlagFilename("workflow", "yaml", "yml", "json"))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *changed != "" {
			bundle, err := compileBundle(cmd, []string{*changed}, nil)
			if err != nil {
				return err
			}
			r.Changed = bundle.Revisions
		}
		r.encoder = output.NewEncoder(cmd.OutOrStdout(), *r.format)
		if r.path != "" {
			return r.conclude(r.fromFile(cmd.Context(), args))
		}
		return r.conclude(r.fromStore(cmd.Context(), args))
	}
	return cmd
}

func (r *replayRun) fromFile(ctx context.Context, args []string) error {
	file, damage, err := r.readSome(args)
	if err != nil {
		return err
	}
	if damage == nil && len(file.Altered) > 0 {
		damage = failed(fmt.Errorf("%s is not as it was exported, from line %d", file.Name, file.Altered[0]))
	}
	r.Reader, r.fileName = history.FromFile(file), file.Name
	return errors.Join(r.replayAll(ctx, file.Histories, file.Rollouts), damage)
}

func (r *replayRun) fromStore(ctx context.Context, args []string) error {
	return r.withHistories(ctx, args, func(reader *history.Reader, filter store.Filter) error {
		histories, err := reader.Histories(ctx, filter)
		if err != nil {
			return err
		}
		r.warnOfGaps(histories, filter)
		rollouts, err := reader.RolloutsOf(ctx, filter)
		if err != nil {
			return err
		}
		for _, h := range rollouts {
			r.warnIfDamaged(h)
		}
		r.Reader = reader
		return r.replayAll(ctx, slices.DeleteFunc(histories, func(h *history.History) bool { return len(h.Records) == 0 }), rollouts)
	})
}

func (r *replayRun) replayAll(ctx context.Context, histories []*history.History, rollouts []*history.Rollout) error {
	if len(r.Changed) > 0 && len(histories) == 0 && len(rollouts) > 0 {
		return errChangedForRollout
	}
	err := r.replay(ctx, histories)
	if (err != nil || r.differences > 0) && !r.keepGoing {
		return err
	}
	return errors.Join(err, r.replayRollouts(rollouts))
}

func (r *replayRun) replay(ctx context.Context, histories []*history.History) error {
	var unreplayed error
	for _, h := range histories {
		if err := ctx.Err(); err != nil {
			return err
		}
		result, err := r.Replay(ctx, h.Records)
		where := r.locate(placed(h.State.Instance.Ref), h.Lines, result)
		if err != nil && r.keepGoing {
			unreplayed = errors.Join(unreplayed, failed(fmt.Errorf("%s: %w", where, err)))
			continue
		}
		if err != nil {
			return failed(fmt.Errorf("%s: %w", where, err))
		}
		r.histories++
		err = r.show(where, result, h.Records, engine.Version, func() any { return history.ViewOf(result.State) })
		if err != nil || result.Difference != nil && !r.keepGoing {
			return err
		}
	}
	return unreplayed
}

// locate names a history and, if it is from a file, the line of the record at which its replay stopped.
func (r *replayRun) locate(name string, lines []int, result history.Result) string {
	if result.Records < len(lines) {
		return fmt.Sprintf("%s:%d: %s", r.fileName, lines[result.Records], name)
	}
	return name
}

// show counts one history's result, and writes its difference or, with --until, its view.
func (r *replayRun) show(where string, result history.Result, records []events.Record, version int, view func() any) error {
	r.records += result.Records
	r.unrecorded = append(r.unrecorded, result.Unrecorded...)
	if result.Substituted {
		r.substituted++
	}
	switch {
	case result.Difference != nil:
		r.differences++
		return r.showDifference(where, result.Difference, version)
	case r.Until == history.Until{}:
	case result.Records == 0:
		r.warn("%s: the kept history begins later, at record %d", where, records[0].Position)
	default:
		return r.encoder.Encode(view())
	}
	return nil
}

func (r *replayRun) showDifference(where string, difference *history.Difference, version int) error {
	if *r.format != output.Human {
		return r.encoder.Encode(difference)
	}
	out := r.cmd.OutOrStdout()
	palette := output.PaletteFor(out)
	fmt.Fprintln(out, palette.Paint(output.Strong, fmt.Sprintf("%s (UID %s) differs at record %d", where, difference.Instance.UID, difference.Position)))
	if difference.Engine != version {
		fmt.Fprintf(out, "It was decided by version %d of the engine, and this is version %d.\n", difference.Engine, version)
	}
	facts, recorded, replayed := difference.Sides()
	for _, side := range []struct {
		name  string
		lines []story.Line
	}{{"facts", facts}, {"recorded", recorded}, {"replayed", replayed}} {
		fmt.Fprintln(out, side.name+":")
		if len(side.lines) == 0 {
			fmt.Fprintln(out, "  none")
		}
		for _, line := range side.lines {
			fmt.Fprintln(out, "  "+output.Line(line.Text))
		}
	}
	fmt.Fprintln(out, "from recorded (-) to replayed (+):")
	printHunks(out, "  ", difference.Diff())
	return nil
}

func (r *replayRun) conclude(err error) error {
	slices.Sort(r.unrecorded)
	if len(r.unrecorded) > 0 {
		r.warn("the histories did not record %s, which the changed workflow reads", strings.Join(slices.Compact(r.unrecorded), ", "))
	}
	summary := fmt.Sprintf("replayed %s of %s", countOf(r.records, "record"), countOfHistories(r.histories, r.workflows))
	switch {
	case r.differences > 0:
		fmt.Fprintf(r.cmd.ErrOrStderr(), "%s: %s\n", summary, countOf(r.differences, "difference"))
		return cmp.Or(err, errFailed)
	case err != nil:
		return err
	case len(r.Changed) > 0 && r.substituted == 0:
		return fmt.Errorf("none of the histories is of workflow %s", r.Changed[0].Name)
	case *r.format == output.Human && r.Until == history.Until{}:
		fmt.Fprintf(r.cmd.OutOrStdout(), "%s: no difference\n", summary)
	default:
		fmt.Fprintf(r.cmd.ErrOrStderr(), "%s: no difference\n", summary)
	}
	return nil
}
