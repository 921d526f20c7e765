//go:build realnode

package realnode

import (
	"encoding/base64"
	"path/filepath"
	"strings"
)

const notebook = "notebook/team"

// repositoryPod serves the files of the ConfigMap repository.
const repositoryPod = `
apiVersion: v1
kind: Pod
metadata: {name: repository}
spec:
  terminationGracePeriodSeconds: 1
  securityContext: {runAsNonRoot: true, runAsUser: 999, seccompProfile: {type: RuntimeDefault}}
  containers:
    - name: httpd
      image: busybox:1
      command: [httpd, -f, -p, "8080", -h, /charts]
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      volumeMounts: [{name: charts, mountPath: /charts}]
  volumes: [{name: charts, configMap: {name: repository}}]`

// publish starts the repositoryPod with a chart in it.
func (u user) publish(chart string) {
	u.Helper()
	folder := u.TempDir()
	u.run("", "helm", "package", chart, "--destination", folder)
	u.run("", "helm", "repo", "index", folder)
	u.kubectl("create", "configmap", "repository", "--from-file", folder)
	u.apply(repositoryPod)
}

func testChart(u user) {
	u = u.inNewNamespace()
	example, err := filepath.Abs(filepath.Join(repository, "examples/chart"))
	u.must(err)
	chart := filepath.Join(example, "charts/notes")
	helm := func(args ...string) (string, error) { return u.try("", "helm", append(args, "-n", u.namespace)...) }
	shell := func(script string) string {
		u.Helper()
		return u.kubectl("exec", "deployment/team", "--", "sh", "-ec", script)
	}
	container := func() string {
		return u.kubectl("get", "pods", "-l", "notes=team", "-o", "jsonpath={.items[*].status.containerStatuses[0].containerID}")
	}

	u.publish(chart)
	u.apply(u.run("", "reckon", "rbac", filepath.Join(example, "workflow.yaml")))
	_, err = helm("install", "team", chart, "--set", "title=Team notes", timeout)
	u.must(err)
	u.kubectl("rollout", "status", "deployment/team", timeout)
	shell("echo first > /data/notes")
	password, err := base64.StdEncoding.DecodeString(u.get("secret/team", "{.data.password}"))
	u.must(err)
	// The server gives the notes, and the revisions for which the hook has run, only for the password that Helm drew.
	wantServed := func(want string) {
		u.Helper()
		login := base64.StdEncoding.EncodeToString([]byte("admin:" + string(password)))
		get := `for file in notes migrations; do wget -qO- --header "Authorization: Basic ` + login + `" http://127.0.0.1:8080/$file; done`
		u.want("what is served", strings.Join(strings.Fields(shell(get)), " "), want)
	}
	installed := container()

	u.Log("taken over")
	u.kubectl("wait", "--for=condition=Ready", "pod/repository", timeout)
	workflow := strings.NewReplacer(
		"./charts", "http://"+u.get("pod/repository", "{.status.podIP}")+":8080",
		// The node may be slow, but there is no need to wait long for an image that does not exist.
		"timeout: 2m", `timeout: '${self.spec.image == "busybox:1" ? "8m" : "1m"}'`,
	).Replace(u.read("examples/chart/workflow.yaml"))
	u.kubectl("wait", "--for=condition=Ready", u.submit(workflow), timeout)
	u.apply(u.read("examples/chart/instance.yaml"))
	u.await(notebook, "ready")
	_, err = helm("uninstall", "team")
	u.wantFailure(err, "not found")
	u.want("the server's container", container(), installed)
	wantServed("first 1")

	u.Log("upgraded behind a backup")
	u.set(notebook, `"title": "Minutes"`)
	u.await(notebook, "ready")
	u.wantText(u.get("deployment/team", "{.spec.template.spec.containers[0].command}"), "Minutes")
	wantServed("first 1 2")
	u.want("the backup", shell("tar xzOf /backups/*.tgz ./notes ./migrations | sort | xargs; echo second >> /data/notes"), "1 first")

	u.Log("broken and rolled back")
	u.set(notebook, `"image": "busybox:mistyped"`)
	u.awaitValue("deployment/team", "{.spec.template.spec.containers[0].image}", "busybox:mistyped")
	u.awaitValue("deployment/team", "{.spec.template.spec.containers[0].image}", "busybox:1")
	u.kubectl("rollout", "status", "deployment/team", timeout)
	u.kubectl("wait", "--for=condition=Stalled", notebook, timeout)
	wantServed("first second 1 2 3")

	u.Log("handed back")
	rolledBack := container()
	u.kubectl("delete", notebook, "--cascade=orphan", timeout)
	values, err := helm("get", "values", "team")
	u.must(err)
	u.wantText(values, "title: Minutes", "image: busybox:1")
	u.want("the server's container", container(), rolledBack)
}
