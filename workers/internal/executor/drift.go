package executor

import (
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// namedFields bounds the fields that one drift names.
const namedFields = 3

// NoteDrift adds to a sight how its redacted object differs from the last apply, which is nil if it is not known.
func NoteDrift(sight *events.LiveState, applied *events.Desired, fingerprint string, object map[string]any) {
	if applied == nil {
		return
	}
	changed := Fingerprint(applied, object) != fingerprint
	drifts := driftsFrom(applied, changed, object)
	sight.Drifted = len(drifts) > 0
	sight.OnlyAdded = sight.Drifted && !changed
	replicas, counted := numberAt(object, "spec", "replicas")
	sight.ScaledToZero = counted && replicas == 0 &&
		slices.ContainsFunc(drifts, func(d difference) bool { return slices.Equal(d.path, []string{"spec", "replicas"}) })
	if !sight.Drifted && sight.Stamp != 0 {
		return
	}
	if !sight.Drifted {
		drifts = []difference{{path: []string{"metadata", "labels", events.LabelCommand}}}
	}
	writer := drifts[max(0, slices.IndexFunc(drifts, func(d difference) bool { return d.writer != "" }))].writer
	var fields []string
	for _, d := range drifts {
		if d.writer == writer && len(fields) < namedFields {
			fields = append(fields, fieldName(d.path))
		}
	}
	sight.Field, sight.Manager = clip(strings.Join(fields, ", ")), writer
	if writer == "" {
		sight.Manager, sight.ManagerUnknown = LastManager(object), true
	}
}

// driftsFrom goes by two things. The fingerprint shows whether a value has changed, and the managed fields show which, and by whom. They also
// show what no fingerprint covers: an addition to a value that is owned whole, such as a selector.
func driftsFrom(desired *events.Desired, changed bool, object map[string]any) []difference {
	differences := differencesFrom(desired, object)
	// The server's defaults and normal forms differ from the manifest too. So blame a field that Reckon still owns only if it has lost none.
	if changed && !slices.ContainsFunc(differences, func(d difference) bool { return d.lost }) {
		return differences
	}
	return slices.DeleteFunc(differences, func(d difference) bool { return !d.lost || d.byKubernetes || !changed && !d.whole })
}

// difference is a place where an object is not as its manifest says.
type difference struct {
	// path has a list item's name or index in brackets.
	path []string
	// lost means that Reckon no longer owns the place, and whole that it is a map or list which another now owns in one piece.
	lost, whole bool
	// writer is empty if nobody else owns the place, as after a removal. byKubernetes means that the writer is one of Kubernetes' controllers.
	writer       string
	byKubernetes bool
}

func fieldName(path []string) string {
	var name strings.Builder
	for i, step := range path {
		switch {
		case strings.HasPrefix(step, "["), i == 0:
			name.WriteString(step)
		case strings.ContainsAny(step, "./"):
			name.WriteString("[" + strconv.Quote(step) + "]")
		default:
			name.WriteString("." + step)
		}
	}
	return name.String()
}

func differencesFrom(desired *events.Desired, object map[string]any) []difference {
	manifest, kind := comparedPart(desired)
	if manifest == nil {
		return nil
	}
	c := comparer{hashed: kind == secretKind}
	c.compare(manifest, object, ignoredPaths(desired, kind), ownersOf(object), nil)
	return c.found
}

// comparer walks a manifest, the live object and its managed fields together.
type comparer struct {
	// hashed means that the object's data has been replaced by hashes, so only ownership tells of a change there.
	hashed bool
	found  []difference
}

func (c *comparer) compare(wanted, live any, ignored paths, at owners, path []string) {
	if wanted == nil || ignored.here() {
		return
	}
	fields, isMap := wanted.(map[string]any)
	items, isList := wanted.([]any)
	switch {
	case (isMap || isList) && at.takenWhole():
		if !equalButIgnored(wanted, live, ignored) {
			c.note(at, path, true)
		}
	case isMap:
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			c.compare(fields[name], kube.ValueAt(live, name), ignored.below(name), at.field(name), append(path, name))
		}
	case isList:
		c.compareItems(items, kube.ListAt(live), ignored, at, path)
	case c.hashed && len(path) == 2 && path[0] == "data":
		if len(at.ours) == 0 {
			c.note(at, path, false)
		}
	case live == nil && reflect.ValueOf(wanted).IsZero(): // the server leaves such a value out
	case wanted == "" && len(at.ours) > 0: // the server has filled it in
	case !reflect.DeepEqual(wanted, live):
		c.note(at, path, false)
	}
}

