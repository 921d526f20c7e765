package executor

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/reckon-dev/reckon/internal/kube"
)

// An apply keeps the fields that a default or another writer has set. One of them can rule out what the manifest
// now asks for, as a defaulted rollingUpdate does the strategy Recreate, although the manifest alone is valid.

// maxDryRuns bounds the dry runs that look for such fields.
const maxDryRuns = 24

// extraField is a field or list item that the object has and its manifest lacks.
type extraField struct {
	// path has the names of the fields on the way, and elements the way as managed fields write it.
	path, elements []string
	// add puts it into the manifest, and gives the function that takes it out again.
	add func() (undo func())
}

// applyWithoutExtraFields repeats a refused apply without the extra fields that caused the refusal. If there are none, it returns the refusal.
func (t *try) applyWithoutExtraFields(ctx context.Context, refusal error) error {
	holdsValues := t.kind == secretKind || t.kind == configMapKind || t.command.Object.HoldsData()
	if !apierrors.IsInvalid(refusal) || aboutImmutableField(refusal) || aboutAllocation(refusal) || holdsValues {
		return refusal
	}
	live, err := t.live.Fields()
	if err != nil {
		return err
	}
	conflicting, err := t.findConflicting(ctx, live, refusal)
	if err != nil {
		return err
	}
	if len(conflicting) == 0 {
		return refusal
	}
	// An apply removes what only its manager owned, so the change and the removal are one write.
	before := t.live.Raw
	if err := t.patch(ctx, map[string]any{"managedFields": withOwnership(live, conflicting)}, nil); err != nil {
		return err
	}
	body, err := t.body(ctx, t.live, t.live, t.live.ResourceVersion)
	if err != nil {
		return err
	}
	err = t.send(ctx, body)
	if _, answered := statusOf(err); answered {
		// Give the fields back to their managers, or a later apply would remove them. If that fails too, the refusal is still the error to report.
		original, _ := kube.Object{Raw: before}.Fields()
		_ = t.patch(ctx, map[string]any{"managedFields": kube.ListAt(original, "metadata", "managedFields")}, nil)
	}
	return err
}

// findConflicting asks the server which extra fields, each added alone to a valid manifest, bring about a refusal again.
func (t *try) findConflicting(ctx context.Context, live map[string]any, refusal error) ([]extraField, error) {
	manifest, err := t.dryRunManifest(ctx)
	if err != nil {
		return nil, err
	}
	blamed := blamedFields(refusal)
	nearness := func(l extraField) (nearest int) {
		for _, field := range blamed {
			path, shared := strings.Split(field, "."), 0
			for shared < min(len(path), len(l.path)) && path[shared] == l.path[shared] {
				shared++
			}
			if shared >= len(path)-1 && l.path[0] != "metadata" && l.path[0] != "status" {
				nearest = max(nearest, shared)
			}
		}
		return nearest
	}
	candidates := slices.DeleteFunc(extraFieldsIn(manifest, live, ignoredPaths(t.command.Desired, t.kind), ownersOf(live), extraField{}),
		func(l extraField) bool { return nearness(l) == 0 })
	if len(candidates) == 0 {
		return nil, nil
	}
	slices.SortStableFunc(candidates, func(a, b extraField) int { return nearness(b) - nearness(a) })
	if err := t.dryRun(ctx, manifest); apierrors.IsInvalid(err) {
		return nil, nil
	} else if isTransient(err) {
		return nil, err
	}
	var conflicting []extraField
	for _, candidate := range candidates[:min(len(candidates), maxDryRuns)] {
		undo := candidate.add()
		err := t.dryRun(ctx, manifest)
		undo()
		if isTransient(err) {
			return nil, err
		}
		if !aboutAllocation(err) && slices.ContainsFunc(blamedFields(err), func(field string) bool { return slices.Contains(blamed, field) }) {
			conflicting = append(conflicting, candidate)
		}
	}
	return conflicting, nil
}

// isTransient is true of an error that says nothing about the request's content.
func isTransient(err error) bool {
	status, answered := statusOf(err)
	return err != nil && (!answered || status.Code >= 500 || apierrors.IsTooManyRequests(err))
}

var subscripts = regexp.MustCompile(`\[[^\]]*\]`)

// blamedFields leaves out indexes, which differ between a manifest and the object that it is merged with.
func blamedFields(err error) (fields []string) {
	for _, cause := range causesOf(err) {
		fields = append(fields, subscripts.ReplaceAllString(cause.Field, ""))
	}
	return fields
}

// extraFieldsIn passes over what only Reckon owns, which the apply removes anyway.
func extraFieldsIn(wanted, live map[string]any, ignored paths, at owners, parent extraField) (found []extraField) {
	for _, name := range slices.Sorted(maps.Keys(live)) {
		rest, below := ignored.below(name), at.field(name)
		place := extraField{path: append(slices.Clip(parent.path), name), elements: append(slices.Clip(parent.elements), "f:"+name)}
		switch {
		case rest.here(), below.ours.whole() && len(below.others) == 0, below.takenWhole() && wanted[name] != nil:
		case wanted[name] == nil && len(rest) == 0 && (len(below.ours) == 0 || len(below.others) > 0):
			place.add = setter(wanted, name, live[name])
			found = append(found, place)
		case kube.MapAt(wanted, name) != nil:
			found = append(found, extraFieldsIn(kube.MapAt(wanted, name), kube.MapAt(live, name), rest, below, place)...)
		case kube.ListAt(wanted, name) != nil:
			found = append(found, extraItems(wanted, kube.ListAt(live, name), rest, below, place)...)
		}
	}
	return found
}

