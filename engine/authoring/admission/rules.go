package admission

import (
	"reflect"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reckon-dev/reckon/engine/authoring/schemas"
	"github.com/reckon-dev/reckon/engine/workflow/document"
)

// JobSpec checks the body of a job step.
func (c Checker) JobSpec(n document.Node) { c.value(n, reflect.TypeFor[batchv1.JobSpec]()) }

// rules checks what the server asks of a value beyond its type.
func (c Checker) rules(n document.Node, t reflect.Type) {
	zero := reflect.Zero(t).Interface()
	if t.Kind() == reflect.String && enums[zero] != "" {
		c.oneOf(n, enums[zero])
	}
	if t.Kind() == reflect.Struct {
		c.metadataRules(n, zero)
		c.workloadRules(n, zero)
		c.podRules(n, zero)
		c.containerRules(n, zero)
		c.dataRules(n, zero)
		c.networkRules(n, zero)
		c.accessRules(n, zero)
	}
}

// enums has the words that a string type takes, by its zero value. It includes those behind feature gates.
var enums = map[any]string{
	appsv1.DaemonSetUpdateStrategyType(""):              "RollingUpdate OnDelete",
	appsv1.DeploymentStrategyType(""):                   "RollingUpdate Recreate",
	appsv1.PersistentVolumeClaimRetentionPolicyType(""): "Retain Delete",
	appsv1.PodManagementPolicyType(""):                  "OrderedReady Parallel",
	appsv1.StatefulSetUpdateStrategyType(""):            "RollingUpdate OnDelete Recreate",
	autoscalingv2.MetricSourceType(""):                  "Resource ContainerResource Pods Object External",
	autoscalingv2.MetricTargetType(""):                  "Utilization Value AverageValue",
	batchv1.CompletionMode(""):                          "NonIndexed Indexed",
	batchv1.ConcurrencyPolicy(""):                       "Allow Forbid Replace",
	corev1.DNSPolicy(""):                                "ClusterFirst ClusterFirstWithHostNet Default None",
	corev1.HostPathType(""):                             "Directory DirectoryOrCreate File FileOrCreate Socket CharDevice BlockDevice",
	corev1.IPFamily(""):                                 "IPv4 IPv6",
	corev1.IPFamilyPolicy(""):                           "SingleStack PreferDualStack RequireDualStack",
	corev1.MountPropagationMode(""):                     "None HostToContainer Bidirectional",
	corev1.NodeSelectorOperator(""):                     "In NotIn Exists DoesNotExist Gt Lt",
	corev1.PersistentVolumeAccessMode(""):               "ReadWriteOnce ReadOnlyMany ReadWriteMany ReadWriteOncePod",
	corev1.PersistentVolumeMode(""):                     "Filesystem Block",
	corev1.PersistentVolumeReclaimPolicy(""):            "Retain Delete Recycle",
	corev1.PodFSGroupChangePolicy(""):                   "Always OnRootMismatch",
	corev1.Protocol(""):                                 "TCP UDP SCTP",
	corev1.PullPolicy(""):                               "Always IfNotPresent Never",
	corev1.SeccompProfileType(""):                       "RuntimeDefault Localhost Unconfined",
	corev1.ServiceAffinity(""):                          "None ClientIP",
	corev1.ServiceExternalTrafficPolicy(""):             "Cluster Local",
	corev1.ServiceInternalTrafficPolicy(""):             "Cluster Local",
	corev1.ServiceType(""):                              "ClusterIP NodePort LoadBalancer ExternalName",
	corev1.TaintEffect(""):                              "NoSchedule PreferNoSchedule NoExecute",
	corev1.TerminationMessagePolicy(""):                 "File FallbackToLogsOnError",
	corev1.TolerationOperator(""):                       "Equal Exists Gt Lt",
	corev1.URIScheme(""):                                "HTTP HTTPS",
	corev1.UnsatisfiableConstraintAction(""):            "DoNotSchedule ScheduleAnyway",
	metav1.LabelSelectorOperator(""):                    "In NotIn Exists DoesNotExist",
	networkingv1.PathType(""):                           "Exact Prefix ImplementationSpecific",
	networkingv1.PolicyType(""):                         "Ingress Egress",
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

func (c Checker) between(n document.Node, least, most int) {
	if _, isNumber := n.Value.(int64); isNumber && (n.Int() < least || n.Int() > most) {
		c.Errorf(n, "must be from %d to %d", least, most)
	}
}

// atLeast checks those of an object's named fields that are numbers.
func (c Checker) atLeast(least int, n document.Node, names ...string) {
	for _, name := range names {
		if number, isNumber := n.Get(name).Value.(int64); isNumber && number < int64(least) {
			c.Errorf(n.Get(name), "must be at least %d", least)
		}
	}
}

// port checks a port's number or, where one is allowed, its name.
func (c Checker) port(n document.Node) {
	c.between(n, 1, 65535)
	if n.Text() != "" && strings.Trim(n.Text(), "0123456789") == "" {
		c.Errorf(n, "is taken for the name of a port; write the number without quotes")
		return
	}
	c.optionalName(n, validation.IsValidPortName)
}

// optionalPort is for a field in which 0 stands for the default.
func (c Checker) optionalPort(n document.Node) {
	if n.Value != int64(0) {
		c.port(n)
	}
}

// isSet reports whether a field is sure to be sent. One that is an expression may be omitted.
func (c Checker) isSet(n document.Node) bool {
	return n.IsObject() || n.Present() && n.Value != "" && c.isKnown(n.Value)
}

// lacks reports whether an object is sure not to have a field.
func (c Checker) lacks(n document.Node, name string) bool {
	return !c.Partial && n.IsObject() && c.hasKnownKeys(n) && !n.Get(name).Present()
}

// word gives a field's text or, if that is absent, its default. It gives "" if neither is known.
func (c Checker) word(n document.Node, name, byDefault string) string {
	if c.lacks(n, name) {
		return byDefault
	}
	if text, ok := c.text(n.Get(name)); ok {
		return text
	}
	return ""
}

func (c Checker) forbid(n document.Node, when string) {
	if c.isSet(n) {
		c.KeyErrorf(n, "is not allowed %s", when)
	}
}

func (c Checker) atMostOne(n document.Node, names ...string) {
	set := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !c.isSet(n.Get(name)) })
	if len(set) > 1 {
		c.KeyErrorf(n.Get(set[1]), "give %s or %s, not both", set[0], set[1])
	}
}

func (c Checker) atLeastOne(n document.Node, names ...string) {
	if !slices.ContainsFunc(names, func(name string) bool { return !c.lacks(n, name) }) {
		c.KeyErrorf(n, "needs %s", document.OrList(names))
	}
}

func (c Checker) exactlyOne(n document.Node, names ...string) {
	c.atMostOne(n, names...)
	c.atLeastOne(n, names...)
}

func fieldsOf[T any]() []string {
	return document.SortedKeys(schemas.OfGoType(reflect.TypeFor[T]()).Properties)
}
