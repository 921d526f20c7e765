package executor

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
)

const reasonInvalidRelease = events.Reason(charts.InvalidRelease)

// renderFirst gives a release's first render, which is what Helm has stored if Helm has installed it.
func (t *try) renderFirst(ctx context.Context, request charts.Request, saved *savedRender) error {
	list, err := t.cluster.List(ctx, charts.ReleaseQuery(request.Namespace, request.Release))
	isForbidden := apierrors.IsForbidden(err)
	if err != nil && !isForbidden {
		return &requestError{verb: "list Helm's Secrets for", err: err}
	}
	if secret, _ := charts.NewestRelease(list.Items); secret.Exists() && secret.Labels[charts.LabelStatus] != charts.Uninstalled {
		stored, err := t.Helm.ReadRelease(ctx, secret, request.Values)
		if err != nil {
			return err
		}
		if stored.Chart.Name == t.command.Chart.Request.Name {
			return t.takeOver(ctx, request, secret, stored, saved)
		}
	}
	if err := t.renderWith(ctx, request, nil, saved); err != nil {
		return err
	}
	return t.refuseUnseenRelease(ctx, &saved.Rendered, isForbidden)
}

// refuseUnseenRelease looks at one object for a release that another instance has, or whose Secrets are elsewhere or may not be read.
// An install would run its hooks again.
func (t *try) refuseUnseenRelease(ctx context.Context, rendered *events.Rendered, isForbidden bool) error {
	var sample events.ChartObject
	for _, object := range rendered.Objects {
		// Helm leaves a kept object as it is when it uninstalls.
		if !object.Keep && (kindOf(object.Object).runsPods() || !kindOf(sample.Object).runsPods()) {
			sample = object
		}
	}
	if sample.Manifest == nil {
		return nil
	}
	live, err := t.getChartObject(ctx, sample)
	switch {
	case apierrors.IsForbidden(err): // its apply reports that
		return nil
	case err != nil || !isOfRelease(live, rendered.Namespace, rendered.Release):
		return err
	case !isInHelmsHands(live):
		return t.awaitOtherInstance(live, rendered.Release)
	case isForbidden:
		return waitToRender(events.ReasonForbidden, "%s is of Helm's release %s, and Reckon may not list the Secrets that hold that; `reckon rbac` prints the role that it needs",
			sample.Object, rendered.Release)
	}
	return stop(failed(reasonInvalidRelease, "%s is of Helm's release %s, but namespace %s has no Secret of that release and chart; move the release's Secrets there and retry, "+
		"or to install it afresh, hooks included, take the annotation %s off that object", sample.Object, rendered.Release, rendered.Namespace, charts.AnnotationReleaseName))
}

// awaitOtherInstance waits while another instance controls an object of the release. Its applies would wait too, but only after the hooks have run.
func (t *try) awaitOtherInstance(live kube.Object, release string) error {
	stamp, isStamped := events.ReadStamp(live.Labels)
	controller := slices.IndexFunc(live.OwnerReferences, controls)
	if !isStamped || stamp.Instance == t.order.Instance.Key() || controller < 0 {
		return nil
	}
	owner := live.OwnerReferences[controller]
	report := delayed(events.ReasonOwnedByOther, "release %s belongs to %s/%s; give the chart another release", release, owner.Kind, owner.Name)
	report.Result.Occupant, report.RetryAfter = &events.Occupant{UID: live.UID}, rerenderPause
	return stop(report)
}

// isInHelmsHands is false of an object that Reckon has applied, even if it has lost its stamp since.
func isInHelmsHands(object kube.Object) bool {
	_, isStamped := events.ReadStamp(object.Labels)
	fields, _ := object.Fields()
	return object.Labels[charts.LabelManagedBy] == charts.ManagedByHelm && !isStamped && len(ownersOf(fields).ours) == 0 && !object.Terminating()
}

// getChartObject gives the zero Object if there is none.
func (t *try) getChartObject(ctx context.Context, object events.ChartObject) (kube.Object, error) {
	live, err := t.cluster.Get(ctx, kubenames.Of(object.Object, object.Version))
	if err != nil && !kube.Absent(err) {
		return kube.Object{}, &requestError{verb: "get " + object.Object.String() + " for", err: err}
	}
	return live, nil
}

