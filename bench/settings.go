package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/reckon-dev/reckon/bench/internal/lab"
)

type settings struct {
	lab       lab.Options
	format    string
	measures  []string
	chartsDir string

	rounds, maxRounds, instances, samples      int
	engineRuns, bulk, histories, shared, fleet int
	chartRounds, releases                      int
	population, historyRuns, forEachItems      span
	settle, rest                               time.Duration
}

func (s *settings) wants(measure string) bool { return slices.Contains(s.measures, measure) }

// parseSettings takes flags before, between and after the measures.
func parseSettings(args []string, usage io.Writer) (*settings, error) {
	s := &settings{}
	var known []string
	for _, stage := range stages {
		known = append(known, stage.measures...)
	}
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	s.declare(flags)
	for {
		err := flags.Parse(args)
		if errors.Is(err, flag.ErrHelp) {
			fmt.Fprintf(usage, "Usage: go run -C bench . [FLAG...] [MEASURE...]\n\nMeasures, by default all: %s\n\n", strings.Join(known, " "))
			flags.SetOutput(usage)
			flags.PrintDefaults()
		}
		if err != nil {
			return nil, err
		}
		if flags.NArg() == 0 {
			break
		}
		if !slices.Contains(known, flags.Arg(0)) {
			return nil, fmt.Errorf("no measure is called %q; choose from %s", flags.Arg(0), strings.Join(known, ", "))
		}
		s.measures, args = append(s.measures, flags.Arg(0)), flags.Args()[1:]
	}
	if s.measures == nil {
		s.measures = known
	}
	switch {
	case s.format != "text" && s.format != "json":
		return nil, fmt.Errorf("-o is %q; use text or json", s.format)
	case len(s.measures) < len(known) && s.wants("charts") && s.chartsDir == "":
		return nil, errors.New("charts needs -charts, a directory with podinfo.tgz and ingress-nginx.tgz")
	case s.settle < 0 || s.rest <= 0:
		return nil, errors.New("-rest must be above zero, and -settle not below it")
	case s.wants("bulk") && (s.wants("scale") || s.wants("restart")) && s.bulk > s.population.large:
		return nil, fmt.Errorf("-bulk is %d, but the -population has only %d instances to upgrade", s.bulk, s.population.large)
	}
	return s, nil
}

func (s *settings) declare(flags *flag.FlagSet) {
	number := func(into *int, name string, value int, usage string) {
		*into = value
		flags.Var((*count)(into), name, usage)
	}
	sizes := func(into *span, name string, value span, usage string) {
		*into = value
		flags.Var(into, name, usage)
	}
	flags.StringVar(&s.format, "o", "text", "`format` of the results: text or json")
	flags.StringVar(&s.lab.Reckon, "reckon", "", "`path` of a reckon binary, in place of one built from the checkout; engine always uses the checkout")
	flags.StringVar(&s.lab.Profiles, "profile", "", "`directory` for Reckon's processor and heap profiles; taking them adds a little to its time and memory")
	flags.StringVar(&s.lab.Dir, "dir", "", "`directory` for temporary data, on the disk to be measured")
	number(&s.rounds, "rounds", 5, "throughput, lone, engine: `number` of rounds; five is the fewest that give an interval")
	number(&s.maxRounds, "max-rounds", 8, "throughput, lone: go on to this `number` of rounds while a ratio is not clear of the control")
	number(&s.instances, "instances", 500, "throughput: `number` of instances in a round")
	number(&s.samples, "samples", 20, "lone: `number` of instances in a round")
	number(&s.engineRuns, "engine-runs", 2000, "engine: `number` of runs in a round")
	flags.StringVar(&s.chartsDir, "charts", "", "charts: `directory` with podinfo.tgz and ingress-nginx.tgz; without it that measure is left out")
	number(&s.chartRounds, "chart-rounds", 3, "charts: `number` of installs and upgrades of each chart")
	number(&s.releases, "releases", 200, "charts: `number` of releases of podinfo that are installed at once")
	sizes(&s.historyRuns, "history-runs", span{10, 100}, "history: `small,large` numbers of runs for each instance")
	number(&s.histories, "history-instances", 40, "history: `number` of instances")
	sizes(&s.forEachItems, "items", span{100, 1000}, "foreach: `small,large` numbers of items")
	number(&s.shared, "workers-instances", 900, "workers: `number` of instances")
	number(&s.fleet, "rollout-instances", 5000, "harmless, rollout: `number` of instances")
	sizes(&s.population, "population", span{1000, 10000}, "scale, restart: `small,large` numbers of instances")
	number(&s.bulk, "bulk", 5000, "bulk: `number` of instances that are upgraded")
	flags.DurationVar(&s.settle, "settle", 11*time.Second, "pause before memory is read, and before harmless counts writes; NATS keeps its buffers for 10s")
	flags.DurationVar(&s.rest, "rest", time.Minute, "scale: how long the processor is watched at rest")
}

// count is a flag for a number above zero.
type count int

func (c *count) String() string { return strconv.Itoa(int(*c)) }

func (c *count) Set(text string) error {
	number, err := strconv.Atoi(text)
	if err != nil || number < 1 {
		return errors.New("write a whole number above zero")
	}
	*c = count(number)
	return nil
}

// span is a flag for two sizes that are compared.
type span struct{ small, large int }

func (s *span) String() string { return fmt.Sprintf("%d,%d", s.small, s.large) }

func (s *span) Set(text string) error {
	small, large, _ := strings.Cut(text, ",")
	if (*count)(&s.small).Set(small) != nil || (*count)(&s.large).Set(large) != nil || s.small >= s.large {
		return errors.New("write a smaller and a larger number, such as 10,100")
	}
	return nil
}
