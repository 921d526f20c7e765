package main

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
	"github.com/reckon-dev/reckon/internal/output"
	"github.com/reckon-dev/reckon/projections/inspect"
)

const unservedKind = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: lamps.unserved.example}
spec:
  group: unserved.example
  scope: Namespaced
  names: {kind: Lamp, plural: lamps}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`

func TestARequestReachesOnlyItsIncarnationAndMayGoUnanswered(t *testing.T) {
	t.Parallel()
	c := clustertest.Shared(t)
	namespace := c.Namespace(t)
	c.Apply(t, "", unservedKind)
	c.Kubectl(t, "wait", "--for=condition=Established", "--timeout=2m", "crd/lamps.unserved.example")
	const lamp = `{apiVersion: unserved.example/v1, kind: Lamp, metadata: {name: desk}}`
	cluster, err := kubeclient.New(c.Config())
	if err != nil {
		t.Fatal(err)
	}
	in, err := inspect.Open(t.Context(), inspect.Sources{Cluster: cluster, NoStore: errors.New("none")})
	if err != nil {
		t.Fatal(err)
	}
	find := func() inspect.Found {
		ref := events.Ref{Group: "unserved.example", Kind: "Lamp", Namespace: namespace, Name: "desk"}
		found := inspect.Found{Instance: events.Instance{Ref: ref, Version: "v1"}}
		object, err := cluster.Get(t.Context(), found.Name())
		if err != nil {
			t.Fatal(err)
		}
		found.Object, found.Instance.UID = object, object.UID
		return found
	}
	c.Apply(t, namespace, lamp)
	old := find()
	c.Kubectl(t, "delete", "-n", namespace, "lamp/desk")
	c.Apply(t, namespace, lamp)

	r := requester{
		instanceFlags: &instanceFlags{cmd: &cobra.Command{}}, format: new(output.Format),
		timeout: &timeoutFlag{limit: time.Second}, request: events.Request{Action: events.ActionSuspend},
	}
	if err := r.ask(t.Context(), in, old); err == nil || !strings.Contains(err.Error(), "was deleted or replaced") {
		t.Errorf("a request of the old incarnation gave %v", err)
	}
	if annotations := find().Object.Annotations; len(annotations) > 0 {
		t.Fatalf("the new incarnation has %v", annotations)
	}

	err = r.ask(t.Context(), in, find())
	if exitCode(err) != exitExpired || !strings.Contains(err.Error(), "a worker to answer") || len(find().Object.Annotations) != 1 {
		t.Fatalf("with no worker it gave %v, and left %v", err, find().Object.Annotations)
	}
	_, withdraw, _ := strings.Cut(err.Error(), "kubectl ")
	c.Kubectl(t, strings.Fields(withdraw)...)
	if annotations := find().Object.Annotations; len(annotations) > 0 {
		t.Errorf("after the advice was followed, it has %v", annotations)
	}
}
