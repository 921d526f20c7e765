package workers

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/projections"
)

const (
	// patience is how long a run waits on something else before that is worth an API write.
	patience = time.Second
	// progressPeriod is the least time between two writes of a run's progress.
	progressPeriod = 500 * time.Millisecond
)

// progress is what has been told of an incarnation's work.
type progress struct {
	// waitingSince is when it first had to wait since it was last at rest.
	waitingSince time.Time
	written      time.Time
	// announced is the last run whose start was told in an Event.
	announced int
	// sent hashes the last status that was written, and stored what the server made of it.
	sent, stored [sha256.Size]byte
	status       storedStatus
	attempts     statusAttempts
}

// report brings the instance up to date with its history, once there is nothing more to do for now.
func (l *look) report(ctx context.Context) error {
	state, revision := l.inc.state, l.revision()
	if state.Ended {
		if err := cmp.Or(l.removeCompanion(ctx), l.removeDependent(ctx)); err != nil {
			return err
		}
	}
	if !l.object.Exists() {
		return nil
	}
	if !state.Ended && revision != nil {
		due := l.progressDue()
		if due {
			l.announceStart(ctx)
		}
		if !revision.Attached && (due || slices.ContainsFunc(slices.Collect(maps.Keys(l.object.Annotations)), isRequest)) {
			if err := l.writeStatus(ctx); err != nil {
				return err
			}
		}
	}
	return l.tidy(ctx)
}

// progressDue holds back the status of a run until it has waited long enough for anyone to wonder.
func (l *look) progressDue() bool {
	state, told, now := l.inc.state, &l.inc.progress, l.config.Now()
	if state.Active() == nil && len(state.Pending) == 0 {
		told.waitingSince = time.Time{}
		return true
	}
	if told.waitingSince.IsZero() {
		told.waitingSince = now
	}
	due := told.waitingSince.Add(patience)
	if next := told.written.Add(progressPeriod); next.After(due) {
		due = next
	}
	if now.Before(due) {
		l.wake = events.Earliest(l.wake, due)
		return false
	}
	return true
}

// storedStatus is what is needed of an instance's status. It is kept, since most looks find the same bytes again.
type storedStatus struct {
	// object is the instance that it was read from, and raw the status in it.
	object     []byte
	raw        json.RawMessage
	conditions []projections.Condition
	checkpoint *events.Checkpoint
	// describes is the state that it is known to be right for, if it depends on nothing else.
	describes *engine.State
}

func (l *look) storedStatus() *storedStatus {
	stored := &l.inc.progress.status
	if bytes.Equal(stored.object, l.object.Raw) {
		return stored
	}
	status := l.object.Member("status")
	if stored.object, stored.describes = l.object.Raw, nil; bytes.Equal(stored.raw, status) {
		return stored
	}
	var parts struct {
		Conditions []projections.Condition `json:"conditions"`
		Checkpoint *events.Checkpoint      `json:"checkpoint"`
	}
	// Anyone may have written anything there, and what does not parse is replaced.
	if kube.Unmarshal(status, &parts) != nil {
		parts.Checkpoint = nil
	}
	stored.raw, stored.conditions, stored.checkpoint = status, parts.Conditions, parts.Checkpoint
	return stored
}

// ownStatus keeps each condition's time for as long as the condition holds.
func (l *look) ownStatus(stored []projections.Condition) map[string]any {
	state := l.inc.state
	status := projections.StatusOf(state)
	status.ObservedGeneration = l.object.Generation
	if status.Checkpoint == nil {
		status.Checkpoint = state.Found
	}
	for i := range status.Conditions {
		condition := &status.Conditions[i]
		condition.ObservedGeneration, condition.LastTransitionTime = l.object.Generation, state.Time.Truncate(time.Second)
		for _, old := range stored {
			if old.Type == condition.Type && old.Status == condition.Status && !old.LastTransitionTime.Before(l.object.CreationTimestamp.Time) && !old.LastTransitionTime.IsZero() {
				condition.LastTransitionTime = old.LastTransitionTime
			}
		}
	}
	fields, _ := decode(encode(status)).(map[string]any)
	return fields
}
