package fleet_test

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
)

const itemsWorkflow = `
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: app}
spec:
  defines: {group: example.com, version: v1, kind: App, spec: {values: "[]string"}}
  resources:
    - id: config
      forEach: ${self.spec.values}
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "app-${string(index)}"}, data: {value: "${item}"}}
`

// meter adds up the processor time and the allocations of what it is given.
type meter struct {
	used      time.Duration
	allocated uint64
}

func (m *meter) add(do func()) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	start := processorTime()
	do()
	m.used += processorTime() - start
	runtime.ReadMemStats(&after)
	m.allocated += after.TotalAlloc - before.TotalAlloc
}

func (m *meter) report(b *testing.B, name string, units int) {
	b.ReportMetric(float64(m.used.Microseconds())/float64(b.N*units), "cpu-µs/"+name)
	b.ReportMetric(float64(m.allocated)/1000/float64(b.N*units), "alloc-kB/"+name)
}

// steadyCollector makes garbage cost the same at every size. Otherwise a small heap is collected far more often than a large one.
func steadyCollector(b *testing.B) {
	ballast := make([]byte, 64<<20)
	b.Cleanup(func() { runtime.KeepAlive(ballast) })
}

// setItems gives the instance so many ConfigMaps, and the first of them a value.
func (f *simulatedFleet) setItems(count int, first string) {
	values := make([]string, count)
	values[0] = first
	if status, _ := f.apply(map[string]any{"values": values}); status.Summary.Percent != 100 || status.Summary.Resources.Done != count {
		f.t.Fatalf("the status is %+v, want %d objects ready", status, count)
	}
}

func (f *simulatedFleet) stored() (records [][]byte) {
	must(f.log.Scan(f.t.Context(), store.Filter{}, func(stored events.Stored) error {
		records = append(records, must(events.Encode(stored.Record)))
		return nil
	}))
	return records
}

func load(records [][]byte) *engine.State {
	state := &engine.State{}
	for _, data := range records {
		must(0, engine.Fold(state, must(events.Decode(data))))
	}
	return state
}

// stateSize is the heap that a history's state holds.
func stateSize(records [][]byte) float64 {
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	var states [10]*engine.State
	before := heap()
	for i := range states {
		states[i] = load(records)
	}
	defer runtime.KeepAlive(&states)
	defer runtime.KeepAlive(records)
	return (heap() - before) / float64(len(states))
}

// BenchmarkItems makes one instance's ConfigMaps, changes one of them, and deletes them. Each figure is for one item.
func BenchmarkItems(b *testing.B) {
	steadyCollector(b)
	for _, items := range []int{100, 1000} {
		b.Run(fmt.Sprint(items), func(b *testing.B) {
			var create, update, remove meter
			var records [][]byte
			for range b.N {
				f := simulateWorkflow(b, itemsWorkflow, 0)
				create.add(func() { f.setItems(items, "one") })
				update.add(func() { f.setItems(items, "two") })
				records = f.stored()
				remove.add(f.tearDown)
			}
			create.report(b, "create", items)
			update.report(b, "update", items)
			remove.report(b, "delete", items)
			b.ReportMetric(stateSize(records)/float64(items), "state-B/item")
		})
	}
}

// BenchmarkRuns takes an instance of three ConfigMaps through so many runs, and then reads
// and folds its whole history. Each figure but the state's is for one run.
func BenchmarkRuns(b *testing.B) {
	steadyCollector(b)
	for _, runs := range []int{10, 100} {
		b.Run(fmt.Sprint(runs), func(b *testing.B) {
			var run, read meter
			var records [][]byte
			for range b.N {
				f := simulateWorkflow(b, itemsWorkflow, 0)
				f.setItems(3, "")
				run.add(func() {
					for i := range runs {
						f.setItems(3, fmt.Sprint(i))
					}
				})
				records = f.stored()
				read.add(func() {
					if state := load(records); state.LastRun != runs+1 {
						b.Fatalf("the history has %d runs, want %d", state.LastRun, runs+1)
					}
				})
			}
			run.report(b, "run", runs)
			read.report(b, "load", runs+1)
			b.ReportMetric(stateSize(records), "state-B")
		})
	}
}
