package sim

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"runtime/debug"
	"slices"

	"github.com/reckon-dev/reckon/workers/internal/executor"
)

// task is one goroutine of the real program. It runs only while the scheduler waits for it.
type task struct {
	process *process
	fiber   *fiber
	// weight is its chance to go next. A few tasks are slow, so that others overtake them.
	weight int
	// children counts what it waits for.
	children int
	// order is the command that it is carrying out, if any.
	order *executor.Order
	// sawDeleted has the UIDs of the objects that it, or the task that started it, has read and found terminating.
	sawDeleted []string
	// settled means that it is a look which a resync would have skipped.
	settled bool
}

// fiber is a coroutine that runs one task after another, and so grows its stack only once.
type fiber struct {
	resume func() (struct{}, bool)
	stop   func()
	yield  func(struct{}) bool
	job    func()
}

// killed unwinds the tasks of a process that has crashed.
type killed struct{}

// scheduler interleaves tasks. It may be used for one seed after another.
type scheduler struct {
	random  *rand.Rand
	tasks   []*task
	current *task
	spare   []*fiber
	// panicked is told of a panic in the code under test.
	panicked func(message string)

	options []option
	total   int
}

// option is something that could happen next.
type option struct {
	weight int
	task   *task
	do     func()
}

func (s *scheduler) newFiber() *fiber {
	f := &fiber{}
	f.resume, f.stop = iter.Pull(func(yield func(struct{}) bool) {
		for f.yield = yield; ; {
			s.contain(f.job)
			f.job = nil
			if !yield(struct{}{}) {
				return
			}
		}
	})
	return f
}

func (s *scheduler) contain(job func()) {
	defer func() {
		if cause := recover(); cause != nil && cause != (killed{}) {
			s.panicked(fmt.Sprintf("%v\n%s", cause, debug.Stack()))
		}
	}()
	job()
}

// spawn runs a job up to its first call.
func (s *scheduler) spawn(owner *process, job func()) {
	t := &task{process: owner}
	if s.current != nil {
		t.sawDeleted = slices.Clip(s.current.sawDeleted)
	}
	if last := len(s.spare) - 1; last >= 0 {
		t.fiber, s.spare = s.spare[last], s.spare[:last]
	} else {
		t.fiber = s.newFiber()
	}
	t.fiber.job = job
	s.tasks = append(s.tasks, t)
	s.advance(t)
}

const (
	briskWeight = 64
	slowWeight  = 1
	slowOneIn   = 24
)

func (s *scheduler) advance(t *task) {
	outer := s.current
	s.current = t
	t.fiber.resume()
	s.current = outer
	if t.fiber.job == nil {
		s.tasks = slices.DeleteFunc(s.tasks, func(other *task) bool { return other == t })
		s.spare = append(s.spare, t.fiber)
		return
	}
	t.weight = briskWeight
	if s.random.IntN(slowOneIn) == 0 {
		t.weight = slowWeight
	}
}

// yield lets anything else happen before the current task goes on.
func (s *scheduler) yield() {
	t := s.current
	if !t.process.dead {
		t.fiber.yield(struct{}{})
	}
	if t.process.dead {
		panic(killed{})
	}
}

// bury unwinds the tasks of dead processes.
func (s *scheduler) bury() {
	for _, t := range slices.Clone(s.tasks) {
		if t.process.dead {
			s.advance(t)
		}
	}
}

func (s *scheduler) offer(weight int, do func()) {
	s.options, s.total = append(s.options, option{weight: weight, do: do}), s.total+weight
}

// choose does one of the offers or advances one task. It reports false if there is nothing to do.
func (s *scheduler) choose() bool {
	for _, t := range s.tasks {
		if !t.process.paused && t.children == 0 || t.process.dead {
			s.options, s.total = append(s.options, option{weight: t.weight, task: t}), s.total+t.weight
		}
	}
	options, total := s.options, s.total
	s.options, s.total = s.options[:0], 0
	if total == 0 {
		return false
	}
	i := 0
	for pick := s.random.IntN(total); pick >= options[i].weight; i++ {
		pick -= options[i].weight
	}
	if options[i].task != nil {
		s.advance(options[i].task)
	} else {
		options[i].do()
	}
	return true
}

// close ends the fibers, which must all be spare.
func (s *scheduler) close() {
	for _, f := range s.spare {
		f.stop()
	}
	s.spare = nil
}

func pick[T any](random *rand.Rand, items []T) (item T, ok bool) {
	if len(items) == 0 {
		return item, false
	}
	return items[random.IntN(len(items))], true
}

// where gives a copy of the items that match.
func where[T any](items []T, matches func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !matches(item) })
}

// firstOf gives the first item that matches, or nil.
func firstOf[T any](items []*T, matches func(*T) bool) *T {
	if i := slices.IndexFunc(items, matches); i >= 0 {
		return items[i]
	}
	return nil
}
