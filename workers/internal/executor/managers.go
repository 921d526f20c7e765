package executor

import (
	"reflect"
	"strings"

	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/reckon-dev/reckon/internal/kube"
)

// Rival names the field manager, other than Reckon and Kubernetes' own, that last wrote
// to an object's metadata or spec. It is empty if there is none.
func Rival(object map[string]any) string {
	var rival, latest string
	for _, entry := range listAt(object, "metadata", "managedFields") {
		manager, at := textAt(entry, "manager"), textAt(entry, "time")
		// The times are all RFC 3339 in UTC, so they sort as text.
		if manager != kube.FieldManager && !isKubernetes(manager) && textAt(entry, "subresource") != "status" && at >= latest {
			rival, latest = manager, at
		}
	}
	return rival
}

// claims holds, for one place in an object, the node of each field manager that owns something there.
type claims []map[string]any

// claimsOn splits an object's managed fields into those of Reckon's applies and the rest.
func claimsOn(object map[string]any) (ours, theirs claims) {
	for _, entry := range listAt(object, "metadata", "managedFields") {
		fields := mapAt(entry, "fieldsV1")
		if isOurApply(entry) {
			ours = append(ours, fields)
		} else {
			theirs = append(theirs, fields)
		}
	}
	return ours, theirs
}

func (c claims) field(name string) claims {
	var below claims
	for _, node := range c {
		if child := mapAt(node, "f:"+name); child != nil {
			below = append(below, child)
		}
	}
	return below
}

// item descends to an item of a list that is merged by key.
func (c claims) item(item any) claims {
	var below claims
	for _, node := range c {
		for element := range node {
			if key, ok := strings.CutPrefix(element, "k:"); ok && hasKey(item, key) {
				below = append(below, mapAt(node, element))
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
		if !reflect.DeepEqual(valueAt(item, name), value) {
			return false
		}
	}
	return true
}

// whole reports that the place is owned, and only as one piece.
func (c claims) whole() bool {
	for _, node := range c {
		if len(node) > 0 {
			return false
		}
	}
	return len(c) > 0
}
