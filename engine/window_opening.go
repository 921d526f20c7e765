package engine

import (
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
)

// maxOverlapTries bounds the search for a time at which several windows are all open.
const maxOverlapTries = 200

// opening is when a run's windows are next all open. The zero value is open for good.
type opening struct {
	// wait is the zero value while they are open, and closes is then when the first of them closes.
	wait          events.Problem
	opens, closes time.Time
}

// windowedPlan is a plan with a window, and the inputs that say when that is.
type windowedPlan struct {
	*workflow.Plan
	inputs *events.Inputs
}

// windowedPlans lists the plans whose windows a run must be within. Every plan of a change applies the whole of the new
// inputs, so it is bound by the windows of those that follow.
func (t *Turn) windowedPlans(run *Run) (plans []windowedPlan) {
	if !t.anyWindows(run.Inputs) || run.Purpose != events.Converge && run.Purpose != events.Operate || t.leavesOutItsSteps(run) {
		return nil
	}
	for _, name := range append([]string{run.Plan}, run.Then...) {
		if plan := t.newestOf(name, run); plan.hasWindow() {
			plans = append(plans, plan)
		}
	}
	fallback := t.newestOf(fallbackPlan(t.revision(run.Inputs.Revision)), run)
	if run.Purpose == events.Converge && fallback.hasWindow() && !slices.Contains(plans, fallback) && t.changesWhatNoPlanNames(run) {
		plans = append(plans, fallback)
	}
	return plans
}

// anyWindows is false until the first deployment has succeeded, since that has nothing to disturb.
func (t *Turn) anyWindows(inputs *events.Inputs) bool {
	return t.Succeeded != nil && t.Desired != nil && inputs != nil && (t.revision(t.Desired.Revision).HasWindows() || t.revision(inputs.Revision).HasWindows())
}

func (p windowedPlan) hasWindow() bool { return p.Plan != nil && p.Window != nil }

// newestOf prefers the newest inputs, so that a window which is moved or corrected counts at once for the runs that wait.
func (t *Turn) newestOf(name string, run *Run) windowedPlan {
	if plan := t.revision(t.Desired.Revision).Plan(name); plan != nil {
		return windowedPlan{plan, t.Desired}
	}
	return windowedPlan{t.revision(run.Inputs.Revision).Plan(name), run.Inputs}
}

// leavesOutItsSteps is true of a run that only takes back a change which had no effect.
func (t *Turn) leavesOutItsSteps(run *Run) bool {
	plan := t.plan(run)
	return run.Purpose == events.Converge && plan != nil && len(plan.Steps) > 0 && run.anyStep(func(step *Step) bool { return !step.BuiltIn() }) == nil
}

// changesWhatNoPlanNames reports whether a part of a change would have started update or deploy, had it come alone.
func (t *Turn) changesWhatNoPlanNames(run *Run) bool {
	if t.SucceededPartial || !reflect.DeepEqual(t.Succeeded.Targets, run.Inputs.Targets) {
		return true
	}
	revision := t.revision(run.Inputs.Revision)
	last := underNewRevision(t.revision, t.Succeeded, run.Inputs)
	if t.Succeeded.Revision != run.Inputs.Revision || t.owesRotation() {
		change := changeTo(t.State, revision, run.Inputs, t.revision)
		isNamed := slices.ContainsFunc(revision.Plans, func(plan *workflow.Plan) bool { return plan.OnRevision || change.resources(plan) != nil })
		if !isNamed && (t.owesRotation() || newRevisionChange(t.State, t.revision, t.Succeeded, last).altersObjects(nil)) {
			return true
		}
	}
	next := underNewRevision(t.revision, run.Inputs, run.Inputs)
	return slices.ContainsFunc(document.Differences(nil, inputTree(last), inputTree(next)), func(path document.Path) bool {
		return !slices.ContainsFunc(revision.Plans, func(plan *workflow.Plan) bool { return startsOn(revision, plan, path) })
	})
}

