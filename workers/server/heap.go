package server

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// paceCollector lets the heap grow by 40% and 32 MiB between collections, in place of doubling.
// A small installation then collects seldom, and a large one holds little garbage.
func paceCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	const share, slack, smallest = 40, 32 << 20, 4 << 20
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(share + int(100*slack/max(live[0].Value.Uint64(), smallest))) // It is at most 800.
	// The next collection finds this garbage, and so calls again.
	runtime.AddCleanup(new([64]byte), func(struct{}) { paceCollector() }, struct{}{})
}
