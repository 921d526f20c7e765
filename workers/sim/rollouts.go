package sim

import (
	"fmt"

	"github.com/reckon-dev/reckon/engine/rollout"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

// These are the parts of rollouts that every seed meets once it edits a Workflow.

// maxRolloutHelp bounds the requests that users make of Workflows once faults have stopped.
const maxRolloutHelp = 40

// checkRolloutReplay decides a record of a rollout history again, from what the log has before it.
func (s *simulation) checkRolloutReplay(entry events.Stored) {
	known := s.reader.rollouts[entry.History]
	if known.state == nil || known.generation != s.generation {
		known = foldedRollout{s.foldRollout(entry.History, 1), s.generation}
	}
	s.reader.rollouts[entry.History] = known
	difference, err := rollout.Redecide(known.state, entry.Record)
	if err == nil {
		err = rollout.Fold(known.state, entry.Record)
	}
	switch {
	case err != nil:
		s.fail(replay, "a rollout history cannot be replayed: %v", err)
	case difference != nil:
		s.fail(replay, "record %d of a rollout decided %s, but on replay %s", difference.Position, compact(difference.Recorded), compact(difference.Replayed))
	case s.checker.resting:
		s.fail(quietAtRest, "Reckon added to a rollout history although nothing had changed: %s", compact(entry.Record))
	case s.story != nil && s.story.verbose:
		s.tell(engineActor, "rollout: #%d %s => %s", entry.Record.Position, compact(entry.Record.Facts), compact(entry.Record.Decisions))
	case len(entry.Record.Decisions) > 0:
		s.tell(engineActor, "rollout: %s", rollout.Summarize(known.state).Message)
	}
}

// rolloutOf gives how a Workflow's rollout stands, by the log.
func (s *simulation) rolloutOf(workflow *model.Object) *rollout.State {
	id := events.RolloutHistory(workflow.Key.Name, workflow.UID)
	if known := s.reader.rollouts[id]; known.state != nil && known.generation == s.generation {
		return known.state
	}
	return s.foldRollout(id, 0)
}

// foldRollout leaves out so many of the last records.
func (s *simulation) foldRollout(id events.HistoryID, leftOut int) *rollout.State {
	state := &rollout.State{}
	records, _ := s.log.Read(s.ctx, id, 0) // The model's reads do not fail.
	for _, stored := range records[:len(records)-leftOut] {
		_ = rollout.Fold(state, stored.Record) // After damage, the next record must be a snapshot.
	}
	return state
}

// foldedRollout is good until every process is stopped, as they are when the log goes back.
type foldedRollout struct {
	state      *rollout.State
	generation int
}

// revisionOf is the revision that an incarnation has taken up. Until its turn in a rollout, that is not the Workflow's.
func (s *simulation) revisionOf(l *life) *workflow.Revision {
	if desired := s.reader.state(l.instance).Desired; desired != nil {
		return s.suite.revision(desired.Revision)
	}
	return s.inForce(l.revision)
}

func (s *simulation) askWorkflow(object *model.Object, action events.Action) bool {
	return s.submit(object, events.Request{Action: action})
}

// wayOn is the request that a rollout waits for, by what its condition says. It is empty if there is none.
func wayOn(workflow *model.Object) events.Action {
	return map[string]events.Action{
		"Approval": events.ActionApprove, "Rejected": events.ActionRetry, "Suspended": events.ActionResume,
		"Halted": events.ActionSkip, "Paused": events.ActionSkip, "Window": events.ActionSkip,
	}[kube.TextAt(kube.Condition(workflow.Tree, "RolledOut"), "reason")]
}

func (s *simulation) helpRollouts() (helped bool) {
	for _, revision := range s.suite.revisions {
		object := s.findWorkflow(revision.Name)
		if s.controlled && object != nil && wayOn(object) != "" && s.rolloutHelp < maxRolloutHelp {
			s.rolloutHelp++
			s.checker.noteRequest(wayOn(object))
			helped = s.askWorkflow(object, wayOn(object)) || helped
		}
	}
	return helped
}

// notRolledOut names a Workflow whose revision has yet to reach an instance, or whose status miscounts them.
func (s *simulation) notRolledOut() string {
	for _, revision := range s.suite.revisions {
		object := s.findWorkflow(revision.Name)
		if !s.controlled || object == nil {
			continue
		}
		message, total := kube.TextAt(kube.Condition(object.Tree, "RolledOut"), "message"), int64(0)
		for _, l := range s.checker.lives {
			if l.revision != revision || !s.checker.alive(l) {
				continue
			}
			total++
			if s.revisionOf(l) != s.inForce(revision) {
				return fmt.Sprintf("%s never gets its Workflow's revision: %s", l.key, message)
			}
		}
		if !kube.Holds(object.Tree, "RolledOut") {
			return fmt.Sprintf("%s is never rolled out: %s", object.Key, message)
		}
		counts := kube.MapAt(object.Tree, "status", "instances")
		if want := (tree{"total": total, "updated": total, "failed": int64(0), "pinned": int64(0)}); !model.Equal(counts, want) {
			return fmt.Sprintf("%s has %d instances, all of them updated, but says %s", object.Key, total, compact(counts))
		}
		if notices := s.rolloutOf(object).Notices; len(notices.Unsent) > 0 {
			return fmt.Sprintf("a notice of the rollout of %s is never sent: %s", object.Key, notices.Delay)
		}
	}
	return ""
}
