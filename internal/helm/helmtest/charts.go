package helmtest

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
)

// Files are a chart's, by their paths within it.
type Files map[string]string

// Package gives the archive of a chart. Unless the files have a Chart.yaml, it is version 1.0.0 of "demo".
func Package(t testing.TB, files Files) []byte {
	t.Helper()
	all := Files{"Chart.yaml": "{apiVersion: v2, name: demo, version: 1.0.0}"}
	maps.Copy(all, files)
	var packaged bytes.Buffer
	zipped := gzip.NewWriter(&packaged)
	archive := tar.NewWriter(zipped)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		must(t, archive.WriteHeader(&tar.Header{Name: "chart/" + name, Mode: 0o644, Size: int64(len(all[name]))}))
		_, err := archive.Write([]byte(all[name]))
		must(t, err)
	}
	must(t, errors.Join(archive.Close(), zipped.Close()))
	return packaged.Bytes()
}

// Save puts an archive in a file, and gives its path.
func Save(t testing.TB, archive []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "chart.tgz")
	must(t, os.WriteFile(path, archive, 0o600))
	return path
}

// Helm runs the helm command with no settings, logins or cluster of the user's, and gives its output.
func Helm(t testing.TB, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), program(t, "helm"), args...)
	command.Env = []string{"HOME=" + t.TempDir(), "KUBECONFIG=" + os.DevNull}
	var complaints bytes.Buffer
	command.Stderr = &complaints
	output, err := command.Output()
	if err != nil {
		t.Fatalf("helm %q: %v\n%s", args, err, &complaints)
	}
	return string(output)
}

func program(t testing.TB, names ...string) string {
	t.Helper()
	for _, name := range names {
		path, err := exec.LookPath(name)
		if err == nil {
			return path
		}
	}
	t.Skip(names[0], "is not on the PATH")
	return ""
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
