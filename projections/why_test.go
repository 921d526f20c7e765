package projections

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

func named(kind, name string) events.Ref {
	return events.Ref{Target: events.Local, Kind: kind, Namespace: "shop", Name: name}
}

// settled is a Ready instance, after any further events.
func settled(t *testing.T, ref events.Ref, then ...events.Event) *engine.State {
	t.Helper()
	state := &engine.State{}
	life := events.List{
		events.InstanceSeen{Instance: events.Instance{Ref: ref, UID: "uid-" + ref.Name, Workflow: "w"}},
		events.InputsChanged{Inputs: events.Inputs{Hash: "first"}},
		events.RunStarted{Run: 1, Plan: "deploy", Purpose: events.Converge, Inputs: "first"},
		events.RunSucceeded{Run: 1},
	}
	if err := engine.Fold(state, events.Record{Position: 1, Decisions: append(life, then...)}); err != nil {
		t.Fatal(err)
	}
	return state
}

func secondRun(plan string, purpose events.Purpose, step string, then ...events.Event) []events.Event {
	return append([]events.Event{
		events.RunStarted{Run: 2, Plan: plan, Purpose: purpose, Inputs: "first", Steps: []events.PlannedStep{{Name: step}}},
		events.StepStarted{StepID: events.StepID{Run: 2, Step: step}},
	}, then...)
}

func waits(step string, reason events.Reason, message string, object events.Ref) events.Event {
	return events.StepWaited{StepID: events.StepID{Run: 2, Step: step}, Problem: events.Problem{Reason: reason, Message: message, Object: object}}
}

func heldBy(user events.Ref) events.Event {
	return events.DeletionSeen{Deletion: events.Deletion{Held: events.Problem{Reason: events.ReasonHeld, Message: "held by " + user.String(), Object: user}}}
}

func needs(used events.Ref) events.Event {
	return events.InputsAwaited{Problem: events.Problem{Reason: events.ReasonMissingUse, Message: "waiting for " + used.String(), Object: used}}
}

func outline(cause Cause, indent string) []string {
	lines := []string{indent + cause.Text}
	for _, inner := range cause.Causes {
		lines = append(lines, outline(inner, indent+"  ")...)
	}
	if next := slices.DeleteFunc(append([]string{cause.Advice}, cause.Next...), func(s string) bool { return s == "" }); len(next) > 0 {
		lines = append(lines, indent+"> "+strings.Join(next, " | "))
	}
	return lines
}

