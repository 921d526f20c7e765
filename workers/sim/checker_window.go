package sim

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

// No run starts outside its window unasked. The checker goes by the steps that begin, and not by what the engine says of windows.

const windowsHold = "windows"

// windowLedger is what the checker knows of one incarnation's runs and their windows.
type windowLedger struct {
	inputs   events.Inputs
	deployed bool
	// overridden means that a user has asked to skip a window.
	overridden bool
	runs       map[int]*watchedRun
}

type watchedRun struct {
	events.RunStarted
	// isFree means that no window binds it, and begun that it is at work.
	isFree, begun, changedObjects bool
	// mayLackRecords means that it had started when its incarnation last recovered.
	mayLackRecords bool
}

func (r *watchedRun) traitsOf(step string) workflow.Traits {
	if i := slices.IndexFunc(r.Steps, func(planned events.PlannedStep) bool { return planned.Name == step }); i >= 0 {
		return workflow.Verb(r.Steps[i].Verb).Traits()
	}
	return workflow.Traits{}
}

func (c *checker) checkWindows(l *life, record events.Record) {
	w, interrupted := &l.windows, false
	for _, event := range slices.Concat(record.Facts, record.Decisions) {
		switch e := event.(type) {
		case events.InstanceSeen, events.ReturnSeen:
			w.deployed, w.runs = false, map[int]*watchedRun{}
		case events.CheckpointFound:
			w.deployed, w.runs = e.Checkpoint.Inputs != "", map[int]*watchedRun{}
		case events.InputsChanged:
			w.inputs = e.Inputs
		case events.RunStarted:
			w.start(e, interrupted)
		case events.RunSuperseded:
			interrupted = interrupted || w.run(e.Run).changedObjects
		case events.RunSucceeded:
			w.deployed = w.deployed || w.run(e.Run).Purpose == events.Converge
		case events.StepApproved:
			w.holdUp(l, e.Run)
		case events.RunFailed:
			w.holdUp(l, e.Run)
		case events.StepStarted:
			if run := w.run(e.Run); !run.traitsOf(e.Step).AsksApproval && e.Step != "(render)" {
				c.checkBeginning(l, run, record.Time)
			}
		case events.CommandIssued:
			run := w.run(e.Run)
			traits, hasEffect := run.traitsOf(e.Step), !e.Traits().Renders && !e.Traits().Reads
			if e.Run != 0 && hasEffect && (e.Traits().Applies || e.Traits().Replies || !traits.RunsJob) {
				c.checkBeginning(l, run, record.Time)
				run.changedObjects = run.changedObjects || !traits.RunsJob && !traits.ActsOutside
			}
		}
	}
}

// run gives a run that no window binds in place of one that began in lost records.
func (w *windowLedger) run(number int) *watchedRun {
	if run := w.runs[number]; run != nil {
		return run
	}
	return &watchedRun{isFree: true, changedObjects: true}
}

func (w *windowLedger) start(e events.RunStarted, interrupted bool) {
	w.deployed = w.deployed && e.Cause != "not yet deployed"
	hasOwnSteps := slices.ContainsFunc(e.Steps, func(step events.PlannedStep) bool { return step.Name[0] != '(' })
	isBound := w.deployed && hasOwnSteps && (e.Purpose == events.Converge || e.Purpose == events.Operate)
	if w.runs != nil {
		w.runs[e.Run] = &watchedRun{RunStarted: e, isFree: !isBound, begun: e.Continues || interrupted}
	}
}

// holdUp has a run begin anew, unless it has changed an object. Records that were lost may have had more of it.
func (w *windowLedger) holdUp(l *life, number int) {
	run := w.run(number)
	run.begun = run.changedObjects || run.begun && (l.recovering || run.mayLackRecords)
}

func (c *checker) checkBeginning(l *life, run *watchedRun, now time.Time) {
	isDue := !run.isFree && !run.begun && !l.windows.overridden
	run.begun = true
	revision := c.suite.revision(l.windows.inputs.Revision)
	if !isDue || revision == nil || !revision.HasWindows() {
		return
	}
	variables := map[string]any{"self": decodedValue(l.windows.inputs.Self)}
	for id, value := range l.windows.inputs.Uses {
		variables[id] = decodedValue(value)
	}
	for _, name := range append([]string{run.Plan}, run.Then...) {
		plan := revision.Plan(name)
		if plan == nil || plan.Window == nil {
			continue
		}
		window, err := plan.Window.In(with(nil, variables))
		opens := now
		if window != nil {
			opens, err = window.Opens(now)
		}
		if err != nil || opens.After(now) {
			c.fail(windowsHold, "run %d of %s began outside the window of plan %s, and nobody had asked for that", run.Run, l.key, name)
		}
	}
}

func decodedValue(data json.RawMessage) any {
	value, _ := document.DecodeJSON(data) // Reckon wrote it.
	return value
}

// saysPostponed is true of an instance that is Ready by the objects that it has, while a change waits for its window.
func saysPostponed(instance *model.Object) bool {
	return kube.TextAt(kube.Condition(instance.Tree, "Ready"), "reason") == string(events.ReasonWindow)
}

// flawWhilePostponed goes by the objects that Reckon has made, since the spec is ahead of them.
func (c *checker) flawWhilePostponed(l *life) string {
	for _, object := range c.hub.Objects() {
		w := c.works[object.UID]
		if w == nil || w.life != l || w.resource == "" || w.givenUp || w.stray {
			continue
		}
		if wrong := c.wrongWithPods(object.Tree, object); wrong != "" && (object.Key.Kind == "Deployment" || object.Key.Kind == "StatefulSet") {
			return c.hub.describe(object.Key) + " " + wrong
		}
	}
	return ""
}
