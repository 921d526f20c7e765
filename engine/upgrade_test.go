package engine_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections/history"
)

// upgraded gives a stage that goes on from the last record of a sample of format 1.
func upgraded(t *testing.T, path string) *stage {
	s := newStage(t)
	data, err := os.ReadFile(path)
	s.must(err)
	file, err := history.Read(path, bytes.NewReader(data))
	s.must(err)
	for hash, stored := range file.Revisions {
		s.revisions[hash], err = workflow.Load(stored)
		s.must(err)
		if now := s.revisions[hash].Hash; now != hash {
			t.Errorf("revision %s is now %s", hash, now)
		}
	}
	s.records, s.state = file.Histories[0].Records, file.Histories[0].State
	s.now, s.ids = s.state.Time, len(s.records)+1000
	return s
}

func TestAnUpgradeStartsNoRunAndWritesToNoWorkload(t *testing.T) {
	paths, _ := filepath.Glob("testdata/format-1/*.jsonl")
	workloads := 0
	for _, path := range paths {
		s := upgraded(t, path)
		if s.state.Ended || len(s.state.Pending) > 0 {
			continue
		}
		var facts []events.Event
		for entry := range s.state.Objects.All() {
			if entry.Object.Kind == "Deployment" && entry.Live != nil && !entry.Live.Drifted {
				sight := *entry.Live
				sight.Drifted, sight.OnlyAdded = true, true
				facts = append(facts, events.ObjectSeen{Object: entry.Object, LiveState: sight})
			}
		}
		workloads += len(facts)
		s.play(facts...)
		for _, line := range s.lines {
			if strings.HasPrefix(line, "RunStarted") || strings.HasPrefix(line, "CommandIssued") && !strings.Contains(line, "apply Secret/") {
				t.Errorf("%s: %s", path, line)
			}
		}
	}
	if workloads == 0 {
		t.Error("no sample has a Deployment at rest")
	}
}

func TestAnAdditionThatFormat1CouldNotSeeIsReportedUntilTheNextApply(t *testing.T) {
	const added = "{drifted: true, onlyAdded: true, rival: kubectl, field: spec.selector, verdict: {ready: true}}"
	for _, fromSnapshot := range []bool{false, true} {
		s := upgraded(t, "testdata/format-1/upgrade.jsonl")
		if fromSnapshot {
			snapshot, err := engine.Snapshot(s.state, "snapshot")
			s.must(err)
			snapshot.Format, snapshot.Snapshot = 1, bytes.ReplaceAll(snapshot.Snapshot, []byte(`"format1":true,`), nil)
			s.must(engine.Fold(s.state, snapshot))
		}
		expect := func(sight, decision string) {
			t.Helper()
			lines := s.do("see server " + sight)
			if len(lines) == 0 || !strings.HasPrefix(lines[0], decision) {
				t.Errorf("from a snapshot %v, %s gives %q, want %s", fromSnapshot, sight, lines, decision)
			}
			if decision != "CommandIssued" && slices.ContainsFunc(lines, func(line string) bool { return strings.HasPrefix(line, "CommandIssued") }) {
				t.Errorf("from a snapshot %v, %s gives %q", fromSnapshot, sight, lines)
			}
		}
		expect(added, "DriftReported reason=Drifted")
		expect("{drifted: true, verdict: {ready: true}}", "CommandIssued")
		expect(added, "CommandIssued")
	}
}
