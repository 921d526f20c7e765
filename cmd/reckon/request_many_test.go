package main

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
	"github.com/reckon-dev/reckon/internal/output"
	"github.com/reckon-dev/reckon/projections/inspect"
)

// No worker runs here, so the test writes the statuses, and each request stays where it was written.
func TestManyAreAskedOnlyAsTheyWereListed(t *testing.T) {
	t.Parallel()
	c := clustertest.Isolated(t, devcluster.Options{NoStandIn: true})
	c.Apply(t, "", string(kube.Encode(workflow.WorkflowCRD())))
	c.Apply(t, "", strings.Replace(unservedKind, "{type: object}", "{type: object, x-kubernetes-preserve-unknown-fields: true}", 1))
	c.Apply(t, "", `{apiVersion: reckon.dev/v1alpha1, kind: Workflow, metadata: {name: lamp}, spec: {defines: {group: unserved.example, version: v1, kind: Lamp}}}`)
	waits := func(name, team string, run, generation int) {
		c.Apply(t, "default", fmt.Sprintf(`{apiVersion: unserved.example/v1, kind: Lamp, metadata: {name: %s, labels: {team: %s}}, status: {
			observedGeneration: %d, conditions: [{type: Ready, status: "False", reason: Approval}], activePlan: {name: upgrade, run: %d, step: confirm, reason: Approval},
			summary: {approvals: [{plan: upgrade, run: %[4]d, step: confirm, message: Go on}]}}}`,
			name, team, generation, run))
	}
	for _, name := range []string{"later", "moved", "replaced", "same"} {
		waits(name, "one", 2, 1)
	}
	cluster, err := kubeclient.New(c.Config())
	if err != nil {
		t.Fatal(err)
	}
	in, err := inspect.Open(t.Context(), inspect.Sources{Cluster: cluster, NoStore: errors.New("none")})
	if err != nil {
		t.Fatal(err)
	}
	var printed bytes.Buffer
	cmd := &cobra.Command{}
	cmd.SetOut(&printed)
	cmd.SetErr(&printed)
	r := &requester{
		instanceFlags: &instanceFlags{cmd: cmd, kube: &kubeFlags{namespace: "default"}}, selectors: &selectorFlags{selector: "team=one"},
		format: new(output.Format), timeout: &timeoutFlag{limit: time.Second}, request: events.Request{Action: events.ActionApprove},
	}
	if err := r.selectors.parse(); err != nil {
		t.Fatal(err)
	}
	errands, _, err := r.errandsBySelectors(t.Context(), in, "lamps")
	if err != nil || len(errands) != 4 {
		t.Fatalf("got %d errands, %v", len(errands), err)
	}

	waits("later", "one", 3, 2)
	waits("moved", "two", 2, 1)
	c.Kubectl(t, "delete", "lamp/replaced")
	waits("replaced", "one", 2, 1)
	for _, errand := range errands {
		instance, _, _, err := errand.ask(t.Context(), in.Apart(errand.kind))
		written := fmt.Sprint(c.Get(t, "unserved.example/v1", "Lamp", "default", instance.Name).GetAnnotations())
		switch outcome := (result{}).after(err); {
		case instance.Name == "same" && (err != nil || !strings.Contains(written, `"run":2,"step":"confirm"`)):
			t.Errorf("the one that is unchanged gave %v, and has %s", err, written)
		case instance.Name != "same" && (outcome.Result != resultChanged || outcome.code != exitFailed || written != "map[]"):
			t.Errorf("%s gave %+v, and has %s", instance.Name, outcome, written)
		}
	}

	// If no worker answers the first requests, no more are left lying about.
	const more = 3
	for i := range requestsAtOnce + more {
		waits(fmt.Sprint("many-", i), "many", 2, 1)
	}
	r.selectors.selector = "team=many"
	if err := r.selectors.parse(); err != nil {
		t.Fatal(err)
	}
	err = r.askMany(t.Context(), in, choice{kind: "lamps"})
	written := strings.Count(c.Kubectl(t, "get", "lamps", "-l", "team=many", "-o", "yaml"), events.RequestPrefix)
	if exitCode(err) != exitExpired || written != requestsAtOnce || !strings.Contains(printed.String(), fmt.Sprint(more, " not asked")) {
		t.Errorf("got %v and %d requests:\n%s", err, written, &printed)
	}
}
