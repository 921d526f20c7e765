package sim

import (
	"fmt"
	"math/rand/v2"
	"slices"
)

// aRestart is a group that runs a command in each pod of a workload, and evicts it.
const aRestart stepSort = "member"

// addRestart draws from a stream of its own, and leaves most early designs alone, so that their seeds keep their meaning.
func (d *design) addRestart(number uint64) {
	roll := dice{rand.New(rand.NewPCG(number, 19))}
	if number%10 != 7 && (number < 200 || !roll.oneIn(5)) {
		return
	}
	i := slices.IndexFunc(d.resources, resourceDesign.runsPods)
	if i < 0 {
		sort := oneOf(roll, aStatefulSet, aStatefulSet, aDeployment)
		id := fmt.Sprint(sort, len(d.resources)+1)
		i, d.resources = len(d.resources), append(d.resources, resourceDesign{sort: sort, id: id, name: id, updateOnDelete: sort == aStatefulSet && roll.oneIn(2)})
	}
	d.resources[i].replicated = true
	name := oneOf(roll, "maintain", "maintain", "update", "deploy")
	at := slices.IndexFunc(d.plans, func(p planDesign) bool { return p.name == name })
	if at < 0 {
		at, d.plans = len(d.plans), append(d.plans, planDesign{name: name})
	}
	step := stepDesign{sort: aRestart, name: string(aRestart), identity: string(aRestart), resource: d.resources[i].id, retried: roll.oneIn(2), batched: roll.oneIn(3)}
	d.plans[at].steps = append(d.plans[at].steps, step)
}

// restartTexts applies a workload and then restarts its pods, two at a time if the step is batched.
func (d *design) restartTexts(step stepDesign, r *resourceDesign) list {
	drain := tree{"name": "drain", "exec": tree{"pod": "${item.name}", "command": list{"server", "drain"}}}
	setIf(step.retried, drain, int64(1), "retries")
	group := tree{"name": step.name, "forEach": "${pods(" + r.id + ")}", "steps": list{
		drain,
		tree{"name": "restart", "evict": tree{"pod": "${item.name}"}},
		tree{"name": "check", "when": "${index == 0}", "wait": "${pods(" + r.id + ").all(p, p.name != '')}"},
	}}
	setIf(step.batched, group, int64(2), "parallel")
	return list{tree{"name": step.name + "-apply", "apply": d.upTo(r.id)}, group}
}
