package lab

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/pprof/profile"
	"github.com/prometheus/procfs"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
)

const (
	module = "github.com/reckon-dev/reckon"
	// driverAgent tells the benchmark's own requests from a contender's.
	driverAgent = "bench-driver"
)

// Options say where a lab finds and keeps things. Only Progress is required.
type Options struct {
	// Dir gets a temporary directory for all data. The default is the system's.
	Dir string
	// Reckon is a binary to use in place of one built from the checkout.
	Reckon string
	// Profiles is a directory for Reckon's profiles. If it is empty, none is taken.
	Profiles string
	// StandIn has pods marked as running or finished. Otherwise Deployments get no pods, and Services no endpoints.
	StandIn  bool
	Progress io.Writer
}

// Lab holds what the measures share. It is not safe for concurrent use.
type Lab struct {
	options Options
	dir     string
	built   map[string]string
	cluster *devcluster.Cluster
	client  *dynamic.DynamicClient
	// proxy is nil while contenders reach the API server directly.
	proxy *Proxy
	// meters are those of the control plane and of this process.
	meters   []Meter
	profiles map[string][]*profile.Profile
}

// New starts nothing yet.
func New(options Options) (*Lab, error) {
	if _, err := procfs.Self(); err != nil {
		return nil, fmt.Errorf("the benchmark reads /proc, and so needs Linux: %w", err)
	}
	l := &Lab{options: options, built: map[string]string{}, profiles: map[string][]*profile.Profile{}}
	if options.Reckon != "" {
		path, err := exec.LookPath(options.Reckon)
		if err != nil {
			return nil, fmt.Errorf("-reckon: %w", err)
		}
		l.built["reckon"] = path
	}
	if options.Profiles != "" {
		if err := os.MkdirAll(options.Profiles, 0o755); err != nil {
			return nil, err
		}
	}
	dir, err := os.MkdirTemp(options.Dir, "reckon-bench-")
	if err == nil {
		l.dir, err = filepath.Abs(dir)
	}
	return l, err
}

// Close stops the control plane and removes all data.
func (l *Lab) Close() error {
	if l.cluster != nil {
		l.cluster.Stop()
	}
	return os.RemoveAll(l.dir)
}

// Logf reports progress, with the time of day.
func (l *Lab) Logf(format string, args ...any) {
	fmt.Fprintln(l.options.Progress, time.Now().Format(time.TimeOnly), fmt.Sprintf(format, args...))
}

// NewDir makes an empty directory that lasts as long as the lab.
func (l *Lab) NewDir() (string, error) { return os.MkdirTemp(l.dir, "data-") }

// build compiles a command once, in its own module and so with that module's dependencies.
func (l *Lab) build(ctx context.Context, module, pkg string) (string, error) {
	name := filepath.Base(pkg)
	if path, ok := l.built[name]; ok {
		return path, nil
	}
	l.Logf("building %s", name)
	list := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", module)
	list.Stderr = l.options.Progress
	root, err := list.Output()
	if err != nil {
		return "", fmt.Errorf("finding the source of %s; run this in the checkout's bench directory: %w", name, err)
	}
	path := filepath.Join(l.dir, name)
	build := exec.CommandContext(ctx, "go", "build", "-o", path, pkg)
	build.Dir = strings.TrimSpace(string(root))
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", name, err, output)
	}
	l.built[name] = path
	return path, nil
}

// StartCluster starts the control plane, unless it is running.
func (l *Lab) StartCluster(ctx context.Context) (err error) {
	if l.cluster != nil {
		return nil
	}
	l.Logf("starting a control plane")
	options := devcluster.Options{Dir: filepath.Join(l.dir, "cluster"), AuditPolicy: auditPolicy, Progress: l.options.Progress}
	if !l.options.StandIn {
		options.NoStandIn, options.OmitControllers = true, []string{"deployment", "endpoint", "endpointslice"}
	}
	l.cluster, err = devcluster.Start(ctx, options)
	if err != nil {
		return err
	}
	if l.client, err = dynamic.NewForConfig(l.driverConfig()); err != nil {
		return err
	}
	if l.meters, err = findMeters(); err != nil {
		return err
	}
	return l.Apply(ctx, namespaces, "{apiVersion: v1, kind: Namespace, metadata: {name: "+Audited+"}}")
}

func (l *Lab) driverConfig() *rest.Config {
	config := l.cluster.Config()
	config.UserAgent = driverAgent
	return config
}

// EtcdSize is that of its database file, in bytes, which is what its quota bounds.
func (l *Lab) EtcdSize() (float64, error) {
	file, err := os.Stat(filepath.Join(l.cluster.Dir(), "etcd", "member", "snap", "db"))
	if err != nil {
		return 0, err
	}
	return float64(file.Size()), nil
}

// Meters are those of the control plane's processes and of this one, which share the cores with a contender.
func (l *Lab) Meters() []Meter { return l.meters }

// restartControllers shows the garbage collector a new kind now, and not in the middle of a measurement.
func (l *Lab) restartControllers(ctx context.Context) (err error) {
	if err := l.cluster.RestartControllers(ctx); err != nil {
		return err
	}
	l.meters, err = findMeters()
	return err
}
