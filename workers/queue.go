package workers

import (
	"container/heap"
	"time"

	"github.com/reckon-dev/reckon/events"
)

// Task is one piece of work. Equal tasks are never carried out at once.
type Task struct {
	kind taskKind
	// Each kind uses one of these.
	key    events.Key
	object events.Ref
	query  query
	// receiver is the id of one of the receivers of the Workflow in object.
	receiver string
}

type taskKind int

const (
	lookAtName taskKind = iota
	loadWorkflow
	tendRollout
	rereadQuery
	releaseHold
	sendNotices
	resyncNames
)

// IsRollout reports whether the task is a turn of a Workflow's rollout.
func (t Task) IsRollout() bool { return t.kind == tendRollout }

// priority puts a user's change before work that nobody is waiting for.
type priority int

const (
	idle priority = iota
	bulk
	// timed has a lane of its own because every instance may have the same schedule.
	timed
	urgent
)

// firstLanes says which lane is tried first, by turns, so that a stream of urgent work starves no other.
var firstLanes = [...]priority{urgent, urgent, urgent, timed, urgent, urgent, urgent, bulk}

// queue holds the tasks that are due, and those that will be.
type queue struct {
	states map[Task]*taskState
	lanes  [urgent + 1]lane
	timers timerHeap
	// turn is the place in firstLanes.
	turn int
	// timersSet counts them, so that timers for the same time fire in order.
	timersSet uint64
	// bulkPaused keeps bulk tasks from being handed out.
	bulkPaused bool
	// Each running task takes one of the slots, or one of the spare ones once it has yielded.
	slots, spareSlots shares
	tenantOf          func(Task) string
}

type taskState struct {
	task Task
	// wanted is the lane that it is in or, while it runs, will go back to.
	wanted  priority
	running bool
	// taken is when it last began to run, and lane where it came from.
	taken time.Time
	lane  priority
	// tenant is whose slot it takes while it runs.
	tenant     string
	hasYielded bool

	at    time.Time
	order uint64
	// index is its place in the timer heap, or -1.
	index int
}

func (q *queue) state(task Task) *taskState {
	if q.states[task] == nil {
		q.states[task] = &taskState{task: task, index: -1}
	}
	return q.states[task]
}

func (q *queue) push(task Task, level priority) {
	state := q.state(task)
	if level <= state.wanted {
		return
	}
	state.wanted = level
	if !state.running {
		q.lanes[level].push(q.tenantOf(task), state)
	}
}

// pop returns a task that is due and has a slot, which stays taken until finish.
func (q *queue) pop(now time.Time) (Task, bool) {
	for len(q.timers) > 0 && !q.timers[0].at.After(now) {
		state, _ := heap.Pop(&q.timers).(*taskState)
		q.push(state.task, timed)
	}
	for _, level := range [...]priority{firstLanes[q.turn], urgent, timed, bulk} {
		for level != bulk || !q.bulkPaused {
			tenant, state := q.lanes[level].pop(&q.slots)
			if state == nil {
				break
			}
			if state.wanted != level || state.running { // it moved to another lane
				continue
			}
			if known := q.tenantOf(state.task); known != tenant { // its instance was seen after it was queued
				q.lanes[level].push(known, state)
				continue
			}
			state.wanted, state.running, state.taken, state.lane, state.tenant = idle, true, now, level, tenant
			q.slots.take(tenant)
			q.turn = (q.turn + 1) % len(firstLanes)
			return state.task, true
		}
	}
	return Task{}, false
}

// yield moves a running task to a spare slot, if its tenant may have one. It stays there until it finishes.
func (q *queue) yield(task Task) {
	state := q.states[task]
	if state == nil || !state.running || state.hasYielded || !q.spareSlots.allows(state.tenant) {
		return
	}
	q.slots.release(state.tenant)
	q.spareSlots.take(state.tenant)
	state.hasYielded = true
}

// finish ends a task, and sets its one timer, or none if wake is zero.
func (q *queue) finish(task Task, wake time.Time) {
	state := q.state(task)
	if state.hasYielded {
		q.spareSlots.release(state.tenant)
	} else if state.running {
		q.slots.release(state.tenant)
	}
	state.running, state.hasYielded = false, false
	if state.index >= 0 {
		heap.Remove(&q.timers, state.index)
	}
	if !wake.IsZero() {
		q.timersSet++
		state.at, state.order = wake, q.timersSet
		heap.Push(&q.timers, state)
	}
	if state.wanted != idle {
		q.lanes[state.wanted].push(q.tenantOf(task), state)
	} else if wake.IsZero() {
		delete(q.states, task)
	}
}

func (q *queue) nextTimer() time.Time {
	if len(q.timers) == 0 {
		return time.Time{}
	}
	return q.timers[0].at
}

type timerHeap []*taskState

func (h timerHeap) Len() int { return len(h) }

func (h timerHeap) Less(i, j int) bool {
	if h[i].at.Equal(h[j].at) {
		return h[i].order < h[j].order
	}
	return h[i].at.Before(h[j].at)
}

func (h timerHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *timerHeap) Push(value any) {
	state, _ := value.(*taskState)
	state.index = len(*h)
	*h = append(*h, state)
}

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	state := (*h)[last]
	(*h)[last], *h, state.index = nil, (*h)[:last], -1
	return state
}
