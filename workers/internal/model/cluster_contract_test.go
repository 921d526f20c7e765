package model_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

// subject is a cluster under the contract, modelled or real, with a namespace for one test.
type subject struct {
	*testing.T
	kube.Cluster
	ctx       context.Context
	namespace string
	// await lets the cluster's controllers work until something holds.
	await func(what string, holds func() bool)
	// orphan deletes with a policy that Reckon itself never uses.
	orphan func(name kube.Name)
	// backUp and expire may be used only on a cluster that is not shared.
	backUp func() (restore func())
	expire func()
}

var namespaces int

// onBoth runs one clause of the contract against the model and against a real control plane.
func onBoth(t *testing.T, clause func(s *subject)) { onModelAnd(t, clustertest.Shared, clause) }

func onModelAnd(t *testing.T, start func(testing.TB) *clustertest.Cluster, clause func(s *subject)) {
	run := func(s *subject) {
		namespaces++
		s.ctx, s.namespace = s.Context(), fmt.Sprintf("contract-%d", namespaces)
		s.must(s.apply(kube.Name{Kind: kinds["Namespace"], Name: s.namespace}, "", ""))
		clause(s)
	}
	t.Run("model", func(t *testing.T) {
		cluster := model.NewCluster(0, time.Now)
		client := model.Client{Cluster: cluster, Manager: kube.FieldManager}
		run(&subject{T: t, Cluster: client,
			await: func(what string, holds func() bool) {
				for !holds() {
					if len(cluster.Chores()) == 0 {
						t.Fatalf("the model rests, but not so that %s", what)
					}
					cluster.Chores()[0]()
				}
			},
			orphan: func(name kube.Name) {
				key, _ := cluster.KeyOf(name)
				client.Remove(cluster.Find(key), metav1.DeletePropagationOrphan)
			},
			backUp: func() func() {
				snapshot := cluster.Snapshot()
				return func() { cluster.Restore(snapshot) }
			},
			expire: cluster.ExpireWatches,
		})
	})
	t.Run("real", func(t *testing.T) {
		cluster := start(t)
		check := func(err error) {
			if err != nil {
				t.Fatal(err)
			}
		}
		client, err := kubeclient.New(cluster.Config())
		check(err)
		run(&subject{T: t, Cluster: client,
			await: func(what string, holds func() bool) {
				clustertest.Eventually(t, what, func() error {
					if holds() {
						return nil
					}
					return errors.New("not yet")
				})
			},
			orphan: func(name kube.Name) {
				cluster.Kubectl(t, "delete", "--cascade=orphan", "--wait=false", "-n", name.Namespace, name.Kind.Kind, name.Name)
			},
			backUp: func() func() {
				snapshot, err := cluster.Snapshot()
				check(err)
				return func() { check(cluster.Restore(t.Context(), snapshot)) }
			},
			expire: func() { check(cluster.ExpireWatches(t.Context())) },
		})
	})
}

var kinds = map[string]kube.Kind{
	"ConfigMap":  {Version: "v1", Kind: "ConfigMap"},
	"Secret":     {Version: "v1", Kind: "Secret"},
	"Namespace":  {Version: "v1", Kind: "Namespace"},
	"Pod":        {Version: "v1", Kind: "Pod"},
	"Deployment": {Group: "apps", Version: "v1", Kind: "Deployment"},
	"Job":        {Group: "batch", Version: "v1", Kind: "Job"},
	"CRD":        {Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"},
	"Widget":     {Group: "contract.example.com", Version: "v1", Kind: "Widget"},
}

func (s *subject) name(kind, name string) kube.Name {
	return kube.Name{Kind: kinds[kind], Namespace: s.namespace, Name: name}
}

func (s *subject) json(text string) []byte {
	s.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		s.Fatal(err)
	}
	return data
}

func (s *subject) body(name kube.Name, metadata, rest string) []byte {
	return s.json(fmt.Sprintf(`{apiVersion: %s, kind: %s, metadata: {name: %s, %s}, %s}`, name.APIVersion(), name.Kind.Kind, name.Name, metadata, rest))
}

