package scenario

import (
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
	"github.com/reckon-dev/reckon/events"
)

func actionFormat() *schema.Schema {
	return oneOf(events.ActionRun, events.ActionApprove, events.ActionReject, events.ActionRetry, events.ActionSkip,
		events.ActionCancel, events.ActionSuspend, events.ActionResume, events.ActionAdopt, events.ActionAbandon)
}

func requestFormat() *schema.Schema {
	return schema.ObjectOf(schema.Fields{
		"action": actionFormat(), "plan": schema.String(), "args": schema.AnyObject(), "step": schema.String(), "target": schema.String(),
		"workflow": schema.String(),
	}).Require("action")
}

// requestFields has the actions that take each field.
var requestFields = map[string][]events.Action{
	"plan":   {events.ActionRun, events.ActionApprove, events.ActionReject, events.ActionRetry, events.ActionSkip, events.ActionCancel},
	"args":   {events.ActionRun},
	"step":   {events.ActionApprove, events.ActionReject, events.ActionSkip},
	"target": {events.ActionAbandon},
}

// builtInSteps are those of the engine's own that a request may name, and the window that it may skip.
var builtInSteps = []string{"approve", "converge", "prune", "undo", "window"}

func (c *compiler) request(n document.Node) *events.Request {
	action, format := n.Get("action"), requestFormat()
	if !n.IsObject() {
		action, format = n, actionFormat()
	}
	if !c.fits(n, format) {
		return nil
	}
	if n.Get("workflow").Present() {
		return c.rolloutRequest(n)
	}
	request := &events.Request{Action: events.Action(action.Text()), Plan: n.Get("plan").Text(), Target: n.Get("target").Text()}
	for _, key := range n.Keys() {
		if actions, isLimited := requestFields[key]; isLimited && !slices.Contains(actions, request.Action) {
			c.KeyErrorf(n.Get(key), "has no effect on %s", request.Action)
			return nil
		}
	}
	switch {
	case request.Action == events.ActionRun && request.Plan == "":
		c.Errorf(n, "name the plan to run, as in request: {action: run, plan: backup}")
	case request.Plan != "" && !c.isPlan(n.Get("plan"), request.Plan):
	case request.Action == events.ActionRun:
		request.Args = c.arguments(n.Get("args"), request.Plan)
	case n.Get("step").Present():
		c.requestStep(n.Get("step"), request)
	}
	return request
}

// rolloutRequest is one that is made of a Workflow.
func (c *compiler) rolloutRequest(n document.Node) *events.Request {
	var names []string
	for _, revision := range c.revisions {
		names = append(names, revision.Name)
	}
	slices.Sort(names)
	c.fits(n, schema.ObjectOf(schema.Fields{
		"action":   oneOf(events.ActionApprove, events.ActionReject, events.ActionRetry, events.ActionSkip, events.ActionSuspend, events.ActionResume),
		"workflow": oneOf(slices.Compact(names)...),
	}))
	return &events.Request{Action: events.Action(n.Get("action").Text()), Workflow: n.Get("workflow").Text()}
}

// requestStep takes a step's name with or without its plan.
func (c *compiler) requestStep(n document.Node, request *events.Request) {
	request.Step = n.Text()
	if plan, step, isPath := strings.Cut(n.Text(), "/"); isPath && (slices.Contains(c.planNames(), plan) || !c.isGroup(plan)) {
		request.Plan, request.Step = plan, step
	}
	group, rest, _ := strings.Cut(request.Step, "/")
	switch {
	case request.Action == events.ActionSkip && c.isGroup(group) && !strings.Contains(rest, "/"): // it may name an item
	case slices.Contains(builtInSteps, request.Step) && (request.Plan == "" || slices.Contains(c.planNames(), request.Plan)):
	case request.Plan != "":
		c.findStep(n, request.Plan+"/"+request.Step)
	case c.stepsNamed(workflow.DeclaredName(request.Step)) == nil:
		var names []string
		for _, step := range c.steps() {
			names = append(names, step.Name)
		}
		slices.Sort(names)
		c.Errorf(n, "no plan has a step %q%s", request.Step, document.Suggest(request.Step, slices.Compact(names)))
	}
}

// arguments gives them as text, as a request has them.
func (c *compiler) arguments(n document.Node, planName string) map[string]string {
	args := map[string]string{}
	for _, name := range n.Keys() {
		text, isScalar := document.ScalarText(n.Get(name).Value)
		if !isScalar {
			data, _ := document.EncodeJSON(n.Get(name).Value) // it was read as JSON
			text = string(data)
		}
		args[name] = text
	}
	for _, revision := range slices.Backward(c.tested) {
		if plan := revision.Plan(planName); plan != nil {
			if _, err := plan.Args(args); err != nil {
				c.KeyErrorf(n, "%v", err)
			}
			return args
		}
	}
	if len(args) > 0 && planName == planRollback {
		c.KeyErrorf(n, "rollback takes no arguments")
	}
	return args
}
