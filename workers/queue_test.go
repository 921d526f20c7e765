package workers

import (
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/reckon-dev/reckon/events"
)

func lookTask(key string) Task { return Task{key: events.Key(key)} }

func oneTenantQueue() *queue {
	return &queue{states: map[Task]*taskState{}, tenantOf: func(Task) string { return "" }}
}

func drain(q *queue, now time.Time) (keys []string) {
	for task, ok := q.pop(now); ok; task, ok = q.pop(now) {
		keys = append(keys, string(task.key))
		q.finish(task, time.Time{})
	}
	return keys
}

func TestUrgentWorkGoesFirstAndEachTaskOnce(t *testing.T) {
	q := oneTenantQueue()
	q.push(lookTask("slow"), bulk)
	q.push(lookTask("promoted"), bulk)
	q.push(lookTask("new"), urgent)
	q.push(lookTask("promoted"), urgent)
	q.push(lookTask("new"), bulk)
	if got, want := drain(q, time.Time{}), []string{"new", "promoted", "slow"}; !slices.Equal(got, want) || len(q.states) > 0 {
		t.Errorf("the order was %q with %d tasks remembered, want %q and none", got, len(q.states), want)
	}
}

func TestNoLaneIsStarved(t *testing.T) {
	q, turns := oneTenantQueue(), map[events.Key]int{}
	for range 16 {
		q.push(lookTask("bulk"), bulk)
		q.push(lookTask("timed"), timed)
		q.push(lookTask("urgent"), urgent)
		task, _ := q.pop(time.Time{})
		turns[task.key]++
		q.finish(task, time.Time{})
	}
	if want := map[events.Key]int{"urgent": 12, "timed": 2, "bulk": 2}; !maps.Equal(turns, want) {
		t.Errorf("the turns were %v, want %v", turns, want)
	}
}

func TestAChangeGoesBeforeAScheduleThatEveryoneHas(t *testing.T) {
	q, tick := oneTenantQueue(), time.Unix(1000, 0)
	for i := range 100 {
		q.finish(lookTask(strconv.Itoa(i)), tick)
	}
	q.pop(tick)
	q.push(lookTask("changed"), urgent)
	if task, _ := q.pop(tick); task.key != "changed" {
		t.Errorf("%q came first, want the change", task.key)
	}
}

func TestATaskWokenWhileItRunsComesAgainAfterwards(t *testing.T) {
	q := oneTenantQueue()
	q.push(lookTask("a"), urgent)
	task, _ := q.pop(time.Time{})
	q.push(task, urgent)
	if _, ok := q.pop(time.Time{}); ok {
		t.Fatal("a task was handed out while it was running")
	}
	q.finish(task, time.Time{})
	if got := drain(q, time.Time{}); len(got) != 1 {
		t.Errorf("it came again %d times, want once", len(got))
	}
}

func TestATaskHasOneTimer(t *testing.T) {
	q, start := oneTenantQueue(), time.Unix(1000, 0)
	q.finish(lookTask("moved"), start.Add(time.Second))
	q.finish(lookTask("other"), start.Add(2*time.Second))
	q.finish(lookTask("moved"), start.Add(3*time.Second))
	if got := drain(q, start.Add(time.Second)); got != nil || !q.nextTimer().Equal(start.Add(2*time.Second)) {
		t.Errorf("%q came at its old time, and the next timer is %v", got, q.nextTimer())
	}
	if got, want := drain(q, start.Add(time.Hour)), []string{"other", "moved"}; !slices.Equal(got, want) {
		t.Errorf("the order was %q, want %q", got, want)
	}
}
