package sim

import (
	"fmt"
	"slices"
)

type editSort int

const (
	reword editSort = iota
	annotate
	renameObject
	renameResource
	removeResource
	addWhen
	setRetain
	setDelete
	// setConfirm is only for directed stories.
	setConfirm
	removePlan
	renameOnceStep
	// The rest are mistakes, which Reckon should refuse if they would do harm.
	renameOnceStepBarely
	renameField
	misspell
)

// editDesign is one edit of a generated Workflow. Making another takes it back.
type editDesign struct {
	sort     editSort
	resource string
}

func (d *design) addEdit(roll dice) {
	e := editDesign{
		sort: oneOf(roll, reword, reword, reword, annotate, renameObject, renameObject, renameResource, removeResource, addWhen,
			setRetain, setDelete, removePlan, renameOnceStep, renameOnceStepBarely, renameOnceStepBarely, renameField, misspell),
		resource: oneOf(roll, d.resources...).id,
	}
	edited, _ := d.edited(e)
	if edited == nil {
		e.sort = renameObject
	}
	if !slices.ContainsFunc(d.edits, func(other editDesign) bool { return other.sort == e.sort }) {
		d.edits = append(d.edits, e)
	}
}

// edited gives the design after an edit, and the edit in words. It is nil if the edit has nothing to act on.
func (d *design) edited(e editDesign) (after *design, words string) {
	after = d.clone()
	switch e.sort {
	case reword:
		after.reworded = true
		return after, "a description is reworded"
	case annotate:
		after.annotated = true
		return after, "its resources get an annotation"
	case misspell:
		after.misspelt = true
		return after, "an expression is misspelt"
	case renameField:
		if d.attached {
			return nil, ""
		}
		after.fieldRenamed = true
		return after, "the field shards is renamed shardCount"
	case removePlan:
		if len(d.plans) == 0 {
			return nil, ""
		}
		after.plans = after.plans[:len(d.plans)-1]
		return after, "the plan " + d.plans[len(d.plans)-1].name + " is removed"
	case renameOnceStep, renameOnceStepBarely:
		return after.withOnceStepRenamed(e.sort == renameOnceStep)
	case renameObject, renameResource, removeResource, addWhen, setRetain, setDelete, setConfirm:
	}
	return after.withResourceEdited(e)
}

func (d *design) withOnceStepRenamed(formerly bool) (*design, string) {
	for _, p := range d.plans {
		for i, step := range p.steps {
			if step.sort != aOnceJob {
				continue
			}
			p.steps[i].name = "format"
			if !formerly {
				return d, fmt.Sprintf("the step %s is renamed format", step.name)
			}
			p.steps[i].formerly = step.name
			return d, fmt.Sprintf("the step %s is renamed format, with formerly", step.name)
		}
	}
	return nil, ""
}

func (d *design) withResourceEdited(e editDesign) (*design, string) {
	r := d.resource(e.resource)
	switch {
	case r == nil:
	case e.sort == renameObject:
		r.name, r.aliased = r.name+"b", false
		return d, "the template of " + e.resource + " gets another name"
	case e.sort == renameResource:
		d.renameResource(e.resource, e.resource+"b")
		return d, fmt.Sprintf("the id %s becomes %[1]sb", e.resource)
	case e.sort == removeResource && len(d.resources) > 1:
		d.resources = slices.DeleteFunc(d.resources, func(r resourceDesign) bool { return r.id == e.resource })
		return d, "the resource " + e.resource + " is removed"
	case e.sort == addWhen && !r.ifEnabled:
		r.ifEnabled = true
		return d, "the resource " + e.resource + " gets a when"
	case e.sort == setRetain && r.deletion != "Retain" && r.sort != aJob:
		r.deletion = "Retain"
		return d, "the resource " + e.resource + " gets deletion: Retain"
	case e.sort == setDelete && r.deletion != "Delete":
		r.deletion = "Delete"
		return d, "the resource " + e.resource + " gets deletion: Delete"
	case e.sort == setConfirm:
		r.deletion = "Confirm"
		return d, "the resource " + e.resource + " gets deletion: Confirm"
	}
	return nil, ""
}

func (d *design) renameResource(from, to string) {
	var mentions []*string
	for i := range d.resources {
		r := &d.resources[i]
		mentions = append(mentions, &r.id, &r.reads, &r.after, &r.inside)
	}
	for _, p := range d.plans {
		for i := range p.steps {
			mentions = append(mentions, &p.steps[i].resource)
		}
	}
	for _, mention := range mentions {
		if *mention == from {
			*mention = to
		}
	}
}
