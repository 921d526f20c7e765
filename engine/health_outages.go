package engine

import (
	"slices"
	"time"

	"github.com/reckon-dev/reckon/events"
)

// A container that crashes in a loop is ready for a moment after each restart. So an object that has lost its readiness
// must stay ready for twice as long as it last did, within these bounds, before it counts as well.
const (
	shortestMinReady = 20 * time.Second
	longestMinReady  = 2 * time.Minute
)

// judgeOutages records when objects lose and regain their readiness, so that the status
// does not flap with a crash loop. Steps go by readiness alone.
func (t *Turn) judgeOutages() {
	if t.Deletion != nil {
		return
	}
	for before, after := range t.Objects.Since(t.before.Objects) {
		switch {
		case before == nil || after == nil || after.Resource == "" || before.Health.Ready == after.Health.Ready:
		case after.Health.Ready:
			t.recordReadyAgain(after, before.Health.Message)
		case t.Outage(after) != nil || failedByItself(before, after) && !t.Restarting(after):
			t.startOutage(after)
		}
	}
	for _, outage := range t.Health().Outages {
		if outage.Over || outage.ReadySince.IsZero() || !t.stillApplies(outage) {
			continue
		}
		outage.Over = t.awaitDeadline(outage.ReadySince.Add(time.Duration(outage.Seconds) * time.Second))
		if outage.Over {
			t.emit(events.OutageJudged{Outage: outage})
		}
	}
}

// failedByItself reports whether an object lost its readiness although nobody changed or
// deleted it, and its controller is not carrying out a change.
func failedByItself(before, after *Entry) bool {
	if before.Live == nil || after.Live == nil || before.Stamp != after.Stamp || isJob(after.Object) {
		return false
	}
	return !after.Live.Terminating && !after.Live.Verdict.Outdated && !after.Live.Verdict.Reconciling
}

func (t *Turn) startOutage(entry *Entry) {
	outage := events.Outage{Object: entry.Object, Stamp: entry.Stamp, Began: t.Time}
	var minReady time.Duration
	if runsContainers(entry.Object) {
		minReady = shortestMinReady
	}
	if last := t.lastOutage(entry); last != nil {
		if lasted := t.Time.Sub(last.ReadySince); lasted < longestMinReady {
			minReady = min(max(2*lasted, shortestMinReady), longestMinReady)
		}
		if !last.Over {
			outage.Began, minReady = last.Began, max(minReady, time.Duration(last.Seconds)*time.Second)
		}
	}
	outage.Seconds = int(minReady / time.Second)
	t.emit(events.OutageJudged{Outage: outage})
}

func (t *Turn) recordReadyAgain(entry *Entry, cause string) {
	if open := t.Outage(entry); open != nil {
		outage := *open
		outage.ReadySince, outage.Message, outage.Over = t.Time, cause, outage.Seconds == 0
		t.emit(events.OutageJudged{Outage: outage})
	}
}

// runsContainers marks the kinds that are known to crash in loops. Any other is believed the first time that it is ready again.
func runsContainers(ref events.Ref) bool {
	return ref.Group == "apps" || ref.Group == "" && (ref.Kind == "Pod" || ref.Kind == "ReplicationController")
}

// Outage returns an object's outage unless that is over, or nil.
func (s *State) Outage(entry *Entry) *events.Outage {
	if outage := s.lastOutage(entry); outage != nil && !outage.Over {
		return outage
	}
	return nil
}

func (s *State) lastOutage(entry *Entry) *events.Outage {
	if i, found := s.findOutage(entry.Object); found && s.Health().Outages[i].Stamp == entry.Stamp {
		return &s.Health().Outages[i]
	}
	return nil
}

func (s *State) findOutage(ref events.Ref) (int, bool) {
	return slices.BinarySearchFunc(s.Health().Outages, ref, func(outage events.Outage, ref events.Ref) int { return outage.Object.Compare(ref) })
}

// stillApplies is false once an outage's object has been applied again or has left the inventory.
func (s *State) stillApplies(outage events.Outage) bool {
	entry := s.Objects.Get(outage.Object)
	return entry != nil && entry.Stamp == outage.Stamp
}
