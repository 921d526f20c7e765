package lab

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
)

// Process is a running contender, or the proxy.
type Process struct {
	Meter
	Started time.Time
	process *devcluster.Process
	log     string
}

func (l *Lab) start(path string, args ...string) (*Process, error) {
	name := filepath.Base(path)
	log, err := os.CreateTemp(l.dir, name+"-*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(path, args...)
	cmd.Stdout, cmd.Stderr = log, log
	// Settings of the Go runtime pass. The user's cluster, NATS and collector do not.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return !strings.HasPrefix(variable, "GO") })
	cmd.Env = append(cmd.Env, "HOME="+l.dir)
	p := &Process{Started: time.Now(), log: log.Name()}
	if p.process, err = devcluster.StartProcess(cmd); err != nil {
		return nil, err
	}
	p.Meter = Meter{name, p.process.PID()}
	return p, nil
}

// StartOperator runs the hand-written operator, which may not be working yet.
func (l *Lab) StartOperator(ctx context.Context, kind Kind) (*Process, error) {
	path, err := l.build(ctx, module+"/bench", "./operator")
	if err != nil {
		return nil, err
	}
	return l.start(path, "-kubeconfig", l.kubeconfig(), "-kind", kind.Name)
}

// Supervise runs do with a context that ends if the process does. An error quotes the end of the process's log.
func (p *Process) Supervise(ctx context.Context, do func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-p.process.Done():
			cancel(fmt.Errorf("%s has ended", p.Name))
		case <-ctx.Done():
		}
	}()
	if err := do(ctx); err != nil {
		log, _ := os.ReadFile(p.log) // The error is worth having without it.
		lines := strings.Split(strings.TrimSpace(string(log)), "\n")
		return fmt.Errorf("%w\nthe log of %s ends:\n%s", err, p.Name, strings.Join(lines[max(0, len(lines)-10):], "\n"))
	}
	return nil
}

// Stop ends the process as Kubernetes would. It may be called again.
func (p *Process) Stop() {
	_ = p.process.Signal(syscall.SIGTERM) // It fails only for a process that has ended.
	select {
	case <-p.process.Done():
	case <-time.After(30 * time.Second):
		p.process.Kill()
	}
}
