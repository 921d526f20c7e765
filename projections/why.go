package projections

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

// maxFollowed bounds the instances that one answer looks into.
const maxFollowed = 64

// Cause is one link of an answer to "why?". Those with no causes of their own are the root causes.
type Cause struct {
	Text   string        `json:"text"`
	Reason events.Reason `json:"reason,omitempty"`
	// Object is what the cause is about. UID and State are set if that is an instance.
	Object events.Ref `json:"object,omitzero"`
	UID    string     `json:"uid,omitempty"`
	State  State      `json:"state,omitempty"`
	// Attention is that of the instance's [Standing].
	Attention []events.Reason `json:"attention,omitempty"`
	// Since is when it began, where that is known.
	Since time.Time `json:"since,omitzero"`
	// Lines are the last that a failed container wrote.
	Lines []string `json:"lines,omitempty"`
	// Loop means that the instance is one that this chain has already passed through.
	Loop   bool    `json:"loop,omitempty"`
	Causes []Cause `json:"causes,omitempty"`
	// Advice is what to do, in words. Next lists commands, any one of which moves things on.
	Advice string   `json:"advice,omitempty"`
	Next   []string `json:"next,omitempty"`
}

// WhyOptions give [Why] what one history does not say.
type WhyOptions struct {
	// Lookup returns the state of each incarnation that has had a key, oldest first. If nil, no wait is followed.
	Lookup func(events.Key) []*engine.State
	// Namespace is the one that the reader's commands default to. Commands for any other get -n.
	Namespace string
}

// Why says how an instance stands, and follows what it waits for through uses,
// holds, children and targets to the root causes.
func Why(state *engine.State, options WhyOptions) Cause {
	q := &inquiry{WhyOptions: options, explained: map[string]bool{}}
	root := q.instance(state)
	root.Text = state.Instance.String() + " " + predicate(root.State)
	return root
}

type inquiry struct {
	WhyOptions
	// explained holds incarnations, and is true of those on the present chain.
	explained map[string]bool
}

func predicate(state State) string {
	if state == Ended {
		return "has ended"
	}
	return "is " + strings.ToLower(string(state))
}

// instance leaves the text to its caller.
func (q *inquiry) instance(state *engine.State) Cause {
	standing, incarnation := StandingOf(state), state.Instance.Incarnation()
	cause := Cause{Object: state.Instance.Ref, UID: state.Instance.UID, State: standing.State, Reason: standing.Reason, Attention: standing.Attention, Since: since(state, standing)}
	if onChain, seen := q.explained[incarnation]; seen {
		cause.Loop = onChain
		return cause
	}
	q.explained[incarnation] = true
	cause.Causes = q.causes(state)
	q.explained[incarnation] = false
	if len(cause.Causes) == 0 && standing.State != Ready && standing.State != Ended {
		cause.Causes = []Cause{{Text: standing.Message, Reason: standing.Reason}}
	}
	return cause
}

func since(state *engine.State, standing Standing) time.Time {
	switch change := state.Change(); {
	case state.Ended:
		return time.Time{}
	case state.Deletion != nil:
		return state.DeletedAt
	case change != nil && change.Phase == engine.Failed:
		return change.Ended
	case change != nil:
		return change.Started
	case state.Attempted == nil && state.Succeeded == nil:
		return state.Born
	}
	if entry := state.Objects.Get(standing.Object); standing.Degraded && entry != nil && state.Outage(entry) != nil {
		return state.Outage(entry).Began
	}
	return time.Time{}
}

// finding is a problem of one instance, before it is followed.
type finding struct {
	text    string
	problem events.Problem
	run     *engine.Run
	step    *engine.Step
}

func (q *inquiry) causes(state *engine.State) []Cause {
	var causes []Cause
	if state.Suspended && state.Deletion == nil {
		causes = append(causes, Cause{Text: "nothing is changed while it is suspended", Reason: reasonSuspended, Next: []string{q.reckon("resume", state)}})
	}
	findings := findingsOf(state)
	for _, found := range findings[:min(len(findings), maxListed)] {
		causes = append(causes, q.follow(state, found))
	}
	if more := len(findings) - maxListed; more > 0 {
		causes = append(causes, Cause{Text: fmt.Sprintf("and %d more", more)})
	}
	return causes
}