func TestWhyFindsTheRootCause(t *testing.T) {
	database, backup, app, settings := named("Database", "main"), named("Backup", "nightly"), named("App", "web"), named("ConfigMap", "it's")
	jobFailure := events.Problem{Reason: events.ReasonJobFailed, Message: "failed 3 times: Job upload-3: exit code 2"}
	apply := func(object events.Ref) events.Event {
		return events.CommandIssued{Command: events.Command{Number: 1, Verb: events.VerbApply, Run: 2, Step: "roll", Object: object, Desired: &events.Desired{Resource: "r"}}}
	}
	delayed := func(reason events.Reason, occupant *events.Occupant) events.Event {
		return events.CommandTried{Number: 1, Result: events.Result{Outcome: events.Delayed, Reason: reason, Message: "no", Occupant: occupant}}
	}
	awaitingApproval := settled(t, database, secondRun("upgrade", events.Converge, "confirm", waits("confirm", events.ReasonApproval, "waiting for approval", events.Ref{}))...)
	approval := func(indent string) []string {
		return []string{
			indent + `step "confirm" of plan upgrade (run 2): waiting for approval`,
			indent + "> reckon approve database/main --run 2 | reckon reject database/main --run 2",
		}
	}
	leaving := settled(t, database, heldBy(backup))
	timeout := events.Problem{Reason: events.ReasonTimeout, Message: "timed out after 10m0s: no", Object: settings}
	invalid := events.Problem{Reason: events.ReasonInvalid, Message: "no"}
	rollback := func(then ...events.Event) []*engine.State {
		return []*engine.State{settled(t, app, secondRun("upgrade", events.Converge, "roll", append([]events.Event{
			events.StepFailed{StepID: events.StepID{Run: 2, Step: "roll"}, Problem: timeout},
			events.RunFailed{Run: 2, Step: "roll", Problem: timeout, Then: []string{"rollback"}},
			events.RunStarted{Run: 3, Plan: "rollback", Purpose: events.Rollback, Inputs: "first"},
		}, then...)...)...)}
	}

	for name, c := range map[string]struct {
		states []*engine.State
		want   []string
	}{
		"nothing is wrong": {[]*engine.State{settled(t, app)}, []string{"App/web is ready"}},
		"a occupant's teardown has failed": {
			[]*engine.State{leaving, settled(t, backup, append([]events.Event{events.DeletionSeen{}}, secondRun("delete", events.Teardown, "upload",
				events.StepFailed{StepID: events.StepID{Run: 2, Step: "upload"}, Problem: jobFailure}, events.RunFailed{Run: 2, Step: "upload", Problem: jobFailure})...)...)},
			[]string{
				"Database/main is deleting", "  held by Backup/nightly, which is stalled",
				`    step "upload" failed 3 times: Job upload-3: exit code 2`,
				"    > reckon retry backup/nightly --run 2 | reckon skip backup/nightly upload --run 2",
			},
		},
		"a occupant lives on": {
			[]*engine.State{leaving, settled(t, backup)},
			[]string{"Database/main is deleting", "  held by Backup/nightly, which is ready", "  > stop it using Database/main | kubectl delete backup/nightly"},
		},
		"two deletions hold each other": {
			[]*engine.State{leaving, settled(t, backup, heldBy(database))},
			[]string{
				"Database/main is deleting", "  held by Backup/nightly, which is deleting",
				"    held by Database/main, which is deleting: they wait for one another", "    > reckon abandon backup/nightly",
			},
		},
		"a use waits for approval": {
			[]*engine.State{settled(t, app, needs(database)), awaitingApproval},
			append([]string{"App/web is reconciling", "  waiting for Database/main", "    Database/main is reconciling"}, approval("      ")...),
		},
		"a child waits for approval": {
			[]*engine.State{settled(t, app, secondRun("update", events.Converge, "roll", waits("roll", events.ReasonNotReady, "Database/main: its status", database))...), awaitingApproval},
			append([]string{"App/web is reconciling", `  step "roll" of plan update (run 2): waiting for Database/main`, "    Database/main is reconciling"}, approval("      ")...),
		},
		"two uses need each other": {
			[]*engine.State{settled(t, app, needs(database)), settled(t, database, needs(app))},
			[]string{
				"App/web is reconciling", "  waiting for Database/main", "    Database/main is reconciling", "      waiting for App/web",
				"        App/web is reconciling: they wait for one another", "        > change one of them so that it does not need the other",
			},
		},
		"a deleted instance still has the name": {
			[]*engine.State{settled(t, app, secondRun("update", events.Converge, "roll", apply(settings),
				delayed(events.ReasonPredecessor, &events.Occupant{Instance: database.Key(), Incarnation: leaving.Instance.Incarnation()}),
				waits("roll", events.ReasonPredecessor, "taken", settings))...), leaving},
			[]string{
				"App/web is reconciling", `  step "roll" of plan update (run 2): taken`, "    Database/main is deleting",
				"      held by Backup/nightly", "      > stop it using Database/main | kubectl delete backup/nightly",
			},
		},
		"a timeout hides an object that could be adopted": {
			[]*engine.State{settled(t, app, secondRun("update", events.Converge, "roll", apply(settings), delayed(events.ReasonOwnedByOther, &events.Occupant{Free: true}),
				events.StepFailed{StepID: events.StepID{Run: 2, Step: "roll"}, Problem: timeout}, events.RunFailed{Run: 2, Step: "roll", Problem: timeout, KeepsTrying: true})...)},
			[]string{"App/web is stalled", `  step "roll" of plan update (run 2) timed out after 10m0s: no`, `  > reckon adopt app/web --run 2 | kubectl delete 'configmap/it'\''s'`},
		},
		"an agent is offline": {
			[]*engine.State{settled(t, app, events.TargetDeferred{Target: "edge"})},
			[]string{"App/web is reconciling", "  target edge is behind: its agent is offline", "  > reckon agent --target edge | reckon abandon app/web --target edge"},
		},
		"an agent that is still wanted is offline": {
			[]*engine.State{settled(t, app, events.InputsChanged{Inputs: events.Inputs{Hash: "first", Targets: []events.Target{{Name: "edge"}}}}, events.TargetDeferred{Target: "edge"})},
			[]string{"App/web is reconciling", "  target edge is behind: its agent is offline", "  > reckon agent --target edge | kubectl delete target/edge"},
		},
		"a target lacks the namespace": {
			[]*engine.State{settled(t, app, secondRun("update", events.Converge, "roll",
				waits("roll", events.ReasonMissingNamespace, "no", events.Ref{Target: "edge", Kind: "ConfigMap", Namespace: "shop", Name: "a"}))...)},
			[]string{"App/web is reconciling", `  step "roll" of plan update (run 2): no`, "  > create namespace shop in the cluster of target edge"},
		},
		"a change is being rolled back": {
			rollback(),
			[]string{"App/web is reconciling", `  step "roll" of plan upgrade (run 2) timed out after 10m0s: no`, "  > reckon retry app/web --run 2"},
		},
		"a change has been rolled back": {
			rollback(events.RunSucceeded{Run: 3}),
			[]string{"App/web is stalled", `  step "roll" of plan upgrade (run 2) timed out after 10m0s: no; run 3 rolled it back`, "  > change the instance | reckon retry app/web --run 2"},
		},
		"one of the engine's own steps has failed": {
			[]*engine.State{settled(t, app, secondRun("update", events.Converge, "(converge)",
				events.StepFailed{StepID: events.StepID{Run: 2, Step: "(converge)"}, Problem: invalid}, events.RunFailed{Run: 2, Step: "(converge)", Problem: invalid})...)},
			[]string{
				"App/web is stalled", "  the converge step of plan update (run 2) failed: no",
				"  > correct the instance or the workflow | reckon retry app/web --run 2 | reckon skip app/web converge --run 2",
			},
		},
		"it is suspended": {
			[]*engine.State{settled(t, app, events.Suspended{}, events.InputsChanged{Inputs: events.Inputs{Hash: "second"}})},
			[]string{"App/web is suspended", "  nothing is changed while it is suspended", "  > reckon resume app/web"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			answer := Why(c.states[0], WhyOptions{Namespace: "shop", Lookup: func(key events.Key) []*engine.State {
				return slices.DeleteFunc(slices.Clone(c.states), func(state *engine.State) bool { return state.Instance.Key() != key })
			}})
			if diff := cmp.Diff(c.want, outline(answer, "")); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestWhyNamesAnotherNamespace(t *testing.T) {
	answer := Why(settled(t, named("App", "web"), events.Suspended{}), WhyOptions{Namespace: "default"})
	if got := answer.Causes[0].Next; !slices.Equal(got, []string{"reckon resume app/web -n shop"}) {
		t.Errorf("the commands are %q", got)
	}
}

func TestASuspendedChangeIsNotAboutToStart(t *testing.T) {
	state := settled(t, named("App", "web"), events.Suspended{}, events.InputsChanged{Inputs: events.Inputs{Hash: "second"}})
	if got, want := StandingOf(state).Message, "suspended; a change waits for it to be resumed"; got != want {
		t.Errorf("the message is %q, want %q", got, want)
	}
}
