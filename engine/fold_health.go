package engine

import (
	"cmp"
	"maps"
	"slices"

	"github.com/reckon-dev/reckon/events"
)

// Health is what is known of an instance's health beyond its runs and inventory. It is never changed, only replaced.
type Health struct {
	// Unmet is the first resource that is not as the last successful inputs declare it. It counts only while they are converged on.
	Unmet events.Problem `json:"unmet,omitzero"`
	// Outages holds each object's latest, in the inventory's order.
	Outages []events.Outage `json:"outages,omitempty"`
	// FailingPlans says why each scheduled plan last failed, until it succeeds.
	FailingPlans map[string]string `json:"failingPlans,omitempty"`
	// InvalidWindows says what is wrong with each plan's window, under the newest inputs.
	InvalidWindows map[string]string     `json:"invalidWindows,omitempty"`
	Status         events.StatusProblems `json:"status,omitzero"`
	Notices        Notices               `json:"notices,omitzero"`
}

var goodHealth Health

// Health is never nil.
func (s *State) Health() *Health { return cmp.Or(s.StoredHealth, &goodHealth) }

// editHealth replaces the health with a copy that the caller may change. Its map and list are still shared.
func (f *folder) editHealth() *Health {
	f.StoredHealth = new(*f.Health())
	return f.StoredHealth
}

// foldHealth keeps the [Health] up to date.
func (f *folder) foldHealth(event events.Event) {
	f.foldNotices(event)
	switch e := event.(type) {
	case events.ResourcesJudged:
		f.editHealth().Unmet = e.Problem
	case events.OutageJudged:
		f.putOutage(e.Outage)
	case events.StatusTried:
		f.editHealth().Status = e.StatusProblems
	case events.RunStarted:
		f.Resumed = 0
	case events.RunResumed:
		f.Resumed = e.Run
	case events.RunFailed:
		if run := f.Run(e.Run); run != nil && f.Schedules[run.Plan].Cron != "" && run.Purpose == events.Operate && !e.Reason.ByRequest() {
			put(f.editFailingPlans(), run.Plan, e.Message)
		}
	case events.RunSucceeded:
		if run := f.Run(e.Run); run != nil {
			f.forgetFailure(run.Plan)
		}
	case events.PlanScheduled:
		if e.Cron == "" && e.Error == "" {
			f.forgetFailure(e.Plan)
		}
	}
}

func (f *folder) editFailingPlans() *map[string]string {
	health := f.editHealth()
	health.FailingPlans = maps.Clone(health.FailingPlans)
	return &health.FailingPlans
}

func (f *folder) forgetFailure(plan string) {
	if _, failing := f.Health().FailingPlans[plan]; failing {
		delete(*f.editFailingPlans(), plan)
	}
}

func (f *folder) putOutage(outage events.Outage) {
	health := f.editHealth()
	outages := slices.Clone(health.Outages)
	if i, found := f.findOutage(outage.Object); found {
		outages[i] = outage
	} else {
		outages = slices.DeleteFunc(slices.Insert(outages, i, outage), func(old events.Outage) bool { return !f.stillApplies(old) })
	}
	health.Outages = outages
}
