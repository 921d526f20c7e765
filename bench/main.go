package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/reckon-dev/reckon/bench/internal/lab"
	"github.com/reckon-dev/reckon/bench/internal/report"
)

// stage takes the measures that share a set-up.
type stage struct {
	measures     []string
	run          func(*bench, context.Context) error
	needsCluster bool
}

// stages share one control plane, if they need it. Each deletes its instances, but for the last, which has too many.
var stages = []stage{
	{[]string{"engine"}, (*bench).engine, false},
	{[]string{"charts"}, (*bench).charts, false},
	{[]string{"throughput", "lone"}, (*bench).contest, true},
	{[]string{"delayed-throughput", "delayed-lone"}, (*bench).delayedContest, true},
	{[]string{"app"}, (*bench).appContest, true},
	{[]string{"large"}, (*bench).large, true},
	{[]string{"history"}, (*bench).history, true},
	{[]string{"foreach"}, (*bench).forEach, true},
	{[]string{"workers"}, (*bench).workers, true},
	{[]string{"harmless", "rollout"}, (*bench).rollouts, true},
	{[]string{"scale", "rest", "resync", "restart", "comparison", "bulk"}, (*bench).populate, true},
}

// results are what -o json writes.
type results struct {
	Machine  string            `json:"machine"`
	Sections []*report.Section `json:"sections"`
}

type bench struct {
	*lab.Lab
	*settings
	stdout  io.Writer
	results results
	// warmed are the kinds for which a contest has warmed the API server.
	warmed []lab.Kind
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// run writes what it has measured even if a later measure fails. A missed target is no error.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) (err error) {
	b := &bench{stdout: stdout, results: results{Machine: machine()}}
	if b.settings, err = parseSettings(args, stderr); err != nil {
		return err
	}
	b.lab.Progress = stderr
	if b.Lab, err = lab.New(b.lab); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.Close()) }()
	if b.format == "text" {
		fmt.Fprintln(stdout, b.results.Machine)
		return b.runStages(ctx)
	}
	err = b.runStages(ctx)
	encoder := json.NewEncoder(stdout)
	encoder.SetIndent("", "  ")
	return errors.Join(err, encoder.Encode(b.results))
}

func (b *bench) runStages(ctx context.Context) error {
	for _, stage := range stages {
		name := strings.Join(slices.DeleteFunc(slices.Clone(stage.measures), func(measure string) bool { return !b.wants(measure) }), ", ")
		if name == "" {
			continue
		}
		if stage.needsCluster {
			if err := b.StartCluster(ctx); err != nil {
				return err
			}
		}
		began := time.Now()
		if err := stage.run(b, ctx); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		b.Logf("%s took %s", name, time.Since(began).Round(time.Second))
	}
	return nil
}

// publish passes over the sections that were not asked for.
func (b *bench) publish(sections ...*report.Section) error {
	for _, section := range sections {
		if !b.wants(section.Measure) {
			continue
		}
		b.results.Sections = append(b.results.Sections, section)
		if b.format == "text" {
			if err := section.WriteText(b.stdout); err != nil {
				return err
			}
		}
	}
	return nil
}

func machine() string {
	text := fmt.Sprintf("%s, %s/%s, %d cores", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	if proc, err := procfs.NewDefaultFS(); err == nil {
		if processors, _ := proc.CPUInfo(); len(processors) > 0 {
			text += " of " + processors[0].ModelName
		}
	}
	return text
}
