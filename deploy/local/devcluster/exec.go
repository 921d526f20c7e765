package devcluster

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/remotecommand"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
	"sigs.k8s.io/yaml"
)

// An ExecAnswer is what the stand-in does when a command is run in a pod. With the zero value it succeeds at once and prints nothing.
type ExecAnswer struct {
	// Match is text that the command line must have, with its words joined by spaces.
	Match    string          `json:"match"`
	Stdout   string          `json:"stdout"`
	Stderr   string          `json:"stderr"`
	ExitCode uint8           `json:"exitCode"`
	Delay    metav1.Duration `json:"delay"`
	// Until, if set, keeps the command running until it is closed.
	Until <-chan struct{} `json:"-"`
	// Breaks ends the connection with no word of the outcome.
	Breaks bool `json:"-"`
}

// An ExecRun is a command that the stand-in was asked to run.
type ExecRun struct {
	Namespace, Pod, Container string
	Command                   []string
}

// ExecRuns lists the commands started in a namespace, oldest first.
func (s *StandIn) ExecRuns(namespace string) []ExecRun {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.execs), func(run ExecRun) bool { return run.Namespace != namespace })
}

func declaredExecAnswers(pod *corev1.Pod) (answers []ExecAnswer, err error) {
	if pod.Annotations[ExecAnnotation] == "" {
		return nil, nil
	}
	if err := yaml.UnmarshalStrict([]byte(pod.Annotations[ExecAnnotation]), &answers); err != nil {
		return nil, fmt.Errorf("annotation %s must be a list such as [{match: status, stdout: ok, stderr: '', exitCode: 0, delay: 1s}]: %w", ExecAnnotation, err)
	}
	return answers, nil
}

// answerExec notes a command, and picks the first of the pod's answers that matches it.
func (s *StandIn) answerExec(pod *corev1.Pod, run ExecRun) ExecAnswer {
	behavior, _ := s.behavior(pod) // With an error the pod would not be running.
	s.mu.Lock()
	s.execs = append(s.execs, run)
	s.mu.Unlock()
	for _, answer := range behavior.Execs {
		if strings.Contains(strings.Join(run.Command, " "), answer.Match) {
			return answer
		}
	}
	return ExecAnswer{}
}

// exec serves a command as a container runtime does: it starts once the client has opened every stream, and ends with a status.
func (n *node) exec(w http.ResponseWriter, r *http.Request) {
	pod, query := n.pods.get(r.PathValue("namespace"), r.PathValue("pod")), r.URL.Query()
	if pod == nil {
		http.Error(w, "pod does not exist", http.StatusNotFound)
		return
	}
	_, err := httpstream.Handshake(r, w, []string{remotecommand.StreamProtocolV4Name})
	if err != nil {
		return // It has answered.
	}
	expected := 1
	for _, name := range []string{corev1.ExecStdinParam, corev1.ExecStdoutParam, corev1.ExecStderrParam, corev1.ExecTTYParam} {
		if query.Get(name) == "1" {
			expected++
		}
	}
	type opening struct {
		stream  httpstream.Stream
		replied <-chan struct{}
	}
	opened := make(chan opening, expected)
	tunnel := spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(stream httpstream.Stream, replied <-chan struct{}) error {
		select {
		case opened <- opening{stream, replied}:
			return nil
		default:
			return fmt.Errorf("only %d streams were asked for", expected)
		}
	})
	if tunnel == nil {
		return
	}
	defer func() { _ = tunnel.Close() }()
	streams := map[string]io.Writer{corev1.StreamTypeError: io.Discard, corev1.StreamTypeStdout: io.Discard, corev1.StreamTypeStderr: io.Discard}
	for range expected {
		select {
		case next := <-opened:
			<-next.replied
			streams[next.stream.Headers().Get(corev1.StreamType)] = next.stream
		case <-tunnel.CloseChan():
			return
		case <-r.Context().Done():
			return
		}
	}
	answer := n.standIn.answerExec(pod, ExecRun{pod.Namespace, pod.Name, r.PathValue("container"), query[corev1.ExecCommandParam]})
	var delay <-chan time.Time
	if answer.Until == nil {
		delay = time.After(answer.Delay.Duration)
	}
	select {
	case <-delay:
	case <-answer.Until:
	case <-tunnel.CloseChan():
		return
	case <-r.Context().Done():
		return
	}
	fmt.Fprint(streams[corev1.StreamTypeStdout], answer.Stdout)
	fmt.Fprint(streams[corev1.StreamTypeStderr], answer.Stderr)
	if !answer.Breaks {
		_ = json.NewEncoder(streams[corev1.StreamTypeError]).Encode(exitStatus(answer.ExitCode)) // The client may have gone.
	}
}

func exitStatus(code uint8) metav1.Status {
	if code == 0 {
		return metav1.Status{Status: metav1.StatusSuccess}
	}
	return metav1.Status{
		Status: metav1.StatusFailure, Reason: remotecommand.NonZeroExitCodeReason, Message: "command terminated with non-zero exit code",
		Details: &metav1.StatusDetails{Causes: []metav1.StatusCause{{Type: remotecommand.ExitCodeCauseType, Message: strconv.Itoa(int(code))}}},
	}
}
