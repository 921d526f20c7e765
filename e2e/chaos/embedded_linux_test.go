package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sys/unix"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/events/bus"
	"github.com/reckon-dev/reckon/events/bus/bustest"
)

const embeddedToken = "chaos"

// embedded is an installation of one process, which keeps its histories in a data directory.
type embedded struct {
	*installation
	users  *users
	random *rand.Rand
	// natsAddress is where the process that manages the cluster takes clients, and dataDir where it keeps its streams.
	natsAddress, dataDir string
	started              int
}

// TestEmbeddedChaos breaks the disk of a lone process, and starts others beside it. Records are
// lost on purpose, so it checks only the guarantees that do not rest on having them all.
func TestEmbeddedChaos(t *testing.T) {
	seed := cmp.Or(*seedFlag, rand.Uint64N(1e9))
	t.Logf("seed %d", seed)
	in := installEmbedded(t, seed)
	for range max(*burstsFlag, 1) {
		for _, fault := range []struct {
			name   string
			inject func()
		}{
			{"fill the disk", in.fillDisk},
			{"start a second installation, and a copy of this one", in.startRivals},
			{"flip bits and truncate a file", in.damageFile},
			{"pause it until another has taken over", in.replaceWhilePaused},
		} {
			t.Logf("%s %s", time.Now().Format(time.TimeOnly), fault.name)
			fault.inject()
			in.awaitWorkers()
			in.settle()
		}
	}
	shops, err := in.shops().List(t.Context(), metav1.ListOptions{})
	must(t, err)
	for _, shop := range shops.Items {
		must(t, in.users.delete(t.Context(), &shop))
	}
	in.awaitConvergence()

	found := in.gather()
	found.deleted = in.users.deleted
	for _, guarantee := range []string{"order", "jobs run once", "no wrong deletes", "teardown order", "secrets stay home"} {
		for _, violation := range found.violations(guarantee) {
			t.Errorf("%s: %s", guarantee, violation)
		}
	}
	t.Logf("checked %d writes by Reckon, after these changes by users: %s", len(in.writesByReckon()), tally(in.users.done))
}

func installEmbedded(t *testing.T, seed uint64) *embedded {
	in := &embedded{installation: &installation{t: t, dir: t.TempDir()}, natsAddress: bustest.FreeAddress(t), random: rand.New(rand.NewPCG(seed, 1))}
	in.Cluster = clustertest.Isolated(t, devcluster.Options{Dir: filepath.Join(in.dir, "cluster"), AuditPolicy: auditPolicy})
	in.manageFrom(filepath.Join(in.dir, "data"))
	var err error
	in.conn, err = bus.Connect(t.Context(), bus.Options{URL: in.natsAddress, Token: embeddedToken, Wait: true})
	must(t, err)
	t.Cleanup(in.conn.Close)
	in.js, err = jetstream.New(in.conn)
	must(t, err)
	t.Cleanup(in.postMortem)
	in.awaitWorkers()
	in.applyWorkflow()
	in.publishRelease()
	in.createShops(0, 4)
	in.awaitConvergence()
	in.users = newUsers(in.installation, seed)
	return in
}

func (in *embedded) serve(dataDir, natsAddress string) *worker {
	program, err := buildReckon()
	must(in.t, err)
	in.started++
	w := &worker{address: bustest.FreeAddress(in.t)}
	w.process = process{t: in.t, logPath: filepath.Join(in.dir, fmt.Sprint("serve-", in.started, ".log")), args: []string{
		program, "serve", "--kubeconfig", in.Kubeconfig(), "--data-dir", dataDir, "--nats-listen", natsAddress, "--token", embeddedToken, "--listen", w.address,
	}}
	w.start()
	in.t.Cleanup(w.checkRaces)
	in.t.Cleanup(w.kill)
	return w
}

func (in *embedded) manageFrom(dataDir string) {
	in.dataDir, in.workers = dataDir, []*worker{in.serve(dataDir, in.natsAddress)}
}

