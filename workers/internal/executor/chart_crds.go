package executor

import (
	"context"
	"fmt"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// annotationCRDOf is on a CRD from a chart's crds/ folder. It has the chart's name, its version and a hash of the manifest.
const annotationCRDOf = "reckon.dev/crd-of"

// installCRDs needs no fence. All releases share a CRD, and it only ever moves to a newer version of the chart that made it.
func (t *try) installCRDs(ctx context.Context) error {
	saved, err := t.requireSaved(ctx, t.command.Chart.Render)
	if err != nil {
		return err
	}
	t.mustConfirm = true
	var unserved error
	for i, manifest := range saved.CRDs {
		name := saved.Rendered.CRDs[i]
		crd, err := t.installCRD(ctx, &saved.Rendered, name, manifest)
		if err != nil {
			return err
		}
		if fields, _ := crd.Fields(); unserved == nil && (crd.Terminating() || !kube.Holds(fields, "Established")) {
			unserved = stop(delayed(events.ReasonMissingKind, "waiting for the cluster to serve %s", name))
		}
	}
	return unserved
}

func (t *try) installCRD(ctx context.Context, chart *events.Rendered, crdName string, manifest []byte) (kube.Object, error) {
	name := kube.Name{Kind: kube.Kind{Group: crdKind.group, Version: "v1", Kind: crdKind.kind}, Name: crdName}
	live, err := t.cluster.Get(ctx, name)
	if err != nil && !kube.Absent(err) {
		return live, &requestError{verb: "get " + crdName + " for", err: err}
	}
	mark, version := fmt.Sprintf("%s %s %s", chart.Chart, chart.Version, events.Digest(manifest)), createOnly
	if live.Exists() {
		if !supersedes(mark, live.Annotations[annotationCRDOf]) {
			return live, nil
		}
		version = live.ResourceVersion
	}
	fields, err := settable(&events.Desired{Manifest: manifest})
	if err != nil {
		return live, err
	}
	metadata := ensureMap(fields, "metadata")
	metadata["name"], metadata["resourceVersion"] = crdName, version
	ensureMap(metadata, "annotations")[annotationCRDOf] = mark
	if err := t.mayWrite(ctx); err != nil {
		return live, err
	}
	live, err = t.cluster.Apply(ctx, name, kube.Encode(fields))
	if err != nil {
		return live, &requestError{verb: "apply " + crdName + " for", err: err}
	}
	return live, nil
}

// supersedes reports whether a CRD may be updated: the same chart made it, in no later version, from another manifest.
func supersedes(mark, liveMark string) bool {
	ours, theirs := strings.Fields(mark), strings.Fields(liveMark)
	if len(ours) != 3 || len(theirs) != 3 || ours[0] != theirs[0] || mark == liveMark {
		return false
	}
	version, err := semver.NewVersion(ours[1])
	liveVersion, liveErr := semver.NewVersion(theirs[1])
	return err == nil && liveErr == nil && !version.LessThan(liveVersion)
}
