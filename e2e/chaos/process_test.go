package chaos

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
)

// natsVariable turns the test binary into a nats-server with that configuration file.
const natsVariable = "CHAOS_NATS_CONFIG"

var (
	reckonFlag = flag.String("reckon", "", "the program to test, if not one built from this tree")
	keepFlag   = flag.String("keep", "", "a `directory` in which to leave the logs and data")
)

// buildDir is removed when the tests end.
var buildDir string

func TestMain(m *testing.M) {
	if config := os.Getenv(natsVariable); config != "" {
		fmt.Fprintln(os.Stderr, serveNATS(config))
		os.Exit(1)
	}
	var err error
	if buildDir, err = os.MkdirTemp("", "reckon-chaos-"); err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(buildDir) }()
	m.Run()
}

func serveNATS(config string) error {
	options, err := server.ProcessConfigFile(config)
	if err != nil {
		return err
	}
	nats, err := server.NewServer(options)
	if err != nil {
		return err
	}
	nats.ConfigureLogger()
	nats.Start()
	select {} // Its own signal handler ends the process.
}

// buildReckon gives the program the race detector if the tests have it.
var buildReckon = sync.OnceValues(func() (string, error) {
	if *reckonFlag != "" {
		return *reckonFlag, nil
	}
	program := filepath.Join(buildDir, "reckon")
	build, _ := debug.ReadBuildInfo()
	race := build != nil && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	cmd := exec.Command("go", "build", fmt.Sprint("-race=", race), "-o", program, "github.com/reckon-dev/reckon/cmd/reckon")
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building reckon: %w\n%s", err, output)
	}
	return program, nil
})

// process is a program that can be ended and started again, with one log. It is for one goroutine at a time.
type process struct {
	t         testing.TB
	logPath   string
	args, env []string
	running   *devcluster.Process
}

func (p *process) start() {
	log, err := os.OpenFile(p.logPath, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err == nil {
		defer log.Close()
		cmd := exec.Command(p.args[0], p.args[1:]...)
		cmd.Env, cmd.Stdout, cmd.Stderr = append([]string{"GOGC=100"}, p.env...), log, log
		p.running, err = devcluster.StartProcess(cmd)
	}
	if err != nil {
		p.t.Errorf("starting %s: %v", p.args[0], err)
	}
}

func (p *process) kill() {
	p.checkAlive()
	p.running.Kill()
	p.running = nil
}

// terminate sends SIGTERM and waits. One that has only just started has no handler for it yet.
func (p *process) terminate() {
	p.checkAlive()
	_ = p.running.Signal(syscall.SIGTERM)
	err := p.running.Wait()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() > 0 {
		p.t.Errorf("%s: after SIGTERM: %v", p.logPath, err)
	}
	p.running = nil
}

func (p *process) pause() (resume func()) {
	p.checkAlive()
	running := p.running
	_ = running.Signal(syscall.SIGSTOP)
	return func() { _ = running.Signal(syscall.SIGCONT) }
}

func (p *process) checkAlive() {
	if p.running == nil {
		return
	}
	select {
	case <-p.running.Done():
		log := p.log()
		p.t.Errorf("%s: it ended by itself (%v):\n%s", p.logPath, p.running.Wait(), log[max(0, len(log)-3000):])
	default:
	}
}

// checkRaces reads the log, since a process that is killed has no exit code with which to tell of a race.
func (p *process) checkRaces() {
	if _, report, found := strings.Cut(p.log(), "WARNING: DATA RACE"); found {
		report, _, _ = strings.Cut(report, "==================")
		p.t.Errorf("%s: the race detector reports:%s", p.logPath, report)
	}
}

func (p *process) log() string {
	text, _ := os.ReadFile(p.logPath)
	return string(text)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
