package sim

import (
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

func TestAChartsPasswordOutlastsAWipeAnUpgradeAndItsSecret(t *testing.T) {
	directDesign(t, designOf(resourceDesign{sort: aChart, id: "db", name: "db", chart: chartDesign{hooks: true, token: true}}), func(s scene) {
		login := model.Key{Kind: "Secret", Namespace: defaultNamespace, Name: "a-db-login"}
		s.settle()
		password := kube.TextAt(s.hub.Find(login).Tree, "data", passwordKey)
		s.wipe()
		s.set("value", "two")
		s.settle()
		s.remove(s.hub.Find(login))
		s.settle()
		if now := s.hub.Find(login); password == "" || now == nil || kube.TextAt(now.Tree, "data", passwordKey) != password {
			t.Errorf("the password was %q, and the Secret is now %v", password, now)
		}
		if ran := len(s.checker.charts.started); ran != 4 {
			t.Errorf("%d hook Jobs ran, want two for the install and two for the upgrade", ran)
		}
	})
}

func TestAnOrphanedReleaseIsTakenOverThoughTheLogIsWiped(t *testing.T) {
	directDesign(t, designOf(resourceDesign{sort: aChart, id: "db", name: "db", adopt: true, chart: chartDesign{hooks: true}}), func(s scene) {
		record := model.Key{Kind: "Secret", Namespace: defaultNamespace, Name: charts.ReleaseSecretName("a-db", 1)}
		isHelms := func() bool { return s.hub.Find(record).Labels[charts.LabelOwner] == charts.OwnerHelm }
		s.settle()
		s.orphan()
		s.settle()
		if s.hub.Find(record) == nil || !isHelms() {
			t.Fatal("Helm has no release")
		}
		s.bringBack()
		s.await("the take-over", func(*model.Object) bool { return !isHelms() })
		s.wipe()
		s.settle()
		if ran := len(s.checker.charts.started); ran != 2 || !saysReady(s.instance()) || isHelms() {
			t.Errorf("%d hook Jobs ran, want the two of the install; the instance is %v", ran, s.instance().Tree["status"])
		}
	})
}

var (
	hookedChart = resourceDesign{sort: aChart, id: "db", name: "db", chart: chartDesign{hooks: true}}
	migration   = model.Key{Group: "batch", Kind: "Job", Namespace: defaultNamespace, Name: "a-db-migrate"}
)

func TestAHookStaysWithAChartThatGetsAnotherID(t *testing.T) {
	d := designOf(hookedChart)
	d.edits = []editDesign{{sort: renameResource, resource: hookedChart.id}}
	directDesign(t, d, func(s scene) {
		hook := events.Ref{Target: events.Local, Group: migration.Group, Kind: migration.Kind, Namespace: migration.Namespace, Name: migration.Name}
		wantNewID := func(when string) {
			s.settle()
			if entry := s.state().Objects.Get(hook); entry == nil || entry.Resource != "dbb" {
				t.Fatalf("%s, the hook's entry is %+v", when, entry)
			}
		}
		s.settle()
		s.rewrite(s.suite.edition(func(e *edition) bool { return e.revision != nil && e.revision.Resource("dbb") != nil }))
		wantNewID("after the edit")
		s.wipe()
		s.stopOutages()
		wantNewID("after a wipe")
	})
}

// loseSightOfHook leaves a hook's Job with Reckon's finalizer, with no labels, and in no history.
func (s scene) loseSightOfHook() {
	s.await("a hook's Job", func(object *model.Object) bool { return object.Key == migration })
	s.stopAll()
	_ = s.user(s.hub).Edit(s.hub.Find(migration), func(tree map[string]any) { delete(kube.MapAt(tree, "metadata"), "labels") })
	s.wipe()
	s.stopOutages()
	s.settle()
}

func TestADeletedJobThatNoHistoryKnowsMakesWayForTheNext(t *testing.T) {
	directDesign(t, designOf(hookedChart), func(s scene) {
		s.loseSightOfHook()
		s.remove(s.hub.Find(migration))
		s.runFor(lull)
		s.settle()
		if !saysReady(s.instance()) {
			t.Fatalf("the instance is not ready: %v", kube.Condition(s.instance().Tree, "Ready"))
		}
	})
}

func TestAnAdoptedHookIsReplacedAlthoughTheGarbageCollectorComesBetween(t *testing.T) {
	directDesign(t, designOf(hookedChart), func(s scene) {
		s.loseSightOfHook()
		s.ask(events.ActionAdopt)
		s.await("a deleted Job", func(object *model.Object) bool { return object.Key == migration && object.Terminating() })
		s.collect()
		s.runFor(lull)
		s.settle()
		if !saysReady(s.instance()) {
			t.Fatalf("the instance is not ready: %v", kube.Condition(s.instance().Tree, "Ready"))
		}
	})
}

func TestAHookThatWasMadeAgainJustBeforeASuspensionIsSweptAndRunsLater(t *testing.T) {
	directDesign(t, designOf(hookedChart), func(s scene) {
		s.settle()
		first := s.hub.Find(migration).UID
		s.set("value", "two")
		s.await("another Job", func(object *model.Object) bool { return object.Key == migration && object.UID != first })
		s.killWorker()
		s.ask(events.ActionSuspend)
		s.startWorker()
		s.settle()
		s.ask(events.ActionResume)
		s.settle()
		if ran := len(s.checker.charts.started); ran != 4 {
			t.Errorf("%d hook Jobs ran, want two for the install and two for the upgrade", ran)
		}
	})
}

func TestAChartLeavesItsTargetsThoughItsNamespaceAndTheLogGoTogether(t *testing.T) {
	d := designOf(resourceDesign{sort: aChart, id: "db", name: "db", remote: true})
	d.attached = true
	directDesign(t, d, func(s scene) {
		server := model.Key{Group: "apps", Kind: "Deployment", Namespace: defaultNamespace, Name: "a-db-server"}
		s.settle()
		if s.sites[1].Find(server) == nil {
			t.Fatal("the chart is not installed")
		}
		s.stopAll()
		s.remove(s.hub.Find(model.Key{Kind: "Namespace", Name: defaultNamespace}))
		s.collect()
		s.wipe()
		s.until(s.undeleted, func() bool { return false })
		if s.sites[1].Find(server) != nil || s.instance() != nil {
			t.Fatalf("the server is %v, and the instance %v", s.sites[1].Find(server), s.instance())
		}
	})
}

func TestAChartDoesNotOverwriteThePasswordOfASecretThatItAdopts(t *testing.T) {
	directDesign(t, designOf(resourceDesign{sort: aChart, id: "db", name: "db"}), func(s scene) {
		key := model.Key{Kind: "Secret", Namespace: defaultNamespace, Name: "a-db-login"}
		s.settle()
		login := s.hub.Find(key)
		s.remove(s.instance())
		s.settle()
		s.addStranger(s.hub, key, login, map[string]any{})
		s.create(s.suite.instances[0], nil)
		s.settle()
		s.request(s.checker.lives[1], events.Request{Action: events.ActionAdopt})
		s.settle()
		if run := failedRun(s.state()); run == nil || !strings.Contains(run.Failure.Message, "would replace its value of password") {
			t.Errorf("the run has not failed for the password; failure: %+v", s.failure)
		}
	})
}

func TestGivingUpATakeOverDoesNotAskToDeleteWhatGoesBackToHelm(t *testing.T) {
	chart := resourceDesign{sort: aChart, id: "db", name: "db", adopt: true}
	d := designOf(chart, settings)
	d.edits = []editDesign{{sort: removeResource, resource: chart.id}}
	directDesign(t, d, func(s scene) {
		record := model.Key{Kind: "Secret", Namespace: defaultNamespace, Name: charts.ReleaseSecretName("a-db", 1)}
		login := model.Key{Kind: "Secret", Namespace: defaultNamespace, Name: "a-db-login"}
		s.settle()
		s.orphan()
		s.settle()
		s.bringBack() // Its first run takes the release over, and then stalls at the orphaned ConfigMap.
		s.settle()
		if s.hub.Find(record).Labels[charts.LabelOwner] == charts.OwnerHelm {
			t.Fatal("the release has not been taken over")
		}
		s.revise(s.suite.revisions[0], s.random)
		s.settle()
		s.remove(s.childOf(settings))
		s.until(s.unready, func() bool { return false })
		if asked := approval(s.state()); asked.Action != "" || s.hub.Find(login) == nil || s.hub.Find(record).Labels[charts.LabelOwner] != charts.OwnerHelm {
			t.Fatalf("it asks for %+v: %s", asked, s.why(s.checker.lives[1]))
		}
	})
}
