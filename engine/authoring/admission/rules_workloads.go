package admission

import (
	"strings"
	"time"

	"github.com/robfig/cron/v3"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reckon-dev/reckon/engine/workflow/document"
)

func (c Checker) workloadRules(n document.Node, zero any) {
	switch zero.(type) {
	case appsv1.Deployment, appsv1.StatefulSet, appsv1.DaemonSet, batchv1.Job, batchv1.CronJob:
		c.require(n, "spec")
	case appsv1.DeploymentSpec, appsv1.StatefulSetSpec, appsv1.DaemonSetSpec:
		c.workload(n)
	case appsv1.DeploymentStrategy, appsv1.StatefulSetUpdateStrategy:
		if strategy := c.word(n, "type", ""); strategy == "Recreate" || strategy == "OnDelete" {
			c.forbid(n.Get("rollingUpdate"), "with the type "+strategy)
		}
	case appsv1.RollingUpdateDeployment, appsv1.RollingUpdateDaemonSet:
		c.amounts(n, "maxSurge", "maxUnavailable")
		if isNone(n.Get("maxSurge")) && isNone(n.Get("maxUnavailable")) {
			c.Errorf(n.Get("maxUnavailable"), "cannot be 0 when maxSurge is")
		}
	case batchv1.JobSpec:
		c.require(n, "template")
		c.atLeast(0, n, "backoffLimit", "completions", "parallelism", "activeDeadlineSeconds", "ttlSecondsAfterFinished")
		c.oneOf(podOf(n).Get("restartPolicy"), "Never OnFailure")
		c.mounts(podOf(n), document.Node{})
	case batchv1.CronJobSpec:
		c.cronJob(n)
	case autoscalingv1.HorizontalPodAutoscalerSpec, autoscalingv2.HorizontalPodAutoscalerSpec:
		c.require(n, "scaleTargetRef", "maxReplicas")
		c.require(n.Get("scaleTargetRef"), "kind", "name")
		c.atLeast(max(1, n.Get("minReplicas").Int()), n, "maxReplicas")
	case autoscalingv2.MetricSpec:
		c.require(n, "type")
		c.exactlyOne(n, "resource", "containerResource", "pods", "object", "external")
	case autoscalingv2.MetricTarget:
		c.require(n, "type")
		c.atLeastOne(n, "averageUtilization", "averageValue", "value")
	case policyv1.PodDisruptionBudgetSpec:
		c.atMostOne(n, "minAvailable", "maxUnavailable")
		c.amounts(n, "minAvailable", "maxUnavailable")
	}
}

func podOf(workload document.Node) document.Node { return workload.Get("template").Get("spec") }

func isNone(amount document.Node) bool { return amount.Value == int64(0) || amount.Value == "0%" }

// amounts checks fields that are a number of pods or a share of them.
func (c Checker) amounts(n document.Node, names ...string) {
	c.atLeast(0, n, names...)
	for _, name := range names {
		if text, ok := c.text(n.Get(name)); ok && validation.IsValidPercent(text) != nil {
			c.Errorf(n.Get(name), "%.80q is not a share such as 25%%; write a number without quotes", text)
		}
	}
}

func (c Checker) workload(n document.Node) {
	c.require(n, "selector", "template")
	c.atLeastOne(n.Get("selector"), "matchLabels", "matchExpressions")
	c.atLeast(0, n, "replicas", "minReadySeconds")
	c.oneOf(podOf(n).Get("restartPolicy"), "Always")
	c.forbid(podOf(n).Get("activeDeadlineSeconds"), "on a pod that runs for good")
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
	c.require(n.Get("jobTemplate"), "spec")
	c.require(podOf(n.Get("jobTemplate").Get("spec")), "restartPolicy") // only a Job that Reckon applies gets a default
	if zone, ok := c.text(n.Get("timeZone")); ok {
		if _, err := time.LoadLocation(zone); err != nil {
			c.Errorf(n.Get("timeZone"), "%.80q is not a time zone such as Europe/Paris", zone)
		}
	}
	schedule := c.word(n, "schedule", "")
	if strings.Contains(schedule, "TZ") {
		c.Errorf(n.Get("schedule"), "give the time zone in timeZone")
	} else if _, err := cron.ParseStandard(schedule); err != nil && schedule != "" {
		c.Errorf(n.Get("schedule"), `%.80q is not a cron schedule such as "0 3 * * *": %v`, schedule, err)
	}
}
