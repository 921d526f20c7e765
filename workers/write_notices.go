package workers

import (
	"context"
	"time"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/workers/internal/executor"
)

// noticeTimeout bounds one try of a message.
const noticeTimeout = 10 * time.Second

// raiseNotices adds to a round's record what the Workflow's receivers are to be told of it.
// A notice that none has asked for is recorded too, since its recovery may be wanted.
func (l *look) raiseNotices() {
	notify, outcome := l.definition.notify, l.ready.Outcome
	if len(notify.receivers) == 0 || outcome.Record == nil {
		return
	}
	for _, notice := range projections.NoticesOf(l.inc.state, outcome.State, *outcome.Record) {
		outcome.Raise(notify.addressed(notice))
	}
}

// checkReceivers has the Workflow read before a record is taken to have nobody to tell. A worker that
// has just started may not have loaded the Workflow yet, and a teardown does not wait for that.
func (l *look) checkReceivers() error {
	isKnown := len(l.definition.notify.receivers) > 0 || l.isWorkflowRead && l.definition.exists() || l.from.workflow == fromServer
	if isKnown || len(projections.NoticesOf(l.inc.state, l.ready.State, *l.ready.Record)) == 0 {
		return nil
	}
	return resumeAt(readingWorkflow)
}

// sendNotices sends one message to a receiver. It is a task of its own, so that no look waits for it.
func (w *Worker) sendNotices(ctx context.Context, workflowName, receiverID string) (wake time.Time) {
	var receiver *workflow.Receiver
	var message []projections.InstanceNotice
	now := w.now()
	w.locked(func() {
		box, notify := w.outboxOf(workflowName), w.definitionOf(workflowName).notify
		receiver = notify.receiver(receiverID)
		state := box.stateOf(receiverID)
		switch {
		case receiver == nil:
			delete(box.receivers, receiverID)
		case len(box.waiting) == 0:
		case now.Before(state.next):
			wake = state.next
		default:
			if now.Sub(state.next) >= restAfterMessages {
				state.messages = 0
			}
			message = box.nextMessage(notify, receiver)
		}
	})
	if message == nil {
		return wake
	}
	report := w.sendMessage(ctx, receiver, message)
	if ctx.Err() != nil {
		return wake
	}
	if hook := w.config.Hooks.Notified; hook != nil {
		hook(workflowName, len(message), report.Result.Outcome == events.Returned)
	}
	if report.Result.Outcome != events.Returned {
		w.logger.WarnContext(ctx, "a notice cannot be sent; will try again", "workflow", workflowName, "receiver", receiver.Name, "error", report.Result.Message)
	}
	now = w.now()
	w.locked(func() { wake = w.noteMessage(workflowName, receiver, message, report, now) })
	return wake
}

// sendMessage gives a report whose message names the request.
func (w *Worker) sendMessage(ctx context.Context, receiver *workflow.Receiver, message []projections.InstanceNotice) executor.Report {
	event := projections.EventOf(message)
	request, err := receiver.Request(event)
	if err != nil {
		return executor.Report{Result: events.Result{Outcome: events.Failed, Reason: events.ReasonExpression, Message: events.LogLine(err.Error())}}
	}
	request.Key, _ = event["id"].(string)
	request.Seconds = int(noticeTimeout / time.Second)
	command := events.Command{ID: request.Key, Verb: events.VerbHTTP, HTTP: &request}
	// With no instance in the order, nothing in an instance's namespace is read.
	report := w.config.Executor(events.Local).Execute(ctx, executor.Order{Command: command}, func(context.Context) (bool, error) { return true, nil })
	if report.Result.Outcome == events.Delayed {
		report.Result.Message = command.Subject() + ": " + report.Result.Message
	}
	return report
}

// noteMessage remembers how a try ended, wakes the instances for which that is news, and gives the time of the next. It needs the lock.
func (w *Worker) noteMessage(workflowName string, receiver *workflow.Receiver, message []projections.InstanceNotice, report executor.Report, now time.Time) time.Time {
	box, kind := w.outboxOf(workflowName), message[0].Type
	state := box.stateOf(receiver.ID)
	shown, why := state.delay(kind), receiver.Name+": "+report.Result.Message
	state.again, state.trouble = nil, ""
	if report.Result.Outcome == events.Returned {
		state.messages, state.failures = state.messages+1, 0
		state.next = now.Add(doubledPause(state.messages - singleMessages + 1))
		delete(state.refusals, kind)
		for _, notice := range message {
			if waiting := box.waiting[notice.Instance.Incarnation()]; waiting != nil {
				waiting.sent[delivery{notice.ID, receiver.ID}] = len(message)
				w.wakeFor(waiting, urgent)
			}
		}
		return state.next
	}
	if report.Result.Outcome == events.Delayed {
		state.again, state.trouble = message, why
	} else {
		state.refusals[kind] = refusal{now, why}
	}
	state.next = now.Add(max(doubledPause(state.failures), report.RetryAfter))
	state.failures++
	if state.delay(kind) != shown {
		w.wakeWaiting(workflowName)
	}
	return state.next
}
