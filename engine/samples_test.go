package engine_test

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/projections/history"
)

var writeSamples = flag.Bool("samples", false, "write the sample histories of the present format; never once that format is released")

// TestStoredSamples holds that histories which a release has stored give the same
// projections in every later one. Each NAME.jsonl is an export, and NAME.want has
// the projections after each of its records.
func TestStoredSamples(t *testing.T) {
	if *writeSamples {
		recordSamples(t, fmt.Sprintf("testdata/format-%d", events.Format))
	}
	paths, _ := filepath.Glob("testdata/format-*/*.jsonl")
	if len(paths) == 0 {
		t.Fatal("found no samples")
	}
	for _, path := range paths {
		s := newStage(t)
		data, err := os.ReadFile(path)
		s.must(err)
		want, err := os.ReadFile(strings.TrimSuffix(path, ".jsonl") + ".want")
		s.must(err)
		file, err := history.Read(path, bytes.NewReader(data))
		s.must(err)
		if len(file.Altered) > 0 {
			t.Errorf("%s has been edited in lines %v", path, file.Altered)
		}
		if diff := cmp.Diff(string(want), s.project(file.Histories[0].Records)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", path, diff)
		}
	}
}

// project leaves out messages, which a later release may word better.
func (s *stage) project(records []events.Record) string {
	var text strings.Builder
	state := &engine.State{}
	for _, record := range records {
		s.must(engine.Fold(state, record))
		standing, summary := projections.StandingOf(state), projections.SummaryOf(state)
		fmt.Fprintf(&text, "%d %s/%s run=%d:%s:%s %d%% steps=%v resources=%v objects=%d pending=%d", record.Position, standing.State, standing.Reason,
			summary.Run, summary.Plan, summary.Phase, summary.Percent, summary.Steps, summary.Resources, state.Objects.Len(), len(state.Pending))
		if summary.Targets != nil {
			fmt.Fprintf(&text, " targets=%v", *summary.Targets)
		}
		if active := projections.ActivePlanOf(state); active != nil {
			fmt.Fprintf(&text, " active=%d:%s/%s:%s queued=%v", active.Run, active.Name, active.Step, active.Reason, active.Queued)
		}
		for _, failure := range slices.Concat(summary.Failures, summary.Warnings) {
			fmt.Fprintf(&text, " %s%s:%s", failure.Step, failure.Target, failure.Reason)
		}
		text.WriteString("\n")
	}
	return text.String()
}

// recordSamples stores each transcript's history, one with the facts that no transcript has, one that is trimmed, and one that was damaged.
func recordSamples(t *testing.T, folder string) {
	paths, _ := filepath.Glob("testdata/transcripts/*.txt")
	for _, path := range paths {
		s := newStage(t)
		transcript, err := os.ReadFile(path)
		s.must(err)
		name, wipes := strings.TrimSuffix(filepath.Base(path), ".txt"), 0
		for block := range strings.SplitSeq(strings.TrimSpace(string(transcript)), "\n\n") {
			input, _, _ := strings.Cut(block, "\n----")
			before := s.records
			s.do(input)
			if len(before) > 0 && before[0].ID != s.records[0].ID {
				wipes++
				s.save(folder, fmt.Sprint(name, "-before-wipe-", wipes), before)
			}
		}
		if s.save(folder, name, s.records); name == "upgrade" {
			half, state := len(s.records)/2, &engine.State{}
			for _, record := range s.records[:half] {
				s.must(engine.Fold(state, record))
			}
			snapshot, err := engine.Snapshot(state, "snapshot")
			s.must(err)
			s.save(folder, "trimmed", slices.Concat([]events.Record{snapshot}, s.records[half:]))
			snapshot.Lost = "the records before it are gone"
			s.save(folder, "damaged", []events.Record{snapshot})
		}
	}
	s := newStage(t)
	s.playRareFacts()
	s.save(folder, "rare-facts", s.records)
}

func (s *stage) playRareFacts() {
	stray := events.Ref{Target: events.Local, Kind: "ConfigMap", Namespace: "default", Name: "stray"}
	s.do(`workflow
  resources:
    - {id: config, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: web}}}
    - {id: setup, template: {apiVersion: batch/v1, kind: Job, metadata: {name: setup}, spec: {ttlSecondsAfterFinished: 1}}}`)
	s.play(events.InputsAwaited{Problem: events.Problem{Reason: events.ReasonMissingUse, Message: "waiting for ConfigMap/stray to exist", Object: stray}})
	s.play(events.KindsResolved{Missing: []string{"ConfigMap"}}, s.inputs("{}"))
	s.play(events.KindsResolved{ClusterScoped: []string{"Namespace"}})
	s.do("see setup {verdict: {ready: true}}")
	s.do("advance 2s")
	s.play(events.ObjectFound{Object: stray, UID: "stray", Stamp: events.Stamp{Command: 7, Resource: "config"}})
	s.play(events.DependentMade{}, events.RetentionSeen{Resources: []string{"config"}})
	s.do("request suspend")
	s.do("request resume")
	s.do("delete {held: {reason: Held, message: held by ConfigMap/stray}}")
	s.do("delete {detached: true}")
	s.play(events.ReturnSeen{}, s.inputs("{}"))
}

func (s *stage) save(folder, name string, records []events.Record) {
	var export bytes.Buffer
	writer, err := history.NewWriter(&export, history.Header{Time: s.now}, func(hash string) ([]byte, error) { return s.revisions[hash].Bytes(), nil })
	s.must(err)
	for _, record := range records {
		s.must(writer.Add(events.Stored{History: instance.History(), Record: record}))
	}
	_, err = writer.Close()
	s.must(err)
	s.must(os.MkdirAll(folder, 0o750))
	s.must(os.WriteFile(filepath.Join(folder, name+".jsonl"), export.Bytes(), 0o600))
	s.must(os.WriteFile(filepath.Join(folder, name+".want"), []byte(s.project(records)), 0o600))
}
