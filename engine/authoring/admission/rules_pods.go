package admission

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reckon-dev/reckon/engine/workflow/document"
)

func (c Checker) podRules(n document.Node, zero any) {
	switch zero.(type) {
	case corev1.Pod:
		c.require(n, "spec")
		c.oneOf(n.Get("spec").Get("restartPolicy"), "Always OnFailure Never")
		c.mounts(n.Get("spec"), document.Node{})
	case corev1.PodTemplateSpec:
		c.require(n, "spec")
	case corev1.PodSpec:
		c.pod(n)
	case corev1.Volume:
		c.require(n, "name")
		c.optionalName(n.Get("name"), validation.IsDNS1123Label)
		c.atMostOne(n, fieldsOf[corev1.VolumeSource]()...)
		c.require(n.Get("configMap"), "name")
		c.require(n.Get("secret"), "secretName")
		c.require(n.Get("persistentVolumeClaim"), "claimName")
		c.require(n.Get("hostPath"), "path")
	case corev1.ConfigMapVolumeSource, corev1.SecretVolumeSource, corev1.ProjectedVolumeSource, corev1.DownwardAPIVolumeSource:
		c.fileMode(n.Get("defaultMode"))
	case corev1.KeyToPath:
		c.require(n, "key", "path")
		c.relativePath(n.Get("path"))
		c.fileMode(n.Get("mode"))
	case corev1.Toleration:
		c.toleration(n)
	case corev1.NodeSelector:
		c.require(n, "nodeSelectorTerms")
	case corev1.PodAffinityTerm:
		c.require(n, "topologyKey")
	case corev1.PreferredSchedulingTerm:
		c.require(n, "weight")
		c.between(n.Get("weight"), 1, 100)
	case corev1.WeightedPodAffinityTerm:
		c.require(n, "weight", "podAffinityTerm")
		c.between(n.Get("weight"), 1, 100)
	case corev1.TopologySpreadConstraint:
		c.require(n, "maxSkew", "topologyKey", "whenUnsatisfiable")
		c.atLeast(1, n, "maxSkew")
	case corev1.SeccompProfile:
		c.require(n, "type")
	}
}

func (c Checker) pod(n document.Node) {
	c.require(n, "containers")
	c.labels(n.Get("nodeSelector"))
	for _, name := range []string{"serviceAccountName", "priorityClassName"} {
		c.optionalName(n.Get(name), validation.IsDNS1123Subdomain)
	}
	for _, name := range []string{"hostname", "subdomain"} {
		c.optionalName(n.Get(name), validation.IsDNS1123Label)
	}
	for _, first := range n.Get("initContainers").Items() {
		name := first.Get("name")
		isNamesake := func(other document.Node) bool { return other.Get("name").Text() == name.Text() }
		if name.Text() != "" && slices.ContainsFunc(n.Get("containers").Items(), isNamesake) {
			c.Errorf(name, "a container has the same name, %s", name.Text())
		}
		if c.lacks(first, "restartPolicy") {
			for _, field := range []string{"livenessProbe", "readinessProbe", "startupProbe", "lifecycle"} {
				c.forbid(first.Get(field), "on an init container without restartPolicy: Always")
			}
		}
	}
}

// mounts reports each mount of a volume that a pod does not have. A StatefulSet's claims are volumes too.
func (c Checker) mounts(pod, claims document.Node) {
	var names []string
	for _, volume := range pod.Get("volumes").Items() {
		names = append(names, volume.Get("name").Text())
	}
	for _, claim := range claims.Items() {
		names = append(names, claim.Get("metadata").Get("name").Text())
	}
	unknown := func(name string) bool { return name == "" || !c.isKnown(name) }
	if c.Partial || !c.hasKnownKeys(pod) || pod.Get("volumes").Text() != "" || claims.Text() != "" || slices.ContainsFunc(names, unknown) {
		return
	}
	for _, container := range slices.Concat(pod.Get("initContainers").Items(), pod.Get("containers").Items()) {
		for _, mount := range container.Get("volumeMounts").Items() {
			if name, ok := c.text(mount.Get("name")); ok && !slices.Contains(names, name) {
				c.Errorf(mount.Get("name"), "no volume is named %.80q%s", name, document.Suggest(name, names))
			}
		}
	}
}

func (c Checker) fileMode(n document.Node) {
	if n.Int() < 0 || n.Int() > 0o777 {
		c.Errorf(n, "is not a file's mode; write it in octal, with a leading 0, as in 0644")
	}
}

func (c Checker) relativePath(n document.Node) {
	if path, ok := c.text(n); ok && (strings.HasPrefix(path, "/") || slices.Contains(strings.Split(path, "/"), "..")) {
		c.Errorf(n, "must be a relative path, with no .. in it")
	}
}

func (c Checker) toleration(n document.Node) {
	switch c.word(n, "operator", "Equal") {
	case "Exists":
		c.forbid(n.Get("value"), "with the operator Exists")
	case "Equal":
		c.require(n, "key")
	}
	if effect := c.word(n, "effect", "any"); effect != "" && effect != "NoExecute" {
		c.forbid(n.Get("tolerationSeconds"), "unless the effect is NoExecute")
	}
}
