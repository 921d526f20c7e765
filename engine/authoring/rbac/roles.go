package rbac

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/gobuffalo/flect"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/kube"
)

// aggregationLabel adds a ClusterRole's rules to Reckon's own.
const aggregationLabel = "reckon.dev/aggregate-to-reckon"

const (
	watching = "get list watch"
	managing = "get create patch delete"
)

// Plurals gives the resource names of kinds. One that it lacks is guessed.
type Plurals map[schema.GroupKind]string

// Learn notes the plural that a CRD declares.
func (p Plurals) Learn(crd map[string]any) {
	kind := schema.GroupKind{Group: kube.TextAt(crd, "spec", "group"), Kind: kube.TextAt(crd, "spec", "names", "kind")}
	p[kind] = kube.TextAt(crd, "spec", "names", "plural")
}

// Of guesses as kubebuilder does, which names most CRDs.
func (p Plurals) Of(kind kube.Kind) string {
	return cmp.Or(p[schema.GroupKind{Group: kind.Group, Kind: kind.Kind}], flect.Pluralize(strings.ToLower(kind.Kind)))
}

// ruleKey has either a url or the rest.
type ruleKey struct{ group, resource, name, url string }

type grants struct {
	plurals Plurals
	verbs   map[ruleKey][]string
}

func (g grants) allow(kind kube.Kind, subresource, verbs string) {
	at := ruleKey{group: kind.Group, resource: g.plurals.Of(kind) + subresource}
	g.verbs[at] = append(g.verbs[at], strings.Fields(verbs)...)
}

var (
	event        = kube.Kind{Version: "v1", Kind: "Event"}
	secret       = kube.Kind{Version: "v1", Kind: "Secret"}
	pod          = kube.Kind{Version: "v1", Kind: "Pod"}
	service      = kube.Kind{Version: "v1", Kind: "Service"}
	namespace    = kube.Kind{Version: "v1", Kind: "Namespace"}
	claim        = kube.Kind{Version: "v1", Kind: "PersistentVolumeClaim"}
	deployment   = kube.Kind{Group: "apps", Version: "v1", Kind: "Deployment"}
	replicaSet   = kube.Kind{Group: "apps", Version: "v1", Kind: "ReplicaSet"}
	configMap    = kube.Kind{Version: "v1", Kind: "ConfigMap"}
	storageClass = kube.Kind{Group: "storage.k8s.io", Version: "v1", Kind: "StorageClass"}
)

// Roles returns the ClusterRole that Reckon needs for a workflow, which joins its
// own by aggregation. If the workflow impersonates a service account, a second follows for that account.
func Roles(revision *workflow.Revision, plurals Plurals, charts Charts) []rbacv1.ClusterRole {
	own := grants{plurals, map[ruleKey][]string{}}
	actor := own
	if revision.User != "" {
		actor = grants{plurals, map[ruleKey][]string{}}
		own.verbs[ruleKey{resource: "serviceaccounts", name: revision.User[strings.LastIndex(revision.User, ":")+1:]}] = []string{"impersonate"}
	}
	own.allow(revision.Kind, "", watching+" patch")
	if !revision.Attached {
		own.allow(revision.Kind, "/status", "patch")
	}
	needs := revision.Needs() // remote children are the agents' to make
	needs.Children = slices.Concat(needs.Children, charts.Made)
	actor.allowCharts(charts)
	if charts.ReadsSecrets && needs.LocalSecrets {
		own.allow(secret, "", watching)
	}
	if len(needs.Children) > 0 {
		actor.allow(revision.Kind, "/finalizers", "update") // some clusters ask this of whoever sets blockOwnerDeletion
	}
	for _, kind := range needs.Children {
		own.allow(kind, "", watching)
		actor.allow(kind, "", managing)
		actor.allowPodsOf(kind)
		if kind == claim {
			actor.allow(storageClass, "", "get")
			own.allow(storageClass, "", "get")
		}
	}
	actor.allowStepsOnPods(revision)
	if revision.Attached && needs.Checkpoint {
		own.allow(configMap, "", managing)
	}
	if revision.OtherNamespaces || slices.ContainsFunc(revision.Resources, mayLackOwner) {
		own.allow(configMap, "", "get create delete") // for the dependent, by which orphaning shows
	}
	for _, kind := range needs.Used {
		own.allow(kind, "", watching)
		actor.allow(kind, "", "get list")
	}
	for _, kind := range needs.Held {
		own.allow(kind, "", "patch")
		actor.allow(kind, "", "patch")
	}
	steps, notices := revision.RequestNeeds()
	actor.allowRequests(steps, own)
	own.allowRequests(notices, own)
	if steps.Services || steps.Secrets {
		own.allow(namespace, "", "get") // a teardown does not wait for what a namespace's deletion has taken away
	}
	roles := []rbacv1.ClusterRole{own.role("reckon:workflow:" + revision.Name)}
	roles[0].Labels = map[string]string{aggregationLabel: "true"}
	if revision.User != "" {
		roles = append(roles, actor.role("reckon:account:"+revision.Name))
	}
	return roles
}

