package history_test

import (
	"bytes"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/reckon-dev/reckon/engine/rollout"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections/history"
)

func TestAReplayFindsARolloutThatAdmittedTooMany(t *testing.T) {
	turn := rollout.Begin(&rollout.State{}, "first", time.Now())
	turn.Learn(events.WorkflowSeen{Name: "db", UID: "u", Revision: "new", Policy: []byte(`{"waves":[{}]}`)})
	turn.Learn(events.RolloutCheckpointFound{Checkpoint: events.RolloutCheckpoint{Admissions: events.Admissions{Stable: "old"}}})
	started, err := turn.Decide()
	if err != nil {
		t.Fatal(err)
	}
	turn = rollout.Begin(started.State, "second", time.Now())
	turn.Learn(events.InstancesListed{Revision: "new"})
	for _, name := range []string{"a", "b"} {
		report := events.InstanceReport{ID: events.ShortID(name), Name: name, Revision: "old", Latest: "new", State: events.InstanceReady}
		turn.Learn(events.InstancesSeen{Reports: []events.InstanceReport{report}})
	}
	outcome, err := turn.Decide()
	if err != nil {
		t.Fatal(err)
	}
	record := *outcome.Record
	record.Decisions[len(record.Decisions)-1] = events.InstancesAdmitted{Wave: 1, Instances: events.NewInstanceSet(events.ShortID("a"), events.ShortID("b"))}

	var exported bytes.Buffer
	writer, err := history.NewWriter(&exported, history.Header{}, nil)
	for _, record := range []events.Record{*started.Record, record} {
		if err == nil {
			err = writer.Add(events.Stored{History: events.RolloutHistory("db", "u"), Record: record})
		}
	}
	if err == nil {
		_, err = writer.Close()
	}
	if err != nil {
		t.Fatal(err)
	}
	file, err := history.Read("export", bytes.NewReader(exported.Bytes()))
	if err != nil {
		t.Fatal(err)
	}
	result, _, err := new(history.Replayer).ReplayRollout(file.Rollouts[0])
	if err != nil || result.Difference == nil {
		t.Fatalf("got %+v and %v", result, err)
	}
	_, recorded, replayed := result.Difference.Sides()
	if was, is := recorded[len(recorded)-1].Text, replayed[len(replayed)-1].Text; was != "wave 1 admits a, b" || is != "wave 1 admits a" {
		t.Errorf("recorded %q, and replayed %q", was, is)
	}

	misfiled := strings.Replace(exported.String(), `"incarnation":"u"`, `"incarnation":"v"`, 1)
	if _, err := history.Read("export", strings.NewReader(misfiled)); err == nil || !strings.Contains(err.Error(), "export:2: the line is damaged") {
		t.Errorf("a record under another UID gave %v", err)
	}
}

// The sample is an export of a real Workflow's rollouts: waves, a pause, an approval, a pin, a halt, a retry and a way back.
func TestARolloutOfFormat2Opens(t *testing.T) {
	data, err := os.ReadFile("testdata/format-2/rollout.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	file, err := history.Read("sample", bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	result, state, err := new(history.Replayer).ReplayRollout(file.Rollouts[0])
	if err != nil || result.Difference != nil {
		t.Fatalf("the replay gave %+v and %v", result.Difference, err)
	}
	got := rollout.Summarize(state)
	if !got.RolledOut || got.Number != 4 || got.Stable != "bac5302aa0dadd65" || got.Counts.Updated != 4 || got.Counts.Pinned != 1 {
		t.Errorf("it ends as %+v", got)
	}
}
