package deploy

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/events/bus/bustest"
	"github.com/reckon-dev/reckon/internal/kube"
)

// installation is the chart on a real API server. No container runs there, so the test runs the pod's command itself.
type installation struct {
	*clustertest.Cluster
	t *testing.T
	// dir holds the program, the pod's volume, its log and the backups.
	dir string
	// embedded stands for the embedded server's address.
	embedded string
	pod      *devcluster.Process
}

func install(t *testing.T) *installation {
	in := &installation{Cluster: clustertest.Isolated(t, devcluster.Options{BindPods: true}), t: t, dir: t.TempDir(), embedded: bustest.FreeAddress(t)}
	in.exposePod()
	// With no default address, the program reaches only what the test has started.
	run(t, "go", "build", "-ldflags=-X main.defaultNATS=", "-o", filepath.Join(in.dir, "reckon"), "../cmd/reckon")
	in.helm("install", "reckon", "charts/reckon", "--create-namespace")
	t.Cleanup(func() {
		if in.pod.Kill(); t.Failed() {
			t.Log(in.log())
		}
	})
	in.startPod("StatefulSet")
	return in
}

// exposePod has a port-forward to Reckon's pod lead to the process that stands for it.
func (in *installation) exposePod() (hide func()) {
	return in.StandIn().Expose(namespace, "reckon-0", int(netip.MustParseAddrPort(in.embedded).Port()), in.embedded)
}

func (in *installation) helm(args ...string) {
	in.t.Helper()
	run(in.t, "helm", append(args, "--kubeconfig", in.Kubeconfig(), "--namespace", namespace)...)
}

func (in *installation) reckon(args ...string) string {
	in.t.Helper()
	return run(in.t, filepath.Join(in.dir, "reckon"), args...)
}

func (in *installation) must(err error) {
	in.t.Helper()
	if err != nil {
		in.t.Fatal(err)
	}
}

// startPod runs the workload's arguments as its service account, with the pod's volume and ports moved to the test's own.
func (in *installation) startPod(kind string, env ...string) {
	t := in.t
	containers, _, _ := unstructured.NestedSlice(in.Get(t, "apps/v1", kind, namespace, "reckon").Object, "spec", "template", "spec", "containers")
	container, _ := containers[0].(map[string]any)
	args, _, _ := unstructured.NestedStringSlice(container, "args")
	local := strings.NewReplacer("/var/lib/reckon", filepath.Join(in.dir, "volume"), "=:8080", "=127.0.0.1:0", "127.0.0.1:4222", in.embedded)
	for i := range args {
		args[i] = local.Replace(args[i])
	}
	variables, _, _ := unstructured.NestedSlice(container, "env")
	for _, variable := range variables {
		if kube.TextAt(variable, "valueFrom", "fieldRef", "fieldPath") == "metadata.name" {
			env = append(env, kube.TextAt(variable, "name")+"=reckon-0")
		}
	}
	config, err := clientcmd.LoadFromFile(in.Kubeconfig())
	in.must(err)
	for _, user := range config.AuthInfos {
		user.ClientCertificate, user.ClientCertificateData, user.ClientKey, user.ClientKeyData = "", nil, "", nil
		user.Token = strings.TrimSpace(in.Kubectl(t, "-n", namespace, "create", "token", "reckon"))
	}
	kubeconfig := filepath.Join(in.dir, "kubeconfig")
	in.must(clientcmd.WriteToFile(*config, kubeconfig))
	log, err := os.Create(filepath.Join(in.dir, "log"))
	in.must(err)
	defer log.Close()
	cmd := exec.Command(filepath.Join(in.dir, "reckon"), args...)
	cmd.Env, cmd.Stderr = append([]string{"KUBECONFIG=" + kubeconfig}, env...), log
	in.pod, err = devcluster.StartProcess(cmd)
	in.must(err)
	in.awaitLog("starting")
}

func (in *installation) stopPod() {
	in.must(in.pod.Signal(syscall.SIGTERM))
	in.must(in.pod.Wait())
}

// log is the present pod's.
func (in *installation) log() string {
	text, _ := os.ReadFile(filepath.Join(in.dir, "log"))
	return string(text)
}

func (in *installation) awaitLog(text string) {
	in.t.Helper()
	clustertest.Eventually(in.t, "a line in the log", func() error {
		if !strings.Contains(in.log(), text) {
			return fmt.Errorf("none has %q", text)
		}
		return nil
	})
}

func (in *installation) awaitStatus(apiVersion, kind, namespace, name string, texts ...string) {
	in.t.Helper()
	in.Await(in.t, apiVersion, kind, namespace, name, func(object *unstructured.Unstructured) error {
		status, _ := json.Marshal(object.Object["status"])
		for _, text := range texts {
			if !bytes.Contains(status, []byte(text)) {
				return fmt.Errorf("no %q in %s", text, status)
			}
		}
		return nil
	})
}

// follow runs the commands that the manual gives under a heading.
func (in *installation) follow(heading string, env ...string) {
	in.t.Helper()
	page, err := os.ReadFile("../docs/operating.md")
	in.must(err)
	_, section, _ := strings.Cut(string(page), "# "+heading+"\n")
	_, script, _ := strings.Cut(section, "```sh\n")
	script, _, found := strings.Cut(script, "```")
	if !found {
		in.t.Fatalf("the manual has no commands under %q", heading)
	}
	cmd := exec.CommandContext(in.t.Context(), "sh", "-ec", script)
	cmd.Dir = in.dir
	cmd.Env = slices.Concat(env, []string{"HOME=" + in.dir, "KUBECONFIG=" + in.Kubeconfig(), "PATH=" + filepath.Dir(in.KubectlPath()) + ":" + os.Getenv("PATH")})
	if output, err := cmd.CombinedOutput(); err != nil {
		in.t.Fatalf("%s: %v\n%s", heading, err, output)
	}
}
