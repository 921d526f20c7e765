package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

func TestAnInstanceOverALimitStallsAndOneBelowWorks(t *testing.T) {
	t.Parallel()
	k := widgets{servertest.Isolated(t, devcluster.Options{NoStandIn: true}), t}
	server := k.Start()
	k.define(`
  resources:
    - id: pages
      forEach: ${lists.range(int(self.spec.other))}
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${self.metadata.name}-${item}"}, data: {value: "${self.spec.value}"}}
    - id: quota
      when: ${self.spec.flag}
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: quota}, data: {large: "${string(quantity(self.spec.value).isGreaterThan(quantity('1Gi')))}"}}`)
	sized := func(name string, count, bytes int) widget {
		return k.create(name, fmt.Sprintf(`other: "%d", value: %s`, count, strings.Repeat("x", bytes)))
	}
	refused := []widget{sized("many", 1000, 70_000), sized("huge", 1000, 900_000), sized("large", 100, 700_000)}
	for _, w := range refused {
		w.AwaitCondition("Stalled", "resources[pages]: this takes the instance past the limit of 16 MiB")
		w.wantList("applies", w.commands(events.VerbApply), "")
	}
	spinning := k.create("spinning", `flag: true, other: "0", value: "1e999999999"`)
	spinning.AwaitCondition("Stalled", "is out of range")

	fits := sized("fits", 23, 700_000)
	fits.AwaitReady()
	fits.set(`"other": "24"`)
	fits.AwaitCondition("Stalled", "past the limit")
	// So large an instance keeps only a few runs.
	for _, count := range []string{"22", "23", "22", "23", "22"} {
		fits.set(`"other": "` + count + `"`)
		fits.AwaitReady()
	}
	if records := fits.History().Records; !slices.ContainsFunc(records, func(record events.Record) bool { return record.Snapshot != nil }) || records[0].Position == 1 {
		t.Error("the history was not trimmed at a snapshot")
	}
	server.Stop()
	k.Start()
	for _, w := range append(refused, spinning, fits) {
		w.Delete()
		w.AwaitGone()
	}
	k.wantAbsent(fits.configMap("0"), fits.configMap("22"))
}
