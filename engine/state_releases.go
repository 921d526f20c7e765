package engine

import (
	"slices"
	"strconv"
	"strings"

	"github.com/reckon-dev/reckon/events"
)

// Release is a chart's release and the renders of it that may still be needed. It is never changed, only replaced.
type Release struct {
	events.Release
	// Renders has the oldest first. After a lost history it lacks those that have yet to be read again.
	Renders []*ChartRender `json:"renders,omitempty"`
}

// ChartRender is the result of one render command. It is never changed, only replaced.
type ChartRender struct {
	// Of one that failed, Rendered has only the id, the key and the release's name and namespace.
	events.Rendered
	Failure events.Problem `json:"failure,omitzero"`
	// Position is that of the record with the result.
	Position int64 `json:"position"`
	// Copied is as in [events.Result], and As the user who read those Secrets.
	Copied map[string]string `json:"copied,omitempty"`
	As     string            `json:"as,omitempty"`
	// Rotated lists those of Copied that have changed since. It calls for a change, whose start marks the render as outdated.
	Rotated []string `json:"rotated,omitempty"`
	// Outdated means that no change may use it, although a rollback still may.
	Outdated bool `json:"outdated,omitempty"`
}

func (r *ChartRender) failed() bool { return r.Failure.Reason != "" }

// usable is false of a nil render too.
func (r *ChartRender) usable() bool { return r != nil && !r.failed() }

// hooks gives those of one event, in the order in which they run.
func (r *ChartRender) hooks(event string) (hooks []events.ChartHook) {
	for _, hook := range r.Hooks {
		if slices.Contains(hook.Events, event) {
			hooks = append(hooks, hook)
		}
	}
	return hooks
}

// hookEvent names the hooks of a stage as Helm does.
func hookEvent(action events.ReleaseAction, stage events.ReleaseStage) string {
	if action == events.ReleaseTest {
		return string(action)
	}
	return string(stage) + "-" + string(action)
}

func (r *ChartRender) hasDeleteHooks() bool {
	return r.hooks(hookEvent(events.ReleaseDelete, events.StagePreHooks)) != nil || r.hooks(hookEvent(events.ReleaseDelete, events.StagePostHooks)) != nil
}

// Release returns the release with an id, or nil.
func (s *State) Release(id string) *Release {
	if i, found := s.findRelease(id); found {
		return s.Releases[i]
	}
	return nil
}

func (s *State) findRelease(id string) (int, bool) {
	return slices.BinarySearchFunc(s.Releases, id, func(release *Release, id string) int { return strings.Compare(release.ID, id) })
}

// Render returns the render with an id, or nil.
func (r *Release) Render(id string) *ChartRender {
	if i := slices.IndexFunc(r.Renders, func(render *ChartRender) bool { return render.ID == id }); i >= 0 {
		return r.Renders[i]
	}
	return nil
}

// id names the release in an event.
func (r *Release) id() events.ReleaseID {
	id := events.ReleaseID{Release: r.ID}
	if len(r.Renders) > 0 {
		id.Name = r.Renders[0].Release
	}
	if id.Name != "" && r.Target != events.Local {
		id.Name += " on " + r.Target
	}
	return id
}

// named lists the renders that the release names, which a checkpoint therefore does too.
func (r *Release) named() []string {
	ids := []string{r.Succeeded, r.Deployed}
	if r.Operation != nil {
		ids = append(ids, r.Operation.Render)
	}
	return slices.DeleteFunc(slices.Compact(ids), func(id string) bool { return id == "" })
}

// unread gives a render that the release names and the history has lost, or nothing.
func (r *Release) unread() string {
	for _, id := range r.named() {
		if r.Render(id) == nil {
			return id
		}
	}
	return ""
}

// lastApplied is the id of the render whose objects are the newest in the cluster, or is empty.
func (r *Release) lastApplied() string {
	if r.isHandedBack() {
		return r.Operation.Render
	}
	if r.Operation != nil && r.Operation.Action.Applies() && (r.Deployed == "" || r.Operation.Stage == events.StageObjects || r.Operation.Stage == events.StagePostHooks) {
		return r.Operation.Render
	}
	return r.Deployed
}

// isAt reports whether a render has been applied in full, hooks included, and nothing has been done to the release since. It is false of a nil release.
func (r *Release) isAt(render *ChartRender) bool {
	return r != nil && render != nil && r.Deployed == render.ID && (r.Operation == nil || r.Operation.Action == events.ReleaseTest)
}

// hookStamp is what marks the hooks of the present attempt. It is empty if none are wanted.
func (r *Release) hookStamp() string {
	if r == nil || r.Operation == nil {
		return ""
	}
	return hookEvent(r.Operation.Action, r.Operation.Stage) + "-" + strconv.FormatInt(r.Operation.Since, 10)
}

// ReleaseFailure says why a chart cannot be brought up to date in a target, if it cannot.
func (s *State) ReleaseFailure(target string) events.Problem {
	for _, release := range s.Releases {
		if release.Target != target {
			continue
		}
		if operation := release.Operation; operation != nil && operation.Action.Applies() && operation.Failure.Reason != "" {
			return operation.Failure
		}
		if last := len(release.Renders) - 1; last >= 0 && release.Renders[last].failed() {
			return release.Renders[last].Failure
		}
	}
	return events.Problem{}
}

// stuckBehind names a target that cannot catch up because of a chart, or is empty.
func (s *State) stuckBehind() string {
	for _, target := range sortedKeys(s.Behind) {
		if s.ReleaseFailure(target).Reason != "" {
			return target
		}
	}
	return ""
}

// IsHook reports whether the object is a chart's hook. That is no part of the instance's health, and its drift is not corrected.
func (e *Entry) IsHook() bool { return e.Hook != "" }

// hookRuns is true of a hook's Job or Pod, which holds no data whatever its resource's policy.
func (e *Entry) hookRuns() bool { return e.IsHook() && e.Object.Runs() }

// runsForTeardown is true of the Job or Pod of a delete hook that was made with no owner reference, as a teardown's are.
func (e *Entry) runsForTeardown() bool {
	isOf := func(stage events.ReleaseStage) bool {
		return strings.HasPrefix(e.Hook, hookEvent(events.ReleaseDelete, stage))
	}
	return e.hookRuns() && !e.Owned && (isOf(events.StagePreHooks) || isOf(events.StagePostHooks))
}
