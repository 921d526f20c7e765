package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/projections/history"
	"github.com/reckon-dev/reckon/projections/inspect"
)

func newExportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export [KIND/NAME]",
		Short: "Write histories as a file that can be replayed anywhere",
		Long: `Write histories, with the workflow revisions that they name, to standard output as
JSON Lines: every incarnation of one name, a namespace, or with -A everything.
workflow/NAME gives the history of its rollouts.

The file holds instances' specs and rendered manifests, and no Secret's values.
why, history and replay read it with --file.`,
		Example: `  reckon export database/shop > report.jsonl
  reckon export -n shop > shop.jsonl
  reckon export -A | gzip > all.jsonl.gz`,
		Args: arguments("[KIND/NAME]"),
	}
	f := addInstanceFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		return f.withHistories(ctx, args, func(reader *history.Reader, filter store.Filter) error {
			header := history.Header{Reckon: currentBuild().Version, Time: time.Now().UTC().Truncate(time.Millisecond)}
			exported, err := reader.Export(ctx, cmd.OutOrStdout(), header, filter)
			if err != nil {
				return err
			}
			f.warnOfGaps(exported.Read, filter)
			for _, h := range exported.Rollouts {
				f.warnIfDamaged(h)
			}
			if len(exported.Missing) > 0 {
				f.warn("these revisions are no longer stored, so their runs can be read but not replayed: %s", strings.Join(exported.Missing, ", "))
			}
			histories := countOfHistories(exported.Histories-exported.Workflows, exported.Workflows)
			fmt.Fprintf(cmd.ErrOrStderr(), "exported %s of %s\n", countOf(exported.Records, "record"), histories)
			return nil
		})
	}
	return cmd
}

// withHistories calls do with a reader and a filter that give every incarnation of KIND/NAME or, with no argument, of the namespace.
func (f *instanceFlags) withHistories(ctx context.Context, args []string, do func(*history.Reader, store.Filter) error) error {
	if len(args) > 0 {
		return f.withQuery(ctx, args[0], func(in *inspect.Installation, query inspect.Query) error {
			histories, err := in.Histories(ctx, query)
			if err != nil {
				return err
			}
			return do(in.Reader().Only(histories...), store.Filter{})
		}, func(in *inspect.Installation, query inspect.Query) error {
			rollouts, err := in.RolloutHistories(ctx, query)
			if err != nil {
				return err
			}
			return do(in.Reader().OnlyRollouts(rollouts...), store.Filter{})
		})
	}
	if f.uid != "" || f.workflow != "" {
		return errors.New("an incarnation is picked among those of one name: give KIND/NAME too")
	}
	namespace, err := f.kube.chosenNamespace()
	if err != nil {
		return err
	}
	in, disconnect, err := f.open(ctx)
	if err != nil {
		return err
	}
	defer disconnect()
	if err := in.NeedStore(f.cmd.Name()); err != nil {
		return err
	}
	var filter store.Filter
	if namespace != "" {
		filter.Namespace = &namespace
	}
	return do(in.Reader(), filter)
}

// warnOfGaps names the histories that are damaged, or the namespace if it has none at all.
func (f *instanceFlags) warnOfGaps(histories []*history.History, filter store.Filter) {
	if len(histories) == 0 && filter.Namespace != nil {
		f.warn("namespace %s has no histories; -A takes all namespaces", *filter.Namespace)
	}
	for _, h := range histories {
		if h.Damage == nil {
			continue
		}
		name := "incarnation " + h.ID.Incarnation
		if h.State.Instance.UID != "" {
			name = placed(h.State.Instance.Ref)
		}
		f.warn("the history of %s is damaged, and what follows the damage is left out", name)
	}
}
