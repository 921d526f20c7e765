package engine

import (
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

func (s stepRunner) exec() progress {
	if result, sent := s.awaitReply(); sent {
		if !result.done() {
			return result
		}
		// Otherwise a lost history would leave its outcome unknown until the next command.
		s.checkpointDue = true
		reply := s.step.work().Reply
		return s.usableOutput(reply.Output, reply.Message, "its command")
	}
	value, err := s.definition.Body.Eval(s.scope())
	if err != nil {
		return s.renderer.explain(err, events.Local)
	}
	name, container := kube.TextAt(value, "pod"), kube.TextAt(value, "container")
	command, isCommand := wordsOf(kube.ValueAt(value, "command"))
	switch {
	case name == "":
		return fail(events.ReasonExpression, "steps[%s].exec.pod: must give a pod's name, as item.name does", s.definition.Name)
	case !isCommand:
		return fail(events.ReasonExpression, "steps[%s].exec.command: must give a list of texts, the first of which is the program", s.definition.Name)
	}
	pod, result := s.ownPod(name)
	result = result.and(s.itemsWithinLimit(len(encode(command))))
	if !result.done() {
		return result
	}
	return s.send(events.Command{Verb: events.VerbExec, As: s.renderer.revision.User, Exec: &events.Exec{Pod: pod, Container: container, Command: command}})
}

func wordsOf(value any) (words []string, ok bool) {
	list, _ := value.([]any)
	for _, element := range list {
		word, isText := document.ScalarText(element)
		if !isText {
			return nil, false
		}
		words = append(words, word)
	}
	return words, len(words) > 0 && words[0] != ""
}

// mayHaveRun reports whether the step's attempt has issued a command that must not be issued again.
func (s *State) mayHaveRun(run *Run, step *Step) bool {
	if step.Phase != Running || !step.Traits().RunsInPod {
		return false
	}
	pending := s.awaitingReply(events.StepID{Run: run.Number, Step: step.Name})
	return step.work().Reply != nil || pending != nil && pending.Traits().AtMostOnce
}
