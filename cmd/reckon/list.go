package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/output"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/projections/inspect"
)

func newListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list [KIND]",
		Aliases: []string{"ls"},
		Short:   "List instances and how they stand",
		Long:    "List the instances of every workflow, or of one kind. Cluster-scoped ones are listed in any namespace.",
		Example: `  reckon list -A
  reckon list databases -l team=shop -w
  reckon list -A --by-cause
  reckon list databases --state Stalled --reason JobFailed -o name
  reckon list --ended -o json`,
		Args:              arguments("[KIND]"),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	f, selectors := addInstallationFlags(cmd), addSelectorFlags(cmd)
	var selection inspect.Selection
	format := addOutputFlagWith(cmd, formatNames)
	byCause := cmd.Flags().Bool("by-cause", false, "give one row to the instances that stand alike, the most first")
	watch := cmd.Flags().BoolP("watch", "w", false, "go on with a line for each change")
	cmd.Flags().StringVar(&selection.Workflow, "workflow", "", "only the instances of the workflow with this `name`")
	cmd.Flags().BoolVar(&selection.Ended, "ended", false, "also list deleted instances whose histories are kept")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		selection.Kind = strings.Join(args, "")
		if strings.Contains(selection.Kind, "/") {
			return fmt.Errorf("list takes a kind; for one instance use `reckon status %s`", selection.Kind)
		}
		if *byCause && (*watch || *format == formatNames) {
			return errors.New("--by-cause goes with neither --watch nor -o name")
		}
		err = selectors.parse()
		if err == nil && *format == formatNames { // names are for another command to act on
			err = selectors.refuseEmpty()
		}
		if err != nil {
			return err
		}
		selection.Ended = selection.Ended || selectors.wantsEnded()
		if selection.Namespace, err = f.kube.chosenNamespace(); err != nil {
			return err
		}
		in, disconnect, err := f.open(cmd.Context())
		if err != nil {
			return err
		}
		defer disconnect()
		listing, reports, err := selectors.list(cmd.Context(), in, selection)
		if err != nil {
			return err
		}
		for _, warning := range listing.Warnings {
			f.warn("%v", warning)
		}
		switch out, encoded := cmd.OutOrStdout(), *format != output.Human && *format != formatNames; {
		case *watch:
		case encoded && *byCause:
			return output.EncodeList(out, *format, inspect.ByCause(reports))
		case encoded:
			return output.EncodeList(out, *format, reports)
		case len(reports) == 0 && len(listing.Reports()) > 0:
			fmt.Fprintf(cmd.ErrOrStderr(), "None of the %s%s matches --state and --reason.\n", countOf(len(listing.Reports()), "instance"), output.Line(inNamespace(selection.Namespace)))
			return nil
		case len(reports) == 0:
			fmt.Fprintf(cmd.ErrOrStderr(), "No instances%s.\n", output.Line(inNamespace(selection.Namespace)))
			return nil
		case *byCause:
			return printCauses(out, inspect.ByCause(reports), selection.Namespace == "")
		}
		printer := newListPrinter(cmd.OutOrStdout(), *format, selection)
		if err := printer.print(reports...); err != nil || !*watch {
			return err
		}
		return listing.Follow(cmd.Context(), func(report inspect.Report) error {
			if selectors.filter.Allows(report) {
				return printer.print(report)
			}
			return printer.drop(report)
		})
	}
	return cmd
}

// listPrinter writes each instance's row, and again whenever it differs.
type listPrinter struct {
	table *output.Table
	// encoder is nil for a table.
	encoder          *output.Encoder
	namespaces, uids bool
	printed          map[events.HistoryID]string
	// names has those that were written, and is nil unless only names are.
	names map[events.Ref]bool
}

func newListPrinter(w io.Writer, format output.Format, selection inspect.Selection) *listPrinter {
	p := &listPrinter{namespaces: selection.Namespace == "", uids: selection.Ended, printed: map[events.HistoryID]string{}}
	if format == formatNames {
		p.table, p.names = output.NewTable(w), map[events.Ref]bool{}
		return p
	}
	if format != output.Human {
		p.encoder = output.NewEncoder(w, format)
		return p
	}
	p.table = output.NewTable(w, listColumns(p, []string{"NAMESPACE", "NAME", "UID", "WORKFLOW", "STATE", "RUN", "PLAN", "PROGRESS", "REVISION", "AGE", "MESSAGE"})...)
	return p
}

// listColumns drops the namespace and the UID from a whole row, unless they are wanted.
func listColumns[T any](p *listPrinter, row []T) []T {
	if !p.uids {
		row = append(row[:2], row[3:]...)
	}
	if !p.namespaces {
		row = row[1:]
	}
	return row
}

// drop writes a last row for an instance that the filter no longer allows, so that the one before does not seem to hold.
func (p *listPrinter) drop(report inspect.Report) error {
	id := report.Instance.History()
	if p.printed[id] == "" {
		return nil
	}
	defer delete(p.printed, id)
	return p.print(report)
}

func (p *listPrinter) print(reports ...inspect.Report) error {
	for _, report := range reports {
		if ref := report.Instance.Ref; p.names != nil {
			if !p.names[ref] {
				p.table.Add(typedName(ref))
			}
			p.names[ref] = true
			continue
		}
		id, digest := report.Instance.History(), events.Digest(report)
		if p.encoder == nil {
			digest = events.Digest(p.row(report, report.Created))
		}
		if p.printed[id] == digest {
			continue
		}
		p.printed[id] = digest
		if p.encoder == nil {
			p.table.AddCells(p.row(report, time.Now())...)
		} else if err := p.encoder.Encode(report); err != nil {
			return err
		}
	}
	if p.encoder != nil {
		return nil
	}
	return p.table.Flush()
}

func (p *listPrinter) row(report inspect.Report, now time.Time) []output.Cell {
	instance, summary := report.Instance, report.Summary
	run, plan, progress, message := "-", "-", "-", report.Message
	if summary.Run > 0 {
		run, plan, progress = strconv.Itoa(summary.Run), summary.Plan, fmt.Sprintf("%d%%", summary.Percent)
	}
	switch active := report.ActivePlan; {
	case report.State == projections.Ready && report.Suspended && len(report.Attention) > 0:
		message = "suspended; " + message
	case report.State != projections.Ready || len(report.Attention) > 0:
	case report.Suspended:
		message = "suspended"
	case active != nil:
		message = strings.TrimSuffix(fmt.Sprintf("step %s: %s", active.Step, active.Message), ": ")
	case len(summary.Failures) > 0:
		message = latestFailure(summary.Failures)
	case report.Pin != "":
		message = fmt.Sprintf("pinned to %.64s", report.Pin)
	default:
		message = ""
	}
	return listColumns(p, []output.Cell{
		{Text: cmp.Or(instance.Namespace, "-")},
		{Text: instance.String()},
		{Text: fmt.Sprintf("%.8s", instance.UID)},
		{Text: cmp.Or(instance.Workflow, "-")},
		{Text: string(report.State), Style: inspect.StyleOf(report.Standing)},
		{Text: run},
		{Text: cmp.Or(plan, "-")},
		{Text: progress},
		{Text: cmp.Or(report.Revision, "-")},
		{Text: report.Age(now)},
		{Text: message},
	})
}

func latestFailure(failures []projections.Failure) string {
	latest := slices.MaxFunc(failures, func(a, b projections.Failure) int { return a.Run - b.Run })
	if latest.Target != "" {
		return fmt.Sprintf("target %s failed: %s", latest.Target, latest.Message)
	}
	return fmt.Sprintf("plan %s failed: %s", latest.Plan, latest.Message)
}
