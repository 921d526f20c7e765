package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reckon-dev/reckon/engine/authoring"
	"github.com/reckon-dev/reckon/engine/authoring/schemas"
	"github.com/reckon-dev/reckon/internal/output"
	"github.com/reckon-dev/reckon/workers/sim"
)

const defaultSeeds = 100

func newTestCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "test FILE...",
		Short: "Search workflows for races and dead ends, in a simulator",
		Long: `Run the workflows in the files on a simulated cluster, under crashes, lost
observations and other faults, while users create, change and delete instances.
It fails if a guarantee breaks, or if an instance cannot become ready or be deleted
once the faults stop. It needs no cluster, and one seed always plays out the same.

Instances, and objects that they use, come from the files or else are made up.
To supply the status of a custom kind, add a document that has an apiVersion,
a kind, a status and no name. A FILE may be a folder, or - for standard input.`,
		Example: `  reckon test workflow.yaml instance.yaml
  reckon test examples/postgres --seeds 1000
  reckon test examples/postgres --seed 417 --verbose`,
		Args:              arguments("FILE..."),
		ValidArgsFunction: completeManifests,
	}
	format := addOutputFlag(cmd)
	options := sim.Options{Parallel: runtime.GOMAXPROCS(0)}
	cmd.Flags().Uint64Var(&options.FirstSeed, "seed", 1, "the first seed; without --seeds, the only one")
	cmd.Flags().IntVar(&options.Seeds, "seeds", defaultSeeds, "`count` of seeds to play")
	cmd.Flags().BoolVarP(&options.Verbose, "verbose", "v", false, "tell a failure's whole story, with every record")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		if cmd.Flags().Changed("seed") && !cmd.Flags().Changed("seeds") {
			options.Seeds = 1
		}
		if options.Seeds < 1 {
			return fmt.Errorf("--seeds is %d; it must be at least 1", options.Seeds)
		}
		debug.SetGCPercent(sim.GCPercent)
		suite, err := prepareSuite(cmd, paths)
		if err != nil {
			return err
		}
		progress := cmd.ErrOrStderr()
		if output.IsTerminal(progress) {
			options.Progress = func(passed int) { fmt.Fprintf(progress, "%d of %d seeds\r", passed, options.Seeds) }
		}
		report, err := suite.Run(cmd.Context(), options)
		if options.Progress != nil {
			fmt.Fprint(progress, "\x1b[K")
		}
		if err != nil {
			return err
		}
		if *format == output.Human {
			printSimulation(cmd.OutOrStdout(), report, paths)
		} else if err := output.NewEncoder(cmd.OutOrStdout(), *format).Encode(report); err != nil {
			return err
		}
		if report.Failure != nil {
			return errFailed
		}
		return nil
	}
	return cmd
}

func prepareSuite(cmd *cobra.Command, paths []string) (*sim.Suite, error) {
	files, err := authoring.ReadFiles(paths, cmd.InOrStdin())
	if err != nil {
		return nil, err
	}
	documents, problems := authoring.Parse(files)
	bundle := authoring.Lint(documents, schemas.Builtin())
	problems = append(problems, bundle.Problems.Errors()...)
	if len(problems) > 0 {
		printProblems(cmd.ErrOrStderr(), problems)
		return nil, errFailed
	}
	if bundle.Workflows == 0 {
		return nil, errNoWorkflow(paths)
	}
	suite, err := sim.Prepare(documents)
	if err != nil {
		return nil, failed(err)
	}
	return suite, nil
}

func printSimulation(w io.Writer, report sim.Report, paths []string) {
	palette := output.PaletteFor(w)
	fmt.Fprintf(w, "Workflows: %s\nInstances: %s\n", output.Line(strings.Join(report.Workflows, ", ")), output.Line(strings.Join(report.Instances, ", ")))
	if len(report.Assumptions) > 0 {
		fmt.Fprintln(w, "\nAssumed:")
	}
	for _, assumption := range report.Assumptions {
		fmt.Fprintln(w, "  "+output.Line(assumption))
	}
	printCounts(w, "User actions", report.Actions)
	printCounts(w, "Faults", report.Faults)

	failure := report.Failure
	if failure == nil {
		fmt.Fprintf(w, "\n%s %s, from seed %d\n", palette.Paint(output.Good, "Passed"), countOf(report.Seeds, "seed"), report.FirstSeed)
		return
	}
	fmt.Fprintf(w, "\nSeed %d, cut down from %s to %d:\n", failure.Seed, countOf(failure.Moves, "move"), failure.Kept)
	for _, line := range failure.Story {
		fmt.Fprintf(w, "  %8.3fs  %-20s %s\n", line.Seconds, output.Line(line.Actor), output.Line(line.Text))
	}
	fmt.Fprintf(w, "\n%s %s: %s\n", palette.Paint(output.Bad, "Failed"), failure.Guarantee, output.Text(failure.Message))
	fmt.Fprintf(w, "To see it again: reckon test %s --seed %d\n", output.Line(strings.Join(paths, " ")), failure.Seed)
}

func printCounts(w io.Writer, heading string, counts map[string]int) {
	fmt.Fprintf(w, "\n%s:\n", heading)
	for _, name := range slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], strings.Compare(a, b)) }) {
		fmt.Fprintf(w, "  %7d  %s\n", counts[name], name)
	}
}
