package workflow

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
)

// SplitStepName takes apart the name that a step of a group has in a run, GROUP/ITEM/STEP. Any other name has no group and no item.
func SplitStepName(name string) (group, item, step string) {
	group, rest, _ := strings.Cut(name, "/")
	item, step, inItem := strings.Cut(rest, "/")
	if !inItem {
		return "", "", name
	}
	return group, item, step
}

// DeclaredName gives the name that a run's step has in its plan: GROUP/STEP for GROUP/ITEM/STEP.
func DeclaredName(name string) string {
	if group, _, step := SplitStepName(name); group != "" {
		return group + "/" + step
	}
	return name
}

// NameInItem gives the name that a step of a group, GROUP/STEP, has in one item.
func NameInItem(declared, item string) string {
	return strings.Replace(declared, "/", "/"+item+"/", 1)
}

// ShortName is the step's name without its group's.
func (s *Step) ShortName() string { return s.Name[strings.Index(s.Name, "/")+1:] }

// OutputPath is where expressions read the step's output, under outputs. For a step of a group that holds within the group.
func (s *Step) OutputPath(plan string) document.Path {
	return append(document.Path{plan}, strings.Split(s.Name, "/")...)
}

// StepNodes lists the declarations of a plan's steps, each group followed by its own.
func StepNodes(plan document.Node) (nodes []document.Node) {
	for _, n := range plan.Get("steps").Items() {
		nodes = append(append(nodes, n), n.Get("steps").Items()...)
	}
	return nodes
}

// withGroupSteps puts the steps of each group after it.
func withGroupSteps(steps []*Step) (all []*Step) {
	for _, step := range steps {
		all = append(append(all, step), step.Steps...)
	}
	return all
}

// group compiles the steps of a group.
func (c *compiler) group(n document.Node, group *Step, at site) {
	if at.group != nil {
		c.KeyErrorf(n.Get("steps"), "a group cannot hold another; give the steps inside %s their own forEach", at.group.Name)
		return
	}
	list := n.Get("steps").Items()
	if len(list) > maxGroupSteps { // already reported
		return
	}
	at.group, at.items = group, group.ForEach
	group.Steps = c.steps(list, at, "step of this group")
	for _, step := range group.Steps {
		step.Group, step.Name = group, group.Name+"/"+step.Name
		for i, earlier := range step.After {
			step.After[i] = group.Name + "/" + earlier
		}
	}
	oneAtATime := group.Parallel == nil || n.Get("parallel").Value == int64(1)
	for _, inner := range list {
		c.refuseInGroup(inner, oneAtATime)
	}
}

// refuseInGroup reports the fields that assume a step to run once in each run.
func (c *compiler) refuseInGroup(n document.Node, oneAtATime bool) {
	for _, key := range []string{"once", "formerly"} {
		if n.Get(key).Present() {
			c.KeyErrorf(n.Get(key), "goes on the group, not on a step inside it")
		}
	}
	if undo := n.Get("call").Get("undo"); undo.Present() {
		c.KeyErrorf(undo, "cannot be in a group; make the call a step of the plan, with its own forEach")
	}
	if with := n.Get("with"); with.Present() && !oneAtATime {
		c.KeyErrorf(with, "items that run together would each lay their own fields over the same objects; leave out the group's parallel")
	}
}

// misplacedOutput says what to write for a read of outputs.PLAN.STEP, if that step is in the reader's own group.
func (c *compiler) misplacedOutput(path document.Path, at site) string {
	if at.group == nil || len(path) < 2 || path[0] != at.plan.Name {
		return ""
	}
	isNamed := func(n document.Node) bool { return n.Get("name").Text() == path[1] }
	if !slices.ContainsFunc(at.group.node.Get("steps").Items(), isNamed) || slices.ContainsFunc(at.plan.node.Get("steps").Items(), isNamed) {
		return ""
	}
	return fmt.Sprintf("%s is a step of the group %s; write %s", path[1], at.group.Name, document.Path{expr.VarOutputs, path[0], at.group.Name, path[1]})
}

// collectStepReads notes what must be kept of the steps' items and outputs. All of that goes into checkpoints, which are small.
func (r *Revision) collectStepReads() {
	itemReads, outputReads := map[*expr.Template]document.Paths{}, map[*Step]document.Paths{}
	for _, t := range r.templates {
		for _, read := range t.Reads() {
			switch read.Variable {
			case expr.VarItem:
				itemReads[t.site.items] = append(itemReads[t.site.items], read.Path)
			case expr.VarOutputs:
				outputReads[t.site.group] = append(outputReads[t.site.group], read.Path)
			}
		}
	}
	for _, plan := range r.Plans {
		for _, step := range plan.Steps {
			for group, paths := range outputReads {
				step.OutputIsRead = step.OutputIsRead || group != step && slices.ContainsFunc(paths, step.OutputPath(plan.Name).Overlaps)
			}
			if step.ForEach != nil && (step.Steps != nil || step.ItemsArePods()) {
				step.ItemReads = append(document.Paths{{"name"}, {"namespace"}}, itemReads[step.ForEach]...).Minimal()
			}
		}
	}
}

// itemOutputsSchema describes the outputs of one item of a group.
func itemOutputsSchema(group *Step) *schema.Schema {
	item := schema.ObjectOf(schema.Fields{})
	for _, step := range group.Steps {
		if step.Verb.Traits().HasOutput || step.Verb == "" {
			item.Properties[step.ShortName()] = nil
		}
	}
	return item
}

// outputsAt describes outputs as a template sees it. Within a group, the group's name stands for the present item.
func (k *checker) outputsAt(at site) *schema.Schema {
	if at.group == nil {
		return k.outputs
	}
	if k.groupOutputs[at.group] == nil {
		outputs := schema.ObjectOf(maps.Clone(k.outputs.Properties))
		steps := schema.ObjectOf(maps.Clone(outputs.Properties[at.plan.Name].Properties))
		steps.Properties[at.group.Name], outputs.Properties[at.plan.Name] = itemOutputsSchema(at.group), steps
		k.groupOutputs[at.group] = outputs
	}
	return k.groupOutputs[at.group]
}

// checkItemOutputs refuses a read of an output that the item cannot have yet, since the step would wait for it in vain.
func (k *checker) checkItemOutputs(plan *Plan, reader *Step) {
	for _, other := range reader.Group.Steps {
		path := append(document.Path{expr.VarOutputs}, other.OutputPath(plan.Name)...)
		reads := slices.ContainsFunc(reader.reads, func(read expr.Read) bool {
			return read.Variable == expr.VarOutputs && read.Path.HasPrefix(path[1:])
		})
		if reads && (other == reader || follows(plan, other, reader)) {
			k.Errorf(reader.node.Get("name"), "reads %s, which this item cannot have yet; put the step after %s", path, other.ShortName())
		}
	}
}