// mayLackOwner counts custom kinds, since an instance of another workflow may hold data.
func mayLackOwner(resource *workflow.Resource) bool {
	isCustom := func(kind kube.Kind) bool {
		return strings.Contains(kind.Group, ".") && !strings.HasSuffix(kind.Group, ".k8s.io")
	}
	return resource.Targets != nil || engine.MayHoldData(resource) || slices.ContainsFunc(resource.Kinds, isCustom)
}

// Approver returns the ClusterRole to bind to those who may answer a workflow's approvals.
func Approver(revision *workflow.Revision, plurals Plurals) rbacv1.ClusterRole {
	approver := grants{plurals, map[ruleKey][]string{}}
	approver.allow(revision.Kind, "", watching+" patch approve") // a request is an annotation
	return approver.unaggregated("reckon:approver:" + revision.Name)
}

// RolloutApprover returns the ClusterRole to bind to those who may approve the waves of a workflow's
// rollouts. It is apart from [Approver] because a request is an annotation, so it lets them edit the Workflow.
func RolloutApprover(name string) rbacv1.ClusterRole {
	approver := grants{verbs: map[ruleKey][]string{{group: kubenames.WorkflowKind.Group, resource: "workflows", name: name}: strings.Fields(watching + " patch approve")}}
	return approver.unaggregated("reckon:rollout-approver:" + name)
}

func (g grants) unaggregated(name string) rbacv1.ClusterRole {
	role := g.role(name)
	// With this value the role is not aggregated. The label only lets all of Reckon's roles be deleted together.
	role.Labels = map[string]string{aggregationLabel: "false"}
	return role
}

func (g grants) role(name string) rbacv1.ClusterRole {
	role := rbacv1.ClusterRole{
		TypeMeta:   metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRole"},
		ObjectMeta: metav1.ObjectMeta{Name: name},
	}
	for _, at := range slices.SortedFunc(maps.Keys(g.verbs), func(a, b ruleKey) int {
		return cmp.Or(strings.Compare(a.url, b.url), strings.Compare(a.group, b.group), strings.Compare(a.resource, b.resource), strings.Compare(a.name, b.name))
	}) {
		rule := rbacv1.PolicyRule{APIGroups: []string{at.group}, Resources: []string{at.resource}, ResourceNames: strings.Fields(at.name)}
		if at.url != "" {
			rule = rbacv1.PolicyRule{NonResourceURLs: []string{at.url}}
		}
		rule.Verbs = slices.Compact(slices.Sorted(slices.Values(g.verbs[at])))
		role.Rules = append(role.Rules, rule)
	}
	return role
}

// allowPodsOf grants what it takes to say why a kind's pods do not run, and to remove one that is in the way.
// Whoever may make pods can already read their namespace's Secrets.
func (g grants) allowPodsOf(kind kube.Kind) {
	switch kind.Group + "/" + kind.Kind {
	case "batch/Job":
		g.allow(pod, "", "list delete")
		g.allow(secret, "", "get") // to take their values out of what a container says
	case "/Pod":
		g.allow(secret, "", "get")
	case "apps/StatefulSet":
		g.allow(pod, "", "list delete")
	case "apps/Deployment", "apps/DaemonSet", "apps/ReplicaSet":
		g.allow(pod, "", "list")
	default:
		return
	}
	g.allow(event, "", "list")
}

// allowStepsOnPods grants what pods(), exec and evict take, if the workflow has any.
func (g grants) allowStepsOnPods(revision *workflow.Revision) {
	needs := revision.Needs()
	if !needs.Pods {
		return
	}
	g.allow(pod, "", "get list")
	mayMakeAnything := slices.ContainsFunc(revision.Resources, func(resource *workflow.Resource) bool { return resource.Kinds == nil })
	if revision.Kind == deployment || slices.Contains(needs.Children, deployment) || mayMakeAnything {
		g.allow(replicaSet, "", "get list") // by which a pod is a Deployment's
	}
	if revision.Attached && revision.Kind.Group == deployment.Group {
		g.allow(revision.Kind, "", "get")
	}
	for _, verb := range needs.Verbs {
		switch traits := verb.Traits(); {
		case traits.RunsInPod:
			g.allow(pod, "/exec", "create")
			g.allow(secret, "", "get") // to take their values out of what a command prints
		case traits.Evicts:
			g.allow(pod, "/eviction", "create")
		}
	}
}

// allowRequests grants what HTTP requests need. Reckon reads the Secrets of its own namespace as itself.
func (g grants) allowRequests(needs workflow.RequestNeeds, own grants) {
	if needs.Services {
		g.allow(service, "", "get")
		g.allow(pod, "", "list")
		g.allow(pod, "/portforward", "get create") // for a worker outside the cluster
	}
	if needs.Secrets {
		g.allow(secret, "", "get")
	}
	for _, name := range needs.OwnSecrets {
		own.verbs[ruleKey{resource: "secrets", name: name}] = []string{"get"}
	}
}
