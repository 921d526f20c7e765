package devcluster

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

const (
	condaVersion = "1.34.3"

	goMinor   = "37"
	goPatch   = "2"
	goVersion = "1." + goMinor + "." + goPatch
)

var condaRecipe = recipe{
	source:  "conda",
	version: condaVersion,
	tool:    "micromamba",
	notice:  "They come from conda-forge, once.",
	install: installFromConda,
}

var goRecipe = recipe{
	source:  "go",
	version: goVersion,
	tool:    "go",
	notice:  "They are built from Go modules, once. That takes several minutes; with micromamba on the PATH they are downloaded instead.",
	install: buildFromModules,
}

func installFromConda(ctx context.Context, dir string, progress io.Writer) error {
	cmd := exec.Command("micromamba", "create", "--yes", "--prefix", dir,
		"--override-channels", "--channel", "conda-forge",
		"kubernetes-server="+condaVersion, "kubernetes-client="+condaVersion, "etcd>=3.4,<4")
	if _, err := runStep(ctx, cmd, "downloading", progress); err != nil {
		return fmt.Errorf("%w\nset %s=go to build from Go modules instead", err, SourceVariable)
	}
	return nil
}

// buildFromModules builds in a module of its own, because k8s.io/kubernetes
// needs replace directives, which `go install` refuses in Reckon's.
func buildFromModules(ctx context.Context, dir string, progress io.Writer) error {
	module := filepath.Join(dir, "module")
	if err := os.MkdirAll(module, 0o750); err != nil {
		return err
	}
	goCommand := func(what string, args ...string) ([]byte, error) {
		cmd := exec.Command("go", args...)
		cmd.Dir = module
		cmd.Env = append(cmd.Environ(), "GOWORK=off", "GOFLAGS=-mod=mod -buildvcs=false", "GOOS=", "GOARCH=")
		return runStep(ctx, cmd, what, progress)
	}

	goMod := filepath.Join(module, "go.mod")
	if err := os.WriteFile(goMod, []byte("module controlplane\n"), 0o600); err != nil {
		return err
	}
	answer, err := goCommand("downloading Kubernetes", "mod", "download", "-json", "k8s.io/kubernetes@v"+goVersion)
	if err != nil {
		return err
	}
	var download struct{ GoMod string }
	if err := json.Unmarshal(answer, &download); err != nil {
		return fmt.Errorf("read the answer of go mod download: %w", err)
	}
	upstream, err := os.ReadFile(download.GoMod)
	if err != nil {
		return err
	}
	if err := os.WriteFile(goMod, controlPlaneModule(upstream), 0o600); err != nil {
		return err
	}

	for i, name := range programs {
		pkg := "k8s.io/kubernetes/cmd/" + name
		if name == etcd {
			pkg = "go.etcd.io/etcd/server/v3" // at the version that Kubernetes requires
		}
		what := fmt.Sprintf("building %s (%d of %d)", name, i+1, len(programs))
		if _, err := goCommand(what, "build", "-ldflags", versionFlags(), "-o", filepath.Join(dir, "bin", name), pkg); err != nil {
			return err
		}
	}
	return nil
}

var (
	goDirective        = regexp.MustCompile(`(?m)^go \S+$`)
	stagingRequirement = regexp.MustCompile(`(?m)^\s*(k8s\.io/\S+) v0\.0\.0(?:\s|$)`)
)

// controlPlaneModule writes a go.mod that requires Kubernetes, given its own.
// That one finds its sibling modules in folders that are not published with it,
// so each is replaced by the matching release.
func controlPlaneModule(upstream []byte) []byte {
	text := fmt.Appendf(nil, "module controlplane\n\n%s\n\nrequire k8s.io/kubernetes v%s\n\n", goDirective.Find(upstream), goVersion)
	for _, match := range stagingRequirement.FindAllSubmatch(upstream, -1) {
		text = fmt.Appendf(text, "replace %[1]s => %[1]s v0.%s.%s\n", match[1], goMinor, goPatch)
	}
	return text
}

// versionFlags stamps the version, from which the API server derives what it serves.
func versionFlags() string {
	flags := "-s -w"
	for _, pkg := range []string{"k8s.io/component-base/version", "k8s.io/client-go/pkg/version"} {
		flags += fmt.Sprintf(" -X %[1]s.gitVersion=v%s -X %[1]s.gitMajor=1 -X %[1]s.gitMinor=%s", pkg, goVersion, goMinor)
	}
	return flags
}

// runStep runs one command of a recipe, shows that it is alive, and returns its
// standard output.
func runStep(ctx context.Context, cmd *exec.Cmd, what string, progress io.Writer) ([]byte, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	name := strings.Join(cmd.Args[:2], " ")
	result := make(chan error, 1)
	go func() { result <- runProcess(ctx, cmd) }()

	fmt.Fprintf(progress, "  %s\n", what)
	started := time.Now()
	ticker := time.NewTicker(15 * time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			fmt.Fprintf(progress, "  still %s after %s\n", what, time.Since(started).Round(time.Second))
		case err := <-result:
			if err != nil {
				return nil, fmt.Errorf("%s: %w\n%s", name, err, lastLines(stdout.String()+stderr.String()))
			}
			return stdout.Bytes(), nil
		}
	}
}

func lastLines(text string) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-10):], "\n")
}
