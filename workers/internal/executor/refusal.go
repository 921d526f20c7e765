package executor

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// maxMessage keeps a server's quotation of a whole object out of histories and statuses.
const maxMessage = 1000

// shortestSecret keeps a value such as "a" from hiding every path with that letter in it.
const shortestSecret = 4

// stopError ends a try with a report that is already worded.
type stopError struct{ report Report }

func stop(report Report) error { return &stopError{report} }

func (e *stopError) Error() string { return e.report.Result.Message }

// requestError is a request to the API server that did not succeed.
type requestError struct {
	verb string
	// effect is false for a request that could not have changed anything.
	effect bool
	err    error
}

func (e *requestError) Error() string { return e.verb + ": " + e.err.Error() }
func (e *requestError) Unwrap() error { return e.err }

// malformed matches the complaints about a manifest that server-side apply sends with status 500.
var malformed = regexp.MustCompile(`^failed to (create typed patch object|convert new object|convert merged object)`)

// explain turns an error into a report whose message stays the same while its cause does.
func (t *try) explain(err error) Report {
	if stopped, ok := errors.AsType[*stopError](err); ok {
		return t.withObject(stopped.report)
	}
	request, ok := errors.AsType[*requestError](err)
	if !ok {
		return delayed(events.ReasonUnavailable, "%s: %s", t.command.Object, rootCause(err))
	}
	report := t.classify(request)
	if seconds, asked := apierrors.SuggestsClientDelay(err); asked {
		report.RetryAfter = time.Duration(seconds) * time.Second
	}
	if report.Result.InDoubt {
		return report
	}
	return t.withObject(report)
}

// classify turns a failed request into a report. Its message calls the object "it", since readers put the object's name first.
func (t *try) classify(request *requestError) Report {
	object := t.command.Object
	status, answered := statusOf(request)
	switch {
	case status.Code == http.StatusNotFound && status.Details != nil && status.Details.Kind == "namespaces":
		return delayed(events.ReasonMissingNamespace, "namespace %s does not exist", object.Namespace)
	case kube.Absent(request), strings.Contains(status.Message, "while custom resource definition is terminating"):
		return delayed(events.ReasonMissingKind, "the cluster does not serve %s", describeKind(t.name.Kind))
	case !answered:
		report := delayed(events.ReasonUnavailable, "cannot %s it: %s", request.verb, rootCause(request))
		dial, _ := errors.AsType[*net.OpError](request)
		report.Result.InDoubt = request.effect && (dial == nil || dial.Op != "dial")
		return report
	case apierrors.HasStatusCause(request, "NamespaceTerminating"):
		return delayed(events.ReasonNamespaceTerminating, "namespace %s is being deleted, so %s cannot be made", object.Namespace, object)
	}
	message := fmt.Sprintf("cannot %s it: %s", request.verb, t.serverSays(status))
	switch code := status.Code; {
	case code == http.StatusUnauthorized, code == http.StatusForbidden:
		return delayed(events.ReasonForbidden, "%s", message)
	case aboutAllocation(request):
		return delayed(events.ReasonAllocated, "%s", message)
	case code == http.StatusTooManyRequests, code == http.StatusConflict:
		return delayed(events.ReasonUnavailable, "%s", message)
	case code >= 400 && code < 500 && code != http.StatusRequestTimeout, malformed.MatchString(status.Message):
		if t.command.Traits().MayBeInvalid {
			return failed(events.ReasonInvalid, "%s", message)
		}
		// A removal has no content to be wrong. Admission is protecting the object, and may relent.
		return delayed(events.ReasonForbidden, "%s", message)
	}
	report := delayed(events.ReasonUnavailable, "%s", message)
	report.Result.InDoubt = request.effect
	return report
}

