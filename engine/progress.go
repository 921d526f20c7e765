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

type standing int

// In rising order of how much each needs to be told.
const (
	complete standing = iota
	working           // commands are under way
	waiting
	failing
)

// progress is how far some piece of work has got. The zero value is done.
type progress struct {
	standing standing
	problem  events.Problem
	output   json.RawMessage
}

func (p progress) done() bool   { return p.standing == complete }
func (p progress) failed() bool { return p.standing == failing }

// and returns whichever is further from done, or p if they are level.
func (p progress) and(other progress) progress {
	if other.standing > p.standing {
		return other
	}
	return p
}

func (p progress) about(object events.Ref) progress {
	p.problem.Object = object
	return p
}

func busy() progress { return progress{standing: working} }

func wait(reason events.Reason, format string, args ...any) progress {
	return progress{standing: waiting, problem: problem(reason, format, args...)}
}

func fail(reason events.Reason, format string, args ...any) progress {
	return progress{standing: failing, problem: problem(reason, format, args...)}
}

// maxMessage keeps what users' expressions and other controllers say from swelling a status.
const maxMessage = 1000

func problem(reason events.Reason, format string, args ...any) events.Problem {
	return events.Problem{Reason: reason, Message: clipped(fmt.Sprintf(format, args...))}
}

// clipped keeps the end too, where the cause usually is. It also replaces bytes that are not text, as storing the message would.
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

// awaitCommand is the progress of a pending command.
func awaitCommand(pending *Pending) progress {
	if pending.Delay == nil {
		return busy()
	}
	subject := pending.Object.String()
	if pending.Call != nil {
		subject = "handler " + pending.Call.Handler
	}
	return wait(pending.Delay.Reason, "%s: %s", subject, pending.Delay.Message).about(pending.Object)
}

// explain turns an expression's error into a wait if a live value may yet
// arrive, and otherwise into a failure.
func (r *renderer) explain(err error, target string) progress {
	var missing *expr.MissingError
	if !errors.As(err, &missing) {
		return fail(events.ReasonExpression, "%v", err)
	}
	resource := r.revision.Resource(missing.Root)
	if resource == nil {
		if missing.Root == "outputs" || isOwnStatus(missing) {
			return wait(events.ReasonMissingValue, "waiting for %s to have a value", missing.Path)
		}
		if r.revision.Use(missing.Root) != nil {
			return wait(events.ReasonMissingUse, "waiting for %s to have a value", missing.Path)
		}
		return fail(events.ReasonExpression, "%v", err)
	}
	source := r.render(resource, target)
	if !source.progress.done() {
		return source.progress
	}
	result := wait(events.ReasonMissingValue, "waiting for %s to have a value", missing.Path)
	if len(source.items) > 0 {
		result.problem.Object = source.items[0].ref
	}
	return result
}

// isOwnStatus is true of an attached object's status, which its own controller fills in.
func isOwnStatus(missing *expr.MissingError) bool {
	return strings.HasPrefix(missing.Path, "self.status")
}
