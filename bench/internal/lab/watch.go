package lab

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/reckon-dev/reckon/internal/kube"
)

// outcome reports whether a change is the one that was waited for.
type outcome func(change watch.EventType, object *unstructured.Unstructured) bool

func gone(change watch.EventType, _ *unstructured.Unstructured) bool { return change == watch.Deleted }

// readyWith is Ready, with a text at a path.
func readyWith(want string, path ...string) outcome {
	return func(_ watch.EventType, object *unstructured.Unstructured) bool {
		return kube.TextAt(object.Object, path...) == want && isReady(object)
	}
}

// readyPast is Ready, after a run of another revision.
func readyPast(revision string) outcome {
	return func(_ watch.EventType, object *unstructured.Unstructured) bool {
		ran := kube.TextAt(object.Object, "status", "checkpoint", "revision")
		return ran != "" && ran != revision && isReady(object)
	}
}

func isReady(object *unstructured.Unstructured) bool {
	return kube.ValueAt(object.Object, "status", "observedGeneration") == object.GetGeneration() && kube.Holds(object.Object, "Ready")
}

// Expectation is an outcome that some instances have yet to reach.
type Expectation struct {
	driver  *Driver
	outcome outcome
	left    atomic.Int64
	done    chan struct{}
	at      time.Time
}

// expect must precede the write that leads to the outcome.
func (d *Driver) expect(names []string, outcome outcome) *Expectation {
	e := &Expectation{driver: d, outcome: outcome, done: make(chan struct{}), at: time.Now()}
	e.left.Store(int64(len(names)))
	if len(names) == 0 {
		close(e.done)
	}
	for _, name := range names {
		d.expected.Store(name, e)
	}
	return e
}

// Left is the number of instances that are still waited for.
func (e *Expectation) Left() int { return int(e.left.Load()) }

// Wait returns the time at which the last instance was seen to get there.
func (e *Expectation) Wait(ctx context.Context) (time.Time, error) {
	for {
		before := e.Left()
		select {
		case <-e.done:
			return e.at, nil
		case <-ctx.Done():
			return time.Time{}, context.Cause(ctx)
		case <-e.driver.watching.Done():
			return time.Time{}, context.Cause(e.driver.watching)
		case <-time.After(Patience):
			if e.Left() == before {
				return time.Time{}, fmt.Errorf("%d instances of %s have made no progress in %s", before, e.driver.kind.Name, Patience)
			}
		}
	}
}

func (d *Driver) watch(ctx context.Context) error {
	list, err := d.instances.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return err
	}
	// The watch lasts until Close, so that it can outlive the process that it was opened under.
	d.watching, d.stop = context.WithCancelCause(context.WithoutCancel(ctx))
	watcher, err := watchtools.NewRetryWatcherWithContext(d.watching, list.GetResourceVersion(), &cache.ListWatch{WatchFuncWithContext: d.instances.Watch})
	if err != nil {
		d.stop(err)
		return err
	}
	go func() {
		defer d.stop(fmt.Errorf("the watch of %s has ended", d.kind.Name))
		for change := range watcher.ResultChan() {
			if object, ok := change.Object.(*unstructured.Unstructured); ok && change.Type != watch.Error {
				d.notice(change.Type, object)
			} else {
				d.stop(fmt.Errorf("watching %s: %w", d.kind.Name, apierrors.FromObject(change.Object)))
			}
		}
	}()
	return nil
}

func (d *Driver) notice(change watch.EventType, object *unstructured.Unstructured) {
	entry, _ := d.expected.Load(object.GetName())
	if e, ok := entry.(*Expectation); ok && e.outcome(change, object) {
		d.expected.Delete(object.GetName())
		if e.left.Add(-1) == 0 {
			e.at = time.Now()
			close(e.done)
		}
	}
}
