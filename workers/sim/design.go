package sim

import (
	"fmt"
	"math/rand/v2"
	"slices"
)

// design describes a generated Workflow, and the edits that its author may make. With no faults and no
// mistakes every design converges, and so does whatever is left when something is taken out of one.
type design struct {
	attached bool
	notifies bool
	// twin adds a second instance.
	twin      bool
	use       useSort
	resources []resourceDesign
	plans     []planDesign
	edits     []editDesign

	// withLets writes some values by way of let and files.
	withLets bool

	// These are only set by an edit.
	reworded, annotated, fieldRenamed, misspelt bool
}

type useSort int

const (
	noUse useSort = iota
	requiredUse
	heldUse
	optionalUse
	// ownChildUse reads one of the instance's own objects, which a mistake in the spec makes it keep changing.
	ownChildUse
)

// resourceSort is also the start of a resource's id.
type resourceSort string

const (
	aConfigMap   resourceSort = "settings"
	aDeployment  resourceSort = "server"
	aStatefulSet resourceSort = "members"
	aClaim       resourceSort = "volume"
	aPassword    resourceSort = "login"
	aSecretCopy  resourceSort = "token"
	aNamespace   resourceSort = "space"
	aJob         resourceSort = "task"
	aCustomKind  resourceSort = "widget"
	anInstance   resourceSort = "part"
)

type resourceDesign struct {
	sort resourceSort
	// name ends the object's name.
	id, name string
	deletion string
	// These are ids of earlier resources. One that is no longer there is passed over.
	reads, after, inside string
	// ifEnabled and ifUsed give it a when.
	ifEnabled, ifUsed bool
	// aliased takes the end of its name from the spec, and classed a field that cannot change.
	aliased, classed                            bool
	forEach, replace, adopt, manual, remote     bool
	reportDrift, ignoreReplicas, updateOnDelete bool
	// replicated gives a workload three pods.
	replicated bool
	chart      chartDesign
}

type planDesign struct {
	name                string
	onChange, onFailure string
	uninterruptible     bool
	scheduled           bool
	windowed            bool
	onChangeOfChart     bool
	steps               []stepDesign
}

// stepSort is also the start of a step's name. Some stand for a few steps that belong together.
type stepSort string

const (
	anApply       stepSort = "apply"
	aJobStep      stepSort = "job"
	aOnceJob      stepSort = "init"
	aCall         stepSort = "call"
	aCallWithUndo stepSort = "register"
	aWait         stepSort = "wait"
	aSleep        stepSort = "sleep"
	anApproval    stepSort = "ask"
	// aStop stops a server, runs a Job and starts the server again.
	aStop stepSort = "stop"
	// aRemake deletes a resource and applies it again.
	aRemake stepSort = "drop"
)

type stepDesign struct {
	sort           stepSort
	name, formerly string
	// identity is the name that it had at first.
	identity string
	// resource is what it acts on. An apply also takes all that are declared before that.
	resource                             string
	ifEnabled, forEach, retried, batched bool
	// withToken makes a request send a Secret's value.
	withToken bool
	// ownImage makes a Job run the image in the spec.
	ownImage bool
}

// dice makes a design's choices.
type dice struct{ *rand.Rand }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func oneOf[T any](d dice, items ...T) T { return items[d.IntN(len(items))] }

// newDesign keeps each design small, since a seed's few actions would be spread too thinly over a large one.
func newDesign(number uint64) design {
	roll := dice{rand.New(rand.NewPCG(number, 3))}
	d := design{attached: roll.oneIn(5), twin: roll.oneIn(4)}
	if roll.oneIn(2) {
		d.use = oneOf(roll, requiredUse, requiredUse, heldUse, heldUse, heldUse, optionalUse, optionalUse, ownChildUse)
	}
	for range oneOf(roll, 1, 1, 2, 2, 2, 3, 3, 4) {
		d.addResource(roll)
	}
	for _, name := range []string{"deploy", "update", "upgrade", "maintain", "delete"} {
		if roll.oneIn(3) || name == "deploy" && roll.oneIn(4) {
			d.addPlan(roll, name)
		}
	}
	for range 1 + roll.IntN(3) {
		d.addEdit(roll)
	}
	d.addRequests(number)
	d.addWindowsAndLets(number)
	d.addRestart(number)
	d.addChart(number)
	d.addReport(number)
	return d
}

