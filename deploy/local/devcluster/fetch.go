package devcluster

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"

	"github.com/gofrs/flock"
)

// Environment variables that steer [Fetch].
const (
	// CacheVariable names the directory that holds fetched programs, in place
	// of "reckon" in the user's cache directory.
	CacheVariable = "RECKON_CACHE_DIR"
	// SourceVariable forces where the programs come from: "conda" or "go".
	SourceVariable = "RECKON_CONTROL_PLANE"
)

const (
	etcd              = "etcd"
	apiServer         = "kube-apiserver"
	controllerManager = "kube-controller-manager"
	kubectl           = "kubectl"

	// fetchedMarker is written last, so a directory without it is the remains
	// of an interrupted fetch.
	fetchedMarker = "fetched"
)

var programs = []string{etcd, apiServer, controllerManager, kubectl}

// A recipe is one way to get the programs.
type recipe struct {
	source  string
	version string
	tool    string // what must be on the PATH
	notice  string
	// install creates dir, with the programs in dir/bin.
	install func(ctx context.Context, dir string, progress io.Writer) error
}

// CacheDir is the directory that holds fetched programs.
func CacheDir() (string, error) {
	if dir := os.Getenv(CacheVariable); dir != "" {
		return filepath.Abs(dir)
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("find a cache directory: %w; set %s", err, CacheVariable)
	}
	return filepath.Join(dir, "reckon"), nil
}

// Fetch returns a directory that holds etcd, kube-apiserver,
// kube-controller-manager and kubectl. Unless they are cached it gets them from
// conda-forge if micromamba is on the PATH, and otherwise builds them from Go
// modules. Processes that call it together share one fetch. Progress may be nil.
func Fetch(ctx context.Context, progress io.Writer) (string, error) {
	if progress == nil {
		progress = io.Discard
	}
	cache, err := CacheDir()
	if err != nil {
		return "", err
	}
	recipes := []recipe{condaRecipe, goRecipe}
	switch source := os.Getenv(SourceVariable); source {
	case "":
	case condaRecipe.source:
		recipes = []recipe{condaRecipe}
	case goRecipe.source:
		recipes = []recipe{goRecipe}
	default:
		return "", fmt.Errorf("%s is %q; set it to conda or go, or unset it", SourceVariable, source)
	}
	return fetch(ctx, filepath.Join(cache, "control-plane"), recipes, progress)
}

func fetch(ctx context.Context, cache string, recipes []recipe, progress io.Writer) (string, error) {
	if bin, ok := cached(cache, recipes); ok {
		return bin, nil
	}
	if err := os.MkdirAll(cache, 0o750); err != nil {
		return "", fmt.Errorf("make the cache: %w; set %s to a directory that can be written", err, CacheVariable)
	}
	lock := flock.New(filepath.Join(cache, "lock"))
	locked, err := lock.TryLock()
	if err == nil && !locked {
		fmt.Fprintln(progress, "Waiting for another process to fetch the control plane")
		_, err = lock.TryLockContext(ctx, 100*time.Millisecond)
	}
	if err != nil {
		return "", err
	}
	defer func() { _ = lock.Close() }()
	if bin, ok := cached(cache, recipes); ok {
		return bin, nil
	}
	var tool string
	for _, r := range recipes {
		tool = r.tool
		if _, err := exec.LookPath(tool); err == nil {
			return r.fetch(ctx, r.dir(cache), progress)
		}
	}
	return "", fmt.Errorf("fetch the control plane: %s is not on the PATH; install it and try again", tool)
}

func cached(cache string, recipes []recipe) (bin string, ok bool) {
	for _, r := range recipes {
		dir := r.dir(cache)
		if _, err := os.Stat(filepath.Join(dir, fetchedMarker)); err == nil && checkPrograms(dir) == nil {
			return filepath.Join(dir, "bin"), true
		}
	}
	return "", false
}

func checkPrograms(dir string) error {
	for _, name := range programs {
		if _, err := exec.LookPath(filepath.Join(dir, "bin", name)); err != nil {
			return err
		}
	}
	return nil
}

func (r recipe) dir(cache string) string {
	return filepath.Join(cache, fmt.Sprintf("%s-%s-%s-%s", r.source, r.version, runtime.GOOS, runtime.GOARCH))
}

func (r recipe) fetch(ctx context.Context, dir string, progress io.Writer) (string, error) {
	fmt.Fprintf(progress, "Fetching Kubernetes %s and etcd into %s\n%s\n", r.version, dir, r.notice)
	started := time.Now()
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	if err := r.install(ctx, dir, progress); err != nil {
		return "", fmt.Errorf("fetch the control plane: %w", err)
	}
	if err := checkPrograms(dir); err != nil {
		return "", fmt.Errorf("fetch the control plane: %w", err)
	}
	if err := os.WriteFile(filepath.Join(dir, fetchedMarker), nil, 0o600); err != nil {
		return "", err
	}
	fmt.Fprintf(progress, "Fetched the control plane in %s\n", time.Since(started).Round(time.Second))
	return filepath.Join(dir, "bin"), nil
}
