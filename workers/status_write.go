package workers

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"time"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

const (
	// refusedFieldsPause is how long the workflow's fields are left out after a refusal, unless they or the spec change.
	refusedFieldsPause = time.Minute
	// passingTrouble is how long the API server may answer a status write with errors before that counts as a refusal.
	passingTrouble = 10 * time.Second
)

// statusAttempts is what a worker has learned by writing an incarnation's status.
type statusAttempts struct {
	// unrecorded is nil unless the history has yet to hear of it.
	unrecorded *events.StatusProblems
	// failingSince is zero unless the last write failed.
	failingSince time.Time
	// refusedFields hashes what was refused. retryFields is when to offer it again, or zero if that cannot help.
	refusedFields [sha256.Size]byte
	retryFields   time.Time
	// retry is when a teardown may next spend time on its status.
	retry  time.Time
	streak statusStreak
}

// learnStatus puts in the history what only writing the status shows, so that all who read it can tell.
func (l *look) learnStatus(turn *engine.Turn) {
	attempts := &l.inc.progress.attempts
	switch found := attempts.unrecorded; {
	case found == nil:
	case *found == turn.Health().Status || turn.Ended:
		attempts.unrecorded = nil
	default:
		turn.Learn(events.StatusTried{StatusProblems: *found})
	}
}

// recordFirst starts another round if the history has other problems with the status than these.
func (l *look) recordFirst(problems events.StatusProblems) error {
	if problems == l.inc.state.Health().Status {
		return nil
	}
	l.inc.progress.attempts.unrecorded = &problems
	return errAgain
}

// writeStatus never holds up a teardown: then a write that fails is only tried again later.
func (l *look) writeStatus(ctx context.Context) error {
	if l.inc.state.Deletion == nil {
		return l.tryStatus(ctx)
	}
	attempts := &l.inc.progress.attempts
	if began := l.config.Now(); !began.Before(attempts.retry) {
		err := l.tryStatus(ctx)
		if err == nil || errors.Is(err, errAgain) {
			return err
		}
		l.config.Logger.WarnContext(ctx, "the teardown goes on without its status", "instance", l.describe(), "error", err)
		// A write that hangs may take a tenth of the teardown's time at most.
		now := l.config.Now()
		attempts.retry = now.Add(max(pollPeriod, 10*now.Sub(began)))
	}
	l.wake = events.Earliest(l.wake, attempts.retry)
	return nil
}

// tryStatus writes only what differs, so that a settled instance is left alone across restarts too.
func (l *look) tryStatus(ctx context.Context) error {
	state, stored := l.inc.state, l.storedStatus()
	fields, leftOut := engine.StatusFields(state, l.loadedRevision, l.live, func(ref events.Ref) (map[string]any, bool) {
		fields, err := parse(l.sight(events.RoleChild, ref).held).Fields()
		return fields, err == nil
	})
	problems := state.Health().Status
	problems.Fields = leftOut
	if err := l.recordFirst(problems); err != nil {
		return err
	}
	if fields == nil && stored.describes == state {
		return nil
	}
	problems, err := l.offerStatus(ctx, fields, problems)
	if errors.Is(err, errAgain) {
		return err
	}
	if again := l.recordFirst(problems); again != nil {
		return again
	}
	if err != nil {
		return fmt.Errorf("writing its status: %w", err)
	}
	if fields == nil && !l.inc.progress.attempts.streak.held {
		l.storedStatus().describes = state
	}
	return nil
}

// offerStatus falls back on Reckon's own part, which holds the checkpoint. A refusal keeps
// its first wording, since one that quoted the status would otherwise change it without end.
func (l *look) offerStatus(ctx context.Context, fields map[string]any, problems events.StatusProblems) (events.StatusProblems, error) {
	own := l.ownStatus(l.storedStatus().conditions)
	withheld := problems.FieldsRefused != "" && l.stillRefused(fields)
	whole := own
	if fields != nil && !withheld {
		whole = maps.Clone(fields)
		maps.Copy(whole, own)
	}
	err := l.putStatus(ctx, encode(whole))
	switch refusal := err; {
	case err == nil && l.inc.progress.attempts.streak.held: // nothing was tried, so nothing is learned
		return problems, nil
	case err == nil && !withheld:
		problems.FieldsRefused = ""
	case fields != nil && !withheld && kube.RefusesContent(refusal):
		if err = l.putStatus(ctx, encode(own)); err == nil {
			problems.FieldsRefused = cmp.Or(problems.FieldsRefused, kube.DescribeRefusal(refusal))
			l.withhold(fields, refusal)
		}
	}
	attempts, now := &l.inc.progress.attempts, l.config.Now()
	switch {
	case err == nil:
		problems.Refused, attempts.failingSince = "", time.Time{}
		if problems.FieldsRefused != "" {
			l.wake = events.Earliest(l.wake, attempts.retryFields)
		}
	case kube.AnswerCode(err) != 0:
		attempts.failingSince = cmp.Or(attempts.failingSince, now)
		if kube.RefusesContent(err) || now.Sub(attempts.failingSince) >= passingTrouble {
			problems.Refused = cmp.Or(problems.Refused, kube.DescribeRefusal(err))
		}
	}
	return problems, err
}

func (l *look) withhold(fields map[string]any, refusal error) {
	attempts := &l.inc.progress.attempts
	attempts.refusedFields, attempts.retryFields = l.hashOffer(fields), time.Time{}
	if !kube.TooLarge(refusal) {
		attempts.retryFields = l.config.Now().Add(refusedFieldsPause)
	}
}

func (l *look) stillRefused(fields map[string]any) bool {
	attempts := &l.inc.progress.attempts
	return attempts.refusedFields == l.hashOffer(fields) && (attempts.retryFields.IsZero() || l.config.Now().Before(attempts.retryFields))
}

func (l *look) hashOffer(fields map[string]any) [sha256.Size]byte {
	return sha256.Sum256(encode([]any{l.object.Generation, fields}))
}

// putStatus writes a status unless the instance has it.
func (l *look) putStatus(ctx context.Context, wanted json.RawMessage) error {
	told, stored, digest := &l.inc.progress, l.storedStatus().raw, sha256.Sum256(wanted)
	if bytes.Equal(wanted, stored) || told.sent == digest && told.stored == sha256.Sum256(stored) || reflect.DeepEqual(decode(wanted), decode(stored)) {
		told.attempts.streak.held = false
		return nil
	}
	if l.statusHeld() {
		return nil
	}
	if err := l.verifyHead(ctx); err != nil {
		return err
	}
	// The whole status is replaced. A merge patch would ignore a wrong UID and keep a predecessor's fields.
	err := l.patchInstance(ctx, kube.Patch{Status: true, Body: encode([]kube.Operation{
		kube.Test("/metadata/uid", l.object.UID),
		kube.Set("/metadata/resourceVersion", l.object.ResourceVersion),
		kube.Set("/status", wanted),
	})})
	if err == nil {
		told.written, told.sent, told.stored = l.config.Now(), digest, sha256.Sum256(l.storedStatus().raw)
	}
	return err
}
