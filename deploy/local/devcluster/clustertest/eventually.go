package clustertest

import (
	"testing"
	"time"
)

// Patience is how long a wait lasts before it fails the test. It allows for a
// busy machine, and for the garbage collector's 30 seconds to notice a new kind.
const Patience = 2 * time.Minute

// Eventually calls check until it returns nil. If that takes longer than
// [Patience] the test fails, with what it waited for and the last error.
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("waited %s for %s: %v", Patience, what, err)
		}
		time.Sleep(pause)
	}
}

// Consistently fails the test if check returns an error within period. It is
// for showing that something does not happen.
func Consistently(t testing.TB, what string, period time.Duration, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(period); ; time.Sleep(50 * time.Millisecond) {
		last := time.Now().After(deadline)
		if err := check(); err != nil {
			t.Fatalf("%s did not last: %v", what, err)
		}
		if last {
			return
		}
	}
}
