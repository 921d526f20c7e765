package engine_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
)

// stage plays the worker for one instance. Every command succeeds at once unless
// the transcript has said otherwise, and everything but a Deployment or a Job is ready when it is made.
type stage struct {
	t         testing.TB
	state     *engine.State
	cache     engine.Cache
	records   []events.Record
	now, wake time.Time
	ids       int

	revisions map[string]*workflow.Revision
	latest    string
	targets   []events.Target
	backup    events.Checkpoint
	// answers says how commands end, by "VERB NAME". One with no outcome is never answered.
	answers map[string]events.Result
	// renders are those that the cluster has saved, by id.
	renders map[string]*events.Rendered
	// pods is the value of every pods(ID).
	pods json.RawMessage
	// unrecorded are facts that led to no record, which a worker would find again.
	unrecorded []events.Event
	lines      []string
	// likeAWorker gives ids and hashes their real lengths, and leaves out values that nothing reads.
	likeAWorker bool
	notifies    bool
}

var instance = events.Instance{
	Ref:     events.Ref{Target: events.Local, Group: "example.com", Kind: "App", Namespace: "default", Name: "web"},
	Version: "v1", UID: "a", Workflow: "app",
}

func newStage(t testing.TB) *stage {
	return &stage{
		t: t, state: &engine.State{}, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC),
		revisions: map[string]*workflow.Revision{}, answers: map[string]events.Result{}, renders: map[string]*events.Rendered{},
	}
}

func (s *stage) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *stage) encode(value any) json.RawMessage {
	data, err := json.Marshal(value)
	s.must(err)
	return data
}

func (s *stage) id(kind string, number int64) string {
	if s.likeAWorker {
		return fmt.Sprintf("%036d", number)
	}
	return fmt.Sprint(kind, "-", number)
}

func (s *stage) revision(hash string) *workflow.Revision { return s.revisions[hash] }

func parse[T any](s *stage, text string) (value T) {
	s.t.Helper()
	s.must(yaml.UnmarshalStrict([]byte(text), &value))
	return value
}

// do carries out one input, after any comment lines, and returns what was decided.
func (s *stage) do(input string) []string {
	for strings.HasPrefix(input, "#") {
		_, input, _ = strings.Cut(input, "\n")
	}
	verb := strings.Fields(input)[0]
	rest := strings.TrimPrefix(strings.TrimPrefix(input, verb), " ")
	subject, detail, _ := strings.Cut(rest, " ")
	s.lines = nil
	switch verb {
	case "workflow": // then the indented fields of a Workflow's spec, less `defines`
		s.define(rest)
	case "spec":
		s.play(s.inputs(rest))
	case "offer": // SPEC, which is given only if the revision repeats no once step
		if found := s.state.RepeatsOnceStep(s.revision, s.revisions[s.latest]); found.Reason != "" {
			s.play(events.InputsAwaited{Problem: found})
			return describeStatus(s.state)[:1]
		}
		s.play(s.inputs(rest))
	case "targets": // NAME[=STAGE]...
		s.join(strings.Fields(rest))
	case "online", "offline":
		s.play(events.TargetSeen{Name: subject, TargetState: events.TargetState{Online: verb == "online"}})
	case "answer": // VERB NAME RESULT, or with no result to succeed again
		s.answer(subject, detail)
	case "see": // NAME[@TARGET] SIGHT
		entry, live := s.entry(subject), parse[events.LiveState](s, detail)
		live.Stamp = entry.Stamp
		s.play(events.ObjectSeen{Object: entry.Object, LiveState: live})
	case "rotate": // NAME of a Secret that copies another
		s.play(events.SourcesRotated{Object: s.entry(subject).Object, Copied: map[string]string{"source/token": fmt.Sprint("redacted:", s.ids)}})
	case "rotateValue": // of a Secret that the chart was given
		s.rotateChartSource()
	case "deleteRenders":
		clear(s.renders)
	case "clusterScoped": // KIND...
		s.play(events.KindsResolved{ClusterScoped: strings.Fields(rest)})
	case "feed": // COUNT of new values in the ConfigMap "source"
		s.feed(rest)
	case "waited": // VALUES of self and the uses, for wait steps
		s.play(events.WaitValuesSeen{Values: parse[map[string]json.RawMessage](s, rest)})
	case "miss":
		s.play(events.ObjectMissed{Object: s.entry(subject).Object})
	case "delete":
		s.play(events.DeletionSeen{Deletion: parse[events.Deletion](s, rest)})
	case "deleted":
		s.deleteAndRead(rest)
	case "blocked":
		s.blockedBy(rest)
	case "stray": // KIND/NAME SIGHT
		s.stray(subject, detail)
	case "request":
		request := parse[events.Request](s, "{uid: a, action: "+rest+"}")
		s.play(events.RequestSeen{ID: fmt.Sprint("r", s.ids), Request: request})
	case "advance":
		s.advance(rest)
	case "takeover":
		s.play(events.CommandDoubted{Number: s.state.Commands()[0].Number})
	case "wipe": // SPEC, as it is when the worker is back
		checkpoint := *s.state.Checkpoint
		s.state, s.records = &engine.State{}, nil
		s.play(events.CheckpointFound{Checkpoint: checkpoint}, s.inputs(rest))
	case "refind": // SPEC: a wipe, after which the objects are found by their stamps
		facts := []events.Event{events.CheckpointFound{Checkpoint: *s.state.Checkpoint}, s.inputs(rest)}
		for entry := range s.state.Objects.All() {
			found := events.ObjectFound{Object: entry.Object, UID: entry.UID, Stamp: events.Stamp{Command: entry.Stamp, Resource: entry.Resource}}
			facts = append(facts, found, events.ObjectSeen{Object: entry.Object, LiveState: *entry.Live})
		}
		s.state, s.records = &engine.State{}, nil
		s.play(facts...)
	case "backup": // of etcd, which holds the checkpoint
		s.backup = *s.state.Checkpoint
	case "restore": // SPEC, as the backup has it
		s.play(events.CheckpointFound{Checkpoint: s.backup}, s.inputs(rest))
	case "lose":
		s.lose(rest)
	case "written": // PROBLEMS with the status
		s.play(events.StatusTried{StatusProblems: parse[events.StatusProblems](s, rest)})
	case "respond": // RESPONSE to the command that polls
		s.respond(rest)
	case "notify": // WHY the receiver is down, or nothing
		s.notify(rest)
	case "pods": // LIST, as it is read from now on
		s.pods = s.encode(parse[[]events.ListedPod](s, rest))
		s.play()
	case "status":
		return describeStatus(s.state)
	default:
		s.t.Fatalf("unknown input %q", input)
	}
	return s.lines
}