// extraItems looks into a list of the parent, if that is merged by key.
func extraItems(parent map[string]any, live []any, ignored paths, at owners, list extraField) (found []extraField) {
	name := list.path[len(list.path)-1]
	wanted := kube.ListAt(parent, name)
	for i, item := range live {
		element, key := at.keyOf(item)
		rest, below := ignored.item(i, item), at.item(item)
		if element == "" || rest.here() {
			continue
		}
		place := extraField{path: list.path, elements: append(slices.Clip(list.elements), element)}
		same := slices.IndexFunc(wanted, func(other any) bool {
			// The manifest may leave part of a key, such as a port's protocol, to its default.
			return !slices.ContainsFunc(slices.Collect(maps.Keys(key)), func(field string) bool { return !contains(key[field], kube.ValueAt(other, field)) })
		})
		if same >= 0 && kube.MapAt(wanted[same]) != nil {
			found = append(found, extraFieldsIn(kube.MapAt(wanted[same]), kube.MapAt(item), rest, below, place)...)
		} else if len(below.others) > 0 {
			place.add = setter(parent, name, append(slices.Clip(wanted), withoutNodePort(item)))
			found = append(found, place)
		}
	}
	return found
}

func setter(fields map[string]any, name string, value any) func() func() {
	return func() func() {
		old, had := fields[name]
		fields[name] = value
		return func() {
			fields[name] = old
			if !had {
				delete(fields, name)
			}
		}
	}
}

// keyOf gives the element by which managed fields name a list's item, and the key in it. It is empty if they name none.
func (o owners) keyOf(item any) (element string, key map[string]any) {
	for _, node := range slices.Concat(o.ours, o.theirs()) {
		for element := range node {
			if text, ok := strings.CutPrefix(element, "k:"); ok && hasKey(item, text) && kjson.Unmarshal([]byte(text), &key) == nil {
				return element, key
			}
		}
	}
	return "", nil
}

// withOwnership changes an object's managed fields so that Reckon's applies alone own the extra fields, and returns them.
func withOwnership(live map[string]any, extras []extraField) []any {
	entries := kube.ListAt(live, "metadata", "managedFields")
	if !slices.ContainsFunc(entries, isOurApply) { // it is being adopted
		entries = append(entries, map[string]any{
			"manager": kube.FieldManager, "operation": string(metav1.ManagedFieldsOperationApply), "apiVersion": live["apiVersion"], "fieldsType": "FieldsV1",
		})
	}
	for _, entry := range entries {
		for _, l := range extras {
			if !isOurApply(entry) {
				disown(kube.MapAt(entry, "fieldsV1"), l.elements)
				continue
			}
			node := ensureMap(kube.MapAt(entry), "fieldsV1")
			for _, element := range l.elements {
				node = ensureMap(node, element)
			}
			clear(node)
		}
	}
	return entries
}

// disown also removes the nodes that it leaves empty, which would mean that their places are owned.
func disown(node map[string]any, elements []string) {
	child := kube.MapAt(node, elements[0])
	if len(elements) > 1 {
		if len(child) == 0 {
			return
		}
		disown(child, elements[1:])
	}
	if len(elements) == 1 || len(child) == 0 {
		delete(node, elements[0])
	}
}

// dryRun asks whether the server would create a manifest. Validation and admission come before the name is looked up, so a clash of names is a pass.
func (t *try) dryRun(ctx context.Context, manifest map[string]any) error {
	body := kube.Encode(manifest)
	if _, err := t.cluster.Create(ctx, t.name, body, true); err != nil && !apierrors.IsAlreadyExists(err) {
		return &requestError{verb: "create", err: err}
	}
	return nil
}

// dryRunManifest is what a create would send, less the ports and addresses that an existing Service may hold.
func (t *try) dryRunManifest(ctx context.Context) (map[string]any, error) {
	body, err := t.body(ctx, t.live, kube.Object{}, "")
	if err != nil {
		return nil, err
	}
	manifest, err := kube.Object{Raw: body}.Fields()
	if err != nil || t.kind != serviceKind {
		return manifest, err
	}
	spec := kube.MapAt(manifest, "spec")
	delete(spec, "healthCheckNodePort")
	if spec["clusterIP"] != "None" && kube.TextAt(spec, "type") != "ExternalName" {
		delete(spec, "clusterIP")
		delete(spec, "clusterIPs")
	}
	if serviceType := kube.TextAt(spec, "type"); serviceType == "NodePort" || serviceType == "LoadBalancer" {
		ports := kube.ListAt(spec, "ports")
		for i := range ports {
			ports[i] = withoutNodePort(ports[i])
		}
	}
	return manifest, nil
}

func withoutNodePort(item any) any {
	if kube.ValueAt(item, "nodePort") == nil {
		return item
	}
	port := maps.Clone(kube.MapAt(item))
	delete(port, "nodePort")
	return port
}

// aboutAllocation is true if a Service asks for a port or address that another holds.
func aboutAllocation(err error) bool {
	return slices.ContainsFunc(causesOf(err), func(cause metav1.StatusCause) bool { return strings.HasSuffix(cause.Message, "is already allocated") })
}

// otherFaultOfService gives what else is wrong with a Service, or else the refusal. The server allocates before
// it validates, and the old Service must not be deleted to make room for one that would be refused even so.
func (t *try) otherFaultOfService(ctx context.Context, refusal error) error {
	manifest, err := t.dryRunManifest(ctx)
	if err == nil {
		err = t.dryRun(ctx, manifest)
	}
	// A full quota, too, is relieved when the old one goes.
	if request, ok := errors.AsType[*requestError](err); err == nil || ok && strings.Contains(request.Error(), "exceeded quota") {
		return refusal
	}
	return err
}
