package servertest

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/google/uuid"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/projections"
)

// Expand replaces $GROUP and $NS with the test's own.
func (r *Rig) Expand(text string) string {
	return strings.NewReplacer("$GROUP", r.Group, "$NS", r.NS).Replace(text)
}

// Apply applies expanded manifests in the test's namespace, waits for each Workflow
// among them to be ready, and returns the last object.
func (r *Rig) Apply(manifests string) (last Object) {
	r.t.Helper()
	for _, object := range clustertest.Objects(r.t, r.Expand(manifests)) {
		text, err := object.MarshalJSON()
		r.must(err)
		applied := r.Cluster.Apply(r.t, r.NS, string(text))
		last = Object{r, applied.GetAPIVersion(), applied.GetKind(), applied.GetNamespace(), applied.GetName()}
		if last.Kind == kubenames.WorkflowKind.Kind {
			r.workflows = append(r.workflows, last.Name)
			last.AwaitCondition("Ready", "")
		}
	}
	return last
}

// ApplyFile is [Rig.Apply] for a file.
func (r *Rig) ApplyFile(path string) Object {
	r.t.Helper()
	text, err := os.ReadFile(path)
	r.must(err)
	return r.Apply(string(text))
}

// Object names an object, whether or not it exists.
type Object struct {
	rig                               *Rig
	APIVersion, Kind, Namespace, Name string
}

// Object names an object in the test's namespace.
func (r *Rig) Object(apiVersion, kind, name string) Object {
	return Object{r, r.Expand(apiVersion), kind, r.NS, r.Expand(name)}
}

// ConfigMap names one in the test's namespace.
func (r *Rig) ConfigMap(name string) Object { return r.Object("v1", "ConfigMap", name) }

// In names the same object in another namespace.
func (o Object) In(namespace string) Object {
	o.Namespace = namespace
	return o
}

// Get returns the object, or nil if there is none.
func (o Object) Get() *unstructured.Unstructured {
	o.rig.t.Helper()
	return o.rig.Get(o.rig.t, o.APIVersion, o.Kind, o.Namespace, o.Name)
}

// Await waits until the object exists and passes a check, which may be nil.
func (o Object) Await(check func(*unstructured.Unstructured) error) *unstructured.Unstructured {
	o.rig.t.Helper()
	return o.rig.Await(o.rig.t, o.APIVersion, o.Kind, o.Namespace, o.Name, check)
}

// AwaitField waits until the value at a dotted path prints as want does.
func (o Object) AwaitField(path string, want any) *unstructured.Unstructured {
	o.rig.t.Helper()
	return o.Await(func(object *unstructured.Unstructured) error {
		got, _, _ := unstructured.NestedFieldNoCopy(object.Object, strings.Split(path, ".")...)
		return Equal(path, fmt.Sprint(got), fmt.Sprint(want))
	})
}

// AwaitStatus waits until the status is about the present generation and passes a check.
func (o Object) AwaitStatus(check func(projections.Status) error) (status projections.Status) {
	o.rig.t.Helper()
	o.Await(func(object *unstructured.Unstructured) error {
		text, err := json.Marshal(object.Object["status"])
		status = (projections.Status{})
		if err == nil {
			err = json.Unmarshal(text, &status)
		}
		if err == nil {
			err = Equal("observedGeneration", status.ObservedGeneration, object.GetGeneration())
		}
		if err == nil {
			err = check(status)
		}
		if err != nil {
			return fmt.Errorf("%w in %s", err, text)
		}
		return nil
	})
	return status
}

// AwaitCondition waits until a condition is true, with some text in its reason or message.
func (o Object) AwaitCondition(kind, text string) projections.Status {
	o.rig.t.Helper()
	return o.AwaitStatus(func(status projections.Status) error {
		for _, c := range status.Conditions {
			if c.Type == kind && c.Status == "True" && strings.Contains(c.Reason+" "+c.Message, text) {
				return nil
			}
		}
		return fmt.Errorf("no true %s condition with %q", kind, text)
	})
}

// AwaitReady waits until the instance is ready and at rest.
func (o Object) AwaitReady() projections.Status {
	o.rig.t.Helper()
	return o.AwaitStatus(func(status projections.Status) error {
		if len(status.Conditions) == 0 || status.Conditions[0].Status != "True" || status.ActivePlan != nil {
			return fmt.Errorf("%s is not ready and at rest", o.Name)
		}
		return nil
	})
}

// AwaitGone waits until there is no such object.
func (o Object) AwaitGone() {
	o.rig.t.Helper()
	o.rig.AwaitGone(o.rig.t, o.APIVersion, o.Kind, o.Namespace, o.Name)
}

// Delete asks for the object's deletion, and does not wait.
func (o Object) Delete() {
	o.rig.t.Helper()
	o.rig.Delete(o.rig.t, o.APIVersion, o.Kind, o.Namespace, o.Name)
}

// Patch sends an expanded JSON merge patch, to a subresource if one is named.
func (o Object) Patch(patch string, subresource ...string) {
	o.rig.t.Helper()
	_, err := o.rig.Resource(o.rig.t, o.APIVersion, o.Kind, o.Namespace).Patch(context.Background(), o.Name,
		types.MergePatchType, []byte(o.rig.Expand(patch)), metav1.PatchOptions{FieldManager: "someone"}, subresource...)
	o.rig.must(err)
}

// submit annotates the object with a request, and returns its id.
func (o Object) submit(request events.Request) string {
	o.rig.t.Helper()
	id := uuid.NewString()
	request.At = time.Now()
	if request.UID == "" {
		request.UID = string(o.Await(nil).GetUID())
	}
	text, err := json.Marshal(request)
	o.rig.must(err)
	patch, err := json.Marshal(map[string]metav1.ObjectMeta{"metadata": {Annotations: map[string]string{events.RequestPrefix + id: string(text)}}})
	o.rig.must(err)
	o.Patch(string(patch))
	return id
}

// Request makes a request of the instance, and returns its answer once the history has one.
func (o Object) Request(request events.Request) (answer events.RequestAnswered) {
	o.rig.t.Helper()
	id := o.submit(request)
	o.rig.Eventually("an answer to "+string(request.Action), func() error {
		for _, history := range o.Histories() {
			for _, answer = range Events[events.RequestAnswered](history) {
				if answer.ID == id {
					return nil
				}
			}
		}
		return fmt.Errorf("request %s has none", id)
	})
	return answer
}
