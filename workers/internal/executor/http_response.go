package executor

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

const (
	maxResponseBytes = 256 << 10
	// maxResponseNesting leaves room for what a record and an expression put round a response.
	maxResponseNesting = 64
	// longestQuote is what a failure shows of a body. A notice's may be about other instances, so only a word or two of that is shown.
	longestQuote, longestNoticeQuote = 300, 40
	maxRetryAfter                    = 24 * time.Hour
)

// passingStatuses say that the same request may succeed later.
var passingStatuses = []int{
	http.StatusRequestTimeout, http.StatusTooEarly, http.StatusTooManyRequests,
	http.StatusInternalServerError, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout,
}

func statusText(status int) string {
	return strings.TrimSpace(fmt.Sprint(status, " ", http.StatusText(status)))
}

// judge says what a response means for the command.
func (e *exchange) judge(response *http.Response) (Report, error) {
	status, pause := response.StatusCode, retryAfter(response.Header)
	succeeded := status >= http.StatusOK && status < http.StatusMultipleChoices
	if succeeded && e.IsNotice {
		return Report{Result: events.Result{Outcome: events.Returned}}, nil
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxResponseBytes+1))
	isOutput := succeeded || e.AnyStatus
	if err != nil && isOutput {
		return Report{}, err
	}
	answered := "it answered " + statusText(status)
	var report Report
	switch {
	case isOutput && len(body) > maxResponseBytes:
		return failed(events.ReasonOutputLost, "%s, with a body over the limit of %d KiB; ask for less", answered, maxResponseBytes>>10), nil
	case isOutput && (!e.Polls || e.assumed != ""):
		return Report{Result: events.Result{Outcome: events.Returned, Message: e.assumed, Output: e.output(response, body)}}, nil
	case isOutput:
		report = delayed(events.ReasonCondition, "%s", answered)
		report.Result.Output = e.output(response, body)
	case pause > 0 || slices.Contains(passingStatuses, status) || e.Polls && status == http.StatusNotFound:
		// The body is left out, since one that differed at each try would be recorded again and again.
		report = delayed(events.ReasonHTTPRetry, "%s", answered)
	default:
		return failed(events.ReasonHTTPFailed, "%s%s", answered, e.quote(body)), nil
	}
	report.RetryAfter, report.Result.RetryAfter = pause, int(pause/time.Second)
	return report, nil
}

// retryAfter reads seconds or a date, and gives whole seconds. A date goes by the server's own clock.
func retryAfter(header http.Header) time.Duration {
	text := header.Get("Retry-After")
	seconds, _ := strconv.ParseInt(text, 10, 32) // one that is too long gives the largest number
	if date, err := http.ParseTime(text); err == nil {
		now, err := http.ParseTime(header.Get("Date"))
		if err != nil {
			now = time.Now()
		}
		seconds = int64(math.Ceil(min(date.Sub(now), maxRetryAfter).Seconds()))
	}
	return min(time.Duration(max(seconds, 0))*time.Second, maxRetryAfter)
}

func (e *exchange) quote(body []byte) string {
	// More is cleaned than is shown, so that a value which the cut goes through is still found whole.
	letters := []rune(strings.Join(strings.Fields(e.known.Quote(string(body[:min(len(body), 16*longestQuote)]))), " "))
	switch {
	case len(letters) == 0 || e.IsNotice && len(letters) > longestNoticeQuote:
		return ""
	case len(letters) > longestQuote:
		letters = append(letters[:longestQuote], '…')
	}
	return ": " + string(letters)
}

// credentialHeaders are left out of an output.
var credentialHeaders = []string{"Authorization", "Cookie", "Proxy-Authorization", "Set-Cookie"}

func (e *exchange) output(response *http.Response, body []byte) json.RawMessage {
	output := events.Response{Status: response.StatusCode, Headers: map[string]string{}, Body: e.cleanBody(body)}
	for _, name := range slices.Sorted(maps.Keys(response.Header)) {
		if !slices.Contains(credentialHeaders, name) {
			output.Headers[e.known.Whole(strings.ToLower(name))] = e.known.Whole(strings.Join(response.Header[name], ", "))
		}
	}
	return encodeNumbers(output)
}

// cleanBody looks at JSON as it decodes, so that no escape hides a value.
func (e *exchange) cleanBody(body []byte) any {
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	var value any
	if !json.Valid(body) || decoder.Decode(&value) != nil {
		return e.known.Whole(string(body))
	}
	return e.clean(value, maxResponseNesting)
}

// clean gives as text what an expression could not read: a number that is too large, and what is nested too deep.
func (e *exchange) clean(value any, depth int) any {
	if depth == 0 {
		return e.known.Whole(string(encodeNumbers(value)))
	}
	switch value := value.(type) {
	case string:
		return e.known.Whole(value)
	case json.Number:
		text := e.known.Whole(value.String())
		if text != value.String() || !kube.DecodesExactly(text) {
			return text
		}
	case []any:
		for i, item := range value {
			value[i] = e.clean(item, depth-1)
		}
	case map[string]any:
		object := make(map[string]any, len(value))
		for _, key := range slices.Sorted(maps.Keys(value)) {
			object[e.known.Whole(key)] = e.clean(value[key], depth-1)
		}
		return object
	}
	return value
}

// encodeNumbers writes a [json.Number] as a number, as only this encoder does.
func encodeNumbers(value any) json.RawMessage {
	data, _ := json.Marshal(value) // it was decoded from JSON
	return data
}
