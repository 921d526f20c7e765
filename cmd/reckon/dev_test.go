package main

import (
	"errors"
	"os"
	"os/exec"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/examples"
)

func init() {
	scriptCommands["exports"] = scriptExports
	if os.Getenv("DEMO_RETAINS_CONFIG") != "" {
		examples.WebAppWorkflow = strings.Replace(examples.WebAppWorkflow, "- id: config\n", "- id: config\n      deletion: Retain\n", 1)
	}
}

// exports FILE waits for the instructions of `reckon dev`, and takes from a shell that has followed them.
func scriptExports(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) != 1 {
		ts.Fatalf("usage: exports FILE")
	}
	path := ts.MkAbs(args[0])
	clustertest.Eventually(scriptTest(ts), "reckon dev", func() error {
		if text, _ := os.ReadFile(path); !strings.Contains(string(text), "Then try") {
			return errors.New("it has printed no instructions")
		}
		return nil
	})
	for _, name := range []string{"KUBECONFIG", "NATS_URL", "PATH"} {
		shell := exec.CommandContext(scriptTest(ts).Context(), "sh", "-c", `. "$0" && printenv "$1"`, path, name)
		shell.Env = []string{"PATH=" + ts.Getenv("PATH")}
		value, err := shell.Output()
		ts.Check(err)
		ts.Setenv(name, strings.TrimSpace(string(value)))
	}
}
