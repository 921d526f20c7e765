package executor

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
)

// rerenderPause spaces the tries of a render that must be made anew each time, to find that it still has to wait.
const rerenderPause = 5 * time.Second

// placer turns what Helm has rendered into what is saved and recorded. It gives each object its namespace, and takes the Secrets' values out.
type placer struct {
	*try
	rendering charts.Rendering
	passwords *passwordKeeper
	saved     *savedRender
	// namespaced has the kinds whose scope is known.
	namespaced map[kube.Kind]bool
}

func (p *placer) placeAll(ctx context.Context) error {
	p.noteDefinedKinds()
	p.saved.Draws = p.rendering.Draws
	rendered := &p.saved.Rendered
	for _, crd := range p.rendering.CRDs {
		rendered.CRDs, p.saved.CRDs = append(rendered.CRDs, crd.Name.Name), append(p.saved.CRDs, crd.Manifest)
	}
	for _, object := range p.rendering.Objects {
		placed, err := p.place(ctx, object, false)
		if err != nil {
			return err
		}
		// Of two manifests for one object the later counts, as it does when Helm applies both.
		rendered.Objects = slices.DeleteFunc(rendered.Objects, func(earlier events.ChartObject) bool { return earlier.Object == placed.Object })
		rendered.Objects = append(rendered.Objects, placed)
	}
	for _, hook := range p.rendering.Hooks {
		placed, err := p.place(ctx, hook.Object, true)
		if err != nil {
			return err
		}
		recorded := events.ChartHook{
			ChartObject: placed, DeleteOnSuccess: slices.Contains(hook.Delete, charts.OnSuccess), DeleteOnFailure: slices.Contains(hook.Delete, charts.OnFailure),
		}
		for _, event := range hook.Events {
			recorded.Events = append(recorded.Events, string(event))
		}
		rendered.Hooks = append(rendered.Hooks, recorded)
	}
	return nil
}

// noteDefinedKinds takes the scopes of the chart's own kinds from its CRDs, since the cluster may not serve them yet.
func (p *placer) noteDefinedKinds() {
	p.namespaced = map[kube.Kind]bool{}
	for _, object := range p.rendering.All() {
		if (groupKind{object.Group, object.Kind.Kind}) != crdKind {
			continue
		}
		var spec struct {
			Group    string                  `json:"group"`
			Scope    string                  `json:"scope"`
			Names    struct{ Kind string }   `json:"names"`
			Versions []struct{ Name string } `json:"versions"`
		}
		_ = json.Unmarshal(kube.Object{Raw: object.Manifest}.Member("spec"), &spec) // one of another shape is the API server's to refuse
		for _, version := range spec.Versions {
			p.namespaced[kube.Kind{Group: spec.Group, Version: version.Name, Kind: spec.Names.Kind}] = spec.Scope != "Cluster"
		}
	}
}

// isNamespaced waits unless the cluster serves a kind, and lets Reckon watch it. Nothing of a chart is applied until all of it can be.
func (p *placer) isNamespaced(ctx context.Context, kind kube.Kind) (bool, error) {
	if namespaced, known := p.namespaced[kind]; known {
		return namespaced, nil
	}
	resource, err := p.Cluster.Resolve(ctx, kind)
	if errors.Is(err, kube.ErrNoKind) || err == nil && resource.Version != kind.Version {
		return false, waitToRender(events.ReasonMissingKind, "the cluster does not serve %s; install its CRD", describeKind(kind))
	}
	if _, isListed := p.listedKinds.Load(kind); err == nil && !isListed && !p.isPreview {
		_, err = p.Cluster.List(ctx, kube.Query{Kind: kind, LabelSelector: events.LabelIncarnation + "=" + p.incarnation, MetadataOnly: true})
	}
	switch {
	case apierrors.IsForbidden(err):
		return false, waitToRender(events.ReasonForbidden, "Reckon may not list and watch %s; `reckon rbac` prints the role that it needs", describeKind(kind))
	case err != nil:
		return false, &requestError{verb: "list the " + kind.Kind + " objects of", err: err}
	}
	p.listedKinds.Store(kind, true)
	p.namespaced[kind] = resource.Namespaced
	return resource.Namespaced, nil
}

func waitToRender(reason events.Reason, format string, args ...any) error {
	report := delayed(reason, format, args...)
	report.RetryAfter = rerenderPause
	return stop(report)
}

