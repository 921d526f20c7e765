package helm

import (
	"fmt"
	"os"
	"sync"
	"time"
)

// residentAllowance is what a child may hold beyond twice its limit, which counts only its live heap and stacks.
const residentAllowance = 64 << 20

// watchMemory kills a child that is far over its limit. The child's own watchdog cannot
// run while the collector waits for a goroutine that is filling one huge allocation.
func (p *process) watchMemory(limit uint64) (stop func()) {
	done := make(chan struct{})
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for ticks := time.Tick(watchInterval); residentBytes(p.command.Process.Pid) <= 2*limit+residentAllowance; {
			select {
			case <-done:
				return
			case <-ticks:
			}
		}
		p.isTooLarge.Store(true)
		p.kill()
	})
	return func() {
		close(done)
		watcher.Wait()
	}
}

// residentBytes leaves out what is mapped from files. It is 0 on a system other than Linux.
func residentBytes(pid int) uint64 {
	statm, _ := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid)) // The process may have ended.
	var size, resident, shared uint64
	_, err := fmt.Sscan(string(statm), &size, &resident, &shared)
	if err != nil || shared > resident {
		return 0
	}
	return (resident - shared) * uint64(os.Getpagesize())
}
