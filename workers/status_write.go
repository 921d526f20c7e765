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
	"net/http"
	"reflect"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/clock"
	"github.com/reckon-dev/reckon/internal/kube"
)

// refusedFieldsPause is how long the workflow's fields are left out after a refusal, unless they change.
const refusedFieldsPause = time.Minute

// statusAttempts is what a worker has learned by writing an incarnation's status.
type statusAttempts struct {
	// unrecorded is nil unless the history has yet to hear of it.
	unrecorded *events.StatusProblems
	// refusedFields hashes the workflow's fields as they were refused, and retryFields is when to offer them again.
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
	l.wake = clock.Earliest(l.wake, attempts.retry)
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
	attempts := &l.inc.progress.attempts
	own := l.ownStatus(l.storedStatus().conditions)
	whole := own
	if fields != nil {
		whole = maps.Clone(fields)
		maps.Copy(whole, own)
	}
	withheld := problems.FieldsRefused != "" && l.config.Now().Before(attempts.retryFields) && attempts.refusedFields == sha256.Sum256(encode(fields))
	if withheld {
		whole = own
	}
	err := l.putStatus(ctx, encode(whole))
	switch {
	case err == nil && !withheld:
		problems.FieldsRefused = ""
	case fields != nil && !withheld && refusesContent(err):
		refusal := describeRefusal(err)
		if err = l.putStatus(ctx, encode(own)); err == nil {
			problems.FieldsRefused = cmp.Or(problems.FieldsRefused, refusal)
			attempts.refusedFields, attempts.retryFields = sha256.Sum256(encode(fields)), l.config.Now().Add(refusedFieldsPause)
		}
	}
	if problems.FieldsRefused != "" && err == nil {
		l.wake = clock.Earliest(l.wake, attempts.retryFields)
	}
	switch {
	case err == nil:
		problems.Refused = ""
	case refusesContent(err) || apierrors.IsInternalError(err) && strings.Contains(err.Error(), "webhook"):
		problems.Refused = cmp.Or(problems.Refused, describeRefusal(err))
	}
	return problems, err
}

// refusesContent is true of an answer that the same status would get again.
func refusesContent(err error) bool {
	var answer apierrors.APIStatus
	if !errors.As(err, &answer) {
		return false
	}
	switch status := answer.Status(); status.Code {
	case http.StatusUnauthorized, http.StatusNotFound, http.StatusRequestTimeout, http.StatusConflict, http.StatusGone, http.StatusTooManyRequests:
		return false
	case http.StatusInternalServerError: // etcd's limit, and that of the API server's connection to it
		return strings.Contains(status.Message, "too large") || strings.Contains(status.Message, "larger than max")
	default: // a webhook may deny with any code
		return status.Code >= http.StatusBadRequest && status.Code < http.StatusInternalServerError
	}
}

// describeRefusal is short, since a refusal may quote all that was refused.
func describeRefusal(err error) string {
	return fmt.Sprintf("%.500s", strings.ToValidUTF8(err.Error(), "?"))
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
