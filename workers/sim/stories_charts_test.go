package sim

import (
	"testing"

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
