package chaos

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
)

var (
	forFlag    = flag.Duration("for", 0, "the least time to inject faults for; by default, until each kind has had a turn")
	faultsFlag = flag.Int("faults", 0, "the least number of faults")
	burstsFlag = flag.Int("bursts", 0, "in place of one long turmoil, this many short ones, each of which must heal before the next")
	seedFlag   = flag.Uint64("seed", 419960896, "chooses the faults and the users' changes; 0 is a random one")
	everyFlag  = flag.Duration("every", 400*time.Millisecond, "the time between two changes by users")
)

func TestChaos(t *testing.T) {
	seed := cmp.Or(*seedFlag, rand.Uint64N(1e9))
	t.Logf("seed %d", seed)
	// Histories get snapshots, but none lives to be trimmed: the checker needs every record.
	in := install(t, "--keep-runs", "40")
	in.startAgents()
	in.publishRelease()
	in.addStranger()
	users := newUsers(in, seed)

	lanes := []lane{
		in.workerFaults(rand.New(rand.NewPCG(seed, 1))),
		in.serverFaults(rand.New(rand.NewPCG(seed, 2))),
		in.agentFaults(rand.New(rand.NewPCG(seed, 3))),
	}
	faults, lasted := map[string]int{}, time.Duration(0)
	// A later fault's restarts and comparisons would repair, and so hide, what an earlier one left stuck.
	for range max(*burstsFlag, 1) {
		var busy sync.WaitGroup
		churning, stop := context.WithCancel(t.Context())
		busy.Go(func() { users.churn(churning, *everyFlag) })
		began := time.Now()
		if *burstsFlag > 0 {
			in.injectFaults(faults, oneOfEach(lanes))
		} else {
			in.injectFaults(faults, lanes)
		}
		ended := time.Now()
		lasted += ended.Sub(began)
		// Users go on for a while, since shares move once a worker is back.
		time.Sleep(time.Duration(lanes[0].random.Int64N(int64(4 * time.Second))))
		stop()
		busy.Wait()
		in.awaitWorkers()
		in.awaitAgents()
		in.settle()
		t.Logf("converged %s after the last fault", time.Since(ended).Round(time.Second))
	}
	in.checkQuiet()
	shops, err := in.shops().List(t.Context(), metav1.ListOptions{})
	must(t, err)
	for _, shop := range shops.Items {
		must(t, users.delete(t.Context(), &shop))
	}
	in.awaitConvergence()
	in.awaitSilence()

	found := in.gather()
	found.restores, found.deleted = in.restores, users.deleted
	for _, guarantee := range slices.Sorted(maps.Keys(guarantees)) {
		for _, violation := range found.violations(guarantee) {
			t.Errorf("%s: %s", guarantee, violation)
		}
	}
	for _, forgery := range forgeries {
		forged := found
		if forgery.forge(t, &forged); len(forged.violations(forgery.guarantee)) == 0 {
			t.Errorf("the checker does not notice when %s", forgery.name)
		}
	}
	t.Logf("%s of faults: %s", lasted.Round(time.Second), tally(faults))
	t.Logf("changes by users: %s", tally(users.done))
	t.Logf("checked %d writes by Reckon, and %d records in %d histories", len(in.writesByReckon()), len(found.records), in.replay())
}

func oneOfEach(lanes []lane) (chosen []lane) {
	for _, l := range lanes {
		chosen = append(chosen, lane{random: l.random, faults: []fault{pick(l.random, l.faults)}})
	}
	return chosen
}

// injectFaults gives each lane's faults their turns, in random order, and counts them.
func (in *installation) injectFaults(counts map[string]int, lanes []lane) {
	// The long form outlasts a takeover and an election. The short one has no time to.
	longest := 5 * time.Second
	if *forFlag > 0 {
		longest = 14 * time.Second
	}
	var mu sync.Mutex
	var running sync.WaitGroup
	total, unfinished, began := 0, len(lanes), time.Now()
	proceed := func(name string) bool {
		mu.Lock()
		defer mu.Unlock()
		if in.t.Failed() || unfinished == 0 && total >= *faultsFlag && time.Since(began) >= *forFlag {
			return false
		}
		counts[name]++
		total++
		in.t.Logf("%s %s", time.Now().Format(time.TimeOnly), name)
		return true
	}
	for _, lane := range lanes {
		between := func(least, most time.Duration) {
			time.Sleep(least + time.Duration(lane.random.Int64N(int64(most-least))))
		}
		running.Go(func() {
			for round := 0; ; round++ {
				for _, i := range lane.random.Perm(len(lane.faults)) {
					if between(longest/7, longest*2/3); !proceed(lane.faults[i].name) {
						return
					}
					mend := lane.faults[i].inject()
					between(longest/14, longest)
					mend()
				}
				if round == 0 {
					mu.Lock()
					unfinished--
					mu.Unlock()
				}
			}
		})
	}
	running.Wait()
}

