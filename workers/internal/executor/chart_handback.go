package executor

import (
	"context"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
)

// These are on the Secret of a release that was handed back. Helm would copy a label to the next revision, but not an annotation.
const (
	annotationLeftBy            = "reckon.dev/left-by"
	annotationLeftByIncarnation = "reckon.dev/left-by-incarnation"
)

func (t *try) marksOfHandBack() map[string]any {
	return map[string]any{annotationLeftBy: t.order.Instance.Key(), annotationLeftByIncarnation: t.incarnation}
}

// leftBy gives the instance that handed a release back, unless Helm has changed it since.
func leftBy(secret kube.Object) events.Key {
	if key := events.Key(secret.Annotations[annotationLeftBy]); key.Valid() {
		return key
	}
	return ""
}

// handBack makes a render Helm's release. Helm sees that only once the objects' fields are its own.
func (t *try) handBack(ctx context.Context) error {
	saved, err := t.requireSaved(ctx, t.command.Chart.Render)
	if err != nil {
		return err
	}
	secrets, err := t.listHelmSecrets(ctx)
	if err != nil {
		return err
	}
	remains, err := t.giveObjectsToHelm(ctx, &saved.Rendered)
	switch {
	case err != nil:
		return err
	case saved.Rendered.HelmRevision > 0:
		return t.reveal(ctx, secrets.hidden)
	case remains:
		err = t.writeRelease(ctx, saved, secrets)
	}
	if err != nil {
		return err
	}
	return t.deleteHelmSecrets(ctx, secrets.hidden...)
}

// giveObjectsToHelm reports whether any of the release's objects still exists. They keep their stamps,
// by which an orphaning shows after a loss of records, until Helm's next upgrade takes those off.
func (t *try) giveObjectsToHelm(ctx context.Context, rendered *events.Rendered) (remains bool, err error) {
	for i, object := range rendered.All() {
		live, err := t.getChartObject(ctx, object)
		if err != nil {
			return false, err
		}
		stamp, _ := events.ReadStamp(live.Labels)
		if stamp.Incarnation != t.incarnation || stamp.Release != t.command.Chart.Release || live.Terminating() {
			continue
		}
		remains = remains || i < len(rendered.Objects)
		changes, err := t.changesForHelm(live, stamp.Hook != "" && object.Object.Runs())
		if err == nil && len(changes) > 0 {
			err = t.patchMetadata(ctx, kubenames.Of(object.Object, object.Version), live, changes)
		}
		if err != nil {
			return false, err
		}
	}
	return remains, nil
}

// changesForHelm gives the metadata that must change, if any must. A hook's Job or Pod keeps its owner
// reference: it goes with the instance, and a teardown that found it without one would take the children for orphans.
func (t *try) changesForHelm(live kube.Object, keepsOwner bool) (map[string]any, error) {
	entries, err := managedFieldsOf(live)
	if err != nil {
		return nil, err
	}
	entries, changed, err := ownedByHelm(entries)
	changes := map[string]any{}
	if changed {
		changes["managedFields"] = entries
	}
	if release, isShielded := releaseOf(live); isShielded {
		changes["annotations"] = map[string]any{charts.AnnotationReleaseName: release}
	}
	if instance := t.order.Instance.UID; live.OwnedBy(instance) && !keepsOwner {
		changes["ownerReferences"] = slices.DeleteFunc(slices.Clone(live.OwnerReferences), func(owner metav1.OwnerReference) bool { return string(owner.UID) == instance })
	}
	return changes, err
}

// ownedByHelm joins Reckon's entries, and those that Helm has left, into one of Helm's applies. Any other would conflict with its next.
func ownedByHelm(entries []metav1.ManagedFieldsEntry) (rest []metav1.ManagedFieldsEntry, changed bool, err error) {
	applier := slices.IndexFunc(entries, isOurApplyEntry)
	if applier < 0 {
		return entries, false, nil
	}
	joined, all := entries[applier], fieldpath.NewSet()
	for _, entry := range entries {
		if entry.Subresource != "" || entry.Manager != kube.FieldManager && !isHelm(entry.Manager) {
			rest = append(rest, entry)
			continue
		}
		fields, err := fieldsOf(entry)
		if err != nil {
			return nil, false, err
		}
		all = all.Union(fields)
	}
	raw, err := all.ToJSON()
	joined.Manager, joined.FieldsV1 = charts.FieldManager, metav1.NewFieldsV1(string(raw))
	return append(rest, joined), true, err
}

