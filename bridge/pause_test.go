package bridge_test

import (
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
)

// throttle refuses the first list, as the API server's flow control does, and notes when each came.
type throttle struct {
	next  http.RoundTripper
	body  string
	mu    sync.Mutex
	lists []time.Time
}

func (t *throttle) RoundTrip(request *http.Request) (*http.Response, error) {
	if !request.URL.Query().Has("limit") {
		return t.next.RoundTrip(request)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lists = append(t.lists, time.Now())
	if len(t.lists) > 1 {
		return t.next.RoundTrip(request)
	}
	return &http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"2"}}, Body: io.NopCloser(strings.NewReader(t.body))}, nil
}

func TestRetryAfterIsObeyed(t *testing.T) {
	for name, body := range map[string]string{
		"with text":     "Too many requests, please try again later.",
		"with a status": `{"kind": "Status", "code": 429, "reason": "TooManyRequests"}`,
	} {
		t.Run(name, func(t *testing.T) {
			r := installedRig(t, events.RoleInstance)
			server, config := &throttle{body: body}, r.proxy.Config()
			config.Wrap(func(next http.RoundTripper) http.RoundTripper {
				server.next = next
				return server
			})
			r.config.Cluster = must(kubeclient.New(config))(t)
			_, stop := r.start()
			r.expect("Compared")
			stop()
			if waited := server.lists[1].Sub(server.lists[0]); waited < 2*time.Second {
				t.Errorf("it was asked to wait for 2s, and came back after %s", waited)
			}
		})
	}
}
