package sim

import (
	"math/rand/v2"

	"github.com/reckon-dev/reckon/internal/kube"
)

// addWindowsAndLets draws from a stream of its own, and leaves most of the early designs as they were.
func (d *design) addWindowsAndLets(number uint64) {
	roll := dice{rand.New(rand.NewPCG(number, 0x77696e646f77))}
	if number%10 != 7 && (number < 200 || !roll.oneIn(4)) {
		return
	}
	d.withLets = roll.oneIn(2)
	if len(d.plans) == 0 || d.plans[0].name == "delete" {
		d.addPlan(roll, "update")
	}
	for i := range d.plans {
		d.plans[i].windowed = d.plans[i].name != "delete" && !roll.oneIn(4)
	}
}

// windowText is closed when a play begins, and opens and closes several times during a long one.
func windowText() tree { return tree{"schedule": "*/2 * * * *", "duration": "20s"} }

// moveToLets has a Workflow's spec take by way of let and files what it would otherwise read or say in place.
func moveToLets(spec tree) {
	moved := map[any]any{"${self.spec.value}": "${values.value}", "${self.spec.image}": "${image}", "${self.spec.enabled}": "${enabled}", "tool": `${files["tool"]}`}
	var move func(value any) any
	move = func(value any) any {
		switch value := value.(type) {
		case tree:
			for key, field := range value {
				value[key] = move(field)
			}
			if value["retries"] != nil {
				value["retries"] = "${values.retries}"
			}
		case list:
			for i, item := range value {
				value[i] = move(item)
			}
		case string:
			if replacement := moved[value]; replacement != nil {
				return replacement
			}
		}
		return value
	}
	move(spec["plans"])
	for _, resource := range kube.ListAt(move(spec["resources"])) {
		kube.MapAt(resource)["timeout"] = "${values.minutes}m"
	}
	spec["files"] = tree{"tool": "tool"}
	spec["let"] = tree{
		"image": "${self.spec.image}", "enabled": "${self.spec.enabled}", "wanted": "${self.spec}",
		"values": tree{"value": "${wanted.value}", "retries": int64(1), "minutes": int64(10)},
	}
}
