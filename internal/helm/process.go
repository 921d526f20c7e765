package helm

import (
	"context"
	"encoding/gob"
	"errors"
	"os"
	"os/exec"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
)

type lookupFunc = func(context.Context, kube.Name) ([]byte, error)

// process is a child, as its parent sees it. It does one job at a time.
type process struct {
	command *exec.Cmd
	jobs    *gob.Encoder
	replies *gob.Decoder
	// expiry ends it when it has been idle for long enough.
	expiry *time.Timer
	// isTooLarge means that its parent has killed it for its memory.
	isTooLarge atomic.Bool
}

// errEnded says that a child ended before its job did.
var errEnded = errors.New("the process ended")

// run has a child process do a job.
func (c *Client) run(ctx context.Context, namespace string, lookup lookupFunc, work job) (reply, error) {
	work.Limits = c.limits
	turn, err := c.pool.await(ctx, work.Archive, namespace)
	if err != nil {
		return reply{}, err
	}
	defer c.pool.end(turn)
	limited, cancel := context.WithTimeout(ctx, c.limits.Elapsed)
	defer cancel()
	for {
		child := c.pool.takeIdle()
		wasIdle := child != nil
		if !wasIdle {
			child, err = startProcess()
			if err != nil {
				return reply{}, charts.Errorf(charts.Unavailable, "the process that renders charts cannot be started: %v", err)
			}
		}
		result, err := child.do(limited, work, lookup)
		if !errors.Is(err, errEnded) {
			c.pool.keep(child)
			return result, err
		}
		child.stop()
		code := child.command.ProcessState.ExitCode()
		switch {
		case ctx.Err() != nil:
			return reply{}, ctx.Err()
		case limited.Err() != nil:
			return reply{}, charts.Errorf(charts.Unavailable, "the render did not end within %s; the machine is overloaded, or the chart's lookups are slow", c.limits.Elapsed)
		case code == exitProcessor:
			return reply{}, charts.Errorf(charts.OverLimit, "the chart needs more than the limit of %s of processor time; look for a value that makes a template loop", c.limits.Processor)
		case code == exitMemory || code == exitRuntime || child.isTooLarge.Load():
			return reply{}, charts.Errorf(charts.OverLimit, "the chart needs more than the limit of %d MiB of memory; look for a value that makes a template repeat, or call itself", c.limits.Memory>>20)
		case !wasIdle:
			return reply{}, charts.Errorf(charts.Unavailable, "the process that renders charts ended (%s); if that repeats, give Reckon more memory", child.command.ProcessState)
		}
		// Something killed it while it was idle, so another may do better.
	}
}

func startProcess() (*process, error) {
	program, err := ownExecutable()
	if err != nil {
		return nil, err
	}
	// The child gets nothing of the environment, which may hold credentials. Its second thread is for the watchdog.
	command := &exec.Cmd{Path: program, Args: []string{childName}, Env: []string{"GOMAXPROCS=2", "TZ=UTC"}}
	input, err := command.StdinPipe()
	if err != nil {
		return nil, err
	}
	output, err := command.StdoutPipe()
	if err != nil {
		return nil, err
	}
	err = command.Start()
	return &process{command: command, jobs: gob.NewEncoder(input), replies: gob.NewDecoder(output)}, err
}

func ownExecutable() (string, error) {
	// This name stays right if the file is replaced or removed.
	const running = "/proc/self/exe"
	_, err := os.Stat(running)
	if runtime.GOOS == "linux" && err == nil {
		return running, nil
	}
	return os.Executable()
}

// do returns errEnded if the process is of no further use.
func (p *process) do(ctx context.Context, work job, lookup lookupFunc) (reply, error) {
	spare := context.AfterFunc(ctx, p.kill)
	stopWatching := p.watchMemory(work.Limits.Memory)
	result, err := p.converse(ctx, work, lookup)
	stopWatching()
	if !spare() || p.isTooLarge.Load() {
		return reply{}, errEnded
	}
	return result, err
}

func (p *process) converse(ctx context.Context, message job, lookup lookupFunc) (reply, error) {
	var lookupErr error
	for {
		var result reply
		err := p.jobs.Encode(message)
		if err == nil {
			err = p.replies.Decode(&result)
		}
		switch {
		case err != nil:
			return reply{}, errEnded
		case lookupErr != nil && result.Lookup == nil:
			return reply{}, lookupErr
		case result.Err != nil:
			return reply{}, result.Err
		case result.Lookup == nil:
			return result, nil
		}
		message = job{Task: taskAnswer}
		if lookup != nil && lookupErr == nil {
			message.Found, lookupErr = lookup(ctx, *result.Lookup)
		}
		message.LookupFailed = lookupErr != nil
	}
}

func (p *process) kill() { _ = p.command.Process.Kill() } // It may have ended already.

func (p *process) stop() {
	p.kill()
	_ = p.command.Wait() // The caller reads the exit code.
}
