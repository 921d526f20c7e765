package projections

import (
	"cmp"
	"fmt"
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
	// Forbidden, on a whole answer, lists the rights that the reader lacked for it, such as "list pods".
	Forbidden []string `json:"forbidden,omitempty"`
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
	x := &explainer{WhyOptions: options, explained: map[string]bool{}}
	return x.instance(state)
}

type explainer struct {
	WhyOptions
	// explained holds the incarnations that have been looked into. The value is true while one is on the present chain.
	explained map[string]bool
}

func predicate(state State) string {
	if state == Ended {
		return "has ended"
	}
	return "is " + strings.ToLower(string(state))
}

// instance explains one instance.
func (x *explainer) instance(state *engine.State) Cause {
	standing, incarnation := StandingOf(state), state.Instance.Incarnation()
	cause := Cause{Object: state.Instance.Ref, UID: state.Instance.UID, State: standing.State, Reason: standing.Reason, Attention: standing.Attention, Since: since(state, standing)}
	cause.Text = state.Instance.String() + " " + predicate(standing.State)
	if onChain, seen := x.explained[incarnation]; seen {
		cause.Loop = onChain
		return cause
	}
	x.explained[incarnation] = true
	cause.Causes = x.causes(state)
	x.explained[incarnation] = false
	if len(cause.Causes) == 0 && standing.State != Ready && standing.State != Ended {
		cause.Causes = []Cause{{Text: standing.Message, Reason: standing.Reason}}
	}
	return cause
}

func since(state *engine.State, standing Standing) time.Time {
	switch change := state.Change(); {
	case state.Ended || standing.State == Ready:
		return time.Time{}
	case state.Deletion != nil:
		return state.DeletedAt
	case change != nil && change.Phase == engine.Failed:
		return change.Ended
	case change != nil:
		return change.Started
	case state.Attempted == nil && state.Succeeded == nil:
		return state.Created
	}
	if entry := state.Objects.Get(standing.Object); standing.Degraded && entry != nil && state.Outage(entry) != nil {
		return state.Outage(entry).Began
	}
	return time.Time{}
}

func (x *explainer) causes(state *engine.State) []Cause {
	var causes []Cause
	if state.Suspended && state.Deletion == nil {
		causes = append(causes, Cause{Text: "nothing is changed while it is suspended", Reason: reasonSuspended, Next: []string{x.reckon("resume", state)}})
	}
	findings := findingsOf(state)
	for _, found := range findings[:min(len(findings), maxListed)] {
		causes = append(causes, x.follow(state, found))
	}
	if more := len(findings) - maxListed; more > 0 {
		causes = append(causes, Cause{Text: fmt.Sprintf("and %d more", more)})
	}
	return causes
}

// follow looks into the instance that a finding waits for, and otherwise says what to do about it.
func (x *explainer) follow(state *engine.State, found finding) Cause {
	cause := Cause{Text: found.text, Reason: found.problem.Reason, Object: found.problem.Object}
	if found.step != nil {
		cause.Since = cmp.Or(found.step.Ended, found.step.Started)
	}
	quoteLog(&cause, state)
	other := x.awaitedBy(state, found.problem.Object)
	held := state.Deletion != nil && found.problem == state.Deletion.Held
	if other == nil || !held && (StandingOf(other).State == Ready || other.Ended) {
		x.advise(&cause, state, found)
		if rolledBack(state, found.run) {
			cause.Text += fmt.Sprintf("; run %d rolled it back", state.Converging)
			cause.Advice = cmp.Or(cause.Advice, "change the instance")
		}
		return cause
	}
	inner := x.instance(other)
	if held {
		inner.Text = "held by " + other.Instance.String() + ", which " + predicate(inner.State)
	}
	switch {
	case inner.Loop && state.Deletion != nil:
		inner.Text, inner.Next = inner.Text+": they wait for one another", []string{x.abandon(state)}
	case inner.Loop:
		inner.Text, inner.Advice = inner.Text+": they wait for one another", "change one of them so that it does not need the other"
	case held && other.Deletion == nil:
		// The user holds the instance by existing, so its own problems are beside the point.
		inner.Causes, inner.Advice = nil, "stop it using "+state.Instance.String()
		inner.Next = []string{x.kubectl("delete", other.Instance.Ref)}
	case inner.Causes == nil && !other.Ended:
		inner.Text += ", as above"
	}
	if held {
		inner.Reason = found.problem.Reason
		return inner
	}
	cause.Causes = []Cause{inner}
	// The inner cause explains that instance, so drop the copy of its status that the wait quotes.
	if before, _, quoted := strings.Cut(cause.Text, cause.Object.String()+": "); quoted {
		cause.Text = before + "waiting for " + cause.Object.String()
	}
	if found.run != nil && found.run.Phase == engine.Failed && !found.run.KeepsTrying {
		cause.Next = x.afterFailure(state, found)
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
func (x *explainer) awaitedBy(state *engine.State, object events.Ref) *engine.State {
	if x.Lookup == nil || object.Kind == "" || len(x.explained) >= maxFollowed || state.Ended {
		return nil
	}
	entry := cmp.Or(state.Objects.Get(object), &engine.Entry{})
	if pending := state.Pending[entry.Pending]; pending != nil && pending.Delay != nil && pending.Delay.Reason != events.ReasonTerminating {
		occupant := pending.Delay.Occupant
		if occupant == nil || occupant.Instance == "" || pending.Delay.Reason != events.ReasonPredecessor {
			return nil
		}
		return last(x.Lookup(occupant.Instance), func(owner *engine.State) bool { return owner.Instance.Incarnation() == occupant.Incarnation })
	}
	if object.Target != events.Local || entry.Refused.Reason != "" {
		return nil
	}
	candidates := x.Lookup(object.Key())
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

// quoteLog gives a cause the last lines of its object's failed container, in place of the one line that its text has room for.
func quoteLog(cause *Cause, state *engine.State) {
	entry := state.Objects.Get(cause.Object)
	if entry == nil {
		return
	}
	log := entry.Job.Log
	if log == "" && entry.Live != nil {
		log = entry.Live.Verdict.Log
	}
	if log != "" {
		cause.Text = strings.Replace(cause.Text, ": "+events.LogLine(log), "", 1)
		cause.Lines = strings.Split(log, "\n")
	}
}