// addStranger copies a child's labels to another object, as some controllers do.
func (in *installation) addStranger() {
	must(in.t, in.createShop(in.t.Context(), "shop-0", map[string]any{"value": "0"}))
	stranger := in.Await(in.t, "v1", "ConfigMap", elsewhere, "shop-0-c", nil)
	labels := stranger.GetLabels()
	labels["stranger"], stranger.Object["metadata"] = "true", map[string]any{"name": "stranger"}
	stranger.SetLabels(labels)
	_, err := in.Dynamic.Resource(configMapResource).Namespace(elsewhere).Create(in.t.Context(), stranger, metav1.CreateOptions{})
	must(in.t, err)
}

// settle waits for convergence. An instance that has stalled for a good reason gets the change that its user would make.
func (in *installation) settle() {
	clustertest.Eventually(in.t, "the instances to converge", func() error {
		shops, err := in.shops().List(in.t.Context(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, shop := range shops.Items {
			if lostItsJob(&shop) && text(&shop, "spec", "value") != "again" {
				in.t.Logf("%s lost its Job to a restore, and is changed", shop.GetName())
				must(in.t, in.setValue(in.t.Context(), shop.GetName(), "again"))
			}
			if len(in.restores) == 0 {
				continue
			}
			if err := errors.Join(in.deleteKeptSecret(&shop), in.approveNewSecret(&shop)); err != nil {
				return err
			}
		}
		return in.converged(in.t.Context())
	})
}

// deleteKeptSecret does as an instance's status says, if a restore has left its predecessor's generated Secret with nobody
// asking for it to be destroyed. Reckon keeps such data.
func (in *installation) deleteKeptSecret(shop *unstructured.Unstructured) error {
	if !strings.Contains(text(shop, "status", "activePlan", "message"), "Secret/"+shop.GetName()+": it was left by an earlier instance") {
		return nil
	}
	secrets := in.Dynamic.Resource(secretResource).Namespace(shop.GetNamespace())
	secret, err := secrets.Get(in.t.Context(), shop.GetName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && secret.GetLabels()["owner"] == string(shop.GetUID()) {
		return nil
	}
	if err != nil {
		return err
	}
	in.t.Logf("%s meets a Secret that was kept, which is deleted", shop.GetName())
	return secrets.Delete(in.t.Context(), shop.GetName(), *metav1.NewPreconditionDeleteOptions(string(secret.GetUID())))
}

// approveNewSecret agrees to a new password where a restore has taken away the Secret with the old one.
func (in *installation) approveNewSecret(shop *unstructured.Unstructured) error {
	asked := strings.Contains(text(shop, "status", "activePlan", "message"), "waiting for approval: Secret/"+shop.GetName()+" was deleted")
	if !asked || len(shop.GetAnnotations()) > 0 {
		return nil
	}
	in.t.Logf("%s lost its Secret to a restore, and may have a new one", shop.GetName())
	return in.request(in.t.Context(), shop, `"action": "approve"`)
}

// activity changes with each write by Reckon and each record.
func (in *installation) activity() string {
	return fmt.Sprintf("%d writes and %d records", len(in.writesByReckon()), in.streamState(historyStream).LastSeq)
}

// awaitSilence lets what follows a status, such as the release of a Job, finish.
func (in *installation) awaitSilence() (activity string) {
	clustertest.Eventually(in.t, "Reckon to fall silent", func() error {
		activity = in.activity()
		time.Sleep(3 * time.Second)
		if now := in.activity(); now != activity {
			return fmt.Errorf("%s became %s", activity, now)
		}
		return in.converged(in.t.Context())
	})
	return activity
}

func (in *installation) checkQuiet() {
	before := in.awaitSilence()
	all(slices.Concat(in.workers, in.agents), func(w *worker) func() { return terminated(&w.process) })()
	in.awaitWorkers()
	in.awaitAgents()
	if after := in.awaitSilence(); after != before {
		in.t.Errorf("at rest there were %s, and after a restart %s", before, after)
	}
}

func tally(counts map[string]int) string {
	total, lines := 0, ""
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		total, lines = total+counts[name], lines+fmt.Sprintf("\n%6d %s", counts[name], name)
	}
	return fmt.Sprint(total, lines)
}