func (c *comparer) compareItems(wanted, live []any, ignored paths, at owners, path []string) {
	if at.ours.whole() {
		if !equalButIgnored(wanted, live, ignored) {
			c.note(at, path, false)
		}
		return
	}
	matched, byName := counterparts(wanted, live)
	for i, item := range wanted {
		label := kube.TextAt(item, "name")
		if !byName {
			label = strconv.Itoa(i)
			// Another's item may have been put before it.
			if j := slices.IndexFunc(live, func(other any) bool { return contains(other, item) }); j >= 0 {
				matched[i] = live[j]
			}
		}
		below := append(path, "["+label+"]") //nolint:gocritic // A path is copied when it is kept.
		if rest := ignored.item(i, item); matched[i] != nil {
			c.compare(item, matched[i], rest, at.item(matched[i]), below)
		} else if !rest.here() {
			c.note(owners{}, below, false)
		}
	}
}

func (c *comparer) note(at owners, path []string, whole bool) {
	found := difference{path: slices.Clone(path), lost: len(at.ours) == 0, whole: whole}
	if found.lost {
		found.writer = at.lastWriter()
		found.byKubernetes = isKubernetes(found.writer)
	}
	c.found = append(c.found, found)
}

// contains reports whether a live value has all that a manifest's has.
func contains(live, wanted any) bool {
	fields, isMap := wanted.(map[string]any)
	if !isMap {
		return wanted == nil || reflect.DeepEqual(live, wanted)
	}
	for name, value := range fields {
		if !contains(kube.ValueAt(live, name), value) {
			return false
		}
	}
	return true
}

func equalButIgnored(wanted, live any, ignored paths) bool {
	if ignored.here() {
		return true
	}
	fields, isMap := wanted.(map[string]any)
	items, isList := wanted.([]any)
	switch {
	case isMap:
		// A name that both have is compared once, or the time would double with each level.
		for _, name := range keysOfEither(fields, kube.MapAt(live)) {
			if !equalButIgnored(fields[name], kube.ValueAt(live, name), ignored.below(name)) {
				return false
			}
		}
		return true
	case isList:
		others := kube.ListAt(live)
		if len(others) < len(items) || len(others) > len(items) && !ignored.below().here() {
			return false
		}
		for i, item := range items {
			if !equalButIgnored(item, others[i], ignored.item(i, item)) {
				return false
			}
		}
		return true
	}
	return reflect.DeepEqual(wanted, live) || live == nil && reflect.ValueOf(wanted).IsZero()
}

// leftToKubernetes lists the paths that an apply must leave as Kubernetes' controllers have set them: an aggregated
// role's rules and, in a correction, any field that a controller has taken over. A run may set those, as a person may.
func (t *try) leftToKubernetes(manifest, live map[string]any) (left paths) {
	if t.kind == clusterRoleKind && manifest["aggregationRule"] != nil {
		left = append(left, []string{"rules"})
	}
	if t.command.Run != 0 {
		return left
	}
	for _, d := range differencesFrom(t.command.Desired, live) {
		if !d.byKubernetes {
			continue
		}
		for i, step := range d.path {
			d.path[i] = strings.TrimSuffix(strings.TrimPrefix(step, "["), "]")
		}
		left = append(left, d.path)
	}
	return left
}
