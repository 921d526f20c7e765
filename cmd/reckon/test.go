package main

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"

	"github.com/spf13/cobra"

	"github.com/reckon-dev/reckon/engine/authoring"
	"github.com/reckon-dev/reckon/engine/authoring/scenario"
	"github.com/reckon-dev/reckon/engine/authoring/schemas"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/internal/helm"
	"github.com/reckon-dev/reckon/internal/output"
	"github.com/reckon-dev/reckon/workers/sim"
)

const (
	defaultSeeds         = 100
	defaultScenarioSeeds = 5
)

func newTestCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "test FILE...",
		Short: "Play scenarios, and search workflows for races, in a simulator",
		Long: `Run the workflows in the files on a simulated cluster. It needs no real one, and
one seed always plays out the same. A FILE may be a folder, or - for standard input.

First each Scenario in the files is played: plainly, and then under crashes, lost
observations and other faults. It fails at the first expectation that does not hold.

If all pass, a search follows, in which users create, change and delete instances at
random while faults strike. It fails if a guarantee breaks, or if an instance cannot
become ready or be deleted once the faults stop. Its instances, and objects that they
use, come from the files or else are made up. To supply the status of a custom kind,
add a document that has an apiVersion, a kind, a status and no name.`,
		Example: `  reckon test workflow.yaml instance.yaml scenarios/
  reckon test examples/postgres --seeds 1000 -o junit > report.xml
  reckon test examples/postgres --seed 417 --verbose`,
		Args:              arguments("FILE..."),
		ValidArgsFunction: completeManifests,
	}
	t := &testRun{cmd: cmd, format: addOutputFlagWith(cmd, formatJUnit), options: sim.Options{Parallel: runtime.GOMAXPROCS(0)}}
	cmd.Flags().Uint64Var(&t.options.FirstSeed, "seed", 1, "the first seed; without --seeds, the only one")
	cmd.Flags().IntVar(&t.options.Seeds, "seeds", defaultSeeds, fmt.Sprintf("`count` of seeds to play; unless it is given, a scenario gets %d", defaultScenarioSeeds))
	cmd.Flags().BoolVarP(&t.options.Verbose, "verbose", "v", false, "tell a failure's whole story, with every record")
	cmd.RunE = func(_ *cobra.Command, paths []string) error {
		t.paths = paths
		return t.run()
	}
	return cmd
}

// testRun is one call of reckon test.
type testRun struct {
	cmd     *cobra.Command
	paths   []string
	format  *output.Format
	options sim.Options
	report  testReport
}

func (t *testRun) run() error {
	if t.cmd.Flags().Changed("seed") && !t.cmd.Flags().Changed("seeds") {
		t.options.Seeds = 1
	}
	if t.options.Seeds < 1 {
		return fmt.Errorf("--seeds is %d; it must be at least 1", t.options.Seeds)
	}
	debug.SetGCPercent(sim.GCPercent)
	documents, scenarios, err := t.read()
	if err != nil {
		return err
	}
	renderer := helm.NewRepeatable(t.cmd.Context())
	defer renderer.Close()
	renderer.DropsDescriptions = true
	t.options.Helm = renderer
	if err := t.playScenarios(documents, scenarios); err != nil {
		return err
	}
	if t.report.failedScenario() == nil {
		if err := t.search(documents); err != nil {
			return err
		}
	}
	// An interrupt fails the renders of charts, which must not pass for the workflow's fault.
	if err := t.cmd.Context().Err(); err != nil && t.report.asData().Failure != nil {
		return err
	}
	if err := t.writeReport(); err != nil {
		return err
	}
	if t.report.asData().Failure != nil {
		return errFailed
	}
	return nil
}

func (t *testRun) read() ([]document.Document, []*scenario.Scenario, error) {
	files, err := authoring.ReadFiles(t.paths, t.cmd.InOrStdin())
	if err != nil {
		return nil, nil, err
	}
	documents, unreadable := authoring.Parse(files)
	bundle := authoring.Lint(documents, schemas.Builtin())
	scenarios, inScenarios := bundle.Scenarios()
	if problems := slices.Concat(unreadable, bundle.Problems, inScenarios).Errors(); len(problems) > 0 {
		printProblems(t.cmd.ErrOrStderr(), problems)
		return nil, nil, errFailed
	}
	if bundle.Workflows == 0 {
		return nil, nil, errNoWorkflow(t.paths)
	}
	t.report.Report = sim.EmptyReport(bundle.Revisions, t.options.FirstSeed)
	return documents, scenarios, nil
}

func (t *testRun) playScenarios(documents []document.Document, scenarios []*scenario.Scenario) error {
	options := t.options
	if !t.cmd.Flags().Changed("seeds") {
		options.Seeds = min(options.Seeds, defaultScenarioSeeds)
	}
	for _, written := range scenarios {
		report, err := sim.RunScenario(t.cmd.Context(), documents, written, options)
		if err != nil {
			return failed(err)
		}
		t.report.Scenarios = append(t.report.Scenarios, report)
		if *t.format == output.Human {
			printScenario(t.cmd.OutOrStdout(), report, t.paths)
		}
	}
	return nil
}

func (t *testRun) search(documents []document.Document) error {
	suite, err := sim.Prepare(documents, t.options.Helm)
	if err != nil {
		return failed(err)
	}
	options, progress := t.options, t.cmd.ErrOrStderr()
	if output.IsTerminal(progress) {
		options.Progress = func(passed int) { fmt.Fprintf(progress, "%d of %d seeds\r", passed, options.Seeds) }
		defer fmt.Fprint(progress, "\x1b[K")
	}
	t.report.Report, err = suite.Run(t.cmd.Context(), options)
	return err
}

func (t *testRun) writeReport() error {
	w := t.cmd.OutOrStdout()
	switch *t.format {
	case output.Human:
		printTestReport(w, t.report, t.paths)
		return nil
	case formatJUnit:
		return writeJUnit(w, t.report, t.paths)
	default:
		return output.NewEncoder(w, *t.format).Encode(t.report.asData())
	}
}