func findingsOf(state *engine.State) []finding {
	var findings []finding
	add := func(problem events.Problem) {
		told := slices.ContainsFunc(findings, func(found finding) bool { return found.problem.Object == problem.Object })
		if problem.Reason != "" && (!told || problem.Object == events.Ref{}) {
			findings = append(findings, finding{text: problem.Message, problem: problem})
		}
	}
	for _, run := range state.Runs {
		if state.Deletion == nil || run == state.Teardown() {
			findings = append(findings, runFindings(state, run)...)
		}
	}
	switch {
	case state.Ended:
		for _, removal := range state.Removed {
			add(events.Problem{Reason: removal.Kept, Object: removal.Object, Message: fmt.Sprintf("%s was kept: %s", removal.Object, cmp.Or(removal.Message, strings.ToLower(string(removal.Kept))))})
		}
	case state.Deletion == nil:
		add(state.Awaited)
		if active := state.Active(); active != nil && state.Outdated() && state.Awaited.Reason == "" {
			add(events.Problem{Reason: reasonRunning, Message: fmt.Sprintf("a change is queued behind plan %s (run %d)", active.Plan, active.Number)})
		}
	case state.Teardown() == nil:
		add(state.Deletion.Held)
		return findings
	}
	for _, problem := range objectProblems(state) {
		add(problem)
	}
	if state.Converged && state.Deletion == nil && state.Health().Unmet.Reason != "" {
		findings = append(findings, finding{text: state.Health().Unmet.Message, problem: state.Health().Unmet})
	}
	for _, concern := range ConcernsOf(state) {
		// Runs and objects have told of the others.
		forgotten := concern.Reason == ReasonRunFailed && !slices.ContainsFunc(state.Runs, func(run *engine.Run) bool {
			return run.Plan == concern.Subject && run.Phase == engine.Failed
		})
		if forgotten || concern.Reason == ReasonInvalidSchedule || concern.Reason == ReasonStatusFailed {
			add(events.Problem{Reason: concern.Reason, Message: concern.Message})
		}
	}
	return findings
}

func runFindings(state *engine.State, run *engine.Run) []finding {
	var findings []finding
	for i := range run.Steps {
		step := &run.Steps[i]
		failed := step.Phase == engine.Failed && (run.Phase == engine.Failed || run.Unfinished())
		waits := run.Unfinished() && !step.Done() && (step.Phase == engine.Running || step.Problem.Reason != "")
		if failed || waits {
			found := finding{problem: step.Problem, run: run, step: step}
			if found.problem.Reason == "" {
				found.problem = untried(state, run, step)
			}
			found.text = stepText(run, step, found.problem.Message)
			findings = append(findings, found)
		}
	}
	if len(findings) == 0 && run.Phase == engine.Failed {
		text := fmt.Sprintf("plan %s (run %d) failed: %s", run.Plan, run.Number, run.Failure.Message)
		return []finding{{text: text, problem: run.Failure, run: run}}
	}
	return findings
}

func untried(state *engine.State, run *engine.Run, step *engine.Step) events.Problem {
	for _, pending := range state.Commands() {
		switch {
		case pending.Run != run.Number || pending.Step != step.Name:
		case pending.Call != nil:
			return events.Problem{Reason: events.ReasonApplying, Message: "calling handler " + pending.Call.Handler}
		default:
			return events.Problem{Reason: events.ReasonApplying, Message: fmt.Sprintf("about to %s %s", pending.Verb, pending.Object)}
		}
	}
	return events.Problem{Reason: events.ReasonApplying, Message: "it is under way"}
}

func stepText(run *engine.Run, step *engine.Step, message string) string {
	subject := fmt.Sprintf("step %q", step.Name)
	if step.BuiltIn() {
		subject = "the " + engine.StepName(step.Name) + " step"
	}
	if run.Purpose != events.Teardown {
		subject += fmt.Sprintf(" of plan %s (run %d)", run.Plan, run.Number)
	}
	switch {
	case step.Phase != engine.Failed:
		return subject + ": " + message
	case strings.HasPrefix(message, "failed ") || strings.HasPrefix(message, "timed out "):
		return subject + " " + message
	}
	return subject + " failed: " + message
}

// objectProblems has one problem for each offline target, and one for each other object that is not as it should be.
func objectProblems(state *engine.State) []events.Problem {
	var problems []events.Problem
	offline := map[string]bool{}
	for target := range state.Behind {
		offline[target] = !state.Reachable(target)
	}
	for entry := range state.Objects.All() {
		result, target := resultOf(state, entry), entry.Object.Target
		problem := events.Problem{Reason: result.Reason, Message: entry.Object.String() + ": " + result.Message, Object: entry.Object}
		switch {
		case entry.Resource == "" || offline[target]:
		case state.Deletion != nil && result.Outcome != events.Deleting && result.Outcome != OutcomePending:
		case !result.Ready:
			problems = append(problems, problem)
		case entry.Drift.Reason != "":
			problems = append(problems, events.Problem{Reason: entry.Drift.Reason, Message: entry.Drift.Message, Object: entry.Object})
		}
	}
	for _, target := range slices.Sorted(maps.Keys(offline)) {
		if offline[target] && state.Deletion == nil {
			problems = append(problems, events.Problem{
				Reason: events.ReasonUnreachable, Message: fmt.Sprintf("target %s is behind: its agent is offline", target),
				Object: events.Ref{Target: events.Local, Group: "reckon.dev", Kind: targetKind, Name: target},
			})
		}
	}
	return problems
}

