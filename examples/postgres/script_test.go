//go:build unix

package postgres

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
)

func TestTheScriptBacksUpRestoresAndUpgradesARealServer(t *testing.T) {
	t.Parallel()
	versions := installed(t)
	old := newPod(t, versions[0])
	old.script("init")
	stop := old.serve()
	old.query("CREATE TABLE orders (id int); INSERT INTO orders VALUES (1)")
	old.script("backup", "127.0.0.1")
	file := old.result().File
	latest, _ := os.Readlink(old.path("backups/latest.sql.gz"))
	if file != latest || !slices.Equal(old.result().Backups, []string{file}) {
		t.Errorf("the backup's result is %+v, and the latest file is %s", old.result(), latest)
	}
	old.query("INSERT INTO orders VALUES (2)")
	stop()

	old.script("init")
	old.script("check-file", file)
	old.script("load", file)
	old.wantOrders("2")
	old.refuses("nothing is loaded", "swap")
	for range 2 {
		old.script("load", file)
		old.script("swap")
	}
	old.wantOrders("1")
	if replaced := old.glob("data/*.replaced-*/PG_VERSION"); len(replaced) != 2 {
		t.Errorf("two restores kept %q", replaced)
	}

	upgraded := old
	upgraded.bin = versions[len(versions)-1]
	t.Logf("upgrading from %s to %s", old.bin, upgraded.bin)
	old.script("dump", "before-upgrade")
	upgraded.script("upgrade")
	old.wantOrders("1") // as after a rollback
	upgraded.wantOrders("1")
	if old != upgraded {
		old.refuses("set spec.version", "init")
	}
}

func TestTheScriptRefusesWhatItCouldNotLoad(t *testing.T) {
	t.Parallel()
	p := newPod(t, installed(t)[0])
	p.script("check-version", "15")
	p.refuses("cannot load the data of 99", "check-version", "99")

	good := compressed("CREATE ROLE app;\n-- Dumped from database version 15.1\n")
	p.write("backups/good.sql.gz", good)
	p.write("backups/cut.sql.gz", good[:len(good)-4])
	p.write("backups/foreign.sql.gz", compressed("-- Dumped from database version 15.1\n"))
	p.write("backups/newer.sql.gz", compressed("CREATE ROLE app;\n-- Dumped from database version 99.1\n"))
	p.script("check-file", "good.sql.gz")
	p.refuses("there is no backup god.sql.gz; the newest are: ", "check-file", "god.sql.gz")
	p.refuses("is damaged", "check-file", "cut.sql.gz")
	p.refuses("lacks the role app", "check-file", "foreign.sql.gz")
	p.refuses("is from PostgreSQL 99", "check-file", "newer.sql.gz")
}

func TestTheListOfBackupsFitsAStepsOutput(t *testing.T) {
	t.Parallel()
	p := newPod(t, installed(t)[0])
	p.script("list")
	if listed := p.result().Backups; len(listed) != 0 {
		t.Errorf("an empty volume has %q", listed)
	}
	for n := range 200 {
		p.write("backups/"+strings.Repeat("a", 57)+strconv.Itoa(n)+".sql.gz", nil)
	}
	p.write(`backups/a "quoted" name.sql.gz`, nil)
	p.script("list")
	output, _ := os.ReadFile(p.path("result"))
	if len(p.result().Backups) != 30 || len(output) > 4096 {
		t.Errorf("the output is %s", output)
	}
}

func TestALoadThatIsStoppedLeavesNothing(t *testing.T) {
	t.Parallel()
	p := newPod(t, installed(t)[0])
	p.write("backups/slow.sql.gz", compressed("COPY (SELECT 1) TO '"+p.path("loading")+"';\nSELECT pg_sleep(3600);\n"))
	load := p.job("load", "slow.sql.gz")
	p.must(load.Start())
	ended := make(chan error, 1)
	go func() { ended <- load.Wait() }()
	clustertest.Eventually(t, "the load to begin", func() error {
		_, err := os.Stat(p.path("loading"))
		return err
	})
	p.must(load.Process.Signal(stopSignal))
	select {
	case err := <-ended:
		if err == nil {
			t.Error("the load succeeded")
		}
	case <-time.After(clustertest.Patience):
		t.Fatal("the load ignores its stop signal")
	}
	if left := p.glob("data/*"); !slices.Equal(left, []string{"data/lock"}) {
		t.Errorf("it left %q", left)
	}
	if sockets := p.glob("tmp.*/.s.PGSQL.*"); len(sockets) > 0 {
		t.Errorf("its server still listens at %q", sockets)
	}
}

func TestAServerStartsOnANewVolumeAndTakesANewSecret(t *testing.T) {
	t.Parallel()
	p := newPod(t, installed(t)[0])
	stop := p.serve()
	p.query("CREATE TABLE orders AS SELECT 1")
	stop()
	p.secret = "second"
	p.wantOrders("1")
}

func TestAFullBackupsVolumeRecoversAndBlocksNoUpgrade(t *testing.T) {
	t.Parallel()
	p := newPod(t, installed(t)[0])
	output, err := exec.CommandContext(t.Context(), "mount", "-t", "tmpfs", "-o", "size=256k,mode=777", "tmpfs", p.path("backups")).CombinedOutput()
	if err != nil {
		t.Skipf("a small volume needs the right to mount: %s", output)
	}
	t.Cleanup(func() { p.must(syscall.Unmount(p.path("backups"), 0)) })
	fill := func(name string) {
		t.Helper()
		err := os.WriteFile(p.path(name), make([]byte, 1<<20), 0o644)
		if !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("filling the volume: %v", err)
		}
	}
	stop := p.serve()
	p.query("CREATE TABLE orders AS SELECT 1")

	for _, kind := range []string{"routine", "before-upgrade", "last"} {
		p.write("backups/"+kind+"-20200101-000000.sql.gz", nil)
		p.write("backups/"+kind+"-20200102-000000.sql.gz", nil)
	}
	p.write("backups/last-good.sql.gz", nil)
	fill("backups/routine-20200101-000000.sql.gz")
	before := p.glob("backups/*")
	p.refuses("the backups volume is full", "backup", "127.0.0.1")
	if after := p.glob("backups/*"); !slices.Equal(after, before) {
		t.Errorf("with nothing expired, a failed backup turned %q into %q", before, after)
	}

	expired := time.Now().AddDate(0, 0, -15)
	for _, name := range before {
		p.must(os.Chtimes(p.path(name), expired, expired))
	}
	p.script("backup", "127.0.0.1")
	want := []string{"before-upgrade-20200102-000000.sql.gz", "last-20200102-000000.sql.gz", "last-good.sql.gz", p.result().File}
	if kept := slices.Sorted(slices.Values(p.result().Backups)); !slices.Equal(kept, want) {
		t.Errorf("the volume has %q, want %q", kept, want)
	}

	p.query("INSERT INTO orders VALUES (2)")
	stop()
	fill("backups/filler")
	p.script("dump", "before-upgrade")
	p.script("upgrade")
	p.wantOrders("2")
}

type result struct {
	File    string   `json:"file"`
	Backups []string `json:"backups"`
}

// result is the last Job's output.
func (p pod) result() (r result) {
	p.t.Helper()
	text, err := os.ReadFile(p.path("result"))
	p.must(err)
	p.must(json.Unmarshal(text, &r))
	return r
}

func compressed(text string) []byte {
	var buffer bytes.Buffer
	writer := gzip.NewWriter(&buffer)
	_, _ = writer.Write([]byte(text))
	_ = writer.Close()
	return buffer.Bytes()
}
