package charts

import (
	"strconv"
	"time"

	"github.com/reckon-dev/reckon/internal/kube"
)

// Helm takes an object for part of a release if it has this label and these annotations. A [Rendering] adds none of them.
const (
	LabelManagedBy             = "app.kubernetes.io/managed-by"
	ManagedByHelm              = "Helm"
	AnnotationReleaseName      = "meta.helm.sh/release-name"
	AnnotationReleaseNamespace = "meta.helm.sh/release-namespace"
)

// FieldManager owns the fields that the helm command sets.
const FieldManager = "helm"

// Deployed is the status of a release whose last operation succeeded, and Uninstalled that of one of which only the history is left.
const (
	Deployed    = "deployed"
	Uninstalled = "uninstalled"
)

// The labels of a release's Secrets. Helm sees only those whose owner is [OwnerHelm].
const (
	LabelOwner   = "owner"
	LabelName    = "name"
	LabelStatus  = "status"
	LabelVersion = "version"
	OwnerHelm    = "helm"
)

// ReleaseSecretName names the Secret that holds one revision of a release.
func ReleaseSecretName(release string, revision int) string {
	return "sh.helm.release.v1." + release + ".v" + strconv.Itoa(revision)
}

// RevisionOf gives the revision that a release's Secret holds, or 0.
func RevisionOf(secret kube.Object) int {
	revision, _ := strconv.Atoi(secret.Labels[LabelVersion])
	return revision
}

// Release is one revision of what Helm has installed.
type Release struct {
	Name      string
	Namespace string
	Revision  int
	// Status is such as [Deployed], "failed" or "pending-upgrade".
	Status   string
	Deployed time.Time
	// Values are the user's, without the chart's defaults. Helm does not say which are secret, so all may be.
	Values Values
	// Rendering has no CRDs, since Helm does not count them as part of a release.
	Rendering
}

// ReleaseQuery selects the Secrets of all revisions of a release.
func ReleaseQuery(namespace, release string) kube.Query {
	return kube.Query{Kind: kube.Kind{Version: "v1", Kind: "Secret"}, Namespace: namespace, LabelSelector: "owner=helm,name=" + release}
}

// NewestRelease picks the highest revision from the answer to a [ReleaseQuery], or gives the zero Object and 0.
func NewestRelease(secrets []kube.Object) (newest kube.Object, revision int) {
	for _, secret := range secrets {
		if number := RevisionOf(secret); number > revision {
			newest, revision = secret, number
		}
	}
	return newest, revision
}
