// Package leaktest fails a test binary that leaves goroutines running.
package leaktest

import (
	"fmt"
	"os"
	"testing"
	"time"

	"go.uber.org/goleak"
)

// patience is how long goroutines that have been told to stop may take over it, on a busy machine.
const patience = 30 * time.Second

// Main is the body of a TestMain. After the tests it calls each of stop, to end what they share,
// and then exits with an error unless every goroutine that they started ends too.
func Main(m *testing.M, stop ...func()) {
	code := m.Run()
	for _, end := range stop {
		end()
	}
	if code != 0 {
		os.Exit(code)
	}
	leaks := goleak.Find()
	for deadline := time.Now().Add(patience); leaks != nil && time.Now().Before(deadline); {
		leaks = goleak.Find() // It waits a little by itself.
	}
	if leaks != nil {
		fmt.Fprintln(os.Stderr, leaks)
		os.Exit(1)
	}
}
