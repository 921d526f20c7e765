package workers

import (
	"cmp"
	"context"
	"crypto/sha256"
	"time"
)

const (
	// quietPeriod is how long a run waits on something else before that is worth an API write.
	quietPeriod = time.Second
	// progressPeriod is the least time between two writes of a run's progress.
	progressPeriod = 500 * time.Millisecond
)

// progress is what a worker has reported of an incarnation's work, in its status and in Events.
type progress struct {
	// waitingSince is when it first had to wait since it was last at rest.
	waitingSince time.Time
	written      time.Time
	// announced is the last run whose start was reported in an Event.
	announced int
	// sent hashes the last status that was written, and stored what the server made of it.
	sent, stored [sha256.Size]byte
	status       storedStatus
	attempts     statusAttempts
}

func (l *look) reportProgress(ctx context.Context) error {
	revision := l.revision()
	if l.inc.state.Ended || revision == nil {
		return nil
	}
	due := l.progressDue()
	if due {
		l.emitRunStarted(ctx)
	}
	if !revision.Attached && (due || l.hasRequests()) {
		return l.writeStatus(ctx)
	}
	return nil
}

// progressDue delays the status of a run until it has waited for quietPeriod, so that a quick run costs one write.
func (l *look) progressDue() bool {
	state, progress, now := l.inc.state, &l.inc.progress, l.now()
	if state.Active() == nil && len(state.Pending) == 0 {
		progress.waitingSince = time.Time{}
		return true
	}
	progress.waitingSince = cmp.Or(progress.waitingSince, now)
	due := progress.waitingSince.Add(quietPeriod)
	if next := progress.written.Add(progressPeriod); next.After(due) {
		due = next
	}
	if now.Before(due) {
		l.wakeAt(due)
		return false
	}
	return true
}

// A status field can read, through a use, a status that its own write changes. No record shows such a loop, so the worker slows it, not the engine.
const (
	unpacedStatusWrites = 20
	statusWindow        = 4 * time.Second
	longestStatusPause  = 8 * time.Second
)

// statusStreak counts the status writes that came in quick succession with no new record between them.
type statusStreak struct {
	position int64
	count    int
	// paused means that a write waits for its pause to end.
	paused bool
}

// pace gives the time until which a write must wait. If it need not wait, pace counts it and gives the zero time.
func (s *statusStreak) pace(position int64, last, now time.Time) time.Time {
	if s.position != position || !s.paused && now.Sub(last) >= statusWindow {
		*s = statusStreak{position: position}
	}
	pause := min(time.Second<<min(max(s.count-unpacedStatusWrites, 0), 10), longestStatusPause)
	s.paused = s.count >= unpacedStatusWrites && now.Before(last.Add(pause))
	if s.paused {
		return last.Add(pause)
	}
	s.count++
	return time.Time{}
}
