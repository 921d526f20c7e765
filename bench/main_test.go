package main

import (
	"bytes"
	"encoding/json"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/pprof/profile"

	"github.com/reckon-dev/reckon/bench/internal/lab"
	"github.com/reckon-dev/reckon/bench/internal/report"
	"github.com/reckon-dev/reckon/internal/helm/helmtest"
)

// It checks counts, which hold on any machine, and no speed.
func TestEveryMeasureRunsAtATinySize(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the benchmark reads /proc")
	}
	dir := t.TempDir()
	args := append(strings.Fields(`-o json -rounds 1 -max-rounds 1 -instances 8 -samples 2 -engine-runs 20 -history-runs 2,4 -history-instances 2
		-items 3,6 -workers-instances 12 -rollout-instances 4 -apps 4 -spec-bytes 20000 -edits 1
		-population 2,4,12 -rest-at 12 -bulk 4 -settle 0 -period 100ms`), "-dir", dir)
	var stdout bytes.Buffer
	if err := run(t.Context(), args, &stdout, t.Output()); err != nil {
		t.Fatal(err)
	}
	var got results
	if err := json.Unmarshal(stdout.Bytes(), &got); err != nil {
		t.Fatal(err)
	}
	sections := map[string]*report.Section{}
	for _, section := range got.Sections {
		sections[section.Measure] = section
	}
	for _, stage := range stages {
		for _, measure := range stage.measures {
			if section := sections[measure]; measure != "charts" && (section == nil || len(section.Rows) == 0 || len(section.Checks) == 0) {
				t.Fatalf("%s gave %+v", measure, section)
			}
		}
	}
	checkContests(t, sections)
	checkPopulation(t, sections)
	checkLarge(t, sections["large"])
	if check := sections["harmless"].Checks[0]; check.Verdict != report.Met {
		t.Errorf("a harmless revision: %+v", check)
	}
	sizes := sections["engine"].Table
	if ratio := sizes.Samples(recordSize, ofAppends)[0] / sizes.Samples(recordSize, ofRuns)[0]; math.Abs(ratio-1) > 0.2 {
		t.Errorf("raw appends are %v times the size of records", ratio)
	}
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

func checkContests(t *testing.T, sections map[string]*report.Section) {
	t.Helper()
	for _, measure := range []string{"throughput", "delayed-throughput"} {
		if writes := sections[measure].Samples(trioWrites, byDriver); !slices.Equal(writes, []float64{11}) {
			t.Errorf("%s: the driver's 11 writes a life were counted as %v", measure, writes)
		}
	}
	for _, contender := range []string{byReckon, byOperator, byControl} {
		if writes := sections["throughput"].Samples(trioWrites, contender); len(writes) != 1 || writes[0] < 11 {
			t.Errorf("%s made %v writes for a Trio, too few to have done the work", contender, writes)
		}
		if writes := sections["app"].Samples(appWrites, contender); len(writes) != 1 || writes[0] < 24 {
			t.Errorf("%s made %v writes for an App, too few to have done the work", contender, writes)
		}
	}
	// No machine is fast enough to make five writes in a row in less than their delays.
	for _, contender := range sections["delayed-lone"].Columns {
		if latency := sections["delayed-lone"].Samples(loneLatency, contender); latency[0] < 5*5 {
			t.Errorf("%s took %v ms, so it was not delayed", contender, latency)
		}
	}
}

func checkPopulation(t *testing.T, sections map[string]*report.Section) {
	t.Helper()
	if columns := sections["scale"].Columns; len(columns) != 3 {
		t.Errorf("the sizes are %v", columns)
	}
	for _, check := range slices.Concat(sections["rest"].Checks, sections["resync"].Checks) {
		if check.Verdict != report.Unmeasured {
			t.Errorf("a window too short for a resync was judged: %+v", check)
		}
	}
	if check := sections["comparison"].Checks[0]; check.Verdict == report.Unmeasured {
		t.Errorf("a broken connection: %+v", check)
	}
	if !slices.ContainsFunc(sections["restart"].Checks, func(check report.Check) bool { return check.Name == strayWrites && check.Verdict == report.Met }) {
		t.Errorf("a restart: %+v", sections["restart"].Checks)
	}
}

func checkLarge(t *testing.T, section *report.Section) {
	t.Helper()
	for _, c := range largeCases {
		// Random data in base64 cannot be stored in less than three quarters of its size.
		if stored := section.Samples("history"+storedByCreation, c.column); strings.HasPrefix(c.column, "random") && stored[0] < 15 {
			t.Errorf("%s: 20 kB were counted as %v", c.column, stored)
		}
		for _, stream := range streams {
			if stored := section.Samples(stream.row+storedByEdit, c.column); len(stored) != 1 || stored[0] <= 0 {
				t.Errorf("%s: an edit stored %v kB of %s", c.column, stored, stream.row)
			}
		}
	}
}

