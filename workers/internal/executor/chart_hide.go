package executor

import (
	"cmp"
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
)

// Helm finds a release's Secrets by the label owner=helm, and begins an install by creating that of revision 1. So under
// another owner they are out of reach of an upgrade and an uninstall, and still in the way of an install.
const (
	hiddenOwner = "reckon"
	// labelHiddenBy is the incarnation that has taken the release over.
	labelHiddenBy = "reckon.dev/hidden-by"
)

var errReleaseChanged = stop(failed(events.ReasonRenderLost, "Helm has changed it since it was read"))

// helmSecrets are the metadata of a release's Secrets, the oldest first.
type helmSecrets struct {
	// visible are Helm's, hidden the incarnation's, and all has those of other incarnations too.
	visible, hidden, all []kube.Object
}

func (t *try) listHelmSecrets(ctx context.Context) (secrets helmSecrets, err error) {
	helm := t.command.Chart.Helm
	if helm == nil {
		return secrets, stop(failed(events.ReasonInvalid, "the command names no release"))
	}
	selector := charts.LabelName + "=" + helm.Name + "," + charts.LabelOwner + " in (" + charts.OwnerHelm + "," + hiddenOwner + ")"
	list, err := t.cluster.List(ctx, kube.Query{Kind: secretsV1, Namespace: helm.Namespace, LabelSelector: selector, MetadataOnly: true})
	if err != nil {
		return secrets, &requestError{verb: "list the Secrets that hold", err: err}
	}
	t.mustConfirm = true
	secrets.all = slices.SortedFunc(slices.Values(list.Items), func(a, b kube.Object) int { return cmp.Compare(charts.RevisionOf(a), charts.RevisionOf(b)) })
	for _, secret := range secrets.all {
		if secret.Labels[charts.LabelOwner] == charts.OwnerHelm {
			secrets.visible = append(secrets.visible, secret)
		} else if secret.Labels[labelHiddenBy] == t.incarnation {
			secrets.hidden = append(secrets.hidden, secret)
		}
	}
	return secrets, nil
}

// hideRelease goes on until a list shows nothing left to hide, since Helm may be at work too. If it has been, Helm keeps the release.
func (t *try) hideRelease(ctx context.Context) error {
	for range maxRounds {
		secrets, err := t.listHelmSecrets(ctx)
		if err != nil {
			return err
		}
		newest, revision := charts.NewestRelease(slices.Concat(secrets.visible, secrets.hidden))
		if revision != t.command.Chart.Helm.Revision || newest.Labels[charts.LabelStatus] != charts.Deployed {
			return cmp.Or(t.reveal(ctx, secrets.hidden), errReleaseChanged)
		}
		if len(secrets.visible) == 0 {
			return t.blockInstalls(ctx, secrets)
		}
		for _, secret := range secrets.visible {
			labels := map[string]any{charts.LabelOwner: hiddenOwner, labelHiddenBy: t.incarnation}
			if err := t.patchMetadata(ctx, t.helmSecretName(secret.Name), secret, map[string]any{"labels": labels}); err != nil {
				return err
			}
		}
	}
	return stop(delayed(events.ReasonUnavailable, "it keeps changing"))
}

// blockInstalls makes an empty Secret for revision 1 if Helm has dropped that from the release's history.
func (t *try) blockInstalls(ctx context.Context, secrets helmSecrets) error {
	if charts.RevisionOf(secrets.all[0]) <= 1 {
		return nil
	}
	if err := t.mayWrite(ctx); err != nil {
		return err
	}
	release := t.command.Chart.Helm.Name
	name := t.helmSecretName(charts.ReleaseSecretName(release, 1))
	labels := map[string]string{charts.LabelOwner: hiddenOwner, charts.LabelName: release, labelHiddenBy: t.incarnation}
	_, err := t.cluster.Create(ctx, name, kube.Encode(map[string]any{
		"apiVersion": name.Version, "kind": name.Kind.Kind, "metadata": kube.Metadata{Namespace: name.Namespace, Name: name.Name, Labels: labels},
	}), false)
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return &requestError{verb: "create Secret/" + name.Name + " for", err: err}
	}
	return nil
}

// reveal gives hidden Secrets back to Helm, the newest first, so that Helm never takes an earlier revision for the last.
func (t *try) reveal(ctx context.Context, hidden []kube.Object) error {
	for _, secret := range slices.Backward(hidden) {
		var err error
		if charts.RevisionOf(secret) == 0 {
			err = t.deleteHelmSecrets(ctx, secret)
		} else {
			err = t.patchMetadata(ctx, t.helmSecretName(secret.Name), secret, map[string]any{
				"labels": map[string]any{charts.LabelOwner: charts.OwnerHelm, labelHiddenBy: nil}, "annotations": t.marksOfHandBack(),
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// purge deletes what the incarnation has hidden of a release.
func (t *try) purge(ctx context.Context) error {
	secrets, err := t.listHelmSecrets(ctx)
	if err != nil {
		return err
	}
	return t.deleteHelmSecrets(ctx, secrets.hidden...)
}

func (t *try) deleteHelmSecrets(ctx context.Context, secrets ...kube.Object) error {
	for _, secret := range secrets {
		if err := t.mayWrite(ctx); err != nil {
			return err
		}
		_, err := t.cluster.Delete(ctx, t.helmSecretName(secret.Name), kube.Deletion{UID: secret.UID, ResourceVersion: secret.Version()})
		if err != nil && !kube.Absent(err) {
			return &requestError{verb: "delete Secret/" + secret.Name + " of", err: err}
		}
	}
	return nil
}

func (t *try) helmSecretName(name string) kube.Name {
	return kube.Name{Kind: secretsV1, Namespace: t.command.Chart.Helm.Namespace, Name: name}
}

// patchMetadata changes an object as it was read, and no other version of it.
func (t *try) patchMetadata(ctx context.Context, name kube.Name, object kube.Object, metadata map[string]any) error {
	if err := t.mayWrite(ctx); err != nil {
		return err
	}
	metadata["uid"], metadata["resourceVersion"] = object.UID, object.ResourceVersion
	_, err := t.cluster.Patch(ctx, name, kube.Patch{Merge: true, Body: kube.Encode(map[string]any{"metadata": metadata})})
	if err != nil && !kube.Absent(err) {
		return &requestError{verb: "patch " + name.Kind.Kind + "/" + name.Name + " of", err: err}
	}
	return nil
}

// helmEffect is for a command on Helm's Secrets. A server that refuses one may quote it, so its words are withheld.
func helmEffect(do func(*try, context.Context) error) func(*try, context.Context) Report {
	return chartEffect(func(t *try, ctx context.Context) error {
		t.kind = secretKind
		return do(t, ctx)
	})
}