var (
	accessDenied = regexp.MustCompile(`cannot (get|create|patch|delete|impersonate) resource "(secrets|serviceaccounts|users)"`)
	secretField  = regexp.MustCompile(`^(type|immutable|data|metadata)(\.[a-zA-Z]+)*(\[[-._a-zA-Z0-9/]+\])?$`)
	causeWords   = map[metav1.CauseType]string{
		metav1.CauseTypeFieldValueRequired: "is required",
		metav1.CauseTypeForbidden:          "may not be set or changed",
		metav1.CauseTypeTooLong:            "is too long",
	}
)

// serverSays quotes the server, except about a Secret. Validation and admission may quote its
// values in any encoding, so only fixed words and the paths of fields are passed on.
func (t *try) serverSays(status metav1.Status) string {
	if t.kind != secretKind {
		return clip(withoutDumps(status))
	}
	if denied := accessDenied.FindString(status.Message); denied != "" && status.Code == http.StatusForbidden {
		return "the user " + denied
	}
	var problems []string
	if status.Details != nil {
		for _, cause := range status.Details.Causes {
			if secretField.MatchString(cause.Field) && !t.revealsSecret(cause.Field) {
				problems = append(problems, cause.Field+" "+cmp.Or(causeWords[cause.Type], "is invalid"))
			}
		}
	}
	if len(problems) == 0 {
		problems = []string{fmt.Sprintf("the server answered %d %s", status.Code, http.StatusText(int(status.Code)))}
	}
	slices.Sort(problems)
	return clip(strings.Join(slices.Compact(problems), "; ")) + " (its own words are withheld, as they may quote a value)"
}

// maxImmutableCause has room for a selector or a name.
const maxImmutableCause = 200

// withoutDumps leaves out a large value, such as a Job's whole pod template, that the server quotes only to call it immutable.
func withoutDumps(status metav1.Status) string {
	const immutable = "field is immutable"
	message := status.Message
	if status.Details == nil {
		return message
	}
	for _, cause := range status.Details.Causes {
		if len(cause.Message) > maxImmutableCause && strings.HasSuffix(cause.Message, ": "+immutable) {
			message = strings.Replace(message, cause.Message, immutable, 1)
		}
	}
	return message
}

// revealsSecret guards against an admission webhook that puts a value where a field's path belongs.
func (t *try) revealsSecret(field string) bool {
	return slices.ContainsFunc(t.secrets, func(value string) bool {
		encoded := base64.RawStdEncoding.EncodeToString([]byte(value))
		return len(value) >= shortestSecret && (strings.Contains(field, value) || strings.Contains(field, encoded))
	})
}

func statusOf(err error) (metav1.Status, bool) {
	var status apierrors.APIStatus
	if errors.As(err, &status) {
		return status.Status(), true
	}
	return metav1.Status{}, false
}

func causesOf(err error) []metav1.StatusCause {
	if status, _ := statusOf(err); status.Details != nil {
		return status.Details.Causes
	}
	return nil
}

// preconditionFailed covers a wrong UID too, which the server may report as an invalid change to it.
func preconditionFailed(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) ||
		slices.ContainsFunc(causesOf(err), func(cause metav1.StatusCause) bool { return cause.Field == "metadata.uid" })
}

// rootCause leaves out the addresses and ports that differ from one try to the next.
func rootCause(err error) string {
	if errors.Is(err, context.DeadlineExceeded) {
		return "no answer came in time"
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return clip(err.Error())
}

// clip makes one line of bounded length, and keeps the end, where servers put the reason.
func clip(text string) string {
	letters := []rune(strings.Join(strings.Fields(text), " "))
	if len(letters) <= maxMessage {
		return string(letters)
	}
	return string(letters[:maxMessage/2]) + " … " + string(letters[len(letters)-maxMessage/2:])
}

func describeKind(kind kube.Kind) string {
	name := strings.TrimSuffix(kind.Kind+"."+kind.Group, ".")
	if kind.Version == "" {
		return name
	}
	return name + " at version " + kind.Version
}
