package rollout_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/reckon-dev/reckon/engine/rollout"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
)

var rewrite = flag.Bool("rewrite", false, "write what is decided into the transcripts")

// TestTranscripts runs each file of testdata: blocks of inputs, a line of four dashes, the decisions
// that must follow, and the condition and counts that result. See stage.do for the inputs.
func TestTranscripts(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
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
				blocks[i] = strings.Join(slices.Concat([]string{input, "----"}, s.play(input)), "\n")
			}
			s.checkHistory()
			got := strings.Join(blocks, "\n\n") + "\n"
			if *rewrite {
				s.must(os.WriteFile(path, []byte(got), 0o600))
			} else if diff := cmp.Diff(string(want), got); diff != "" {
				t.Errorf("(-want +got; -rewrite accepts it)\n%s", diff)
			}
		})
	}
}

// stage plays the workers and the Workflow's status. Instances take a revision only when an input says so.
type stage struct {
	t       *testing.T
	now     time.Time
	state   *rollout.State
	records []events.Record
	ids     int

	workflow events.WorkflowSeen
	status   events.RolloutCheckpoint
	// instances goes by name. Those that are silent do not report.
	instances map[string]*events.InstanceReport
	silent    map[string]bool
	names     map[string]string
	requests  []events.RequestSeen
	output    []string
}

func newStage(t *testing.T) *stage {
	return &stage{
		t: t, now: time.Date(2030, time.January, 7, 9, 0, 0, 0, time.UTC), state: &rollout.State{},
		instances: map[string]*events.InstanceReport{}, silent: map[string]bool{}, names: map[string]string{},
	}
}

func (s *stage) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *stage) play(input string) []string {
	s.output = nil
	for line := range strings.Lines(input) {
		if !strings.HasPrefix(line, "#") {
			s.do(strings.TrimSpace(line))
		}
	}
	for s.turn() {
	}
	summary := rollout.Summarize(s.state)
	return append(s.output, fmt.Sprintf("=> %s %+v: %s", summary.Reason, summary.Counts, summary.Message))
}

// do takes one input:
//
//	apply REVISION [POLICY]        the Workflow is edited
//	create NAME... [LABEL=VALUE]   instances appear, Ready on the stable revision
//	take NAME... [STATE]           they run the latest revision, and are Ready unless a state is given
//	set NAME... WORD...            a state, pin=REVISION, LABEL=VALUE, or [un]suspended, [un]blocked, [un]silent, retried, recovering
//	delete NAME...
//	request ACTION [run=N] [step=N]
//	sleep DURATION
//	wipe                           the history is lost
func (s *stage) do(line string) {
	verb, rest, _ := strings.Cut(line, " ")
	switch verb {
	case "apply":
		s.apply(rest)
	case "create", "take", "set", "delete":
		s.change(verb, strings.Fields(rest))
	case "request":
		s.request(strings.Fields(rest))
	case "sleep":
		duration, err := time.ParseDuration(rest)
		s.must(err)
		s.now = s.now.Add(duration)
	case "wipe":
		s.checkHistory()
		s.state, s.records = &rollout.State{}, nil
	default:
		s.t.Fatalf("there is no input %q", line)
	}
}

func (s *stage) apply(text string) {
	revision, policy, _ := strings.Cut(text, " ")
	documents, err := document.Parse("workflow", []byte(`{apiVersion: reckon.dev/v1alpha1, kind: Workflow, metadata: {name: shop}, spec: {
		defines: {group: example.com, version: v1, kind: Shop}, rollout: {`+policy+`}}}`))
	s.must(err)
	if compiled, problems := workflow.Compile(documents[0], nil); compiled == nil {
		s.t.Fatal(problems)
	}
	encoded, err := json.Marshal(workflow.RolloutOf(documents[0]))
	s.must(err)
	s.workflow = events.WorkflowSeen{Name: "shop", UID: "shop-uid", Revision: revision, Policy: encoded}
	if s.status.Stable == "" {
		s.status.Stable = revision
	}
}

// change takes words of one letter for names.
func (s *stage) change(verb string, words []string) {
	for _, name := range words {
		if len(name) > 1 {
			continue
		}
		switch verb {
		case "create":
			id := events.ShortID(s.newID())
			s.names[id] = name
			s.instances[name] = &events.InstanceReport{ID: id, Name: name, Revision: s.status.Stable, State: events.InstanceReady}
		case "take":
			s.instances[name].Revision, s.instances[name].State, s.instances[name].Message = s.workflow.Revision, events.InstanceReady, ""
		case "delete":
			delete(s.instances, name)
			continue
		}
		for _, word := range words {
			if len(word) > 1 {
				s.set(s.instances[name], word)
			}
		}
	}
}

func (s *stage) set(instance *events.InstanceReport, word string) {
	key, value, isPair := strings.Cut(word, "=")
	flagName, isOff := strings.CutPrefix(word, "un")
	switch {
	case key == "pin":
		instance.Pin, instance.PinUnknown = value, value == "typo"
	case isPair:
		instance.Labels = map[string]string{key: value}
	case flagName == "suspended":
		instance.Suspended = !isOff
	case flagName == "blocked":
		instance.Blocked = !isOff
	case flagName == "silent":
		s.silent[instance.Name] = !isOff
	case word == "retried":
		retry, asked := s.state.RetryFor(instance.ID)
		if !asked {
			s.t.Fatalf("%s has not been asked to retry", instance.Name)
		}
		instance.Retried = retry.Request
	case word == "Ready":
		instance.State, instance.Message, instance.Recovering = events.InstanceReady, "", false
	case word == "recovering":
		instance.State, instance.Message, instance.Recovering = events.InstanceDegraded, "it is ready again", true
	default:
		instance.State, instance.Message, instance.Recovering = events.InstanceState(word), "why", false
	}
}

