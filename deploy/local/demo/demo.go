package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/reckon-dev/reckon/deploy/local"
	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
	"github.com/reckon-dev/reckon/internal/output"
	"github.com/reckon-dev/reckon/projections/inspect"
	"github.com/reckon-dev/reckon/projections/story"
)

const (
	// patience bounds each wait. They take about a second on a machine that is not busy.
	patience   = 90 * time.Second
	pollPeriod = 50 * time.Millisecond
	// workerLogLines is how much of the worker's log explains a failure.
	workerLogLines = 15
)

// ErrCheck is wrapped by the error of a demo that ran and found something wrong.
var ErrCheck = errors.New("a check failed")

// Options are all required.
type Options struct {
	// Program is a reckon binary, which is run as the worker.
	Program string
	// Workflow and Instance are the web app example's manifests.
	Workflow, Instance string
	Out, Progress      io.Writer
}

type demo struct {
	Options
	palette output.Palette
	env     *local.Environment
	cluster *kubeclient.Client
	worker  *devcluster.Process
	in      *inspect.Installation
	checks  int
}

// Run starts everything, plays the demo and stops everything.
func Run(ctx context.Context, options Options) error {
	d := &demo{Options: options, palette: output.PaletteFor(options.Out)}
	fmt.Fprintln(d.Progress, "Starting etcd, kube-apiserver, kube-controller-manager and NATS. No container runs: a stand-in plays the node.")
	var err error
	if d.env, err = local.Start(ctx, local.Options{NATSListen: []string{"127.0.0.1:0"}, Progress: d.Progress}); err != nil {
		return err
	}
	defer d.env.Stop()
	defer func() { d.worker.Kill() }()
	if d.cluster, err = kubeclient.New(d.env.Cluster.Config()); err != nil {
		return err
	}

	began := time.Now()
	for i, act := range d.acts() {
		fmt.Fprintf(d.Out, "\n%s\n", d.palette.Paint(output.Strong, fmt.Sprintf("%d. %s", i+1, act.title)))
		if err := act.play(ctx); err != nil {
			if ctx.Err() == nil {
				d.showWorkerLog()
			}
			return fmt.Errorf("%w: %w", ErrCheck, err)
		}
	}
	fmt.Fprintf(d.Out, "\n%s\n", d.palette.Paint(output.Good, fmt.Sprintf("All %d checks passed in %s.", d.checks, story.Duration(time.Since(began)))))
	fmt.Fprintln(d.Out, "To try a workflow of your own: reckon init, then reckon dev app")
	return nil
}

func (d *demo) workerLog() string { return filepath.Join(d.env.Cluster.Dir(), "worker.log") }

func (d *demo) startWorker() error {
	log, err := os.OpenFile(d.workerLog(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(d.Program, "serve", "--kubeconfig", d.env.Cluster.Kubeconfig(), "--nats", d.env.NATS.URL())
	// The user's own NATS credentials, prefix and collector are not for the demo.
	cmd.Env, cmd.Stdout, cmd.Stderr = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + d.env.Cluster.Dir()}, log, log
	if d.worker, err = devcluster.StartProcess(cmd); err != nil {
		return fmt.Errorf("starting the worker: %w", err)
	}
	d.typed(fmt.Sprintf("reckon serve &   # process %d", d.worker.PID()))
	return nil
}

func (d *demo) showWorkerLog() {
	log, _ := os.ReadFile(d.workerLog())
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	fmt.Fprintf(d.Progress, "\nThe end of the worker's log:\n%s\n", output.Text(strings.Join(lines[max(0, len(lines)-workerLogLines):], "\n")))
}

// open reads the installation as the other commands do.
func (d *demo) open(ctx context.Context) error {
	streams, err := store.Open(ctx, d.env.NATS.Conn(), store.Options{ReadOnly: true})
	if err == nil {
		d.in, err = inspect.Open(ctx, inspect.Sources{Cluster: d.cluster, Store: streams})
	}
	return err
}

func (d *demo) typed(command string) {
	fmt.Fprintf(d.Out, "   %s\n", d.palette.Paint(output.Faint, "$ "+command))
}

func (d *demo) indented(text string) {
	for line := range strings.Lines(text) {
		fmt.Fprintln(d.Out, strings.TrimRight("   "+line, " \n"))
	}
}

// kubectl shows a command and runs it. A file's content goes in place of its name, which comes last.
func (d *demo) kubectl(ctx context.Context, file string, args ...string) error {
	shown := append([]string{"kubectl"}, args...)
	for i, word := range shown {
		if strings.Contains(word, `"`) {
			shown[i] = "'" + word + "'"
		}
	}
	d.typed(strings.Join(shown, " "))
	if file != "" {
		args[len(args)-1] = "-"
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_, err := d.env.Cluster.RunKubectl(ctx, file, args...)
	return err
}

// check reports a claim, which holds if there is no error.
func (d *demo) check(claim string, err error) error {
	if err != nil {
		fmt.Fprintf(d.Out, "   %s %s\n", d.palette.Paint(output.Bad, "✗"), claim)
		return fmt.Errorf("%s: %w", claim, err)
	}
	d.checks++
	fmt.Fprintf(d.Out, "   %s %s\n", d.palette.Paint(output.Good, "✓"), claim)
	return nil
}

// eventually returns nil once try does, and otherwise its last error.
func (d *demo) eventually(ctx context.Context, try func() error) error {
	var last error
	err := wait.PollUntilContextTimeout(ctx, pollPeriod, patience, true, func(context.Context) (bool, error) {
		select {
		case <-d.worker.Done():
			last = errors.New("the worker has ended")
			return false, last
		default:
			last = try()
			return last == nil, nil
		}
	})
	if err != nil {
		return cmp.Or(last, err)
	}
	return nil
}

func equal[T comparable](what string, got, want T) error {
	if got != want {
		return fmt.Errorf("%s is %v, not %v", what, got, want)
	}
	return nil
}
