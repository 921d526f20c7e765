package executor

import (
	"slices"

	"github.com/reckon-dev/reckon/internal/kube"
)

// kubernetesManagers are the field managers of Kubernetes' own controllers. k3s runs them all in one program.
var kubernetesManagers = []string{
	"kube-controller-manager", "clusterrole-aggregation-controller", "cloud-controller-manager",
	"kube-scheduler", "kube-apiserver", "kubelet", "k3s",
}

func isKubernetes(manager string) bool { return slices.Contains(kubernetesManagers, manager) }

// owners says who owns something at one place in an object.
type owners struct {
	ours   claims
	others []otherOwner
}

type otherOwner struct {
	manager, time string
	claims
}

func ownersOf(object map[string]any) (all owners) {
	for _, entry := range listAt(object, "metadata", "managedFields") {
		fields := mapAt(entry, "fieldsV1")
		if isOurApply(entry) {
			all.ours = append(all.ours, fields)
		} else {
			all.others = append(all.others, otherOwner{textAt(entry, "manager"), textAt(entry, "time"), claims{fields}})
		}
	}
	return all
}

func isOurApply(entry any) bool {
	return textAt(entry, "manager") == kube.FieldManager && textAt(entry, "operation") == "Apply"
}

func (o owners) field(name string) owners {
	return o.descend(func(c claims) claims { return c.field(name) })
}

func (o owners) item(item any) owners {
	return o.descend(func(c claims) claims { return c.item(item) })
}

func (o owners) descend(step func(claims) claims) owners {
	below := owners{ours: step(o.ours)}
	for _, other := range o.others {
		if other.claims = step(other.claims); len(other.claims) > 0 {
			below.others = append(below.others, other)
		}
	}
	return below
}

// takenWhole reports that others own the place in one piece, and Reckon has no share in it.
func (o owners) takenWhole() bool {
	return len(o.ours) == 0 && len(o.others) > 0 && !slices.ContainsFunc(o.others, func(other otherOwner) bool { return !other.whole() })
}

func (o owners) lastWriter() string {
	var last otherOwner
	for _, other := range o.others {
		if other.time >= last.time {
			last = other
		}
	}
	return last.manager
}
