//go:build realnode

package realnode

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const (
	// patience allows for an emulated node on a busy machine.
	patience = 8 * time.Minute
	timeout  = "--timeout=8m"
)

// user runs kubectl and reckon for one test, in one namespace.
type user struct {
	*installation
	*testing.T
	namespace string
}

func (u user) must(err error) {
	u.Helper()
	if err != nil {
		u.Fatal(err)
	}
}

// read returns a file of the repository.
func (u user) read(path string) string {
	u.Helper()
	text, err := os.ReadFile(filepath.Join(repository, path))
	u.must(err)
	return string(text)
}

// command inherits only the PATH, so it can reach no cluster or NATS server but those under test.
func (u user) command(program string, args ...string) *exec.Cmd {
	if program == "reckon" {
		program = filepath.Join(u.dir, program)
	}
	command := exec.Command(program, args...)
	command.Dir = u.dir
	command.Env = []string{"PATH=" + u.dir + ":" + os.Getenv("PATH"), "HOME=" + u.dir, "KUBECONFIG=" + u.kubeconfig}
	return command
}

// try returns a program's standard output. The error has all that it printed.
func (u user) try(input, program string, args ...string) (string, error) {
	var stdout, stderr bytes.Buffer
	command := u.command(program, args...)
	command.Stdin, command.Stdout, command.Stderr = strings.NewReader(input), &stdout, &stderr
	err := command.Run()
	if err != nil {
		err = fmt.Errorf("%s %s: %w\n%s%s", program, strings.Join(args, " "), err, &stdout, &stderr)
	}
	return strings.TrimSpace(stdout.String()), err
}

func (u user) run(input, program string, args ...string) string {
	u.Helper()
	output, err := u.try(input, program, args...)
	u.must(err)
	return output
}

func (u user) tryKubectl(args ...string) (string, error) {
	return u.try("", "kubectl", append([]string{"-n", u.namespace}, args...)...)
}

func (u user) kubectl(args ...string) string {
	u.Helper()
	output, err := u.tryKubectl(args...)
	u.must(err)
	return output
}

func (u user) tryReckon(args ...string) (string, error) {
	return u.try("", "reckon", append(args, "-n", u.namespace)...)
}

func (u user) reckon(args ...string) string {
	u.Helper()
	output, err := u.tryReckon(args...)
	u.must(err)
	return output
}

func (u user) apply(manifests string) {
	u.Helper()
	u.run(manifests, "kubectl", "apply", "-n", u.namespace, "-f", "-")
}

func (u user) get(object, template string) string {
	u.Helper()
	return u.kubectl("get", object, "-o", "jsonpath="+template)
}

func (u user) exists(object string) bool {
	u.Helper()
	return u.kubectl("get", object, "--ignore-not-found", "-o", "name") != ""
}

// set merges JSON fields into an object's spec.
func (u user) set(object, fields string) {
	u.Helper()
	u.kubectl("patch", object, "--type=merge", "-p", `{"spec": {`+fields+`}}`)
}

// submit applies a Workflow and waits for Reckon's verdict on it.
func (u user) submit(workflow string) (name string) {
	u.Helper()
	name = u.run(workflow, "kubectl", "apply", "-f", "-", "-o", "name")
	u.awaitValue(name, "{.status.observedGeneration}", u.get(name, "{.metadata.generation}"))
	return name
}

// define gives Reckon a Workflow and the permissions for it.
func (u user) define(workflow string) {
	u.Helper()
	u.apply(u.run(workflow, "reckon", "rbac", "-"))
	u.kubectl("wait", "--for=condition=Ready", u.submit(workflow), timeout)
}

// enterNamespace moves to a new namespace that admits only restricted pods.
func (u user) enterNamespace() user {
	u.Helper()
	const namespace = `{apiVersion: v1, kind: Namespace, metadata: {generateName: test-, labels: {pod-security.kubernetes.io/enforce: restricted}}}`
	u.namespace = u.run(namespace, "kubectl", "create", "-f", "-", "-o", "jsonpath={.metadata.name}")
	u.kubectl("wait", "--for=create", "serviceaccount/default", timeout)
	return u
}

func (u user) leaveNamespace() {
	u.Helper()
	if u.Failed() {
		u.describe()
	}
	u.kubectl("delete", "namespace", u.namespace, timeout)
}

