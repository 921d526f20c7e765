package devcluster

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// scriptRecipe installs empty scripts, once before has passed.
func scriptRecipe(source, tool string, before func(ctx context.Context, dir string) error) recipe {
	return recipe{source: source, tool: tool, install: func(ctx context.Context, dir string, _ io.Writer) error {
		err := errors.Join(os.MkdirAll(filepath.Join(dir, "bin"), 0o700), before(ctx, dir))
		for _, name := range programs {
			err = errors.Join(err, os.WriteFile(filepath.Join(dir, "bin", name), nil, 0o700))
		}
		return err
	}}
}

func TestConcurrentCallersShareOneFetch(t *testing.T) {
	cache := t.TempDir()
	var installs atomic.Int32
	const callers = 4
	lines := make(lineSink, 4*callers)
	slow := scriptRecipe("a", "sh", func(context.Context, string) error {
		if installs.Add(1) > 1 {
			return nil
		}
		for waiting := 0; waiting < callers-1; {
			if strings.HasPrefix(<-lines, "Waiting") {
				waiting++
			}
		}
		return nil
	})
	var all sync.WaitGroup
	for range callers {
		all.Go(func() {
			if bin, err := fetch(t.Context(), cache, []recipe{slow}, lines); err != nil || checkPrograms(filepath.Dir(bin)) != nil {
				t.Errorf("got %q, %v", bin, err)
			}
		})
	}
	all.Wait()
	if n := installs.Load(); n != 1 {
		t.Errorf("installed %d times", n)
	}
}

type lineSink chan string

func (s lineSink) Write(line []byte) (int, error) {
	s <- string(line)
	return len(line), nil
}

func TestInterruptedOrDamagedFetchIsMadeAfresh(t *testing.T) {
	cache := t.TempDir()
	interrupted := scriptRecipe("a", "sh", func(_ context.Context, dir string) error {
		return errors.Join(os.WriteFile(filepath.Join(dir, "debris"), nil, 0o600), context.Canceled)
	})
	if _, err := fetch(t.Context(), cache, []recipe{interrupted}, io.Discard); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	installs := 0
	good := []recipe{scriptRecipe("a", "sh", func(context.Context, string) error { installs++; return nil })}
	for want := 1; want <= 2; want++ {
		bin, err := fetch(t.Context(), cache, good, io.Discard)
		if err != nil || installs != want {
			t.Fatalf("got %v after %d installs, want %d", err, installs, want)
		}
		if _, err := os.Stat(filepath.Join(bin, "..", "debris")); err == nil {
			t.Error("the interrupted fetch's files remain")
		}
		if err := os.Remove(filepath.Join(bin, etcd)); err != nil {
			t.Fatal(err)
		}
	}
}

func TestFetchUsesWhatIsCachedOrElseTheFirstToolFound(t *testing.T) {
	cache := t.TempDir()
	nothing := func(context.Context, string) error { return nil }
	missing, second := scriptRecipe("first", "no-such-tool", nothing), scriptRecipe("second", "sh", nothing)
	if _, err := fetch(t.Context(), cache, []recipe{missing}, io.Discard); err == nil || !strings.Contains(err.Error(), "no-such-tool is not on the PATH") {
		t.Errorf("with no tool got %v", err)
	}
	for _, first := range []recipe{missing, scriptRecipe("first", "sh", nothing)} {
		if bin, err := fetch(t.Context(), cache, []recipe{first, second}, io.Discard); err != nil || bin != filepath.Join(second.dir(cache), "bin") {
			t.Errorf("got %q, %v", bin, err)
		}
	}
}

func TestUnknownSourceIsRefused(t *testing.T) {
	t.Setenv(SourceVariable, "apt")
	if _, err := Fetch(t.Context(), nil); err == nil || !strings.Contains(err.Error(), "conda or go") {
		t.Errorf("got %v", err)
	}
}

func TestFailedStepQuotesItsOutput(t *testing.T) {
	_, err := runStep(t.Context(), exec.Command("sh", "-c", "echo no such package >&2; exit 3"), "trying", io.Discard)
	if err == nil || !strings.Contains(err.Error(), "exit status 3\nno such package") {
		t.Errorf("got %v", err)
	}
}

func TestControlPlaneModuleReplacesUnpublishedRequirements(t *testing.T) {
	got := controlPlaneModule([]byte(`module k8s.io/kubernetes

go 1.26.0

godebug default=go1.26

require (
	k8s.io/api v0.0.0
	k8s.io/apimachinery v0.0.0
	k8s.io/klog/v2 v2.140.0
	k8s.io/utils v0.0.0-20260626114624-be93311217bd
	k8s.io/kms v0.0.0 // indirect
)

replace k8s.io/api => ./staging/src/k8s.io/api
`))
	want := `module controlplane

go 1.26.0

require k8s.io/kubernetes v1.37.2

replace k8s.io/api => k8s.io/api v0.37.2
replace k8s.io/apimachinery => k8s.io/apimachinery v0.37.2
replace k8s.io/kms => k8s.io/kms v0.37.2
`
	if diff := cmp.Diff(want, string(got)); diff != "" {
		t.Error(diff)
	}
}
