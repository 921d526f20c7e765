package sim

import (
	"fmt"
	"math/rand/v2"
	"slices"
)

const (
	aRequest stepSort = "post"
	aPoll    stepSort = "poll"
)

// addRequests draws from a stream of its own, and leaves most of the early designs as they were.
func (d *design) addRequests(number uint64) {
	roll := dice{rand.New(rand.NewPCG(number, 80))}
	if number%10 != 7 && (number < 200 || !roll.oneIn(4)) {
		return
	}
	d.notifies = !roll.oneIn(4)
	if len(d.plans) == 0 {
		d.plans = []planDesign{{name: "deploy"}}
	}
	for i := range d.plans {
		plan := &d.plans[i]
		step := stepDesign{sort: oneOf(roll, aRequest, aPoll), retried: roll.oneIn(4), forEach: roll.oneIn(4), ifEnabled: roll.oneIn(6)}
		step.name = fmt.Sprint(step.sort, len(plan.steps)+1)
		// Users delete the Secret along with all else, so a teardown must do without it.
		step.identity, step.withToken = step.name, plan.name != "delete" && roll.oneIn(2)
		plan.steps = slices.Insert(plan.steps, roll.IntN(len(plan.steps)+1), step)
	}
}

func (d *design) sendsToken() bool {
	return slices.ContainsFunc(d.plans, func(plan planDesign) bool {
		return slices.ContainsFunc(plan.steps, func(step stepDesign) bool { return step.withToken })
	})
}

func requestText(step stepDesign) tree {
	request := tree{"url": "http://${self.metadata.name}.${self.metadata.namespace}.svc/values/${self.spec.value}"}
	setIf(step.forEach, request, "https://api.example.com/items/${item}", "url")
	setIf(step.withToken, request, `Bearer ${secretValue("source", "token")}`, "headers", "Authorization")
	setIf(step.sort == aRequest, request, tree{"value": "${self.spec.value}"}, "body")
	setIf(step.sort == aPoll, request, "${response.body.done}", "until")
	return request
}

func notifyText() list { return list{tree{"http": tree{"url": "https://hooks.example.com/reckon"}}} }
