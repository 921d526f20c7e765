package engine

import "github.com/reckon-dev/reckon/events"

// followRenames copies what steps did under their former names to their names in the newest revision. The former names keep it
// too, for runs of an earlier revision. Finished is the plan/step that has just succeeded, if any.
func (t *Turn) followRenames(finished string) {
	if t.Desired == nil {
		return
	}
	settled := t.Succeeded != nil && t.Succeeded.Revision == t.Desired.Revision && t.lastRun((*Run).Unfinished) == nil
	for _, plan := range t.revision(t.Desired.Revision).Plans {
		for _, step := range plan.Steps {
			for _, former := range step.Formerly {
				if key := plan.Name + "/" + step.Name; former == finished || t.lacksFormer(key, former) {
					t.emit(events.StepRenamed{From: former, To: key})
					t.renderers, t.checkpointDue = nil, true
				}
			}
			if settled {
				t.moveCalls(plan.Name, step)
			}
		}
	}
}

func (s *State) lacksFormer(key, former string) bool {
	done, started := s.Once[key]
	_, inDoubt := s.OnceInDoubt[former]
	return s.Once[former] && !done || inDoubt && !started || s.Outputs[former] != nil && s.Outputs[key] == nil
}

func (f *folder) stepRenamed(e events.StepRenamed) {
	if e.Handler != "" {
		from, to := slotsOf(e)
		for i := range f.Undo {
			if f.Undo[i].Slot == from {
				f.Undo[i].Slot = to
			}
		}
		return
	}
	_, known := f.Once[e.To]
	if job, inDoubt := f.OnceInDoubt[e.From]; inDoubt && !known {
		put(&f.OnceInDoubt, e.To, job)
	}
	if done, started := f.Once[e.From]; started {
		put(&f.Once, e.To, done || f.Once[e.To])
	}
	if output := f.Outputs[e.From]; output != nil {
		put(&f.Outputs, e.To, output)
	}
}
