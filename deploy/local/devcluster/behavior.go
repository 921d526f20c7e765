package devcluster

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const annotationPrefix = "standin.reckon.dev/"

// Annotations that set a pod's [Behavior]. They go in a pod template.
const (
	DelayAnnotation     = annotationPrefix + "delay"      // a duration
	StopDelayAnnotation = annotationPrefix + "stop-delay" // a duration
	StuckAnnotation     = annotationPrefix + "stuck"      // true or false
	ExitCodeAnnotation  = annotationPrefix + "exit-code"  // 0 to 255
	MessageAnnotation   = annotationPrefix + "message"    // any text
	LogAnnotation       = annotationPrefix + "log"        // any text
	FlapsAnnotation     = annotationPrefix + "flaps"      // true or false
	ExecAnnotation      = annotationPrefix + "exec"       // a list of ExecAnswer, in YAML
)

// slowImageDelay is the delay of an image that is named or tagged "slow".
const slowImageDelay = 5 * time.Second

// A Behavior is what the stand-in does with a pod. With the zero value the pod
// is ready at once or, if it is not meant to run for ever, succeeds at once.
type Behavior struct {
	// Delay is how long the pod runs before it is ready or finishes.
	Delay time.Duration
	// Hold keeps the pod running and unfinished. Only a Job's is ready meanwhile.
	Hold bool
	// Stuck keeps the pod pending in ImagePullBackOff.
	Stuck bool
	// Unschedulable keeps the pod off the node.
	Unschedulable bool
	// Unreported runs the pod with no word of it in its status, until it is
	// deleted and turns out to have finished.
	Unreported bool
	// ExitCode, unless 0, fails a pod that is never restarted and leaves any
	// other in CrashLoopBackOff.
	ExitCode int32
	// Flaps makes a pod that crashes ready for the Delay of each run, as one with no readiness probe is.
	Flaps bool
	// Message is what the containers write to their termination log, and Log what they print.
	Message, Log string
	// StopDelay is how long the pod lingers once deleted.
	StopDelay time.Duration
	// Execs answer the commands that are run in the pod. Unless it is nil, the pod is put on the Node, as that takes.
	Execs []ExecAnswer
}

// A Rule gives the behavior of the pods that it knows. It must not change the
// pod, and may be asked about one pod many times.
type Rule func(pod *corev1.Pod) (behavior Behavior, applies bool)

// declaredBehavior reads a behavior from a pod's images and then its annotations.
func declaredBehavior(pod *corev1.Pod) (Behavior, error) {
	var b Behavior
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		image := container.Image[strings.LastIndex(container.Image, "/")+1:]
		for word := range strings.SplitSeq(image, ":") {
			switch word {
			case "slow":
				b.Delay = slowImageDelay
			case "stuck":
				b.Stuck = true
			case "unschedulable":
				b.Unschedulable = true
			case "failing":
				b.ExitCode = 1
			}
		}
	}
	b.Message, b.Log = pod.Annotations[MessageAnnotation], pod.Annotations[LogAnnotation]
	for _, key := range []string{DelayAnnotation, StopDelayAnnotation, StuckAnnotation, FlapsAnnotation, ExitCodeAnnotation} {
		value, ok := pod.Annotations[key]
		if !ok {
			continue
		}
		var err error
		want := "a duration such as 5s"
		switch key {
		case DelayAnnotation:
			b.Delay, err = time.ParseDuration(value)
		case StopDelayAnnotation:
			b.StopDelay, err = time.ParseDuration(value)
		case StuckAnnotation:
			want = "true or false"
			b.Stuck, err = strconv.ParseBool(value)
		case FlapsAnnotation:
			want = "true or false"
			b.Flaps, err = strconv.ParseBool(value)
		case ExitCodeAnnotation:
			want = "a number from 0 to 255"
			var code uint64
			code, err = strconv.ParseUint(value, 10, 8)
			b.ExitCode = int32(code)
		}
		if err != nil {
			return Behavior{}, fmt.Errorf("annotation %s is %q; it must be %s", key, value, want)
		}
	}
	var err error
	b.Execs, err = declaredExecAnswers(pod)
	return b, err
}
