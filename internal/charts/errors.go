package charts

import (
	"errors"
	"fmt"
)

// Reason is the kind of an [Error], in a form that suits a condition.
type Reason string

// The reasons. Only [Unavailable] passes by itself; [NotFound] and [Denied] end when someone mends a repository or a Secret.
const (
	Unavailable    Reason = "ChartUnavailable"
	NotFound       Reason = "ChartNotFound"
	Denied         Reason = "ChartDenied"
	DigestMismatch Reason = "ChartDigestMismatch"
	InvalidChart   Reason = "InvalidChart"
	InvalidValues  Reason = "InvalidValues"
	RenderFailed   Reason = "RenderFailed"
	OverLimit      Reason = "ChartOverLimit"
	SecretExposed  Reason = "SecretExposed"
	InvalidRelease Reason = "InvalidRelease"
)

// Error says why a chart cannot be had or rendered, and what to do. It holds no secret value.
type Error struct {
	Reason  Reason
	Message string
	// Violations are what the chart's schema refuses. The message has the first few too.
	Violations []Violation
}

// Violation is one value that a chart's schema refuses.
type Violation struct {
	// Path leads to the value from the top of the values. An index of a list is in digits.
	Path    []string
	Message string
}

// Errorf makes an [*Error].
func Errorf(reason Reason, format string, args ...any) error {
	return &Error{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Message }

// ReasonOf gives the reason of an [*Error], and nothing for any other.
func ReasonOf(err error) Reason {
	failure, ok := errors.AsType[*Error](err)
	if !ok {
		return ""
	}
	return failure.Reason
}
