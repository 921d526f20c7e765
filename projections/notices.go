package projections

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

// NoticesOf lists what a record gives people to know, given the states before and after it. It goes by what has
// changed, so nothing that was already so is told. The notices have no receivers yet.
func NoticesOf(before, after *engine.State, record events.Record) []events.Notice {
	if after.Ended {
		return nil
	}
	n := noticer{explainer: &explainer{explained: map[string]bool{}}, before: before, after: after, record: record}
	n.failedRuns()
	n.approvals()
	standing := mainStanding(after)
	n.trouble(mainStanding(before), standing)
	if standing.State == Ready {
		n.recoveries()
	}
	return n.notices
}

type noticer struct {
	*explainer
	before, after *engine.State
	record        events.Record
	notices       []events.Notice
}

// add gives a notice an id that depends only on what sets it apart within its incarnation.
func (n *noticer) add(notice events.Notice, identity ...any) {
	notice.ID = events.Digest([]any{n.after.Instance.Incarnation(), notice.Type, identity})
	notice.Time = n.record.Time
	n.notices = append(n.notices, notice)
}

// next is what reckon why advises for a finding, or else that command itself.
func (n *noticer) next(matches func(finding) bool) string {
	var cause Cause
	findings := findingsOf(n.after)
	if i := slices.IndexFunc(findings, matches); i >= 0 {
		cause = n.follow(n.after, findings[i])
	}
	if len(cause.Next) == 0 {
		cause.Next = []string{n.reckon("why", n.after)}
	}
	if cause.Advice != "" {
		cause.Next = slices.Insert(cause.Next, 0, cause.Advice)
	}
	return strings.Join(cause.Next, ", or ")
}

func (n *noticer) failedRuns() {
	for _, decision := range n.record.Decisions {
		switch e := decision.(type) {
		case events.RunFailed:
			n.failedRun(cmp.Or(n.after.Run(e.Run), n.forgottenRun(e.Run)), e.Step, e.Problem)
		case events.Recovered: // whether these were told of was lost with the history
			for _, run := range n.after.Runs {
				if run.Phase == engine.Failed {
					n.failedRun(run, run.FailedStep, run.Failure)
				}
			}
		}
	}
}

// forgottenRun gives a run that the record has failed and then dropped, and may first have retried.
func (n *noticer) forgottenRun(number int) *engine.Run {
	run := *cmp.Or(n.before.Run(number), &engine.Run{Number: number})
	if run.Phase == engine.Failed {
		run.Resumed = n.record.Time
	}
	return &run
}

func (n *noticer) failedRun(run *engine.Run, step string, failure events.Problem) {
	if failure.Reason.ByRequest() {
		return
	}
	notice := events.Notice{
		Type: events.NoticeFailed, Run: run.Number, Plan: run.Plan, Step: engine.StepName(step), Reason: failure.Reason,
		Cause: placeIn(run, nil) + " failed: " + failure.Message,
		Next:  n.next(func(found finding) bool { return found.run == run }),
	}
	if step != "" {
		notice.Cause = fmt.Sprintf("%s failed at step %s: %s", placeIn(run, nil), notice.Step, failure.Message)
	}
	if run.Purpose == events.Operate || run.Purpose == events.Recover {
		notice.Subject = run.Plan
	}
	n.add(notice, run.Number, run.Resumed.UnixMilli())
}

// key stays the same for as long as one answer would settle the question.
func (q question) key() string {
	itemsDone := len(cmp.Or(q.step.Work, &engine.StepWork{}).Outputs)
	return fmt.Sprint(q.run.Number, q.step.Name, q.step.Attempt, itemsDone, q.step.Confirming)
}

func (n *noticer) approvals() {
	earlier := questionsOf(n.before)
	for _, q := range questionsOf(n.after) {
		if slices.ContainsFunc(earlier, func(old question) bool { return old.key() == q.key() }) {
			continue
		}
		n.add(events.Notice{
			Type: events.NoticeApproval, Run: q.run.Number, Plan: q.run.Plan, Step: engine.StepName(q.step.Name), Reason: events.ReasonApproval,
			Cause: placeIn(q.run, q.step) + ": " + q.step.Problem.Message,
			Next:  n.next(func(found finding) bool { return found.step == q.step }),
		}, q.key())
	}
}

// trouble tells of an instance that has become degraded, or has stalled for another reason than a run's failure.
func (n *noticer) trouble(was, is Standing) {
	notice := events.Notice{Reason: is.Reason, Cause: is.Message}
	isRunsFailure := slices.ContainsFunc(n.after.Runs, func(run *engine.Run) bool { return run.Phase == engine.Failed && run.Failure.Reason == is.Reason })
	switch {
	case is.Degraded && !was.Degraded:
		notice.Type = events.NoticeDegraded
	case is.State == Stalled && !is.Degraded && !isRunsFailure && (was.State != Stalled || was.Reason != is.Reason):
		notice.Type = events.NoticeFailed
	default:
		return
	}
	notice.Next = n.next(func(found finding) bool { return found.problem.Reason == is.Reason })
	n.add(notice, n.record.ID)
}

// recoveries is for an instance that is Ready. A plan that has failed may still not have recovered.
func (n *noticer) recoveries() {
	subjects := slices.Clone(n.after.Notices().Troubles)
	for _, notice := range n.notices {
		if notice.Type != events.NoticeApproval && !slices.Contains(subjects, notice.Subject) {
			subjects = append(subjects, notice.Subject)
		}
	}
	for _, plan := range subjects {
		stillFails := slices.ContainsFunc(failedPlans(n.after), func(concern Concern) bool { return concern.Subject == plan })
		runs := slices.ContainsFunc(n.after.Runs, func(run *engine.Run) bool { return run.Plan == plan && run.Unfinished() })
		switch {
		case plan == "":
			n.add(events.Notice{Type: events.NoticeRecovered, Cause: "it is ready again"}, n.record.ID)
		case !stillFails && !runs:
			n.add(events.Notice{Type: events.NoticeRecovered, Subject: plan, Plan: plan, Cause: "plan " + plan + " no longer needs attention"}, n.record.ID, plan)
		}
	}
}

func noticeConcerns(state *engine.State) []Concern {
	if delay := state.Notices().Delay; delay != "" {
		return []Concern{{Reason: ReasonNotifyFailed, Message: "a notice cannot be sent: " + delay}}
	}
	return nil
}
