package e2e

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

func TestAUseIsWaitedForAndOnlyWhatIsReadStartsARun(t *testing.T) {
	t.Parallel()
	rig := servertest.Shared(t)
	reader := rig.Apply(`
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: reader-$NS}
spec:
  defines:
    group: $GROUP
    version: v1
    kind: Reader
    spec: {profile: string}
    status: {note: "${profile.data.note}"}
  uses:
    - id: profile
      ref: {apiVersion: v1, kind: ConfigMap, name: "${self.spec.profile}"}
      readyWhen: ${profile.data.state == "done"}
    - id: extra
      ref: {apiVersion: v1, kind: ConfigMap, name: extra}
      optional: true
  resources:
    - id: copy
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: copy}
        data: {memory: "${profile.data.memory}", extra: '${extra == null ? "none" : extra.data.value}'}
---
{apiVersion: $GROUP/v1, kind: Reader, metadata: {name: web}, spec: {profile: small}}`)
	reader.AwaitCondition("Reconciling", "waiting for ConfigMap/small to exist")
	profile := rig.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: small}, data: {memory: 1Gi, state: draft}}`)
	reader.AwaitCondition("Reconciling", "waiting for ConfigMap/small to be ready")
	wantPlansRun(rig, reader)

	profile.Patch(`{"data": {"state": "done"}}`)
	rig.ConfigMap("copy").AwaitField("data", "map[extra:none memory:1Gi]")
	wantPlansRun(rig, reader, "deploy")

	// The status field shows that the change was seen.
	profile.Patch(`{"metadata": {"labels": {"a": "b"}, "annotations": {"c": "d"}}, "data": {"note": "seen", "other": "x"}}`)
	reader.AwaitField("status.note", "seen")
	wantPlansRun(rig, reader, "deploy")

	profile.Patch(`{"data": {"memory": "2Gi"}}`)
	rig.ConfigMap("copy").AwaitField("data.memory", "2Gi")
	wantPlansRun(rig, reader, "deploy", "deploy")

	rig.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: extra}, data: {value: some}}`)
	rig.ConfigMap("copy").AwaitField("data.extra", "some")

	profile.Delete()
	reader.AwaitCondition("Reconciling", "waiting for ConfigMap/small to exist")
	rig.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: small}, data: {memory: 2Gi, state: done}}`)
	reader.AwaitReady()
	wantPlansRun(rig, reader, "deploy", "deploy", "deploy")
}

func TestAUseBySelectorFollowsItsMembersOfAKindThatArrivesLate(t *testing.T) {
	t.Parallel()
	rig := servertest.Shared(t)
	router := rig.Apply(`
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: router-$NS}
spec:
  defines: {group: $GROUP, version: v1, kind: Router, spec: {tier: string}}
  uses:
    - id: backends
      ref: {apiVersion: $GROUP/v1, kind: Backend, selector: {matchLabels: {tier: "${self.spec.tier}"}}}
  resources:
    - id: routes
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: routes}, data: {all: '${backends.map(b, b.spec.host).join(",")}'}}
---
{apiVersion: $GROUP/v1, kind: Router, metadata: {name: edge}, spec: {tier: web}}`)
	router.AwaitCondition("Reconciling", "waiting for the cluster to serve Backend")
	rig.Apply(`{apiVersion: reckon.dev/v1alpha1, kind: Workflow, metadata: {name: backend-$NS},
  spec: {defines: {group: $GROUP, version: v1, kind: Backend, spec: {host: string, note: string}}}}`)
	router.AwaitCondition("Reconciling", `waiting for a Backend that matches "tier=web"`)

	backend := func(name, tier string) servertest.Object {
		return rig.Apply(fmt.Sprintf(`{apiVersion: $GROUP/v1, kind: Backend, metadata: {name: %s, labels: {tier: %s}}, spec: {host: %[1]s}}`, name, tier))
	}
	routes := rig.ConfigMap("routes")
	b := backend("b", "web")
	routes.AwaitField("data.all", "b")
	backend("other", "db")
	b.Patch(`{"spec": {"note": "not read"}}`)
	b.AwaitReady()
	backend("a", "web")
	routes.AwaitField("data.all", "a,b")
	b.Patch(`{"metadata": {"labels": {"tier": "db"}}}`)
	routes.AwaitField("data.all", "a")
	wantPlansRun(rig, router, "deploy", "deploy", "deploy")
}

const versionedGroup = "versioned.examples.reckon.dev/v1"

func TestAnAppCreatedBeforeOrWithItsVersionDeploysOnceUnderThreeWorkers(t *testing.T) {
	t.Parallel()
	rig := servertest.Isolated(t, devcluster.Options{})
	for range 3 {
		rig.Start()
	}
	rig.ApplyFile("../examples/versioned-app/workflow.yaml")
	const apps = 12
	manifests := func(i int) (app, version string) {
		return fmt.Sprintf(`{apiVersion: %s, kind: App, metadata: {name: app-%d}, spec: {version: v%[2]d, replicas: 0}}`, versionedGroup, i),
			fmt.Sprintf(`{apiVersion: %s, kind: AppVersion, metadata: {name: v%d}, spec: {image: "shop:%[2]d"}}`, versionedGroup, i)
	}
	for i := range apps {
		app, version := manifests(i)
		switch i % 3 {
		case 0:
			rig.Apply(app).AwaitCondition("Reconciling", fmt.Sprintf("waiting for AppVersion/v%d to exist", i))
			rig.Apply(version)
		case 1:
			rig.Apply(app)
			rig.Apply(version)
		default:
			var both sync.WaitGroup
			both.Go(func() { rig.Cluster.Apply(t, rig.NS, app) })
			both.Go(func() { rig.Cluster.Apply(t, rig.NS, version) })
			both.Wait()
		}
	}
	for i := range apps {
		rig.Object(versionedGroup, "App", fmt.Sprint("app-", i)).AwaitReady()
	}
	for i := range apps {
		app, pods := rig.Object(versionedGroup, "App", fmt.Sprint("app-", i)), 0
		wantPlansRun(rig, app, "deploy")
		for _, run := range rig.StandIn().JobRuns(rig.NS) {
			if strings.HasPrefix(run.Job, app.Name+"-init-") {
				pods++
			}
		}
		if pods != 1 {
			t.Errorf("the init Job of %s ran %d times, want once", app.Name, pods)
		}
	}
	// A roll call misses a worker that is slow to answer.
	rig.Eventually("every worker to have taken part", func() error {
		leases, err := rig.Store().Leases(t.Context())
		return errors.Join(err, servertest.Equal("their number", len(leases), 3))
	})
}

func TestTheVersionedAppExampleUpgradesAndLetsGoOfTheOldVersion(t *testing.T) {
	t.Parallel()
	rig := servertest.Shared(t)
	rig.ApplyFile("../examples/versioned-app/workflow.yaml")
	v2 := rig.ApplyFile("../examples/versioned-app/instance.yaml")
	blog, v1 := rig.Object(versionedGroup, "App", "blog"), rig.Object(versionedGroup, "AppVersion", "v1")
	blog.AwaitReady()
	blog.AwaitField("status.image", "nginx:1.28")

	v1.Patch(`{"spec": {"notes": "not read"}}`)
	v1.Delete()
	v1.AwaitCondition("Reconciling", "held by App/blog")
	finish := rig.Pods(t, rig.NS, "blog-migrate", devcluster.Behavior{Hold: true})
	blog.Patch(`{"spec": {"version": "v2"}}`)
	blog.AwaitCondition("Reconciling", "plan upgrade (run 2), step migrate")
	v1.Await(clustertest.Condition("Reconciling", "True")) // a rollback would need it
	v2.AwaitField("metadata.finalizers", "[reckon.dev/teardown reckon.dev/hold]")

	finish()
	blog.AwaitReady()
	blog.AwaitField("status.image", "nginx:1.29")
	v1.AwaitGone()
	wantPlansRun(rig, blog, "deploy", "upgrade")
	if runs := rig.StandIn().JobRuns(rig.NS); len(runs) != 2 {
		t.Errorf("the Jobs were %v, want one init and one migration", runs)
	}
}

// readyOf is a readyWhen that waits for the Ready condition of the use "peer".
const readyOf = `'${peer.status.conditions.exists(c, c.type == "Ready" && c.status == "True")}'`

func TestInstancesThatWaitForOneAnotherAreReportedAsACycle(t *testing.T) {
	t.Parallel()
	rig := servertest.Shared(t)
	rig.Apply(`
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: link-$NS}
spec:
  defines: {group: $GROUP, version: v1, kind: Link, spec: {next: string}}
  uses:
    - {id: peer, ref: {apiVersion: $GROUP/v1, kind: Link, name: "${self.spec.next}"}, optional: true, readyWhen: ` + readyOf + `}`)
	link := func(name, next string) servertest.Object {
		return rig.Apply(`{apiVersion: $GROUP/v1, kind: Link, metadata: {name: ` + name + `}, spec: {next: "` + next + `"}}`)
	}
	// A Link that uses itself keeps the others from being ready before the ring is closed.
	c := link("c", "c")
	c.AwaitCondition("Stalled", "Cycle Link/c uses itself")
	b, a := link("b", "c"), link("a", "b")
	link("c", "a")
	a.AwaitCondition("Stalled", "Cycle these wait for one another to be ready: Link/a, Link/b, Link/c")
	b.AwaitCondition("Stalled", "Link/b, Link/c, Link/a")
	c.AwaitCondition("Stalled", "Link/c, Link/a, Link/b")
	outsider := link("outsider", "a")
	outsider.AwaitCondition("Reconciling", "waiting for Link/a to be ready")

	link("c", "")
	outsider.AwaitReady()
	wantPlansRun(rig, a, "deploy")
}

func TestAChildThatWaitsForItsParentIsReportedAsACycle(t *testing.T) {
	t.Parallel()
	rig := servertest.Shared(t)
	parent := rig.Apply(`
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: needy-$NS}
spec:
  defines: {group: $GROUP, version: v1, kind: Needy}
  uses: [{id: peer, ref: {apiVersion: $GROUP/v1, kind: Parent, name: top}, readyWhen: ` + readyOf + `}]
---
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: parent-$NS}
spec:
  defines: {group: $GROUP, version: v1, kind: Parent}
  resources: [{id: child, template: {apiVersion: $GROUP/v1, kind: Needy, metadata: {name: below}}}]
---
{apiVersion: $GROUP/v1, kind: Parent, metadata: {name: top}}`)
	parent.AwaitCondition("Stalled", "these wait for one another to be ready: Needy/below, Parent/top")
	if answer := parent.Request(events.Request{Action: events.ActionSuspend}); !answer.Accepted {
		t.Errorf("a member of a cycle refused a request: %s", answer.Message)
	}
	parent.Delete()
	parent.AwaitGone()
}
