package sim

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/reckon-dev/reckon/engine/authoring"
	"github.com/reckon-dev/reckon/engine/authoring/schemas"
	"github.com/reckon-dev/reckon/engine/workflow/document"
)

func playScenarios(t *testing.T, documents []document.Document, options Options) (reports []ScenarioReport) {
	t.Helper()
	bundle := authoring.Lint(documents, schemas.Builtin())
	scenarios, problems := bundle.Scenarios()
	if problems = append(problems, bundle.Problems.Errors()...); len(problems) > 0 || len(scenarios) == 0 {
		t.Fatalf("%d scenarios; problems:\n%v", len(scenarios), problems)
	}
	options.Parallel, options.Helm = runtime.GOMAXPROCS(0), realHelm(t)
	for _, written := range scenarios {
		report, err := RunScenario(t.Context(), documents, written, options)
		if err != nil {
			t.Fatal(err)
		}
		reports = append(reports, report)
	}
	return reports
}

func describeFailure(failure *ScenarioFailure) string {
	if failure == nil {
		return "it passes"
	}
	text := fmt.Sprintf("steps[%d]", failure.Step)
	if failure.Seed != nil {
		text += fmt.Sprintf(" on seed %d", *failure.Seed)
	}
	for _, mismatch := range failure.Mismatches {
		text += fmt.Sprintf(": expected %s, got %s", mismatch.Expected, mismatch.Got)
	}
	return text
}

func wantScenarioPass(t *testing.T, report ScenarioReport) {
	t.Helper()
	if report.Failure != nil {
		for _, line := range report.Failure.Story {
			t.Logf("%8.3f %-12s %s", line.Seconds, line.Actor, line.Text)
		}
		t.Errorf("%s: %s", report.Name, describeFailure(report.Failure))
	}
}

// shopWorkflow gives the text of the test's workflow, with each old text replaced by the new one after it.
func shopWorkflow(t *testing.T, oldAndNew ...string) string {
	t.Helper()
	data, err := os.ReadFile("testdata/scenarios/shop.yaml")
	if err != nil {
		t.Fatal(err)
	}
	text := string(data)
	for pair := range slices.Chunk(oldAndNew, 2) {
		if !strings.Contains(text, pair[0]) {
			t.Fatalf("the workflow has no %q", pair[0])
		}
		text = strings.Replace(text, pair[0], pair[1], 1)
	}
	return text
}

func applying(manifest string) string {
	return "apply:\n      " + strings.ReplaceAll(manifest, "\n", "\n      ")
}

func playShop(t *testing.T, workflow string, options Options, steps ...string) ScenarioReport {
	t.Helper()
	documents, err := document.Parse("shop.yaml", []byte(workflow+`---
apiVersion: reckon.dev/v1alpha1
kind: Scenario
metadata: {name: test}
spec:
  instance: {apiVersion: example.com/v1, kind: Shop, metadata: {name: a}, spec: {tag: "1"}}
  steps:
  - `+strings.Join(steps, "\n  - ")))
	if err != nil {
		t.Fatal(err)
	}
	return playScenarios(t, documents, options)[0]
}

const (
	isReady  = "expect: {state: Ready}"
	upgrades = `patch: {spec: {tag: "2"}}`
	drains   = "request: {action: run, plan: drain}"
	isIdle   = `apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: none}, data: {idle: "yes"}}`
)

var failedBackup = []string{
	isReady, "fail: upgrade/backup", upgrades,
	`expect: {state: Stalled, notRun: [upgrade/roll], that: "${settings.data.tag == '1'}"}`,
}

func TestAnUpgradeThatDoesNotWaitForItsBackupFailsItsScenario(t *testing.T) {
	sound := playShop(t, shopWorkflow(t), Options{FirstSeed: 1, Seeds: seeds(60, 40)}, failedBackup...)
	wantScenarioPass(t, sound)
	for _, k := range faults {
		if struck, masked := sound.Faults[k.name] > 0, slices.Contains(maskedFaults, k); struck != masked && k.name != faultReordered {
			t.Errorf("%q struck %d times", k.name, sound.Faults[k.name])
		}
	}

	hasty := shopWorkflow(t, "{name: roll,", "{name: roll, after: [],")
	failure := playShop(t, hasty, Options{FirstSeed: 1, Seeds: 1}, failedBackup...).Failure
	if failure == nil {
		t.Fatal("the scenario passes")
	}
	want := []Mismatch{
		{"upgrade/roll has not run", "these have run: upgrade/backup, upgrade/roll"},
		{"${settings.data.tag == '1'}", `settings.data.tag is "2"`},
	}
	if diff := cmp.Diff(want, failure.Mismatches); diff != "" || failure.Step != 3 || failure.Seed != nil {
		t.Errorf("%s\n%s", describeFailure(failure), diff)
	}
	if !slices.ContainsFunc(failure.Story, func(line Line) bool { return strings.Contains(line.Text, `data.tag = "2"`) }) {
		t.Errorf("the story does not tell of the change: %v", failure.Story)
	}
}

