package sim

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

const (
	faultActor  = "fault"
	engineActor = "engine"
)

// Line is one thing that happened.
type Line struct {
	// Seconds is the simulated time since the start.
	Seconds float64 `json:"seconds"`
	Actor   string  `json:"actor"`
	Text    string  `json:"text"`
}

type story struct {
	lines   []Line
	verbose bool
	// numbers tell the incarnations of one name apart, by UID.
	numbers map[string]int
	names   map[string]int
}

func (s *simulation) tell(actor, format string, args ...any) {
	if s.story != nil && s.failure == nil {
		s.story.lines = append(s.story.lines, Line{float64(s.now.Sub(epochTime()).Milliseconds()) / 1000, actor, fmt.Sprintf(format, args...)})
	}
}

// name marks each later object of the same name with a number.
func (t *story) name(key, uid string) string {
	if t.numbers == nil {
		t.numbers, t.names = map[string]int{}, map[string]int{}
	}
	if t.numbers[uid] == 0 {
		t.names[key]++
		t.numbers[uid] = t.names[key]
	}
	if number := t.numbers[uid]; number > 1 {
		return fmt.Sprintf("%s (no. %d)", key, number)
	}
	return key
}

func (s *simulation) tellChange(site *site, change model.Change) {
	object := change.Object()
	if s.story == nil || object.Key.Kind == "Event" || object.Key.Kind == "Pod" && s.checker.works[object.UID] == nil {
		return
	}
	name := s.story.name(site.describe(object.Key), object.UID)
	var text string
	switch {
	case change.Before == nil:
		text = "creates " + name
	case deletes(change):
		text = "deletes " + name
		if change.After != nil {
			text += ", which waits for " + strings.Join(append(slices.Clone(object.Finalizers), "its contents")[:max(1, len(object.Finalizers))], ", ")
		}
	case change.After == nil:
		text = "lets " + name + " go"
	default:
		text = "changes " + name + ": " + describeChange(change.Before, change.After)
	}
	if s.acting != nil && s.acting.order != nil {
		order := s.acting.order
		text += fmt.Sprintf(" [command %d of %s]", order.Command.Number, s.tellLife(s.checker.byID[order.Instance.Incarnation()]))
	}
	s.tell(change.Actor, "%s", text)
}

func (s *simulation) tellLife(l *life) string {
	if l == nil {
		return "an unknown instance"
	}
	return s.story.name(l.key.String(), l.instance.UID)
}

const longestValue = 100

func describeChange(before, after *model.Object) string {
	if !model.Equal(before.Tree["status"], after.Tree["status"]) {
		for _, name := range []string{"Stalled", "Reconciling", "Ready", "Available", "Complete", "Failed"} {
			if kube.Holds(after.Tree, name) {
				return strings.TrimSuffix("status "+name+": "+kube.TextAt(kube.Condition(after.Tree, name), "message"), ": ")
			}
		}
		return "status"
	}
	var parts []string
	var walk func(path string, was, is any)
	walk = func(path string, was, is any) {
		fields := kube.MapAt(was)
		switch {
		case model.Equal(was, is), path == "metadata.resourceVersion", path == "metadata.generation", strings.HasPrefix(path, "metadata.labels.reckon.dev/command"):
		case is == nil:
			parts = append(parts, path+" removed")
		case kube.MapAt(is) != nil && (fields != nil || strings.HasSuffix(path, "annotations")):
			for _, name := range sets.List(sets.KeySet(fields).Union(sets.KeySet(kube.MapAt(is)))) {
				walk(strings.TrimPrefix(path+"."+name, "."), fields[name], kube.ValueAt(is, name))
			}
		case strings.Contains(path, events.RequestPrefix):
			request := strings.SplitN(kube.TextAt(is), `"`, 5)
			parts = append(parts, "request "+request[min(3, len(request)-1)])
		case after.Key.Kind == "Secret" || len(compact(is)) > longestValue:
			parts = append(parts, path)
		default:
			parts = append(parts, path+" = "+compact(is))
		}
	}
	walk("", before.Tree, after.Tree)
	if len(parts) == 0 {
		return "only its stamp"
	}
	return strings.Join(parts, ", ")
}

func (s *simulation) tellRecord(id events.HistoryID, record events.Record) {
	if s.story == nil {
		return
	}
	var parts []string
	for _, event := range slices.Concat(record.Facts, record.Decisions) {
		if text := describeEvent(event); text != "" {
			parts = append(parts, text)
		}
	}
	if s.story.verbose {
		parts = []string{fmt.Sprintf("#%d %s => %s", record.Position, compact(record.Facts), compact(record.Decisions))}
	}
	if len(parts) > 0 {
		s.tell(engineActor, "%s: %s", s.tellLife(s.checker.byID[id.Incarnation]), strings.Join(parts, "; "))
	}
}

func describeEvent(event events.Event) string {
	switch e := event.(type) {
	case events.RunStarted:
		return fmt.Sprintf("run %d (%s) starts", e.Run, e.Plan)
	case events.RunSucceeded:
		return fmt.Sprintf("run %d succeeds", e.Run)
	case events.RunFailed:
		return fmt.Sprintf("run %d fails: %s", e.Run, e.Message)
	case events.RunSuperseded:
		return fmt.Sprintf("run %d is superseded", e.Run)
	case events.RunResumed:
		return fmt.Sprintf("run %d goes on", e.Run)
	case events.StepStarted:
		return fmt.Sprintf("step %s starts", e.Step)
	case events.StepWaited:
		if e.Message != "" {
			return fmt.Sprintf("step %s waits: %s", e.Step, e.Message)
		}
	case events.InputsAwaited:
		return e.Message
	case events.CommandIssued:
		_, subject := e.ActsOn()
		return fmt.Sprintf("command %d: %s %s", e.Number, e.Verb, subject)
	case events.CommandDoubted:
		return fmt.Sprintf("command %d is in doubt", e.Number)
	case events.CommandDropped:
		return fmt.Sprintf("command %d is dropped", e.Number)
	case events.RequestAnswered:
		return "answers: " + e.Message
	case events.CheckpointFound:
		return "recovers from the checkpoint"
	case events.ReturnSeen:
		return "the instance is back"
	case events.Ended:
		return "the history ends"
	}
	return ""
}

// longestStory is how many lines are told. The rest make way, the earliest first, and last of all what users and faults did.
const longestStory = 70

// abridged leaves a verbose story whole.
func (t *story) abridged() []Line {
	if t.verbose {
		return t.lines
	}
	var lines []Line
	left := 0
	for i, line := range t.lines {
		if i < len(t.lines)-longestStory && (line.Actor != userActor && line.Actor != faultActor || len(lines) > longestStory) {
			left++
			continue
		}
		if left > 0 {
			lines, left = append(lines, Line{t.lines[i-1].Seconds, "", fmt.Sprintf("(%d lines left out)", left)}), 0
		}
		lines = append(lines, line)
	}
	return lines
}
