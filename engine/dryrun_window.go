package engine

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/reckon-dev/reckon/events"
)

// Windows describes, by plan, the windows that the instance has. The error is about those that are not valid.
func (run DryRun) Windows() (map[string]string, error) {
	if !run.Revision.HasWindows() {
		return nil, nil
	}
	d, err := newDryRunner(run, &Run{})
	if err != nil {
		return nil, err
	}
	windows, scope := map[string]string{}, d.scope(events.Local)
	for _, plan := range d.revision.Plans {
		written := plan.Window
		switch {
		case written == nil:
		case written.Schedule.IsUnknown(scope) || written.Duration.IsUnknown(scope) || written.TimeZone.IsUnknown(scope):
			windows[plan.Name] = fmt.Sprintf("%s from %s", written.Duration.Source(), written.Schedule.Source())
		default:
			window, wrong := written.In(scope)
			if wrong != nil {
				err = errors.Join(err, errors.New(invalidWindow(plan.Name, wrong).Message))
			} else if window != nil {
				windows[plan.Name] = fmt.Sprintf("%s from %q, %s", window.Duration.Duration, window.Schedule, cmp.Or(window.TimeZone, "UTC"))
			}
		}
	}
	return windows, err
}
