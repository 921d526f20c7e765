package executor_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/workers/internal/executor"
)

const (
	selectingService = `{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, clusterIP: "", ports: [{name: http, port: 80}]}}`
	denyAll          = `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: web}, spec: {podSelector: {}, ingress: [{ports: [{port: 80}]}]}}`
)

// editAs patches a command's object as another field manager.
func (b *bench) editAs(manager string, command events.Command, patch string) {
	b.Helper()
	kind := types.MergePatchType
	if strings.HasPrefix(patch, "[") {
		kind = types.JSONPatchType
	}
	ref, apiVersion := command.Object, tree(b, command.Desired.Manifest)["apiVersion"].(string)
	_, err := clustertest.Shared(b.T).Resource(b.T, apiVersion, ref.Kind, ref.Namespace).
		Patch(b.ctx, ref.Name, kind, toJSON(b, patch), metav1.PatchOptions{FieldManager: manager})
	if err != nil {
		b.Fatal(err)
	}
}

// driftOf says "FIELD by WRITER", "FIELD added to by WRITER", or nothing.
func (b *bench) driftOf(command events.Command, applied executor.Report) string {
	b.Helper()
	live, err := b.executor.Read(b.ctx, command.Object, "v1", "")
	if err != nil {
		b.Fatal(err)
	}
	sight := events.LiveState{Stamp: command.Number}
	executor.NoteDrift(&sight, command.Desired, applied.Result.Fingerprint, tree(b, live))
	switch {
	case !sight.Drifted:
		return ""
	case sight.OnlyAdded:
		return sight.Field + " added to by " + sight.Manager
	case sight.ManagerUnknown:
		return sight.Field + " by unknown"
	default:
		return sight.Field + " by " + sight.Manager
	}
}

