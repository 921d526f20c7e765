package workflow

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // a schedule must work on a machine with no time zone database

	"github.com/robfig/cron/v3"
)

const (
	// everyHour is a parsed hour field that names all 24.
	everyHour = 1<<24 - 1
	sunday    = 7
)

// NextTick gives, in UTC, the first time after the given one that a cron schedule names. An empty zone is UTC.
//
// A schedule that names its hours follows the wall clock: a time that occurs twice counts the first time, and one
// that is skipped counts at the jump. Any other schedule follows elapsed time.
func NextTick(schedule, timeZone string, after time.Time) (time.Time, error) {
	zone, err := loadZone(timeZone)
	if err != nil {
		return time.Time{}, err
	}
	schedule = strings.TrimSpace(schedule)
	if strings.Contains(schedule, "TZ=") {
		return time.Time{}, fmt.Errorf("schedule %q names a time zone; use timeZone", schedule)
	}
	parsed, err := parseSchedule(schedule)
	if err != nil {
		return time.Time{}, fmt.Errorf(`%q is not a cron schedule such as "0 3 * * *" or "@every 1h": %w`, schedule, err)
	}
	var next time.Time
	if calendar, ok := parsed.(*cron.SpecSchedule); ok && calendar.Hour&everyHour != everyHour {
		next = nextByWallClock(calendar, zone, after)
	} else {
		next = parsed.Next(after.In(zone)) // a parsed schedule takes the zone of the time that it is given
	}
	if next.IsZero() {
		return time.Time{}, fmt.Errorf("schedule %q names a day that never comes", schedule)
	}
	return next.UTC(), nil
}

func parseSchedule(schedule string) (cron.Schedule, error) {
	// The library would run these every second.
	if text, ok := strings.CutPrefix(schedule, "@every "); ok {
		if period, err := time.ParseDuration(text); err == nil && period <= 0 {
			return nil, errors.New("its period must be more than 0")
		}
	}
	if fields := strings.Fields(schedule); len(fields) == 5 {
		if slices.ContainsFunc(fields, func(field string) bool { return strings.Trim(field, ",") == "" }) {
			return nil, errors.New("a field is empty")
		}
		days := strings.Split(fields[4], ",")
		for i, day := range days {
			days[i] = sundayAsZero(day)
		}
		fields[4] = strings.Join(days, ",")
		schedule = strings.Join(fields, " ")
	}
	return cron.ParseStandard(schedule)
}

// sundayAsZero spells out a day, or a range of days, that ends on Sunday as day 7. Cron allows that, and the library does not.
func sundayAsZero(days string) string {
	span, stepText, stepped := strings.Cut(days, "/")
	firstText, lastText, ranged := strings.Cut(span, "-")
	first, step := dayNumber(firstText), 1
	if stepped {
		step, _ = strconv.Atoi(stepText) // what is no number is left for the library to refuse
	}
	endsOnSeven := !ranged && first == sunday || dayNumber(lastText) == sunday || first > 0 && strings.EqualFold(lastText, "sun")
	if !endsOnSeven || first < 0 || first > sunday || step < 1 {
		return days
	}
	var list []string
	for day := first; day <= sunday; day += min(step, sunday+1) {
		list = append(list, strconv.Itoa(day%sunday))
	}
	return strings.Join(list, ",")
}

// dayNumber is -1 for what is neither a number nor a day's name.
func dayNumber(text string) int {
	if number, err := strconv.Atoi(text); err == nil {
		return number
	}
	return slices.Index([]string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"}, strings.ToLower(text))
}

// nextByWallClock searches wall-clock readings. It holds them as times in UTC, where none is skipped or repeated.
func nextByWallClock(calendar *cron.SpecSchedule, zone *time.Location, after time.Time) time.Time {
	for reading := calendar.Next(after.UTC().Add(offsetAt(after, zone))); !reading.IsZero(); reading = calendar.Next(reading) {
		if next := whenReached(reading, zone); next.After(after) {
			return next
		}
	}
	return time.Time{}
}

// whenReached gives the first moment at which a zone's clock shows a reading, or jumps past it.
func whenReached(reading time.Time, zone *time.Location) time.Time {
	var moment time.Time
	for _, nearby := range []time.Duration{-24 * time.Hour, 24 * time.Hour} {
		offset := offsetAt(reading.Add(nearby), zone)
		moment = reading.Add(-offset)
		if offsetAt(moment, zone) == offset {
			return moment
		}
	}
	_, jump := moment.In(zone).ZoneBounds()
	return jump
}

func offsetAt(moment time.Time, zone *time.Location) time.Duration {
	_, seconds := moment.In(zone).Zone()
	return time.Duration(seconds) * time.Second
}

// checkSchedules is not part of compiling, so that a stored revision whose schedule is now refused still loads.
func (k *checker) checkSchedules() {
	for _, plan := range k.spec.Get("plans").Items() {
		schedule := plan.Get("schedule")
		if text := schedule.Text(); text != "" && !strings.Contains(text, "${") {
			if _, err := NextTick(text, "", time.Unix(0, 0)); err != nil {
				k.Errorf(schedule, "%v", err)
			}
		}
	}
}

func loadZone(name string) (*time.Location, error) {
	zone, err := time.LoadLocation(name)
	// Local would mean something else on each worker.
	if err != nil || name == "Local" {
		return nil, fmt.Errorf("%q is not a time zone such as UTC or Europe/Paris", name)
	}
	return zone, nil
}
