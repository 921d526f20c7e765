package devcluster

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const parentVariable = "DEVCLUSTER_TEST_PARENT"

// family is a shell and its child. Both hold their output open while they live.
func family(output *os.File) *exec.Cmd {
	cmd := exec.Command("sh", "-c", "sleep 600 & echo started; wait")
	cmd.Stdout = output
	return cmd
}

func pipe(t *testing.T) (*bufio.Reader, *os.File) {
	t.Helper()
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { reader.Close() })
	if err := reader.SetReadDeadline(time.Now().Add(time.Minute)); err != nil {
		t.Fatal(err)
	}
	return bufio.NewReader(reader), writer
}

func TestNothingOutlivesAKilledParent(t *testing.T) {
	if os.Getenv(parentVariable) != "" {
		dir, remove, err := temporaryDir()
		if err != nil {
			t.Fatal(err)
		}
		defer remove()
		fmt.Println(dir)
		t.Fatal(runProcess(t.Context(), family(os.Stdout)))
	}

	output, writer := pipe(t)
	parent := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env, parent.Stdout = append(os.Environ(), parentVariable+"=1"), writer
	if err := parent.Start(); err != nil {
		t.Fatal(err)
	}
	writer.Close()
	dir, _ := output.ReadString('\n')
	dir = strings.TrimSpace(dir)
	started, _ := output.ReadString('\n')
	_, statErr := os.Stat(dir)
	if err := parent.Process.Kill(); err != nil || statErr != nil || started != "started\n" {
		t.Fatalf("kill: %v; directory: %v; output: %q", err, statErr, started)
	}
	_ = parent.Wait()

	if _, err := io.ReadAll(output); err != nil {
		t.Errorf("a descendant lives on: %v", err)
	}
	if err := wait.PollUntilContextTimeout(t.Context(), 10*time.Millisecond, time.Minute, true, wait.ConditionFunc(func() (bool, error) {
		_, err := os.Stat(dir)
		return os.IsNotExist(err), nil
	}).WithContext()); err != nil {
		t.Errorf("%s remains: %v", dir, err)
	}
}

func TestDescendantsEndWithAProcess(t *testing.T) {
	for name, end := range map[string]func(*Process){
		"killed": (*Process).Kill,
		"died":   func(p *Process) { _ = p.Signal(os.Kill) },
	} {
		output, writer := pipe(t)
		process, err := StartProcess(family(writer))
		if err != nil {
			t.Fatal(err)
		}
		writer.Close()
		if _, err := output.ReadString('\n'); err != nil {
			t.Fatal(err)
		}
		end(process)
		if _, err := io.ReadAll(output); err != nil {
			t.Errorf("%s: a descendant lives on: %v", name, err)
		}
	}
}

func TestMissingProgramIsReported(t *testing.T) {
	if _, err := StartProcess(exec.Command("no-such-program")); err == nil || !strings.Contains(err.Error(), "no-such-program") {
		t.Errorf("got %v", err)
	}
}