func (s *subject) apply(name kube.Name, metadata, rest string) (kube.Object, error) {
	return s.Apply(s.ctx, name, s.body(name, metadata, rest))
}

func (s *subject) patch(name kube.Name, patch string) (kube.Object, error) {
	return s.Patch(s.ctx, name, kube.Patch{Merge: patch[0] == '{', Body: s.json(patch)})
}

func (s *subject) must(object kube.Object, err error) kube.Object {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
	return object
}

// refused checks a request's status code.
func (s *subject) refused(code int32) func(kube.Object, error) {
	return func(_ kube.Object, err error) {
		s.Helper()
		if status, ok := errors.AsType[*apierrors.StatusError](err); !ok || status.ErrStatus.Code != code {
			s.Errorf("got %v, want status %d", err, code)
		}
	}
}

func (s *subject) tree(object kube.Object) map[string]any {
	tree, err := object.Fields()
	if err != nil {
		s.Fatal(err)
	}
	return tree
}

func (s *subject) want(object kube.Object, path, want string) {
	s.Helper()
	if got := fmt.Sprint(kube.ValueAt(s.tree(object), strings.Split(path, ".")...)); got != want {
		s.Errorf("%s: got %s, want %s", path, got, want)
	}
}

func (s *subject) gone(name kube.Name) func() bool {
	return func() bool {
		_, err := s.Get(s.ctx, name)
		return apierrors.IsNotFound(err)
	}
}

func (s *subject) widget(name string) kube.Name {
	s.must(s.apply(s.name("CRD", "widgets.contract.example.com"), "", `spec: {group: contract.example.com, scope: Namespaced, names: {kind: Widget, plural: widgets},
    versions: [{name: v1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, properties: {
      spec: {type: object, properties: {size: {type: integer, default: 3}, color: {type: string}}},
      status: {type: object, x-kubernetes-preserve-unknown-fields: true}}}}}]}`))
	s.await("widgets are served", func() bool {
		_, err := s.List(s.ctx, kube.Query{Kind: kinds["Widget"]})
		return err == nil
	})
	return s.name("Widget", name)
}

func ownedBy(owner kube.Object) string {
	return `ownerReferences: [{apiVersion: v1, kind: ConfigMap, blockOwnerDeletion: true, name: ` + owner.Name + `, uid: ` + owner.UID + `}]`
}

func TestPreconditionsOfWrites(t *testing.T) {
	onBoth(t, func(s *subject) {
		for _, name := range []kube.Name{s.name("ConfigMap", "a"), s.widget("a")} {
			const otherUID = "11111111-1111-4111-8111-111111111111"
			s.refused(404)(s.Get(s.ctx, name))
			s.refused(404)(s.patch(name, `{}`))
			s.refused(404)(s.Delete(s.ctx, name, kube.Deletion{}))
			s.refused(409)(s.apply(name, `uid: `+otherUID, ""))
			first := s.must(s.apply(name, `resourceVersion: "1"`, ""))
			s.refused(409)(s.apply(name, `resourceVersion: "1"`, ""))
			s.refused(409)(s.Create(s.ctx, name, s.body(name, "", ""), true))
			s.refused(422)(s.apply(name, `uid: `+otherUID, ""))

			old := `resourceVersion: "` + first.ResourceVersion + `"`
			second := s.must(s.apply(name, old+`, labels: {a: b}, uid: `+first.UID, ""))
			if same := s.must(s.apply(name, `labels: {a: b}`, "")); second.Version() <= first.Version() || same.Version() != second.Version() {
				s.Errorf("versions: %d, %d and after no change %d", first.Version(), second.Version(), same.Version())
			}
			s.refused(409)(s.apply(name, old+`, uid: `+otherUID, ""))
			s.refused(409)(s.patch(name, `{metadata: {`+old+`}}`))
			s.refused(409)(s.patch(name, `[{op: replace, path: /metadata/resourceVersion, value: "`+first.ResourceVersion+`"}]`))
			s.refused(422)(s.patch(name, `{metadata: {uid: `+otherUID+`}}`))
			s.refused(422)(s.patch(name, `[{op: test, path: /metadata/uid, value: `+otherUID+`}]`))
			s.refused(409)(s.Delete(s.ctx, name, kube.Deletion{UID: otherUID}))
			s.refused(409)(s.Delete(s.ctx, name, kube.Deletion{ResourceVersion: first.Version()}))
			if s.must(s.Delete(s.ctx, name, kube.Deletion{UID: first.UID, ResourceVersion: second.Version()})).Exists() {
				s.Error("it lingers")
			}
			if s.must(s.apply(name, old, "")).UID == first.UID {
				s.Error("the UID was used again")
			}
		}
		if _, err := s.Get(s.ctx, kube.Name{Kind: kube.Kind{Group: "example.com", Kind: "Absent"}, Name: "a"}); !errors.Is(err, kube.ErrNoKind) {
			s.Errorf("an absent kind: %v", err)
		}
	})
}

