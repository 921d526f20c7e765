package deploy

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
)

// person has a kubeconfig and nothing else.
type person struct {
	*installation
	name string
}

// newPerson may work with the notes of one namespace.
func (in *installation) newPerson(name string) person {
	config, err := clientcmd.LoadFromFile(in.Kubeconfig())
	in.must(err)
	for _, user := range config.AuthInfos {
		user.Impersonate = name
	}
	in.must(clientcmd.WriteToFile(*config, filepath.Join(in.dir, name)))
	in.Apply(in.t, "default", fmt.Sprintf(`
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: notes}
rules: [{apiGroups: [example.com], resources: [notes], verbs: [get, list, watch, patch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: %s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: notes}
subjects: [{kind: User, name: %[1]s}]`, name))
	return person{in, name}
}

func (p person) command(args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(p.dir, "reckon"), args...)
	cmd.Env = []string{"KUBECONFIG=" + filepath.Join(p.dir, p.name)}
	return cmd
}

// sees runs a command until it prints some text, since a new binding takes a moment.
func (p person) sees(text string, args ...string) {
	p.t.Helper()
	clustertest.Eventually(p.t, "reckon "+args[0], func() error {
		output, _ := p.command(args...).CombinedOutput()
		return contains(output, text)
	})
}

// start runs a command in the background, and returns what waits until it has printed some text.
func (p person) start(args ...string) (process *devcluster.Process, await func(text string)) {
	log, err := os.CreateTemp(p.dir, args[0])
	p.must(err)
	defer log.Close()
	cmd := p.command(args...)
	cmd.Stdout, cmd.Stderr = log, log
	process, err = devcluster.StartProcess(cmd)
	p.must(err)
	p.t.Cleanup(process.Kill)
	return process, func(text string) {
		p.t.Helper()
		clustertest.Eventually(p.t, "reckon "+args[0], func() error {
			output, _ := os.ReadFile(log.Name())
			return contains(output, text)
		})
	}
}

func contains(output []byte, text string) error {
	if !strings.Contains(string(output), text) {
		return fmt.Errorf("no %q in:\n%s", text, output)
	}
	return nil
}

// beOnCall reaches the embedded server with only the chart's roles, also while its pod is replaced.
func (in *installation) beOnCall() {
	t, p := in.t, in.newPerson("alex")
	in.Await(t, "v1", "Secret", namespace, "reckon-nats-reader", nil)
	p.sees("Note/one is Ready", "status", "note/one")
	p.sees("Ask for the chart's Role reckon-reader", "history", "note/one")

	in.follow("Giving access", "GROUP=system:authenticated")
	p.sees("run 1 (deploy) succeeded", "history", "note/one")
	p.sees("records of 1 incarnation", "export", "note/one")
	p.sees("Note/one", "timeline", "note/one")
	p.sees("Workflow/note", "status", "workflow/note")
	changed := filepath.Join(in.dir, "changed.yaml")
	in.must(os.WriteFile(changed, []byte(strings.Replace(note, "data: {text:", "data: {body:", 1)), 0o600))
	in.Kubectl(t, "-n", "default", "create", "rolebinding", "view", "--clusterrole", "view", "--user", p.name)
	p.sees("change ConfigMap/one", "diff", changed, "-n", "default")

	history, awaitHistory := p.start("history", "note/one", "--watch")
	defer history.Kill()
	run, awaitRun := p.start("run", "note/one", "gated", "--wait")
	awaitRun("● gate")
	awaitHistory("(gated) started")
	hide := in.exposePod()
	hide()
	in.stopPod()
	awaitRun("lost the connection to NATS")
	p.sees("the server in pod reckon-system/reckon-0 cannot be read", "history", "note/one")
	in.Kubectl(t, "-n", "default", "annotate", "configmap", "one", "open=yes")
	in.startPod("StatefulSet")
	// The new pod cannot be reached yet, so it is the status that ends the wait.
	awaitRun("Note/one: run 2 succeeded")
	in.must(run.Wait())
	in.exposePod()
	awaitHistory("run 2 (gated) succeeded")
}
