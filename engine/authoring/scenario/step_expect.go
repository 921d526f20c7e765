package scenario

import (
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
	"github.com/reckon-dev/reckon/events"
)

func expectFormat() *schema.Schema {
	return schema.ObjectOf(schema.Fields{
		"state":  oneOf("Ready", "Reconciling", "Stalled", "Degraded", "Suspended", "Deleting", "Ended"),
		"reason": {Type: document.TypeString, Pattern: "^[A-Z][A-Za-z]+$"},
		"ran":    nil,
		"notRun": nil,
		"that":   nil,
	})
}

func (c *compiler) expect(n document.Node) *Expectation {
	if len(n.Keys()) == 0 {
		c.KeyErrorf(n, "checks nothing; give it state, reason, ran, notRun or that, as in expect: {state: Ready}")
	} else {
		c.fits(n, expectFormat())
	}
	e := &Expectation{State: n.Get("state").Text(), Reason: events.Reason(n.Get("reason").Text())}
	for _, key := range n.Keys() {
		switch key {
		case "ran":
			e.Ran = c.plansAndSteps(n.Get(key))
		case "notRun":
			e.NotRun = c.plansAndSteps(n.Get(key))
		case "that":
			for _, item := range c.oneOrMore(n.Get(key), `"${self.status.ready}"`) {
				e.That = append(e.That, c.condition(item))
			}
		}
	}
	return e
}

func (c *compiler) plansAndSteps(list document.Node) (names []string) {
	for _, n := range c.oneOrMore(list, "[PLAN/STEP]") {
		switch {
		case !c.fits(n, schema.String()):
		case strings.Contains(n.Text(), "/"):
			c.findStep(n, n.Text())
		default:
			c.isPlan(n, n.Text())
		}
		names = append(names, n.Text())
	}
	return names
}

// condition falls back on earlier revisions, so that it can ask what became of a resource that an edit removed.
func (c *compiler) condition(n document.Node) Condition {
	if !c.fits(n, schema.String()) {
		return Condition{}
	}
	var problems document.Problems
	for _, revision := range slices.Backward(c.tested) {
		if c.conditions[revision] == nil {
			c.conditions[revision] = workflow.NewConditionCompiler(revision, c.files.Schemas)
		}
		template, found := c.conditions[revision].Compile(n)
		if template != nil {
			c.checkVariables(n, template.Mentions())
			return Condition{template, revision}
		}
		if problems == nil {
			problems = found
		}
	}
	c.others = append(c.others, problems...)
	return Condition{}
}

func (c *compiler) checkVariables(n document.Node, variables []string) {
	if len(variables) == 0 {
		c.Errorf(n, "reads nothing, so it checks nothing; read self, outputs, or the id of a use or resource")
	}
	for _, name := range []string{expr.VarRun, expr.VarPrevious} {
		if slices.Contains(variables, name) {
			c.Errorf(n, "%s does not exist in a scenario; read self, outputs, or the id of a use or resource", name)
		}
	}
}
