package deploy

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/rest"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/authoring/rbac"
	"github.com/reckon-dev/reckon/engine/rollout"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/projections/inspect"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

const (
	guardedPlans = `
  resources:
    - id: page
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${self.metadata.name}"}, data: {size: "${string(self.spec.replicas)}"}}
  plans:
    - name: update
      steps:
        - {name: ask, approve: {message: "Go to ${self.spec.replicas}?"}}
        - {name: roll, apply: [page]}`
	guardedKind = `
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: shop}
spec:
  defines: {group: $GROUP, version: v1, kind: Shop, spec: {replicas: integer}}` + guardedPlans + `
    - name: delete
      steps: [{name: confirm, approve: {}}]`
	guardedDeployments = `
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: attached}
spec:
  attachesTo: {apiVersion: apps/v1, kind: Deployment}` + guardedPlans
	guardedDeployment = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 1, selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: main, image: "app:1"}]}}}}`

	editor   = "editor"
	approver = "R&D <o'neil> \"ann\" \\ é\u2028x"
)

// office is an installation under the chart's admission policies, with one user who may edit and one who may approve.
type office struct {
	*servertest.Rig
	t *testing.T
}

func TestApprovingNeedsItsOwnRight(t *testing.T) {
	needHelm(t)
	o := office{servertest.Isolated(t, devcluster.Options{}), t}
	o.Start()
	o.Apply(guardedKind)
	o.Apply(guardedDeployments)
	o.bind(editor, rbacv1.ClusterRole{Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{o.Group, "apps"}, Resources: []string{"shops", "deployments", "replicasets"}, Verbs: []string{"get", "list", "watch", "patch"}},
	}})
	o.bindApprover(guardedKind)
	o.bindApprover(guardedDeployments)
	shop, web := o.Apply(`{apiVersion: $GROUP/v1, kind: Shop, metadata: {name: shop}, spec: {replicas: 1}}`), o.Apply(guardedDeployment)
	shop.AwaitReady()
	if answer := o.mustAsk(editor, "shop/shop", events.Request{Action: events.ActionResume}); !answer.Unverified {
		t.Errorf("with no policy the author passes for checked: %+v", answer)
	}

	o.Cluster.Apply(t, "", run(t, "helm", "template", "reckon", "charts/reckon", "--show-only", "templates/admission.yaml"))
	o.Eventually("the policies to hold", func() error {
		for _, name := range []string{"shop/shop", "deployment/web"} {
			const patch = `{"metadata": {"labels": {"request.reckon.dev/x": ""}, "annotations": {"request.reckon.dev/x": "{}"}}}`
			if _, err := o.TryKubectl("", "-n", o.NS, "patch", name, "--dry-run=server", "--type=merge", "-p", patch); err == nil {
				return fmt.Errorf("%s takes any request", name)
			}
		}
		return nil
	})
	o.approveAChange("shop/shop", shop)
	o.approveAChange("deployment/web", web)
	o.refuseOtherSpellings(shop)
	o.distrustWhatIsWrittenOnADeployment(web)
	o.approveAWave()
	o.abandonOnlyAsAnApprover(shop)
}

func (o office) bindApprover(text string) {
	documents, err := document.Parse("workflow.yaml", []byte(o.Expand(text)))
	if err != nil {
		o.t.Fatal(err)
	}
	revision, problems := workflow.Compile(documents[0], nil)
	if revision == nil {
		o.t.Fatal(problems)
	}
	o.bind(approver, rbac.Approver(revision, rbac.Plurals{}))
}

func (o office) bind(user string, role rbacv1.ClusterRole) {
	if role.Name == "" {
		role.APIVersion, role.Kind, role.Name = "rbac.authorization.k8s.io/v1", "ClusterRole", user
	}
	text, _ := json.Marshal(role)
	o.Cluster.Apply(o.t, "", string(text))
	o.Kubectl(o.t, "-n", o.NS, "create", "rolebinding", role.Name, "--clusterrole", role.Name, "--user", user)
}

// ask does what the request commands do.
func (o office) ask(user, name string, request events.Request) (engine.Answer, error) {
	ctx, config := o.t.Context(), rest.CopyConfig(o.Config())
	config.Impersonate.UserName = user
	cluster, err := kubeclient.New(config)
	if err != nil {
		return engine.Answer{}, err
	}
	in, err := inspect.Open(ctx, inspect.Sources{Cluster: cluster, Store: o.Store(), NeedCluster: true})
	if err != nil {
		return engine.Answer{}, err
	}
	query := inspect.Query{Namespace: o.NS}
	query.Kind, query.Name, _ = strings.Cut(name, "/")
	asked, err := o.put(in, query, request)
	if err != nil {
		return engine.Answer{}, err
	}
	err = asked.Await(ctx)
	return asked.Answer, err
}

func (o office) put(in *inspect.Installation, query inspect.Query, request events.Request) (*inspect.Asked, error) {
	if query.Kind == "workflow" {
		found, err := in.FindWorkflow(o.t.Context(), query)
		if err != nil {
			return nil, err
		}
		return in.AskWorkflow(o.t.Context(), found, request)
	}
	found, err := in.Find(o.t.Context(), query)
	if err != nil {
		return nil, err
	}
	return in.Ask(o.t.Context(), found, request)
}

func (o office) mustAsk(user, name string, request events.Request) engine.Answer {
	o.t.Helper()
	answer, err := o.ask(user, name, request)
	if err != nil || !answer.Accepted {
		o.t.Fatalf("%s of %s by %s: %+v, %v", request.Action, name, user, answer, err)
	}
	return answer
}

func (o office) awaitQuestion(instance servertest.Object, run int) {
	o.t.Helper()
	o.Eventually("a step to ask", func() error {
		active := instance.History().State.Active()
		return servertest.Equal("asking", active != nil && active.Number == run && active.Steps[0].Problem.Reason == events.ReasonApproval, true)
	})
}

func (o office) approveAChange(name string, instance servertest.Object) {
	t, page := o.t, o.ConfigMap(instance.Name)
	page.AwaitField("data.size", "1")
	o.Eventually("the deploy to end", func() error { return servertest.Equal("converged", instance.History().State.Converged, true) })
	instance.Patch(`{"spec": {"replicas": 2}}`)
	o.awaitQuestion(instance, 2)
	for _, action := range []events.Action{events.ActionApprove, events.ActionReject} {
		if _, err := o.ask(editor, name, events.Request{Action: action}); err == nil || !strings.Contains(err.Error(), `needs the verb "approve"`) {
			t.Errorf("%s of %s by its editor gave %v", action, name, err)
		}
	}
	if answer, err := o.ask(editor, name, events.Request{Action: events.ActionSkip}); err != nil || answer.Accepted || answer.Unverified {
		t.Errorf("a skip of %s by its editor gave %+v, %v", name, answer, err)
	}
	answer := o.mustAsk(approver, name, events.Request{Action: events.ActionApprove, Run: 2})
	if answer.By != approver || answer.Unverified || !strings.HasSuffix(answer.Message, `is approved: "Go to 2?"`) {
		t.Errorf("the approval of %s was answered %+v", name, answer)
	}
	page.AwaitField("data.size", "2")
	if labels := instance.Get().GetLabels(); len(labels) > 0 {
		t.Errorf("%s keeps the labels %v", name, labels)
	}
}

// writeByHand gives the worker's answer, or else the API server's refusal.
func (o office) writeByHand(instance servertest.Object, name, id, text string) (message string, accepted bool) {
	text = strings.ReplaceAll(text, "UID", string(instance.Get().GetUID()))
	if _, err := o.TryKubectl("", "--as", editor, "-n", o.NS, "annotate", name, events.RequestPrefix+id+"="+text); err != nil {
		return err.Error(), false
	}
	o.Eventually("an answer", func() error {
		for _, answer := range instance.History().State.Answers {
			if answer.ID == id {
				message, accepted = fmt.Sprintf("%s unverified=%t", answer.Message, answer.Unverified), answer.Accepted
				return nil
			}
		}
		return fmt.Errorf("request %s has none", id)
	})
	return message, accepted
}

func (o office) refuseOtherSpellings(shop servertest.Object) {
	shop.Patch(`{"spec": {"replicas": 3}}`)
	o.awaitQuestion(shop, 3)
	for i, c := range []struct{ start, want string }{
		{`{"note":"first","action":"approve"`, "needs the verb"},
		{`{"action":"\u0061pprove"`, "needs the verb"},
		{`{"action":"abandon","m\u0061yApprove":true`, "needs the verb"},
		{`{"action":"resume","action":"approve"`, "cannot be read"},
		{`{"action":"resume","ACTION":"approve"`, "it is not suspended"},
	} {
		if message, _ := o.writeByHand(shop, "shop/shop", fmt.Sprint("spelling-", i), c.start+`,"uid":"UID","by":"editor"}`); !strings.Contains(message, c.want) {
			o.t.Errorf("a request that starts with %s gave %q, want %q", c.start, message, c.want)
		}
	}
	o.awaitQuestion(shop, 3)
}

func (o office) distrustWhatIsWrittenOnADeployment(web servertest.Object) {
	web.Patch(`{"spec": {"replicas": 3}}`)
	o.awaitQuestion(web, 3)
	if message, accepted := o.writeByHand(web, "deployment/web", "unlabelled", `{"action":"approve","uid":"UID","by":"the boss"}`); accepted || !strings.Contains(message, "label") {
		o.t.Errorf("an approval that nothing checked gave %q", message)
	}
	if message, accepted := o.writeByHand(web, "deployment/web", "claimed", `{"action":"resume","uid":"UID","by":"the boss"}`); !accepted || !strings.Contains(message, "unverified=true") {
		o.t.Errorf("a request in another's name gave %q", message)
	}

	// Kubernetes copies requests to the ReplicaSet, and a rollback brings them back under the editor's name.
	web.Patch(`{"spec": {"template": {"metadata": {"annotations": {"changed": "yes"}}}}}`)
	o.Eventually("a rollback", func() error {
		_, err := o.TryKubectl("", "--as", editor, "-n", o.NS, "rollout", "undo", "deployment/web")
		return err
	})
	o.awaitQuestion(web, 3)
}

func (o office) abandonOnlyAsAnApprover(shop servertest.Object) {
	shop.Delete()
	o.awaitQuestion(shop, 4)
	if answer, err := o.ask(editor, "shop/shop", events.Request{Action: events.ActionAbandon}); err != nil || answer.Accepted || !strings.Contains(answer.Message, "pass over an approval") {
		o.t.Errorf("an abandon by the editor gave %+v, %v", answer, err)
	}
	o.mustAsk(approver, "shop/shop", events.Request{Action: events.ActionAbandon, Run: 4})
	shop.AwaitGone()
}

// approveAWave holds that the right to edit a Workflow is not the right to approve its rollout.
func (o office) approveAWave() {
	const stalls = `
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: stall}
spec:
  defines: {group: $GROUP, version: v1, kind: Stall}
  rollout: {waves: [{approve: {}}]}
  resources:
    - {id: sign, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: sign}, data: {edition: one}}}`
	guarded := o.Apply(stalls)
	o.Apply(`{apiVersion: $GROUP/v1, kind: Stall, metadata: {name: stall}}`).AwaitReady()
	o.Kubectl(o.t, "create", "clusterrole", "workflow-editor", "--verb=get,patch", "--resource=workflows.reckon.dev")
	o.Kubectl(o.t, "create", "clusterrolebinding", "workflow-editor", "--clusterrole=workflow-editor", "--user", editor)
	role, _ := json.Marshal(rbac.RolloutApprover(guarded.Name))
	o.Cluster.Apply(o.t, "", string(role))
	o.Kubectl(o.t, "create", "clusterrolebinding", "wave-approver", "--clusterrole=reckon:rollout-approver:"+guarded.Name, "--user", approver)
	o.Apply(strings.Replace(stalls, "edition: one", "edition: two", 1))
	guarded.AwaitRollout(rollout.ReasonApproval, "")

	request := fmt.Sprintf(`request.reckon.dev/wave={"action":"approve","uid":%q,"by":%q}`, guarded.Get().GetUID(), editor)
	if _, err := o.TryKubectl("", "--as", editor, "annotate", "workflows.reckon.dev", guarded.Name, request); err == nil || !strings.Contains(err.Error(), `needs the verb "approve" on workflows`) {
		o.t.Fatalf("an editor's approval gives %v", err)
	}
	o.mustAsk(approver, "workflow/"+guarded.Name, events.Request{Action: events.ActionApprove})
	guarded.AwaitStatus(func(status projections.Status) error {
		if len(status.Requests) != 1 || !status.Requests[0].Accepted || status.Requests[0].By != approver || status.Requests[0].Unverified {
			return fmt.Errorf("the answers are %+v", status.Requests)
		}
		return nil
	})
	guarded.AwaitRollout(rollout.ReasonRolledOut, "")
}
