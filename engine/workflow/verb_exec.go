package workflow

import (
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
	"github.com/reckon-dev/reckon/events"
)

// VerbExec runs a command in a pod. The step's Body gives the pod, the container and the command.
const VerbExec Verb = "exec"

var execVerb = &verbSpec{
	name:   VerbExec,
	traits: Traits{RunsInPod: true, HasOutput: true, HasSideEffects: true},
	body: schema.ObjectOf(schema.Fields{
		"pod":       podField,
		"container": textField("Which container; by default the one that kubectl exec would take."),
		"command":   schema.AnyValue().Describe("The program and its arguments, as a list. No shell reads them."),
	}).Require("pod", "command").Describe("Runs a command in one of the instance's pods, at most once for each attempt. Its standard output is the step's output."),
	compile: compileExec,
	check:   checkExec,
}

var execSchema = schema.ObjectOf(schema.Fields{"pod": schema.String(), "container": schema.String(), "command": schema.ListOf(nil)})

func compileExec(c *compiler, n document.Node, s *Step, at site) {
	exec, reported := n.Get("exec"), c.ErrorCount()
	command := exec.Get("command")
	text := strings.TrimSpace(command.Text())
	isExpression := strings.HasPrefix(text, "${") && strings.HasSuffix(text, "}")
	if command.Present() && len(command.Items()) == 0 && !isExpression {
		c.Errorf(command, `must be a list of the program and its arguments, such as [server, drain]; for a script write [sh, -c, "..."]`)
	}
	for _, word := range command.Items() {
		if _, isText := document.ScalarText(word.Value); !isText {
			c.Errorf(word, "must be text, and YAML reads this as %s; put it in quotes", document.DescribeType(document.TypeOf(word.Value)))
		}
	}
	if c.ErrorCount() == reported && hasOnlyFieldsOf(execSchema, exec) {
		at = at.wanting(execSchema)
	}
	s.Body, s.Timeout = c.template(exec, at), defaultTimeout
	s.needs(s.Body)
}

// hasOnlyFieldsOf is false of a value whose shape the format has refused, so that the checker does not report it again.
func hasOnlyFieldsOf(want *schema.Schema, n document.Node) bool {
	for _, key := range n.Keys() {
		if want.Properties[key] == nil {
			return false
		}
	}
	return n.IsObject()
}

func checkExec(k *checker, n document.Node, s *Step) {
	k.checkHasPods(n, s, func(ref events.Ref) bool { return ref.IsWorkload() || ref.IsPod() })
	words := n.Get("exec").Get("command").Items()
	if len(words) == 1 && strings.Contains(words[0].Text(), " ") && !strings.Contains(words[0].Text(), "${") {
		k.Warnf(words[0], "is taken as the name of one program, since no shell splits it; make each word an item of the list")
	}
}
