package deploy

import (
	"bytes"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", false, "render the manifests again")

const namespace = "reckon-system"

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", program, strings.Join(args, " "), err, &stderr)
	}
	return string(output)
}

func needHelm(t *testing.T) {
	t.Helper()
	if _, err := exec.LookPath("helm"); err != nil {
		t.Skip("helm is not on the PATH")
	}
}

func TestTheManifestsAreRenderedFromTheChart(t *testing.T) {
	needHelm(t)
	for name, values := range map[string]string{
		"embedded": "nats.url=",
		"external": "nats.url=nats://nats.nats:4222,nats.inboxPrefix=_INBOX_worker,nats.secret.name=reckon-nats,nats.secret.keys.user=user,nats.secret.keys.password=password",
	} {
		path := filepath.Join("manifests", name+".yaml")
		got := "apiVersion: v1\nkind: Namespace\nmetadata: {name: " + namespace + "}\n" +
			run(t, "helm", "template", "reckon", "charts/reckon", "--namespace", namespace, "--set", values)
		if *update {
			if err := os.WriteFile(path, []byte(got), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		want, _ := os.ReadFile(path)
		// Versions of Helm differ in the blank lines between documents.
		if diff := cmp.Diff(strings.Fields(string(want)), strings.Fields(got)); diff != "" {
			t.Errorf("%s is out of date; -update renders it again:\n%s", path, diff)
		}
	}
}

func TestTheChartsRefuseValuesThatWouldNotDoWhatWasMeant(t *testing.T) {
	needHelm(t)
	for _, c := range []struct{ chart, values, want string }{
		{"reckon", "nats.ulr=nats://nats", "ulr"},
		{"reckon", "nats.secret.keys.token=token", "set nats.secret.name"},
		{"reckon-agent", "nats.url=nats://nats", "set target"},
		{"reckon-agent", "nats.url=nats://nats,target=local", "stands for the hub"},
	} {
		output, err := exec.CommandContext(t.Context(), "helm", "template", "charts/"+c.chart, "--set", c.values).CombinedOutput()
		if err == nil || !strings.Contains(string(output), c.want) {
			t.Errorf("%s with %s: got %v, want a refusal with %q:\n%s", c.chart, c.values, err, c.want, output)
		}
	}
}
