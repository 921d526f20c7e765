package sim

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

const (
	// maxWakings bounds the timers that are waited for, and maxHelp how often users make one request of one incarnation.
	maxWakings = 150
	maxHelp    = 3
)

// conclude plays the acts after the script.
func (s *simulation) conclude() {
	s.stopOutages()
	s.rest()
	s.checkRewording()
	s.mendFleet()
	s.heal()
	s.becomeReady()
	s.checkReady()
	s.restartAndRest()
	s.deleteEverything()
}

// until lets time pass, and users help, until nothing is left that stuck reports.
func (s *simulation) until(stuck func() string, help func() bool) string {
	for wakings := 0; ; wakings++ {
		s.rest()
		if s.failure != nil {
			return ""
		}
		if wakings < maxWakings && help() {
			continue
		}
		problem, next := stuck(), s.nextTimer(false)
		if problem == "" || next.IsZero() || wakings >= maxWakings {
			return problem
		}
		s.now = later(s.now, next)
	}
}

func (s *simulation) becomeReady() {
	s.settle()
	for _, site := range s.sites {
		for _, uid := range s.strangers {
			if object := site.FindUID(uid); object != nil && s.checker.works[uid] == nil {
				s.user(site).Remove(object, metav1.DeletePropagationBackground)
			}
		}
	}
	if problem := s.until(s.unready, s.helpToBecomeReady); problem != "" {
		s.failWith(problem, convergence)
	}
}

func (s *simulation) helpToBecomeReady() bool {
	return s.mendWorkflows() || s.allowBreaking() || s.adopt() || s.giveUpClaims() || s.freeJobs() || s.answer() || s.bringBack() || s.startOver() || s.helpRollouts()
}

// failWith blames the teardown if that is what is stuck, and otherwise the guarantee given.
func (s *simulation) failWith(problem, guarantee string) {
	if problem == s.undeleted() {
		guarantee = teardownEnds
	}
	s.fail(guarantee, "%s", problem)
}

// unready names an instance that is not at rest and ready, and says why.
func (s *simulation) unready() string {
	for _, l := range s.checker.lives {
		object, state := s.checker.object(l), s.reader.state(l.instance)
		switch {
		case object == nil && (state.Position == 0 || state.Ended):
		case object == nil || object.Terminating():
			return fmt.Sprintf("%s cannot be deleted: %s", l.key, s.why(l))
		case !s.ready(l, object) || state.Active() != nil || awaitingWindow(state) != nil || len(state.Pending) > 0:
			return fmt.Sprintf("%s cannot become ready: %s", l.key, s.why(l))
		}
	}
	return cmp.Or(s.undeleted(), s.notRolledOut(), s.unsent())
}

// ready goes by the status, as users do. An attached kind has none of Reckon's, so its history has to say.
func (s *simulation) ready(l *life, object *model.Object) bool {
	if !l.revision.Attached {
		return saysReady(object)
	}
	state := s.reader.state(l.instance)
	return state.Succeeded != nil && !state.Outdated() && state.Change() == nil && state.Deletion == nil && state.Awaited.Reason == ""
}

func (s *simulation) why(l *life) string {
	state := s.reader.state(l.instance)
	reasons := []string{state.Awaited.Message}
	if state.Deletion != nil {
		reasons = append(reasons, state.Deletion.Held.Message)
	}
	if run := failedRun(state); run != nil {
		reasons = append(reasons, run.Failure.Message)
	}
	if run := state.Active(); run != nil {
		for _, step := range run.Steps {
			if step.Phase == engine.Running {
				reasons = append(reasons, step.Problem.Message)
			}
		}
	}
	if object := s.checker.object(l); object != nil {
		reasons = append(reasons, kube.TextAt(kube.Condition(object.Tree, "Ready"), "message"))
	}
	return cmp.Or(cmp.Or(reasons...), "it gives no reason")
}

func (s *simulation) helpWith(l *life, action events.Action, step string) bool {
	if l.helped[action] >= maxHelp {
		return false
	}
	if l.helped == nil {
		l.helped = map[events.Action]int{}
	}
	l.helped[action]++
	return s.request(l, events.Request{Action: action, Step: step})
}

