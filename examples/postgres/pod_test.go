//go:build unix

package postgres

import (
	"bytes"
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/events/bus/bustest"
)

// stopSignal is the official image's.
const stopSignal = syscall.SIGINT

// pod stands in for the example's pods: a folder in place of /pg, and an installed PostgreSQL in place of the image.
type pod struct {
	t               *testing.T
	root, bin, port string
	// secret is the Secret's UID, and its passwords end in it.
	secret string
}

// installed lists the bin folders of PostgreSQL, oldest first.
func installed(t *testing.T) []string {
	versions, _ := filepath.Glob("/usr/lib/postgresql/*/bin")
	if list := os.Getenv("RECKON_TEST_POSTGRES"); list != "" {
		versions = filepath.SplitList(list)
	}
	if len(versions) == 0 {
		t.Skip("install PostgreSQL 15 or later, or list its bin folders, oldest first, in RECKON_TEST_POSTGRES")
	}
	return versions
}

func newPod(t *testing.T, bin string) pod {
	t.Helper()
	root, err := os.MkdirTemp("", "pg") //nolint:usetesting // Another user must be able to enter it.
	p := pod{t: t, root: root, bin: bin, secret: "first"}
	p.must(err)
	t.Cleanup(func() { p.must(os.RemoveAll(root)) })
	for _, folder := range []string{"", "scripts", "data", "backups"} {
		p.must(os.MkdirAll(p.path(folder), 0o700))
		p.must(os.Chmod(p.path(folder), 0o777))
	}
	text, err := os.ReadFile("workflow.yaml")
	p.must(err)
	resources, _, _ := unstructured.NestedSlice(clustertest.Objects(t, string(text))[0].Object, "spec", "resources")
	for _, resource := range resources {
		files, _, _ := unstructured.NestedStringMap(resource.(map[string]any), "template", "data")
		for name, content := range files {
			p.write("scripts/"+name, []byte(strings.ReplaceAll(content, "$${", "${")))
		}
	}
	_, p.port, err = net.SplitHostPort(bustest.FreeAddress(t))
	p.must(err)
	return p
}

func (p pod) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

func (p pod) path(name string) string { return filepath.Join(p.root, name) }

func (p pod) write(name string, content []byte) {
	p.t.Helper()
	p.must(os.WriteFile(p.path(name), content, 0o644))
}

func (p pod) glob(pattern string) []string {
	names, _ := filepath.Glob(p.path(pattern))
	for i := range names {
		names[i] = strings.TrimPrefix(names[i], p.root+"/")
	}
	return names
}

func (p pod) command(name string, args ...string) *exec.Cmd {
	command := exec.CommandContext(context.Background(), name, args...)
	command.Dir = p.root
	command.Env = []string{
		"PATH=" + p.bin + ":/usr/bin:/bin", "TMPDIR=" + p.root, "PGHOST=" + p.root, "PGPORT=" + p.port, "BACKUP_DAYS=14",
		"SECRET_UID=" + p.secret, "SUPERUSER_PASSWORD=super'" + p.secret, "APP_PASSWORD=app-" + p.secret,
	}
	if os.Getuid() == 0 { // PostgreSQL refuses to run as root
		command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	}
	return command
}

func (p pod) job(args ...string) *exec.Cmd {
	return p.command("bash", append([]string{p.path("scripts/pg.sh")}, args...)...)
}

func (p pod) script(args ...string) {
	p.t.Helper()
	output, err := p.job(args...).CombinedOutput()
	if err != nil {
		p.t.Fatalf("%s: %v\n%s", args, err, output)
	}
}

func (p pod) refuses(why string, args ...string) {
	p.t.Helper()
	output, err := p.job(args...).CombinedOutput()
	if err == nil || !bytes.Contains(output, []byte(why)) {
		p.t.Errorf("%s should fail with %q, and gave %v\n%s", args, why, err, output)
	}
}

func (p pod) serve() (stop func()) {
	p.t.Helper()
	server := p.job("serve", "127.0.0.1")
	server.Stderr = p.t.Output()
	p.must(server.Start())
	stop = func() {
		_ = server.Process.Signal(stopSignal)
		_ = server.Wait()
	}
	p.t.Cleanup(stop)
	clustertest.Eventually(p.t, "the server", func() error {
		return p.command(filepath.Join(p.bin, "pg_isready"), "--host", "127.0.0.1", "--username", "postgres").Run()
	})
	return stop
}

func (p pod) query(sql string) string {
	p.t.Helper()
	output, err := p.command(filepath.Join(p.bin, "psql"), "-XAtc", sql, "postgres://app:app-"+p.secret+"@127.0.0.1/app").CombinedOutput()
	if err != nil {
		p.t.Fatalf("%s: %v\n%s", sql, err, output)
	}
	return strings.TrimSpace(string(output))
}

func (p pod) wantOrders(want string) {
	p.t.Helper()
	defer p.serve()()
	if got := p.query("SELECT count(*) FROM orders"); got != want {
		p.t.Errorf("there are %s orders, want %s", got, want)
	}
}
