package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"github.com/reckon-dev/reckon/workers/sim"
)

// gcPercent spends about 600 MB on fewer collections, which is more than `reckon test` may.
const gcPercent = 2500

func main() {
	options := sim.SoakOptions{}
	flag.Uint64Var(&options.FirstSeed, "from", 1, "the first seed")
	flag.IntVar(&options.Seeds, "seeds", 1000, "how many seeds to play")
	flag.IntVar(&options.Parallel, "parallel", runtime.GOMAXPROCS(0), "how many seeds to play at once")
	until := flag.String("until", "", "stop at the first seed that breaks this `guarantee`")
	explain := flag.Uint64("explain", 0, "shrink this `seed`'s failure, and tell its story")
	verbose := flag.Bool("v", false, "tell the whole story, with every record")
	flag.Parse()
	given := map[string]bool{}
	flag.Visit(func(f *flag.Flag) { given[f.Name] = true })
	switch {
	case flag.NArg() > 0:
		refuse("soak takes only flags")
	case options.Seeds < 1 || options.FirstSeed < 1 || options.Parallel < 1 || given["explain"] && *explain < 1:
		refuse("-from, -seeds, -parallel and -explain must be at least 1")
	case given["explain"] && (given["from"] || given["seeds"] || given["until"]):
		refuse("-explain plays one seed, so it does not go with -from, -seeds or -until")
	case *verbose && !given["explain"]:
		refuse("-v needs -explain")
	}
	debug.SetGCPercent(gcPercent)

	var passed bool
	if *explain != 0 {
		passed = tell(*explain, *verbose)
	} else {
		passed = soak(options, *until)
	}
	if !passed {
		os.Exit(1)
	}
}

func refuse(problem string) {
	fmt.Fprintln(os.Stderr, problem+"; see -help")
	os.Exit(2)
}

func soak(options sim.SoakOptions, until string) (passed bool) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	options.Failed = func(failure sim.Failure) bool {
		fmt.Fprintf(os.Stderr, "seed %d: %s: %s\n", failure.Seed, failure.Guarantee, firstLine(failure.Message))
		return failure.Guarantee != until
	}
	began := time.Now()
	report := sim.Soak(ctx, options)

	fmt.Print(summary(report.Failures))
	fmt.Printf("%d seeds from %d on %d Workflows, with %d user actions and %d faults, in %s: %d failed\n",
		report.Seeds, options.FirstSeed, report.Workflows, sum(report.Actions), sum(report.Faults), time.Since(began).Round(time.Second), len(report.Failures))
	return len(report.Failures) == 0 && report.Seeds == options.Seeds
}

func tell(seed uint64, verbose bool) (passed bool) {
	failure := sim.Explain(seed, verbose)
	if failure == nil {
		fmt.Printf("Seed %d passes\n", seed)
		return true
	}
	fmt.Printf("%s\nSeed %d, cut down from %d moves to %d:\n", failure.Workflow, seed, failure.Moves, failure.Kept)
	for _, line := range failure.Story {
		fmt.Printf("%8.3fs  %-10s %s\n", line.Seconds, line.Actor, line.Text)
	}
	fmt.Printf("\nFailed %s: %s\n", failure.Guarantee, failure.Message)
	return false
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}

func sum(counts map[string]int) (total int) {
	for _, count := range counts {
		total += count
	}
	return total
}
