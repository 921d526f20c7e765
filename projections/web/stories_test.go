package web

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections/history"
)

const markup = `<img src=x onerror="document.title='ran'"><script>document.title='ran'</script>`

const definition = `
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: storefront}
spec:
  defines: {group: example.com, version: v1, kind: Storefront, spec: {image: string}}
  resources:
    - {id: settings, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {image: "${self.spec.image}"}}}
    - id: server
      targets: {selector: {}}
      template: {apiVersion: apps/v1, kind: Deployment, metadata: {name: server}, spec: {image: "${self.spec.image}", replicas: 2}}
  plans:
    - name: deploy
      steps:
        - {name: configure, apply: [settings]}
        - {name: start, apply: [server]}
    - name: upgrade
      onChange: [spec.image]
      steps:
        - {name: confirm, approve: {message: "upgrade to ${self.spec.image}"}}
        - {name: backup, after: [confirm], job: {template: {}}}
        - {name: warm-cache, after: [confirm], job: {template: {}}}
        - {name: migrate, after: [backup, warm-cache], job: {template: {}}}
        - {name: roll-out, apply: [server], batch: {size: 2}}
        - {name: smoke-test, job: {template: {}}}
    - name: backup
      steps:
        - {name: dump, job: {template: {}}}
    - name: restart
      window: {schedule: "0 0 29 2 *", duration: 1s}
      steps:
        - {name: restart, apply: [server]}
    - name: reindex
      steps:
        - {name: rebuild-the-search-index-of-the-catalogue-part-1, job: {template: {}}}
        - {name: rebuild-the-search-index-of-the-catalogue-part-2, job: {template: {}}}
        - {name: rebuild-the-search-index-of-the-catalogue-part-3, job: {template: {}}}
`

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var revision = func() *workflow.Revision {
	compiled, problems := workflow.Compile(must(document.Parse("workflow.yaml", []byte(definition)))[0], nil)
	if compiled == nil {
		panic(fmt.Sprint(problems))
	}
	return compiled
}()

// lifetime makes a history with the real engine, in a world where every command succeeds.
type lifetime struct {
	instance events.Instance
	state    *engine.State
	records  []events.Record
	now      time.Time
	targets  []events.Target
	// untold are facts that have yet to make a record.
	untold []events.Event
}

var regions = []string{"ap-south", "ap-tokyo", "eu-north", "eu-west", "us-east", "us-west"}

func begin(namespace, name string, ago time.Duration, targets ...string) *lifetime {
	s := &lifetime{state: &engine.State{}, now: time.Now().Add(-ago), instance: events.Instance{
		Ref:     events.Ref{Target: events.Local, Group: "example.com", Kind: "Storefront", Namespace: namespace, Name: name},
		Version: "v1", UID: uuid.NewSHA1(uuid.Nil, fmt.Append(nil, namespace, name, ago)).String(), Workflow: "storefront",
	}}
	s.untold = []events.Event{events.InstanceSeen{Instance: s.instance}}
	for _, target := range targets {
		s.targets = append(s.targets, events.Target{Name: target})
		s.untold = append(s.untold, events.TargetSeen{Name: target, TargetState: events.TargetState{Online: true}})
	}
	return s.wants("shop:1.4")
}

func (s *lifetime) after(pause time.Duration, facts ...events.Event) *lifetime {
	s.now = s.now.Add(pause)
	s.untold = append(s.untold, facts...)
	for {
		turn := engine.Begin(s.state, uuid.NewString(), s.now, "")
		for _, fact := range s.untold {
			turn.Learn(fact)
		}
		outcome := must(turn.Decide(func(string) *workflow.Revision { return revision }))
		if outcome.Record == nil {
			return s
		}
		s.state, s.records, s.untold = outcome.State, append(s.records, *outcome.Record), nil
		s.now = s.now.Add(40 * time.Millisecond)
		for _, pending := range s.state.Commands() {
			s.untold = append(s.untold, effects(pending.Command)...)
		}
	}
}

func effects(command events.Command) []events.Event {
	result := events.Result{Outcome: events.Configured, UID: command.UID}
	switch {
	case command.Verb == events.VerbDelete:
		return []events.Event{events.CommandTried{Number: command.Number, Result: events.Result{Outcome: events.Deleted}}}
	case command.UID == "":
		result = events.Result{Outcome: events.Created, UID: uuid.NewString()}
	}
	verdict := events.Verdict{Ready: true}
	if command.Object.Kind != "ConfigMap" && command.Verb != events.VerbRelease {
		verdict = events.Verdict{Message: "0 of 2 pods are ready"}
	}
	return []events.Event{
		events.CommandTried{Number: command.Number, Result: result},
		events.ObjectSeen{Object: command.Object, LiveState: events.LiveState{Stamp: command.Number, Verdict: verdict}},
	}
}

