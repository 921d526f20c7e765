package engine

import (
	"cmp"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

// RepeatsOnceStep says how a revision could run a once step of this instance again, or gives the zero problem. It could if it no
// longer has a step that the instance has started, and has a new one that may be the same. A step that is only removed cannot.
func (s *State) RepeatsOnceStep(revisions Revisions, next *workflow.Revision) events.Problem {
	for _, hash := range s.revisionsBefore(next.Hash) {
		earlier := revisions(hash)
		for _, key := range s.onceStepsBegunOn(earlier) {
			if found := s.repetitionOf(key, earlier, next); found.Reason != "" {
				return found
			}
		}
	}
	return events.Problem{}
}

// LastCheckpointRevision gives the revision that the checkpoint names, if the history cannot tell which revisions the instance
// has run. It is empty if no run had succeeded.
func (s *State) LastCheckpointRevision() (hash string, isNeeded bool) {
	checkpoint := cmp.Or(s.FoundCheckpoint, s.Checkpoint)
	if checkpoint == nil || len(s.Once) == 0 || s.FoundCheckpoint == nil && s.Desired != nil {
		return "", false
	}
	return checkpoint.Revision, true
}

// revisionsBefore lists the revisions, other than one, that the instance is on or may still run steps of.
func (s *State) revisionsBefore(next string) (hashes []string) {
	add := func(inputs *events.Inputs) {
		if inputs != nil && inputs.Revision != next && !slices.Contains(hashes, inputs.Revision) {
			hashes = append(hashes, inputs.Revision)
		}
	}
	add(s.Desired)
	add(s.Attempted)
	add(s.Succeeded)
	for _, run := range s.Runs {
		if run.Unfinished() {
			add(run.Inputs)
		}
	}
	if hash, isNeeded := s.LastCheckpointRevision(); isNeeded {
		add(&events.Inputs{Revision: hash})
	}
	return hashes
}

// onceStepsBegunOn lists, as plan/step, the once steps of a revision that have started or are about to. Once also has the names
// of steps that were renamed or removed long ago. Those count only if the history cannot tell them from the rest.
func (s *State) onceStepsBegunOn(revision *workflow.Revision) (keys []string) {
	_, isUnknown := s.LastCheckpointRevision()
	for _, key := range sortedKeys(s.Once) {
		if step := stepOf(revision, key); isUnknown || step != nil && step.Once {
			keys = append(keys, key)
		}
	}
	// A requested or scheduled run can outlast the move to another revision, after which nothing compares the two.
	for _, run := range s.Runs {
		if revision == nil || run.Purpose != events.Operate || !run.Unfinished() || run.Inputs == nil || run.Inputs.Revision != revision.Hash {
			continue
		}
		for i := range run.Steps {
			key := run.Plan + "/" + run.Steps[i].Name
			if step := stepOf(revision, key); step != nil && step.Once && !run.Steps[i].Done() {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// stepOf finds a step by plan/step. A revision that is not known, and so nil, has none.
func stepOf(revision *workflow.Revision, key string) *workflow.Step {
	if revision == nil {
		return nil
	}
	plan, step, _ := strings.Cut(key, "/")
	return revision.Plan(plan).Step(step)
}

// repetitionOf looks in the next revision for what may be a once step of an earlier one, under a new name or without once.
func (s *State) repetitionOf(begun string, earlier, next *workflow.Revision) (found events.Problem) {
	for _, plan := range next.Plans {
		for _, step := range plan.Steps {
			key := plan.Name + "/" + step.Name
			names, was := append([]string{key}, step.Formerly...), stepOf(earlier, key)
			isSame := slices.Contains(names, begun)
			isDone := slices.ContainsFunc(names, func(name string) bool { return s.Once[name] })
			switch {
			case isSame && step.Once:
				return events.Problem{}
			case s.Deletion != nil && plan.Name != planDelete:
			case isSame && (was == nil || was.Once):
				found = problem(events.ReasonBreaking,
					"revision %s would run the once step %s again, as %s without once; give it once: true", next.Hash, begun, key)
			case step.Once && was == nil && !isDone && found.Reason == "":
				found = problem(events.ReasonBreaking,
					"revision %s lacks the once step %s, which this instance has begun or is about to, and may run it again as %s; "+
						"if it was renamed or moved, give it formerly: [%[2]s]",
					next.Hash, begun, key)
			}
		}
	}
	return found
}
