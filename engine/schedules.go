package engine

import (
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

// tickSchedules keeps a timer for each scheduled plan of the last successful
// inputs. However many ticks were missed, one run is queued.
func (t *Turn) tickSchedules() {
	if t.Succeeded == nil || t.Deletion != nil || t.Suspended {
		return
	}
	revision := t.revision(t.Succeeded.Revision)
	for _, name := range sortedKeys(t.Schedules) {
		if plan := revision.Plan(name); plan == nil || plan.Schedule == nil {
			t.emit(events.PlanScheduled{Plan: name})
		}
	}
	for _, plan := range revision.Plans {
		if plan.Schedule != nil {
			t.tick(plan)
		}
	}
}

func (t *Turn) tick(plan *workflow.Plan) {
	set, wanted := t.Schedules[plan.Name], events.Schedule{}
	var err error
	wanted.Cron, err = plan.Schedule.Text(t.rendererFor(t.Succeeded, nil).scope(events.Local))
	if wanted.Cron != "" {
		wanted.TimeZone = plan.TimeZone
	}
	// One that was refused is parsed again, since a later release may understand it.
	if err == nil && wanted.Cron != "" && wanted.Cron == set.Cron && wanted.TimeZone == set.TimeZone && set.Error == "" {
		due := t.awaitDeadline(set.Next)
		if !due {
			return
		}
		if !t.alreadyAsked(plan.Name) {
			t.emit(events.PlanQueued{Queued: events.Queued{Plan: plan.Name, Purpose: events.Operate, Cause: "its schedule"}})
		}
	}
	if err == nil && wanted.Cron != "" {
		wanted.Next, err = workflow.NextTick(wanted.Cron, wanted.TimeZone, t.Time)
		wanted.Next = wanted.Next.UTC()
	}
	if err != nil {
		wanted.Error = problem(events.ReasonExpression, "%v", err).Message
	} else if wanted.Cron != "" {
		t.wakeAt(wanted.Next)
	}
	if wanted.Cron != set.Cron || wanted.TimeZone != set.TimeZone || wanted.Error != set.Error || !wanted.Next.Equal(set.Next) {
		t.emit(events.PlanScheduled{Plan: plan.Name, Schedule: wanted})
	}
}

func (t *Turn) alreadyAsked(plan string) bool {
	return slices.ContainsFunc(t.Queue, func(queued events.Queued) bool { return queued.Plan == plan }) ||
		t.lastRun(func(run *Run) bool { return run.Plan == plan && run.Unfinished() }) != nil
}