func TestSettingsAskForNoMoreThanTheMeasuresNeed(t *testing.T) {
	for args, want := range map[string][]int{
		"scale rest":               {1000, 10_000, 50_000},
		"rest":                     {10_000, 50_000},
		"rest -rest-at 10000":      {10_000},
		"rest -population 7":       {7},
		"rest resync -rest-at 500": {500, 1000, 10_000, 50_000},
		"bulk":                     {5000},
	} {
		s, err := parseSettings(strings.Fields(args), io.Discard)
		if err != nil || !slices.Equal(s.populationSizes(), want) {
			t.Errorf("%s: %+v, %v; want the sizes %v", args, s, err, want)
		}
	}
	s, err := parseSettings([]string{"lone", "-no-limit"}, io.Discard)
	if err != nil || slices.Contains((&bench{settings: s}).newTrioContest("", "lone").contenders, byDriver) {
		t.Errorf("-no-limit left the limit in: %v", err)
	}
}

func TestAWindowWithAWholeRepairIsJudged(t *testing.T) {
	began := time.Now()
	w := &window{
		population: &population{lastRepair: footprint{2000, 100 * megabyte}}, size: 10_000,
		trace:   lab.Trace{Began: began, Ended: began.Add(15 * time.Minute), Processor: 9 * time.Second, Highest: 260 * megabyte},
		repairs: repairs{[]time.Time{began}, 1, 1},
	}
	section := w.restSection()
	w.addMemory(section)
	share, memory := section.Checks[0], section.Checks[1]
	if share.Verdict != report.Missed || *share.Value != 1 || memory.Verdict != report.Met || *memory.Value != 20 {
		t.Errorf("1%% of a core and 20 kB gave %+v", section.Checks)
	}
	w.repairs.children = 0
	if check := w.restSection().Checks[0]; check.Verdict != report.Unmeasured {
		t.Errorf("with no comparison of the children: %+v", check)
	}
}

func TestChartsAreMeasuredBesideHelm(t *testing.T) {
	if _, err := exec.LookPath("helm"); err != nil || runtime.GOOS != "linux" {
		t.Skip("it needs helm and /proc")
	}
	dir := t.TempDir()
	for _, chart := range []benchChart{podinfo, ingressNginx} {
		archive := helmtest.Package(t, helmtest.Files{
			"Chart.yaml":         "{apiVersion: v2, name: " + chart.name + ", version: 1.0.0}",
			"templates/map.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Release.Name }}}, data: {values: {{ toJson .Values | quote }}}}",
		})
		if err := os.WriteFile(filepath.Join(dir, chart.name+".tgz"), archive, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var stdout strings.Builder
	if err := run(t.Context(), []string{"charts", "-charts", dir, "-chart-rounds", "1", "-releases", "2"}, &stdout, t.Output()); err != nil {
		t.Fatal(err)
	}
	if text := stdout.String(); strings.Count(text, "target: at most 1") != 4 || !strings.Contains(text, "target: at least 3") {
		t.Errorf("the output is:\n%s", text)
	}
}

func TestOneMeasureWithProfiles(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the benchmark reads /proc")
	}
	dir := t.TempDir()
	var stdout strings.Builder
	if err := run(t.Context(), []string{"-rounds", "1", "engine", "-engine-runs", "8", "-profile", dir}, &stdout, t.Output()); err != nil {
		t.Fatal(err)
	}
	if text := stdout.String(); strings.Count(text, "\n== ") != 1 || !strings.Contains(text, "target: at least 0.5") {
		t.Errorf("the output is:\n%s", text)
	}
	for _, name := range []string{"engine.cpu.prof", "engine.heap.prof"} {
		data, err := os.ReadFile(filepath.Join(dir, name))
		if err == nil {
			_, err = profile.ParseData(data)
		}
		if err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestBadArgumentsAreRefusedBeforeAnythingStarts(t *testing.T) {
	for args, want := range map[string]string{
		"speed":                   `no measure is called "speed"; choose from engine,`,
		"lone -rounds 0":          "above zero",
		"-items 100":              "a smaller and a larger",
		"-population 9,3":         "numbers that rise",
		"scale -population 9":     "two sizes or more",
		"-apps 70000":             "Service addresses",
		"-population 10,20":       "has only 20 instances",
		"charts":                  "needs -charts",
		"-o yaml":                 "use text or json",
		"-period 0s":              "must be above zero",
		"-no-such-flag and-a-bit": "not defined",
	} {
		if _, err := parseSettings(strings.Fields(args), io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", args, err, want)
		}
	}
}

func TestGrowthIsJudgedOnlyWhereBothSizesRegistered(t *testing.T) {
	var section report.Section
	for row, costs := range map[string][2]float64{wallEach: {10, 12}, processorEach + byReckon: {2, 3}, heapEach: {-1, 5}} {
		section.Add(row, "small", costs[0])
		section.Add(row, "large", costs[1])
	}
	judgeGrowth(&section)
	for i, want := range []report.Verdict{report.Met, report.Missed, report.Unmeasured} {
		if check := section.Checks[i]; check.Verdict != want {
			t.Errorf("%s: %s, want %s", check.Name, check.Verdict, want)
		}
	}
}