func (d *design) addResource(roll dice) {
	sort := oneOf(roll, aConfigMap, aConfigMap, aConfigMap, aDeployment, aDeployment, aDeployment, aStatefulSet,
		aClaim, aClaim, aClaim, aClaim, aPassword, aPassword, aSecretCopy, aNamespace, aJob, aCustomKind, anInstance)
	id := fmt.Sprint(sort, len(d.resources)+1)
	r := resourceDesign{sort: sort, id: id, name: id, ifEnabled: roll.oneIn(4), ifUsed: d.use == optionalUse && roll.oneIn(2), adopt: roll.oneIn(4)}
	r.forEach = sort != aNamespace && sort != anInstance && roll.oneIn(7)
	if roll.oneIn(4) && sort != aJob {
		r.deletion = oneOf(roll, "Retain", "Retain", "Delete", "Confirm")
	}
	switch sort {
	case aConfigMap:
		r.aliased = !r.forEach && roll.oneIn(2) && !slices.ContainsFunc(d.resources, func(other resourceDesign) bool { return other.aliased })
		r.manual, r.remote, r.reportDrift = roll.oneIn(12), roll.oneIn(12), roll.oneIn(12)
	case aClaim:
		r.classed = roll.oneIn(3)
		r.replace = r.classed && !roll.oneIn(4)
	case aDeployment:
		r.ignoreReplicas = roll.oneIn(6)
	case aStatefulSet:
		r.updateOnDelete = roll.oneIn(2)
	case aPassword, aSecretCopy, aNamespace, aJob, aCustomKind, anInstance, aChart:
	}
	for _, earlier := range d.resources {
		switch {
		case earlier.manual:
		case earlier.sort == aNamespace && sort != aNamespace && sort != aSecretCopy && !r.remote && !roll.oneIn(4):
			r.inside = earlier.id
		case roll.oneIn(4):
			r.after = earlier.id
		case roll.oneIn(4) && !earlier.forEach && !earlier.remote && sort != aJob:
			r.reads = earlier.id
		}
	}
	d.resources = append(d.resources, r)
}

func (d *design) addPlan(roll dice, name string) {
	p := planDesign{name: name}
	sorts := []stepSort{anApply, anApply, aJobStep, aJobStep, aCall, aWait, aSleep, anApproval}
	switch name {
	case "deploy":
		sorts = append(sorts, aOnceJob, aOnceJob, aOnceJob, aOnceJob, aCallWithUndo, aCallWithUndo)
	case "update":
		p.onFailure = oneOf(roll, "", "", "rollback")
	case "upgrade":
		p.onChange, p.onFailure = oneOf(roll, "spec.image", "spec.image", "spec.image", "revision"), oneOf(roll, "", "rollback", "rollback", "maintain")
		p.uninterruptible = roll.oneIn(3)
		sorts = append(sorts, anApproval)
	case "maintain":
		p.scheduled = roll.oneIn(8)
		sorts = []stepSort{aJobStep, aCall, aStop, aStop, aStop, aRemake, aRemake, anApply}
	case "delete":
		sorts = []stepSort{aJobStep, aJobStep, aJobStep, aCall, aSleep, anApproval}
	}
	for range oneOf(roll, 1, 1, 2, 2, 3) {
		step := stepDesign{sort: oneOf(roll, sorts...), resource: oneOf(roll, d.resources...).id, retried: roll.oneIn(5), batched: roll.oneIn(2)}
		step.name = fmt.Sprint(step.sort, len(p.steps)+1)
		step.identity = step.name
		if server := slices.IndexFunc(d.resources, resourceDesign.runsPods); step.sort == aStop && server >= 0 {
			step.resource = d.resources[server].id
		}
		if step.sort == aJobStep || step.sort == aCall {
			step.ifEnabled, step.forEach, step.ownImage = roll.oneIn(6), roll.oneIn(8), name != "delete" && roll.oneIn(3)
		}
		p.steps = append(p.steps, step)
	}
	d.plans = append(d.plans, p)
}

