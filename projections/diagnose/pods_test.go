package diagnose

import (
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

func TestAPodsTroubleIsNamed(t *testing.T) {
	for status, want := range map[string]string{
		`{"conditions":[{"type":"PodScheduled","status":"False","message":"0/3 nodes are available"}]}`:                                                               " cannot be scheduled: 0/3 nodes are available | kubectl describe pod/p -n shop",
		`{"initContainerStatuses":[{"name":"c","state":{"waiting":{"reason":"CrashLoopBackOff"}},"lastState":{"terminated":{"exitCode":137,"reason":"OOMKilled"}}}]}`: ": container c keeps crashing; it last exited with code 137 (OOMKilled) | kubectl logs pod/p -c c --previous -n shop",
		`{"containerStatuses":[{"name":"c","state":{"waiting":{"reason":"CreateContainerConfigError","message":"no key"}}}]}`:                                         ": container c cannot start: CreateContainerConfigError: no key",
		`{"phase":"Pending","containerStatuses":[{"name":"c","state":{"waiting":{"reason":"ContainerCreating"}}}]}`:                                                   " is pending and not ready",
		`{"phase":"Running","conditions":[{"type":"Ready","status":"True"}]}`:                                                                                         "",
	} {
		pod, err := kube.Parse([]byte(`{"metadata":{"name":"p","namespace":"shop"},"status":` + status + `}`))
		cause := (&probe{target: events.Local}).trouble(t.Context(), pod)
		if got := strings.Join(append([]string{cause.Text}, cause.Next...), " | "); err != nil || got != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}
