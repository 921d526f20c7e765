package workflow

import (
	"strings"
	"testing"
	"time"
)

func TestSchedulesAcrossAChangeOfTheClock(t *testing.T) {
	const layout = "2006-01-02 15:04"
	for _, test := range []struct{ schedule, zone, from, want string }{
		// Paris goes forward at 01:00 UTC on 29 March 2026, and back at 01:00 UTC on 25 October.
		{"30 2 * * *", "Europe/Paris", "2026-03-28 00:00", "28 01:30, 29 01:00, 30 00:30"},
		{"30 2 * * *", "Europe/Paris", "2026-10-24 00:00", "24 00:30, 25 00:30, 26 01:30"},
		{"30 2 * * *", "Europe/Paris", "2026-10-25 01:10", "26 01:30"},
		{"0,30 2,3 * * *", "Europe/Paris", "2026-03-29 00:00", "29 01:00, 29 01:30, 30 00:00"},
		{"30 2 * * 7", "Europe/Paris", "2026-03-23 00:00", "29 01:00, 05 00:30"},
		{"30 * * * *", "Europe/Paris", "2026-03-29 00:00", "29 00:30, 29 01:30, 29 02:30"},
		{"@hourly", "Europe/Paris", "2026-10-24 23:30", "25 00:00, 25 01:00, 25 02:00"},
		{"*/30 0-23 * * *", "Europe/Paris", "2026-10-25 00:00", "25 00:30, 25 01:00, 25 01:30, 25 02:00"},
		{"@every 24h", "Europe/Paris", "2026-10-24 00:30", "25 00:30, 26 00:30"},
		{"30 1 * * *", "America/New_York", "2026-11-01 00:00", "01 05:30, 02 06:30"},
		{"@daily", "America/Santiago", "2026-09-05 00:00", "05 04:00, 06 04:00, 07 03:00"}, // it skips midnight
		{"15 2 * * *", "Australia/Lord_Howe", "2026-10-02 00:00", "02 15:45, 03 15:30, 04 15:15"},
		{"30 2 * * *", "Europe/Paris", "2048-03-28 12:00", "29 01:00, 30 00:30"},
	} {
		at, err := time.Parse(layout, test.from)
		var ticks []string
		for len(ticks) <= strings.Count(test.want, ",") && err == nil {
			at, err = NextTick(test.schedule, test.zone, at)
			ticks = append(ticks, at.Format("02 15:04"))
		}
		if got := strings.Join(ticks, ", "); err != nil || got != test.want {
			t.Errorf("%q in %s from %s: got %s, %v; want %s", test.schedule, test.zone, test.from, got, err, test.want)
		}
	}
}

func TestSundayIsAlsoDaySeven(t *testing.T) {
	for days, want := range map[string]string{
		"7": "Sun", "0": "Sun", "1,7": "Mon Sun", "5-7": "Fri Sat Sun", "FRI-SUN": "Fri Sat Sun", "sat-7": "Sat Sun",
		"1-7/3": "Mon Thu Sun", "2-7/2": "Tue Thu Sat", "0-7": "Mon Tue Wed Thu Fri Sat Sun", "sun-sun": "Sun",
	} {
		monday := time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC)
		var got []string
		at, err := NextTick("0 3 * * "+days, "", monday)
		for ; err == nil && at.Before(monday.AddDate(0, 0, 7)); at, err = NextTick("0 3 * * "+days, "", at) {
			got = append(got, at.Format("Mon"))
		}
		if err != nil || strings.Join(got, " ") != want {
			t.Errorf("days %s: got %v, %v; want %s", days, got, err, want)
		}
	}
	for _, schedule := range []string{"0 3 * * 8", "0 3 * * 8-7", "0 3 * * 1-7/0", "0 3 * * x-7", ", 3 * * *", "@every -1h", "@every 0s"} {
		_, err := NextTick(schedule, "", time.Unix(0, 0))
		wantError(t, err, "is not a cron schedule")
	}
}

func TestARevisionWithAScheduleThatIsNowRefusedStillLoads(t *testing.T) {
	text := header + definesApp + "  plans:\n    - {name: backup, schedule: '@every -1h', steps: [{name: rest, sleep: 1s}]}\n"
	_, problems := Compile(parseOne(t, text), nil)
	wantError(t, problems.Errors(), "its period must be more than 0")
	stored := compiled(t, strings.Replace(text, "-1h", "1h", 1)).Bytes()
	if _, err := Load([]byte(strings.Replace(string(stored), "1h", "-1h", 1))); err != nil {
		t.Error(err)
	}
}
