package devcluster

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

// tether runs a program beside a shell that kills their process group when
// descriptor 3 reaches its end. The kernel closes the parent's end of that pipe
// however the parent dies, and unlike a death signal this works on macOS.
const tether = `(trap '' INT TERM HUP; read -r _ <&3; kill -s KILL 0) </dev/null >/dev/null 2>&1 &
exec "$@" 3<&-`

// A Process is a running program that cannot outlive this one.
type Process struct {
	cmd  *exec.Cmd
	done chan struct{}
	err  error
}

// StartProcess starts cmd in a process group of its own, which is killed when
// the program ends or this process does, even by SIGKILL. It takes over cmd's
// ExtraFiles and SysProcAttr, and the call to Wait.
func StartProcess(cmd *exec.Cmd) (*Process, error) {
	childEnd, parentEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer childEnd.Close()

	program := cmd.Path
	cmd.Args = append([]string{"sh", "-c", tether, "tether", program}, cmd.Args[1:]...)
	cmd.Path = "/bin/sh"
	cmd.ExtraFiles = []*os.File{childEnd}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		parentEnd.Close()
		return nil, fmt.Errorf("start %s: %w", program, err)
	}
	p := &Process{cmd: cmd, done: make(chan struct{})}
	go func() {
		p.err = cmd.Wait()
		parentEnd.Close()
		close(p.done)
	}()
	return p, nil
}

// PID is the program's process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal to the program.
func (p *Process) Signal(signal os.Signal) error { return p.cmd.Process.Signal(signal) }

// Done is closed when the program has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait waits for the program to end and reports how, as [exec.Cmd.Wait] does.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Kill ends the program and its descendants with SIGKILL, and waits for it.
// It does nothing to a nil or finished Process.
func (p *Process) Kill() {
	if p == nil || p.ended() {
		return
	}
	_ = syscall.Kill(-p.PID(), syscall.SIGKILL) // fails only if the group has just gone
	<-p.done
}

func (p *Process) ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// runProcess runs cmd to its end, or kills it when ctx ends.
func runProcess(ctx context.Context, cmd *exec.Cmd) error {
	p, err := StartProcess(cmd)
	if err != nil {
		return err
	}
	select {
	case <-p.Done():
		return p.Wait()
	case <-ctx.Done():
		p.Kill()
		return ctx.Err()
	}
}

// temporaryDir makes a directory that is removed by the returned function, or
// soon after this process dies.
func temporaryDir() (dir string, remove func(), err error) {
	dir, err = os.MkdirTemp("", "reckon-cluster-")
	if err != nil {
		return "", nil, err
	}
	// The second try is for a program that was still writing as it was killed.
	cmd := exec.Command("/bin/sh", "-c", `read -r _; /bin/rm -rf "$1" || { /bin/sleep 1; /bin/rm -rf "$1"; }`, "remover", dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	input, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		_ = os.Remove(dir)
		return "", nil, err
	}
	return dir, func() {
		input.Close()
		_ = cmd.Wait()
	}, nil
}
