package chaos

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
)

// TestThreeWorkers meets one fault at a time, in one installation.
func TestThreeWorkers(t *testing.T) {
	shared := install(t)
	for _, scenario := range []struct {
		name string
		run  func(*installation)
	}{
		{"deploy once when an instance comes before or with what it uses", (*installation).deployOnce},
		{"change nothing while JetStream is full", func(in *installation) { in.holdStill("JetStream is full", in.fillQuota) }},
		{"change nothing while JetStream is unreachable", func(in *installation) {
			in.holdStill("JetStream", func() func() { return all(in.nodes, func(n *node) func() { return killed(&n.process) }) })
		}},
		{"take over from one that alone cannot reach the API server", (*installation).loseCluster},
		{"take over from one that is stopped, paused or killed", func(in *installation) {
			for _, loss := range losses {
				in.t.Logf("%s: %s", loss.name, in.takeOver(loss.lose).Round(10*time.Millisecond))
			}
		}},
		{"converge on a restored etcd whose versions have overtaken the cursors", (*installation).overtakenRestore},
	} {
		passed := t.Run(scenario.name, func(t *testing.T) {
			in := *shared
			in.t = t
			scenario.run(&in)
			in.awaitWorkers()
			in.awaitConvergence()
		})
		if !passed {
			return
		}
	}
	shared.replay()
}

func (in *installation) createShops(from, to int) {
	for i := from; i < to; i++ {
		must(in.t, in.createShop(in.t.Context(), fmt.Sprint("shop-", i), map[string]any{"value": "first"}))
	}
}

func (in *installation) deployOnce() {
	in.createShops(0, 4)
	in.Await(in.t, "chaos.reckon.dev/v1", "Shop", home, "shop-0", func(shop *unstructured.Unstructured) error {
		if conditions := text(shop, "status", "conditions"); !strings.Contains(conditions, "ConfigMap/release") {
			return fmt.Errorf("its conditions do not say what it waits for: %s", conditions)
		}
		return nil
	})
	in.createShops(4, 8)
	in.publishRelease()
	in.createShops(8, shopNames)
	in.awaitConvergence()
	in.awaitSilence()

	runs := map[string]int{}
	for _, r := range in.gather().records {
		for _, decision := range r.Decisions {
			if decision.Type == "RunStarted" {
				runs[r.subject]++
			}
		}
	}
	for subject, count := range runs {
		if count != 1 {
			in.t.Errorf("%s has %d runs, want 1", subject, count)
		}
	}
	if jobs := in.StandIn().JobRuns(home); len(jobs) != shopNames || len(runs) != shopNames {
		in.t.Errorf("%d instances had a run and %d Jobs ran, want %d of each: %v", len(runs), len(jobs), shopNames, jobs)
	}
}

func (in *installation) awaitUnready(w *worker, why string) {
	clustertest.Eventually(in.t, "/readyz to fail", func() error {
		if body, err := w.get("/readyz"); err == nil || !strings.Contains(body, why) {
			return fmt.Errorf("it says %q, want %q", body, why)
		}
		return nil
	})
	if _, err := w.get("/healthz"); err != nil {
		in.t.Errorf("/healthz asks for a restart, which would not help: %v", err)
	}
}

// holdStill makes every kind of change while nothing can be recorded.
func (in *installation) holdStill(why string, inject func() (mend func())) {
	in.awaitSilence()
	before, ctx := len(in.writesByReckon()), in.t.Context()
	mend := inject()
	must(in.t, in.setValue(ctx, "shop-0", why))
	must(in.t, in.Dynamic.Resource(configMapResource).Namespace(elsewhere).Delete(ctx, "shop-1-c", metav1.DeleteOptions{}))
	must(in.t, in.shops().Delete(ctx, "shop-2", metav1.DeleteOptions{}))
	must(in.t, in.createShop(ctx, "newcomer", map[string]any{"value": why}))
	for _, w := range in.workers {
		in.awaitUnready(w, why)
	}
	clustertest.Consistently(in.t, "making no change", 3*time.Second, func() error {
		if writes := in.writesByReckon(); len(writes) > before {
			return fmt.Errorf("there was a %s", writes[before])
		}
		return nil
	})
	mend()
	in.awaitConvergence()
	in.Delete(in.t, "chaos.reckon.dev/v1", "Shop", home, "newcomer")
	in.createShops(2, 3)
}

func (in *installation) loseCluster() {
	in.awaitMembers(3, in.workers)
	healOthers := all(in.workers[1:], func(w *worker) func() { return w.toCluster.partition() })
	lost := in.workers[0]
	defer lost.toCluster.partition()()
	began := time.Now()
	for _, w := range in.workers {
		in.awaitUnready(w, "the cluster at https://"+w.toCluster.address)
	}
	clustertest.Consistently(in.t, "keeping their shares while none reaches it", standAsideAfter-time.Since(began), func() error {
		if logs := in.workers[0].log() + in.workers[1].log() + in.workers[2].log(); strings.Contains(logs, "leaving its share") {
			return errors.New("a worker has left")
		}
		return nil
	})
	healOthers()
	in.awaitMembers(2, in.workers[1:])
	for i := range shopNames {
		must(in.t, in.setValue(in.t.Context(), fmt.Sprint("shop-", i), "without one worker"))
	}
	in.awaitConvergence()
	in.awaitUnready(lost, "the cluster at https://"+lost.toCluster.address)
}