// inNewNamespace enters a namespace until the test ends.
func (u user) inNewNamespace() user {
	u.Helper()
	u = u.enterNamespace()
	u.Cleanup(u.leaveNamespace)
	return u
}

// describe logs what explains a failure.
func (u user) describe() {
	const script = `exec 2>&1
		kubectl get -n "$0" pods,jobs,pvc
		for instance in $(kubectl get -n "$0" "$1" -o name); do
			reckon why -n "$0" "$instance"
			reckon history -n "$0" "$instance" | tail -n 40
		done
		kubectl logs -n reckon-system reckon-0 --tail=15`
	kinds, _ := u.tryKubectl("get", "crds", "-o", `jsonpath={.items[?(@.spec.group=="examples.reckon.dev")].metadata.name}`)
	output, _ := u.try("", "bash", "-c", script, u.namespace, strings.ReplaceAll(kinds, " ", ","))
	u.Log(output)
}

func (u user) eventually(what string, check func() error) {
	u.Helper()
	deadline := time.Now().Add(patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			u.Fatalf("waited %s for %s: %v", patience, what, err)
		}
		time.Sleep(2 * time.Second)
	}
}

func (u user) awaitValue(object, template, value string) {
	u.Helper()
	u.kubectl("wait", object, "--for=jsonpath="+template+"="+value, timeout)
}

// await waits for a state that `reckon wait` knows.
func (u user) await(instance, state string) {
	u.Helper()
	u.reckon("wait", instance, "--for", state, timeout)
}

// standing is what an instance's status says of how it stands.
func (u user) standing(instance string) string {
	u.Helper()
	return u.get(instance, "{.status.conditions} {.status.activePlan} {.status.summary}")
}

func (u user) awaitStanding(instance string, texts ...string) {
	u.Helper()
	u.eventually("the status of "+instance, func() error { return contains(u.standing(instance), texts...) })
}

func condition(kind, field string) string {
	return fmt.Sprintf(`{.status.conditions[?(@.type==%q)].%s}`, kind, field)
}

// awaitRunningPod returns the running pod of the Job that an instance's step is waiting for.
func (u user) awaitRunningPod(instance, step string) (pod string) {
	u.Helper()
	u.awaitValue(instance, "{.status.activePlan.step}", step)
	prefix := "pod/" + filepath.Base(instance) + "-" + step + "-"
	u.eventually("the pod of step "+step, func() error {
		running := u.kubectl("get", "pods", "--field-selector=status.phase=Running", "-o", "name")
		for _, pod = range strings.Fields(running) {
			if strings.HasPrefix(pod, prefix) {
				return nil
			}
		}
		return fmt.Errorf("there is %s", cmp.Or(running, "none"))
	})
	return pod
}

func contains(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("no %q in: %s", part, text)
		}
	}
	return nil
}

func (u user) wantText(text string, parts ...string) {
	u.Helper()
	u.must(contains(text, parts...))
}

func (u user) wantFailure(err error, parts ...string) {
	u.Helper()
	if err == nil {
		u.Fatalf("it succeeded, and should have failed with %q", parts)
	}
	u.wantText(err.Error(), parts...)
}

func (u user) want(what, got, want string) {
	u.Helper()
	if got != want {
		u.Fatalf("%s: got %q, want %q", what, got, want)
	}
}

// shellPod has a volume of 1 MiB at /small.
const shellPod = `
apiVersion: v1
kind: Pod
metadata: {name: shell}
spec:
  terminationGracePeriodSeconds: 1
  securityContext: {runAsNonRoot: true, runAsUser: 999, seccompProfile: {type: RuntimeDefault}}
  containers:
    - name: shell
      image: busybox:1
      command: [sleep, "86400"]
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      volumeMounts: [{name: small, mountPath: /small}]
  volumes: [{name: small, emptyDir: {medium: Memory, sizeLimit: 1Mi}}]`

// startShell starts the shellPod, and returns what runs a script in it.
func (u user) startShell() func(script string) (string, error) {
	u.Helper()
	u.apply(shellPod)
	u.kubectl("wait", "--for=condition=Ready", "pod/shell", timeout)
	return func(script string) (string, error) { return u.tryKubectl("exec", "shell", "--", "sh", "-ec", script) }
}
