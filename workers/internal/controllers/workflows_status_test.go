package controllers_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
)

func TestAWorkflowWhoseStatusIsRefusedGetsOneEvent(t *testing.T) {
	r := newWorkflowRig(t)
	r.put("a", thingWorkflow("v1", thingFields))
	r.settle("a", "Ready")
	r.put("a", thingWorkflow("v1", "size: nonsense"))
	r.proxy.Fail(clustertest.Match{Resource: "workflows", Subresource: "status"}, http.StatusForbidden)
	for range 3 {
		if _, err := r.Reconcile(t.Context(), r.observe("a")); err == nil {
			t.Fatal("a refused status gave no error")
		}
	}
	told := r.cluster.Kubectl(t, "get", "events", "-n", "default", "--field-selector", "reason=StatusFailed,involvedObject.name=a."+r.group, "-o", "jsonpath={.items[*].message}")
	if strings.Count(told, "the API server refuses it") != 1 {
		t.Errorf("the Events say %q", told)
	}
}

func TestAMistakeInALargeWorkflowIsReported(t *testing.T) {
	r := newWorkflowRig(t)
	large := func(fields string) string {
		return strings.Replace(thingWorkflow("v1", fields), "kind: ConfigMap,", "kind: ConfigMap, data: {text: "+strings.Repeat("x", 900_000)+"},", 1)
	}
	r.put("a", large(thingFields))
	good := r.settle("a", "Ready").Revision
	r.put("a", large("size: nonsense"))
	if kept := r.settle("a", "Invalid").Revision; kept != good {
		t.Errorf("the revision in force is %q, want %q", kept, good)
	}
}
