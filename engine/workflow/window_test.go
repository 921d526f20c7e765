package workflow

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Paris goes forward at 01:00 UTC on 29 March 2026, and back at 01:00 UTC on 25 October.
func TestAWindowOpensOnceAndLastsItsDurationWhenTheClocksChange(t *testing.T) {
	const layout = "2006-01-02 15:04"
	window := Window{Schedule: "30 2 * * SUN", Duration: metav1.Duration{Duration: time.Hour}, TimeZone: "Europe/Paris"}
	for at, want := range map[string]string{
		"2026-03-29 00:59": "2026-03-29 01:00", "2026-03-29 01:59": "2026-03-29 01:00", "2026-03-29 02:00": "2026-04-05 00:30",
		"2026-10-25 00:30": "2026-10-25 00:30", "2026-10-25 01:29": "2026-10-25 00:30", "2026-10-25 01:30": "2026-11-01 01:30",
	} {
		now, _ := time.Parse(layout, at)
		if opens, err := window.Opens(now); err != nil || opens.Format(layout) != want {
			t.Errorf("at %s the window is that of %s, %v; want %s", at, opens.Format(layout), err, want)
		}
	}
}
