package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/projections/history"
	"github.com/reckon-dev/reckon/projections/inspect"
)

func init() { register(groupHistory, newExportCommand) }

func newExportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export [KIND/NAME]",
		Short: "Write histories as a file that can be replayed anywhere",
		Long: `Write histories, with the workflow revisions that they name, to standard output as
JSON Lines: every incarnation of one name, a namespace, or with -A everything.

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
		return f.withHistories(ctx, args, func(streams *store.Store, scan recordScan) error {
			writer, err := history.NewWriter(cmd.OutOrStdout(), history.Header{Reckon: currentBuild().Version, Time: time.Now().UTC().Truncate(time.Millisecond)},
				func(hash string) ([]byte, error) { return streams.Revision(ctx, hash) })
			if err == nil {
				err = scan(writer.Add)
			}
			if err != nil {
				return err
			}
			counts, err := writer.Close()
			if err != nil {
				return err
			}
			if missing := writer.Missing(); len(missing) > 0 {
				f.warn("these revisions are no longer stored, so their runs can be read but not replayed: %s", strings.Join(missing, ", "))
			}
			fmt.Fprintf(cmd.ErrOrStderr(), "exported %s of %s\n", countOf(counts.Records, "record"), countOf(counts.Histories, "incarnation"))
			return nil
		})
	}
	return cmd
}

// A recordScan gives records, each history's in order.
type recordScan func(each func(events.Stored) error) error

// withHistories calls do with the records of every incarnation of KIND/NAME or, with no argument, of the namespace.
func (f *instanceFlags) withHistories(ctx context.Context, args []string, do func(*store.Store, recordScan) error) error {
	if len(args) > 0 {
		return f.withQuery(ctx, args[0], func(in *inspect.Installation, query inspect.Query) error {
			histories, err := in.Histories(ctx, query)
			if err != nil {
				return err
			}
			return do(in.Store, func(each func(events.Stored) error) error {
				for _, history := range histories {
					for _, stored := range history.Records {
						if err := each(stored); err != nil {
							return err
						}
					}
				}
				return nil
			})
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
	filter := store.Filter{Damaged: true}
	if namespace != "" {
		filter.Namespace = &namespace
	}
	return do(in.Store, func(each func(events.Stored) error) error {
		sound := newSoundRecords(each)
		_, err := in.Store.Scan(ctx, filter, sound.add)
		for _, name := range sound.damaged {
			f.warn("the history of %s is damaged, and what follows the damage is left out", name)
		}
		if err == nil && len(sound.states) == 0 && namespace != "" {
			f.warn("namespace %s has no histories; -A takes all namespaces", namespace)
		}
		return err
	})
}
