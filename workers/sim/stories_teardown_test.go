package sim

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

func TestHandingAReleaseBackIsNotTakenForAnOrphaning(t *testing.T) {
	login, retained := resourceDesign{sort: aPassword, id: "login", name: "login"}, hookedChart
	retained.deletion, retained.after = policyRetain, login.id
	d := designOf(login, retained)
	// The hook is deleted only after the step's Job, and so after the release has been handed back.
	d.plans = []planDesign{{name: "delete", steps: []stepDesign{{sort: aJobStep, name: "backup"}}}}
	directDesign(t, d, func(s scene) {
		s.settle()
		s.remove(s.instance())
		s.settle()
		if s.instance() != nil || s.childOf(login) != nil || s.hub.Find(migration) != nil {
			t.Fatalf("the instance is %v, its Secret %v, and its hook %v", s.instance(), s.childOf(login), s.hub.Find(migration))
		}
		s.remove(s.hub.Find(model.Key{Kind: "Secret", Namespace: defaultNamespace, Name: charts.ReleaseSecretName("a-db", 1)}))
	})
}

func TestAReleaseThatIsNoLongerWantedIsHandedBackAfterAWipe(t *testing.T) {
	remote := resourceDesign{sort: aChart, id: "db", name: "db", remote: true}
	directDesign(t, designOf(settings, remote), func(s scene) {
		s.settle()
		s.stopAll()
		s.orphan()
		s.sites[1].wasDeselected = true
		_ = s.user(s.hub).Edit(s.hub.Find(s.suite.targets[0].key), func(tree map[string]any) { delete(kube.MapAt(tree, "metadata"), "labels") })
		s.wipe()
		s.runFor(lull)
		s.settle()
		if s.sites[1].Find(model.Key{Kind: "Secret", Namespace: defaultNamespace, Name: charts.ReleaseSecretName("a-db", 1)}) == nil {
			t.Fatalf("Helm has no release: %s", s.why(s.checker.lives[0]))
		}
	})
}

func TestATeardownIsToldOfByAWorkerThatHasYetToLoadTheWorkflow(t *testing.T) {
	d := designOf(settings)
	d.notifies, d.plans = true, []planDesign{{name: "delete", steps: []stepDesign{{sort: anApproval, name: "ask"}}}}
	directDesign(t, d, func(s scene) {
		s.settle()
		s.killWorker()
		s.remove(s.instance())
		s.runFor(time.Second)
		s.startWorker()
		s.runFor(lull)
		asks := func(about toldOf) bool { return about.Type == string(events.NoticeApproval) }
		if !slices.ContainsFunc(slices.Collect(maps.Values(s.checker.servers.told)), asks) {
			t.Fatal("nobody was told that the teardown waits for an approval")
		}
	})
}

func TestAnObjectThatReturnedInLostRecordsGetsAnotherTeardown(t *testing.T) {
	remote := settings
	remote.remote = true
	d := designOf(remote)
	d.attached, d.plans = true, []planDesign{planOf("deploy", aOnceJob)}
	directDesign(t, d, func(s scene) {
		child := model.Key{Kind: "ConfigMap", Namespace: defaultNamespace, Name: "a-settings"}
		selectAs := func(value string) {
			_ = s.user(s.hub).Edit(s.instance(), func(tree map[string]any) { model.Set(tree, value, "metadata", "labels", "managed") })
			s.settle()
		}
		s.settle()
		s.checker.lives[0].unselected = true
		selectAs("false")
		saved := s.log.Backup()
		selectAs("true")
		if s.sites[1].Find(child) == nil {
			t.Fatal("the workflow has not taken the object on again")
		}
		s.stopAll()
		s.remove(s.instance())
		s.rollBack(&saved)
		s.stopOutages()
		s.settle()
		if s.sites[1].Find(child) != nil || s.instance() != nil {
			t.Fatalf("its child is %v, and the object %v", s.sites[1].Find(child), s.instance())
		}
	})
}
