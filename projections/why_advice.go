package projections

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/shell"
)

// advise says what would move a root cause on. A wait that ends by itself gets nothing.
func (x *explainer) advise(cause *Cause, state *engine.State, found finding) {
	delay, object := delayOf(state, found), found.problem.Object
	switch reason := cmp.Or(delay.Reason, found.problem.Reason); reason {
	case events.ReasonApproval:
		if found.step == nil || !found.step.Approved {
			cause.Next = []string{x.verdict("approve", state, found), x.verdict("reject", state, found)}
		}
	case events.ReasonHeld:
		cause.Advice, cause.Next = "stop it using "+state.Instance.String(), []string{x.kubectl("delete", object)}
	case events.ReasonCycle:
		cause.Advice = "correct the workflow"
		if state.Deletion != nil {
			cause.Advice, cause.Next = "", []string{x.abandon(state)}
		}
	case events.ReasonOwnedByOther:
		cause.Advice = "give the object another name, or remove its owner"
		if delay.Occupant != nil && delay.Occupant.Free {
			cause.Advice, cause.Next = "", []string{x.about("adopt", state, found)}
			if object.Name != "" && !object.HoldsData() && object.Kind != "Secret" { // it may be the only copy
				cause.Next = append(cause.Next, x.kubectl("delete", object))
			}
		}
	case events.ReasonUnreachable:
		target := object.Target
		if object.Kind == targetKind && target == events.Local {
			target = object.Name
		}
		cause.Next = []string{"reckon agent --target " + shell.Word(target), x.abandon(state, "--target", target)}
		if state.WantedIn(target) {
			cause.Next[1] = x.kubectl("delete", events.Ref{Kind: targetKind, Name: target})
		}
		if object.Kind == targetKind && found.step != nil { // a stage that reaches none of its targets
			cause.Next[1] = x.skip(state, found)
		}
	case events.ReasonMissingNamespace:
		cause.Next = []string{"kubectl create namespace " + shell.Word(object.Namespace)}
		if object.Target != events.Local {
			cause.Advice, cause.Next = "create namespace "+object.Namespace+" in the cluster of target "+object.Target, nil
		}
	case events.ReasonDriftFight:
		cause.Next = []string{x.reckon("retry", state)}
	case events.ReasonTerminating:
		if state.Teardown() != nil {
			cause.Advice, cause.Next = "wait", []string{x.abandon(state)}
		}
	case events.ReasonCondition:
		cause.Advice, cause.Next = "make that true", []string{x.skip(state, found)}
	default:
		cause.Advice = remedies[reason]
		if entry := state.Objects.Get(object); found.run == nil && entry != nil && entry.Refused.Reason != "" {
			cause.Next = []string{x.reckon("retry", state)}
		}
	}
	if found.run != nil && found.run.AwaitsWindow() && found.step == nil {
		cause.Next = []string{x.skipWindow(state, found)}
	}
	if found.run != nil && found.run.Phase == engine.Failed && (!found.run.KeepsTrying || cause.Next == nil) {
		cause.Next = x.afterFailure(state, found)
	}
	x.adviseOnRefusal(cause, state, found)
}

// remedies are for the causes that no command of Reckon's removes.
var remedies = map[events.Reason]string{
	events.ReasonForbidden:        "grant that permission",
	events.ReasonMissingKind:      "install the CRD",
	events.ReasonMissingSecret:    "create the Secret, with that key",
	events.ReasonJobPending:       "give its pod what it lacks, or correct the instance or the workflow",
	events.ReasonNoHandler:        "start the program that serves the handler",
	events.ReasonExpression:       "correct the instance or the workflow",
	events.ReasonBreaking:         "correct the workflow, or accept its revision",
	events.ReasonSkipped:          "run a plan that applies it, or change the instance",
	events.ReasonWindow:           "wait",
	events.ReasonOverridden:       "run a plan that applies it",
	ReasonRunFailed:               "wait for the plan's next run, or ask for one",
	events.ReasonInvalidSchedule:  "correct the instance or the workflow",
	ReasonNotifyFailed:            "correct the Workflow's notify, its Secret or its receiver; the notice is then sent",
	events.ReasonNoEndpoints:      "check the Service, its port and its pods",
	ReasonStatusFailed:            "correct the workflow's status fields, or what refuses them",
	events.ReasonInvalid:          "correct the instance or the workflow",
	events.ReasonDisruptionBudget: "make the budget's other pods ready, or loosen the budget",
	events.ReasonOutcomeUnknown:   "check in the pod whether it ran; retry runs it again, and skip takes it as done",
	events.ReasonHookFailed:       "correct what made the hook fail",

	events.Reason(charts.Unavailable):   "wait for the repository, or correct its address",
	events.Reason(charts.Denied):        "correct the chart's pullSecret",
	events.Reason(charts.NotFound):      "correct the chart's name or version",
	events.Reason(charts.InvalidValues): "correct the instance or the workflow",
	events.Reason(charts.RenderFailed):  "correct the chart's values",
	events.Reason(charts.SecretExposed): "give the chart the Secret's name in place of its value, if it takes one",
}

// delayOf gives the latest result of the delayed command that a finding is about. A timeout's own reason would hide it.
func delayOf(state *engine.State, found finding) events.Result {
	for _, pending := range state.Commands() {
		ofStep := found.step != nil && pending.Run == found.run.Number && pending.Step == found.step.Name
		if pending.Delay != nil && pending.Object == found.problem.Object && (!pending.Traits().Replies || ofStep) {
			return *pending.Delay
		}
	}
	return events.Result{}
}

