package helm

import (
	"context"
	"hash/maphash"
	"slices"
	"sync"
	"time"
)

// No chart or namespace may have all the processes, so slow renders leave room for the rest.
const (
	maxProcesses = 6
	maxOfChart   = 5
	// maxOfTenant is for one chart in one namespace. Once sharedProcesses are busy, it is one.
	maxOfTenant     = 2
	sharedProcesses = 4

	// idleTime is how long a process waits for another job. Starting one costs as much as several small renders.
	idleTime = time.Minute
)

// pool shares out the child processes.
type pool struct {
	mutex            sync.Mutex
	running, waiting []*turn
	idle             []*process
	closed           bool
}

// turn is one job's place in the pool.
type turn struct {
	chart     uint64
	namespace string
	granted   chan struct{}
}

var chartSeed = maphash.MakeSeed()

// await blocks until a job may run. Unless it fails, the turn must be ended.
func (p *pool) await(ctx context.Context, archive []byte, namespace string) (*turn, error) {
	t := &turn{chart: maphash.Bytes(chartSeed, archive), namespace: namespace, granted: make(chan struct{})}
	p.mutex.Lock()
	p.waiting = append(p.waiting, t)
	p.grant()
	p.mutex.Unlock()
	select {
	case <-t.granted:
		return t, nil
	case <-ctx.Done():
		p.end(t)
		return nil, ctx.Err()
	}
}

func (p *pool) end(t *turn) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.running, p.waiting = without(p.running, t), without(p.waiting, t)
	p.grant()
}

// grant starts all that may start: first those whose chart and namespace have the least running, and then the oldest.
func (p *pool) grant() {
	for len(p.running) < maxProcesses {
		var next *turn
		least := 0
		for _, t := range p.waiting {
			ofChart, ofTenant := p.runningLike(t)
			allowed := ofChart < maxOfChart && (ofTenant == 0 || (ofTenant < maxOfTenant && len(p.running) < sharedProcesses))
			if allowed && (next == nil || ofChart+ofTenant < least) {
				next, least = t, ofChart+ofTenant
			}
		}
		if next == nil {
			return
		}
		p.running, p.waiting = append(p.running, next), without(p.waiting, next)
		close(next.granted)
	}
}

func (p *pool) runningLike(t *turn) (ofChart, ofTenant int) {
	for _, other := range p.running {
		if other.chart != t.chart {
			continue
		}
		ofChart++
		if other.namespace == t.namespace {
			ofTenant++
		}
	}
	return ofChart, ofTenant
}

// takeIdle gives the process that was last used, so that the others run out of time, or nil.
func (p *pool) takeIdle() *process {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	child := p.idle[len(p.idle)-1]
	p.idle = without(p.idle, child)
	child.expiry.Stop()
	return child
}

func (p *pool) keep(child *process) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.closed {
		child.stop()
		return
	}
	p.idle = append(p.idle, child)
	child.expiry = time.AfterFunc(idleTime, func() { p.expire(child) })
}

func (p *pool) expire(child *process) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if slices.Contains(p.idle, child) {
		p.idle = without(p.idle, child)
		child.stop()
	}
}

func (p *pool) close() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, child := range p.idle {
		child.expiry.Stop()
		child.stop()
	}
	p.idle, p.closed = nil, true
}

func without[T comparable](items []T, item T) []T {
	return slices.DeleteFunc(items, func(other T) bool { return other == item })
}
