package fleet

import (
	"net/http"
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
	"github.com/reckon-dev/reckon/workers/internal/controllers"
)

func TestATargetWhoseStatusIsRefusedGetsAnEvent(t *testing.T) {
	t.Parallel()
	cluster := clustertest.Shared(t)
	proxy, name := cluster.Proxy(t), cluster.Namespace(t)
	client, err := kubeclient.New(proxy.Config())
	if err == nil {
		err = controllers.InstallCRDs(t.Context(), client)
	}
	if err != nil {
		t.Fatal(err)
	}
	proxy.Fail(clustertest.Match{Resource: "targets", Subresource: "status"}, http.StatusForbidden)
	refused := &target{Metadata: kube.Metadata{Name: name, UID: name}}
	clustertest.Eventually(t, "a refusal", func() error {
		if _, err := refused.write(t.Context(), client, targetStatus{}); !kube.RefusesContent(err) {
			return err
		}
		return nil
	})
	told := cluster.Kubectl(t, "get", "events", "-n", "default", "--field-selector", "reason=StatusFailed,involvedObject.name="+name, "-o", "jsonpath={.items[*].message}")
	if !strings.Contains(told, "the API server refuses it") {
		t.Errorf("the Events say %q", told)
	}
}
