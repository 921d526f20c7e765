package diagnose

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/scrub"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/projections"
)

var (
	podKind   = kube.Kind{Version: "v1", Kind: "Pod"}
	jobKind   = kube.Kind{Group: "batch", Version: "v1", Kind: "Job"}
	claimKind = kube.Kind{Version: "v1", Kind: "PersistentVolumeClaim"}
	eventKind = kube.Kind{Version: "v1", Kind: "Event"}
)

func (p *probe) podRef(pod kube.Object) events.Ref {
	return events.Ref{Target: p.target, Kind: podKind.Kind, Namespace: pod.Namespace, Name: pod.Name}
}

// pods says what is wrong with a workload's pods, once for each reason, the newest first.
func (p *probe) pods(ctx context.Context, ref events.Ref, workload kube.Object) []projections.Cause {
	pods := []kube.Object{workload}
	if ref.Group != "" || ref.Kind != podKind.Kind {
		selector, err := metav1.LabelSelectorAsSelector(read(workload).Spec.Selector)
		if err != nil || selector.String() == "" || ref.Group != "apps" && ref.Group != "batch" {
			return nil
		}
		list, _ := p.cluster.List(ctx, kube.Query{Kind: podKind, Namespace: ref.Namespace, LabelSelector: selector.String()})
		pods = list.Items
	}
	return p.troubles(ctx, workload, pods)
}

// ownedPods is [probe.pods] for a user who may not read the workload, and so its selector.
func (p *probe) ownedPods(ctx context.Context, ref events.Ref) []projections.Cause {
	if ref.Group != "apps" && ref.Group != "batch" {
		return nil
	}
	list, _ := p.cluster.List(ctx, kube.Query{Kind: podKind, Namespace: ref.Namespace})
	return p.troubles(ctx, kube.Object{}, slices.DeleteFunc(list.Items, func(pod kube.Object) bool {
		kind, name := ref.Kind, ref.Name
		if kind == "Deployment" {
			kind, name = "ReplicaSet", name+"-"+pod.Labels["pod-template-hash"]
		}
		return !slices.ContainsFunc(pod.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == kind && owner.Name == name })
	}))
}

func (p *probe) troubles(ctx context.Context, workload kube.Object, pods []kube.Object) []projections.Cause {
	slices.SortStableFunc(pods, func(a, b kube.Object) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	var causes []projections.Cause
	count := map[events.Reason]int{}
	for _, pod := range pods {
		cause := p.trouble(ctx, pod)
		count[cause.Reason]++
		if cause.Reason == "" || count[cause.Reason] > 1 || len(causes) == maxShown {
			continue
		}
		cause.Object, cause.Text = p.podRef(pod), p.podRef(pod).String()+cause.Text
		switch cause.Reason {
		case events.ReasonTerminating:
			cause.Causes = p.finalizersOfPod(ctx, pod)
		case events.ReasonNotReady:
			cause.Causes = p.warnings(ctx, cause.Object, pod)
		}
		if blocksRoll(workload, pod) {
			cause.Advice, cause.Next = "", []string{p.kubectl("delete", p.podRef(pod))}
			cause.Text += "; it has an earlier spec, and blocks the roll"
		}
		causes = append(causes, cause)
	}
	for i, cause := range causes {
		if others := count[cause.Reason] - 1; others > 0 {
			causes[i].Text += fmt.Sprintf(" (and %d more like it)", others)
		}
	}
	return causes
}

// blocksRoll is true of a StatefulSet's unready pod that its latest spec has not reached, and will not by itself.
func blocksRoll(workload, pod kube.Object) bool {
	update := read(workload).Status.UpdateRevision
	return update != "" && !pod.Terminating() && pod.Labels["controller-revision-hash"] != update
}

// finalizersOfPod passes over foreground deletion, which would lead back to the pod.
func (p *probe) finalizersOfPod(ctx context.Context, pod kube.Object) []projections.Cause {
	if pod.HasFinalizer(metav1.FinalizerDeleteDependents) {
		return nil
	}
	return p.finalizers(ctx, p.podRef(pod), pod)
}

// trouble has no reason for a pod that is well. Its text follows the pod's name.
func (p *probe) trouble(ctx context.Context, pod kube.Object) projections.Cause {
	fields := read(pod)
	if pod.Terminating() {
		return projections.Cause{Text: " is terminating", Reason: events.ReasonTerminating}
	}
	if scheduled := fields.condition("PodScheduled"); scheduled.Status == "False" {
		return projections.Cause{
			Text: " cannot be scheduled: " + scheduled.Message, Reason: "Unschedulable",
			Next: []string{p.kubectl("describe", p.podRef(pod))},
		}
	}
	clean := p.scrubber(ctx, pod)
	for _, c := range slices.Concat(fields.Status.InitContainerStatuses, fields.Status.ContainerStatuses) {
		if cause := p.containerTrouble(p.podRef(pod), c, clean); cause.Reason != "" {
			cause.Text = fmt.Sprintf(": container %s %s", c.Name, cause.Text)
			return cause
		}
	}
	if fields.Status.Phase == "Succeeded" || fields.condition("Ready").Status == "True" {
		return projections.Cause{}
	}
	return projections.Cause{Text: " is " + strings.ToLower(fields.Status.Phase) + " and not ready", Reason: events.ReasonNotReady}
}

func (p *probe) containerTrouble(pod events.Ref, c corev1.ContainerStatus, clean func(string) string) projections.Cause {
	waiting, ended := c.State.Waiting, c.State.Terminated
	switch {
	case ended != nil && ended.ExitCode != 0:
		text, lines := describeEnd(ended, clean)
		return projections.Cause{Text: text, Lines: lines, Reason: "ContainerFailed", Next: []string{p.kubectl("logs", pod, "-c", c.Name)}}
	case waiting == nil || slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, waiting.Reason):
		return projections.Cause{}
	case c.LastTerminationState.Terminated != nil && waiting.Reason == "CrashLoopBackOff":
		text, lines := describeEnd(c.LastTerminationState.Terminated, clean)
		return projections.Cause{
			Text: "keeps crashing; it last " + text, Lines: lines, Reason: events.Reason(waiting.Reason),
			Next: []string{p.kubectl("logs", pod, "-c", c.Name, "--previous")},
		}
	case strings.Contains(waiting.Reason, "Image"):
		return projections.Cause{
			Text: fmt.Sprintf("cannot pull image %s: %s", c.Image, joined(waiting.Reason, clean(waiting.Message))), Reason: "ImagePull",
			Advice: "correct the image's name, or give the pod credentials to pull it",
		}
	}
	return projections.Cause{Text: "cannot start: " + joined(waiting.Reason, clean(waiting.Message)), Reason: events.Reason(waiting.Reason)}
}