// writeRelease adds a revision after all that the cluster has.
func (t *try) writeRelease(ctx context.Context, saved *savedRender, secrets helmSecrets) error {
	if slices.ContainsFunc(secrets.visible, func(secret kube.Object) bool { return secret.Annotations[annotationLeftByIncarnation] == t.incarnation }) {
		return nil
	}
	if t.Helm == nil || t.order.Archive == nil {
		return stop(failed(events.ReasonInvalid, "the archive of chart %s is no longer stored, and Helm needs it; "+
			"name the chart in the Workflow again and `reckon retry`, or `reckon abandon` to leave the objects with no release", saved.Rendered.Title()))
	}
	if err := t.refuseOtherRelease(ctx, saved, secrets); err != nil {
		return err
	}
	_, newest := charts.NewestRelease(secrets.all)
	release := saved.asRelease(max(t.command.Chart.Helm.Revision, newest+1))
	written, err := t.Helm.WriteRelease(ctx, release, t.order.Archive.Data)
	if err != nil {
		return err
	}
	manifest, err := kube.Object{Raw: written}.Fields()
	if err != nil {
		return err
	}
	ensureMap(manifest, "metadata")["annotations"] = t.marksOfHandBack()
	if err := t.mayWrite(ctx); err != nil {
		return err
	}
	_, err = t.cluster.Create(ctx, t.helmSecretName(charts.ReleaseSecretName(release.Name, release.Revision)), kube.Encode(manifest), false)
	if err != nil && !apierrors.HasStatusCause(err, "NamespaceTerminating") {
		return &requestError{verb: "create the Secret that holds", err: err}
	}
	return nil
}

// refuseOtherRelease spares a release of another chart, whose objects Helm would forget.
func (t *try) refuseOtherRelease(ctx context.Context, saved *savedRender, secrets helmSecrets) error {
	newest, _ := charts.NewestRelease(secrets.visible)
	if !newest.Exists() || newest.Labels[charts.LabelStatus] == charts.Uninstalled {
		return nil
	}
	secret, err := t.cluster.Get(ctx, t.helmSecretName(newest.Name))
	if err != nil {
		return &requestError{verb: "get Secret/" + newest.Name + " of", err: err}
	}
	other, err := t.Helm.ReadRelease(ctx, secret, nil)
	if err == nil && other.Chart.Name != saved.Rendered.Chart {
		return stop(failed(reasonInvalidRelease, "Helm has a release of another chart under that name; `reckon abandon` leaves the objects with no release"))
	}
	return err
}

func (s *savedRender) asRelease(revision int) charts.Release {
	release := charts.Release{Name: s.Rendered.Release, Namespace: s.Rendered.Namespace, Revision: revision, Status: charts.Deployed}
	release.Values, _ = kube.Object{Raw: s.Values}.Fields()
	release.Chart = charts.Metadata{Name: s.Rendered.Chart, Version: s.Rendered.Version}
	for _, object := range s.Rendered.Objects {
		release.Objects = append(release.Objects, s.withValues(object))
	}
	for _, hook := range s.Rendered.Hooks {
		release.Hooks = append(release.Hooks, s.asHook(hook))
	}
	return release
}

// withValues gives an object of the render as Helm would store it, with a Secret's values.
func (s *savedRender) withValues(object events.ChartObject) charts.Object {
	manifest, _ := kube.Object{Raw: object.Manifest}.Fields()
	if annotations := kube.MapAt(manifest, "metadata", "annotations"); annotations[charts.AnnotationReleaseName] == s.Rendered.Release+shieldSuffix {
		annotations[charts.AnnotationReleaseName] = s.Rendered.Release
	}
	for _, field := range object.Secrets {
		ensureMap(manifest, "data")[field.Key] = inBase64(string(s.SecretValues[field.Rendered().Hash]))
	}
	return charts.Object{Name: kubenames.Of(object.Object, object.Version), Template: s.Rendered.Chart, Manifest: kube.Encode(manifest)}
}

func (s *savedRender) asHook(recorded events.ChartHook) charts.Hook {
	hook := charts.Hook{Object: s.withValues(recorded.ChartObject)}
	for _, event := range recorded.Events {
		hook.Events = append(hook.Events, charts.Event(event))
	}
	manifest, _ := kube.Object{Raw: recorded.Manifest}.Fields()
	annotations := kube.MapAt(manifest, "metadata", "annotations")
	hook.Weight, _ = strconv.Atoi(kube.TextAt(annotations, "helm.sh/hook-weight")) // Helm too takes anything else for 0.
	for policy := range strings.FieldsSeq(strings.ReplaceAll(kube.TextAt(annotations, "helm.sh/hook-delete-policy"), ",", " ")) {
		hook.Delete = append(hook.Delete, charts.DeletePolicy(strings.ToLower(policy)))
	}
	return hook
}