func startsOn(revision *workflow.Revision, plan *workflow.Plan, path document.Path) bool {
	return slices.ContainsFunc(plan.OnChange, path.Overlaps) ||
		slices.ContainsFunc(plan.OnResources, func(id string) bool { return readsAny(revision.Resource(id), document.Paths{path}) })
}

// windowOf gives nil for a window that is off, or that has the problem.
func (t *Turn) windowOf(plan windowedPlan) (*workflow.Window, events.Problem) {
	window, err := plan.Window.In(t.rendererFor(plan.inputs, nil).scope(events.Local))
	if err != nil {
		return nil, invalidWindow(plan.Name, err)
	}
	return window, events.Problem{}
}

func invalidWindow(plan string, err error) events.Problem {
	return problem(events.ReasonInvalidSchedule, "the window of plan %s is not valid: %v", plan, err)
}

// hasWindow is false of a run whose plans have none, or have them turned off.
func (t *Turn) hasWindow(run *Run) bool {
	return slices.ContainsFunc(t.windowedPlans(run), func(plan windowedPlan) bool {
		window, wrong := t.windowOf(plan)
		return window != nil || wrong.Reason != ""
	})
}

func (t *Turn) nextOpening(run *Run) opening {
	if obstacle := t.obstacleSince(run); obstacle.Reason != "" {
		return opening{wait: obstacle}
	}
	var names []string
	var windows []*workflow.Window
	for _, plan := range t.windowedPlans(run) {
		window, wrong := t.windowOf(plan)
		if wrong.Reason != "" {
			return opening{wait: wrong}
		}
		if window != nil {
			names, windows = append(names, plan.Name), append(windows, window)
		}
	}
	at := t.Time
	for range maxOverlapTries {
		latest, closes := at, time.Time{}
		for i, window := range windows {
			opens, err := window.Opens(at)
			if err != nil {
				return opening{wait: invalidWindow(names[i], err)}
			}
			if opens.After(latest) {
				latest = opens
			}
			closes = events.Earliest(closes, opens.Add(window.Duration.Duration))
		}
		switch {
		case latest.After(at):
			at = latest
		case at.Equal(t.Time):
			return opening{closes: closes}
		default:
			return opening{opens: at, wait: problem(events.ReasonWindow, "waiting for %s, which opens on %s", whoseWindow(run, names), formatOpening(windows[0].Local(at)))}
		}
	}
	return opening{wait: problem(events.ReasonInvalidSchedule,
		"the change is for plans %s, whose windows do not overlap; make one plan's change at a time", andList(names))}
}

func whoseWindow(run *Run, plans []string) string {
	switch {
	case len(plans) > 1:
		return "the window that plans " + andList(plans) + " share"
	case plans[0] != run.Plan:
		return "the window of plan " + plans[0]
	}
	return "its window"
}

func andList(words []string) string {
	last := len(words) - 1
	return strings.Join(words[:last], ", ") + " and " + words[last]
}

// obstacleSince says what has gone wrong since a run started that would have kept it from starting. Only a person may override that, and a window is none.
func (t *Turn) obstacleSince(run *Run) events.Problem {
	if lost := t.LostRun(); lost != nil && run.Converges() {
		return problem(events.ReasonHalfDone, "it waits until run %d (%s), which was lost with the history, is retried or cancelled", lost.Number, lost.Plan)
	}
	for _, left := range t.Overlays {
		if !left.Failed || left.Run <= run.Number {
			continue
		}
		names := func(step *workflow.Step) bool { return slices.Contains(step.Resources, left.Resource) }
		if plan := t.plan(run); run.Converges() || plan != nil && plan.Name != left.Plan && slices.ContainsFunc(plan.Steps, names) {
			return problem(events.ReasonHalfDone, "it waits, since it would undo what plan %s (run %d) had set on %s when it failed", left.Plan, left.Run, left.Resource)
		}
	}
	return events.Problem{}
}
