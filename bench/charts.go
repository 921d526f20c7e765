package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"time"

	"github.com/reckon-dev/reckon/bench/internal/lab"
	"github.com/reckon-dev/reckon/bench/internal/report"
	"github.com/reckon-dev/reckon/bench/internal/stats"
)

const (
	byHelm = "helm --wait"
	// helmsAtOnce is as many as the driver has requests in flight.
	helmsAtOnce = 16
)

// benchChart is a real chart, with a value that rolls its pods.
type benchChart struct {
	kind lab.Kind
	name string
	// values is YAML with two verbs: for the release's name, and for that value.
	values string
}

var (
	podinfo      = benchChart{lab.Kind{Group: trio.Group, Name: "Podinfo"}, "podinfo", `{podLabels: {release: "%s"}, ui: {message: "%s"}}`}
	ingressNginx = benchChart{
		lab.Kind{Group: trio.Group, Name: "Gateway"}, "ingress-nginx", `{controller: {ingressClassResource: {name: "%s"}, podAnnotations: {value: "%s"}}}`,
	}
)

// chartContest has a control plane of its own, since only charts need the stand-in that runs pods.
type chartContest struct {
	*bench
	cluster *lab.Lab
	helm    *lab.Helm
	// repository is the folder with the archives, which Reckon fetches from url and Helm reads directly.
	repository, url string
	section         report.Section
}

func (b *bench) charts(ctx context.Context) (err error) {
	c := &chartContest{bench: b, section: report.Section{Measure: "charts"}}
	if b.chartsDir == "" {
		b.Logf("charts is left out, since -charts is not given")
		return nil
	}
	options := b.lab
	options.StandIn = true
	if c.cluster, err = lab.New(options); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.cluster.Close()) }()
	if err := c.prepare(ctx); err != nil {
		return err
	}
	server := httptest.NewServer(http.FileServer(http.Dir(c.repository)))
	defer server.Close()
	c.url = server.URL
	err = c.cluster.WithReckon(ctx, "", func(ctx context.Context, _ *lab.Reckon) error {
		if err := c.measure(ctx, ingressNginx, c.oneAtATime); err != nil {
			return err
		}
		return c.measure(ctx, podinfo, c.oneAtATime, c.manyAtOnce)
	})
	if err != nil {
		return err
	}
	c.section.Title = fmt.Sprintf("charts, until their pods are ready; median and range of %d rounds", b.chartRounds)
	return b.publish(&c.section)
}

func (c *chartContest) prepare(ctx context.Context) (err error) {
	if c.repository, err = c.cluster.NewDir(); err != nil {
		return err
	}
	for _, chart := range []benchChart{podinfo, ingressNginx} {
		archive, err := os.ReadFile(filepath.Join(c.chartsDir, chart.name+".tgz"))
		if err != nil {
			return fmt.Errorf("-charts: %w", err)
		}
		if err := os.WriteFile(c.archiveOf(chart), archive, 0o600); err != nil {
			return err
		}
	}
	if err := c.cluster.StartCluster(ctx); err != nil {
		return err
	}
	if c.helm, err = c.cluster.NewHelm(); err != nil {
		return err
	}
	_, err = c.helm.Run(ctx, "", "repo", "index", c.repository)
	return err
}

func (c *chartContest) archiveOf(chart benchChart) string {
	return filepath.Join(c.repository, chart.name+".tgz")
}

// measure wraps a chart in a Workflow, and takes measures with it.
func (c *chartContest) measure(ctx context.Context, chart benchChart, measures ...func(context.Context, benchChart, *lab.Driver) error) error {
	version, err := c.helm.VersionOf(ctx, c.archiveOf(chart))
	if err != nil {
		return err
	}
	manifest := workflowHead(chart.kind, "{value: string}") + fmt.Sprintf("  - {id: app, chart: {repository: %q, name: %s, version: %q, values: %s}}\n  otherNamespaces: true\n",
		c.url, chart.name, version, fmt.Sprintf(chart.values, "${self.metadata.name}", "${self.spec.value}"))
	if _, err := c.cluster.DefineByWorkflow(ctx, chart.kind, manifest); err != nil {
		return err
	}
	driver, err := c.cluster.Drive(ctx, chart.kind, lab.Unaudited)
	if err != nil {
		return err
	}
	defer driver.Close()
	for _, measure := range measures {
		if err := measure(ctx, chart, driver); err != nil {
			return fmt.Errorf("%s: %w", chart.name, err)
		}
	}
	return nil
}

