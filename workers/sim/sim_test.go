package sim

import (
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/reckon-dev/reckon/engine/authoring"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/internal/helm"
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(GCPercent)
	m.Run()
}

func parse(t testing.TB, paths ...string) []document.Document {
	t.Helper()
	files, err := authoring.ReadFiles(paths, nil)
	if err != nil {
		t.Fatal(err)
	}
	documents, problems := authoring.Parse(files)
	if len(problems) > 0 {
		t.Fatal(problems)
	}
	return documents
}

// realHelm starts no process unless a workflow has a chart.
func realHelm(t testing.TB) *helm.Repeatable {
	renderer := helm.NewRepeatable(t.Context())
	t.Cleanup(renderer.Close)
	return renderer
}

func prepare(t testing.TB, paths ...string) *Suite {
	t.Helper()
	suite, err := Prepare(parse(t, paths...), realHelm(t))
	if err != nil {
		t.Fatal(err)
	}
	return suite
}

func run(t testing.TB, suite *Suite, options Options) Report {
	t.Helper()
	report, err := suite.Run(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

// seeds is RECKON_SEEDS if that is set, and otherwise depends on whether this is CI.
func seeds(inCI, otherwise int) int {
	if count, err := strconv.Atoi(os.Getenv("RECKON_SEEDS")); err == nil {
		return count
	}
	if os.Getenv("CI") == "true" {
		return inCI
	}
	return otherwise
}

func wantPass(t *testing.T, path string, options Options) {
	t.Helper()
	options.Parallel = runtime.GOMAXPROCS(0)
	suite := prepare(t, path)
	if failure := run(t, suite, options).Failure; failure != nil {
		for _, line := range failure.Story {
			t.Logf("%8.3f %-12s %s", line.Seconds, line.Actor, line.Text)
		}
		t.Fatalf("seed %d: %s: %s", failure.Seed, failure.Guarantee, failure.Message)
	}
	if len(suite.instances) < 2 {
		t.Errorf("only one instance: %v", suite.Assumptions)
	}
}

func eachMatch(t *testing.T, pattern string, test func(t *testing.T, path string)) {
	paths, err := filepath.Glob(pattern)
	if err != nil || len(paths) == 0 {
		t.Fatalf("nothing matches %s: %v", pattern, err)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".yaml"), func(t *testing.T) { test(t, path) })
	}
}

func TestSoundWorkflowsKeepEveryGuarantee(t *testing.T) {
	eachMatch(t, "testdata/sound/*.yaml", func(t *testing.T, path string) {
		wantPass(t, path, Options{FirstSeed: 1, Seeds: seeds(60, 20)})
	})
}

func TestGeneratedWorkflowsKeepEveryGuarantee(t *testing.T) {
	count := seeds(1500, 100)
	report := Soak(t.Context(), SoakOptions{FirstSeed: 1, Seeds: count, Parallel: runtime.GOMAXPROCS(0)})
	for _, failure := range report.Failures {
		t.Errorf("%s: %s\nfor the story: go run ./workers/sim/soak -explain %d", failure.Guarantee, failure.Message, failure.Seed)
	}
	if report.Seeds != count {
		t.Errorf("%d of %d seeds were played", report.Seeds, count)
	}
}

func TestAGeneratedFailureShrinksToASmallWorkflowAndStory(t *testing.T) {
	d := newDesign(1)
	// One resource has a name that is too long, and all else is beside the point.
	d.twin, d.use = true, heldUse
	d.resources = append(d.resources, resourceDesign{sort: aClaim, id: "refused", name: strings.Repeat("x", 300)})
	d.plans = append(d.plans, planDesign{name: "backup", steps: []stepDesign{{sort: aJobStep, name: "dump"}}})
	r := &runner{}
	defer r.close()
	if _, err := d.suite(r); err != nil {
		t.Fatal(err)
	}
	p := r.play(1)
	if p.failure == nil {
		t.Fatal("the seed passes")
	}
	failure, small := r.explain(1, p), r.suite.design
	if len(small.resources) != 1 || len(small.plans)+len(small.edits) > 0 || small.twin || small.use != noUse || failure.Kept > 1 {
		t.Errorf("%d moves remain, on:\n%s", failure.Kept, failure.Workflow)
	}
	if !strings.Contains(failure.Workflow, "id: refused") || !strings.Contains(failure.Message, "PersistentVolumeClaim/a-xxx") {
		t.Errorf("got %q, on:\n%s", failure.Message, failure.Workflow)
	}
}

