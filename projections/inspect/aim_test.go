package inspect

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
)

// findAll gives the first group of each match in some files.
func findAll(t *testing.T, pattern string, globs ...string) (found []string) {
	for _, glob := range globs {
		paths, _ := filepath.Glob(glob)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(text, -1) {
				if !strings.Contains(path, "rollout") && !strings.HasSuffix(path, "_test.go") {
					found = append(found, string(match[1]))
				}
			}
		}
	}
	if len(found) == 0 {
		t.Fatalf("nothing in %s matches %s", globs, pattern)
	}
	return found
}

func TestEveryReasonCanBeChosen(t *testing.T) {
	for _, reason := range findAll(t, `\bReason = "(\w+)"`, "../../events/*.go", "../../internal/charts/*.go", "../../engine/*.go", "../*.go", "*.go") {
		if !slices.Contains(Reasons(), events.Reason(reason)) {
			t.Errorf("add %q to Reasons, in reasons.go", reason)
		}
	}
}

func TestWhatARequestIsAimedAt(t *testing.T) {
	backingUp := Report{
		Standing:   standing(projections.Reconciling, events.ReasonApproval, "plan upgrade (run 4), step member/2/confirm (item 3 of 5): waiting for approval: Go on?"),
		ActivePlan: &projections.ActivePlan{Name: "backup", Run: 5, Step: "dump", Reason: events.ReasonJobRunning},
		Summary:    projections.Summary{Approvals: []projections.Approval{{Place: projections.Place{Plan: "upgrade", Run: 4, Step: "member/2/confirm"}}}},
	}
	stalled := Report{
		Standing: standing(projections.Stalled, events.ReasonJobFailed, "plan upgrade (run 4), step dump: exit code 1"),
		Summary:  projections.Summary{Failures: []projections.Failure{{Run: 4, Plan: "upgrade", Step: "dump"}, {Run: 6, Plan: "restore", Step: "load"}}},
	}
	postponed := Report{Summary: projections.Summary{Windows: []projections.ClosedWindow{{Plan: "upgrade", Run: 7}}}}
	for _, c := range []struct {
		report  Report
		request events.Request
		// run is 0 if there is nothing to act on.
		run  int
		step string
	}{
		{backingUp, events.Request{Action: events.ActionApprove}, 4, "member/2/confirm"},
		{backingUp, events.Request{Action: events.ActionApprove, Step: "member/confirm"}, 4, "member/2/confirm"},
		{backingUp, events.Request{Action: events.ActionApprove, Step: "dump"}, 0, ""},
		{backingUp, events.Request{Action: events.ActionSkip}, 0, ""},
		{backingUp, events.Request{Action: events.ActionSkip, Step: "dump"}, 5, "dump"},
		{backingUp, events.Request{Action: events.ActionCancel}, 5, ""},
		{backingUp, events.Request{Action: events.ActionRetry}, 0, ""},
		{backingUp, events.Request{Action: events.ActionAbandon}, 0, ""},
		{postponed, events.Request{Action: events.ActionSkip}, 0, ""},
		{postponed, events.Request{Action: events.ActionSkip, Step: "window"}, 7, "window"},
		{postponed, events.Request{Action: events.ActionCancel}, 7, ""},
		{stalled, events.Request{Action: events.ActionRetry}, 4, ""},
		{stalled, events.Request{Action: events.ActionSkip}, 4, "dump"},
		{stalled, events.Request{Action: events.ActionApprove}, 0, ""},
	} {
		aim, applies := AimOf(c.report, c.request)
		if confined := aim.Confine(c.request); applies != (c.run != 0) || applies && (confined.Run != c.run || confined.Step != c.step) {
			t.Errorf("%s %q of %q: got %t, run %d, step %q", c.request.Action, c.request.Step, c.report.Message, applies, confined.Run, confined.Step)
		}
	}
}