// whileUsersWork runs a fault.
func (in *embedded) whileUsersWork(fault func()) {
	var busy sync.WaitGroup
	churning, stop := context.WithCancel(in.t.Context())
	defer busy.Wait()
	defer stop()
	busy.Go(func() { in.users.churn(churning, *everyFlag) })
	fault()
}

// fillDisk limits the size of the process's files, which needs no mount and so no root.
func (in *embedded) fillDisk() {
	w := in.workers[0]
	var usual unix.Rlimit
	must(in.t, unix.Prlimit(w.running.PID(), unix.RLIMIT_FSIZE, nil, &usual))
	in.whileUsersWork(func() {
		must(in.t, unix.Prlimit(w.running.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 1, Max: usual.Max}, nil))
		in.awaitUnready(w, in.dataDir+" cannot be written")
		must(in.t, unix.Prlimit(w.running.PID(), unix.RLIMIT_FSIZE, &usual, nil))
	})
}

func (in *embedded) startRivals() {
	first, copied := in.workers[0], in.t.TempDir()
	resume := first.pause()
	must(in.t, os.CopyFS(copied, os.DirFS(in.dataDir)))
	resume()
	in.whileUsersWork(func() {
		for _, rival := range []*worker{in.serve(in.t.TempDir(), "none"), in.serve(copied, "none")} {
			in.awaitRefusal(rival, first)
		}
	})
}

// awaitRefusal waits for a process to exit with code 2, naming the one that manages the cluster.
func (in *embedded) awaitRefusal(refused, holder *worker) {
	select {
	case <-refused.running.Done():
	case <-time.After(clustertest.Patience):
		in.t.Fatalf("%s: it is still running:\n%s", refused.logPath, refused.log())
	}
	err := refused.running.Wait()
	refused.running = nil
	exit, exited := errors.AsType[*exec.ExitError](err)
	if !exited || exit.ExitCode() != 2 || !strings.Contains(refused.log(), fmt.Sprintf("process %d on ", holder.running.PID())) {
		in.t.Fatalf("%s: it ended with %v:\n%s", refused.logPath, err, refused.log())
	}
}

// damageFile is for an installation at rest: what leaves no trace in the cluster cannot be recovered.
func (in *embedded) damageFile() {
	in.awaitSilence()
	w := in.workers[0]
	restart := killed(&w.process)
	blocks, err := filepath.Glob(filepath.Join(in.dataDir, "jetstream/*/streams", historyStream, "msgs/*.blk"))
	must(in.t, err)
	path := blocks[len(blocks)-1]
	block, err := os.ReadFile(path)
	must(in.t, err)
	block = block[:len(block)-in.random.IntN(len(block)/10)]
	for range 8 {
		block[in.random.IntN(len(block))] ^= 1 << in.random.IntN(8)
	}
	must(in.t, os.WriteFile(path, block, 0o600))
	logged := len(w.log())
	restart()
	in.awaitWorkers()
	if log := w.log()[logged:]; !strings.Contains(log, "part of a stream is damaged") {
		in.t.Errorf("the log does not tell of the damage:\n%s", log)
	}
	in.changeAll("damaged")
}

func (in *embedded) replaceWhilePaused() {
	in.awaitSilence()
	old, empty := in.workers[0], in.t.TempDir()
	resume := old.pause()
	next := in.serve(empty, "none")
	in.workers = []*worker{next}
	in.awaitWorkers()
	resume()
	in.awaitRefusal(old, next)
	// The handler is at the old address.
	next.terminate()
	in.manageFrom(empty)
	in.changeAll("replaced")
}

// changeAll shows up an instance that only looks converged.
func (in *embedded) changeAll(value string) {
	shops, err := in.shops().List(in.t.Context(), metav1.ListOptions{})
	must(in.t, err)
	for _, shop := range shops.Items {
		must(in.t, in.setValue(in.t.Context(), shop.GetName(), value))
	}
}
