package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/internal/output"
	"github.com/reckon-dev/reckon/internal/shell"
	"github.com/reckon-dev/reckon/workers/sim"
)

// testReport is all that reckon test found. The search plays no seed if a scenario has failed.
type testReport struct {
	Scenarios []sim.ScenarioReport `json:"scenarios,omitempty"`
	sim.Report
}

// failedScenario gives the first, or nil.
func (r testReport) failedScenario() *sim.ScenarioReport {
	if i := slices.IndexFunc(r.Scenarios, func(s sim.ScenarioReport) bool { return s.Failure != nil }); i >= 0 {
		return &r.Scenarios[i]
	}
	return nil
}

// asData repeats the first scenario that failed under failure, which is where scripts look.
func (r testReport) asData() testReport {
	if s := r.failedScenario(); s != nil {
		r.Failure = &sim.Failure{Guarantee: "scenario", Message: s.Name + ": " + summarizeMismatches(s.Failure), Story: s.Failure.Story}
		if s.Failure.Seed != nil {
			r.Failure.Seed = *s.Failure.Seed
		}
	}
	return r
}

func summarizeMismatches(failure *sim.ScenarioFailure) string {
	parts := make([]string, len(failure.Mismatches))
	for i, mismatch := range failure.Mismatches {
		parts[i] = fmt.Sprintf("expected %s, got %s", mismatch.Expected, mismatch.Got)
	}
	return fmt.Sprintf("steps[%d]: %s", failure.Step, strings.Join(parts, "; "))
}

// shellWords quotes paths so that a command can be pasted.
func shellWords(paths []string) string {
	words := slices.Clone(paths)
	for i, word := range words {
		words[i] = shell.Word(word)
	}
	return output.Line(strings.Join(words, " "))
}

func printScenario(w io.Writer, report sim.ScenarioReport, paths []string) {
	palette := output.PaletteFor(w)
	if report.Failure != nil {
		fmt.Fprintf(w, "%s scenario %s\n", palette.Paint(output.Bad, "Failed"), output.Line(report.Name))
		printScenarioFailure(w, report, paths)
		fmt.Fprintln(w)
		return
	}
	faults := 0
	for _, count := range report.Faults {
		faults += count
	}
	fmt.Fprintf(w, "%s scenario %s, plainly and on %s with %s\n",
		palette.Paint(output.Good, "Passed"), output.Line(report.Name), countOf(report.Seeds, "seed"), countOf(faults, "fault"))
}

func printScenarioFailure(w io.Writer, report sim.ScenarioReport, paths []string) {
	failure := report.Failure
	printStory(w, failure.Story)
	when, again := "with no faults", "reckon test "+shellWords(paths)
	if failure.Seed != nil {
		when, again = fmt.Sprintf("on seed %d", *failure.Seed), fmt.Sprintf("%s --seed %d", again, *failure.Seed)
	}
	fmt.Fprintf(w, "%s:%d: steps[%d] of %s, %s:\n", output.Line(report.File), failure.Line, failure.Step, output.Line(report.Name), when)
	for _, mismatch := range failure.Mismatches {
		fmt.Fprintf(w, "  expected: %s\n       got: %s\n", output.Line(mismatch.Expected), output.Line(mismatch.Got))
	}
	fmt.Fprintf(w, "To see it again: %s\n", again)
}

// printTestReport prints what follows the scenarios' own lines.
func printTestReport(w io.Writer, report testReport, paths []string) {
	passed := slices.DeleteFunc(slices.Clone(report.Scenarios), func(s sim.ScenarioReport) bool { return s.Failure != nil })
	if failures := len(report.Scenarios) - len(passed); failures > 0 {
		fmt.Fprintf(w, "%s %d of %s\n", output.PaletteFor(w).Paint(output.Bad, "Failed"), failures, countOf(len(report.Scenarios), "scenario"))
		return
	}
	if len(passed) > 0 {
		fmt.Fprintln(w)
	}
	printSearch(w, report.Report, paths)
}

func printSearch(w io.Writer, report sim.Report, paths []string) {
	fmt.Fprintf(w, "Workflows: %s\nInstances: %s\n", output.Line(strings.Join(report.Workflows, ", ")), output.Line(strings.Join(report.Instances, ", ")))
	if len(report.Assumptions) > 0 {
		fmt.Fprintln(w, "\nAssumed:")
	}
	for _, assumption := range report.Assumptions {
		fmt.Fprintln(w, "  "+output.Line(assumption))
	}
	printCounts(w, "User actions", report.Actions)
	printCounts(w, "Faults", report.Faults)
	fmt.Fprintln(w)
	if report.Failure != nil {
		printSeedFailure(w, report.Failure, paths)
		return
	}
	fmt.Fprintf(w, "%s %s, from seed %d\n", output.PaletteFor(w).Paint(output.Good, "Passed"), countOf(report.Seeds, "seed"), report.FirstSeed)
}

func printSeedFailure(w io.Writer, failure *sim.Failure, paths []string) {
	fmt.Fprintf(w, "Seed %d, cut down from %s to %d:\n", failure.Seed, countOf(failure.Moves, "move"), failure.Kept)
	printStory(w, failure.Story)
	fmt.Fprintf(w, "\n%s %s: %s\n", output.PaletteFor(w).Paint(output.Bad, "Failed"), failure.Guarantee, output.Text(failure.Message))
	fmt.Fprintf(w, "To see it again: reckon test %s --seed %d\n", shellWords(paths), failure.Seed)
}

func printStory(w io.Writer, story []sim.Line) {
	for _, line := range story {
		fmt.Fprintf(w, "  %8.3fs  %-20s %s\n", line.Seconds, output.Line(line.Actor), output.Line(line.Text))
	}
}

func printCounts(w io.Writer, heading string, counts map[string]int) {
	fmt.Fprintf(w, "\n%s:\n", heading)
	for _, name := range slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], strings.Compare(a, b)) }) {
		fmt.Fprintf(w, "  %7d  %s\n", counts[name], name)
	}
}
