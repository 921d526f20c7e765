package e2e

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/reckon-dev/reckon/workers/server/servertest"
)

// changeLog is every change to some kinds in a namespace. One etcd numbers them all, so versions order them across kinds.
type changeLog struct {
	rig *servertest.Rig

	mu      sync.Mutex
	changes []watch.Event
}

// logChanges starts a log of the kinds that the objects are of.
func logChanges(t testing.TB, rig *servertest.Rig, samples ...servertest.Object) *changeLog {
	t.Helper()
	log := &changeLog{rig: rig}
	for _, sample := range samples {
		resource := rig.Resource(t, sample.APIVersion, sample.Kind, sample.Namespace)
		// Version 0 is served at once from the cache, however far behind that is.
		watcher, err := resource.Watch(context.Background(), metav1.ListOptions{ResourceVersion: "0"})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(watcher.Stop)
		go func() {
			for change := range watcher.ResultChan() {
				log.mu.Lock()
				log.changes = append(log.changes, change)
				log.mu.Unlock()
			}
		}()
	}
	return log
}

func (l *changeLog) each(do func(watch.EventType, *unstructured.Unstructured)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, change := range l.changes {
		if object, ok := change.Object.(*unstructured.Unstructured); ok {
			do(change.Type, object)
		}
	}
}

// awaitRemoval returns the version at which an object went.
func (l *changeLog) awaitRemoval(wanted servertest.Object) (version uint64) {
	l.rig.Eventually(wanted.Kind+"/"+wanted.Name+" to go", func() error {
		l.each(func(change watch.EventType, object *unstructured.Unstructured) {
			if change == watch.Deleted && object.GetKind() == wanted.Kind && object.GetName() == wanted.Name {
				version, _ = strconv.ParseUint(object.GetResourceVersion(), 10, 64)
			}
		})
		return servertest.Equal("gone", version > 0, true)
	})
	return version
}

// wantRemovalOrder waits for the objects to go, and fails unless they went one after the other.
func (l *changeLog) wantRemovalOrder(t *testing.T, objects ...servertest.Object) {
	t.Helper()
	for i, later := range objects[1:] {
		if earlier := objects[i]; l.awaitRemoval(earlier) > l.awaitRemoval(later) {
			t.Errorf("%s/%s went before %s/%s", later.Kind, later.Name, earlier.Kind, earlier.Name)
		}
	}
}

// wantPlansRun waits until an object's newest history is at rest after exactly these plans.
func wantPlansRun(rig *servertest.Rig, object servertest.Object, plans ...string) {
	rig.Eventually("the runs of "+object.Name, func() error {
		if history := object.History(); !slices.Equal(history.Plans(), plans) || history.State.Active() != nil {
			return fmt.Errorf("they are %q, want %q and none active", history.Plans(), plans)
		}
		return nil
	})
}
