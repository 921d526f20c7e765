package executor

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// Execs runs commands in pods, and remembers those that this process has started.
type Execs interface {
	// Start gives an error only if it is certain that nothing has run.
	Start(ctx context.Context, id string, request kube.Exec) error
	State(ctx context.Context, id string) (state kube.ExecState, known bool)
}

const defaultContainerAnnotation = "kubectl.kubernetes.io/default-container"

// exec starts a command line, or asks how the one that it started stands. A command that
// is in doubt and that this process does not know may have run, so it is never started.
func (t *try) exec(ctx context.Context) Report {
	if t.command.Exec == nil || t.Execs == nil {
		return failed(events.ReasonInvalid, "this executor cannot run commands in pods")
	}
	state, known := t.Execs.State(ctx, t.command.ID)
	if !known && !t.order.InDoubt {
		if err := t.startExec(ctx); err != nil {
			return explainOnPod(err)
		}
		state, known = t.Execs.State(ctx, t.command.ID)
	}
	var report Report
	switch {
	case !known:
		report = t.unknownOutcome("the worker that had it has stopped")
	case state.Lost:
		report = t.unknownOutcome("the connection to the pod broke")
	case state.Running:
		report = delayed(events.ReasonExecRunning, "%s is running", clip(t.command.Exec.Command[0]))
	default:
		report = t.execOutcome(ctx, state)
	}
	report.Result.InDoubt = report.Result.Outcome == events.Delayed
	return report
}

func (t *try) describeExec() string {
	return clip(t.command.Exec.Command[0]) + " in pod " + t.command.Exec.Pod.Name
}

func (t *try) unknownOutcome(why string) Report {
	return failed(events.ReasonOutcomeUnknown, "the outcome of %s is unknown, since %s; it may have run, or may still be running", t.describeExec(), why)
}

func (t *try) startExec(ctx context.Context) error {
	exec := t.command.Exec
	pod, err := t.ownPods().find(ctx, exec.Pod)
	if err != nil {
		return err
	}
	if pod == nil {
		return missingPod(exec.Pod)
	}
	var names []string
	for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		names = append(names, container.Name)
	}
	name := exec.Container
	if preferred := pod.Annotations[defaultContainerAnnotation]; name == "" && slices.Contains(names, preferred) {
		name = preferred
	}
	if name == "" && len(names) > 0 {
		name = names[0]
	}
	isRunning := func(container corev1.ContainerStatus) bool {
		return container.Name == name && container.State.Running != nil
	}
	switch {
	case !slices.Contains(names, name):
		return stop(failed(events.ReasonInvalid, "pod %s has no container %q; it has %s", pod.Name, clip(name), strings.Join(names, ", ")))
	case podDeleted(pod.Pod):
		return stop(delayed(events.ReasonTerminating, "it is being deleted"))
	case !slices.ContainsFunc(containersOf(pod.Pod), isRunning):
		why := newPodReader(t.ownPods().cluster, pod.Namespace).problemOf(ctx, pod.Pod).message
		return stop(delayed(events.ReasonNotReady, "%s", joinWords("its container "+name+" is not running", why)))
	}
	t.mustConfirm = true
	if err := t.mayWrite(ctx); err != nil {
		return err
	}
	err = t.Execs.Start(ctx, t.command.ID, kube.Exec{Pod: pod.object, Container: name, Command: exec.Command, User: t.command.As})
	if err != nil {
		return &requestError{verb: "run a command in it", err: err}
	}
	return nil
}

// execOutcome reports a command that has ended. If it has succeeded and there is a message, that says why its output is not known.
func (t *try) execOutcome(ctx context.Context, state kube.ExecState) Report {
	pod := &corev1.Pod{}
	_ = json.Unmarshal(state.Pod.Raw, pod) // It was read before the command started.
	reader := newPodReader(t.ownPods().cluster, pod.Namespace)
	report := Report{Result: events.Result{Outcome: events.Returned}}
	stdout := strings.ToValidUTF8(string(state.Stdout), "\uFFFD")
	switch {
	case state.Failure != "":
		line, _ := reader.terminationMessage(ctx, pod, state.Failure)
		report = failed(events.ReasonExecFailed, "%s: %s", t.describeExec(), withoutIDs(line))
	case state.ExitCode != 0:
		stderr := strings.ToValidUTF8(string(bytes.TrimSpace(state.Stderr)), "\uFFFD")
		line, _ := reader.terminationMessage(ctx, pod, cmp.Or(stderr, stdout))
		report = failed(events.ReasonExecFailed, "%s", joinWords(t.describeExec(), fmt.Sprintf("exit code %d", state.ExitCode), line))
	case state.Cut:
		report.Result.Message = fmt.Sprintf("it is over the limit of %d KiB; have the command print less", kube.MaxExecStdout>>10)
	case strings.TrimSpace(stdout) == "":
		report.Result.Output = json.RawMessage(`""`)
	default:
		output, withheld := reader.scrubber(pod).Output(ctx, stdout)
		report.Result.Message = withheld
		if output != nil {
			report.Result.Output = kube.Encode(output)
		}
	}
	if err := reader.scrubbingError(); err != nil {
		return delayed(events.ReasonUnavailable, "its command has ended, but its output cannot be checked for Secrets yet: %s", rootCause(err))
	}
	return report
}
