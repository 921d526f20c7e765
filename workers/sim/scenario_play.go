package sim

import (
	"fmt"
	"maps"
	"slices"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/authoring/scenario"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

const scenarioActor = "scenario"

// scenarioPlay is one scenario being played, with the faults of one seed or with none.
type scenarioPlay struct {
	*simulation
	*preparedScenario
	// present is the index of the scenario's step that is being played.
	present    int
	mismatches []Mismatch
	// moves counts the things that have happened, by which faults are timed.
	moves   int
	planned []plannedFault

	// applied has the last manifest of each object that the user has written whole.
	applied map[model.Key]map[string]any
	// ownStatus has the statuses in those manifests, by UID. lastInstance is the instance as it last was.
	ownStatus    map[string]map[string]any
	lastInstance map[string]any
	// activity is what has run since the window of the next expectation opened, and hasRun whether anything ever has.
	activity []activity
	hasRun   bool
	// results has the fail and output steps so far, and stuck the workflow's step that has left each workload failing, by UID.
	results []*scriptedResult
	stuck   map[string]string
}

// activity is a run, or with a step one of its steps, that has started or ended.
type activity struct {
	life       *life
	run        int
	plan, step string
}

func (p *preparedScenario) play(r *runner, seed uint64, faults []plannedFault, narrate bool) *scenarioPlay {
	suite := *p.template
	suite.outputs = maps.Clone(suite.outputs)
	r.suite = &suite
	play := &scenarioPlay{
		simulation: r.newSimulation(seed, narrate), preparedScenario: p, planned: faults,
		applied: map[model.Key]map[string]any{}, ownStatus: map[string]map[string]any{}, stuck: map[string]string{},
	}
	defer play.finish()
	play.listen()
	play.furnish()
	for i, target := range suite.targets {
		if !slices.Contains(p.lateTargets, target) {
			play.reportTarget(i)
		}
	}
	for _, g := range slices.Concat(suite.fixtures, suite.targets) {
		play.applied[g.key] = g.manifest
	}
	play.playSteps()
	if faults == nil {
		play.checkNothingWasIdle()
	}
	return play
}

// listen has the scenario hear of all that happens, and decide how the workflow's steps turn out.
func (p *scenarioPlay) listen() {
	// Steps take no long stalls, which could run out a workflow's timeouts.
	p.checker.healed = true
	// The checker's rules assume its own users, who never edit a Workflow or accept a loss as freely as a scenario's may.
	p.checked = []string{noPanic, workIsBounded, replay}
	p.admit = p.admitWrite
	// An unknown outcome would rightly fail its step, and so every scenario that has an exec.
	p.sharedExecs = map[string]kube.ExecState{}
	p.log.Appended = func(entry events.Stored) {
		p.appended(entry)
		p.noteRecord(entry)
	}
	for _, site := range p.sites {
		site.Workloads = scriptedWorkloads{site.Workloads, p}
		changed := site.Changed
		site.Changed = func(change model.Change) {
			changed(change)
			p.noteWorkload(change)
			p.suite.noteBucket(change.Object().Key)
			if site == p.hub && change.Object().Key == p.instanceKey {
				p.lastInstance = change.Object().Tree
			}
		}
	}
}

func (p *scenarioPlay) playSteps() {
	created, afterExpect := false, false
	for p.present = range p.Steps {
		step := p.Steps[p.present]
		if !created && !p.setsScene(step) {
			p.awaitPauses()
			p.applyManifest(p.Instance)
			created = true
		}
		switch {
		case p.failure != nil:
		case step.Expect != nil:
			p.expect(step.Expect)
		case afterExpect:
			p.openWindow()
			p.act(step)
		default:
			p.awaitPauses()
			p.act(step)
		}
		if p.failure != nil {
			return
		}
		afterExpect = step.Expect != nil
	}
}

// setsScene is true of a step that comes before the instance is created if only such steps precede it.
func (p *scenarioPlay) setsScene(step scenario.Step) bool {
	isEdit := func(object scenario.Object) bool {
		return object.Revision != nil && object.Name == p.Workflow || p.keyOf(object.Object) == p.instanceKey
	}
	return step.Fail != nil || step.Outputs != nil || step.Apply != nil && !slices.ContainsFunc(step.Apply, isEdit)
}

// openWindow forgets what has run, but for the runs that are still under way: the next expectation is about those too.
func (p *scenarioPlay) openWindow() {
	p.activity = slices.DeleteFunc(p.activity, func(a activity) bool {
		run := p.reader.state(a.life.instance).Run(a.run)
		return run == nil || !run.Unfinished()
	})
}

func (p *scenarioPlay) isTested(l *life) bool {
	return l != nil && l.key == p.instanceKey && l.revision.Name == p.Workflow
}

// life is the instance's latest incarnation, or nil.
func (p *scenarioPlay) life() *life {
	for _, l := range slices.Backward(p.checker.lives) {
		if p.isTested(l) {
			return l
		}
	}
	return nil
}

// state is empty if the instance has no history.
func (p *scenarioPlay) state() *engine.State {
	if l := p.life(); l != nil {
		return p.reader.state(l.instance)
	}
	return &engine.State{}
}

func (p *scenarioPlay) noteRecord(entry events.Stored) {
	l := p.checker.byID[entry.History.Incarnation]
	if !p.isTested(l) {
		return
	}
	note := func(run int, step string) string {
		p.activity, p.hasRun = append(p.activity, activity{l, run, l.plans[run], step}), true
		return l.plans[run] + "/" + step
	}
	for _, event := range entry.Record.Decisions {
		switch e := event.(type) {
		case events.RunStarted:
			if !e.Windowed {
				note(e.Run, "")
			}
		case events.WindowPassed:
			note(e.Run, "")
		case events.RunResumed:
			note(e.Run, "")
		case events.StepStarted:
			note(e.Run, e.Step)
		case events.StepSucceeded:
			p.noteResult(note(e.Run, e.Step), false)
		case events.StepFailed:
			p.noteResult(note(e.Run, e.Step), true)
		case events.StepRetried:
			p.noteResult(note(e.Run, e.Step), true)
		case events.CommandIssued:
			p.scriptReply(e.Command)
		}
	}
}

// miss ends the play, unless it has failed already.
func (p *scenarioPlay) miss(mismatches ...Mismatch) {
	if p.failure == nil {
		p.mismatches, p.failure = mismatches, &Failure{Guarantee: scenarioActor}
	}
}

func (p *scenarioPlay) missf(expected, got string, args ...any) {
	p.miss(Mismatch{expected, fmt.Sprintf(got, args...)})
}

// checkNothingWasIdle fails a scenario that has passed only because what it is about never happened.
func (p *scenarioPlay) checkNothingWasIdle() {
	if p.failure != nil {
		return
	}
	namesState := func(step scenario.Step) bool {
		return step.Expect != nil && (step.Expect.State != "" || step.Expect.Reason != "")
	}
	if !p.hasRun && !slices.ContainsFunc(p.Steps, namesState) {
		p.missf("a run, or an expected state that explains why there is none", "no run at all; %s", p.describeStanding())
		return
	}
	p.checkResultsWereUsed()
}

// explain gives the failure of a play, with the story of the same play told again.
func (p *scenarioPlay) explain(told *scenarioPlay) *ScenarioFailure {
	failure := &ScenarioFailure{Step: p.present, Line: p.Steps[p.present].Line, Mismatches: p.mismatches, Story: told.story.abridged()}
	if p.mismatches == nil {
		failure.Mismatches = []Mismatch{{p.failure.Guarantee, p.failure.Message}}
	}
	return failure
}