func TestScenariosThatHold(t *testing.T) {
	withService := shopWorkflow(t, "    - id: login\n", "    - id: door\n      template: {apiVersion: v1, kind: Service, metadata: {name: door}, spec: {ports: [{port: 80}]}}\n    - id: login\n")
	for name, steps := range map[string][]string{
		"a fail before the instance exists": {"fail: deploy/settings", `expect: {state: Stalled, reason: Invalid, that: "${settings == null}"}`},
		"an output ends a fail": {
			"fail: upgrade/backup", upgrades, "expect: {state: Stalled, reason: JobFailed, ran: [upgrade/backup]}",
			"output: {upgrade/backup: {rows: 7}}", "request: retry",
			`expect: {state: Ready, ran: [upgrade/roll], that: "${outputs.upgrade.backup.rows == 7}"}`,
		},
		"a skip":                             {"fail: upgrade/backup", upgrades, "request: {action: skip, step: upgrade/backup}", "expect: {state: Ready, ran: upgrade/roll}"},
		"a fail that is expected to be idle": {isReady, "fail: upgrade/backup", "patch: {spec: {profile: other}}", "expect: {notRun: [upgrade]}"},
		"only what ran since the last expect counts": {
			upgrades, "expect: {ran: [upgrade/roll]}", "fail: upgrade/backup", `patch: {spec: {tag: "3"}}`, "expect: {notRun: [upgrade/roll]}",
		},
		"sleeps pass, and a wait does not time out under a step": {
			drains, "expect: {reason: Approval, ran: [drain/pause], notRun: [drain/idle]}", "request: approve", isIdle,
			`expect: {state: Ready, ran: [drain/stop], that: "${profile.data.idle == 'yes'}"}`,
		},
		"a wait times out": {drains, "request: approve", "expect: {reason: RunFailed, notRun: [drain/stop]}"},
		"suspension":       {"request: suspend", upgrades, "expect: {state: Suspended, notRun: [upgrade]}", "request: resume", "expect: {state: Ready, ran: [upgrade]}"},
		"drift": {
			isReady, `apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {tag: "9"}}`, `expect: {that: "${settings.data.tag == '1'}"}`,
		},
		"an object in the way": {
			"apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}", "expect: {state: Stalled, reason: OwnedByOther}", "request: adopt", isReady,
		},
		"lost data": {isReady, "delete: secret/a", `expect: {state: Stalled, reason: DataLost, that: "${login == null}"}`},
		"deleted and made again": {
			"delete: self", `expect: {state: Ended, that: "${self == null && settings == null}"}`,
			`apply: {apiVersion: example.com/v1, kind: Shop, metadata: {name: a}, spec: {tag: "5"}}`,
			`expect: {state: Ready, ran: [deploy], that: "${settings.data.tag == '5'}"}`,
		},
		"a Workflow edit adds a kind and takes it away": {
			applying(withService), `expect: {state: Ready, that: "${door != null}"}`, applying(shopWorkflow(t)), `expect: {state: Ready, that: "${door == null}"}`,
		},
		"a harmless edit starts no run": {isReady, applying(shopWorkflow(t, "sleep: 1h", "sleep: 2h")), "expect: {state: Ready, notRun: [deploy, upgrade]}"},
	} {
		t.Run(name, func(t *testing.T) {
			wantScenarioPass(t, playShop(t, shopWorkflow(t), Options{FirstSeed: 1, Seeds: seeds(10, 5)}, steps...))
		})
	}
}

func TestScenariosThatDoNotHold(t *testing.T) {
	renamed := shopWorkflow(t, "tag: string | required=true", `label: string | default="x"`, "${self.spec.tag}", "${self.spec.label}", "[spec.tag]", "[spec.label]")
	for name, test := range map[string]struct {
		steps []string
		want  string
	}{
		"another state":            {[]string{"expect: {state: Stalled}"}, "steps[0]: expected state Stalled, got state Ready"},
		"another reason":           {[]string{"fail: upgrade/backup", upgrades, "expect: {reason: JobFailde}"}, "expected reason JobFailde, got state Stalled, reason JobFailed"},
		"a step that did not run":  {[]string{isReady, "patch: {spec: {profile: b}}", "expect: {ran: [upgrade/backup]}"}, "steps[2]: expected upgrade/backup has run"},
		"a skipped step":           {[]string{"request: {action: run, plan: report}", "expect: {ran: [report/send]}"}, "expected report/send has run"},
		"a key that is missing":    {[]string{`expect: {that: "${settings.data.tga != '2'}"}`}, "got settings.data.tga has no value"},
		"a Secret":                 {[]string{`expect: {that: "${login == null}"}`}, "got login is Secret/a"},
		"a step after a sleep":     {[]string{drains, "expect: {notRun: [drain/confirm]}"}, "expected drain/confirm has not run"},
		"a second expect in a row": {[]string{upgrades, isReady, "expect: {notRun: [upgrade/roll]}"}, "steps[2]: expected upgrade/roll has not run"},
		"an earlier step of the run under way": {
			[]string{drains, "expect: {reason: Approval}", "request: reject", "expect: {notRun: [drain/pause]}"}, "steps[3]: expected drain/pause has not run",
		},
		"a fail that comes too late": {[]string{upgrades, "fail: upgrade/backup", isReady}, "steps[1]: expected upgrade/backup has work to do after this step"},
		"an output that is not used": {[]string{"output: {report/count: 3}", isReady}, "steps[0]: expected report/count has work to do"},
		"a refused request":          {[]string{"request: approve", isReady}, "steps[0]: expected the request to approve is accepted, got there is nothing to approve"},
		"nothing to delete":          {[]string{"delete: ConfigMap/b", isReady}, "steps[0]: expected ConfigMap/b exists"},
		"a wave that does not wait":  {[]string{"request: {action: approve, workflow: shop}", isReady}, "steps[0]: expected Workflow/shop accepts the request to approve, got "},
		"a refused Workflow":         {[]string{applying(renamed), isReady}, "steps[0]: expected Workflow/shop is accepted, got Breaking"},
	} {
		t.Run(name, func(t *testing.T) {
			got := describeFailure(playShop(t, shopWorkflow(t), Options{}, test.steps...).Failure)
			if !strings.Contains(got, test.want) {
				t.Errorf("got  %s\nwant %s", got, test.want)
			}
		})
	}
}

