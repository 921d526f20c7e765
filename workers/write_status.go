package workers

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"time"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/projections"
)

const (
	// refusedFieldsPause is how long the workflow's fields are left out after a refusal, unless they or the spec change.
	refusedFieldsPause = time.Minute
	// statusErrorGracePeriod is how long the API server may answer a status write with errors before that counts as a refusal.
	statusErrorGracePeriod = 10 * time.Second
)

// statusAttempts is what a worker has learned by writing an incarnation's status.
type statusAttempts struct {
	// unrecorded holds problems that the history does not have yet, or is nil.
	unrecorded *events.StatusProblems
	// failingSince is zero unless the last write failed.
	failingSince time.Time
	// refusedFields hashes what was refused. retryFields is when to send it again, or zero if that cannot help.
	refusedFields [sha256.Size]byte
	retryFields   time.Time
	// retry is when a teardown may next spend time on its status.
	retry  time.Time
	streak statusStreak
}

// requireRecorded ends the round if the history has other problems with the status than these, so that the next round records them.
func (l *look) requireRecorded(problems events.StatusProblems) error {
	if problems == l.inc.state.Health().Status {
		return nil
	}
	l.inc.progress.attempts.unrecorded = &problems
	return resumeAt(loading)
}

// writeStatus never blocks a teardown. During one, a write that fails is only tried again later.
func (l *look) writeStatus(ctx context.Context) error {
	if l.inc.state.Deletion == nil {
		return l.tryStatus(ctx)
	}
	attempts := &l.inc.progress.attempts
	if began := l.now(); !began.Before(attempts.retry) {
		err := l.tryStatus(ctx)
		if err == nil || endsRound(err) {
			return err
		}
		l.warn(ctx, "the teardown goes on without its status", "error", err)
		// A write that hangs may take a tenth of the teardown's time at most.
		now := l.now()
		attempts.retry = now.Add(max(pollPeriod, 10*now.Sub(began)))
	}
	l.wakeAt(attempts.retry)
	return nil
}

// tryStatus writes only what differs, so that a settled instance is left alone across restarts too.
func (l *look) tryStatus(ctx context.Context) error {
	state, stored := l.inc.state, l.storedStatus()
	var unread error
	fields, leftOut := engine.StatusFields(state, l.loadedRevision, l.live, func(ref events.Ref) (map[string]any, bool) {
		object, err := l.childForStatus(ctx, ref)
		unread = cmp.Or(unread, err)
		fields, err := object.Fields()
		return fields, err == nil
	})
	if unread != nil {
		return unread
	}
	problems := state.Health().Status
	problems.Fields = leftOut
	if err := l.requireRecorded(problems); err != nil {
		return err
	}
	if fields == nil && stored.describes == state {
		return nil
	}
	problems, err := l.writeStatusOrOwnPart(ctx, fields, problems)
	if endsRound(err) {
		return err
	}
	if again := l.requireRecorded(problems); again != nil {
		return again
	}
	if err != nil {
		return fmt.Errorf("writing its status: %w", err)
	}
	if fields == nil && !l.inc.progress.attempts.streak.paused {
		l.storedStatus().describes = state
	}
	return nil
}

// childForStatus reads a child whose stored observation a new worker may have yet to reach, since a field would otherwise vanish until then.
func (l *look) childForStatus(ctx context.Context, ref events.Ref) (kube.Object, error) {
	cached, entry := l.cachedCopy(events.RoleChild, ref), l.inc.state.Objects.Get(ref)
	if cached != nil || entry.UID == "" || entry.Gone || entry.Deleting || !l.inc.state.Reachable(ref.Target) || l.worker.takenOver() {
		return parse(cached), nil
	}
	object, err := l.readChild(ctx, ref, entry.Version, entry.As)
	if forbidden(err) || err == nil && object.UID != entry.UID {
		return kube.Object{}, nil
	}
	return object, err
}

