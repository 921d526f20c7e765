package rollout

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/reckon-dev/reckon/events"
)

func (t *Turn) answer(seen events.RequestSeen) {
	message, err := t.honour(seen)
	answer := events.RequestAnswered{ID: seen.ID, Accepted: err == nil, Message: message, Run: t.Number}
	if err != nil {
		answer.Message, answer.Run = err.Error(), 0
	}
	answer.Message = Shorten(answer.Message)
	t.emit(answer)
}

func (t *Turn) honour(seen events.RequestSeen) (string, error) {
	request := seen.Request
	switch {
	case seen.Unreadable != "":
		return "", fmt.Errorf("the request cannot be read: %s", seen.Unreadable)
	case request.UID != t.Workflow.UID:
		return "", fmt.Errorf("the request is for UID %q, and this Workflow's is %s", request.UID, t.Workflow.UID)
	case !request.At.IsZero() && !request.At.After(t.Forgotten):
		return "", errors.New("the request is too old to tell whether it has been answered; make it again")
	case request.Run != 0 && request.Run != t.Number:
		return "", fmt.Errorf("the request is for rollout %d, and the present one is %d, of revision %s", request.Run, t.Number, t.Revision)
	}
	switch request.Action {
	case events.ActionApprove, events.ActionReject:
		return t.requestVerdict(request)
	case events.ActionRetry:
		return t.requestRetry(seen.ID, request)
	case events.ActionSkip:
		return t.requestSkip()
	case events.ActionSuspend:
		return t.requestSuspension(), nil
	case events.ActionResume:
		return t.requestResumption(), nil
	default:
		return "", fmt.Errorf("a Workflow takes approve, reject, retry, skip, suspend and resume, and not %q", request.Action)
	}
}

// verdict describes who answered, and why.
func verdict(verb string, request events.Request) string {
	if request.By != "" {
		verb += " by " + request.Author()
	}
	if request.Note != "" {
		verb += ": " + request.Note
	}
	return Shorten(verb)
}

func (t *Turn) requestVerdict(request events.Request) (string, error) {
	wave := t.waveWith(events.ApprovalAsked)
	switch {
	case wave == 0:
		return "", fmt.Errorf("no wave waits for approval, so there is nothing to %s", request.Action)
	case request.Step != "" && request.Step != strconv.Itoa(wave):
		return "", fmt.Errorf("it is wave %d that waits for approval, and not %q", wave, request.Step)
	case request.Action == events.ActionApprove:
		t.emit(events.WaveApproved{Wave: wave, Verdict: verdict("approved", request)})
		return fmt.Sprintf("wave %d of revision %s is approved", wave, t.Revision), nil
	}
	t.emit(events.WaveRejected{Wave: wave, Verdict: verdict("rejected", request)})
	return fmt.Sprintf("wave %d of revision %s is rejected", wave, t.Revision), nil
}

func (t *Turn) requestRetry(id string, request events.Request) (string, error) {
	failing := t.failing()
	if failing == "" && t.waveWith(events.ApprovalRejected) == 0 {
		return "", errors.New("the rollout has no failure, so there is nothing to retry")
	}
	failed := t.fleet().where(func(m *member) bool { return failing.Has(m.ID) && m.Pin == "" })
	degraded := failed.where(func(m *member) bool { return m.State == events.InstanceDegraded })
	if len(degraded) > t.Policy.MaxFailures {
		return "", fmt.Errorf("%s still Degraded, with no failed run to retry; mend that first, or skip to go on regardless", subject(degraded, "is", "are"))
	}
	stalled := failed.where(func(m *member) bool { return m.State == events.InstanceStalled })
	t.emit(events.RolloutRetried{Request: id, By: request.Author(), Instances: stalled.set()})
	if len(stalled) > 0 {
		return subject(stalled, "tries", "try") + " again, and then the rollout goes on", nil
	}
	return "the rollout goes on", nil
}

func (t *Turn) requestSkip() (string, error) {
	all := t.fleet()
	switch next := t.next(all); {
	case t.isHalted():
		failing := t.failing()
		t.emit(events.InstancesExcused{Instances: failing})
		return fmt.Sprintf("the rollout goes on despite %s", count(failing.Len(), "failure")), nil
	case len(next.awaited) > 0:
		t.emit(events.InstancesExcused{Instances: next.awaited.set()})
		return "the rollout goes on without " + names(next.awaited), nil
	case next.reason == ReasonPaused:
		t.emit(events.WavePassed{Wave: next.wave})
		return fmt.Sprintf("the pause after wave %d is skipped", next.wave), nil
	case next.reason == ReasonWindow:
		t.emit(events.WindowSkipped{Wave: next.wave})
		return fmt.Sprintf("wave %d goes on outside the window", next.wave), nil
	case next.reason == ReasonApproval || next.reason == ReasonRejected:
		return "", fmt.Errorf("wave %d needs an approval, not a skip; retry if it was rejected, then approve", next.wave)
	case next.reason == ReasonSuspended:
		return "", errors.New("the rollout is suspended; resume it first")
	case len(t.awaitingProof(all)) > 0:
		trying := all.where(t.isTrying)
		t.emit(events.InstancesExcused{Instances: trying.set()})
		return "the rollout goes on without " + names(trying), nil
	}
	return "", errors.New("there is nothing to skip")
}

func (t *Turn) requestSuspension() string {
	if t.Suspended {
		return "it is already suspended"
	}
	t.emit(events.Suspended{})
	return "suspended: no more instances are admitted, to this revision or a later one"
}

func (t *Turn) requestResumption() string {
	if !t.Suspended {
		return "it is not suspended"
	}
	t.emit(events.Resumed{})
	return "resumed"
}
