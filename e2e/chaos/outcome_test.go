package chaos

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
)

func (in *installation) writes() (writes []write) {
	log, err := os.Open(in.AuditLogPath())
	must(in.t, err)
	defer log.Close()
	lines := bufio.NewScanner(log)
	for lines.Buffer(nil, 8<<20); lines.Scan(); {
		if w, ok := readWrite(lines.Bytes()); ok {
			writes = append(writes, w)
		}
	}
	must(in.t, lines.Err())
	return writes
}

func (in *installation) writesByReckon() []write {
	return slices.DeleteFunc(in.writes(), func(w write) bool { return !w.byReckon })
}

func (in *installation) streamState(name string) (state jetstream.StreamState) {
	clustertest.Eventually(in.t, "a description of "+name, func() error {
		stream, err := in.js.Stream(in.t.Context(), name)
		if err == nil {
			state = stream.CachedInfo().State
		}
		return err
	})
	return state
}

// gather is for when nothing is changing.
func (in *installation) gather() evidence {
	e := evidence{writes: in.writes()}
	for _, name := range []string{historyStream, "RECKON_OBSERVATIONS"} {
		consumer, err := in.js.OrderedConsumer(in.t.Context(), name, jetstream.OrderedConsumerConfig{})
		must(in.t, err)
		messages, err := consumer.Messages()
		must(in.t, err)
		for left := uint64(1); left > 0; {
			message, err := messages.Next(jetstream.NextMaxWait(time.Minute))
			must(in.t, err)
			metadata, err := message.Metadata()
			must(in.t, err)
			left, e.published = metadata.NumPending, append(e.published, message.Data()...)
			if r := (record{subject: message.Subject()}); strings.HasPrefix(r.subject, "reckon.history.") {
				must(in.t, json.Unmarshal(message.Data(), &r))
				e.records = append(e.records, r)
			}
		}
		messages.Stop()
	}
	for _, w := range slices.Concat(in.workers, in.agents) {
		e.published = append(e.published, w.log()...)
	}
	return e
}

func (in *installation) histories() (*store.Store, map[events.HistoryID][]events.Record) {
	streams, err := store.Open(in.t.Context(), in.conn, store.Options{ReadOnly: true})
	must(in.t, err)
	histories := map[events.HistoryID][]events.Record{}
	_, err = streams.Scan(in.t.Context(), store.Filter{}, func(stored events.Stored) error {
		histories[stored.History] = append(histories[stored.History], stored.Record)
		return nil
	})
	must(in.t, err)
	return streams, histories
}

// replay decides every history again, and returns how many there are.
func (in *installation) replay() int {
	streams, histories := in.histories()
	loaded := map[string]*workflow.Revision{}
	revisions := func(hash string) *workflow.Revision {
		if loaded[hash] == nil {
			data, err := streams.Revision(in.t.Context(), hash)
			must(in.t, err)
			loaded[hash], err = workflow.Load(data)
			must(in.t, err)
		}
		return loaded[hash]
	}
	for id, records := range histories {
		if _, difference, err := engine.Replay(records, revisions); err != nil || difference != nil {
			in.t.Errorf("replaying %s: %v %+v", id.Incarnation, err, difference)
		}
	}
	return len(histories)
}

func text(object *unstructured.Unstructured, path ...string) string {
	value, _, _ := unstructured.NestedFieldNoCopy(object.Object, path...)
	return fmt.Sprint(value)
}

// lostItsJob is the one stated reason to stall: a restore took away a Job that had been started.
func lostItsJob(shop *unstructured.Unstructured) bool {
	return clustertest.Condition("Stalled", "True")(shop) == nil && strings.Contains(text(shop, "status", "conditions"), "was deleted before")
}

// converged says how the cluster and the registry differ from what the instances ask for.
func (in *installation) converged(ctx context.Context) error {
	shops, err := in.shops().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	var problems []error
	var uids []string
	wanted, incarnations := map[string]string{}, map[string]bool{}
	for _, shop := range shops.Items {
		name, uid, value := shop.GetName(), string(shop.GetUID()), text(&shop, "spec", "value")
		if shop.GetDeletionTimestamp() != nil || len(shop.GetAnnotations()) > 0 || clustertest.Condition("Ready", "True")(&shop) != nil ||
			text(&shop, "status", "observedGeneration") != fmt.Sprint(shop.GetGeneration()) ||
			text(&shop, "status", "activePlan") != "<nil>" || text(&shop, "status", "value") != value {
			problems = append(problems, fmt.Errorf("%s (%s) is not ready and at rest: %v", name, uid, shop.Object["status"]))
		}
		uids, incarnations[text(&shop, "status", "checkpoint", "incarnation")] = append(uids, uid), true
		for _, id := range append([]string{"a", "b", "c", "extra"}, in.targets...) {
			if id != "extra" || text(&shop, "spec", "extra") == "true" {
				wanted["ConfigMap/"+name+"-"+id] = uid + " " + value
			}
		}
		if wanted["Secret/"+name] = uid + " <nil>"; text(&shop, "spec", "served") == "true" {
			wanted["Deployment/"+name] = uid + " <nil>"
		}
	}
	for _, resource := range []schema.GroupVersionResource{configMapResource, secretResource, deploymentResource, jobResource} {
		children, err := in.Dynamic.Resource(resource).List(ctx, metav1.ListOptions{LabelSelector: "reckon.dev/instance,!stranger"})
		if err != nil {
			return err
		}
		for _, child := range children.Items {
			name, labels := child.GetKind()+"/"+child.GetName(), child.GetLabels()
			if resource == secretResource && !slices.Contains(uids, labels["owner"]) && in.mayBeRestored(&child) {
				continue // Reckon keeps data whose instance has gone.
			}
			got := labels["owner"] + " " + text(&child, "data", "value")
			if resource == jobResource && !incarnations[labels["reckon.dev/incarnation"]] || resource != jobResource && got != wanted[name] {
				problems = append(problems, fmt.Errorf("%s has owner and value %q, want %q; its labels are %v", name, got, wanted[name], labels))
			}
			delete(wanted, name)
		}
	}
	for name := range wanted {
		problems = append(problems, fmt.Errorf("%s is missing", name))
	}
	if slices.Sort(uids); !slices.Equal(in.registry.uids(), uids) {
		problems = append(problems, fmt.Errorf("the handler has registered %v, want %v", in.registry.uids(), uids))
	}
	return errors.Join(problems...)
}

// mayBeRestored is true of an object that is older than a restore of etcd.
func (in *installation) mayBeRestored(object *unstructured.Unstructured) bool {
	return slices.ContainsFunc(in.restores, func(r restore) bool { return object.GetCreationTimestamp().Time.Before(r.at) })
}

func (in *installation) awaitConvergence() {
	in.t.Helper()
	clustertest.Eventually(in.t, "the instances to converge", func() error { return in.converged(in.t.Context()) })
}
