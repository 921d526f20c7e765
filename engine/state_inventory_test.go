package engine

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/reckon-dev/reckon/events"
)

func TestAnInventoryIsASortedMapWhoseCopiesStand(t *testing.T) {
	type version struct {
		Inventory
		want map[events.Ref]*Entry
	}
	random := rand.New(rand.NewPCG(1, 2))
	anyRef := func() events.Ref {
		return events.Ref{Target: fmt.Sprint(random.IntN(20)), Group: []string{"", "batch"}[random.IntN(2)], Kind: "Job", Name: fmt.Sprint(random.IntN(12))}
	}
	now, versions := version{want: map[events.Ref]*Entry{}}, []version{{}}
	for step := range 9000 {
		growing := step < 2000 || step > 8000
		switch ref, dice := anyRef(), random.IntN(10); {
		case growing && dice < 7:
			now.want[ref] = &Entry{Object: ref}
			now.put(now.want[ref])
		case dice == 9:
			if entry := now.edit(ref); now.want[ref] != nil {
				now.want[ref] = entry
			}
		default:
			now.remove(ref)
			delete(now.want, ref)
		}
		if step%50 == 0 {
			versions = append(versions, version{now.Inventory, maps.Clone(now.want)})
		}
	}
	for i, v := range versions {
		want := slices.SortedFunc(maps.Values(v.want), func(a, b *Entry) int { return a.Object.Compare(b.Object) })
		only := func(match func(*Entry) bool) []*Entry {
			return slices.DeleteFunc(slices.Clone(want), func(entry *Entry) bool { return !match(entry) })
		}
		ref := anyRef()
		if !slices.Equal(v.Sorted(), want) || v.Len() != len(want) || v.Get(ref) != v.want[ref] ||
			!slices.Equal(slices.Collect(v.in(ref.Target)), only(func(entry *Entry) bool { return entry.Object.Target == ref.Target })) ||
			v.jobs != len(only(func(entry *Entry) bool { return isJob(entry.Object) })) {
			t.Fatalf("version %d differs from a map with the same changes", i)
		}
		for _, earlier := range []version{versions[max(0, i-1)], versions[random.IntN(len(versions))]} {
			got := map[events.Ref]*Entry{}
			maps.Copy(got, earlier.want)
			for before, after := range v.Since(earlier.Inventory) {
				if before == after || before != nil && got[before.Object] != before || before == nil && got[after.Object] != nil {
					t.Fatalf("version %d: %v did not become %v", i, before, after)
				}
				if after == nil {
					delete(got, before.Object)
				} else {
					got[after.Object] = after
				}
			}
			if !maps.Equal(got, v.want) {
				t.Fatalf("version %d: some differences were not given", i)
			}
		}
	}
}