func isOfRelease(object kube.Object, namespace, release string) bool {
	annotated, _ := releaseOf(object)
	return annotated == release && object.Annotations[charts.AnnotationReleaseNamespace] == namespace
}

// takeOver makes Helm's stored manifest the render. A fresh one would draw new checksums and certificates, and so restart pods.
func (t *try) takeOver(ctx context.Context, request charts.Request, secret kube.Object, stored charts.Release, saved *savedRender) error {
	if allowed := t.command.Adopt; !t.isPreview && (allowed == nil || allowed.UID != secret.UID) {
		report := delayed(events.ReasonOwnedByOther, "Helm has installed release %s; take it over with `reckon adopt` or adopt: Unowned, or give the chart another release", request.Release)
		report.Result.Occupant, report.RetryAfter = &events.Occupant{UID: secret.UID, Instance: leftBy(secret), Free: true}, rerenderPause
		return stop(report)
	}
	if stored.Status != charts.Deployed {
		return waitToRender(reasonInvalidRelease, "Helm's release %s is %.40s, and only one that is deployed can be taken over; let Helm finish, or run `helm rollback`",
			request.Release, secret.Labels[charts.LabelStatus])
	}
	// With no lookup the chart draws each password, which shows the keys that hold one. It is then given those that they have.
	request.Lookup, request.Revision = nil, max(stored.Revision, 1)
	if err := t.requireSameInputs(ctx, request, stored); err != nil {
		return err
	}
	for _, hook := range stored.Hooks {
		t.hookObjects = append(t.hookObjects, events.Ref{Group: hook.Group, Kind: hook.Kind.Kind, Namespace: request.Namespace, Name: hook.Name.Name})
	}
	if err := t.renderWith(ctx, request, nil, saved); err != nil {
		return err
	}
	saved.Revision, saved.Rendered.HelmRevision = request.Revision, request.Revision
	saved.Draws = nil // Helm's are unknown, so an upgrade must ask before it replaces a value that came from one.
	return t.substituteStored(ctx, stored, saved)
}

// requireSameInputs refuses a take-over that would be an upgrade too. It would come with no backup, and a forgotten value would pass for a wish.
func (t *try) requireSameInputs(ctx context.Context, request charts.Request, stored charts.Release) error {
	// Flux adds the digest of an OCI chart to its version.
	installed, _, _ := strings.Cut(stored.Chart.Version, "+")
	wanted, _, _ := strings.Cut(t.command.Chart.Request.Version, "+")
	if strings.TrimPrefix(installed, "v") != strings.TrimPrefix(wanted, "v") {
		return stop(failed(reasonInvalidRelease, "Helm's release %s has version %.60s; ask for that version, and upgrade once it is taken over", request.Release, installed))
	}
	if request.Values.Equal(stored.Values) {
		return nil
	}
	// Other values may come to the same, as when one side spells out a default.
	request.StandIns = true
	ours, err := t.Helm.Render(ctx, request)
	if err != nil {
		return err
	}
	paths := differingPaths(asTree(request.Values), asTree(stored.Values), nil)
	request.Values = stored.Values
	theirs, err := t.Helm.Render(ctx, request)
	if err != nil && charts.ReasonOf(err) == "" {
		return err
	}
	// That error is withheld, since it may quote the release's values.
	if err == nil && slices.EqualFunc(ours.All(), theirs.All(), func(a, b charts.Object) bool { return bytes.Equal(a.Manifest, b.Manifest) }) {
		return nil
	}
	return stop(failed(reasonInvalidRelease, "Helm's release %s has other values, at %s; give the chart those that `helm get values` prints, and change them once it is taken over",
		request.Release, clip(strings.Join(paths, ", "))))
}

func asTree(values charts.Values) map[string]any {
	tree, _ := kube.Object{Raw: kube.Encode(values)}.Fields()
	return tree
}

// namedDepth keeps the paths of values to keys that a chart's author chose. Deeper ones may be a user's, and secret.
const namedDepth = 2

