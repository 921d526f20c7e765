package admission

import (
	"reflect"
	"slices"
	"strings"

	"github.com/robfig/cron/v3"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reckon-dev/reckon/engine/workflow/document"
)

// JobSpec checks the body of a job step.
func (c Checker) JobSpec(n document.Node) { c.value(n, reflect.TypeFor[batchv1.JobSpec]()) }

// rules checks what the server asks of a value beyond its type.
func (c Checker) rules(n document.Node, t reflect.Type) {
	switch reflect.Zero(t).Interface().(type) {
	case metav1.ObjectMeta:
		c.objectMeta(n)
	case metav1.LabelSelector:
		c.labelSelector(n)
	case appsv1.DeploymentSpec, appsv1.StatefulSetSpec, appsv1.DaemonSetSpec:
		c.workload(n)
	case batchv1.JobSpec:
		c.oneOf(podOf(n).Get("restartPolicy"), "Never OnFailure")
		c.mounts(podOf(n), document.Node{})
	case batchv1.CronJobSpec:
		c.cronJob(n)
	case corev1.PodSpec:
		c.pod(n)
	case corev1.Container:
		c.container(n)
	case corev1.ContainerPort:
		c.port(n.Get("containerPort"))
		c.optionalName(n.Get("name"), validation.IsValidPortName)
	case corev1.ResourceRequirements:
		c.requestsWithinLimits(n)
	case corev1.ServiceSpec:
		c.service(n)
	case corev1.ConfigMap, corev1.Secret:
		for _, section := range []string{"data", "binaryData", "stringData"} {
			c.keys(n.Get(section), validation.IsConfigMapKey)
		}
	case corev1.PersistentVolumeClaim:
		c.require(n.Get("spec"), "accessModes", "resources")
	case networkingv1.HTTPIngressPath:
		c.require(n, "pathType")
	case corev1.Protocol:
		c.oneOf(n, "TCP UDP SCTP")
	case corev1.PullPolicy:
		c.oneOf(n, "Always IfNotPresent Never")
	case corev1.ServiceType:
		c.oneOf(n, "ClusterIP NodePort LoadBalancer ExternalName")
	case corev1.PersistentVolumeAccessMode:
		c.oneOf(n, "ReadWriteOnce ReadOnlyMany ReadWriteMany ReadWriteOncePod")
	case appsv1.DeploymentStrategyType:
		c.oneOf(n, "RollingUpdate Recreate")
	case batchv1.ConcurrencyPolicy:
		c.oneOf(n, "Allow Forbid Replace")
	case networkingv1.PathType:
		c.oneOf(n, "Exact Prefix ImplementationSpecific")
	}
}

func (c Checker) oneOf(n document.Node, words string) {
	allowed := strings.Fields(words)
	if text, ok := c.text(n); ok && text != "" && !slices.Contains(allowed, text) {
		c.Errorf(n, "%.80q is not allowed%s", text, document.Suggest(text, allowed))
	}
}

func (c Checker) optionalName(n document.Node, test func(string) []string) {
	if n.Text() != "" {
		c.name(n, test)
	}
}

func (c Checker) port(n document.Node) {
	if _, isNumber := n.Value.(int64); isNumber && len(validation.IsValidPortNum(n.Int())) > 0 {
		c.Errorf(n, "must be from 1 to 65535")
	}
}

func podOf(workload document.Node) document.Node { return workload.Get("template").Get("spec") }

func (c Checker) workload(n document.Node) {
	c.require(n, "selector", "template")
	c.oneOf(podOf(n).Get("restartPolicy"), "Always")
	if n.Get("replicas").Int() < 0 {
		c.Errorf(n.Get("replicas"), "must be at least 0")
	}
	c.mounts(podOf(n), n.Get("volumeClaimTemplates"))

	metadata := n.Get("template").Get("metadata")
	selector, labels := n.Get("selector").Get("matchLabels"), metadata.Get("labels")
	if c.Partial || !n.Get("template").IsObject() || !c.isKnownObject(metadata) || !c.isKnownObject(labels) {
		return
	}
	for _, key := range selector.Keys() {
		wanted, label := selector.Get(key), labels.Get(key)
		if c.isKnown(key) && c.isKnown(wanted.Value) && c.isKnown(label.Value) && wanted.Text() != label.Text() {
			c.Errorf(wanted, "does not match template.metadata.labels")
		}
	}
}

// isKnownObject reports whether it is known which fields an object has, if any.
func (c Checker) isKnownObject(n document.Node) bool {
	return !n.Present() || n.IsObject() && c.hasKnownKeys(n)
}

func (c Checker) cronJob(n document.Node) {
	c.require(n, "schedule", "jobTemplate")
	c.require(podOf(n.Get("jobTemplate").Get("spec")), "restartPolicy") // only a Job that Reckon applies gets a default
	if schedule, ok := c.text(n.Get("schedule")); ok && schedule != "" && !strings.Contains(schedule, "TZ=") {
		if _, err := cron.ParseStandard(schedule); err != nil {
			c.Errorf(n.Get("schedule"), `%.80q is not a cron schedule such as "0 3 * * *": %v`, schedule, err)
		}
	}
}

func (c Checker) pod(n document.Node) {
	c.require(n, "containers")
	c.labels(n.Get("nodeSelector"))
	for _, volume := range n.Get("volumes").Items() {
		c.name(volume.Get("name"), validation.IsDNS1123Label)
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

func (c Checker) container(n document.Node) {
	c.require(n, "name", "image")
	c.optionalName(n.Get("name"), validation.IsDNS1123Label)
	c.unique(n.Get("ports"), []listKey{{name: "name"}})
	for _, variable := range n.Get("env").Items() {
		c.name(variable.Get("name"), validation.IsRelaxedEnvVarName)
		if value, ok := c.text(variable.Get("value")); ok && value != "" && variable.Get("valueFrom").IsObject() {
			c.KeyErrorf(variable.Get("valueFrom"), "a variable has value or valueFrom, not both")
		}
	}
}

func (c Checker) requestsWithinLimits(n document.Node) {
	for _, name := range n.Get("requests").Keys() {
		request, _ := document.ScalarText(n.Get("requests").Get(name).Value)
		limit, _ := document.ScalarText(n.Get("limits").Get(name).Value)
		if !isQuantity(request) || !isQuantity(limit) {
			continue
		}
		if most := resource.MustParse(strings.TrimSpace(limit)); most.Cmp(resource.MustParse(strings.TrimSpace(request))) < 0 {
			c.Errorf(n.Get("requests").Get(name), "must be at most the limit, %s", limit)
		}
	}
}

func (c Checker) service(n document.Node) {
	c.labels(n.Get("selector"))
	if !n.Get("clusterIP").Present() && !n.Get("clusterIPs").Present() && !n.Get("externalName").Present() {
		c.require(n, "ports")
	}
	ports := n.Get("ports").Items()
	c.unique(n.Get("ports"), []listKey{{name: "name"}})
	// An item that is an expression may be omitted.
	several := len(slices.DeleteFunc(slices.Clone(ports), func(port document.Node) bool { return !port.IsObject() })) > 1
	for _, port := range ports {
		c.port(port.Get("port"))
		c.optionalName(port.Get("name"), validation.IsDNS1123Label)
		if several {
			c.require(port, "name")
		}
	}
}
