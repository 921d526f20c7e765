//go:build unix

package e2e

import (
	"fmt"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

// holdClients is how many users come or go at once, so that the load is the same whatever their total.
const holdClients = 5

// BenchmarkHold measures what each user of one Template costs as it comes, and as it leaves once the Template is deleted.
func BenchmarkHold(b *testing.B) {
	rig := servertest.Isolated(b, devcluster.Options{})
	rig.Start()
	rig.Apply(`{apiVersion: reckon.dev/v1alpha1, kind: Workflow, metadata: {name: template}, spec: {defines: {group: $GROUP, version: v1, kind: Template}}}
---
` + holderOf("Holder", "$GROUP/v1", "Template"))
	bench := holdBench{rig: rig, holders: rig.Resource(b, rig.Group+"/v1", "Holder", rig.NS)}
	bench.follow(b, bench.holders)
	bench.follow(b, rig.Resource(b, rig.Group+"/v1", "Template", rig.NS))
	bench.life(b, 10, map[string]float64{}) // a new kind's first writes are slow
	for _, users := range []int{10, 2000} {
		b.Run(fmt.Sprint("users=", users), func(b *testing.B) {
			totals, lives := map[string]float64{}, 0.0
			for b.Loop() {
				// A small template is measured many times, so that both cases have hundreds of users.
				for range max(1, 200/users) {
					bench.life(b, users, totals)
					lives++
				}
			}
			for unit, total := range totals {
				if !strings.HasPrefix(unit, "worst") {
					total /= lives
				}
				b.ReportMetric(total, unit)
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

type holdBench struct {
	rig     *servertest.Rig
	holders dynamic.ResourceInterface
	lives   int
	// moments has a channel for "ready NAME" and "gone NAME", which gives the time at which a watch showed it.
	moments sync.Map
}

func (h *holdBench) moment(key string) chan time.Time {
	channel, _ := h.moments.LoadOrStore(key, make(chan time.Time, 1))
	return channel.(chan time.Time)
}

func (h *holdBench) follow(b *testing.B, resource dynamic.ResourceInterface) {
	watcher, err := resource.Watch(b.Context(), metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		b.Fatal(err)
	}
	go func() {
		for change := range watcher.ResultChan() {
			object, ok := change.Object.(*unstructured.Unstructured)
			what := "gone "
			if ok && change.Type != watch.Deleted {
				what, ok = "ready ", clustertest.Condition("Ready", "True")(object) == nil
			}
			if ok {
				select {
				case h.moment(what + object.GetName()) <- time.Now():
				default:
				}
			}
		}
	}()
}

func (h *holdBench) await(key string) (time.Time, error) {
	select {
	case at := <-h.moment(key):
		return at, nil
	case <-time.After(clustertest.Patience):
		return time.Time{}, fmt.Errorf("no watch showed %q", key)
	}
}

func (h *holdBench) life(b *testing.B, users int, totals map[string]float64) {
	h.lives++
	template := h.rig.Apply(fmt.Sprintf(`{apiVersion: $GROUP/v1, kind: Template, metadata: {name: template-%d}}`, h.lives))
	template.AwaitReady()
	phase := func(label, outcome string, act func(name string) error) (last time.Time) {
		var group errgroup.Group
		var mu sync.Mutex
		group.SetLimit(holdClients)
		h.rig.Proxy.Reset()
		began, cpu := time.Now(), processTime(b)
		for i := range users {
			group.Go(func() error {
				name := fmt.Sprintf("user-%d-%d", h.lives, i)
				if err := act(name); err != nil {
					return err
				}
				at, err := h.await(outcome + name)
				mu.Lock()
				defer mu.Unlock()
				if at.After(last) {
					last = at
				}
				return err
			})
		}
		if err := group.Wait(); err != nil {
			b.Fatal(err)
		}
		for unit, total := range map[string]float64{
			"ms":     milliseconds(last.Sub(began)),
			"cpu-ms": milliseconds(processTime(b) - cpu),
			"writes": float64(h.rig.Proxy.Count(clustertest.Match{Verb: clustertest.Write})),
			"reads":  float64(h.rig.Proxy.Count(clustertest.Match{Verb: "get list"})),
		} {
			totals[label+"-"+unit+"/user"] += total / float64(users)
		}
		return last
	}
	phase("come", "ready ", func(name string) error {
		_, err := h.holders.Create(b.Context(), &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": template.APIVersion, "kind": "Holder", "metadata": map[string]any{"name": name}, "spec": map[string]any{"of": template.Name},
		}}, metav1.CreateOptions{})
		return err
	})
	template.Delete()
	template.AwaitCondition("Reconciling", "held by ")
	last := phase("leave", "gone ", func(name string) error { return h.holders.Delete(b.Context(), name, metav1.DeleteOptions{}) })
	gone, err := h.await("gone " + template.Name)
	if err != nil {
		b.Fatal(err)
	}
	totals["release-ms"] += milliseconds(gone.Sub(last))
	totals["worst-release-ms"] = max(totals["worst-release-ms"], milliseconds(gone.Sub(last)))
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// processTime covers Reckon, NATS, the proxy and the clients, but not the control plane.
func processTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
