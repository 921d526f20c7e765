package rollout

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/reckon-dev/reckon/events"
)

// The reasons of a Workflow's RolledOut condition.
const (
	ReasonRolledOut   events.Reason = "RolledOut"
	ReasonProgressing events.Reason = "Progressing"
	ReasonApproval                  = events.ReasonApproval
	ReasonPaused      events.Reason = "Paused"
	ReasonWindow                    = events.ReasonWindow
	ReasonSuspended   events.Reason = "Suspended"
	ReasonHalted      events.Reason = "Halted"
	ReasonRejected                  = events.ReasonRejected
)

// step is what comes next: a decision, or else a wait.
type step struct {
	decision events.Event
	reason   events.Reason
	// wave counts from 1, and is 0 if the wait is not about one.
	wave int
	// until is when the wait ends by itself.
	until time.Time
	// awaited are the instances that the rollout cannot go on without.
	awaited fleet
}

// next looks only at how things stand, so it also deals with instances that appear, or are resumed, after their wave.
func (s *State) next(all fleet) step {
	if failures := s.newFailures(all); len(failures) > 0 {
		return step{decision: events.InstancesFailed{Failures: failures}}
	}
	if s.isHalted() {
		return s.halt(all)
	}
	if !s.Surveyed {
		if decision := s.survey(all); decision != nil {
			return step{decision: decision}
		}
	}
	unseen := all.in(Unseen)
	if s.Listed != s.Revision || len(unseen) > 0 {
		if s.Completed { // the history was lost, and the instances are reporting again
			return step{reason: ReasonRolledOut}
		}
		return step{reason: ReasonProgressing, awaited: unseen}
	}
	if s.Suspended && len(all.in(Waiting)) > 0 {
		return step{reason: ReasonSuspended}
	}
	updating := all.in(Updating)
	if batch := updating.where(func(m *member) bool { return m.admitted && m.counts }); len(batch) > 0 {
		last := slices.MaxFunc(batch, func(a, b *member) int { return a.wave - b.wave })
		return step{reason: ReasonProgressing, wave: last.wave, awaited: batch}
	}
	for wave := 1; wave <= len(s.Policy.Waves); wave++ {
		if next, unfinished := s.nextIn(wave, all); unfinished {
			return next
		}
	}
	if len(updating) > 0 {
		return step{reason: ReasonProgressing}
	}
	return s.completion(all)
}

// newFailures finds the instances that were well, or on their way there, and are not on the new revision.
func (s *State) newFailures(all fleet) []events.InstanceFailure {
	var failures []events.InstanceFailure
	for _, m := range all.where(func(m *member) bool {
		awaitsRetry := s.Retry.Instances.Has(m.ID) && m.Retried != s.Retry.Request
		// Until it has been Ready on this revision, what it recovers from is the last one.
		isHarmed := m.isUnwell() && (m.Done || !m.Recovering)
		return m.admitted && m.counts && isHarmed && m.Revision == s.Revision && (m.phase == Updating || m.phase == Updated) && !awaitsRetry
	}).sortedByName() {
		failures = append(failures, events.InstanceFailure{ID: m.ID, Namespace: m.Namespace, Name: m.Name, State: m.State, Message: m.Message})
	}
	return failures
}

// halt lasts until a person ends it, since an instance that recovers or is deleted does not show that the revision is good.
// With no instance left to protect, it lasts only while those that failed are unwell.
func (s *State) halt(all fleet) step {
	recovered := all.in(Failed).where(func(m *member) bool { return m.Done && m.State == events.InstanceReady }).set()
	if s.Listed == s.Revision && len(all.in(Unseen, Waiting, Deferred)) == 0 && s.failing().Without(recovered) == "" {
		return step{decision: events.RolloutRetried{}}
	}
	return step{reason: ReasonHalted}
}

// survey deals, at the start, with the instances that are in no state to wait for their turn. It gives nil if there is nothing to decide yet.
func (s *State) survey(all fleet) events.Event {
	// One that is suspended cannot go back until it is resumed.
	held := all.in(Updating).where(func(m *member) bool { return m.Suspended && m.admitted && m.counts })
	if len(held) > 0 {
		return events.InstancesExcused{Instances: held.set()}
	}
	needFix := all.where(func(m *member) bool {
		if m.admitted || m.Suspended || m.phase == Unseen || m.phase == Pinned {
			return false
		}
		return m.wasMoved && m.isUnwell() || m.State == events.InstanceStalled && (m.phase == Waiting || m.phase == Deferred)
	})
	switch {
	case s.Suspended && len(all.in(Waiting)) > 0:
		return nil
	case len(needFix) > 0 && !s.Suspended:
		return admit(0, needFix)
	case s.Listed == s.Revision && len(all.in(Unseen)) == 0:
		return events.RolloutSurveyed{}
	}
	return nil
}

