package sim

import (
	"runtime"
	"testing"
)

func TestRolloutsKeepEveryGuarantee(t *testing.T) {
	count := seeds(80, 30)
	report := Soak(t.Context(), SoakOptions{FirstSeed: FirstRolloutSeed, Seeds: count, Parallel: runtime.GOMAXPROCS(0)})
	for _, failure := range report.Failures {
		t.Errorf("%s: %s\nfor the story: go run ./workers/sim/soak -explain %d", failure.Guarantee, failure.Message, failure.Seed)
	}
	if report.Seeds != count {
		t.Errorf("%d of %d seeds were played", report.Seeds, count)
	}
	for _, k := range fleetActions {
		if report.Actions[k.name] == 0 {
			t.Errorf("%q never happened", k.name)
		}
	}
}