func differingPaths(ours, theirs map[string]any, path []string) (paths []string) {
	for _, key := range keysOfEither(ours, theirs) {
		if reflect.DeepEqual(ours[key], theirs[key]) {
			continue
		}
		var below []string
		at := append(slices.Clip(path), key)
		if len(at) < namedDepth {
			below = differingPaths(kube.MapAt(ours, key), kube.MapAt(theirs, key), at)
		}
		if below == nil {
			below = []string{strings.Join(at, ".")}
		}
		paths = append(paths, below...)
	}
	return paths
}

// substituteStored puts Helm's objects in place of those of a fresh render. The hooks stay the fresh ones, since nothing could vouch for Helm's.
func (t *try) substituteStored(ctx context.Context, stored charts.Release, saved *savedRender) error {
	fresh := saved.Rendered
	keeper := &passwordKeeper{try: t, previous: &savedRender{Rendered: fresh}}
	placer := &placer{try: t, rendering: stored.Rendering, passwords: keeper, saved: saved}
	placer.noteDefinedKinds()
	saved.Rendered.Objects = nil
	for _, object := range stored.Objects {
		placed, err := placer.place(ctx, object, false)
		if err != nil {
			return err
		}
		live, err := t.getChartObject(ctx, placed)
		if err != nil {
			return err
		}
		if !isOfRelease(live, fresh.Namespace, fresh.Release) {
			live = kube.Object{}
		}
		var rendered events.ChartObject
		if i := slices.IndexFunc(fresh.Objects, func(other events.ChartObject) bool { return other.Object == placed.Object }); i >= 0 {
			rendered = fresh.Objects[i]
		}
		if why := t.whyNotAsStored(placed, rendered, live); why != "" {
			return stop(failed(reasonInvalidRelease, "Helm's release %s cannot be taken over as it is: %s; bring it up to date with `helm upgrade`, and retry", fresh.Release, clip(why)))
		}
		t.keepLiveValues(placed, live, keeper, saved)
		saved.Rendered.Objects = append(saved.Rendered.Objects, placed)
	}
	return nil
}

// keepLiveValues gives a Secret the values that it has now, in case a password was changed by hand. The fresh render tells which are generated.
func (t *try) keepLiveValues(secret events.ChartObject, live kube.Object, fresh *passwordKeeper, saved *savedRender) {
	if len(secret.Secrets) == 0 {
		return
	}
	values := kube.SecretData(live)
	for _, field := range secret.Secrets {
		part := &field.Parts[0]
		if value, isSet := values[field.Key]; isSet {
			part.Hash = t.hashOf(value)
			saved.SecretValues[part.Hash] = value
		}
		part.Generated, part.Redrawn = fresh.previousPart(secret.Object, field.Key).Generated, false
	}
}

// whyNotAsStored is empty if applying a stored object is safe. Rendered and live may be zero.
func (t *try) whyNotAsStored(stored, rendered events.ChartObject, live kube.Object) string {
	manifest, _ := kube.Object{Raw: stored.Manifest}.Fields()
	fresh, _ := kube.Object{Raw: rendered.Manifest}.Fields()
	fields, _ := live.Fields()
	if manager := editorOfPods(fields); manager != "" && kindOf(stored.Object).runsPods() {
		if path := unmatched(kube.ValueAt(manifest, "spec", "template"), nil, kube.ValueAt(fields, "spec", "template"), "spec.template"); path != "" {
			return fmt.Sprintf("%s has changed %s of %s, and undoing that would restart its pods", manager, path, stored.Object)
		}
	}
	// Whoever may write a Secret can forge a release, so with Reckon's own permissions nothing is applied on its word alone.
	if t.command.As != "" {
		return ""
	}
	if fresh == nil && (!live.Exists() || stored.Object.Namespace != t.command.Chart.Request.Namespace) {
		return "the chart does not make " + stored.Object.String()
	}
	path := unmatched(manifest, fresh, fields, "")
	// A rule that lacks a field allows more.
	if rules := manifest["rules"]; stored.Object.Group == rbacGroup && !reflect.DeepEqual(rules, fresh["rules"]) && !reflect.DeepEqual(rules, fields["rules"]) {
		path = cmp.Or(path, "rules")
	}
	if path != "" {
		return fmt.Sprintf("%s of %s is neither what the chart gives nor what the object has", path, stored.Object)
	}
	return ""
}