func (r resourceDesign) runsPods() bool { return r.sort == aDeployment || r.sort == aStatefulSet }

// resource gives nil if there is none with the id.
func (d *design) resource(id string) *resourceDesign {
	if i := slices.IndexFunc(d.resources, func(r resourceDesign) bool { return r.id == id }); i >= 0 {
		return &d.resources[i]
	}
	return nil
}

func (d *design) has(sort resourceSort) bool {
	return slices.ContainsFunc(d.resources, func(r resourceDesign) bool { return r.sort == sort })
}

func (d *design) clone() *design {
	clone := *d
	clone.resources, clone.plans, clone.edits = slices.Clone(d.resources), slices.Clone(d.plans), slices.Clone(d.edits)
	for i := range clone.plans {
		clone.plans[i].steps = slices.Clone(clone.plans[i].steps)
	}
	return &clone
}

// simpler lists the designs that have one thing less, those that lose the most first.
func (d *design) simpler() []*design {
	var all []*design
	try := func(applies bool, change func(*design)) {
		if applies {
			all = append(all, d.clone())
			change(all[len(all)-1])
		}
	}
	try(d.twin, func(s *design) { s.twin = false })
	for i := range d.plans {
		try(true, func(s *design) { s.plans = slices.Delete(s.plans, i, i+1) })
	}
	for i := range d.resources {
		try(len(d.resources) > 1, func(s *design) { s.resources = slices.Delete(s.resources, i, i+1) })
	}
	for i := range d.edits {
		try(true, func(s *design) { s.edits = slices.Delete(s.edits, i, i+1) })
	}
	try(d.use != noUse, func(s *design) { s.use = noUse })
	try(d.withLets, func(s *design) { s.withLets = false })
	try(d.notifies, func(s *design) { s.notifies = false })
	try(d.attached, func(s *design) { s.attached = false })
	for i, p := range d.plans {
		for j, step := range p.steps {
			try(len(p.steps) > 1, func(s *design) { s.plans[i].steps = slices.Delete(s.plans[i].steps, j, j+1) })
			plain := stepDesign{sort: step.sort, name: step.name, identity: step.identity, resource: step.resource}
			try(step != plain, func(s *design) { s.plans[i].steps[j] = plain })
		}
		try(p.windowed, func(s *design) { s.plans[i].windowed = false })
		try(p.onFailure != "", func(s *design) { s.plans[i].onFailure = "" })
		try(p.scheduled || p.uninterruptible, func(s *design) { s.plans[i].scheduled, s.plans[i].uninterruptible = false, false })
	}
	for i, r := range d.resources {
		plain := resourceDesign{sort: r.sort, id: r.id, name: r.name}
		try(r != plain, func(s *design) { s.resources[i] = plain })
		try(r.forEach, func(s *design) { s.resources[i].forEach = false })
		try(r.ifEnabled || r.ifUsed, func(s *design) { s.resources[i].ifEnabled, s.resources[i].ifUsed = false, false })
		try(r.reads != "" || r.after != "", func(s *design) { s.resources[i].reads, s.resources[i].after = "", "" })
		try(r.chart.hooks, func(s *design) { s.resources[i].chart.hooks = false })
		try(r.chart.token, func(s *design) { s.resources[i].chart.token = false })
		try(r.adopt, func(s *design) { s.resources[i].adopt = false })
	}
	return all
}