// answer makes the requests that an instance is waiting for.
func (s *simulation) answer() (helped bool) {
	for _, l := range s.checker.lives {
		helped = s.dropRefusedReleases(l) || helped
		state := s.reader.state(l.instance)
		givenUp := slices.ContainsFunc(state.Objects.Sorted(), func(entry *engine.Entry) bool {
			return entry.Drift.Reason == events.ReasonDriftFight || entry.Drift.Reason == events.ReasonDataLost || entry.Refused.Reason != ""
		})
		switch {
		case state.Suspended && state.Deletion == nil:
			helped = s.helpWith(l, events.ActionResume, "") || helped
		case (l.lostRecords || l.droppedInputs) && starvedStep(state) != "":
			l.skipped = true
			helped = s.helpWith(l, events.ActionSkip, starvedStep(state)) || helped
		case l.lostRecords && s.lacksArchive(l):
			l.abandoned = true
			helped = s.helpWith(l, events.ActionAbandon, "") || helped
		case approval(state).Action != "":
			helped = s.request(l, approval(state)) || helped
		case state.LostRun() != nil && l.helped[events.ActionRetry] > 0:
			helped = s.helpWith(l, events.ActionCancel, "") || helped // as the refusal of the retry says
		case state.Active() == nil && (failedRun(state) != nil || givenUp || s.leftHalfDone(l)):
			helped = s.helpWith(l, events.ActionRetry, "") || helped
		case l.lostRecords && state.Active() == nil && l.helped[events.ActionRun] == 0 && slices.ContainsFunc(state.Objects.Sorted(), lostItsOutcome):
			l.helped = map[events.Action]int{events.ActionRun: 1}
			helped = s.request(l, events.Request{Action: events.ActionRun, Plan: "deploy"}) || helped
		case s.awaitsFarWindow(state):
			helped = s.request(l, skipWindow(state)) || helped
		}
	}
	return helped
}

// lostItsOutcome is true of a resource's Job that someone deleted, and whose outcome was in lost records. Only a person may have it run again.
func lostItsOutcome(entry *engine.Entry) bool {
	return entry.Resource != "" && !entry.IsHook() && entry.Gone && entry.Job.Failed
}

// leftHalfDone reports whether a plan that was not converging has failed, and keeps its instance from being ready.
func (s *simulation) leftHalfDone(l *life) bool {
	state := s.reader.state(l.instance)
	notRolledBack := slices.ContainsFunc(state.Runs, func(run *engine.Run) bool { return run.Purpose == events.Rollback && run.Phase == engine.Failed })
	return s.checker.alive(l) && (state.HalfDone() != nil || state.LostRun() != nil || notRolledBack)
}

// bringBack creates again whatever the files have and the cluster lacks.
func (s *simulation) bringBack() bool {
	changed := s.furnish()
	if s.somethingHeld() {
		return changed
	}
	for _, g := range s.suite.instances {
		changed = s.create(g, nil) || changed
	}
	return changed
}

// adopt asks for what a predecessor left, once it is sure that leaving it was right.
func (s *simulation) adopt() (helped bool) {
	for _, l := range s.checker.lives {
		if slices.ContainsFunc(s.reader.state(l.instance).Commands(), func(pending *engine.Pending) bool {
			return pending.Delay != nil && pending.Delay.Reason == events.ReasonOwnedByOther && s.mayRemain(pending)
		}) {
			helped = s.helpWith(l, events.ActionAdopt, "") || helped
		}
	}
	return helped
}

func (s *simulation) mayRemain(pending *engine.Pending) bool {
	holder := pending.Delay.Occupant
	return holder != nil && (s.checker.works[holder.UID] == nil || s.checker.mayRemain(s.checker.works[holder.UID]))
}

// startOver deletes the instances that a user's own doing keeps from becoming ready: those
// with a skipped step or drift that is only reported, and all if something that they hold is deleted.
func (s *simulation) startOver() (helped bool) {
	somethingHeld := s.somethingHeld()
	for _, l := range s.checker.lives {
		object := s.checker.object(l)
		if object == nil || object.Terminating() || s.givenAs[object.UID] == nil && !s.leftBehind(object) && !l.skipped {
			continue
		}
		reported := slices.ContainsFunc(s.reader.state(l.instance).Objects.Sorted(), func(entry *engine.Entry) bool {
			return entry.Drift.Reason == events.ReasonDrifted
		})
		if somethingHeld || (l.skipped || reported) && !s.ready(l, object) {
			s.user(s.hub).Remove(object, metav1.DeletePropagationBackground)
			helped = true
		}
	}
	return helped
}

// leftBehind reports whether an object has rightly outlasted the instance that made it.
func (s *simulation) leftBehind(object *model.Object) bool {
	w := s.checker.works[object.UID]
	return w != nil && s.checker.mayRemain(w) && s.checker.object(w.life) == nil
}