func TestDeadEndsAreFound(t *testing.T) {
	want := map[string][2]string{
		"never-ready":        {convergence, "readyReplicas > server.spec.replicas"},
		"hold-cycle":         {teardownEnds, "wait for one another"},
		"needs-what-is-gone": {teardownEnds, "is gone"},
	}
	eachMatch(t, "testdata/broken/*.yaml", func(t *testing.T, path string) {
		want := want[filepath.Base(t.Name())]
		failure := run(t, prepare(t, path), Options{FirstSeed: 1, Seeds: 1}).Failure
		if failure == nil || failure.Guarantee != want[0] || !strings.Contains(failure.Message, want[1]) {
			t.Fatalf("got %+v, want %q", failure, want)
		}
		if failure.Kept > 2 || len(failure.Story) == 0 {
			t.Errorf("the story keeps %d of %d moves, in %d lines", failure.Kept, failure.Moves, len(failure.Story))
		}
	})
}

func TestAnEndlessChainOfMadeUpUsesIsRefused(t *testing.T) {
	_, err := Prepare(parse(t, "testdata/endless.yaml"), nil)
	if err == nil || !strings.Contains(err.Error(), "each Peer that is made up") {
		t.Fatalf("got %v", err)
	}
}

func TestAStatusForAKindThatNoWorkflowNamesIsRefused(t *testing.T) {
	misspelt, err := document.Parse("status.yaml", []byte("{apiVersion: v1, kind: ConfgMap, status: {}}"))
	if err == nil {
		_, err = Prepare(append(parse(t, "testdata/sound/trio.yaml"), misspelt...), nil)
	}
	if err == nil || !strings.Contains(err.Error(), "status.yaml:1") || !strings.Contains(err.Error(), "ConfgMap of v1") {
		t.Fatalf("got %v", err)
	}
}

func TestASeedAlwaysPlaysOutTheSame(t *testing.T) {
	eachMatch(t, "testdata/sound/*.yaml", func(t *testing.T, path string) {
		fresh, used := &runner{suite: prepare(t, path), verbose: true}, &runner{suite: prepare(t, path), verbose: true}
		defer fresh.close()
		defer used.close()
		for seed := range uint64(seeds(5, 2)) {
			played := used.play(seed)
			first, second := fresh.replay(played.script, seed, true), used.replay(played.script, seed, true)
			if diff := cmp.Diff(first.story.lines, second.story.lines) + cmp.Diff(played.counts, first.counts); diff != "" {
				t.Fatalf("seed %d:\n%s", seed, diff)
			}
		}
	})
}

func TestEverySeedHasEnoughActionsAndFaultsAndEveryKindOccurs(t *testing.T) {
	total := newCounts()
	for _, name := range []string{"plans", "attached", "holds", "fleet"} {
		r := &runner{suite: prepare(t, "testdata/sound/"+name+".yaml")}
		defer r.close()
		for seed := range uint64(40) {
			if name == "attached" { // Only a seed that runs the Workflow controller can delete a Workflow.
				seed *= controlledOneIn
			}
			counts := r.play(seed).counts
			if actions, faults := sum(counts.Actions), sum(counts.Faults); actions < minActions || faults < minFaults {
				t.Errorf("%s, seed %d: %d actions and %d faults", name, seed, actions, faults)
			}
			total.add(counts)
		}
	}
	for _, k := range append(userActions[:len(userActions):len(userActions)], faults...) {
		if total.Actions[k.name]+total.Faults[k.name] == 0 {
			t.Errorf("%q never happened", k.name)
		}
	}
}

func sum(counts map[string]int) (total int) {
	for _, count := range counts {
		total += count
	}
	return total
}

func BenchmarkTrio(b *testing.B) {
	r := &runner{suite: prepare(b, "testdata/sound/trio.yaml")}
	defer r.close()
	seed, began := uint64(0), processorTime(b)
	for b.Loop() {
		seed++
		if failure := r.play(seed).failure; failure != nil {
			b.Fatalf("seed %d: %s", seed, failure.Message)
		}
	}
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "seeds/s")
	b.ReportMetric(float64(b.N)/(processorTime(b)-began).Seconds(), "seeds/cpu-s")
}

// processorTime is what the process has used, which other work on the machine hardly changes.
func processorTime(t testing.TB) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		t.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func TestEveryExampleKeepsEveryGuarantee(t *testing.T) {
	eachMatch(t, "../../examples/*", func(t *testing.T, path string) {
		if info, err := os.Stat(path); err != nil || !info.IsDir() {
			t.Skip("not a folder")
		}
		count := seeds(400, 20)
		if isLongExample(path) {
			count = seeds(20, 4)
		}
		wantPass(t, path, Options{FirstSeed: 1, Seeds: count})
	})
}

// isLongExample is true of the one whose runs have dozens of steps, so that a seed takes half a second.
func isLongExample(path string) bool { return filepath.Base(path) == "etcd" }

func BenchmarkGenerated(b *testing.B) {
	began := processorTime(b)
	Soak(b.Context(), SoakOptions{FirstSeed: seedsPerDesign, Seeds: b.N})
	b.ReportMetric(float64(b.N)/(processorTime(b)-began).Seconds(), "seeds/cpu-s")
}