func admit(wave int, batch fleet) events.InstancesAdmitted {
	return events.InstancesAdmitted{Wave: wave, Instances: batch.set(), Excused: batch.where(func(m *member) bool { return !m.counts }).set()}
}

// nextIn is for when no batch is under way, and the waves before this one are finished.
func (s *State) nextIn(wave int, all fleet) (next step, unfinished bool) {
	policy, progress, members := s.Policy.Waves[wave-1], s.progressOf(wave), all.ofWave(wave)
	// An approval also guards the later waves, so it does not lapse because its own is empty.
	isNeeded := slices.ContainsFunc(all, func(m *member) bool { return m.phase == Waiting && m.wave >= wave })
	if policy.Approve && isNeeded {
		switch progress.Approval {
		case events.ApprovalGiven:
		case events.ApprovalAsked:
			return step{reason: ReasonApproval, wave: wave}, true
		case events.ApprovalRejected:
			return step{reason: ReasonRejected, wave: wave}, true
		default:
			return step{decision: events.WaveApprovalAsked{Wave: wave, Message: policy.Message}}, true
		}
	}
	if len(members.in(Waiting)) > 0 {
		return s.nextBatch(wave, all), true
	}
	if policy.Pause.Duration == 0 || progress.Passed || s.Back {
		return step{}, false
	}
	if progress.PausedAt.IsZero() {
		wasTried := slices.ContainsFunc(members, func(m *member) bool { return m.admitted && m.counts })
		return step{decision: events.WavePaused{Wave: wave}}, wasTried
	}
	if end := progress.PausedAt.Add(policy.Pause.Duration); s.Time.Before(end) {
		return step{reason: ReasonPaused, wave: wave, until: end}, true
	}
	return step{decision: events.WavePassed{Wave: wave}}, true
}

func (s *State) nextBatch(wave int, all fleet) step {
	if window := s.Policy.Window; window != nil && !s.progressOf(wave).WindowSkipped {
		opens, err := window.Opens(s.Time)
		if err != nil || opens.After(s.Time) {
			return step{reason: ReasonWindow, wave: wave, until: opens}
		}
	}
	members := all.ofWave(wave)
	waiting := members.in(Waiting).inTurn()
	affected := members.where(func(m *member) bool { return m.admitted || m.phase == Waiting || m.phase == Deferred })
	done := members.where((*member).isProof)
	size := s.Policy.Waves[wave-1].BatchSize(len(affected), len(done))
	switch isTried := slices.ContainsFunc(all, (*member).isProof); {
	case isTried && !waiting[0].counts: // only unwell instances are left, which no batch would wait for
		size = len(waiting)
	case !isTried && wave > 1: // its size was chosen on the assumption that an earlier wave had tried the revision
		size = 1
	}
	return step{decision: admit(wave, waiting[:min(size, len(waiting))])}
}

// completion does not make a revision the stable one while it has reached no instance that is well, and could still reach some.
// It leaves pinned instances behind too, so that one which loses its pin still passes the approvals and the window.
func (s *State) completion(all fleet) step {
	byRevision, isOwed := map[string]fleet{}, false
	for _, m := range all.in(Deferred, Pinned) {
		revision := m.Revision
		if m.Latest != s.Revision {
			revision = s.RevisionOf(m.ID)
		}
		if revision != s.Revision {
			byRevision[revision] = append(byRevision[revision], m)
			isOwed = isOwed || m.phase == Deferred
		}
	}
	var behind []events.RevisionInstances
	for _, revision := range slices.Sorted(maps.Keys(byRevision)) {
		behind = append(behind, events.RevisionInstances{Revision: revision, Instances: byRevision[revision].set()})
	}
	isTried := s.Revision == s.Stable || slices.ContainsFunc(all, func(m *member) bool { return m.Done })
	switch {
	case isOwed && !isTried:
		return step{reason: ReasonProgressing}
	case !s.Completed || !reflect.DeepEqual(behind, s.Behind):
		return step{decision: events.RolloutCompleted{Behind: behind}}
	}
	return step{reason: ReasonRolledOut}
}
