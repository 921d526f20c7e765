package workflow

import (
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow/document"
)

// warnAutoscaled finds a workload whose replicas both its template and an autoscaler set, so that each undoes the other.
func (k *checker) warnAutoscaled(workload *Resource) {
	replicas := k.throughLet(k.objects[workload.ID].Get("template").Get("spec").Get("replicas"))
	mayBeOmitted := strings.Contains(replicas.Text(), "omit(") || strings.Contains(replicas.Text(), "optional.none(")
	if !replicas.Present() || mayBeOmitted || slices.ContainsFunc(workload.Ignore, document.Path{"spec", "replicas"}.HasPrefix) {
		return
	}
	for _, autoscaler := range k.revision.Resources {
		if k.scales(autoscaler, workload) {
			k.Warnf(replicas, "%s scales this too, and each would undo the other; add ignore: [spec.replicas] to %s", autoscaler.ID, workload.ID)
			return
		}
	}
}

// scales knows a HorizontalPodAutoscaler, and KEDA's ScaledObject, whose target is a Deployment by default.
func (k *checker) scales(autoscaler, workload *Resource) bool {
	scaler, scaled := k.objects[autoscaler.ID], k.objects[workload.ID]
	if scaler.kind.Kind != "HorizontalPodAutoscaler" && scaler.kind.Kind != "ScaledObject" {
		return false
	}
	target := scaler.Get("template").Get("spec").Get("scaleTargetRef")
	names := func(n document.Node, literal, path string) bool {
		text := strings.ReplaceAll(k.throughLet(n).Text(), " ", "")
		return text == strings.ReplaceAll(literal, " ", "") || text == "${"+workload.ID+"."+path+"}"
	}
	sameKind := names(target.Get("kind"), scaled.kind.Kind, "kind") || !target.Get("kind").Present() && scaled.kind.Kind == "Deployment"
	return sameKind && names(target.Get("name"), k.throughLet(scaled.Get("template").Get("metadata").Get("name")).Text(), "metadata.name")
}
