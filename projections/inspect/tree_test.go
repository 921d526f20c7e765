package inspect

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/output"
	"github.com/reckon-dev/reckon/projections"
)

func TestATreeShowsFailedTargetsFirstAndKeepsTextAsText(t *testing.T) {
	began := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	object := func(target, name string) events.Ref { return events.Ref{Target: target, Kind: "ConfigMap", Name: name} }
	report := Report{
		Instance: events.Instance{Ref: events.Ref{Kind: "App", Namespace: "web", Name: "shop"}, UID: "u1", Workflow: "app"},
		Source:   FromHistory, Created: began, Standing: standing(projections.Reconciling, "Running", "rolling \x1b[2J out"),
		Summary: projections.Summary{Targets: &projections.Count{Done: 30, Total: 32}},
		Runs: []Run{{Number: 2, Plan: "deploy", Purpose: events.Converge, Phase: engine.Running, Started: began, Steps: []Step{
			{Name: "hub", Verb: "apply", Phase: engine.Succeeded, Started: began, Ended: began.Add(2 * time.Second), Resources: []string{"hub"}},
			{Name: "extra", Verb: "apply", Phase: engine.Succeeded, Started: began, Ended: began, Resources: []string{"extra"}},
			{Name: "edges", Verb: "apply", Phase: engine.Running, Started: began, Attempt: 2, Resources: []string{"edge"}, Problem: events.Problem{Message: "two\nlines"}},
			{Name: "converge", Phase: engine.Waiting},
		}}},
		Resources: []projections.Result{
			{Object: object(events.Local, "hub"), Resource: "hub", Outcome: events.Created, Ready: true},
			{Object: object("edge-1", "edge"), Resource: "edge", Outcome: events.Created, Ready: true},
		},
		Targets: []projections.Target{
			{Name: "away", Phase: projections.TargetUnreachable, Resources: projections.Count{Total: 1}, Message: "its agent is offline"},
			{Name: "full", Phase: projections.TargetFailed, Resources: projections.Count{Total: 1}, Message: "over quota"},
		},
	}
	for i := range 30 {
		report.Targets = append(report.Targets, projections.Target{Name: fmt.Sprint("edge-", i), Phase: projections.TargetDeployed})
	}
	const want = `App/shop is Reconciling: rolling \x1b[2J out
namespace web, workflow app, uid u1, age 5s

Run 2: deploy  Running  5s
├─ ✓ hub    apply  2s
│  └─ ✓ ConfigMap/hub  created
├─ - extra  apply  0s  nothing to apply
└─ ● edges  apply  5s  attempt 2: two\nlines

Targets, 30 of 32 deployed
├─ ✗ full  Failed       0/1 up to date  over quota
├─ ○ away  Unreachable  0/1 up to date  its agent is offline
└─ ✓ 30 are done; -o yaml lists all
`
	if diff := cmp.Diff(strings.Split(want, "\n"), strings.Split(report.Tree(output.Palette{}, began.Add(5*time.Second)), "\n")); diff != "" {
		t.Error(diff)
	}
}

func TestATeardownCountsWhatIsLeft(t *testing.T) {
	local := func(name string) events.Ref { return events.Ref{Target: events.Local, Kind: "ConfigMap", Name: name} }
	brief := Report{
		Instance: events.Instance{Ref: events.Ref{Kind: "App", Name: "shop"}, UID: "u1"},
		Source:   FromStatus, Standing: standing(projections.Deleting, "Deleting", "going"),
		Summary: projections.Summary{
			Run: 2, Plan: "delete", Phase: engine.Running, Resources: projections.Count{Done: 3, Total: 3}, Targets: &projections.Count{Total: 1},
		},
	}
	full := brief
	full.Source = FromHistory
	full.Runs = []Run{{Number: 2, Plan: "delete", Purpose: events.Teardown, Phase: engine.Running, Steps: []Step{{Name: "teardown", Phase: engine.Running}}}}
	full.Resources = []projections.Result{{Object: local("last"), Outcome: events.Created, Ready: true}, {Object: local("first"), Outcome: events.Deleted}}
	full.Targets = []projections.Target{{Name: "edge", Phase: projections.TargetDeleting, Resources: projections.Count{Done: 2, Total: 2}}}
	for want, report := range map[string]Report{
		`├─ ● resources  3 left
└─ ● targets    1 left
`: brief,
		`└─ ● teardown
   ├─ ○ ConfigMap/last   remains
   └─ ✓ ConfigMap/first  deleted

Targets, 1 left
└─ ● edge  Deleting  2 left
`: full,
	} {
		_, got, _ := strings.Cut(report.Tree(output.Palette{}, time.Time{}), "Run 2: delete  Running\n")
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("from its %s: %s", report.Source, diff)
		}
	}
}

func TestAHealthyObjectThatAChangeHasYetToReachIsNotShownAsUnready(t *testing.T) {
	brief := Report{Source: FromStatus, Summary: projections.Summary{Run: 2, Plan: "upgrade", Resources: projections.Count{Total: 1}}}
	full := Report{Source: FromHistory, Resources: []projections.Result{
		{Object: events.Ref{Target: events.Local, Kind: "Service", Name: "db"}, Outcome: projections.OutcomePending, Ready: true},
	}}
	for want, report := range map[string]Report{"resources  0 of 1 up to date": brief, "○ Service/db  ready  not yet changed": full} {
		if got := report.Tree(output.Palette{}, time.Time{}); !strings.Contains(got, want) {
			t.Errorf("no %q in:\n%s", want, got)
		}
	}
}

func TestAGroupIsMarkedAsFailedWithItsStep(t *testing.T) {
	ended := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	report := Report{Source: FromHistory, Runs: []Run{{Number: 2, Plan: "restart", Phase: engine.Failed, Ended: ended, Steps: []Step{
		{Name: "member", Verb: "steps", Phase: engine.Running}, {Name: "member/a/drain", Verb: "exec", Phase: engine.Failed},
	}}}}
	if tree := report.Tree(output.Palette{}, time.Time{}); !strings.Contains(tree, "└─ ✗ member  steps\n   └─ ✗ member/a/drain") {
		t.Error(tree)
	}
}
