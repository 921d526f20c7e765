package timeline

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/reckon-dev/reckon/events"
)

func TestRepeatsAreDroppedAndBreaksAreMarked(t *testing.T) {
	seen := func(uid string, version uint64, value int) events.Observation {
		return events.Observation{
			Watch: events.Watch{Role: events.RoleShared, Kind: "ConfigMap"}, Change: events.Seen, Name: "c", UID: uid, Epoch: 1, ResourceVersion: version,
			Object: fmt.Appendf(nil, `{"metadata":{"resourceVersion":"%d"},"value":%d}`, version, value),
		}
	}
	reference, listed, restored, left := seen("a", 11, 2), seen("b", 20, 1), seen("a", 10, 1), seen("a", 12, 1)
	reference.Role, reference.Object = events.RoleReference, []byte(`{"metadata":{}}`)
	listed.Gap, restored.Epoch = true, 2
	left.Change, left.Epoch, left.Object = events.Left, 2, nil

	var merged Timeline
	var got []string
	for _, observation := range []events.Observation{
		seen("a", 10, 1), seen("a", 11, 2), seen("a", 11, 2), reference, seen("a", 10, 1), seen("a", 12, 3), listed, restored, left, left,
	} {
		if entry, news := merged.Add(observation); news {
			got = append(got, fmt.Sprintf("%s %s%s gap=%t rewound=%t %v", entry.What, entry.UID, entry.PreviousUID, entry.Gap, entry.Rewound, entry.Fields))
		}
	}
	want := []string{
		"Seen a gap=false rewound=false []",
		"Changed a gap=false rewound=false [value: 1 -> 2]",
		"Changed a gap=false rewound=false [value: 2 -> 3]",
		"Recreated ba gap=true rewound=false []",
		"Recreated ab gap=false rewound=true []",
		"Deleted a gap=false rewound=false []",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
