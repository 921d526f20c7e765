package sim

import (
	"testing"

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