func (s *stage) define(spec string) {
	documents, err := document.Parse("workflow.yaml", []byte(`
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: app}
spec:
  defines: {group: example.com, version: v1, kind: App, spec: {value: string, size: integer, names: "[]string"}}`+spec))
	s.must(err)
	revision, problems := workflow.Compile(documents[0], nil)
	if revision == nil {
		s.t.Fatal(problems)
		return
	}
	s.revisions[revision.Hash], s.latest = revision, revision.Hash
}

func (s *stage) inputs(spec string) events.Event {
	self := map[string]any{"metadata": map[string]any{"name": instance.Name}, "spec": parse[map[string]any](s, spec)}
	return events.InputsChanged{Inputs: events.Inputs{Revision: s.latest, Self: s.encode(self), Targets: s.targets}.Hashed()}
}

func (s *stage) join(names []string) {
	var facts []events.Event
	s.targets = nil
	for _, name := range names {
		name, stage, _ := strings.Cut(name, "=")
		s.targets = append(s.targets, events.Target{Name: name, Labels: map[string]string{"stage": stage}})
		facts = append(facts, events.TargetSeen{Name: name, TargetState: events.TargetState{Online: true}})
	}
	s.play(facts...)
}

func (s *stage) answer(verb, rest string) {
	name, result, _ := strings.Cut(rest, " ")
	if delete(s.answers, verb+" "+name); result != "" {
		s.answers[verb+" "+name] = parse[events.Result](s, result)
	}
	s.play()
}

// advance moves the clock, looking only at the times that the engine asked for.
func (s *stage) advance(text string) {
	duration, err := time.ParseDuration(text)
	s.must(err)
	end := s.now.Add(duration)
	for !s.wake.IsZero() && !s.wake.After(end) {
		s.now = s.wake
		s.play()
	}
	s.now = end
}

// entry finds the newest object whose name starts so.
func (s *stage) entry(name string) (found *engine.Entry) {
	name, target, remote := strings.Cut(name, "@")
	for entry := range s.state.Objects.All() {
		if strings.HasPrefix(entry.Object.Name, name) && (!remote || entry.Object.Target == target) && (found == nil || entry.Stamp > found.Stamp) {
			found = entry
		}
	}
	if found == nil {
		s.t.Fatalf("%s is not in the inventory", name)
	}
	return found
}

