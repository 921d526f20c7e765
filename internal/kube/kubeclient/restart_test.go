package kubeclient_test

import (
	"errors"
	"testing"
	"time"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
)

func TestAServerThatIsStartingIsNotBelievedThatAKindIsMissing(t *testing.T) {
	t.Parallel()
	cluster := clustertest.Isolated(t, devcluster.Options{NoStandIn: true})
	cluster.Apply(t, "", `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: things.restart.reckon.dev}
spec:
  group: restart.reckon.dev
  names: {kind: Thing, plural: things}
  scope: Cluster
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`)
	cluster.Resource(t, "restart.reckon.dev/v1", "Thing", "")
	resolve := func(kind string) error {
		client, err := kubeclient.New(cluster.Config())
		if err == nil {
			_, err = client.Resolve(t.Context(), kube.Kind{Group: "restart.reckon.dev", Kind: kind})
		}
		return err
	}

	cluster.StopAPIServer()
	started := make(chan error, 1)
	go func() { started <- cluster.StartAPIServer(t.Context()) }()
	for len(started) == 0 {
		if err := resolve("Thing"); errors.Is(err, kube.ErrNoKind) {
			t.Errorf("while the server started: %v", err)
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	if err := <-started; err != nil {
		t.Fatal(err)
	}
	if err := resolve("Other"); !errors.Is(err, kube.ErrNoKind) {
		t.Errorf("once it is ready, a kind that is missing gives %v", err)
	}
}
