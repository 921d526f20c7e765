package inspect

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reckon-dev/reckon/engine/rollout"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/output"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/projections/story"
)

// Phases are in the order in which a reader cares about them.
var Phases = []rollout.Phase{rollout.Failed, rollout.Updating, rollout.Unseen, rollout.Waiting, rollout.Deferred, rollout.Pinned, rollout.Updated}

var phaseMarks = map[rollout.Phase]mark{
	rollout.Failed: markFailed, rollout.Updating: markBusy, rollout.Unseen: markWaiting, rollout.Waiting: markWaiting,
	rollout.Deferred: markPassed, rollout.Pinned: markPassed, rollout.Updated: markDone,
}

// Tree is as [Report.Tree].
func (r RolloutReport) Tree(palette output.Palette, now time.Time) string {
	p := &page{palette: palette, now: now}
	fmt.Fprintf(p, "%s %s: %s\n%s\n", palette.Paint(output.Strong, r.Ref().String()),
		palette.Paint(StyleOf(projections.Standing{State: r.State()}), r.Predicate()), output.Line(r.wait()), palette.Paint(output.Faint, r.facts(p)))
	if r.Number > 0 {
		fmt.Fprintf(p, "\n%s\n", tallyOf(r.Counts))
	}
	for _, wave := range r.Waves {
		title := palette.Paint(output.Strong, fmt.Sprint("Wave ", wave.Number)) + "  " + palette.Paint(output.Faint, story.Wave(wave.Number, wave.Wave))
		p.section(title, r.waveBranches(wave))
	}
	p.listing("Instances", r.instanceBranches(r.Unplaced))
	var failures []branch
	failed := r.instancesIn(rollout.Failed)
	for _, failure := range r.Failures {
		if slices.ContainsFunc(failed, func(now rollout.InstanceSummary) bool { return now.ID == failure.ID && now.Message == failure.Message }) {
			continue // its wave shows it
		}
		failures = append(failures, branch{mark: markFailed, columns: []string{story.Qualified(failure.Namespace, failure.Name), string(failure.State)}, note: failure.Message})
	}
	p.listing("Failures", failures)
	if r.NotifyFailure != "" {
		p.listing("Warnings", []branch{{mark: markWarning, note: r.NotifyFailure}})
	}
	switch advice, next := r.next(); {
	case r.Reason == rollout.ReasonHalted:
		fmt.Fprintf(p, "\nNext: %s\n", output.Line(projections.WhyOptions{}.Command("reckon why", r.Ref())))
	case len(next) > 0:
		fmt.Fprintf(p, "\nNext: %s\n", output.Line(strings.TrimPrefix(advice+", or "+strings.Join(next, ", or "), ", or ")))
	}
	return p.String()
}

func (r RolloutReport) facts(p *page) string {
	var facts []string
	add := func(holds bool, format string, args ...any) {
		if holds {
			facts = append(facts, fmt.Sprintf(format, args...))
		}
	}
	add(r.Number > 0, "rollout %d", r.Number)
	add(r.Revision != "", "revision %s", r.Revision)
	add(r.Stable != "" && r.Stable != r.Revision, "from %s", r.Stable)
	add(!p.now.IsZero() && !r.Started.IsZero(), "started %s ago", story.Duration(p.now.Sub(r.Started).Truncate(time.Second)))
	add(r.Suspended && r.Reason != rollout.ReasonSuspended, "suspended")
	if window := r.Window; window != nil {
		add(true, "window of %s from %q %s", story.Duration(window.Duration.Duration), window.Schedule, cmp.Or(window.TimeZone, "UTC"))
	}
	add(true, "uid %s", r.UID)
	return strings.Join(facts, ", ")
}

func tallyOf(counts rollout.Counts) string {
	text := fmt.Sprintf("%d of %d updated", counts.Updated, counts.Total)
	if counts.Failed > 0 {
		text += fmt.Sprintf(", %d failed", counts.Failed)
	}
	if counts.Pinned > 0 {
		text += fmt.Sprintf(", %d pinned", counts.Pinned)
	}
	return text
}

// waveBranches has the approval, the instances and the pause, in the order in which they come.
func (r RolloutReport) waveBranches(wave rollout.WaveSummary) []branch {
	var branches []branch
	switch progress := wave.Progress; {
	case !wave.Approve:
	case progress.Approval == events.ApprovalAsked:
		branches = append(branches, branch{mark: markBusy, note: strings.TrimSuffix("waits for approval: "+wave.Message, ": ")})
	case progress.Approval == events.ApprovalRejected:
		branches = append(branches, branch{mark: markFailed, note: progress.Verdict})
	case progress.Approval == events.ApprovalGiven:
		branches = append(branches, branch{mark: markDone, note: progress.Verdict})
	}
	branches = append(branches, r.instanceBranches(wave.Instances)...)
	if len(wave.Instances) == 0 && r.Source == FromHistory && len(r.Unplaced) == 0 {
		branches = append(branches, branch{mark: markPassed, note: "no instance is in it"})
	}
	switch {
	case wave.Progress.Passed:
		branches = append(branches, branch{mark: markDone, note: "the pause is over"})
	case isPausing(wave):
		branches = append(branches, branch{mark: markBusy, note: "paused until " + wave.Progress.PausedAt.Add(wave.Pause.Duration).Format(time.RFC3339)})
	}
	return branches
}

// instanceBranches names a few of each phase, so that a wave of thousands fits on a screen.
func (r RolloutReport) instanceBranches(instances []rollout.InstanceSummary) (branches []branch) {
	const mostNamed = 5
	for _, phase := range Phases {
		members := InPhase(instances, phase)
		named := members
		if len(members) > mostNamed+1 {
			named = members[:mostNamed]
		}
		for _, instance := range named {
			columns := []string{story.Qualified(instance.Namespace, instance.Name), string(phase)}
			branches = append(branches, branch{mark: phaseMarks[phase], columns: columns, note: r.NoteOn(instance)})
		}
		if more := len(members) - len(named); more > 0 {
			branches = append(branches, branch{mark: phaseMarks[phase], columns: []string{fmt.Sprintf("%d more", more), string(phase)}})
		}
	}
	return branches
}

// NoteOn says what an instance's phase does not.
func (r RolloutReport) NoteOn(instance rollout.InstanceSummary) string {
	var notes []string
	switch {
	case instance.PinUnknown:
		notes = append(notes, fmt.Sprintf("its pin %q names no revision, so it stays on %s", instance.Pin, instance.Revision))
	case instance.Pin != "":
		notes = append(notes, "pinned to "+instance.Pin)
	case instance.Revision != "" && instance.Revision != r.Revision:
		notes = append(notes, "on revision "+instance.Revision)
	case instance.Phase == rollout.Updated && !instance.Admitted && r.Revision != r.Stable:
		notes = append(notes, "needed no run")
	}
	if instance.Suspended {
		notes = append(notes, "suspended")
	}
	if instance.Excused && instance.State != events.InstanceReady {
		notes = append(notes, "does not count")
	}
	switch {
	case instance.State == events.InstanceReady && instance.Phase == rollout.Failed:
		notes = append(notes, "Ready again")
	case instance.State != events.InstanceReady && instance.State != "":
		notes = append(notes, strings.TrimSuffix(string(instance.State)+": "+instance.Message, ": "))
	}
	return strings.Join(notes, "; ")
}
