package kubeclient

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/remotecommand"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/reckon-dev/reckon/internal/kube"
)

const (
	// execPatience is how long a command that has just been started is waited for, so that a quick one needs no second try.
	execPatience = time.Second
	// forgetExecAfter is how long nobody may ask about a command before its connection is closed and its outcome dropped.
	forgetExecAfter = 5 * time.Minute
)

// Execs runs commands in pods in the background, and remembers each by an id. It is safe for concurrent use.
//
// It speaks the protocol itself, over SPDY. client-go takes a connection that breaks for
// a command that has succeeded, and so does the API server when it translates a WebSocket.
type Execs struct {
	client  *Client
	reading sync.WaitGroup

	mu       sync.Mutex
	sessions map[string]*execSession
}

type execSession struct {
	request kube.Exec
	started time.Time
	tunnel  httpstream.Connection
	idle    *time.Timer
	// outcome is set before done is closed.
	outcome kube.ExecState
	done    chan struct{}
}

// NewExecs makes no request.
func NewExecs(client *Client) *Execs {
	return &Execs{client: client, sessions: map[string]*execSession{}}
}

// Start starts a command. After an error it is certain that nothing has run.
func (e *Execs) Start(ctx context.Context, id string, request kube.Exec) error {
	query := url.Values{"container": {request.Container}, "command": request.Command, "stdout": {"true"}, "stderr": {"true"}}
	pod := "/api/v1/namespaces/" + url.PathEscape(request.Pod.Namespace) + "/pods/" + url.PathEscape(request.Pod.Name)
	address, err := url.Parse(e.client.server + pod + "/exec?" + query.Encode())
	if err != nil {
		return err
	}
	tunnel, err := e.client.as(request.User).openExecTunnel(ctx, address)
	if err != nil {
		return err
	}
	// A node starts the command once it has all the streams, so a tunnel alone runs nothing.
	session := &execSession{request: request, started: time.Now(), tunnel: tunnel, done: make(chan struct{})}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.sessions == nil {
		_ = tunnel.Close()
		return errors.New("the worker is stopping")
	}
	if e.sessions[id] != nil {
		_ = tunnel.Close()
		return nil
	}
	e.sessions[id], session.idle = session, time.AfterFunc(forgetExecAfter, func() { e.forget(id) })
	e.reading.Go(session.run)
	return nil
}

func (c *Client) openExecTunnel(ctx context.Context, address *url.URL) (httpstream.Connection, error) {
	return dialWithin(ctx, c.timeout, address, func(ctx context.Context) (httpstream.Connection, error) {
		return openSPDYTunnel(ctx, c.impersonating(), address, remotecommand.StreamProtocolV4Name)
	})
}

// State says how a command stands. Known is false unless this process has started it.
func (e *Execs) State(ctx context.Context, id string) (state kube.ExecState, known bool) {
	e.mu.Lock()
	session := e.sessions[id]
	e.mu.Unlock()
	if session == nil {
		return kube.ExecState{}, false
	}
	session.idle.Reset(forgetExecAfter)
	patience, cancel := context.WithDeadline(ctx, session.started.Add(execPatience))
	defer cancel()
	select {
	case <-session.done:
	case <-patience.Done():
	}
	select {
	case <-session.done:
		return session.outcome, true
	default:
		return kube.ExecState{Exec: session.request, Running: true}, true
	}
}

func (e *Execs) forget(id string) {
	e.mu.Lock()
	session := e.sessions[id]
	delete(e.sessions, id)
	e.mu.Unlock()
	if session != nil {
		_ = session.tunnel.Close()
	}
}

// Close ends every connection. The commands themselves may run on.
func (e *Execs) Close() {
	e.mu.Lock()
	sessions := e.sessions
	e.sessions = nil
	e.mu.Unlock()
	for _, session := range sessions {
		session.idle.Stop()
		_ = session.tunnel.Close()
	}
	e.reading.Wait()
}

func (s *execSession) run() {
	defer close(s.done)
	defer func() { _ = s.tunnel.Close() }()
	s.outcome = kube.ExecState{Exec: s.request, Lost: true}
	status, stdout, stderr := &tail{limit: longestNodeFailure}, &tail{limit: kube.MaxExecStdout}, &tail{limit: kube.MaxExecStderr}
	var copying sync.WaitGroup
	for i, into := range []*tail{status, stdout, stderr} {
		headers := http.Header{}
		headers.Set(corev1.StreamType, []string{corev1.StreamTypeError, corev1.StreamTypeStdout, corev1.StreamTypeStderr}[i])
		stream, err := s.tunnel.CreateStream(headers)
		if err != nil {
			_ = s.tunnel.Close()
			break
		}
		copying.Go(func() { _, _ = io.Copy(into, stream) }) // Only a status shows that the streams are whole.
	}
	copying.Wait()
	var said metav1.Status
	if json.Unmarshal(status.data, &said) != nil || said.Status == "" {
		return
	}
	s.outcome = kube.ExecState{Exec: s.request, Stdout: stdout.data, Stderr: stderr.data, Cut: stdout.cut}
	if said.Status == metav1.StatusSuccess {
		return
	}
	for _, cause := range cmp.Or(said.Details, &metav1.StatusDetails{}).Causes {
		if cause.Type == remotecommand.ExitCodeCauseType {
			s.outcome.ExitCode, _ = strconv.Atoi(cause.Message)
		}
	}
	if s.outcome.ExitCode == 0 {
		s.outcome.Failure = cmp.Or(said.Message, "its node gave no reason")
	}
}

// tail keeps the end of what is written to it.
type tail struct {
	limit int
	data  []byte
	cut   bool
}

func (t *tail) Write(more []byte) (int, error) {
	t.data = append(t.data, more...)
	if extra := len(t.data) - t.limit; extra > 0 {
		t.data, t.cut = t.data[:copy(t.data, t.data[extra:])], true
	}
	return len(more), nil
}
