package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/events/bus/bustest"
)

var updateScripts = flag.Bool("update", false, "rewrite the files that scripts compare output with")

// A scriptCommand is a word that scripts can use. Other test files add theirs
// to scriptCommands from an init function.
type scriptCommand = func(ts *testscript.TestScript, negated bool, args []string)

var scriptCommands = map[string]scriptCommand{
	"cluster":    scriptCluster,
	"nats":       scriptNATS,
	"exits":      scriptExits,
	"eventually": scriptEventually,
}

// scriptPrograms are what scripts can exec.
var scriptPrograms = map[string]func(){"reckon": main, pluginProgram: main, pluginCompletionProgram: main}

func TestMain(m *testing.M) { testscript.Main(m, scriptPrograms) }

// TestScripts runs testdata/script. There $REPO is the root of the repository.
func TestScripts(t *testing.T) {
	cache, err := devcluster.CacheDir()
	if err != nil {
		t.Fatal(err)
	}
	repo, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata/script",
		Cmds:                scriptCommands,
		UpdateScripts:       *updateScripts,
		RequireExplicitExec: true,
		RequireUniqueNames:  true,
		Setup: func(env *testscript.Env) error {
			env.Values[testKey{}] = env.T()
			env.Setenv("HOME", env.WorkDir)
			env.Setenv("REPO", repo)
			env.Setenv(devcluster.CacheVariable, cache)
			env.Setenv(devcluster.SourceVariable, os.Getenv(devcluster.SourceVariable))
			return nil
		},
	})
}

type testKey struct{}

// scriptTest is the test that a script runs in.
func scriptTest(ts *testscript.TestScript) testing.TB { return ts.Value(testKey{}).(testing.TB) }

// cluster [isolated] points $KUBECONFIG and kubectl at a control plane, and at a
// new namespace there, which is also $NAMESPACE.
func scriptCluster(ts *testscript.TestScript, negated bool, args []string) {
	t := scriptTest(ts)
	var c *clustertest.Cluster
	switch form := strings.Join(args, " "); {
	case negated || form != "" && form != "isolated":
		ts.Fatalf("usage: cluster [isolated]")
	case form == "isolated":
		c = clustertest.Isolated(t, devcluster.Options{})
	default:
		c = clustertest.Shared(t)
	}
	namespace := c.Namespace(t)
	config, err := clientcmd.LoadFromFile(c.Kubeconfig())
	ts.Check(err)
	config.Contexts[config.CurrentContext].Namespace = namespace
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	ts.Check(clientcmd.WriteToFile(*config, kubeconfig))
	programs, err := devcluster.Fetch(t.Context(), nil)
	ts.Check(err)

	ts.Setenv("KUBECONFIG", kubeconfig)
	ts.Setenv("NAMESPACE", namespace)
	ts.Setenv("PATH", programs+string(os.PathListSeparator)+ts.Getenv("PATH"))
}

// nats starts a server with JetStream, and points $NATS_URL at it.
func scriptNATS(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) > 0 {
		ts.Fatalf("usage: nats")
	}
	ts.Setenv("NATS_URL", bustest.Start(scriptTest(ts)).URL())
}

// exits CODE PROGRAM [ARG...] is exec for a program that must end with a given code.
func scriptExits(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 2 {
		ts.Fatalf("usage: exits CODE PROGRAM [ARG...]")
	}
	want, err := strconv.Atoi(args[0])
	ts.Check(err)
	got := 0
	err = ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		got = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if got != want {
		ts.Fatalf("exit code %d, want %d", got, want)
	}
}

// eventually PATTERN PROGRAM [ARG...] runs a program until it succeeds with
// standard output that matches.
func scriptEventually(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 2 {
		ts.Fatalf("usage: eventually PATTERN PROGRAM [ARG...]")
	}
	pattern, err := regexp.Compile("(?m)" + args[0])
	ts.Check(err)
	clustertest.Eventually(scriptTest(ts), strings.Join(args[1:], " "), func() error {
		err := ts.Exec(args[1], args[2:]...)
		if err != nil {
			return fmt.Errorf("%w: %s", err, ts.ReadFile("stderr"))
		}
		if stdout := ts.ReadFile("stdout"); !pattern.MatchString(stdout) {
			return fmt.Errorf("no match for %q in:\n%s", args[0], stdout)
		}
		return nil
	})
}
