package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
)

var (
	tutorialBlock = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```\n")
	tutorialFile  = regexp.MustCompile("`(shop/[\\w/]+\\.yaml)`")
	tutorialExit  = regexp.MustCompile(`# exits (\d+)$`)
	// tutorialNoise is what differs from one run to the next: UIDs, hashes, the ends of pods' and Jobs' names, times and the count of faults.
	tutorialNoise = regexp.MustCompile(`\b[0-9a-f]{8}[-0-9a-f]*\b|\bexample-\w{6,10}-\w{5}\b|\d{4}-\d\d-\d\d \S+|\d\d:\d\d:\d\d(\.\d+ +\d+)?|\b(\d+m)?\d+(\.\d+)?(ms|s| faults)\b`)
)

// tutorial follows the page as a reader would.
type tutorial struct {
	*testing.T
	dir string
	env []string
	// exports are the lines that dev has printed for the second terminal.
	exports string
	// applied counts the times that dev has said so.
	applied int
}

// TestTutorial runs each command of the page, makes each of its edits to the file that was last named, and checks the output shown.
func TestTutorial(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/tutorial.md")
	u := &tutorial{T: t, dir: t.TempDir()}
	u.must(err)
	cache, err := devcluster.CacheDir()
	u.must(err)
	u.env = []string{
		"HOME=" + u.dir, "PATH=" + os.Getenv("PATH"), devcluster.CacheVariable + "=" + cache, devcluster.SourceVariable + "=" + os.Getenv(devcluster.SourceVariable),
	}
	text, file, read := string(page), "", 0
	// Edits with no text between them are saved together.
	unsaved := ""
	save := func() {
		if unsaved != "" {
			u.save(file, unsaved)
		}
		unsaved = ""
	}
	for _, at := range tutorialBlock.FindAllStringSubmatchIndex(text, -1) {
		prose, language, body := text[read:at[0]], text[at[2]:at[3]], text[at[4]:at[5]]
		read = at[1]
		if language != "diff" || strings.TrimSpace(prose) != "" {
			save()
		}
		if named := tutorialFile.FindAllStringSubmatch(prose, -1); named != nil {
			file = named[len(named)-1][1]
		}
		switch language {
		case "console":
			for _, exchange := range strings.Split("\n"+body, "\n$ ")[1:] {
				command, shown, _ := strings.Cut(exchange, "\n")
				u.run(command, shown)
			}
		case "yaml":
			unsaved = body
		case "diff":
			if unsaved == "" {
				unsaved = u.read(file)
			}
			unsaved = u.patched(unsaved, body)
		default:
			t.Fatalf("the test cannot follow a block of %q:\n%s", language, body)
		}
	}
	if u.applied < 2 {
		t.Error("the page never changed a file under reckon dev")
	}
}

func (u *tutorial) must(err error) {
	u.Helper()
	if err != nil {
		u.Fatal(err)
	}
}

func (u *tutorial) read(file string) string {
	text, err := os.ReadFile(filepath.Join(u.dir, file))
	u.must(err)
	return string(text)
}

func (u *tutorial) patched(text, diff string) string {
	before, after := "\n", "\n"
	for line := range strings.Lines(diff) {
		if line[0] != '+' {
			before += line[1:]
		}
		if line[0] != '-' {
			after += line[1:]
		}
	}
	if count := strings.Count(text, before); count != 1 {
		u.Fatalf("the file has %d places for this edit:\n%s", count, diff)
	}
	return strings.Replace(text, before, after, 1)
}

// save returns once dev has applied the file.
func (u *tutorial) save(file, text string) {
	u.must(os.WriteFile(filepath.Join(u.dir, file), []byte(text), 0o600))
	u.awaitApplied()
}

func (u *tutorial) awaitApplied() {
	u.applied++
	clustertest.Eventually(u, "reckon dev to apply the files", func() error {
		if log := u.read("dev.log"); strings.Count(log, "\nApplied at ") < u.applied {
			return fmt.Errorf("it has said:\n%s", log)
		}
		return nil
	})
}

func (u *tutorial) shell(script string) *exec.Cmd {
	cmd := exec.Command("bash", "-o", "pipefail", "-c", u.exports+script)
	cmd.Dir, cmd.Env = u.dir, u.env
	return cmd
}

func (u *tutorial) run(command, shown string) {
	if strings.HasPrefix(command, "reckon dev ") {
		u.startDev(command)
		u.must(compareOutput(command, shown, u.read("dev.log")))
		return
	}
	want := 0
	if match := tutorialExit.FindStringSubmatch(command); match != nil {
		want, _ = strconv.Atoi(match[1])
	}
	try := func() error {
		cmd := u.shell(command)
		printed, err := cmd.CombinedOutput()
		if cmd.ProcessState.ExitCode() != want {
			return fmt.Errorf("%s: want exit code %d, got %s:\n%s", command, want, fmt.Sprint(err), printed)
		}
		return compareOutput(command, shown, string(printed))
	}
	// A reader takes a moment to ask, in which the pod is made and fails.
	if strings.HasPrefix(command, "reckon why ") {
		clustertest.Eventually(u, "the answer on the page", try)
		return
	}
	u.must(try())
}

func (u *tutorial) startDev(command string) {
	log, err := os.Create(filepath.Join(u.dir, "dev.log"))
	u.must(err)
	defer log.Close()
	cmd := u.shell("exec " + command)
	cmd.Stdout, cmd.Stderr = log, log
	dev, err := devcluster.StartProcess(cmd)
	u.must(err)
	u.Cleanup(func() {
		u.must(dev.Signal(syscall.SIGINT))
		u.must(dev.Wait())
	})
	u.awaitApplied()
	for line := range strings.Lines(u.read("dev.log")) {
		if strings.HasPrefix(line, "export ") {
			u.exports += line
		}
	}
}

// compareOutput takes a line of only an ellipsis for any number of lines, and ignores the widths of columns.
func compareOutput(command, shown, printed string) error {
	lines := func(text string) (all []string) {
		for line := range strings.Lines(tutorialNoise.ReplaceAllString(text, "~")) {
			if words := strings.Fields(line); len(words) > 0 {
				all = append(all, strings.Join(words, " ")+"\n")
			}
		}
		return all
	}
	pattern := strings.ReplaceAll(regexp.QuoteMeta(strings.Join(lines(shown), "")), "…\n", `(.*\n)*`)
	if !regexp.MustCompile(`\A` + pattern + `\z`).MatchString(strings.Join(lines(printed), "")) {
		return fmt.Errorf("$ %s\n%s\nThe page shows:\n%s", command, printed, shown)
	}
	return nil
}