func TestJSONPatchOperations(t *testing.T) {
	onBoth(t, func(s *subject) {
		name := s.name("ConfigMap", "a")
		s.must(s.apply(name, `finalizers: [x.com/a, x.com/b], labels: {x.com/a: b}`, `data: {a: b}`))
		s.refused(422)(s.patch(name, `[{op: remove, path: /data/absent}]`))
		s.refused(422)(s.patch(name, `[{op: add, path: /metadata/annotations/a, value: b}]`))
		s.refused(422)(s.patch(name, `[{op: remove, path: /metadata/finalizers/2}]`))
		s.refused(422)(s.patch(name, `[{op: test, path: /data/absent, value: a}]`))
		after := s.must(s.patch(name, `[{op: test, path: /data/absent, value: null}, {op: replace, path: /data/new, value: c}, {op: remove, path: /metadata/labels/x.com~1a},
      {op: test, path: /metadata/finalizers/0, value: x.com/a}, {op: remove, path: /metadata/finalizers/0}, {op: add, path: /metadata/finalizers/-, value: x.com/c}]`))
		s.want(after, "metadata.finalizers", "[x.com/b x.com/c]")
		s.want(after, "metadata.labels", "<nil>")
		s.want(after, "data", "map[a:b new:c]")
	})
}

func TestAnApplyRemovesOnlyWhatNobodyElseOwns(t *testing.T) {
	onBoth(t, func(s *subject) {
		name := s.name("ConfigMap", "a")
		s.must(s.apply(name, `finalizers: [x.com/mine]`, `data: {dropped: a, taken: a, forced: a}`))
		s.must(s.patch(name, `{data: {taken: b, forced: b, added: b}, metadata: {finalizers: [x.com/mine, x.com/theirs]}}`))
		after := s.must(s.apply(name, "", `data: {forced: c}`))
		s.want(after, "data", "map[added:b forced:c taken:b]")
		s.want(after, "metadata.finalizers", "[x.com/theirs]")
		for _, entry := range kube.ListAt(s.tree(after), "metadata", "managedFields") {
			if owns := kube.ValueAt(entry, "fieldsV1", "f:data", "f:forced") != nil; owns != (kube.TextAt(entry, "operation") == "Apply") {
				s.Errorf("ownership: %v", entry)
			}
		}
		s.want(s.must(s.apply(name, "", "")), "data", "map[added:b taken:b]")

		s.want(s.must(s.apply(s.name("Secret", "a"), "", `stringData: {a: b}`)), "data", "map[a:Yg==]")
		s.must(s.apply(name, "", `immutable: true`))
		s.refused(422)(s.apply(name, "", `immutable: true, data: {a: b}`))
	})
}