func TestAWorkflowEditInAScenarioIsRolledOut(t *testing.T) {
	const (
		isOld  = `expect: {state: Ready, notRun: [deploy], that: "${!has(settings.data.new)}"}`
		isNew  = `expect: {state: Ready, that: "${settings.data.new == 'x'}"}`
		canary = `apply: {apiVersion: example.com/v1, kind: Shop, metadata: {name: b, labels: {ring: canary}}, spec: {tag: "1"}}`
	)
	edit := func(rollout string) string {
		return applying(shopWorkflow(t, "data: {tag:", "data: {new: x, tag:", "  uses:", "  rollout: "+rollout+"\n  uses:"))
	}
	for name, steps := range map[string][]string{
		"an approval": {isReady, edit("{waves: [{approve: {}}]}"), isOld, "request: {action: approve, workflow: shop}", isNew},
		"a pause":     {canary, isReady, edit("{waves: [{selector: {matchLabels: {ring: canary}}, pause: 30m}]}"), isNew},
		"a window":    {isReady, edit(`{window: {schedule: "0 2 * * SAT", duration: 3h}}`), isNew},
	} {
		t.Run(name, func(t *testing.T) {
			wantScenarioPass(t, playShop(t, shopWorkflow(t), Options{FirstSeed: 1, Seeds: seeds(10, 5)}, steps...))
		})
	}
}

func TestAScenarioWhoseInstanceNeverStartsFails(t *testing.T) {
	got := describeFailure(playShop(t, shopWorkflow(t, "optional: true, ", ""), Options{}, upgrades, "expect: {notRun: [upgrade/roll]}").Failure)
	if !strings.Contains(got, "no run at all") || !strings.Contains(got, "MissingUse") {
		t.Error(got)
	}
}

func TestASeedRepeatsWhatOnlyFaultsBringOut(t *testing.T) {
	// The Job's timeout is enough only if Reckon is never held up.
	tight := shopWorkflow(t, "{name: backup,", "{name: backup, timeout: 200ms,")
	steps := []string{upgrades, "expect: {state: Ready, ran: [upgrade/roll]}"}
	found := playShop(t, tight, Options{FirstSeed: 1, Seeds: 200}, steps...).Failure
	if found == nil || found.Seed == nil || !strings.Contains(describeFailure(found), "timed out") {
		t.Fatal(describeFailure(found))
	}
	if !slices.ContainsFunc(found.Story, func(line Line) bool { return line.Actor == faultActor }) {
		t.Errorf("the story has no fault: %v", found.Story)
	}
	again := playShop(t, tight, Options{FirstSeed: *found.Seed, Seeds: 1}, steps...).Failure
	if diff := cmp.Diff(found, again); diff != "" {
		t.Error(diff)
	}
}

func TestEveryExampleHasScenariosThatHold(t *testing.T) {
	play := func(t *testing.T, folder string) {
		count := seeds(10, 5)
		if isLongExample(folder) {
			count = seeds(2, 1)
		}
		for _, report := range playScenarios(t, parse(t, folder), Options{FirstSeed: 1, Seeds: count}) {
			wantScenarioPass(t, report)
		}
	}
	eachMatch(t, "../../examples/*", func(t *testing.T, path string) {
		if info, err := os.Stat(path); err != nil || !info.IsDir() {
			t.Skip("not a folder")
		}
		play(t, path)
	})
	t.Run("init", func(t *testing.T) {
		folder := t.TempDir()
		if _, err := authoring.WriteStarter(folder, "App", "example.com"); err != nil {
			t.Fatal(err)
		}
		play(t, folder)
	})
}
