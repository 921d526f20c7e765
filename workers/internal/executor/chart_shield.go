package executor

import (
	"strings"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
)

// Helm installs over objects whose annotations name its release, and an uninstall then deletes them. Reckon can make
// them again, but not what a claim held. So a claim names another release, and Helm refuses the whole install.

// shieldSuffix can be in no release's name. Helm quotes it in its refusal.
const shieldSuffix = " (managed by Reckon)"

// annotatedRelease gives the release's name as an object's annotation has it. Helm deletes no object that is to be kept.
func annotatedRelease(object events.ChartObject, release string) string {
	if object.Object.Group == "" && object.Object.Kind == "PersistentVolumeClaim" && !object.Keep {
		return release + shieldSuffix
	}
	return release
}

// releaseOf gives the name of the release that an object is annotated with, and whether it is shielded from Helm.
func releaseOf(object kube.Object) (release string, isShielded bool) {
	return strings.CutSuffix(object.Annotations[charts.AnnotationReleaseName], shieldSuffix)
}
