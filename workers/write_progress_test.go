package workers

import (
	"testing"
	"time"
)

func TestAStatusThatKeepsChangingItselfIsSlowedUntilTheHistoryMovesOn(t *testing.T) {
	var streak statusStreak
	start := time.Unix(1000, 0)
	now, last, writes := start, start, 0
	for now.Sub(start) < time.Minute {
		if until := streak.pace(1, last, now); until.IsZero() {
			last, writes = now, writes+1
			now = now.Add(time.Millisecond)
		} else {
			now = until
		}
	}
	if writes != 29 {
		t.Errorf("there were %d writes in a minute, want 20 at once, 3 within 7 seconds and then one in 8", writes)
	}
	if until := streak.pace(2, now, now); !until.IsZero() {
		t.Errorf("the status of a new record waits until %s", until)
	}
}