func (s *stage) request(words []string) {
	request := events.Request{Action: events.Action(words[0]), UID: s.workflow.UID, By: "ada"}
	for _, word := range words[1:] {
		switch key, value, _ := strings.Cut(word, "="); key {
		case "run":
			request.Run, _ = strconv.Atoi(value)
		case "step":
			request.Step = value
		case "uid":
			request.UID = value
		}
	}
	s.requests = append(s.requests, events.RequestSeen{ID: "request-" + s.newID(), Request: request})
}

func (s *stage) newID() string {
	s.ids++
	return strconv.Itoa(s.ids)
}

// turn reports whether there was anything to record.
func (s *stage) turn() bool {
	turn := rollout.Begin(s.state, s.newID(), s.now)
	if turn.Lacks(s.status) {
		turn.Learn(events.RolloutCheckpointFound{Checkpoint: s.status})
	}
	if turn.Workflow.Revision != s.workflow.Revision || !slices.Equal(turn.Workflow.Policy, s.workflow.Policy) {
		turn.Learn(s.workflow)
	}
	var unknown, reports []events.InstanceReport
	missing := maps.Clone(turn.Instances)
	for _, name := range slices.Sorted(maps.Keys(s.instances)) {
		report := *s.instances[name]
		report.Latest = s.workflow.Revision
		delete(missing, report.ID)
		if turn.Instances[report.ID] == nil {
			unknown = append(unknown, events.InstanceReport{ID: report.ID, Name: name})
		}
		if news, isNews := turn.News(report); isNews && !s.silent[name] {
			reports = append(reports, news)
		}
	}
	gone := events.NewInstanceSet(slices.Collect(maps.Keys(missing))...)
	if turn.Listed != s.workflow.Revision {
		turn.Learn(events.InstancesListed{Revision: s.workflow.Revision, Unknown: unknown, Gone: gone})
	} else if reports != nil || gone != "" {
		turn.Learn(events.InstancesSeen{Reports: reports, Gone: gone})
	}
	for _, seen := range s.requests {
		turn.Learn(seen)
	}
	s.requests = nil
	outcome, err := turn.Decide()
	s.must(err)
	if outcome.Record == nil {
		return false
	}
	s.state, s.records, s.status = outcome.State, append(s.records, *outcome.Record), outcome.State.RolloutCheckpoint
	for _, decision := range outcome.Record.Decisions {
		s.output = append(s.output, s.describe(decision))
	}
	return true
}

func (s *stage) describe(decision events.Event) string {
	named := func(set events.InstanceSet) (names []string) {
		for _, id := range set.IDs() {
			names = append(names, s.names[id])
		}
		slices.Sort(names)
		return names
	}
	var details string
	switch e := decision.(type) {
	case events.InstancesAdmitted:
		details = strings.TrimSuffix(fmt.Sprintf("wave=%d %v excused=%v", e.Wave, named(e.Instances), named(e.Excused)), " excused=[]")
	case events.InstancesExcused:
		details = fmt.Sprint(named(e.Instances))
	case events.InstancesFailed:
		for _, failure := range e.Failures {
			details += failure.Name + " "
		}
	case events.RolloutRetried:
		details = fmt.Sprint(named(e.Instances))
	case events.RolloutCompleted:
		for _, behind := range e.Behind {
			details += fmt.Sprintf("on %s: %v ", behind.Revision, named(behind.Instances))
		}
	case events.RequestAnswered:
		details = fmt.Sprintf("accepted=%t %s", e.Accepted, e.Message)
	default:
		details = strings.NewReplacer(`"`, "", "{", "", "}", "", ",", " ", ":", "=").Replace(s.encode(decision))
	}
	return strings.TrimSpace(events.TypeOf(decision) + " " + details)
}

func (s *stage) encode(value any) string {
	data, err := json.Marshal(value)
	s.must(err)
	return string(data)
}

// checkHistory holds that the stored records alone give the same state and decisions, from any snapshot too.
func (s *stage) checkHistory() {
	records := make([]events.Record, len(s.records))
	for i, record := range s.records {
		data, err := events.Encode(record)
		s.must(err)
		records[i], err = events.Decode(data)
		s.must(err)
	}
	before := &rollout.State{}
	for i := range records {
		rest := records
		if i > 0 {
			s.must(rollout.Fold(before, records[i-1]))
			snapshot, err := rollout.Snapshot(before, "snapshot")
			s.must(err)
			rest = append([]events.Record{snapshot}, records[i:]...)
		}
		state, difference, err := rollout.Replay(rest)
		if err != nil || difference != nil {
			s.t.Fatalf("the replay from record %d gives %v, %s", i+1, err, s.encode(difference))
		}
		if diff := cmp.Diff(s.encode(s.state), s.encode(state)); diff != "" {
			s.t.Fatalf("the replay from record %d ends in another state:\n%s", i+1, diff)
		}
	}
}
