//go:build realnode

package realnode

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
)

// testOnCall has a person with only a kubeconfig: first with rights in one namespace, then with the chart's roles, while Reckon's pod is replaced.
func testOnCall(u user) {
	const gate = "gate/a"
	u = u.inNewNamespace()
	workflow := u.read("e2e/realnode/testdata/gate.yaml")
	u.define(workflow)
	u.apply("{apiVersion: examples.reckon.dev/v1, kind: Gate, metadata: {name: a}, spec: {}}")
	u.await(gate, "ready")

	// The namespace's name is new, so it also serves for the user and the bindings.
	name := u.namespace
	person := u.as(name)
	u.kubectl("create", "role", "gates", "--verb=get,list,watch,patch", "--resource=gates.examples.reckon.dev")
	u.kubectl("create", "rolebinding", "gates", "--role=gates", "--user="+name)
	u.kubectl("create", "rolebinding", "view", "--clusterrole=view", "--user="+name)
	person.awaitOutput("Gate/a", "list")
	_, err := person.tryReckon("run", gate, "break", "--wait", timeout)
	u.wantFailure(err, "run 2 failed at step fail")
	person.awaitOutput("container main exited with code 7", "why", gate)
	_, err = person.tryReckon("history", gate)
	u.wantFailure(err, "Role reckon-reader")

	u.kubectl("create", "clusterrolebinding", name, "--clusterrole=reckon-reader", "--user="+name)
	u.kubectl("create", "rolebinding", name, "--role=reckon-reader", "--user="+name, "-n", systemNamespace)
	u.Cleanup(func() { u.kubectl("delete", "clusterrolebinding/"+name, "rolebinding/"+name, "-n", systemNamespace) })
	person.awaitOutput("run 2 (break) failed", "history", gate)
	person.awaitOutput(`step "fail" of plan break`, "why", gate)
	person.awaitOutput("RunStarted", "export", gate)
	u.must(os.WriteFile(filepath.Join(u.dir, "gate.yaml"), []byte(strings.Replace(workflow, "version: one", "version: two", 1)), 0o600))
	person.awaitOutput("change ConfigMap/a", "diff", "gate.yaml")

	_, awaitPage := person.start("ui", "--listen=127.0.0.1:0")
	page := regexp.MustCompile(`http://\S+`).FindString(awaitPage("Ctrl-C"))
	u.awaitPage(page+"api/instances", `"name":"a"`)
	_, awaitHistory := person.start("history", gate, "--watch")
	run, awaitRun := person.start("run", gate, "pass", "--wait")
	awaitRun("● open")
	awaitHistory("run 3 (pass) started")

	u.kubectl("delete", "-n", systemNamespace, "pod/reckon-0", timeout)
	awaitRun("lost the connection to NATS")
	awaitRun("connected to NATS again")
	u.kubectl("annotate", "configmap/a", "open=yes")
	awaitRun("Gate/a: run 3 succeeded")
	u.must(run.Wait())
	awaitHistory("run 3 (pass) succeeded")
	u.apply("{apiVersion: examples.reckon.dev/v1, kind: Gate, metadata: {name: later}, spec: {}}")
	u.awaitPage(page+"api/instances", `"name":"later"`)
	u.awaitReckon()
}

// as gives a user who has another's rights.
func (u user) as(name string) user {
	u.Helper()
	config, err := clientcmd.LoadFromFile(u.kubeconfig)
	u.must(err)
	u.must(clientcmd.ResolveLocalPaths(config))
	for _, login := range config.AuthInfos {
		login.Impersonate = name
	}
	u.installation = &installation{kubeconfig: filepath.Join(u.TempDir(), "kubeconfig"), dir: u.dir}
	u.must(clientcmd.WriteToFile(*config, u.kubeconfig))
	return u
}

// awaitOutput runs reckon until it prints some text, whatever its exit code, since a new binding takes a moment.
func (u user) awaitOutput(text string, args ...string) {
	u.Helper()
	u.eventually("reckon "+args[0], func() error {
		output, err := u.tryReckon(args...)
		if err != nil {
			output = err.Error()
		}
		return contains(output, text)
	})
}

// start runs reckon until the test ends. Await returns all that it has printed, once that has some text.
func (u user) start(args ...string) (process *devcluster.Process, await func(text string) string) {
	u.Helper()
	log, err := os.Create(filepath.Join(u.TempDir(), "log"))
	u.must(err)
	defer log.Close()
	command := u.command("reckon", append(args, "-n", u.namespace)...)
	command.Stdout, command.Stderr = log, log
	process, err = devcluster.StartProcess(command)
	u.must(err)
	u.Cleanup(process.Kill)
	return process, func(text string) string {
		u.Helper()
		var printed []byte
		u.eventually("reckon "+args[0], func() error {
			printed, _ = os.ReadFile(log.Name())
			return contains(string(printed), text)
		})
		return string(printed)
	}
}

func (u user) awaitPage(address, text string) {
	u.Helper()
	u.eventually("the page", func() error {
		request, err := http.NewRequestWithContext(u.Context(), http.MethodGet, address, nil)
		if err != nil {
			return err
		}
		answer, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer answer.Body.Close()
		body, _ := io.ReadAll(answer.Body)
		return contains(string(body), text)
	})
}