func TestAJobThatIsResumedWithNoRoomForAPodFailsAtItsDeadline(t *testing.T) {
	onBoth(t, func(s *subject) {
		job := s.name("Job", "a")
		s.must(s.apply(job, "", `spec: {suspend: true, template: {spec: {restartPolicy: Never, containers: [{name: main, image: tool}]}}}`))
		s.must(s.patch(job, `{spec: {suspend: false, parallelism: 0, activeDeadlineSeconds: 1}}`))
		s.await("the Job fails", func() bool { return kube.Holds(s.tree(s.must(s.Get(s.ctx, job))), "Failed") })
		if pods, err := s.List(s.ctx, kube.Query{Kind: kinds["Pod"], Namespace: s.namespace}); err != nil || len(pods.Items) > 0 {
			s.Errorf("it has made %d pods: %v", len(pods.Items), err)
		}
	})
}

func TestGenerationsDefaultsAndStatus(t *testing.T) {
	onBoth(t, func(s *subject) {
		name := s.widget("a")
		created := s.must(s.apply(name, `finalizers: [x.com/a]`, `spec: {}, status: {ignored: true}`))
		s.want(created, "spec.size", "3")
		s.want(created, "status", "<nil>")
		s.want(s.must(s.patch(name, `{metadata: {labels: {a: b}}, status: {ignored: true}}`)), "metadata.generation", "1")
		s.want(s.must(s.patch(name, `{spec: {color: red}}`)), "metadata.generation", "2")

		after := s.must(s.Patch(s.ctx, name, kube.Patch{Merge: true, Status: true, Body: s.json(`{metadata: {uid: wrong}, spec: {color: blue}, status: {seen: true}}`)}))
		s.want(after, "spec.color", "red")
		s.want(after, "status", "map[seen:true]")
		s.want(after, "metadata.generation", "2")
		s.refused(409)(s.Patch(s.ctx, name, kube.Patch{Merge: true, Status: true, Body: s.json(`{metadata: {resourceVersion: "` + created.ResourceVersion + `"}}`)}))
		s.want(s.must(s.Delete(s.ctx, name, kube.Deletion{})), "metadata.generation", "3")
		s.want(s.must(s.apply(s.name("ConfigMap", "a"), "", "")), "metadata.generation", "<nil>")
	})
}

func TestFinalizersKeepATerminatingObject(t *testing.T) {
	onBoth(t, func(s *subject) {
		name := s.name("ConfigMap", "a")
		s.must(s.apply(name, `finalizers: [x.com/a]`, ""))
		terminating := s.must(s.Delete(s.ctx, name, kube.Deletion{}))
		if again := s.must(s.Delete(s.ctx, name, kube.Deletion{})); !terminating.Terminating() || again.Version() != terminating.Version() {
			s.Errorf("deleted twice: %s, then %s", terminating.Raw, again.Raw)
		}
		s.refused(422)(s.patch(name, `{metadata: {finalizers: [x.com/a, x.com/b]}}`))
		s.must(s.patch(name, `{data: {a: b}}`))
		if last := s.must(s.patch(name, `{metadata: {finalizers: null}}`)); !last.Terminating() || len(last.Finalizers) > 0 || !s.gone(name)() {
			s.Errorf("after the last finalizer: %s", last.Raw)
		}
	})
}

