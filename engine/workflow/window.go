package workflow

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
)

const fieldWindow = "window"

// Window is the time from each tick of a cron schedule.
type Window struct {
	Schedule string          `json:"schedule"`
	Duration metav1.Duration `json:"duration"`
	TimeZone string          `json:"timeZone,omitempty"`
}

// Opens gives, in UTC, the start of the window that is open at a time, or else of the next.
func (w Window) Opens(at time.Time) (time.Time, error) {
	return NextTick(w.Schedule, w.TimeZone, at.Add(-w.Duration.Duration))
}

// Local gives a time as the window's own clock shows it.
func (w Window) Local(at time.Time) time.Time {
	zone, err := loadZone(w.TimeZone)
	if err != nil {
		return at
	}
	return at.In(zone)
}

// PlanWindow is a plan's window as it is written. Each field may hold expressions over self and the uses.
type PlanWindow struct {
	Schedule, Duration, TimeZone *expr.Template
}

// HasWindows reports whether any plan has a window.
func (r *Revision) HasWindows() bool {
	return slices.ContainsFunc(r.Plans, func(plan *Plan) bool { return plan.Window != nil })
}

// In gives an instance's window, or nil if its schedule is empty.
func (p *PlanWindow) In(scope expr.Scope) (*Window, error) {
	var window Window
	var err error
	if window.Schedule, err = p.Schedule.Text(scope); err != nil || window.Schedule == "" {
		return nil, err
	}
	duration, err := p.Duration.Text(scope)
	if err != nil {
		return nil, err
	}
	if p.TimeZone != nil {
		if window.TimeZone, err = p.TimeZone.Text(scope); err != nil {
			return nil, err
		}
	}
	window.Duration.Duration, err = parseWindowDuration(duration)
	if err != nil {
		return nil, fmt.Errorf("its duration %w", err)
	}
	if err := cmp.Or(checkWindowSchedule(window.Schedule), checkZone(window.TimeZone)); err != nil {
		return nil, err
	}
	return &window, nil
}

func windowFormat(description string) *schema.Schema {
	return schema.ObjectOf(schema.Fields{
		"schedule": textField("A cron schedule for when the window opens, such as \"0 2 * * SAT\"."),
		"duration": textField("How long it stays open, such as 3h."),
		"timeZone": textField("The schedule's time zone, such as Europe/Paris; UTC by default."),
	}).Require("schedule", "duration").Describe(description)
}

// rolloutWindow gives nil if there is none.
func (c *compiler) rolloutWindow(n document.Node) *Window {
	if !n.IsObject() {
		return nil
	}
	c.checkWindowFields(n, func(string) bool { return true })
	duration, _ := parseWindowDuration(n.Get("duration").Text()) // just checked
	return &Window{Schedule: n.Get("schedule").Text(), Duration: metav1.Duration{Duration: duration}, TimeZone: n.Get("timeZone").Text()}
}

// planWindow gives nil if there is none.
func (c *compiler) planWindow(n document.Node, plan *Plan) *PlanWindow {
	if !n.IsObject() {
		return nil
	}
	if plan.Name == planDelete {
		c.KeyErrorf(n, "a deletion does not wait, since it would hold up its namespace too; to choose its time, give the plan an approve step")
	}
	c.checkWindowFields(n, func(text string) bool { return !strings.Contains(text, "${") })
	at := site{area: inInputs}
	return &PlanWindow{
		Schedule: c.optionalText(n.Get("schedule"), at), Duration: c.template(n.Get("duration"), at.wanting(schema.String())), TimeZone: c.optionalText(n.Get("timeZone"), at),
	}
}

func (c *compiler) checkWindowFields(n document.Node, isLiteral func(text string) bool) {
	check := func(field string, test func(string) error) {
		text, isText := n.Get(field).Value.(string)
		if !isText || !isLiteral(text) {
			return
		}
		if err := test(text); err != nil {
			c.Errorf(n.Get(field), "%v", err)
		}
	}
	check("schedule", checkWindowSchedule)
	check("timeZone", checkZone)
	check("duration", func(text string) error {
		_, err := parseWindowDuration(text)
		return err
	})
}

func checkWindowSchedule(schedule string) error {
	if _, err := NextTick(schedule, "", time.Unix(0, 0)); err != nil {
		return err
	}
	if strings.HasPrefix(strings.TrimSpace(schedule), "@every") {
		return fmt.Errorf(`%q does not name the times at which the window opens, as "0 2 * * SAT" does`, schedule)
	}
	return nil
}

func checkZone(name string) error {
	_, err := loadZone(name)
	return err
}

func parseWindowDuration(text string) (time.Duration, error) {
	duration, err := expr.ParseDuration(text)
	if err == nil && duration == 0 {
		err = errors.New("must be more than 0, or the window would never be open")
	}
	return duration, err
}
