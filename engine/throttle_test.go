package engine_test

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
)

// feed gives the ConfigMap "source" a new value, so many times.
func (s *stage) feed(times string) {
	count, err := strconv.Atoi(times)
	s.must(err)
	for range count {
		entry := s.entry("source")
		values := s.encode(map[string]any{"data": map[string]string{"count": fmt.Sprint(s.state.Position)}})
		s.play(events.ObjectSeen{Object: entry.Object, LiveState: events.LiveState{Stamp: entry.Stamp, Verdict: events.Verdict{Ready: true}, Values: values}})
	}
}

func newCounter(t *testing.T) (s *stage, set func(spec, used int)) {
	s = newStage(t)
	s.do(`workflow
  uses: [{id: last, ref: {apiVersion: v1, kind: ConfigMap, name: counter}}]
  resources: [{id: counter, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: counter}, data: {count: "${self.spec.size}-${last.data.count}"}}}]`)
	return s, func(spec, used int) {
		s.play(events.InputsChanged{Inputs: events.Inputs{
			Revision: s.latest, Self: fmt.Appendf(nil, `{"spec":{"size":%d}}`, spec),
			Uses: map[string]json.RawMessage{"last": fmt.Appendf(nil, `{"data":{"count":"%d"}}`, used)},
		}.Hashed()})
	}
}

func TestRunsThatChangeTheirOwnInputsAreSlowedAndThenStall(t *testing.T) {
	s, set := newCounter(t)
	start := s.now
	for used := 0; used < 100 && projections.StandingOf(s.state).State != projections.Stalled; used++ {
		set(0, used)
		if s.state.Active() != nil {
			s.advance(s.wake.Sub(s.now).String())
		}
	}
	standing := projections.StandingOf(s.state)
	if standing.Reason != events.ReasonNoProgress || s.state.LastCommand != 24 || s.now.Sub(start) != 15*time.Second {
		t.Fatalf("after %d writes in %s it is %+v", s.state.LastCommand, s.now.Sub(start), standing)
	}
	set(1, 24)
	if standing := projections.StandingOf(s.state); standing.State != projections.Ready {
		t.Errorf("after an edit it is %+v", standing)
	}
	s.checkHistory()
}

// newSlowCounter's runs go on for 30 s after their write.
func newSlowCounter(t *testing.T) (s *stage, set func(spec, used int)) {
	s, set = newCounter(t)
	s.do(`workflow
  uses: [{id: last, ref: {apiVersion: v1, kind: ConfigMap, name: counter}}]
  resources: [{id: counter, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: counter}, data: {count: "${last.data.count}"}}}]
  plans: [{name: deploy, steps: [{name: write, apply: [counter]}, {name: settle, sleep: 30s}]}]`)
	return s, set
}

func TestASlowLoopStalls(t *testing.T) {
	for _, round := range []string{"10s", "31s"} {
		s, set := newSlowCounter(t)
		for used := 0; used < 100 && projections.StandingOf(s.state).State != projections.Stalled; used++ {
			set(0, used)
			if run := s.state.Active(); run != nil && !run.HasIssued {
				s.advance(s.wake.Sub(s.now).String())
			}
			s.advance(round)
		}
		if standing := projections.StandingOf(s.state); standing.Reason != events.ReasonNoProgress || s.state.LastCommand != 24 {
			t.Errorf("with rounds of %s, after %d writes it is %+v", round, s.state.LastCommand, standing)
		}
		s.checkHistory()
	}
}

func TestChangesFromOutsideNeverStallASlowRun(t *testing.T) {
	for _, period := range []string{"3s", "5s", "10s", "31s", "1m"} {
		s, set := newSlowCounter(t)
		for used := range 60 {
			set(0, used)
			s.advance(period)
			if standing := projections.StandingOf(s.state); standing.State == projections.Stalled {
				t.Fatalf("after %d changes, one every %s, it is %+v", used, period, standing)
			}
		}
	}
}

func TestChangesFromOutsideNeverStall(t *testing.T) {
	for _, period := range []time.Duration{300 * time.Millisecond, 3 * time.Second, 4 * time.Second} {
		for _, changes := range []int{25, 26, 50} {
			runs, set := newCounter(t)
			repairs := newStage(t)
			repairs.do(`workflow
  resources:
    - {id: source, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: source}, data: {count: "0"}}}
    - {id: copy, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: copy}, data: {count: "${source.data.count}"}}}`)
			repairs.do("spec {}")
			for used := range changes {
				set(0, used)
				repairs.feed("1")
				runs.advance(period.String())
				repairs.advance(period.String())
			}
			for _, s := range []*stage{runs, repairs} {
				s.advance("8s")
				if standing := projections.StandingOf(s.state); standing.State != projections.Ready || !s.wake.IsZero() {
					t.Fatalf("after %d changes, one every %s, it is %+v", changes, period, standing)
				}
			}
		}
	}
}

func TestEditsAreNeverSlowed(t *testing.T) {
	s, set := newCounter(t)
	for spec := range 50 {
		set(spec, spec)
	}
	if s.state.LastCommand != 50 {
		t.Errorf("50 edits made %d writes", s.state.LastCommand)
	}
}

func TestARepairThatKeepsRenamingAnObjectStalls(t *testing.T) {
	s := newStage(t)
	s.do(`workflow
  resources:
    - {id: source, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: source}, data: {count: "0"}}}
    - {id: copy, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "copy-${source.data.count}"}}}`)
	s.do("spec {}")
	for range 30 {
		s.feed("1")
		if !s.wake.IsZero() {
			s.advance(s.wake.Sub(s.now).String())
		}
	}
	if standing := projections.StandingOf(s.state); standing.State != projections.Stalled || standing.Reason != events.ReasonNoProgress || s.state.LastCommand != 2+2*24 {
		t.Errorf("after %d writes it is %+v", s.state.LastCommand, standing)
	}
	s.checkHistory()
}

func TestALiveValueThatMakesTwoResourcesOneObjectStalls(t *testing.T) {
	s := newStage(t)
	s.do(`workflow
  resources:
    - {id: source, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: source}, data: {name: copy}}}
    - {id: copy, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${source.data.name}"}}}`)
	s.do("spec {}")
	s.do("see source {verdict: {ready: true}, values: {data: {name: source}}}")
	standing := projections.StandingOf(s.state)
	if standing.State != projections.Stalled || !strings.Contains(standing.Message, "resources[copy] and resources[source]") || s.state.LastCommand != 2 {
		t.Errorf("after %d writes it is %+v", s.state.LastCommand, standing)
	}
}