const targetKind = "Target"

// follow looks into the instance that a finding waits for, and otherwise says what to do about it.
func (q *inquiry) follow(state *engine.State, found finding) Cause {
	cause := Cause{Text: found.text, Reason: found.problem.Reason, Object: found.problem.Object}
	if found.step != nil {
		cause.Since = cmp.Or(found.step.Ended, found.step.Started)
	}
	quoteLog(&cause, state)
	other := q.awaitedBy(state, found.problem.Object)
	held := state.Deletion != nil && found.problem == state.Deletion.Held
	if other == nil || !held && (StandingOf(other).State == Ready || other.Ended) {
		q.advise(&cause, state, found)
		if rolledBack(state, found.run) {
			cause.Text += fmt.Sprintf("; run %d rolled it back", state.Converging)
			cause.Advice = cmp.Or(cause.Advice, "change the instance")
		}
		return cause
	}
	inner := q.instance(other)
	if inner.Text = other.Instance.String() + " " + predicate(inner.State); held {
		inner.Text = "held by " + other.Instance.String() + ", which " + predicate(inner.State)
	}
	switch {
	case inner.Loop && state.Deletion != nil:
		inner.Text, inner.Next = inner.Text+": they wait for one another", []string{q.abandon(state)}
	case inner.Loop:
		inner.Text, inner.Advice = inner.Text+": they wait for one another", "change one of them so that it does not need the other"
	case held && other.Deletion == nil:
		// What else ails a living user is not why it holds.
		inner.Causes, inner.Advice = nil, "stop it using "+state.Instance.String()
		inner.Next = []string{q.kubectl("delete", other.Instance.Ref)}
	case inner.Causes == nil && !other.Ended:
		inner.Text += ", as above"
	}
	if held {
		inner.Reason = found.problem.Reason
		return inner
	}
	cause.Causes = []Cause{inner}
	// The instance's own account replaces the copy of its status that the wait quotes.
	if before, _, quoted := strings.Cut(cause.Text, cause.Object.String()+": "); quoted {
		cause.Text = before + "waiting for " + cause.Object.String()
	}
	if found.run != nil && found.run.Phase == engine.Failed && !found.run.Patient {
		cause.Next = q.afterFailure(state, found)
	}
	return cause
}

// rolledBack is true of a failed change that has been undone. A state forgets a run that succeeded when the next starts.
func rolledBack(state *engine.State, run *engine.Run) bool {
	if run == nil || run.Purpose != events.Converge || !run.Handled || state.Converging <= run.Number {
		return false
	}
	rollback := state.Run(state.Converging)
	return rollback == nil || rollback.Phase == engine.Succeeded
}

// awaitedBy returns the instance that an object is, or that owns it and stands in the way.
func (q *inquiry) awaitedBy(state *engine.State, object events.Ref) *engine.State {
	if q.Lookup == nil || object.Kind == "" || len(q.explained) >= maxFollowed || state.Ended {
		return nil
	}
	entry := cmp.Or(state.Objects.Get(object), &engine.Entry{})
	if pending := state.Pending[entry.Pending]; pending != nil && pending.Delay != nil && pending.Delay.Reason != events.ReasonTerminating {
		holder := pending.Delay.Holder
		if holder == nil || holder.Instance == "" || pending.Delay.Reason != events.ReasonPredecessor {
			return nil
		}
		return last(q.Lookup(holder.Instance), func(owner *engine.State) bool { return owner.Instance.Incarnation() == holder.Incarnation })
	}
	if object.Target != events.Local || entry.Refused.Reason != "" {
		return nil
	}
	candidates := q.Lookup(object.Key())
	living := func(other *engine.State) bool {
		return !other.Ended && (entry.UID == "" || other.Instance.UID == entry.UID)
	}
	// Of several workflows on one object, the one that is not done is the one that is waited for.
	return cmp.Or(
		last(candidates, func(other *engine.State) bool { return living(other) && StandingOf(other).State != Ready }),
		last(candidates, living),
	)
}

func last(states []*engine.State, match func(*engine.State) bool) *engine.State {
	for _, state := range slices.Backward(states) {
		if match(state) {
			return state
		}
	}
	return nil
}
