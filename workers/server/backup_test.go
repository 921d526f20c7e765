package server_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

// documented gives the commands in a section of the manual.
func documented(t *testing.T, heading string) string {
	t.Helper()
	page, err := os.ReadFile("../../docs/operating.md")
	must(t, err)
	_, section, _ := strings.Cut(string(page), "\n### "+heading+"\n")
	_, script, _ := strings.Cut(section, "```sh\n")
	script, _, found := strings.Cut(script, "```")
	if !found {
		t.Fatalf("the manual has no commands under %q", heading)
	}
	return script
}

// longText is stored in several pieces, of which only the last depends on its end.
func longText(end string) string { return strings.Repeat("x", 100_000) + end }

func TestTheDocumentedBackupAndRestoreWork(t *testing.T) {
	if _, err := exec.LookPath("nats"); err != nil {
		t.Skip("the nats CLI is not on the PATH; .ci/run installs it")
	}
	rig, dir := servertest.Isolated(t, devcluster.Options{}), t.TempDir()
	follow := func(heading string) {
		cmd := exec.CommandContext(t.Context(), "sh", "-ec", documented(t, heading))
		cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "XDG_CONFIG_HOME=" + filepath.Join(dir, "config"), "NATS_URL=" + rig.NATSURL}
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", heading, err, output)
		}
	}
	server := rig.Start()
	rig.Apply(note + `
  plans:
    - name: deploy
      steps:
        - {name: write, apply: [page]}
        - {name: seed, once: true, job: {template: {spec: {restartPolicy: Never, containers: [{name: seed, image: seed}]}}}}
`)
	steady, changed, deleted := writeNote(rig, "steady", longText("before")), writeNote(rig, "changed", longText("before")), writeNote(rig, "deleted", "before")
	follow("Back up")
	writeNote(rig, "changed", longText("after"))
	late := writeNote(rig, "late", "after")
	remove(deleted)
	pages := func() (uids []string) {
		for _, name := range []string{"steady", "changed", "late"} {
			uids = append(uids, string(rig.ConfigMap(name).Await(nil).GetUID()))
		}
		return uids
	}
	before := pages()

	server.Stop()
	follow("Restore")
	if restored := len(rig.Histories()); restored != 3 {
		t.Fatalf("the backup has %d histories, want 3", restored)
	}
	rig.Start()
	for _, object := range []servertest.Object{changed, late} {
		rig.Eventually(object.Name+" to recover", func() error {
			return servertest.Equal("recoveries", len(servertest.Events[events.Recovered](object.History())), 1)
		})
	}
	rig.Eventually("the deleted instance's history to end", func() error { return servertest.Equal("ended", deleted.History().State.Ended, true) })
	if plans := steady.History().Plans(); !slices.Equal(plans, []string{"deploy"}) {
		t.Errorf("an instance that had not changed has the runs %q, want its one deploy", plans)
	}
	for _, name := range []string{"steady", "changed", "late"} {
		writeNote(rig, name, "restored")
		rig.ConfigMap(name).AwaitField("data.text", "restored")
	}
	if after := pages(); !slices.Equal(after, before) {
		t.Errorf("the children were %q, and are %q", before, after)
	}
	if jobs := rig.StandIn().JobRuns(rig.NS); len(jobs) != 4 {
		t.Errorf("%d Jobs ran, want one for each of 4 instances: %v", len(jobs), jobs)
	}
}

func TestDeletionsThatWereStrandedFinishWithEmptyStreams(t *testing.T) {
	rig := servertest.Isolated(t, devcluster.Options{NoStandIn: true})
	server := rig.Start()
	workflow, object := rig.Apply(note), writeNote(rig, "stranded", "hello")
	server.Stop()
	rig.Bus.Wipe()
	workflow.Delete()
	object.Delete()

	rig.Start()
	object.AwaitGone()
	workflow.AwaitGone()
	rig.ConfigMap("stranded").AwaitGone()
}
