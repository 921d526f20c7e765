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

	"github.com/google/pprof/profile"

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
		-items 3,6 -workers-instances 12 -rollout-instances 4 -population 4,12 -bulk 8 -settle 0 -rest 100ms`), "-dir", dir)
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
	if writes := sections["throughput"].Samples(lifeWrites, byDriver); !slices.Equal(writes, []float64{11}) {
		t.Errorf("the driver's 11 writes a life were counted as %v", writes)
	}
	for _, contender := range contenders {
		if writes := sections["throughput"].Samples(lifeWrites, contender); len(writes) != 1 || writes[0] < 11 {
			t.Errorf("%s made %v writes a life, too few to have done the work", contender, writes)
		}
	}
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
		"-population 9,3":         "a smaller and a larger",
		"-population 10,20":       "has only 20 instances",
		"charts":                  "needs -charts",
		"-o yaml":                 "use text or json",
		"-rest 0s":                "-rest must be above zero",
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
