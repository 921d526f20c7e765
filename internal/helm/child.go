package helm

import (
	"encoding/gob"
	"errors"
	"log/slog"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"syscall"
	"time"

	"helm.sh/helm/v4/pkg/chart/loader/archive"

	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
)

// childName is the first argument of a child process, and so what ps shows.
const childName = "reckon-chart-renderer"

// How a child says why it ended.
const (
	// exitRuntime is Go's own, for a stack overflow or an allocation that the system refuses.
	exitRuntime   = 2
	exitProcessor = 70
	exitMemory    = 71
)

const (
	watchInterval = 5 * time.Millisecond
	maxFiles      = 10_000
	maxNesting    = 10
)

// A child takes over here rather than in main, so that no program or test can forget to let it.
func init() {
	archive.MaxDecompressedChartSize = charts.MaxExpandedBytes
	archive.MaxChartTarEntryCount = maxFiles
	archive.MaxChartDependencyDepth = maxNesting
	if len(os.Args) == 1 && os.Args[0] == childName {
		serveParent()
	}
}

// parent is the other end, as a child sees it.
type parent struct {
	jobs    chan job
	replies *gob.Encoder
}

// serveParent never returns.
func serveParent() {
	// Helm's warnings quote values.
	slog.SetDefault(slog.New(slog.DiscardHandler))
	// Nearly all that a render allocates is garbage at its end.
	debug.SetGCPercent(400)
	p := parent{jobs: make(chan job), replies: gob.NewEncoder(os.Stdout)}
	go p.listen()
	for work := range p.jobs {
		done := make(chan struct{})
		go enforce(work.Limits, done)
		result := p.do(work)
		close(done)
		p.send(result)
	}
}

// listen reads even during a render, so that the child ends as soon as its parent has, however that came about.
func (p parent) listen() {
	input := gob.NewDecoder(os.Stdin)
	for {
		var next job
		err := input.Decode(&next)
		if err != nil {
			os.Exit(0)
		}
		p.jobs <- next
	}
}

func (p parent) send(message reply) {
	err := p.replies.Encode(message)
	if err != nil {
		os.Exit(1)
	}
}

var errLookupFailed = errors.New("the lookup failed")

func (p parent) lookup(name kube.Name) ([]byte, error) {
	p.send(reply{Lookup: &name})
	answer := <-p.jobs
	if answer.LookupFailed {
		return nil, errLookupFailed
	}
	return answer.Found, nil
}

func (p parent) do(work job) (result reply) {
	defer func() {
		// What a panic says may hold a value.
		if recover() != nil {
			result = reply{Err: &charts.Error{Reason: charts.InvalidChart, Message: "Helm's library crashed on this chart; see what `helm lint` says of it"}}
		}
	}()
	var err error
	switch work.Task {
	case taskRender:
		result.Release.Rendering, err = render(work, p.lookup)
	case taskReadRelease:
		result.Release, result.JSON, err = readRelease(work)
	case taskWriteRelease:
		result.JSON, err = writeRelease(work)
	case taskReadContents:
		result.JSON, err = readContents(work)
	}
	if err == nil {
		return result
	}
	failure, ok := errors.AsType[*charts.Error](err)
	if !ok {
		failure = &charts.Error{Reason: charts.RenderFailed, Message: err.Error()}
	}
	failure.Message = shorten(failure.Message)
	return reply{Err: failure}
}

// enforce ends the process if a job passes a limit. The system's own limits would not do: macOS does not
// keep those on memory, and that on processor time is for a process's whole life.
func enforce(limit limits, done <-chan struct{}) {
	// The collector works harder before the limit is reached, so that garbage alone does not pass it.
	debug.SetMemoryLimit(int64(limit.Memory / 4 * 3))
	deadline := processorTime() + limit.Processor
	used := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	ticks := time.Tick(watchInterval)
	for {
		select {
		case <-done:
			return
		case <-ticks:
		}
		metrics.Read(used)
		if used[0].Value.Uint64()+used[1].Value.Uint64() > limit.Memory {
			os.Exit(exitMemory)
		}
		if processorTime() > deadline {
			os.Exit(exitProcessor)
		}
	}
}

func processorTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only for a wrong argument.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
