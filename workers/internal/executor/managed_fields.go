package executor

import (
	"reflect"
	"slices"
	"strings"

	kjson "k8s.io/apimachinery/pkg/util/json"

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
	ours   fieldSets
	others []otherOwner
}

type otherOwner struct {
	manager, time string
	fieldSets
}

func ownersOf(object map[string]any) (all owners) {
	for _, entry := range kube.ListAt(object, "metadata", "managedFields") {
		fields := kube.MapAt(entry, "fieldsV1")
		if isOurApply(entry) {
			all.ours = append(all.ours, fields)
		} else {
			all.others = append(all.others, otherOwner{kube.TextAt(entry, "manager"), kube.TextAt(entry, "time"), fieldSets{fields}})
		}
	}
	return all
}

// theirs gives the field sets of every manager but Reckon's applies.
func (o owners) theirs() (sets fieldSets) {
	for _, other := range o.others {
		sets = append(sets, other.fieldSets...)
	}
	return sets
}

func isOurApply(entry any) bool {
	return kube.TextAt(entry, "manager") == kube.FieldManager && kube.TextAt(entry, "operation") == "Apply"
}

func (o owners) field(name string) owners {
	return o.descend(func(c fieldSets) fieldSets { return c.field(name) })
}

func (o owners) item(item any) owners {
	return o.descend(func(c fieldSets) fieldSets { return c.item(item) })
}

func (o owners) descend(step func(fieldSets) fieldSets) owners {
	below := owners{ours: step(o.ours)}
	for _, other := range o.others {
		other.fieldSets = step(other.fieldSets)
		if len(other.fieldSets) > 0 {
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

// LastManager names the field manager, other than Reckon and Kubernetes' own, that last wrote
// to an object's metadata or spec. It is empty if there is none.
func LastManager(object map[string]any) string {
	var found, latest string
	for _, entry := range kube.ListAt(object, "metadata", "managedFields") {
		manager, at := kube.TextAt(entry, "manager"), kube.TextAt(entry, "time")
		// The times are all RFC 3339 in UTC, so they sort as text.
		if manager != kube.FieldManager && !isKubernetes(manager) && kube.TextAt(entry, "subresource") != "status" && at >= latest {
			found, latest = manager, at
		}
	}
	return found
}

// fieldSets holds, for one place in an object, the node of each field manager that owns something there.
type fieldSets []map[string]any

func (c fieldSets) field(name string) fieldSets {
	var below fieldSets
	for _, node := range c {
		if child := kube.MapAt(node, "f:"+name); child != nil {
			below = append(below, child)
		}
	}
	return below
}

// item descends to an item of a list that is merged by key.
func (c fieldSets) item(item any) fieldSets {
	var below fieldSets
	for _, node := range c {
		for element := range node {
			if key, ok := strings.CutPrefix(element, "k:"); ok && hasKey(item, key) {
				below = append(below, kube.MapAt(node, element))
			}
		}
	}
	return below
}

func hasKey(item any, key string) bool {
	var fields map[string]any
	if kjson.Unmarshal([]byte(key), &fields) != nil {
		return false
	}
	for name, value := range fields {
		if !reflect.DeepEqual(kube.ValueAt(item, name), value) {
			return false
		}
	}
	return true
}

// whole reports that the place is owned, and only as one piece.
func (c fieldSets) whole() bool {
	for _, node := range c {
		if len(node) > 0 {
			return false
		}
	}
	return len(c) > 0
}
