package engine

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/events"
)

type progressStatus int

// These are in order from best to worst.
const (
	complete progressStatus = iota
	working                 // commands are under way
	waiting
	failing
)

// progress is how far some piece of work has got. The zero value is done.
type progress struct {
	status  progressStatus
	problem events.Problem
	output  json.RawMessage
}

func (p progress) done() bool   { return p.status == complete }
func (p progress) failed() bool { return p.status == failing }

// and returns whichever is further from done, or p if they are level.
func (p progress) and(other progress) progress {
	if other.status > p.status {
		return other
	}
	return p
}

func (p progress) about(object events.Ref) progress {
	p.problem.Object = object
	return p
}

func busy() progress { return progress{status: working} }

func wait(reason events.Reason, format string, args ...any) progress {
	return progress{status: waiting, problem: problem(reason, format, args...)}
}

func fail(reason events.Reason, format string, args ...any) progress {
	return progress{status: failing, problem: problem(reason, format, args...)}
}

// maxMessage keeps what users' expressions and other controllers say from swelling a status.
const maxMessage = 1000

func problem(reason events.Reason, format string, args ...any) events.Problem {
	return events.Problem{Reason: reason, Message: clipped(fmt.Sprintf(format, args...))}
}

// clipped shortens a long message in the middle, since the cause is usually at its end.
// It also replaces invalid UTF-8, as storing the message would.
func clipped(message string) string {
	if len(message) <= maxMessage && utf8.ValidString(message) {
		return message
	}
	runes := []rune(message)
	if len(runes) > maxMessage {
		runes = slices.Concat(runes[:maxMessage/2], []rune("…"), runes[len(runes)-maxMessage/2+1:])
	}
	return string(runes)
}

// explain turns an expression's error into a wait if a live value may yet
// arrive, and otherwise into a failure.
func (r *renderer) explain(err error, target string) progress {
	var missing *expr.MissingError
	if !errors.As(err, &missing) {
		return fail(events.ReasonExpression, "%v", err)
	}
	result := wait(events.ReasonMissingValue, "waiting for %s to have a value", missing.Path)
	_, isPods := expr.PodsOf(missing.Root)
	switch resource := r.revision.Resource(missing.Root); {
	case resource != nil:
		read := r.render(resource, target)
		if !read.progress.done() {
			return read.progress
		}
		if len(read.items) > 0 {
			result.problem.Object = read.items[0].ref
		}
	case missing.Root == "outputs", isPods:
	case strings.HasPrefix(missing.Path, "self.status"): // an attached object's own controller fills it in
	case r.revision.Use(missing.Root) != nil:
		result.problem.Reason = events.ReasonMissingUse
	default:
		return fail(events.ReasonExpression, "%v", err)
	}
	return result
}
