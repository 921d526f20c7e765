package projections

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

// advise says what would move a root cause on. A wait that ends by itself gets nothing.
func (q *inquiry) advise(cause *Cause, state *engine.State, found finding) {
	delay, object := delayOf(state, found), found.problem.Object
	switch reason := cmp.Or(delay.Reason, found.problem.Reason); reason {
	case events.ReasonApproval:
		cause.Next = []string{q.about("approve", state, found), q.about("reject", state, found)}
	case events.ReasonHeld:
		cause.Advice, cause.Next = "stop it using "+state.Instance.String(), []string{q.kubectl("delete", object)}
	case events.ReasonCycle:
		if cause.Advice = "correct the workflow"; state.Deletion != nil {
			cause.Advice, cause.Next = "", []string{q.abandon(state)}
		}
	case events.ReasonOwnedByOther:
		if cause.Advice = "give the object another name, or remove its owner"; delay.Holder != nil && delay.Holder.Free {
			cause.Advice, cause.Next = "", []string{q.about("adopt", state, found)}
			if !object.HoldsData() && object.Kind != "Secret" { // it may be the only copy
				cause.Next = append(cause.Next, q.kubectl("delete", object))
			}
		}
	case events.ReasonUnreachable:
		target := object.Target
		if object.Kind == targetKind && target == events.Local {
			target = object.Name
		}
		cause.Next = []string{"reckon agent --target " + word(target), q.abandon(state, "--target", target)}
		if state.WantedIn(target) {
			cause.Next[1] = q.kubectl("delete", events.Ref{Kind: targetKind, Name: target})
		}
		if object.Kind == targetKind && found.step != nil { // a stage that reaches none of its targets
			cause.Next[1] = q.skip(state, found)
		}
	case events.ReasonMissingNamespace:
		if cause.Next = []string{"kubectl create namespace " + word(object.Namespace)}; object.Target != events.Local {
			cause.Advice, cause.Next = "create namespace "+object.Namespace+" in the cluster of target "+object.Target, nil
		}
	case events.ReasonDriftFight:
		cause.Next = []string{q.reckon("retry", state)}
	case events.ReasonTerminating:
		if state.Teardown() != nil {
			cause.Advice, cause.Next = "wait", []string{q.abandon(state)}
		}
	case events.ReasonCondition:
		cause.Advice, cause.Next = "make that true", []string{q.skip(state, found)}
	default:
		cause.Advice = remedies[reason]
		if entry := state.Objects.Get(object); found.run == nil && entry != nil && entry.Refused.Reason != "" {
			cause.Next = []string{q.reckon("retry", state)}
		}
	}
	if found.run != nil && found.run.Phase == engine.Failed && (!found.run.Patient || cause.Next == nil) {
		cause.Next = q.afterFailure(state, found)
	}
	q.adviseOnRefusal(cause, state, found)
}

// remedies are for the causes that no command of Reckon's removes.
var remedies = map[events.Reason]string{
	events.ReasonForbidden:     "grant that permission",
	events.ReasonMissingKind:   "install the CRD",
	events.ReasonMissingSecret: "create the Secret, with that key",
	events.ReasonJobPending:    "give its pod what it lacks, or correct the instance or the workflow",
	events.ReasonNoHandler:     "start the program that serves the handler",
	events.ReasonExpression:    "correct the instance or the workflow",
	events.ReasonSkipped:       "run a plan that applies it, or change the instance",
	events.ReasonOverridden:    "run a plan that applies it",
	ReasonRunFailed:            "wait for the plan's next run, or ask for one",
	ReasonInvalidSchedule:      "correct the instance or the workflow",
	ReasonStatusFailed:         "correct the workflow's status fields, or what refuses them",
	events.ReasonInvalid:       "correct the instance or the workflow",
}

// delayOf is what holds up a finding's command now, which a timeout's own reason hides.
func delayOf(state *engine.State, found finding) events.Result {
	for _, pending := range state.Commands() {
		ofStep := found.step != nil && pending.Run == found.run.Number && pending.Step == found.step.Name
		if pending.Delay != nil && pending.Object == found.problem.Object && (pending.Call == nil || ofStep) {
			return *pending.Delay
		}
	}
	return events.Result{}
}

func (q *inquiry) afterFailure(state *engine.State, found finding) []string {
	run, step := found.run, found.step
	next := []string{q.about("retry", state, found)}
	chosen := run.Failure.Reason == events.ReasonRejected || run.Failure.Reason == events.ReasonCancelled
	switch {
	case step == nil || chosen || run.Handled || step.Verb == "approve":
	case run.Purpose == events.Teardown && engine.StepName(step.Name) == "teardown" && step.BuiltIn():
		next = append(next, q.abandon(state))
	default:
		next = append(next, q.skip(state, found))
	}
	return append(next, q.waysOut(state, found)...)
}

func (q *inquiry) skip(state *engine.State, found finding) string {
	if found.step == nil {
		return q.about("skip", state, found)
	}
	name := engine.StepName(found.step.Name)
	if found.run.Step(name) != nil { // the plan's own step of that name would be taken
		name = found.step.Name
	}
	return q.about("skip", state, found, name)
}

// about names the run, so that the command does nothing once another has taken its place.
func (q *inquiry) about(action string, state *engine.State, found finding, arguments ...string) string {
	if found.run != nil {
		arguments = append(arguments, "--run", strconv.Itoa(found.run.Number))
	}
	return q.reckon(action, state, arguments...)
}

func (q *inquiry) abandon(state *engine.State, arguments ...string) string {
	return q.about("abandon", state, finding{run: state.Teardown()}, arguments...)
}

func (q *inquiry) reckon(action string, state *engine.State, arguments ...string) string {
	instance := state.Instance
	if q.Lookup != nil && last(q.Lookup(instance.Key()), func(other *engine.State) bool {
		return !other.Ended && other.Instance.UID == instance.UID && other.Instance.Workflow != instance.Workflow
	}) != nil {
		arguments = append(arguments, "--workflow", instance.Workflow)
	}
	return q.Command("reckon "+action, instance.Ref, arguments...)
}

func (q *inquiry) kubectl(verb string, object events.Ref) string {
	return q.Command("kubectl "+verb, object)
}

// Command writes a command about an object, fit to paste into a shell.
func (o WhyOptions) Command(start string, object events.Ref, arguments ...string) string {
	words := []string{start, word(strings.ToLower(object.Kind) + "/" + object.Name)}
	for _, argument := range arguments {
		words = append(words, word(argument))
	}
	if object.Namespace != "" && object.Namespace != o.Namespace {
		words = append(words, "-n", word(object.Namespace))
	}
	return strings.Join(words, " ")
}

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_./:@=-]+$`)

// word keeps a name one word in a command that is pasted into a shell.
func word(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