func (s *lifetime) wants(image string) *lifetime {
	self := must(json.Marshal(map[string]any{"metadata": map[string]string{"name": "shop"}, "spec": map[string]string{"image": image}}))
	return s.after(0, events.InputsChanged{Inputs: events.Inputs{Revision: revision.Hash, Self: self, Targets: s.targets}.Hashed()})
}

// sees gives a verdict on each object whose description has the text.
func (s *lifetime) sees(pause time.Duration, text string, verdict events.Verdict) *lifetime {
	var facts []events.Event
	for _, entry := range s.state.Objects.Sorted() {
		if strings.Contains(entry.Object.String(), text) {
			facts = append(facts, events.ObjectSeen{Object: entry.Object, LiveState: events.LiveState{Stamp: entry.Stamp, Verdict: verdict}})
		}
	}
	return s.after(pause, facts...)
}

func (s *lifetime) ready(pause time.Duration, text string) *lifetime {
	return s.sees(pause, text, events.Verdict{Ready: true})
}

func (s *lifetime) deployed() *lifetime { return s.ready(23*time.Second, "Deployment") }

func (s *lifetime) asks(pause time.Duration, action events.Action) *lifetime {
	return s.after(pause, events.RequestSeen{ID: uuid.NewString(), Request: events.Request{Action: action, UID: s.instance.UID, By: "release-team"}})
}

func (s *lifetime) runs(pause time.Duration, plan string) *lifetime {
	return s.after(pause, events.RequestSeen{ID: uuid.NewString(), Request: events.Request{Action: "run", Plan: plan, UID: s.instance.UID, By: "on-call"}})
}

func (s *lifetime) fails(pause time.Duration, text, message string) *lifetime {
	return s.sees(pause, text, events.Verdict{Failed: true, Message: message})
}

// stories has an instance in each state. The first is an upgrade that failed in one target, and the second its predecessor.
func stories() []*lifetime {
	failed := begin("retail", "shop", time.Hour, regions...).deployed().after(50*time.Minute).wants("shop:1.5").
		asks(41*time.Second, "approve").ready(35*time.Second, "warm-cache").ready(48*time.Second, "backup").ready(62*time.Second, "migrate").
		ready(30*time.Second, "on ap-").ready(12*time.Second, "on eu-north").
		sees(20*time.Second, "on eu-west", events.Verdict{Failed: true, Message: "pod server-7d9f keeps crashing: exit code 2"})
	var stores []string
	for i := range 120 {
		stores = append(stores, fmt.Sprintf("store-%03d", i))
	}
	return []*lifetime{
		failed,
		begin("retail", "shop", 26*time.Hour, regions[:2]...).deployed().after(time.Hour, events.DeletionSeen{}),
		begin("retail", "outlet", 2*time.Hour, regions[:3]...).deployed().after(time.Hour).wants("shop:2.0"),
		begin("retail", "kiosks", 4*time.Minute, stores...).ready(time.Minute, "on store-0"),
		begin("staging", "shop", 5*time.Hour, regions[0]).deployed(),
		begin("staging", "preview", 3*time.Hour, regions[0]).deployed().asks(time.Minute, "suspend").wants("shop:2.1"),
		begin("staging", "trial", 9*time.Hour, regions[0]).deployed().after(time.Hour, events.DeletionSeen{}),
	}
}

func exportOf(t testing.TB, all ...*lifetime) *history.File {
	t.Helper()
	var file bytes.Buffer
	writer := must(history.NewWriter(&file, history.Header{Time: time.Now()}, func(string) ([]byte, error) { return revision.Bytes(), nil }))
	for _, s := range all {
		for _, record := range s.records {
			if err := writer.Add(events.Stored{History: s.instance.History(), Record: record}); err != nil {
				t.Fatal(err)
			}
		}
	}
	must(writer.Close())
	return must(history.Read("report.jsonl", &file))
}

// crowd is so many ready instances, which differ only in name.
func crowd(size int) *history.File {
	model, file := begin("retail", "shop", time.Hour, regions[0]).deployed(), &history.File{}
	for i := range size {
		state := *model.state
		state.Instance.Name, state.Instance.UID = fmt.Sprintf("shop-%05d", i), fmt.Sprint(i)
		file.Histories = append(file.Histories, &history.History{ID: state.Instance.History(), State: &state, Records: slices.Clip(model.records)})
	}
	return file
}

func (s *lifetime) path() string {
	id := s.instance.History()
	return string(id.Key) + "/" + id.Incarnation
}