func TestGarbageCollection(t *testing.T) {
	onBoth(t, func(s *subject) {
		family := func(name, ownerMetadata, childMetadata string) (owner, child kube.Name) {
			owner, child = s.name("ConfigMap", name), s.name("ConfigMap", name+"-child")
			s.must(s.apply(child, ownedBy(s.must(s.apply(owner, ownerMetadata, "")))+", "+childMetadata, ""))
			return owner, child
		}
		owner, child := family("background", "", "")
		s.must(s.Delete(s.ctx, owner, kube.Deletion{}))
		s.await("the child of a deleted owner goes", s.gone(child))

		owner, child = family("foreground", "finalizers: [x.com/a]", "finalizers: [x.com/a]")
		s.must(s.Delete(s.ctx, owner, kube.Deletion{Foreground: true}))
		s.await("the child is deleted first", func() bool { return s.must(s.Get(s.ctx, child)).Terminating() })
		s.want(s.must(s.Get(s.ctx, owner)), "metadata.finalizers", "[x.com/a foregroundDeletion]")
		s.must(s.patch(child, `{metadata: {finalizers: null}}`))
		s.await("the owner no longer waits", func() bool { return len(s.must(s.Get(s.ctx, owner)).Finalizers) == 1 })

		owner, child = family("orphan", "", "")
		s.orphan(owner)
		s.await("the owner goes", s.gone(owner))
		s.want(s.must(s.Get(s.ctx, child)), "metadata.ownerReferences", "<nil>")

		elsewhere := kube.Name{Kind: kinds["ConfigMap"], Namespace: "default", Name: s.namespace}
		s.must(s.apply(elsewhere, ownedBy(s.must(s.Get(s.ctx, child))), ""))
		s.await("an owner in another namespace counts as gone", s.gone(elsewhere))
	})
}

func TestNamespaceDeletion(t *testing.T) {
	onBoth(t, func(s *subject) {
		namespace, plain, held := s.name("Namespace", s.namespace), s.name("ConfigMap", "plain"), s.name("ConfigMap", "held")
		s.must(s.apply(plain, "", ""))
		s.must(s.apply(held, `finalizers: [x.com/a]`, ""))
		s.want(s.must(s.Delete(s.ctx, namespace, kube.Deletion{})), "status.phase", "Terminating")
		s.await("its objects are deleted", func() bool { return s.gone(plain)() && s.must(s.Get(s.ctx, held)).Terminating() })
		if _, err := s.apply(plain, "", ""); !apierrors.IsForbidden(err) || !apierrors.HasStatusCause(err, "NamespaceTerminating") {
			s.Errorf("a create in it: %v", err)
		}
		s.must(s.patch(held, `{metadata: {finalizers: null}}`))
		s.await("it goes", s.gone(namespace))
		plain.Namespace = "absent"
		s.refused(404)(s.apply(plain, "", ""))
	})
}

func TestAWatchReportsWhatEntersAndLeavesItsSelector(t *testing.T) {
	onBoth(t, func(s *subject) {
		name, query := s.name("ConfigMap", "a"), kube.Query{Kind: kinds["ConfigMap"], Namespace: s.namespace, LabelSelector: "mine"}
		s.must(s.apply(name, "", ""))
		list, err := s.List(s.ctx, query)
		if err != nil || len(list.Items) > 0 {
			s.Fatalf("list: %v, %v", list, err)
		}
		var versions []uint64
		for _, labels := range []string{"{mine: a}", "{mine: b}", "{}", "{mine: c}"} {
			versions = append(versions, s.must(s.apply(name, "labels: "+labels, "")).Version())
		}
		s.must(s.Delete(s.ctx, name, kube.Deletion{}))
		watcher, err := s.Watch(s.ctx, query, list.ResourceVersion)
		if err != nil {
			s.Fatal(err)
		}
		defer watcher.Close()
		for i, want := range []string{"ADDED a", "MODIFIED b", "DELETED b", "ADDED c", "DELETED c"} {
			event, err := watcher.Next(s.ctx)
			version := event.Object.Version()
			if got := string(event.Type) + " " + event.Object.Labels["mine"]; err != nil || got != want || i < 4 && version != versions[i] || i == 4 && version <= versions[3] {
				s.Errorf("event %d: got %s at %d, %v; want %s among %v", i, got, version, err, want, versions)
			}
		}
	})
}