// play gives the engine some facts, and then the results of its commands until it is at rest.
func (s *stage) play(facts ...events.Event) {
	for range 10000 {
		facts = slices.Concat(s.unrecorded, facts)
		outcome := s.decide(facts)
		if s.wake = outcome.Wake; outcome.Record != nil {
			notices := s.raiseNotices(outcome)
			s.state, s.records = outcome.State, append(s.records, *outcome.Record)
			for _, decision := range outcome.Record.Decisions {
				s.lines = append(s.lines, describe(decision))
			}
			s.lines = slices.DeleteFunc(append(s.lines, notices...), func(line string) bool { return line == "" })
		}
		if s.unrecorded = facts; outcome.Record != nil {
			s.unrecorded = nil
		}
		if facts = s.results(); facts == nil && outcome.Record == nil {
			return
		}
	}
	s.t.Fatalf("the engine does not come to rest: %q", s.lines[:min(len(s.lines), 20)])
}

func (s *stage) results() []events.Event {
	var facts []events.Event
	for _, pending := range s.state.Commands() {
		name := pending.Object.Name
		if pending.Call != nil {
			name = pending.Call.Handler
		}
		if pending.HTTP != nil {
			name = pending.Step
		}
		if pending.Chart != nil {
			name = "chart"
		}
		if name == "" {
			_, name = pending.ActsOn()
		}
		result, scripted := s.scripted(string(pending.Verb) + " " + name)
		if eviction := pending.Eviction; eviction != nil && eviction.Evicted {
			result, scripted = s.scripted("successor " + name)
		} else if eviction != nil && eviction.UID == "" {
			scripted = false
		}
		if _, hangs := s.scripted("adopt " + name); hangs && pending.Adopts() {
			continue
		}
		if query := pending.PodQuery; query != nil && query.Unless == events.Digest(s.pods) {
			continue
		}
		switch {
		case !s.state.Reachable(pending.Target()):
		case !scripted || pending.Adopt != nil:
			facts = append(facts, s.succeed(pending.Command)...)
		case result.Outcome != "" && (pending.Delay == nil || pending.Delay.Reason != result.Reason):
			facts = append(facts, events.CommandTried{Number: pending.Number, Result: result})
		}
	}
	return facts
}

func (s *stage) scripted(command string) (events.Result, bool) {
	for prefix, result := range s.answers {
		if strings.HasPrefix(command, prefix) {
			return result, true
		}
	}
	return events.Result{}, false
}

func (s *stage) succeed(command events.Command) []events.Event {
	tried := events.CommandTried{Number: command.Number, Result: events.Result{Outcome: events.Configured, UID: command.UID}}
	live := events.LiveState{Stamp: command.Number, Verdict: events.Verdict{Ready: true}}
	switch command.Verb {
	case events.VerbCall:
		tried.Outcome, tried.Output = events.Returned, s.encode(map[string]int64{"id": command.Number})
		return []events.Event{tried}
	case events.VerbHTTP:
		tried.Outcome, tried.Output = events.Returned, s.encode(events.Response{Status: 200, Body: map[string]int64{"id": command.Number}})
		return []events.Event{tried}
	case events.VerbRender, events.VerbInstallCRDs, events.VerbDiscard:
		tried.Result = s.chartResult(command)
		return []events.Event{tried}
	case events.VerbQuery:
		tried.Outcome, tried.Output = events.Returned, s.pods
		return []events.Event{tried}
	case events.VerbExec:
		tried.Outcome, tried.Output = events.Returned, s.encode(map[string]int64{"id": command.Number})
		return []events.Event{tried}
	case events.VerbEvict:
		eviction := *command.Eviction
		eviction.Replaced, eviction.Ready, eviction.Evicted = eviction.Ready, eviction.Evicted, eviction.UID != ""
		eviction.UID, eviction.Workload = cmp.Or(eviction.UID, s.id("uid", command.Number)), eviction.Pod.Workloads[0]
		tried.Outcome, tried.Eviction = events.Returned, &eviction
		return []events.Event{tried}
	case events.VerbDelete:
		tried.Outcome = events.Deleted
		return []events.Event{tried}
	case events.VerbApply:
		if live.Values = command.Desired.Manifest; s.likeAWorker {
			live.Values, tried.Fingerprint = nil, events.Digest(command.Desired)
		}
	case events.VerbStop, events.VerbUnblock:
		return []events.Event{tried}
	case events.VerbStart, events.VerbRelease:
	}
	if command.UID == "" || command.Desired != nil && command.Desired.Hook != "" {
		tried.Outcome, tried.UID = events.Created, s.id("uid", command.Number)
	}
	if kind := command.Object.Kind; kind == "Deployment" || kind == "Job" && command.Verb != events.VerbRelease {
		live.Verdict = events.Verdict{Message: "not yet"}
	}
	return []events.Event{tried, events.ObjectSeen{Object: command.Object, LiveState: live}}
}