// describeEnd puts a message of one line in the text.
func describeEnd(t *corev1.ContainerStateTerminated, clean func(string) string) (text string, lines []string) {
	text = fmt.Sprintf("exited with code %d", t.ExitCode)
	if t.Reason != "" && t.Reason != "Error" {
		text += " (" + t.Reason + ")"
	}
	lines = scrub.LastLines(clean(t.Message))
	if len(lines) == 1 {
		return joined(text, lines[0]), nil
	}
	return text, lines
}

func joined(text, more string) string {
	if more == "" {
		return text
	}
	return text + ": " + more
}

// mounting lists the pods that keep a volume claim from going.
func (p *probe) mounting(ctx context.Context, claim events.Ref) []projections.Cause {
	list, _ := p.cluster.List(ctx, kube.Query{Kind: podKind, Namespace: claim.Namespace})
	var causes []projections.Cause
	for _, pod := range list.Items {
		mounts := slices.ContainsFunc(read(pod).Spec.Volumes, func(v volume) bool { return v.PersistentVolumeClaim.ClaimName == claim.Name })
		if mounts && len(causes) < maxShown {
			causes = append(causes, projections.Cause{
				Text: p.podRef(pod).String() + " mounts it", Reason: events.ReasonHeld, Object: p.podRef(pod), Next: []string{p.kubectl("delete", p.podRef(pod))},
			})
		}
	}
	return causes
}

// scrubber returns what cleans all text that comes from a pod, with the reader's own permissions.
func (p *probe) scrubber(ctx context.Context, pod kube.Object) func(string) string {
	var fields corev1.Pod
	if json.Unmarshal(pod.Raw, &fields) != nil {
		return func(string) string { return kube.WithheldMessage }
	}
	if p.secrets.reads == nil {
		p.secrets = secretCache{p.cluster, map[kube.Name]secretRead{}}
	}
	var job kube.Object
	if owner := metav1.GetControllerOf(&fields); owner != nil && owner.Kind == jobKind.Kind {
		job, _ = p.secrets.Get(ctx, kube.Name{Kind: jobKind, Namespace: pod.Namespace, Name: owner.Name}) // Without it, only the pod's spec is known.
	}
	scrubber := scrub.For(p.secrets, &fields, job.Annotations[scrub.AnnotationOptionalSecrets])
	return func(text string) string { return scrubber.Text(ctx, text) }
}

// secretCache reads each Secret once, however many pods are given it.
type secretCache struct {
	kube.Cluster
	reads map[kube.Name]secretRead
}

type secretRead struct {
	secret kube.Object
	err    error
}

func (c secretCache) Get(ctx context.Context, name kube.Name) (kube.Object, error) {
	read, known := c.reads[name]
	if !known {
		read.secret, read.err = c.Cluster.Get(ctx, name)
		c.reads[name] = read
	}
	return read.secret, read.err
}