func TestWorkloadsRunToTheirEnd(t *testing.T) {
	onBoth(t, func(s *subject) {
		const containers = `containers: [{name: main, image: tool}]`
		job, deployment := s.name("Job", "a"), s.name("Deployment", "a")
		s.must(s.apply(job, "", `spec: {suspend: true, template: {spec: {restartPolicy: Never, `+containers+`}}}`))
		s.want(s.must(s.apply(deployment, "", `spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {`+containers+`}}}`)), "spec.replicas", "1")
		s.await("the Deployment is ready", func() bool {
			status := kube.MapAt(s.tree(s.must(s.Get(s.ctx, deployment))), "status")
			return status["observedGeneration"] == int64(1) && status["readyReplicas"] == int64(1)
		})
		s.refused(422)(s.patch(deployment, `{spec: {template: {metadata: {labels: {a: c}}}}}`))
		s.want(s.must(s.Get(s.ctx, job)), "status.startTime", "<nil>")
		s.refused(422)(s.patch(job, `{spec: {template: {spec: {restartPolicy: OnFailure}}}}`))

		started := s.must(s.patch(job, `{spec: {suspend: false}}`))
		s.await("the Job completes", func() bool { return kube.Holds(s.tree(s.must(s.Get(s.ctx, job))), "Complete") })
		pods, err := s.List(s.ctx, kube.Query{Kind: kinds["Pod"], Namespace: s.namespace, LabelSelector: "batch.kubernetes.io/controller-uid=" + started.UID})
		if err != nil || len(pods.Items) != 1 {
			s.Fatalf("pods: %v, %v", pods, err)
		}
		s.want(pods.Items[0], "status.phase", "Succeeded")
	})
}

func TestEveryPageShowsTheClusterAtTheFirstOnesVersion(t *testing.T) {
	onBoth(t, func(s *subject) {
		query := kube.Query{Kind: kinds["ConfigMap"], Namespace: s.namespace, LabelSelector: "mine", Limit: 1, MetadataOnly: true}
		var want, got []string
		for _, name := range []string{"a", "b", "c"} {
			want = append(want, name+"@"+s.must(s.apply(s.name("ConfigMap", name), "labels: {mine: a}", "")).ResourceVersion)
		}
		for version := uint64(0); version == 0 || query.Continue != ""; {
			page, err := s.List(s.ctx, query)
			if err != nil || len(page.Items) > 1 || version != 0 && page.ResourceVersion != version {
				s.Fatalf("after a page at %d: %v, %v", version, page, err)
			}
			if version == 0 {
				s.must(s.apply(s.name("ConfigMap", "b"), "labels: {mine: b}", ""))
				s.must(s.Delete(s.ctx, s.name("ConfigMap", "c"), kube.Deletion{}))
				s.must(s.apply(s.name("ConfigMap", "d"), "labels: {mine: a}", ""))
			}
			for _, item := range page.Items {
				got = append(got, item.Name+"@"+item.ResourceVersion)
			}
			version, query.Continue = page.ResourceVersion, page.Continue
		}
		if strings.Join(got, " ") != strings.Join(want, " ") {
			s.Errorf("the pages gave %v, want %v", got, want)
		}
	})
}

func TestWatchesExpireAndARestoreTurnsVersionsBack(t *testing.T) {
	isolated := func(t testing.TB) *clustertest.Cluster { return clustertest.Isolated(t, devcluster.Options{}) }
	onModelAnd(t, isolated, func(s *subject) {
		name := s.name("ConfigMap", "a")
		first := s.must(s.apply(name, "", `data: {a: first}`))
		restore := s.backUp()
		s.must(s.Delete(s.ctx, name, kube.Deletion{}))
		s.expire()
		watcher, err := s.Watch(s.ctx, kube.Query{Kind: name.Kind}, first.Version())
		if err == nil {
			_, err = watcher.Next(s.ctx)
			watcher.Close()
		}
		if !apierrors.IsResourceExpired(err) {
			s.Errorf("a watch from before the restart: %v", err)
		}

		restore()
		if back := s.must(s.Get(s.ctx, name)); back.UID != first.UID || back.Version() != first.Version() {
			s.Errorf("restored %s, want %s", back.Raw, first.Raw)
		}
	})
}
