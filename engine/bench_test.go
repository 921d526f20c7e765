package engine_test

import (
	"runtime"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

const trio = `workflow
  resources:
    - id: first
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${self.metadata.name}-0"}, data: {value: "${self.spec.value}"}}
    - id: second
      after: [first]
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${self.metadata.name}-1"}, data: {value: "${self.spec.value}"}}
    - id: third
      after: [second]
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${self.metadata.name}-2"}, data: {value: "${self.spec.value}"}}`

// deployedTrio is an instance whose three ConfigMaps were made one after the other.
func deployedTrio(t testing.TB) *stage {
	s := newStage(t)
	s.likeAWorker = true
	s.do(trio)
	s.do("spec {value: one}")
	return s
}

// trioLife is the whole history of such an instance, which each benchmark takes as one operation.
func trioLife(t testing.TB) *stage {
	s := deployedTrio(t)
	if s.do("delete {}"); !s.state.Ended {
		t.Fatal("the instance was not torn down")
	}
	return s
}

func (s *stage) stored() (records [][]byte, size int) {
	for _, record := range s.records {
		data, err := events.Encode(record)
		s.must(err)
		records, size = append(records, data), size+len(data)
	}
	return records, size
}

func (s *stage) load(records [][]byte) *engine.State {
	state := &engine.State{}
	for _, data := range records {
		record, err := events.Decode(data)
		if err == nil {
			err = engine.Fold(state, record)
		}
		if err != nil {
			s.t.Fatal(err)
		}
	}
	return state
}

func BenchmarkDecide(b *testing.B) {
	s := trioLife(b)
	b.ReportAllocs()
	for b.Loop() {
		state, cache := &engine.State{}, &engine.Cache{}
		for _, record := range s.records {
			turn := engine.Begin(state, record.ID, record.Time, "")
			turn.Use(cache)
			for _, fact := range record.Facts {
				turn.Learn(fact)
			}
			outcome, err := turn.Decide(s.revision)
			if err != nil || len(outcome.Record.Decisions) != len(record.Decisions) {
				b.Fatalf("record %d was decided otherwise: %v", record.Position, err)
			}
			state = outcome.State
		}
	}
	b.ReportMetric(float64(len(s.records)), "records")
}

// BenchmarkDecideAtRest is a look at a settled instance that finds nothing to do.
func BenchmarkDecideAtRest(b *testing.B) {
	s := deployedTrio(b)
	b.ReportAllocs()
	for b.Loop() {
		if outcome, err := engine.Begin(s.state, "id", s.now, "").Decide(s.revision); err != nil || outcome.Record != nil {
			b.Fatal(outcome.Record, err)
		}
	}
}

func BenchmarkFold(b *testing.B) {
	s := trioLife(b)
	b.ReportAllocs()
	for b.Loop() {
		state := &engine.State{}
		for _, record := range s.records {
			if err := engine.Fold(state, record); err != nil {
				b.Fatal(err)
			}
		}
	}
}

// BenchmarkRender takes the three templates to their manifests, hashes and places.
func BenchmarkRender(b *testing.B) {
	s := deployedTrio(b)
	b.ReportAllocs()
	for b.Loop() {
		if forecast := engine.Preview(&engine.State{Instance: instance}, s.revision(s.latest), s.state.Desired, s.revision); len(forecast.Effects) != 3 {
			b.Fatal(forecast)
		}
	}
}

func BenchmarkEncode(b *testing.B) {
	s, size := trioLife(b), 0
	b.ReportAllocs()
	for b.Loop() {
		_, size = s.stored()
	}
	b.ReportMetric(float64(size), "history-B")
}

func BenchmarkDecodeAndFold(b *testing.B) {
	s := trioLife(b)
	records, _ := s.stored()
	b.ReportAllocs()
	for b.Loop() {
		s.load(records)
	}
}

func heapInUse() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestASettledStateIsSmall(t *testing.T) {
	if build, ok := debug.ReadBuildInfo(); ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector pads small allocations")
	}
	s := deployedTrio(t)
	records, _ := s.stored()
	states := make([]*engine.State, 500)
	before := heapInUse()
	for i := range states {
		states[i] = s.load(records)
	}
	each := (heapInUse() - before) / int64(len(states))
	runtime.KeepAlive(states)
	runtime.KeepAlive(records)
	if t.Logf("a state with three children holds %d bytes", each); each > 7900 {
		t.Error("want at most 7,900")
	}
}