func TestDriftFollowsOwnershipAndACorrectionEndsIt(t *testing.T) {
	const secret = `{apiVersion: v1, kind: Secret, metadata: {name: web}, stringData: {token: one, other: two}}`
	const account = `{apiVersion: v1, kind: ServiceAccount, metadata: {name: web}, secrets: []}`
	b := newBench(t)
	for i, test := range []struct{ name, manifest, manager, edit, ignore, want string }{
		{"a key in a selector", selectingService, "ann", `{spec: {selector: {version: none}}}`, "", "spec.selector added to by ann"},
		{"an ignored key in a selector", selectingService, "ann", `{spec: {selector: {version: blue}}}`, "spec.selector.version", ""},
		{"a key in an empty selector", denyAll, "ann", `{spec: {podSelector: {matchLabels: {app: none}}}}`, "", "spec.podSelector added to by ann"},
		{"a field in a list that is owned whole", denyAll, "ann", `[{op: add, path: /spec/ingress/0/from, value: [{podSelector: {}}]}]`, "", "spec.ingress added to by ann"},
		{"a port's number", selectingService, "ann", `[{op: replace, path: /spec/ports/0/port, value: 81}]`, "", "spec.ports[http].port by ann"},
		{"another port", selectingService, "ann", `[{op: add, path: /spec/ports/0, value: {name: admin, port: 81}}]`, "", ""},
		{"an image", deployment, "ann", `[{op: replace, path: ` + containers + `/0/image, value: two}]`, "", "spec.template.spec.containers[main].image by ann"},
		{"an argument", deployment, "ann", `[{op: add, path: ` + containers + `/0/args/-, value: c}]`, "", "spec.template.spec.containers[main].args by ann"},
		{"a removed label", deployment, "ann", `{metadata: {labels: {team: null}}}`, "", "metadata.labels.team by unknown"},
		{"a removed finalizer", deployment, "ann", `{metadata: {finalizers: null}}`, "", "metadata.finalizers[0] by unknown"},
		{"a Secret's key", secret, "ann", `{stringData: {token: three}}`, "", "data.token by ann"},
		{"an item of an empty list that is merged", account, "ann", `{secrets: [{name: token}]}`, "", ""},
		{"a sidecar", deployment, "ann", `[{op: add, path: ` + containers + `/0, value: {name: proxy, image: proxy}}]`, "", ""},
		{"replicas", deployment, "ann", `{spec: {replicas: 3}}`, "", "spec.replicas by ann"},
		{"replicas that an autoscaler set", deployment, "kube-controller-manager", `{spec: {replicas: 3}}`, "", ""},
	} {
		manifest := strings.Replace(test.manifest, "name: web", fmt.Sprintf("name: web-%d", i), 1)
		command := b.applyOf(manifest)
		if test.ignore != "" {
			command.Desired.Ignore = [][]string{strings.Split(test.ignore, ".")}
		}
		applied := b.want(command, nil, events.Created)
		if got := b.driftOf(command, applied); got != "" {
			t.Errorf("%s: before the edit, %s", test.name, got)
		}
		b.editAs(test.manager, command, test.edit)
		if got := b.driftOf(command, applied); got != test.want {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
		correction := b.updateOf(applied, manifest)
		correction.Desired = command.Desired
		outcome := events.Configured
		if test.want == "" {
			outcome = events.Unchanged
		}
		if got := b.execute(correction, nil).Result; got.Outcome != outcome {
			t.Errorf("%s: the correction gave %+v, want %s", test.name, got, outcome)
		}
		if got := b.driftOf(command, applied); got != "" {
			t.Errorf("%s: after the correction, %s", test.name, got)
		}
	}
}

func TestARunTakesBackWhatAnAutoscalerSetButNotAggregatedRules(t *testing.T) {
	b := newBench(t)
	role := `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: ` + b.instance.Namespace + `}, rules: [],
	  aggregationRule: {clusterRoleSelectors: [{matchLabels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}}]}}`
	for _, test := range []struct {
		manifest, manager, edit string
		outcome                 events.Outcome
	}{
		{deployment, "kube-controller-manager", `{spec: {replicas: 3}}`, events.Configured},
		{role, "clusterrole-aggregation-controller", `{rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}`, events.Unchanged},
	} {
		create, update := b.applyOf(test.manifest), b.applyOf(test.manifest)
		if create.Object.Kind == "ClusterRole" {
			create.Object.Namespace, update.Object.Namespace, create.Desired.Owned, update.Desired.Owned = "", "", false, false
		}
		created := b.want(create, nil, events.Created)
		b.editAs(test.manager, create, test.edit)
		if got := b.driftOf(create, created); got != "" {
			t.Errorf("%s drifted: %s", create.Object, got)
		}
		update.UID, update.Run = created.Result.UID, 2
		b.want(update, nil, test.outcome)
	}
}

func TestAChangeGoesThroughThatOnlyALeftoverRulesOut(t *testing.T) {
	statefulSet := strings.NewReplacer("Deployment", "StatefulSet", "paused: true, ", "").Replace(deployment)
	probed := strings.Replace(deployment, "image: one", "image: one, livenessProbe: {httpGet: {port: 80}}", 1)
	nodePort := strings.Replace(selectingService, "spec: {", "spec: {type: NodePort, ", 1)
	b := newBench(t)
	for i, test := range []struct {
		name, manifest, edit, from, to string
		gone, kept                     []any
	}{
		{"Recreate", deployment, `{spec: {minReadySeconds: 3}}`, "replicas: 2", "replicas: 2, strategy: {type: Recreate}",
			[]any{"spec", "strategy", "rollingUpdate"}, []any{"spec", "minReadySeconds"}},
		{"Recreate over another's surge", deployment, `{spec: {strategy: {rollingUpdate: {maxSurge: 3}}}}`, "replicas: 2", "replicas: 2, strategy: {type: Recreate}",
			[]any{"spec", "strategy", "rollingUpdate"}, nil},
		{"OnDelete", statefulSet, `{}`, "replicas: 2", "replicas: 2, updateStrategy: {type: OnDelete}",
			[]any{"spec", "updateStrategy", "rollingUpdate"}, nil},
		{"another's kind of probe", probed, `[{op: replace, path: ` + containers + `/0/livenessProbe, value: {tcpSocket: {port: 80}, periodSeconds: 7}}]`, "", "",
			[]any{"spec", "template", "spec", "containers", 0, "livenessProbe", "tcpSocket"}, nil},
		{"another's source of a variable", deployment, `[{op: replace, path: ` + containers + `/0/env/0, value: {name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}}]`, "", "",
			[]any{"spec", "template", "spec", "containers", 0, "env", 0, "valueFrom"}, nil},
		{"a Service without node ports", nodePort, `{}`, "NodePort", "ClusterIP", []any{"spec", "ports", 0, "nodePort"}, nil},
	} {
		manifest := strings.Replace(test.manifest, "name: web", fmt.Sprintf("name: web-%d", i), 1)
		create := b.applyOf(manifest)
		created := b.want(create, nil, events.Created)
		b.editAs("ann", create, test.edit)
		if got := b.execute(b.updateOf(created, strings.Replace(manifest, test.from, test.to, 1)), nil).Result; got.Outcome != events.Configured || got.UID != created.Result.UID {
			t.Errorf("%s: %+v", test.name, got)
		}
		b.wantField(create.Object, nil, test.gone...)
		if test.kept != nil && b.field(create.Object, test.kept...) == nil {
			t.Errorf("%s: %v is gone too", test.name, test.kept)
		}
	}
}

func TestAManifestThatIsInvalidByItselfRemovesNoLeftover(t *testing.T) {
	b := newBench(t)
	create := b.applyOf(deployment)
	created := b.want(create, nil, events.Created)
	b.want(b.updateOf(created, strings.Replace(deployment, "replicas: 2", "replicas: -1, strategy: {type: Recreate}", 1)), nil, events.Failed, events.ReasonInvalid)
	if slices.Contains(b.spy.requests, "patch") {
		t.Error("its managed fields were changed")
	}
	b.wantField(create.Object, "RollingUpdate", "spec", "strategy", "type")
}
