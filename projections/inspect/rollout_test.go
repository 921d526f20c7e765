package inspect

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/reckon-dev/reckon/engine/rollout"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/internal/output"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/projections/history"
)

// workflowWith is at generation 2, and has a pause after its first wave.
func workflowWith(t *testing.T, observed int, reason events.Reason, checkpoint string) FoundWorkflow {
	t.Helper()
	object, err := kube.Parse(fmt.Appendf(nil, `{"metadata": {"name": "db", "uid": "u", "generation": 2}, "status": {
		"revision": "new", "conditions": [{"type": "RolledOut", "status": %q, "reason": %q, "message": "as written", "observedGeneration": %d}],
		"rolloutPolicy": {"waves": [{"selector": "ring=canary", "pause": "30m"}, {}]},
		"rollout": {"number": 4, "revision": "new", "stable": "old", %s}}}`,
		map[bool]string{true: "True", false: "False"}[reason == rollout.ReasonRolledOut], reason, observed, checkpoint))
	if err != nil {
		t.Fatal(err)
	}
	return FoundWorkflow{Workflow: history.WorkflowOf("db", "u"), object: readWorkflow(object)}
}

func TestAWorkflowsStatusAloneSaysWhatComesNext(t *testing.T) {
	for _, test := range []struct {
		reason           events.Reason
		checkpoint, want string
	}{
		{
			rollout.ReasonPaused, `"waves": [{"selector": "ring=canary", "pausedAt": "2030-01-01T10:00:00Z"}]`,
			"wave 1 must stay well until 2030-01-01T10:30:00Z -> wait reckon skip workflow/db --run 4",
		},
		{
			rollout.ReasonHalted, `"failures": [{"name": "shop", "state": "Degraded", "message": "no pod is ready"}]`,
			"shop became Degraded on revision new: no pod is ready -> apply a fix or the old file reckon skip workflow/db --run 4",
		},
		{rollout.ReasonSuspended, `"suspended": true`, "no more instances are given revision new ->  reckon resume workflow/db"},
	} {
		answer := workflowWith(t, 2, test.reason, test.checkpoint).Report().Why(func(_, _, _ string) (projections.Cause, bool) { return projections.Cause{}, false })
		if got := answer.Causes[0].Text + " -> " + answer.Advice + " " + strings.Join(answer.Next, "; "); got != test.want {
			t.Errorf("%s:\n got %s\nwant %s", test.reason, got, test.want)
		}
	}
}

func TestTheRolloutOfAnOlderSpecIsNotWhatIsWaitedFor(t *testing.T) {
	for _, reason := range []events.Reason{rollout.ReasonRolledOut, rollout.ReasonHalted} {
		for observed, wantOver := range map[int]bool{1: false, 2: true} {
			found := workflowWith(t, observed, reason, `"surveyed": true`)
			if reached, stuck := judgeWorkflow(found, found.Report(), GoalRolledOut); (reached || stuck) != wantOver {
				t.Errorf("%s at generation %d of 2: reached is %t and stuck %t", reason, observed, reached, stuck)
			}
		}
	}
}

func TestAWaveOfThousandsFitsOnAScreen(t *testing.T) {
	wave := rollout.WaveSummary{Number: 1}
	for i := range 5000 {
		instance := rollout.InstanceSummary{InstanceReport: events.InstanceReport{Name: fmt.Sprint("db-", i)}, Phase: rollout.Waiting}
		if i == 4000 {
			instance.Phase, instance.State, instance.Message = rollout.Failed, events.InstanceStalled, "\x1b[2Jdisk full"
		}
		wave.Instances = append(wave.Instances, instance)
	}
	text := RolloutReport{Workflow: "db", Source: FromHistory, Waves: []rollout.WaveSummary{wave}}.Tree(output.Palette{}, time.Time{})
	if strings.Count(text, "\n") > 15 || !strings.Contains(text, "✗ db-4000") || !strings.Contains(text, "4994 more") || strings.Contains(text, "\x1b") {
		t.Errorf("it is shown as:\n%s", text)
	}
}

func TestAManagedKindThatIsCalledWorkflowKeepsTheNamesThatNoWorkflowHas(t *testing.T) {
	in := &Installation{definitions: []definition{{name: "audit", uid: "u", kind: kube.Kind{Group: "argoproj.io", Version: "v1alpha1", Kind: "Workflow"}}}}
	for kind, want := range map[string]bool{"workflow": false, "workflows.argoproj.io": false, "workflows.reckon.dev": true} {
		if got, err := in.MeansWorkflow(t.Context(), Query{Kind: kind, Name: "nightly"}); got != want || err != nil {
			t.Errorf("%s/nightly: %t, %v", kind, got, err)
		}
	}
}

func TestAWorkflowSaysThatItCannotNotify(t *testing.T) {
	object, err := kube.Parse([]byte(`{"metadata": {"name": "db", "uid": "u", "generation": 1}, "status": {"conditions": [
		{"type": "Ready", "status": "True", "reason": "NotifyFailed", "message": "Secret/chat does not exist", "observedGeneration": 1},
		{"type": "RolledOut", "status": "True", "reason": "RolledOut", "observedGeneration": 1}]}}`))
	if err != nil {
		t.Fatal(err)
	}
	report := FoundWorkflow{Workflow: history.WorkflowOf("db", "u"), object: readWorkflow(object)}.Report()
	for _, text := range []string{fmt.Sprint(report.Why(nil)), report.Tree(output.Palette{}, time.Time{})} {
		if !strings.Contains(text, "Secret/chat does not exist") {
			t.Errorf("it says only %s", text)
		}
	}
}