func (in *installation) awaitMembers(count int, workers []*worker) {
	for _, w := range workers {
		clustertest.Eventually(in.t, fmt.Sprint(count, " members"), func() error {
			metrics, err := w.get("/metrics")
			if err == nil && !strings.Contains(metrics, fmt.Sprintf("\nreckon_members %d\n", count)) {
				err = fmt.Errorf("%s knows of another number", w.logPath)
			}
			return err
		})
	}
}

type loss struct {
	name string
	lose func(*process) (mend func())
}

var losses = []loss{{"SIGTERM", terminated}, {"SIGSTOP", (*process).pause}, {"SIGKILL", killed}}

// takeOver loses a worker, changes every instance at that moment, and times the last one's first effect.
func (in *installation) takeOver(lose func(*process) func()) time.Duration {
	in.awaitMembers(3, in.workers)
	in.awaitSilence()
	// The busiest is sure to have instances.
	lost := slices.MaxFunc(in.workers, func(a, b *worker) int { return cmp.Compare(a.instances(), b.instances()) })
	began := time.Now()
	defer lose(&lost.process)()
	value := began.Format(time.RFC3339Nano)
	var changes errgroup.Group
	for i := range shopNames {
		changes.Go(func() error { return in.setValue(in.t.Context(), fmt.Sprint("shop-", i), value) })
	}
	must(in.t, changes.Wait())
	// The audit log has the times, and asking sooner would take the processor from what is being timed.
	time.Sleep(time.Second)
	in.awaitConvergence()
	var last time.Time
	seen := map[string]bool{}
	for _, w := range in.writesByReckon() {
		if isApply(w) && w.at.After(began) && !seen[w.name] {
			seen[w.name], last = true, w.at
		}
	}
	return last.Sub(began)
}

func (w *worker) instances() (count int) {
	metrics, _ := w.get("/metrics")
	_, rest, _ := strings.Cut(metrics, `reckon_instances{state="Ready",workflow="shop"} `)
	_, _ = fmt.Sscan(rest, &count) // It is 0 for a worker that has none.
	return count
}

// BenchmarkTakeover reports the mean and the longest time from losing a worker until every instance is served again.
// The first case loses none, and shows how much of that time is the work itself.
func BenchmarkTakeover(b *testing.B) {
	shared := install(b)
	shared.publishRelease()
	shared.createShops(0, shopNames)
	shared.awaitConvergence()
	for _, loss := range append([]loss{{"nothing", func(*process) func() { return func() {} }}}, losses...) {
		b.Run(loss.name, func(b *testing.B) {
			in := *shared
			in.t = b
			var total, longest time.Duration
			for b.Loop() {
				took := in.takeOver(loss.lose)
				total, longest = total+took, max(longest, took)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(total.Seconds()/float64(b.N), "s/takeover")
			b.ReportMetric(longest.Seconds(), "s-longest")
		})
	}
}

func (in *installation) overtakenRestore() {
	ctx := in.t.Context()
	in.awaitSilence()
	specs := func() (all []string, version int) {
		shops, err := in.shops().List(ctx, metav1.ListOptions{})
		must(in.t, err)
		for _, shop := range shops.Items {
			all = append(all, fmt.Sprint(shop.GetName(), shop.GetUID(), shop.Object["spec"]))
		}
		_, err = fmt.Sscan(shops.GetResourceVersion(), &version)
		must(in.t, err)
		return all, version
	}
	backedUp, _ := specs()
	restore := in.backUpEtcd()
	must(in.t, in.setValue(ctx, "shop-0", "after the backup"))
	in.Delete(in.t, "chaos.reckon.dev/v1", "Shop", home, "shop-1")
	must(in.t, in.createShop(ctx, "after-the-backup", map[string]any{"value": "lost"}))
	in.awaitConvergence()
	restart := all(in.workers, func(w *worker) func() { return terminated(&w.process) })
	_, reached := specs()

	restore()
	for version := 0; version < reached+10; _, version = specs() {
		in.Apply(in.t, home, fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: noise}, data: {at: "%d"}}`, time.Now().UnixNano()))
	}
	restart()
	in.awaitWorkers()
	in.awaitConvergence()
	if restored, _ := specs(); !slices.Equal(restored, backedUp) {
		in.t.Errorf("the instances are %q, want %q", restored, backedUp)
	}
	// Those that the restore changed or brought back are looked after again.
	for _, name := range []string{"shop-0", "shop-1"} {
		must(in.t, in.setValue(ctx, name, "after the restore"))
	}
	// The restored cluster looks converged before any watch has been compared with it.
	clustertest.Eventually(in.t, "a new epoch", func() error {
		if logs := in.workers[0].log() + in.workers[1].log() + in.workers[2].log(); !strings.Contains(logs, "in a new epoch") {
			return errors.New("no worker has begun one")
		}
		return nil
	})
}