func (s *simulation) somethingHeld() bool {
	return slices.ContainsFunc(s.hub.Objects(), func(object *model.Object) bool {
		return object.Terminating() && s.givenAs[object.UID] != nil && object.HasFinalizer(events.HoldFinalizer)
	})
}

func (s *simulation) checkReady() {
	for _, l := range s.checker.lives {
		if object := s.checker.object(l); s.failure == nil && object != nil && !l.skipped {
			s.checker.checkChildren(l, object)
		}
	}
}

func (s *simulation) restartAndRest() {
	if s.failure != nil {
		return
	}
	s.tell(faultActor, "Reckon is restarted")
	s.stopAll()
	s.checker.resting = true
	s.startAll()
	s.settle()
	s.checker.resting = false
}

func (s *simulation) deleteEverything() {
	givens := slices.DeleteFunc(s.suite.givens(), func(g *given) bool { return g.key.Kind == "Namespace" && len(s.suite.managers(g)) == 0 })
	s.orderly = !slices.ContainsFunc(s.checker.lives, func(l *life) bool { return l.skipped })
	s.random.Shuffle(len(givens), func(i, j int) { givens[i], givens[j] = givens[j], givens[i] })
	for _, g := range givens {
		if object := s.hub.Find(g.key); object != nil && s.failure == nil {
			s.user(s.hub).Remove(object, metav1.DeletePropagationBackground)
			for range s.random.IntN(30) {
				s.step()
			}
		}
	}
	if problem := s.until(func() string { return cmp.Or(s.undeleted(), s.checker.leftover(), s.unsent()) }, func() bool { return s.adopt() || s.answer() || s.startOver() }); problem != "" {
		s.failWith(problem, noOrphans)
	}
	s.checkCallsUndone()
	s.checkFailuresWereTold()
}

func (s *simulation) undeleted() string {
	for _, l := range s.checker.lives {
		object, state := s.checker.object(l), s.reader.state(l.instance)
		if object == nil && state.Position > 0 && !state.Ended || object != nil && object.Terminating() {
			return fmt.Sprintf("%s cannot be deleted: %s", l.key, s.why(l))
		}
	}
	for _, object := range s.hub.Objects() {
		if object.Terminating() && object.HasFinalizer(events.HoldFinalizer) {
			return fmt.Sprintf("%s cannot be deleted: it is still held", object.Key)
		}
		if object.Terminating() && object.Key == workflowKey(object.Name) {
			return fmt.Sprintf("%s cannot be deleted: %s", object.Key, kube.TextAt(kube.Condition(object.Tree, "Ready"), "message"))
		}
	}
	return ""
}

// noticeRecord fails a run that waits out its timeout, or a teardown that must leave out a step, although nothing is wrong any more.
func (s *simulation) noticeRecord(id events.HistoryID, record events.Record) {
	l := s.checker.byID[id.Incarnation]
	for _, event := range record.Decisions {
		if skipped, ok := event.(events.StepSkipped); ok && skipped.Reason == events.ReasonImpossible && s.orderly {
			s.fail(teardownEnds, "step %s of the teardown of %s cannot run: %s", skipped.Step, l.key, skipped.Message)
		}
		failed, ok := event.(events.RunFailed)
		if !ok || failed.Reason != events.ReasonTimeout || !s.checker.healed || l.skipped {
			continue
		}
		switch run := s.reader.state(l.instance).Run(failed.Run); {
		case run == nil || run.Step(failed.Step) == nil || run.Step(failed.Step).Since.Before(s.healedAt.Add(-time.Second)):
		case run.Purpose == events.Teardown:
			s.fail(teardownEnds, "%s cannot be deleted: %s", l.key, failed.Message)
		case run.Converges() && !s.isBoundToBrokenImage(run):
			s.fail(convergence, "%s cannot become ready: %s", l.key, failed.Message)
		}
	}
}

// isBoundToBrokenImage is true of a run that no correction may interrupt. It waits out its timeout, which an approval starts again.
func (s *simulation) isBoundToBrokenImage(run *engine.Run) bool {
	if run.Inputs == nil || !bytes.Contains(run.Inputs.Self, []byte(brokenImage)) {
		return false
	}
	revision := s.suite.revision(run.Inputs.Revision)
	return revision != nil && revision.Plan(run.Plan) != nil && !revision.Plan(run.Plan).Interruptible
}
