package local

import (
	"encoding/base64"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/authoring"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/helm"
	"github.com/reckon-dev/reckon/internal/helm/helmtest"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
	"github.com/reckon-dev/reckon/workers/server"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

var chosenCharts = flag.String("charts", "podinfo,ingress-nginx,redis", "what TestRealCharts installs: all, or `names` in the corpus and absolute paths of other charts")

// checkStep ends the starter's upgrade plan. An upgrade is made to fail there, once all of it has been applied.
const checkStep = `        - name: check
          job: {backoffLimit: 0, template: {spec: {restartPolicy: Never, containers: [{name: main, image: task}]}}}
`

// TestRealCharts takes charts through their lives, as init wraps them and dev applies them. All share a cluster, and go
// through each stage together. One that fails a stage is left out of the later ones.
func TestRealCharts(t *testing.T) {
	names := strings.Split(*chosenCharts, ",")
	if *chosenCharts == "all" {
		names = helmtest.Corpus(t)
	}
	c := &chartCluster{t: t}
	for _, name := range names {
		c.releases = append(c.releases, c.wrap(name))
	}
	c.Rig = servertest.Isolated(t, devcluster.Options{
		NoSync: true,
		// A pod with no node is gone at once, and Kubernetes then keeps making etcd's again from its old template.
		BindPods: true,
		// No container runs, so one chart's webhook would refuse another's objects for ever.
		APIServerFlags: []string{"--disable-admission-plugins=MutatingAdmissionWebhook,ValidatingAdmissionWebhook"},
	})
	renderer := helm.New()
	t.Cleanup(renderer.Close)
	renderer.ReadsFolders = true
	start := func() *servertest.Server { return c.Start(func(config *server.Config) { config.Helm = renderer }) }
	reckon := start()
	c.applyFiles()

	c.stage("install", nil, func(t *testing.T, r *release) {
		r.awaitRun(t, 1, "deploy")
		r.installed = r.objects(t)
		r.noteSecrets(r.installed)
	})

	c.awaitQuiet()
	reckon.Stop()
	c.Proxy.Reset()
	start()
	clustertest.Consistently(t, "nothing to be written after a restart", 2*time.Second, func() error { return c.noWrites(nil) })
	c.stage("repair", (*release).damage, func(t *testing.T, r *release) {
		clustertest.Eventually(t, "the repair", func() error { return r.sameAs(t, r.installed) })
		r.awaitRun(t, 1, "deploy")
	})
	c.awaitQuiet()
	if err := c.noWrites(c.isPartOfRepair); err != nil {
		t.Error(err)
	}

	c.stage("upgrade", func(r *release, t *testing.T) { r.patch(t, r.change) }, func(t *testing.T, r *release) {
		r.awaitRun(t, 2, "upgrade")
		r.upgraded = r.objects(t)
		if maps.EqualFunc(r.installed, r.upgraded, func(a, b object) bool { return a.isSecret() || a.content == b.content }) {
			t.Errorf("%s changed no object", r.change)
		}
		r.wantSecretsKept(t, r.upgraded)
	})

	c.stage("rollback", func(r *release, t *testing.T) {
		c.Pods(c.t, r.name, r.name+"-check", devcluster.Behavior{ExitCode: 1})
		r.patch(t, r.changeBack)
	}, func(t *testing.T, r *release) {
		r.awaitRun(t, 4, "rollback")
		if err := r.sameAs(t, r.upgraded); err != nil {
			t.Error(err)
		}
	})

	public := c.EveryMessage() + c.Log()
	c.stage("secrets", nil, func(t *testing.T, r *release) {
		t.Logf("%d objects, %d generated values", len(r.installed), len(r.generated))
		for place, value := range r.generated {
			if strings.Contains(public, value) || strings.Contains(public, base64.StdEncoding.EncodeToString([]byte(value))) {
				t.Errorf("%s is on the bus or in the log", place)
			}
		}
	})

	c.stage("teardown", func(r *release, t *testing.T) { c.Delete(t, chartKindsVersion, r.kind, r.name, r.name) }, func(t *testing.T, r *release) {
		c.AwaitGone(t, chartKindsVersion, r.kind, r.name, r.name)
		for ref, made := range r.upgraded {
			if remains := r.get(t, made.entry) != nil; remains != made.isKept {
				t.Errorf("%s remains: %v, and the chart keeps it: %v", ref, remains, made.isKept)
			}
		}
		saved, err := c.Resource(t, "v1", "Secret", server.DefaultNamespace).List(t.Context(), metav1.ListOptions{LabelSelector: "reckon.dev/render-of=" + r.state().Instance.Incarnation()})
		if err != nil || len(saved.Items) > 0 {
			t.Errorf("saved renders remain: %v", err)
		}
	})
}

const chartKindsVersion = "example.com/v1alpha1"

// chartCluster is the cluster, and the releases that have passed every stage so far.
type chartCluster struct {
	*servertest.Rig
	t        *testing.T
	releases []*release
	dev      *Environment
	client   *kubeclient.Client
}

// release is a chart's one instance. Its name is that of its namespace too.
type release struct {
	cluster            *chartCluster
	name, kind, folder string
	// change is the patch of the starter's own scenario, and changeBack undoes it.
	change, changeBack  string
	installed, upgraded map[events.Ref]object
	// generated has the values that the chart made up, by Secret and key.
	generated map[string]string
	damaged   []events.Ref
}

// object is how one of a release's objects stood.
type object struct {
	entry *engine.Entry
	// content is all but the metadata and the status.
	content string
	data    map[string]any
	// isLabelled is false until the damage to it has been repaired.
	isLabelled, isKept bool
}

func (o object) isSecret() bool { return o.entry.Object.Group == "" && o.entry.Object.Kind == "Secret" }

func (c *chartCluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *chartCluster) wrap(chart string) *release {
	if !filepath.IsAbs(chart) {
		chart = helmtest.Save(c.t, helmtest.FromCorpus(c.t, chart))
	}
	archive, metadata, err := helm.ReadLocal(chart)
	c.must(err)
	r := &release{cluster: c, name: metadata.Name, kind: authoring.KindFor(metadata.Name), folder: c.t.TempDir(), generated: map[string]string{}}
	renderer := helm.NewRepeatable(c.t.Context())
	defer renderer.Close()
	starter := authoring.StarterChart{Source: charts.Source{Name: metadata.Name, Version: metadata.Version}, Archive: archive}
	_, err = authoring.WriteChartStarter(c.t.Context(), renderer, r.folder, r.kind, "example.com", starter)
	c.must(err)
	edit := func(name string, change func(string) string) {
		text, err := os.ReadFile(filepath.Join(r.folder, name))
		c.must(err)
		c.must(os.WriteFile(filepath.Join(r.folder, name), []byte(change(string(text))), 0o600))
	}
	edit("workflow.yaml", func(text string) string { return text + checkStep })
	// Two charts may have one subchart, and so name a ClusterRole alike.
	edit("instance.yaml", func(text string) string {
		text = strings.Replace(text, "name: example\n", "name: "+r.name+"\n  namespace: "+r.name+"\n", 1)
		return text + "---\n{apiVersion: v1, kind: Namespace, metadata: {name: " + r.name + "}}\n"
	})
	scenarios, err := os.ReadFile(filepath.Join(r.folder, "scenarios", "upgrade.yaml"))
	c.must(err)
	for _, step := range kube.ListAt(clustertest.Objects(c.t, string(scenarios))[0].Object, "spec", "steps") {
		for field, value := range kube.MapAt(step, "patch", "spec") {
			r.change, r.changeBack = fmt.Sprintf(`{"spec": {%q: %s}}`, field, kube.Encode(value)), fmt.Sprintf(`{"spec": {%q: null}}`, field)
		}
	}
	return r
}

func (c *chartCluster) applyFiles() {
	var paths []string
	for _, r := range c.releases {
		paths = append(paths, filepath.Join(r.folder, "workflow.yaml"), filepath.Join(r.folder, "instance.yaml"))
	}
	var err error
	c.client, err = kubeclient.New(c.Config())
	c.must(err)
	c.dev = &Environment{Cluster: c.Cluster.Cluster}
	var said strings.Builder
	err = c.dev.apply(c.t.Context(), c.client, read(paths), &said)
	if err != nil {
		c.t.Fatalf("%v\n%s", err, &said)
	}
}

// stage begins something for every release, and then checks each.
func (c *chartCluster) stage(name string, begin func(*release, *testing.T), check func(*testing.T, *release)) {
	for _, r := range c.releases {
		if begin != nil {
			begin(r, c.t)
		}
	}
	c.releases = slices.DeleteFunc(c.releases, func(r *release) bool {
		return !c.t.Run(name+"/"+r.name, func(t *testing.T) { check(t, r) })
	})
}

// awaitQuiet waits for what follows a run, such as its Events and the counts in its Workflow's status.
func (c *chartCluster) awaitQuiet() {
	count, since := -1, time.Now()
	c.Eventually("the writes to end", func() error {
		if now := c.Proxy.Count(clustertest.Match{Verb: clustertest.Write}); now != count {
			count, since = now, time.Now()
		}
		return servertest.Equal("quiet", time.Since(since) > 1500*time.Millisecond, true)
	})
}

// noWrites passes over the Lease, which each start takes.
func (c *chartCluster) noWrites(isExpected func(clustertest.Request) bool) error {
	writes := slices.DeleteFunc(c.Proxy.Requests(clustertest.Match{Verb: clustertest.Write}), func(write clustertest.Request) bool {
		return write.Resource == "leases" || isExpected != nil && isExpected(write)
	})
	return servertest.Equal("the writes", fmt.Sprint(writes), "[]")
}

func (c *chartCluster) isPartOfRepair(write clustertest.Request) bool {
	return write.Resource == "events" || write.Subresource == "status" || slices.ContainsFunc(c.releases, func(r *release) bool {
		return slices.ContainsFunc(r.damaged, func(ref events.Ref) bool { return ref.Namespace == write.Namespace && ref.Name == write.Name })
	})
}

func (r *release) state() *engine.State {
	return r.cluster.Object(chartKindsVersion, r.kind, r.name).In(r.name).History().State
}

func (r *release) patch(t *testing.T, patch string) {
	_, err := r.cluster.Resource(t, chartKindsVersion, r.kind, r.name).Patch(t.Context(), r.name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	if err != nil {
		t.Errorf("patching %s with %q: %v", r.name, patch, err)
	}
}

// awaitRun waits until a run has succeeded and the instance is at rest. Unless that is a rollback, it must be ready.
func (r *release) awaitRun(t *testing.T, number int, plan string) {
	r.cluster.Await(t, chartKindsVersion, r.kind, r.name, r.name, func(instance *unstructured.Unstructured) error {
		r.cluster.dev.standInForOperators(t.Context(), r.cluster.client)
		status := kube.MapAt(instance.Object, "status")
		got := fmt.Sprintln(kube.ValueAt(status, "summary", "run"), kube.TextAt(status, "summary", "plan"), kube.TextAt(status, "summary", "phase"))
		switch {
		case plan != "rollback" && kube.Holds(instance.Object, "Stalled"):
			t.Fatalf("it has stalled: %s", kube.Encode(status["conditions"]))
		case got != fmt.Sprintln(number, plan, engine.Succeeded) || status["activePlan"] != nil || plan != "rollback" && !kube.Holds(instance.Object, "Ready"):
			return fmt.Errorf("the last run is %sand the conditions are %s", got, kube.Encode(status["conditions"]))
		}
		return nil
	})
}

func apiVersionOf(entry *engine.Entry) string {
	return schema.GroupVersion{Group: entry.Object.Group, Version: entry.Version}.String()
}

func (r *release) get(t *testing.T, entry *engine.Entry) *unstructured.Unstructured {
	return r.cluster.Get(t, apiVersionOf(entry), entry.Object.Kind, entry.Object.Namespace, entry.Object.Name)
}

// objects reads the release's objects, without hooks, from the cluster.
func (r *release) objects(t *testing.T) map[events.Ref]object {
	objects := map[events.Ref]object{}
	for entry := range r.state().Objects.All() {
		if entry.Release == "" || entry.IsHook() {
			continue
		}
		live := r.get(t, entry)
		if live == nil {
			continue
		}
		found := object{
			entry: entry, data: kube.MapAt(live.Object, "data"),
			isLabelled: live.GetLabels()[charts.LabelManagedBy] == charts.ManagedByHelm, isKept: live.GetAnnotations()["helm.sh/resource-policy"] == "keep",
		}
		delete(live.Object, "metadata")
		delete(live.Object, "status")
		found.content = string(kube.Encode(live.Object))
		objects[entry.Object] = found
	}
	return objects
}

func (r *release) sameAs(t *testing.T, earlier map[events.Ref]object) error {
	now := r.objects(t)
	for ref, before := range earlier {
		if now[ref].content != before.content || !now[ref].isLabelled {
			return fmt.Errorf("%s was %.600s\nand is %.600s", ref, before.content, now[ref].content)
		}
	}
	return servertest.Equal("the number of objects", len(now), len(earlier))
}

// damage deletes every Secret, and changes a label on one object of each other kind.
func (r *release) damage(t *testing.T) {
	kinds := map[string]bool{}
	for ref, made := range r.installed {
		client := r.cluster.Resource(t, apiVersionOf(made.entry), ref.Kind, ref.Namespace)
		var err error
		switch {
		case made.isSecret():
			err = client.Delete(t.Context(), ref.Name, metav1.DeleteOptions{})
		case kinds[ref.Kind]:
			continue
		default:
			patch := `{"metadata": {"labels": {"` + charts.LabelManagedBy + `": "someone"}}}`
			_, err = client.Patch(t.Context(), ref.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: "someone"})
		}
		r.cluster.must(err)
		kinds[ref.Kind], r.damaged = true, append(r.damaged, ref)
	}
}

func decodedValue(secret object, key string) string {
	value, _ := base64.StdEncoding.DecodeString(kube.TextAt(secret.data, key))
	return string(value)
}

func isCertificate(value string) bool { return strings.HasPrefix(value, "-----BEGIN CERTIFICATE") }

func (r *release) noteSecrets(objects map[events.Ref]object) {
	for ref, made := range objects {
		for _, field := range made.entry.Applied.Secrets {
			if value := decodedValue(made, field.Key); field.Rendered().Generated && !isCertificate(value) {
				r.generated[ref.String()+" "+field.Key] = value
			}
		}
	}
}

// wantSecretsKept holds every value to what it was at the install. A chart may renew a certificate, and salt a password's hash anew.
func (r *release) wantSecretsKept(t *testing.T, now map[events.Ref]object) {
	for ref, before := range r.installed {
		for key := range before.data {
			if !before.isSecret() {
				break
			}
			value := decodedValue(before, key)
			mayChange := isCertificate(value) || isCertificate(decodedValue(before, strings.TrimSuffix(key, ".key")+".crt")) || strings.Contains(value, "$2a$")
			if decodedValue(now[ref], key) != value && !mayChange {
				t.Errorf("%s of %s has changed", key, ref)
			}
		}
	}
}
