package lab

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"time"
)

// Reckon is a running "reckon serve".
type Reckon struct {
	*Process
	lab *Lab
	url string
	// logRead is how much of the log has been searched for resyncs.
	logRead int64
	resyncs []time.Time
}

// Embedded gives the flags that keep histories in a directory.
func Embedded(dir string) []string { return []string{"--data-dir", dir, "--nats-listen", "none"} }

// StartReckon runs "reckon serve" with its defaults, and with flags that say where histories go. It does not wait.
func (l *Lab) StartReckon(ctx context.Context, storage ...string) (*Reckon, error) {
	path, err := l.build(ctx, module, "./cmd/reckon")
	if err != nil {
		return nil, err
	}
	address, err := freeAddress(ctx)
	if err != nil {
		return nil, err
	}
	process, err := l.start(path, append([]string{"serve", "--kubeconfig", l.kubeconfig(), "--listen", address.String(), "--profiling"}, storage...)...)
	if err != nil {
		return nil, err
	}
	return &Reckon{Process: process, lab: l, url: "http://" + address.String()}, nil
}

// WithReckon runs do while a Reckon that has become ready keeps its histories in dir, or in a new directory if that is empty.
func (l *Lab) WithReckon(ctx context.Context, dir string, do func(context.Context, *Reckon) error) (err error) {
	if dir == "" {
		if dir, err = l.NewDir(); err != nil {
			return err
		}
	}
	return l.withReckon(ctx, Embedded(dir), do)
}

func (l *Lab) withReckon(ctx context.Context, storage []string, do func(context.Context, *Reckon) error) error {
	reckon, err := l.StartReckon(ctx, storage...)
	if err != nil {
		return err
	}
	defer reckon.Stop()
	return reckon.Supervise(ctx, func(ctx context.Context) error {
		if err := reckon.AwaitReady(ctx); err != nil {
			return err
		}
		return do(ctx, reckon)
	})
}

func freeAddress(ctx context.Context) (*net.TCPAddr, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	return listener.Addr().(*net.TCPAddr), listener.Close()
}

// AwaitReady waits for /readyz to pass.
func (r *Reckon) AwaitReady(ctx context.Context) error { return r.await(ctx, "/readyz") }

func (r *Reckon) await(ctx context.Context, path string) error {
	return Until(ctx, "Reckon's "+path, func() error {
		_, err := r.get(ctx, path)
		return err
	})
}

// Metric sums the series of one of Reckon's metrics.
func (r *Reckon) Metric(ctx context.Context, name string) (float64, error) {
	page, err := r.get(ctx, "/metrics")
	if err != nil {
		return 0, err
	}
	all, err := parseSeries(page, name)
	sum := 0.0
	for _, series := range all {
		sum += series.value
	}
	return sum, err
}

var heapAlloc = regexp.MustCompile(`(?m)^# HeapAlloc = (\d+)$`)

// LiveHeap collects garbage and returns the bytes that remain.
func (r *Reckon) LiveHeap(ctx context.Context) (float64, error) {
	// Pools are emptied only by a second collection.
	if _, err := r.get(ctx, "/debug/pprof/heap?gc=1"); err != nil {
		return 0, err
	}
	page, err := r.get(ctx, "/debug/pprof/heap?gc=1&debug=1")
	if err != nil {
		return 0, err
	}
	match := heapAlloc.FindSubmatch(page)
	if match == nil {
		return 0, fmt.Errorf("the heap profile has no line like %s", heapAlloc)
	}
	return strconv.ParseFloat(string(match[1]), 64)
}

func (r *Reckon) get(ctx context.Context, path string) ([]byte, error) {
	return get(ctx, http.DefaultClient, r.url+path)
}

func get(ctx context.Context, client *http.Client, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s answers %s: %.200s", url, response.Status, body)
	}
	return body, err
}