func (x *explainer) afterFailure(state *engine.State, found finding) []string {
	run, step := found.run, found.step
	next := []string{x.about("retry", state, found)}
	switch {
	case step == nil || run.Failure.Reason.ByRequest() || run.Handled || step.Traits().AsksApproval:
	case run.Purpose == events.Teardown && engine.StepName(step.Name) == "teardown" && step.BuiltIn():
		next = append(next, x.abandon(state))
	default:
		next = append(next, x.skip(state, found))
	}
	return append(next, x.waysOut(state, found)...)
}

// verdict names the step if its run has other questions, now or later. Otherwise it would be refused, or would answer one of those.
func (x *explainer) verdict(action string, state *engine.State, found finding) string {
	step := found.step
	isOtherQuestion := func(other engine.Step) bool {
		return other.Name != step.Name && (other.Traits().AsksApproval || other.Problem.Reason == events.ReasonApproval)
	}
	if step == nil || !step.InGroup() && !slices.ContainsFunc(found.run.Steps, isOtherQuestion) {
		return x.about(action, state, found)
	}
	return x.about(action, state, found, engine.StepName(step.Name))
}

func (x *explainer) skip(state *engine.State, found finding) string {
	if found.step == nil {
		return x.about("skip", state, found)
	}
	name := engine.StepName(found.step.Name)
	if found.run.Step(name) != nil { // the plan's own step of that name would be taken
		name = found.step.Name
	}
	return x.about("skip", state, found, name)
}

// about writes a request that names the finding's run, so that it does nothing once another run has taken its place.
func (x *explainer) about(action string, state *engine.State, found finding, arguments ...string) string {
	if found.run != nil {
		arguments = append(arguments, "--run", strconv.Itoa(found.run.Number))
	}
	return x.reckon(action, state, arguments...)
}

func (x *explainer) abandon(state *engine.State, arguments ...string) string {
	return x.about("abandon", state, finding{run: state.Teardown()}, arguments...)
}

func (x *explainer) reckon(action string, state *engine.State, arguments ...string) string {
	instance := state.Instance
	if x.Lookup != nil && last(x.Lookup(instance.Key()), func(other *engine.State) bool {
		return !other.Ended && other.Instance.UID == instance.UID && other.Instance.Workflow != instance.Workflow
	}) != nil {
		arguments = append(arguments, "--workflow", instance.Workflow)
	}
	return x.Command("reckon "+action, instance.Ref, arguments...)
}

func (x *explainer) kubectl(verb string, object events.Ref) string {
	return x.Command("kubectl "+verb, object)
}

// Command writes a command about an object, fit to paste into a shell.
func (o WhyOptions) Command(start string, object events.Ref, arguments ...string) string {
	words := []string{start, shell.Word(strings.ToLower(object.Kind) + "/" + object.Name)}
	for _, argument := range arguments {
		words = append(words, shell.Word(argument))
	}
	if object.Namespace != "" && object.Namespace != o.Namespace {
		words = append(words, "-n", shell.Word(object.Namespace))
	}
	return strings.Join(words, " ")
}

// waysOut gives the commands, other than a retry, that free an instance from a failed run.
func (x *explainer) waysOut(state *engine.State, found finding) []string {
	run := found.run
	switch {
	case run == state.LostRun():
		return []string{x.about("cancel", state, found)}
	case !state.MayRollBack():
	case run.Failure.Reason.ByRequest() && run.Purpose == events.Converge && !state.Converged,
		blockedChange(state).Reason != "" && state.HalfDone().Run == run.Number:
		return []string{x.reckon("run", state, "rollback")}
	}
	return nil
}

// immutableWording covers the ways in which Kubernetes, and the usual CRD rules, refuse to change a field.
var immutableWording = regexp.MustCompile(`(?i)immutable|(may not|must not|cannot|can ?not|can't) (be )?(change|update|modif)|updates to .* are forbidden`)

// adviseOnRefusal says how to get round a change that the API server refuses. It overrides the general advice.
func (x *explainer) adviseOnRefusal(cause *Cause, state *engine.State, found finding) {
	object := found.problem.Object
	entry := state.Objects.Get(object)
	if entry == nil {
		return
	}
	reason := found.problem.Reason
	if timedOutBehind(state, found, entry) {
		reason = events.ReasonBlocked
	}
	switch {
	case reason == events.ReasonBlocked && found.run != nil && found.run.Handled:
		cause.Advice, cause.Next = "if so, remove "+object.String()+" in a change of its own first, since a rollback puts it back", nil
	case reason == events.ReasonBlocked && object.Target != events.Local:
		cause.Advice = "if so, delete it in the cluster of target " + object.Target + "; it is not put back"
	case reason == events.ReasonBlocked:
		cause.Advice = "if so, delete it; it is not put back"
		cause.Next = append([]string{x.kubectl("delete", object)}, cause.Next...)
	case delayOf(state, found).Reason == events.ReasonAllocated:
		cause.Advice = "choose another port or address, or free this one; two Services swap theirs by way of a third"
	case reason == events.ReasonInvalid && entry.UID != "" && immutableWording.MatchString(entry.Refused.Message) && (entry.Applied == nil || !entry.Applied.Replace):
		cause.Advice = "change it back, or set replace: true on resources[" + entry.Resource + "] to have the object deleted and made again"
	}
}

// timedOutBehind reports whether a step timed out because an object of an earlier run blocks its apply of another of that kind.
func timedOutBehind(state *engine.State, found finding, entry *engine.Entry) bool {
	if found.problem.Reason != events.ReasonTimeout || found.step == nil || entry.Run >= found.run.Number || entry.Deleting || entry.Pending != 0 {
		return false
	}
	return slices.ContainsFunc(state.Commands(), func(pending *engine.Pending) bool {
		return pending.Run == found.run.Number && pending.Step == found.step.Name && pending.Delay != nil && pending.Object.Kind == entry.Object.Kind
	})
}
