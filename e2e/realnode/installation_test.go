//go:build realnode

package realnode

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const (
	repository      = "../.."
	systemNamespace = "reckon-system"
	// marker is a ConfigMap that tells the suite's own installation from one that it must leave alone.
	marker = "reckon-realnode"
)

// installation is Reckon in the cluster under test.
type installation struct {
	kubeconfig string
	// dir is the home and working directory of every command, and has the reckon program.
	dir string
}

func install(t *testing.T, kubeconfig string) *installation {
	if !filepath.IsAbs(kubeconfig) {
		t.Fatal("give -cluster the absolute path of a disposable cluster's kubeconfig; docs/contributing.md says how to make one")
	}
	in := &installation{kubeconfig: kubeconfig, dir: t.TempDir()}
	u := user{in, t, "default"}
	// With no default address, the program reaches NATS only through the cluster under test.
	output, err := exec.CommandContext(t.Context(), "go", "build", "-ldflags=-X main.defaultNATS=", "-o", in.dir, repository+"/cmd/reckon").CombinedOutput()
	if err != nil {
		t.Fatalf("build reckon: %v\n%s", err, output)
	}

	if !u.exists("configmap/" + marker) {
		if u.exists("crd/workflows.reckon.dev") || u.exists("namespace/"+systemNamespace) {
			t.Fatal("this cluster already has Reckon, and the suite would delete all that it manages; name a disposable cluster")
		}
		u.kubectl("create", "configmap", marker)
	}
	if !u.exists("namespace/" + systemNamespace) {
		u.must(os.CopyFS(filepath.Join(in.dir, "deploy/charts"), os.DirFS(repository+"/deploy/charts")))
		u.must(os.WriteFile(filepath.Join(in.dir, "workflow.yaml"), []byte(u.read("examples/webapp/workflow.yaml")), 0o600))
		u.follow("docs/operating.md", "Installing")
	}
	u.awaitReckon()
	return in
}

func (in *installation) part(test func(user)) func(*testing.T) {
	return func(t *testing.T) { test(user{in, t, "default"}) }
}

var shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")

// follow runs all the commands under a heading of the manual, back to back.
func (u user) follow(page, heading string) {
	u.Helper()
	_, section, _ := strings.Cut(u.read(page), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n#")
	script := ""
	for _, block := range shellBlock.FindAllStringSubmatch(section, -1) {
		script += strings.ReplaceAll(block[1], "REGISTRY/", "")
	}
	if script == "" {
		u.Fatalf("%s has no commands under %q", page, heading)
	}
	u.run("", "bash", "-e", "-o", "pipefail", "-c", script)
}

func (u user) awaitReckon() {
	u.Helper()
	u.kubectl("rollout", "status", "-n", systemNamespace, "statefulset/reckon", timeout)
}

// whileReckonIsDown stops Reckon, acts, and starts it again.
func (u user) whileReckonIsDown(act func()) {
	u.Helper()
	u.kubectl("scale", "-n", systemNamespace, "statefulset/reckon", "--replicas=0")
	defer func() {
		u.kubectl("scale", "-n", systemNamespace, "statefulset/reckon", "--replicas=1")
		u.awaitReckon()
	}()
	u.kubectl("wait", "-n", systemNamespace, "--for=delete", "pod/reckon-0", timeout)
	act()
}

func (u user) loseHistories() {
	u.Helper()
	u.whileReckonIsDown(func() { u.kubectl("delete", "-n", systemNamespace, "pvc/data-reckon-0", timeout) })
}

func testUninstall(u user) {
	u.follow("docs/operating.md", "Uninstalling")
	left := u.kubectl("get", "crds,clusterroles,clusterrolebindings,validatingadmissionpolicies,namespaces", "-o", "name")
	for name := range strings.Lines(left) {
		if strings.Contains(name, "reckon") {
			u.Errorf("%s is left", strings.TrimSpace(name))
		}
	}
	u.kubectl("delete", "configmap", marker)
}
