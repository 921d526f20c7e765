package engine_test

import (
	"encoding/json"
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
)

var rewrite = flag.Bool("rewrite", false, "write what the engine decides into the transcripts")

// TestTranscripts runs each file of testdata/transcripts: blocks of an input, a
// line of four dashes, and the decisions that must follow. See stage.do for the inputs.
func TestTranscripts(t *testing.T) {
	paths, err := filepath.Glob("testdata/transcripts/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no transcripts: %v", err)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			want, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			s := newStage(t)
			blocks := strings.Split(strings.TrimSpace(string(want)), "\n\n")
			for i, block := range blocks {
				input, _, _ := strings.Cut(block, "\n----")
				blocks[i] = strings.Join(slices.Concat([]string{input, "----"}, s.do(input)), "\n")
			}
			s.checkHistory()
			got := strings.Join(blocks, "\n\n") + "\n"
			if *rewrite {
				if err := os.WriteFile(path, []byte(got), 0o600); err != nil {
					t.Fatal(err)
				}
			} else if diff := cmp.Diff(string(want), got); diff != "" {
				t.Errorf("(-want +got; -rewrite accepts it)\n%s", diff)
			}
		})
	}
}

// checkHistory holds that the stored records alone give the same state and decisions, from any snapshot too.
func (s *stage) checkHistory() {
	records := make([]events.Record, len(s.records))
	for i, record := range s.records {
		data, err := events.Encode(record)
		if want := s.encode(record); err != nil || string(data) != string(want) {
			s.t.Fatalf("record %d is stored as %s (%v), want %s", i, data, err, want)
		}
		if records[i], err = events.Decode(data); err != nil {
			s.t.Fatal(err)
		}
	}
	state := &engine.State{}
	for i := range len(records) + 1 {
		rest := records[i:]
		if i > 0 {
			s.must(engine.Fold(state, records[i-1]))
			snapshot, err := engine.Snapshot(state, "snapshot")
			s.must(err)
			rest = slices.Concat([]events.Record{snapshot}, rest)
		}
		replayed, difference, err := engine.Replay(rest, s.revision)
		if err != nil || difference != nil {
			s.t.Fatalf("replaying from record %d: %v %s", i, err, s.encode(difference))
		}
		if diff := cmp.Diff(string(s.encode(s.state)), string(s.encode(replayed))); diff != "" {
			s.t.Fatalf("replaying from record %d gives another state:\n%s", i, diff)
		}
	}
}

func describeStatus(state *engine.State) []string {
	standing, summary := projections.StandingOf(state), projections.SummaryOf(state)
	lines := []string{
		fmt.Sprintf("%s (%s): %s", standing.State, standing.Reason, standing.Message),
		fmt.Sprintf("run=%d %d%% steps=%v resources=%v", summary.Run, summary.Percent, summary.Steps, summary.Resources),
	}
	if len(standing.Attention) > 0 {
		lines[1] += fmt.Sprintf(" attention=%v", standing.Attention)
	}
	if summary.Targets != nil {
		lines[1] += fmt.Sprintf(" targets=%v", *summary.Targets)
	}
	if active := projections.ActivePlanOf(state); active != nil {
		lines[1] += fmt.Sprintf(" active=%s/%s queued=%v", active.Name, active.Step, active.Queued)
	}
	for _, failure := range slices.Concat(summary.Failures, summary.Warnings) {
		lines = append(lines, fmt.Sprintf("%s: %s", failure.Reason, failure.Message))
	}
	return lines
}

// describe gives a decision in a line, or nothing for bookkeeping that would hide the story.
func describe(decision events.Event) string {
	name := events.TypeOf(decision)
	switch e := decision.(type) {
	case events.StepStarted, events.ObjectJudged, events.ObjectConfirmed, events.PlanDequeued:
		return ""
	case events.StepWaited:
		if e.Reason == "" || e.Reason == events.ReasonWindow {
			return ""
		}
	case events.Checkpointed:
		if e.Progress {
			return ""
		}
	case events.StepRenamed:
		return strings.TrimSpace(fmt.Sprintf("%s %s to %s %s", name, e.From, e.To, e.Handler))
	case events.StepSucceeded:
		if strings.HasPrefix(e.Step, "(") {
			return ""
		}
	case events.OutageJudged:
		if !e.Over || e.Seconds == 0 {
			return ""
		}
		return fmt.Sprintf("%s %s is over after %ds", name, e.Object, e.Seconds)
	case events.ReleaseStarted:
		return fmt.Sprintf("%s %s %s", name, e.Action, e.Name)
	case events.ReleaseAdvanced:
		return fmt.Sprintf("%s to %s", name, e.Stage)
	case events.HookFinished:
		return strings.TrimSpace(fmt.Sprintf("%s %s %s %s", name, e.Event, e.Object, e.Failure.Reason))
	case events.ReleaseFinished:
		return fmt.Sprintf("%s %s %s", name, e.Action, e.Name)
	case events.RunStarted:
		return fmt.Sprintf("%s run=%d plan=%s (%s)", name, e.Run, e.Plan, e.Cause)
	case events.CommandIssued:
		return fmt.Sprintf("%s #%d %s", name, e.Number, describeCommand(e.Command))
	case events.PlanScheduled:
		return fmt.Sprintf("%s plan=%s next=%s %s", name, e.Plan, e.Next.Format("Jan 2 15:04"), e.Error)
	}
	var fields map[string]any
	text, _ := json.Marshal(decision)
	_ = json.Unmarshal(text, &fields)
	for _, key := range []string{"number", "run", "plan", "step", "item", "target", "targets", "then", "accepted", "patient", "withdrawn", "errors", "failed", "output", "kept", "reason"} {
		if value, ok := fields[key]; ok {
			name += fmt.Sprintf(" %s=%v", key, value)
		}
	}
	if message, ok := fields["message"]; ok {
		return fmt.Sprintf("%s: %v", name, message)
	} else if object, ok := fields["object"].(map[string]any); ok {
		return fmt.Sprintf("%s %v/%v", name, object["kind"], object["name"])
	}
	return name
}

func describeCommand(command events.Command) string {
	if command.Chart != nil {
		return describeChartCommand(command)
	}
	if request := command.HTTP; request != nil {
		return strings.TrimSpace(fmt.Sprintf("%s key=%.4s %s", command.Subject(), request.Key, request.Body))
	}
	if call := command.Call; call != nil {
		return strings.TrimSpace(fmt.Sprintf("call %s key=%.4s %s %s", call.Handler, call.Key, call.Input, call.Result))
	}
	switch {
	case command.PodQuery != nil:
		var workloads []string
		for _, workload := range command.PodQuery.Workloads {
			workloads = append(workloads, workload.Object.Name)
		}
		return fmt.Sprintf("query %s %s, on a change: %t", command.Subject(), workloads, command.PodQuery.Unless != "")
	case command.Exec != nil:
		return fmt.Sprintf("exec %s %q", command.Subject(), command.Exec.Command)
	case command.Eviction != nil:
		return fmt.Sprintf("evict %s uid=%s evicted=%t", command.Subject(), command.Eviction.UID, command.Eviction.Evicted)
	}
	text := fmt.Sprintf("%s %s", command.Verb, command.Object)
	if command.Desired != nil {
		var manifest struct{ Data, Spec json.RawMessage }
		_ = json.Unmarshal(command.Desired.Manifest, &manifest)
		text += " " + string(manifest.Data) + string(manifest.Spec)
	}
	if command.Adopt != nil {
		text += " adopting " + command.Adopt.UID
	}
	return strings.TrimSpace(text)
}
