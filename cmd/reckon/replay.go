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
	"github.com/reckon-dev/reckon/projections/history/replay"
	"github.com/reckon-dev/reckon/projections/story"
)

func init() { register(groupHistory, newReplayCommand) }

type replayRun struct {
	*exportFlag
	replay.Replayer
	format    *output.Format
	keepGoing bool

	encoder                                      *output.Encoder
	records, histories, differences, substituted int
	unrecorded                                   []string
}

func newReplayCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replay [KIND/NAME]",
		Short: "Decide recorded histories again, and show any difference",
		Long: `Decide each record again from its facts, and compare the decisions with those
recorded. The exit code is 1 at the first difference, and for a damaged file.
Nothing is executed, and nothing is written to a cluster or to NATS.

With no KIND/NAME it takes the namespace's histories, or all those of a file.`,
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
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if *changed != "" {
			if r.Changed, err = compileFiles(cmd, []string{*changed}, nil); err != nil {
				return err
			}
		}
		if r.encoder = output.NewEncoder(cmd.OutOrStdout(), *r.format); r.path != "" {
			err = r.fromFile(cmd.Context(), args)
		} else {
			err = r.fromStore(cmd.Context(), args)
		}
		return r.conclude(err)
	}
	return cmd
}

func (r *replayRun) fromFile(ctx context.Context, args []string) error {
	file, damage := r.read()
	if file == nil {
		return damage
	}
	histories, err := r.choose(file, args)
	if err != nil {
		return cmp.Or(damage, err)
	}
	r.Revision = func(hash string) ([]byte, error) {
		if data, ok := file.Revisions[hash]; ok {
			return data, nil
		}
		return nil, errors.New("it is not in the file")
	}
	if damage == nil && len(file.Altered) > 0 {
		damage = failed(fmt.Errorf("%s is not as it was exported, from line %d", r.name(), file.Altered[0]))
	}
	return errors.Join(r.replay(ctx, histories), damage)
}

func (r *replayRun) fromStore(ctx context.Context, args []string) error {
	return r.withHistories(ctx, args, func(streams *store.Store, scan recordScan) error {
		r.Revision = func(hash string) ([]byte, error) { return streams.Revision(ctx, hash) }
		var histories []*history.History
		byID := map[events.HistoryID]*history.History{}
		err := scan(func(stored events.Stored) error {
			if byID[stored.History] == nil {
				byID[stored.History] = &history.History{State: &engine.State{}}
				histories = append(histories, byID[stored.History])
			}
			history := byID[stored.History]
			history.Records = append(history.Records, stored.Record)
			return engine.Fold(history.State, stored.Record)
		})
		if err != nil {
			return err
		}
		return r.replay(ctx, histories)
	})
}

func (r *replayRun) replay(ctx context.Context, histories []*history.History) error {
	var unreplayed error
	for _, history := range histories {
		if err := ctx.Err(); err != nil {
			return err
		}
		result, err := r.Replay(history.Records)
		where := placed(history.State.Instance.Ref)
		if result.Records < len(history.Lines) {
			where = fmt.Sprintf("%s:%d: %s", r.name(), history.Lines[result.Records], where)
		}
		if err != nil && r.keepGoing {
			unreplayed = errors.Join(unreplayed, failed(fmt.Errorf("%s: %w", where, err)))
			continue
		}
		if err != nil {
			return failed(fmt.Errorf("%s: %w", where, err))
		}
		r.count(result)
		switch {
		case result.Difference != nil:
			if err := r.showDifference(where, result.Difference); err != nil || !r.keepGoing {
				return err
			}
		case r.Until == replay.Until{}:
		case result.Records == 0:
			r.warn("%s: the kept history begins later, at record %d", where, history.Records[0].Position)
		default:
			if err := r.encoder.Encode(replay.ViewOf(result.State)); err != nil {
				return err
			}
		}
	}
	return unreplayed
}

func (r *replayRun) count(result replay.Result) {
	r.histories++
	r.records += result.Records
	if result.Difference != nil {
		r.differences++
	}
	if result.Substituted {
		r.substituted++
	}
	r.unrecorded = append(r.unrecorded, result.Unrecorded...)
}

func (r *replayRun) showDifference(where string, difference *replay.Difference) error {
	if *r.format != output.Human {
		return r.encoder.Encode(difference)
	}
	out := r.cmd.OutOrStdout()
	palette := output.PaletteFor(out)
	fmt.Fprintln(out, palette.Paint(output.Strong, fmt.Sprintf("%s (UID %s) differs at record %d", where, difference.Instance.UID, difference.Position)))
	if difference.Engine != engine.Version {
		fmt.Fprintf(out, "It was decided by version %d of the engine, and this is version %d.\n", difference.Engine, engine.Version)
	}
	facts, recorded, replayed := difference.Sides()
	for _, side := range []struct {
		name  string
		lines []story.Line
	}{{"facts", facts}, {"recorded", recorded}, {"replayed", replayed}} {
		if fmt.Fprintln(out, side.name+":"); len(side.lines) == 0 {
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
	if slices.Sort(r.unrecorded); len(r.unrecorded) > 0 {
		r.warn("the histories did not record %s, which the changed workflow reads", strings.Join(slices.Compact(r.unrecorded), ", "))
	}
	summary := fmt.Sprintf("replayed %s of %s", countOf(r.records, "record"), countOf(r.histories, "incarnation"))
	switch {
	case r.differences > 0:
		fmt.Fprintf(r.cmd.ErrOrStderr(), "%s: %s\n", summary, countOf(r.differences, "difference"))
		return cmp.Or(err, errFailed)
	case err != nil:
		return err
	case len(r.Changed) > 0 && r.substituted == 0:
		return fmt.Errorf("none of the histories is of workflow %s", r.Changed[0].Name)
	case *r.format == output.Human && r.Until == replay.Until{}:
		fmt.Fprintf(r.cmd.OutOrStdout(), "%s: no difference\n", summary)
	default:
		fmt.Fprintf(r.cmd.ErrOrStderr(), "%s: no difference\n", summary)
	}
	return nil
}
