package workers

import (
	"time"

	"github.com/reckon-dev/reckon/events"
)

// A status field can read, through a use, a status that its own write changes. No record shows that, so the engine cannot slow it.
const (
	promptStatuses     = 20
	statusWindow       = 4 * time.Second
	longestStatusPause = 8 * time.Second
)

// statusStreak counts the writes of a status that followed closely on each other while the history stood still.
type statusStreak struct {
	position int64
	count    int
	// held means that a write waits for its pause to end.
	held bool
}

// pace gives the time before which the status may not be written, or else counts the write and gives the zero time.
func (s *statusStreak) pace(position int64, last, now time.Time) time.Time {
	if s.position != position || !s.held && now.Sub(last) >= statusWindow {
		*s = statusStreak{position: position}
	}
	pause := min(time.Second<<min(max(s.count-promptStatuses, 0), 10), longestStatusPause)
	s.held = s.count >= promptStatuses && now.Before(last.Add(pause))
	if s.held {
		return last.Add(pause)
	}
	s.count++
	return time.Time{}
}

// statusHeld also asks for a look once the pause is over.
func (l *look) statusHeld() bool {
	told := &l.inc.progress
	until := told.attempts.streak.pace(l.inc.state.Position, told.written, l.config.Now())
	l.wake = events.Earliest(l.wake, until)
	return !until.IsZero()
}
