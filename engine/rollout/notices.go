package rollout

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/events"
)

// NoticesOf lists what a record gives people to know, given the states before and after it. The notices have no receivers yet.
func NoticesOf(before, after *State) (notices []events.Notice) {
	add := func(notice events.Notice) {
		// All of this is in the checkpoint, so a notice that is raised again after a wipe has the same id.
		notice.ID = events.Digest([]any{after.Workflow.UID, notice.Type, after.Number, notice.Step, after.Failures, after.Answered})
		notice.Time, notice.Run = after.Time, after.Number
		notices = append(notices, notice)
	}
	isNewRollout := before.Number != after.Number
	if after.isHalted() && (isNewRollout || !before.isHalted()) {
		add(after.haltNotice())
	}
	// A rollout that completed may have asked a question which then ceased to matter.
	isStale := before.Position == 0 && after.Completed
	if wave := after.waveWith(events.ApprovalAsked); wave > 0 && !isStale && (isNewRollout || wave != before.waveWith(events.ApprovalAsked)) {
		add(after.approvalNotice(wave))
	}
	if after.Completed && !after.isHalted() && len(after.Notices.Troubles) > 0 {
		add(events.Notice{Type: events.NoticeRecovered, Cause: "revision " + after.Revision + " is rolled out"})
	}
	return notices
}

func (s *State) haltNotice() events.Notice {
	next := []string{"apply a fix or the old file"}
	if s.Back {
		next[0] = "mend what keeps it from going back"
	}
	// An instance that is only degraded has no failed run, so a retry would be refused.
	if !slices.ContainsFunc(s.Failures, func(failure events.InstanceFailure) bool { return failure.State == events.InstanceDegraded }) {
		next = append(next, s.request(events.ActionRetry, ""))
	}
	return events.Notice{
		Type: events.NoticeFailed, Reason: ReasonHalted, Next: strings.Join(append(next, s.request(events.ActionSkip, "")), ", or "),
		Cause: fmt.Sprintf("the rollout of revision %s has halted: %s", s.Revision, s.describeFailures()),
	}
}

func (s *State) approvalNotice(wave int) events.Notice {
	step := fmt.Sprint(wave)
	return events.Notice{
		Type: events.NoticeApproval, Reason: ReasonApproval, Step: step,
		Cause: strings.TrimSuffix(fmt.Sprintf("wave %d of revision %s waits for approval: %s", wave, s.Revision, s.Policy.Waves[wave-1].Message), ": "),
		Next:  s.request(events.ActionApprove, step) + ", or " + s.request(events.ActionReject, step),
	}
}

// request writes a command that does nothing once another rollout has taken this one's place.
func (s *State) request(action events.Action, wave string) string {
	about := strings.TrimSpace(s.Workflow.Name + " " + wave)
	return fmt.Sprintf("reckon %s workflow/%s --run %d", action, about, s.Number)
}

// Raise adds a notice to the record that it follows from, so that the history has both or neither.
func (o Outcome) Raise(notice events.Notice) {
	raised := events.NoticeRaised{Notice: notice}
	o.Record.Facts = append(o.Record.Facts, raised)
	o.State.Notices, _ = o.State.Notices.After(raised)
}