// withHelm installs or upgrades releases, and gives the time until the last is ready.
func (c *chartContest) withHelm(ctx context.Context, verb string, chart benchChart, value string, names ...string) (time.Duration, error) {
	began := time.Now()
	err := lab.Each(ctx, helmsAtOnce, len(names), func(ctx context.Context, i int) error {
		_, err := c.helm.Run(ctx, fmt.Sprintf(chart.values, names[i], value), verb, names[i], c.archiveOf(chart), "--values", "-", "--wait")
		return err
	})
	return time.Since(began), err
}

// record takes one sample, once the control plane has finished with the one before.
func (c *chartContest) record(ctx context.Context, row, contender string, do func() (time.Duration, error)) error {
	if err := lab.Quiet(ctx, c.cluster.Meters()...); err != nil {
		return err
	}
	took, err := do()
	if err != nil {
		return fmt.Errorf("%s: %s: %w", contender, row, err)
	}
	c.section.Add(row, contender, took.Seconds())
	return nil
}

// oneAtATime shows the first install apart, since the API server delays it while the CRD is new, and Reckon then fetches the chart.
func (c *chartContest) oneAtATime(ctx context.Context, chart benchChart, driver *lab.Driver) error {
	install, upgrade := chart.name+": install, s", chart.name+": upgrade, s"
	for round := range c.chartRounds + 1 {
		for _, i := range stats.Order(2, round) {
			contender := []string{byReckon, byHelm}[i]
			name := fmt.Sprintf("%s-%d-%d", chart.name, i, round)
			c.Logf("%s, round %d: %s", chart.name, round, contender)
			create := func() (time.Duration, error) { return driver.Create(ctx, name) }
			edit := func() (time.Duration, error) { return driver.Edit(ctx, "second", name) }
			if contender == byHelm {
				create = func() (time.Duration, error) { return c.withHelm(ctx, "install", chart, "first", name) }
				edit = func() (time.Duration, error) { return c.withHelm(ctx, "upgrade", chart, "second", name) }
			}
			var err error
			if round == 0 {
				err = c.record(ctx, chart.name+": first install, s", contender, create)
			} else if err = c.record(ctx, install, contender, create); err == nil {
				err = c.record(ctx, upgrade, contender, edit)
			}
			if err != nil {
				return err
			}
		}
	}
	for _, row := range []string{install, upgrade} {
		c.section.Judge(row+", over Helm's", stats.Median(stats.Ratios(c.section.Samples(row, byReckon), c.section.Samples(row, byHelm))), report.AtMost, 1, "")
	}
	return nil
}

// manyAtOnce lets Helm go first, on the emptier cluster.
func (c *chartContest) manyAtOnce(ctx context.Context, chart benchChart, driver *lab.Driver) error {
	row := fmt.Sprintf("%s: %d installs, s", chart.name, c.releases)
	c.Logf("%s", row)
	err := c.record(ctx, row, byHelm, func() (time.Duration, error) {
		return c.withHelm(ctx, "install", chart, "first", lab.Names("helm", c.releases)...)
	})
	if err == nil {
		err = c.record(ctx, row, byReckon, func() (time.Duration, error) { return driver.Create(ctx, lab.Names("reckon", c.releases)...) })
	}
	if err != nil {
		return err
	}
	speedUp := c.section.Samples(row, byHelm)[0] / c.section.Samples(row, byReckon)[0]
	c.section.Judge(fmt.Sprintf("installs a second, over those of %d helm commands at a time", helmsAtOnce), speedUp, report.AtLeast, 3, "one sample of each")
	return nil
}
