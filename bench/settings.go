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

	rounds, maxRounds, instances, samples         int
	engineRuns, bulk, histories, shared, fleet    int
	chartRounds, releases, apps, specBytes, edits int
	historyRuns, forEachItems                     span
	population, restAt                            series
	settle, period, delay                         time.Duration
	noLimit                                       bool
}

// wants reports whether any of these was asked for.
func (s *settings) wants(measures ...string) bool {
	return slices.ContainsFunc(measures, func(measure string) bool { return slices.Contains(s.measures, measure) })
}

func (s *settings) restSizes() []int {
	if s.restAt != nil {
		return s.restAt
	}
	return s.population[min(1, len(s.population)-1):]
}

// populationSizes are those that the measures need, in ascending order.
func (s *settings) populationSizes() []int {
	var sizes []int
	if s.wants("scale", "resync", "restart", "comparison") {
		sizes = append(sizes, s.population...)
	}
	if s.wants("rest") {
		sizes = append(sizes, s.restSizes()...)
	}
	if sizes == nil {
		return []int{s.bulk}
	}
	slices.Sort(sizes)
	return slices.Compact(sizes)
}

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
	case s.settle < 0 || s.period <= 0 || s.delay <= 0:
		return nil, errors.New("-period and -delay must be above zero, and -settle not below it")
	case s.wants("scale") && len(s.population) < 2:
		return nil, errors.New("scale needs two sizes or more in -population")
	case s.apps > mostApps:
		return nil, fmt.Errorf("-apps is %d, but the cluster has Service addresses for only %d", s.apps, mostApps)
	case s.wants("bulk") && s.bulk > slices.Max(s.populationSizes()):
		return nil, fmt.Errorf("-bulk is %d, but the -population has only %d instances to upgrade", s.bulk, slices.Max(s.populationSizes()))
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
	number(&s.rounds, "rounds", 5, "throughput, lone, app, engine: `number` of rounds; five is the fewest that give an interval")
	number(&s.maxRounds, "max-rounds", 8, "throughput, lone, app: go on to this `number` of rounds while a ratio is not clear of the control")
	number(&s.instances, "instances", 500, "throughput: `number` of instances in a round")
	number(&s.samples, "samples", 20, "lone: `number` of instances in a round")
	flags.BoolVar(&s.noLimit, "no-limit", false, "throughput, lone: leave out the contender \""+byDriver+"\"")
	flags.DurationVar(&s.delay, "delay", 5*time.Millisecond, "delayed-throughput, delayed-lone: time added to every request and watch event; they also take the flags of throughput and lone")
	number(&s.apps, "apps", 200, "app: `number` of instances in a round")
	number(&s.specBytes, "spec-bytes", 900_000, "large: `size` of the large field")
	number(&s.edits, "edits", 3, "large: `number` of edits in each case")
	number(&s.engineRuns, "engine-runs", 2000, "engine: `number` of runs in a round")
	flags.StringVar(&s.chartsDir, "charts", "", "charts: `directory` with podinfo.tgz and ingress-nginx.tgz; without it that measure is left out")
	number(&s.chartRounds, "chart-rounds", 3, "charts: `number` of installs and upgrades of each chart")
	number(&s.releases, "releases", 200, "charts: `number` of releases of podinfo that are installed at once")
	sizes(&s.historyRuns, "history-runs", span{10, 100}, "history: `small,large` numbers of runs for each instance")
	number(&s.histories, "history-instances", 40, "history: `number` of instances")
	sizes(&s.forEachItems, "items", span{100, 1000}, "foreach: `small,large` numbers of items")
	number(&s.shared, "workers-instances", 900, "workers: `number` of instances")
	number(&s.fleet, "rollout-instances", 5000, "harmless, rollout: `number` of instances")
	s.population = series{1000, 10_000, 50_000}
	flags.Var(&s.population, "population", "scale: `numbers` of instances to grow through; resync, restart and comparison use the last")
	flags.Var(&s.restAt, "rest-at", "rest: `numbers` of instances at which to rest; by default those of -population after the first")
	number(&s.bulk, "bulk", 5000, "bulk: `number` of instances that are upgraded")
	flags.DurationVar(&s.settle, "settle", 11*time.Second, "pause before memory is read, and before harmless counts writes; NATS keeps its buffers for 10s")
	flags.DurationVar(&s.period, "period", 15*time.Minute, "rest, resync: the time between Reckon's resyncs, and so the length of a rest; it does not change Reckon")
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

// series is a flag for sizes in ascending order.
type series []int

func (s *series) String() string {
	var texts []string
	for _, size := range *s {
		texts = append(texts, strconv.Itoa(size))
	}
	return strings.Join(texts, ",")
}

func (s *series) Set(text string) error {
	*s = nil
	for part := range strings.SplitSeq(text, ",") {
		var size count
		err := size.Set(part)
		if err != nil || len(*s) > 0 && int(size) <= slices.Max(*s) {
			return errors.New("write numbers that rise, such as 1000,10000")
		}
		*s = append(*s, int(size))
	}
	return nil
}