// writeStatusOrOwnPart leaves out the workflow's fields if they are refused, since Reckon's own part has the checkpoint.
// A refusal keeps its first wording: one that quoted the status would otherwise change the status without end.
func (l *look) writeStatusOrOwnPart(ctx context.Context, fields map[string]any, problems events.StatusProblems) (events.StatusProblems, error) {
	own := l.ownStatus(l.storedStatus().conditions)
	omitted := problems.FieldsRefused != "" && l.stillRefused(fields)
	whole := own
	if fields != nil && !omitted {
		whole = maps.Clone(fields)
		maps.Copy(whole, own)
	}
	err := l.putStatus(ctx, kube.Encode(whole))
	switch refusal := err; {
	case err == nil && l.inc.progress.attempts.streak.paused: // nothing was tried, so nothing is learned
		return problems, nil
	case err == nil && !omitted:
		problems.FieldsRefused = ""
	case fields != nil && !omitted && kube.RefusesContent(refusal):
		err = l.putStatus(ctx, kube.Encode(own))
		if err == nil {
			problems.FieldsRefused = cmp.Or(problems.FieldsRefused, kube.DescribeRefusal(refusal))
			l.omitFields(fields, refusal)
		}
	}
	attempts, now := &l.inc.progress.attempts, l.now()
	switch {
	case err == nil:
		problems.Refused, attempts.failingSince = "", time.Time{}
		if problems.FieldsRefused != "" {
			l.wakeAt(attempts.retryFields)
		}
	case kube.AnswerCode(err) != 0:
		attempts.failingSince = cmp.Or(attempts.failingSince, now)
		if kube.RefusesContent(err) || now.Sub(attempts.failingSince) >= statusErrorGracePeriod {
			problems.Refused = cmp.Or(problems.Refused, kube.DescribeRefusal(err))
		}
	}
	return problems, err
}

func (l *look) omitFields(fields map[string]any, refusal error) {
	attempts := &l.inc.progress.attempts
	attempts.refusedFields, attempts.retryFields = l.hashFields(fields), time.Time{}
	if !kube.TooLarge(refusal) {
		attempts.retryFields = l.now().Add(refusedFieldsPause)
	}
}

func (l *look) stillRefused(fields map[string]any) bool {
	attempts := &l.inc.progress.attempts
	return attempts.refusedFields == l.hashFields(fields) && (attempts.retryFields.IsZero() || l.now().Before(attempts.retryFields))
}

func (l *look) hashFields(fields map[string]any) [sha256.Size]byte {
	return sha256.Sum256(kube.Encode([]any{l.object.Generation, fields}))
}

// ownStatus gives Reckon's part of the status. A condition keeps its time for as long as its status stays the same.
func (l *look) ownStatus(stored []projections.Condition) map[string]any {
	state := l.inc.state
	status := projections.StatusOf(state)
	status.ObservedGeneration = l.object.Generation
	if status.Checkpoint == nil {
		status.Checkpoint = state.FoundCheckpoint
	}
	for i := range status.Conditions {
		condition := &status.Conditions[i]
		condition.ObservedGeneration, condition.LastTransitionTime = l.object.Generation, state.Time.Truncate(time.Second)
		for _, old := range stored {
			if old.Type == condition.Type && old.Status == condition.Status && !old.LastTransitionTime.Before(l.object.CreationTimestamp.Time) && !old.LastTransitionTime.IsZero() {
				condition.LastTransitionTime = old.LastTransitionTime
			}
		}
	}
	fields, _ := decode(kube.Encode(status)).(map[string]any)
	return fields
}

// putStatus writes a status unless the instance has it.
func (l *look) putStatus(ctx context.Context, wanted json.RawMessage) error {
	progress, stored, digest := &l.inc.progress, l.storedStatus().raw, sha256.Sum256(wanted)
	if bytes.Equal(wanted, stored) || progress.sent == digest && progress.stored == sha256.Sum256(stored) || reflect.DeepEqual(decode(wanted), decode(stored)) {
		progress.attempts.streak.paused = false
		return nil
	}
	until := progress.attempts.streak.pace(l.inc.state.Position, progress.written, l.now())
	if !until.IsZero() {
		l.wakeAt(until)
		return nil
	}
	if err := l.verifyHead(ctx); err != nil {
		return err
	}
	// The whole status is replaced. A merge patch would ignore a wrong UID and keep a predecessor's fields.
	err := l.patchInstance(ctx, kube.Patch{Status: true, Body: kube.Encode([]kube.Operation{
		kube.Test("/metadata/uid", l.object.UID),
		kube.Set("/metadata/resourceVersion", l.object.ResourceVersion),
		kube.Set("/status", wanted),
	})})
	if err == nil {
		progress.written, progress.sent, progress.stored = l.now(), digest, sha256.Sum256(l.storedStatus().raw)
	}
	return err
}