func (p *placer) place(ctx context.Context, object charts.Object, isHook bool) (placed events.ChartObject, err error) {
	rendered := &p.saved.Rendered
	placed = events.ChartObject{Object: events.Ref{Group: object.Group, Kind: object.Kind.Kind, Name: object.Name.Name}, Version: object.Version, Keep: object.Keep}
	namespaced, err := p.isNamespaced(ctx, object.Kind)
	if err != nil {
		return placed, err
	}
	manifest, err := kube.Object{Raw: object.Manifest}.Fields()
	if err != nil || manifest == nil {
		return placed, stop(failed(events.ReasonInvalid, "%s: %s is not an object", object.Template, placed.Object))
	}
	err = p.dropNulls(ctx, object, manifest)
	if err != nil {
		return placed, err
	}
	metadata := ensureMap(manifest, "metadata")
	delete(metadata, "namespace")
	if namespaced {
		placed.Object.Namespace = cmp.Or(object.Namespace, rendered.Namespace)
		metadata["namespace"] = placed.Object.Namespace
	}
	if !isHook {
		ensureMap(metadata, "labels")[charts.LabelManagedBy] = charts.ManagedByHelm
		annotations := ensureMap(metadata, "annotations")
		annotations[charts.AnnotationReleaseName] = annotatedRelease(placed, rendered.Release)
		annotations[charts.AnnotationReleaseNamespace] = rendered.Namespace
	}
	if object.IsSecret() {
		placed.Secrets, err = p.takeValues(object, placed.Object)
		delete(manifest, "data")
		delete(manifest, "stringData")
	}
	p.keyChecksums(manifest)
	dropBlankCABundles(manifest)
	placed.Manifest = kube.Encode(manifest)
	placed.Hash = events.Digest(placed.Manifest)
	return placed, err
}

// dropBlankCABundles leaves out the placeholders that a controller or a hook fills in. Putting one back as drift would stop the webhook.
func dropBlankCABundles(manifest map[string]any) {
	holders := []map[string]any{kube.MapAt(manifest, "spec"), kube.MapAt(manifest, "spec", "conversion", "webhook", "clientConfig")}
	for _, webhook := range kube.ListAt(manifest, "webhooks") {
		holders = append(holders, kube.MapAt(webhook, "clientConfig"))
	}
	for _, holder := range holders {
		if bundle := holder["caBundle"]; bundle == nil || bundle == "" || bundle == inBase64("\n") {
			delete(holder, "caBundle")
		}
	}
}

// takeValues puts a Secret's values in the saved render, and gives the fields that stand for them.
func (p *placer) takeValues(object charts.Object, ref events.Ref) (fields []events.SecretField, err error) {
	values, err := chartSecretValues(object.Manifest)
	if err != nil {
		return nil, stop(failed(events.ReasonInvalid, "%s: %s: %v", object.Template, ref, err))
	}
	if p.saved.SecretValues == nil {
		p.saved.SecretValues = map[string][]byte{}
	}
	anyGenerated := false
	for _, key := range slices.Sorted(maps.Keys(values)) {
		part, passwords := p.passwords.describe(object, key, values[key], p.rendering)
		p.saved.SecretValues[part.Hash], p.saved.Passwords = values[key], append(p.saved.Passwords, passwords...)
		fields, anyGenerated = append(fields, events.SecretField{Key: key, Parts: []events.SecretPart{part}}), anyGenerated || part.Generated
	}
	slices.Sort(p.saved.Passwords)
	p.saved.Passwords = slices.Compact(p.saved.Passwords)
	// The chart took a value from the cluster that no earlier render accounts for, so any key may be the generated one.
	if object.Generated && !anyGenerated && p.passwords.previous == nil {
		for _, field := range fields {
			field.Parts[0].Generated = true
		}
	}
	return fields, nil
}

// chartSecretValues gives the values that a Secret's manifest sets. Its errors quote none.
func chartSecretValues(manifest []byte) (map[string][]byte, error) {
	fields, _ := kube.Object{Raw: manifest}.Fields()
	values := map[string][]byte{}
	for _, section := range []string{"data", "stringData"} {
		if !unsetOr[map[string]any](fields[section]) {
			return nil, fmt.Errorf("%s must be a map", section)
		}
		literals := kube.MapAt(fields, section)
		for _, key := range slices.Sorted(maps.Keys(literals)) {
			text, isText := literals[key].(string)
			if !isText && literals[key] != nil {
				return nil, fmt.Errorf("%s[%s] must be a string", section, key)
			}
			values[key] = []byte(text)
			if section == "data" {
				decoded, err := base64.StdEncoding.DecodeString(text)
				if err != nil {
					return nil, fmt.Errorf("data[%s] is not base64", key)
				}
				values[key] = decoded
			}
		}
	}
	return values, nil
}
