package workers

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/reckon-dev/reckon/events"
)

// sharedQueue takes the tenant of a task from the start of its key.
func sharedQueue(most int) *queue {
	return &queue{states: map[Task]*taskState{}, slots: shares{most: most}, tenantOf: func(task Task) string {
		tenant, _, _ := strings.Cut(string(task.key), "/")
		return tenant
	}}
}

// startAll queues 200 tasks for a tenant, and takes all that may start.
func startAll(q *queue, tenant string) (started []Task) {
	for i := range 200 {
		q.push(lookTask(fmt.Sprint(tenant, "/", i)), urgent)
	}
	for task, ok := q.pop(time.Time{}); ok; task, ok = q.pop(time.Time{}) {
		started = append(started, task)
	}
	return started
}

func TestATenantThatHangsLeavesSlotsForTheOthers(t *testing.T) {
	q := sharedQueue(32)
	for i, want := range []int{32, 16, 8, 4} {
		if got := len(startAll(q, fmt.Sprint("tenant", i))); got != want {
			t.Errorf("tenant %d started %d tasks, want %d", i, got, want)
		}
	}
}

func TestTasksThatYieldFreeTheirSlotsWhileThereAreSpareOnes(t *testing.T) {
	q := sharedQueue(2)
	q.spareSlots.most = 3
	running := startAll(q, "hung")
	for i := 0; i < len(running); i++ {
		q.yield(running[i])
		q.yield(running[i])
		if next, ok := q.pop(time.Time{}); ok {
			running = append(running, next)
		}
	}
	if len(running) != 5 {
		t.Errorf("%d tasks run, want 2 in slots and 3 in spare ones", len(running))
	}
	for _, task := range running {
		q.finish(task, time.Time{})
	}
	if q.slots.total != 0 || q.spareSlots.total != 0 {
		t.Errorf("%d slots and %d spare ones are still taken", q.slots.total, q.spareSlots.total)
	}
}

func TestATenantAloneKeepsAllItsSlotsBusy(t *testing.T) {
	q := sharedQueue(32)
	running := startAll(q, "busy")
	for i := 32; i < 200; i++ {
		q.finish(running[0], time.Time{})
		next, ok := q.pop(time.Time{})
		if want := lookTask(fmt.Sprint("busy/", i)); !ok || next != want {
			t.Fatalf("got %v, want %v", next, want)
		}
		running = append(running[1:], next)
	}
}

func TestATaskCountsForTheTenantThatItHasWhenItStarts(t *testing.T) {
	q := sharedQueue(1)
	startAll(q, "full")
	tenant := ""
	q.tenantOf = func(Task) string { return tenant }
	q.push(lookTask("late"), urgent)
	tenant = "full"
	if task, ok := q.pop(time.Time{}); ok {
		t.Errorf("%v started beyond its tenant's share", task)
	}
}

func TestATenantsCommandsInFlightAreBounded(t *testing.T) {
	w := New(Config{})
	release := make(chan struct{})
	var looks sync.WaitGroup
	// start returns once as many commands as expected hang.
	start := func(tenant string, expected int) {
		started := make(chan struct{}, 100)
		looks.Go(func() {
			w.inParallel(&w.requests, tenant, 100, func(int) {
				started <- struct{}{}
				<-release
			})
		})
		for range expected {
			<-started
		}
	}
	start("hung", commandsAtOnce)
	start("hung", commandsAtOnce)
	start("hung", 3)
	start("hung", 1)
	start("other", commandsAtOnce)
	w.locked(func() {
		if taken := w.requests.taken; taken["hung"] != borrowedCommands || taken["other"] != commandsAtOnce-1 {
			t.Errorf("the tenants have borrowed %v", taken)
		}
	})
	close(release)
	looks.Wait()
	if w.requests.total != 0 {
		t.Errorf("%d are still borrowed", w.requests.total)
	}
}

func TestAPackedInstanceThatHasGoneStillCountsForItsNamespace(t *testing.T) {
	w, instance := New(Config{}), events.Instance{Ref: events.Ref{Target: events.Local, Kind: "Widget", Namespace: "shop", Name: "web"}, UID: "uid"}
	inc := w.track(instance.History())
	inc.state.Instance, inc.state.Position = instance, 1
	w.pack(inc.id.Key, []*incarnation{inc})
	if got := w.tenantOfTask(Task{kind: lookAtName, key: inc.id.Key}); inc.packed == nil || got != "shop" {
		t.Errorf("packed is %t and the tenant %q, want true and shop", inc.packed != nil, got)
	}
}
