package network

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/reckon-dev/reckon/engine/workflow/address"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/executor"
)

// backend is a port of a pod.
type backend struct {
	pod  *corev1.Pod
	port int
}

func notYet(reason events.Reason, format string, args ...any) error {
	return &executor.NotSent{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func never(format string, args ...any) error {
	return &executor.NotSent{Reason: events.ReasonInvalid, Message: fmt.Sprintf(format, args...), Final: true}
}

// refusal words an error of the API server's, whose own words may quote a name that came from a Secret.
func refusal(err error, what string) error {
	switch {
	case err == nil:
		return nil
	case apierrors.IsForbidden(err):
		return notYet(events.ReasonForbidden, "%s is forbidden; apply what reckon rbac prints", what)
	case kube.AnswerCode(err) != 0:
		return notYet(events.ReasonHTTPRetry, "%s failed: the API server answered %d", what, kube.AnswerCode(err))
	}
	return notYet(events.ReasonHTTPRetry, "%s failed: %s", what, cause(err))
}

// backendOf picks a pod as the cluster's network would, but by the Service's selector alone.
func backendOf(ctx context.Context, cluster kube.Cluster, named address.Service, port int, instance events.Instance) (backend, error) {
	service, err := readService(ctx, cluster, named, instance)
	if err != nil {
		return backend{}, err
	}
	target, err := targetPort(service, named, port)
	if err != nil {
		return backend{}, err
	}
	pods, err := cluster.List(ctx, kube.Query{
		Kind: kube.Kind{Version: "v1", Kind: "Pod"}, Namespace: named.Namespace, LabelSelector: labels.Set(service.Spec.Selector).String(),
	})
	if err != nil {
		return backend{}, refusal(err, "listing the pods of "+named.String())
	}
	var backends []backend
	for _, object := range pods.Items {
		pod := &corev1.Pod{}
		if json.Unmarshal(object.Raw, pod) == nil && serves(pod, service, named.Pod) && portOf(pod, target) != 0 {
			backends = append(backends, backend{pod, portOf(pod, target)})
		}
	}
	switch {
	case len(backends) > 0:
		return backends[rand.IntN(len(backends))], nil //nolint:gosec // It only spreads the tries.
	case named.Pod != "":
		return backend{}, notYet(events.ReasonNoEndpoints, "%s has no running pod with that hostname", named)
	}
	return backend{}, notYet(events.ReasonNoEndpoints, "%s has no ready pod with that port", named)
}

func readService(ctx context.Context, cluster kube.Cluster, named address.Service, instance events.Instance) (*corev1.Service, error) {
	object, err := cluster.Get(ctx, kube.Name{Kind: kube.Kind{Version: "v1", Kind: "Service"}, Namespace: named.Namespace, Name: named.Name})
	if kube.Absent(err) {
		return nil, notYet(events.ReasonNoEndpoints, "%s does not exist", named)
	}
	service := &corev1.Service{}
	if err == nil {
		err = json.Unmarshal(object.Raw, service)
	}
	switch {
	case err != nil:
		return nil, refusal(err, "reading "+named.String())
	case named.Chosen && instance.Namespace == "" && service.Labels[events.LabelIncarnation] != instance.Incarnation():
		return nil, never("an instance with no namespace may choose only a Service that it has made, and %s is none", named)
	case service.Spec.Type == corev1.ServiceTypeExternalName || len(service.Spec.Selector) == 0:
		return nil, never("%s selects no pods, so it could lead anywhere; write the host that it stands for in the Workflow", named)
	}
	return service, nil
}

func targetPort(service *corev1.Service, named address.Service, port int) (intstr.IntOrString, error) {
	// The name of a headless Service, or of a pod, stands for the pod's own address.
	if service.Spec.ClusterIP == corev1.ClusterIPNone || named.Pod != "" {
		return intstr.FromInt(port), nil
	}
	var ports []int32
	for _, offered := range service.Spec.Ports {
		if offered.Protocol != corev1.ProtocolTCP {
			continue
		}
		if int(offered.Port) == port {
			return offered.TargetPort, nil
		}
		ports = append(ports, offered.Port)
	}
	return intstr.IntOrString{}, notYet(events.ReasonNoEndpoints, "%s does not have that port, but %v", named, ports)
}

// serves is true of a pod that is asked for by its hostname even while it is not ready, so that a step can wait for it.
func serves(pod *corev1.Pod, service *corev1.Service, hostname string) bool {
	ip, err := netip.ParseAddr(pod.Status.PodIP)
	switch {
	case err != nil || !ip.IsGlobalUnicast() || pod.Status.Phase != corev1.PodRunning:
		return false
	case hostname != "":
		return pod.Spec.Hostname == hostname && pod.Spec.Subdomain == service.Name
	}
	isReady := slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
	})
	return pod.DeletionTimestamp == nil && (isReady || service.Spec.PublishNotReadyAddresses)
}

// portOf gives 0 if the pod has no port of that name.
func portOf(pod *corev1.Pod, target intstr.IntOrString) int {
	if target.Type == intstr.Int {
		return target.IntValue()
	}
	for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		for _, port := range container.Ports {
			if port.Name == target.StrVal {
				return int(port.ContainerPort)
			}
		}
	}
	return 0
}
