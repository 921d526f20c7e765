package helmtest

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"golang.org/x/crypto/bcrypt"
)

// Index writes archives to a new folder with the index that `helm repo index` makes of them, and gives its path.
func Index(t testing.TB, archives [][]byte, flags ...string) string {
	t.Helper()
	folder := t.TempDir()
	for i, archive := range archives {
		must(t, os.WriteFile(filepath.Join(folder, fmt.Sprint("chart-", i, ".tgz")), archive, 0o600))
	}
	Helm(t, append([]string{"repo", "index", folder}, flags...)...)
	return folder
}

// Repository serves archives over HTTP until the test ends. Its URL is a chart's repository.
func Repository(t testing.TB, archives ...[]byte) *httptest.Server {
	t.Helper()
	server := httptest.NewServer(http.FileServer(http.Dir(Index(t, archives))))
	t.Cleanup(server.Close)
	return server
}

// Registry is the distribution project's registry, without TLS.
type Registry struct {
	Host string
	// Repository is where charts are pushed to.
	Repository string
	// Stop ends it before the test does.
	Stop func()

	user, password string
}

var listening = regexp.MustCompile(`listening on (127\.0\.0\.1:\d+)`)

// StartRegistry starts one that asks for a login, unless the user is empty.
func StartRegistry(t testing.TB, user, password string) *Registry {
	t.Helper()
	folder := t.TempDir()
	config := fmt.Sprintf("version: 0.1\nlog: {level: info}\nhttp: {addr: '127.0.0.1:0'}\nstorage: {filesystem: {rootdirectory: %q}}\n", folder)
	if user != "" {
		hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
		must(t, err)
		passwords := filepath.Join(folder, "passwords")
		must(t, os.WriteFile(passwords, fmt.Appendf(nil, "%s:%s\n", user, hash), 0o600))
		config += fmt.Sprintf("auth: {htpasswd: {realm: test, path: %q}}\n", passwords)
	}
	path := filepath.Join(folder, "config.yml")
	must(t, os.WriteFile(path, []byte(config), 0o600))

	command := exec.Command(program(t, "docker-registry", "registry"), "serve", path)
	command.Env = []string{"OTEL_TRACES_EXPORTER=none"}
	log, err := command.StderrPipe()
	must(t, err)
	must(t, command.Start())
	registry := &Registry{user: user, password: password, Stop: func() {
		_ = command.Process.Kill() // It may have been stopped before.
		_ = command.Wait()
	}}
	t.Cleanup(registry.Stop)
	last := ""
	for lines := bufio.NewScanner(log); lines.Scan(); {
		last = lines.Text()
		if match := listening.FindStringSubmatch(last); match != nil {
			go func() { _, _ = io.Copy(io.Discard, log) }()
			registry.Host, registry.Repository = match[1], "oci://"+match[1]+"/charts"
			return registry
		}
	}
	t.Fatal("the registry did not start:", last)
	return nil
}

// Push has the helm command push an archive.
func (r *Registry) Push(t testing.TB, archive []byte) {
	t.Helper()
	Helm(t, "push", Save(t, archive), r.Repository, "--plain-http", "--username", r.user, "--password", r.password)
}
