package executor

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/reckon-dev/reckon/events"
)

// maxListedPods is as many as a forEach can have.
const maxListedPods = 1000

// queryPods gives the value of pods(ID).
func (t *try) queryPods(ctx context.Context) Report {
	query := t.command.PodQuery
	if query == nil {
		return failed(events.ReasonInvalid, "the command names no workload")
	}
	listed := []events.ListedPod{}
	for _, workload := range slices.SortedStableFunc(slices.Values(query.Workloads), func(a, b events.Workload) int {
		return cmp.Or(compareNaturally(a.Object.Namespace, b.Object.Namespace), compareNaturally(a.Object.Name, b.Object.Name))
	}) {
		pods, err := t.ownPods().listed(ctx, workload)
		if err != nil {
			return explainOnPod(err)
		}
		listed = append(listed, pods...)
		if len(listed) > maxListedPods {
			return failed(events.ReasonInvalid, "%s has more than %d pods, which is the limit of pods()", query.ID, maxListedPods)
		}
	}
	output, err := json.Marshal(listed)
	switch {
	case err != nil:
		return explainOnPod(err)
	case events.Digest(json.RawMessage(output)) == query.Unless:
		return delayed(events.ReasonCondition, "its pods have not changed")
	}
	return Report{Result: events.Result{Outcome: events.Returned, Output: output}}
}

// listed leaves out the pods that are going. It has every member of a StatefulSet, even one with no pod just now, so that none is passed over.
func (o ownPods) listed(ctx context.Context, of events.Workload) ([]events.ListedPod, error) {
	_, workload, err := o.workload(ctx, of)
	if workload == nil {
		return nil, err
	}
	if outdated(workload, true) {
		return nil, stop(delayed(events.ReasonNotReady, "the controller of %s has not yet seen the latest change", of.Object))
	}
	pods, updated, err := o.podsOf(ctx, of, workload)
	if err != nil {
		return nil, err
	}
	pods = slices.DeleteFunc(pods, podDeleted)
	describe := func(name string, ordinal int64, pod *corev1.Pod) events.ListedPod {
		listed := events.ListedPod{Name: name, Namespace: of.Object.Namespace, Workload: of.Object.Name, Ordinal: ordinal, Labels: map[string]string{}}
		if pod != nil {
			listed.IP, listed.Node, listed.Ready, listed.Updated = pod.Status.PodIP, pod.Spec.NodeName, podReady(pod), updated(pod)
			maps.Copy(listed.Labels, pod.Labels)
		}
		return listed
	}
	var listed []events.ListedPod
	if kindOf(of.Object) == statefulSetKind {
		first, end := ordinalsOf(workload)
		for ordinal := first; ordinal < min(end, first+maxListedPods+1); ordinal++ {
			name := memberName(workload, ordinal)
			listed = append(listed, describe(name, ordinal, podNamed(pods, name)))
		}
		return listed, nil
	}
	slices.SortFunc(pods, func(a, b *corev1.Pod) int {
		if kindOf(of.Object) == daemonSetKind {
			return cmp.Or(compareNaturally(nodeOf(a), nodeOf(b)), cmp.Compare(a.Name, b.Name))
		}
		return cmp.Compare(a.Name, b.Name)
	})
	for i, pod := range pods {
		listed = append(listed, describe(pod.Name, int64(i), pod))
	}
	return listed, nil
}

func podNamed(pods []*corev1.Pod, name string) *corev1.Pod {
	if i := slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return pod.Name == name }); i >= 0 {
		return pods[i]
	}
	return nil
}

// nodeOf also knows the node that a DaemonSet's pod is meant for, before it is scheduled.
func nodeOf(pod *corev1.Pod) string {
	if affinity := pod.Spec.Affinity; pod.Spec.NodeName == "" && affinity != nil && affinity.NodeAffinity != nil {
		for _, term := range cmp.Or(affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution, &corev1.NodeSelector{}).NodeSelectorTerms {
			if len(term.MatchFields) > 0 && len(term.MatchFields[0].Values) == 1 {
				return term.MatchFields[0].Values[0]
			}
		}
	}
	return pod.Spec.NodeName
}

var digits = regexp.MustCompile(`\d+`)

// compareNaturally puts shard-2 before shard-10.
func compareNaturally(a, b string) int {
	padded := func(name string) string {
		return digits.ReplaceAllStringFunc(name, func(number string) string { return strings.Repeat("0", max(0, 20-len(number))) + number })
	}
	return cmp.Or(cmp.Compare(padded(a), padded(b)), cmp.Compare(a, b))
}
