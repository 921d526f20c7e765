package executor

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/address"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/scrub"
	"github.com/reckon-dev/reckon/internal/kube"
)

const (
	// longestExchange bounds one try, for which its instance's look waits.
	longestExchange = 30 * time.Second
	maxRedirects    = 5
)

// Sender carries one HTTP request to its server. It follows no redirect.
type Sender interface {
	// Send is given the Service that the request's host names, or nil.
	Send(request *http.Request, service *address.Service, order Order) (Reply, error)
}

// Reply is a server's response.
type Reply struct {
	*http.Response
	// Assumed, if set, says why the response was made up. It then meets any until.
	Assumed string
}

// NotSent is the error of a request that no server has seen.
type NotSent struct {
	Reason  events.Reason
	Message string
	// Final means that trying again cannot help.
	Final bool
}

func (e *NotSent) Error() string { return e.Message }

// exchange is one try of a request.
type exchange struct {
	*try
	*events.HTTPRequest
	address address.Address
	// mayUseOwn means that the request may have Secrets from Reckon's namespace, and usesOwn that it has.
	mayUseOwn, usesOwn bool
	read               map[kube.Name]map[string][]byte
	known              scrub.Known
	// assumed is that of the last reply, and isAnswered means that there has been one.
	assumed    string
	isAnswered bool
}

func (t *try) sendHTTP(ctx context.Context) Report {
	if t.command.HTTP == nil || t.Sender == nil {
		return failed(events.ReasonInvalid, "this executor cannot send the request")
	}
	e := &exchange{try: t, HTTPRequest: t.command.HTTP, read: map[kube.Name]map[string][]byte{}}
	report, err := e.run(ctx)
	if err != nil {
		report = e.explainFailure(err)
	}
	result := &report.Result
	if (result.Reason == events.ReasonMissingSecret || result.Reason == events.ReasonNoEndpoints) && e.namespaceIsGoing(ctx) {
		result.Reason = events.ReasonNamespaceTerminating
	}
	if result.Outcome == events.Failed {
		result.Message = t.command.Subject() + ": " + result.Message
	}
	return report
}

// namespaceIsGoing tells a teardown that what the request lacks will not come back.
func (e *exchange) namespaceIsGoing(ctx context.Context) bool {
	if e.order.Instance.Namespace == "" {
		return false
	}
	namespace, err := e.Cluster.Get(ctx, kube.Name{Kind: kube.Kind{Version: "v1", Kind: "Namespace"}, Name: e.order.Instance.Namespace})
	return kube.Absent(err) || namespace.Terminating()
}

func (e *exchange) run(ctx context.Context) (Report, error) {
	request, err := e.build(ctx)
	if err != nil {
		return Report{}, err
	}
	// A server has no fence to refuse a request that was since withdrawn.
	e.mustConfirm = true
	if err := e.mayWrite(ctx); err != nil {
		return Report{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, min(cmp.Or(time.Duration(e.Seconds)*time.Second, longestExchange), longestExchange))
	defer cancel()
	client := http.Client{Transport: e, CheckRedirect: e.checkRedirect}
	response, err := client.Do(request.WithContext(ctx))
	if err != nil {
		return Report{}, err
	}
	defer response.Body.Close()
	return e.judge(response)
}

// RoundTrip implements [http.RoundTripper].
func (e *exchange) RoundTrip(request *http.Request) (*http.Response, error) {
	reply, err := e.Sender.Send(request, e.address.Service, e.order)
	e.assumed, e.isAnswered = reply.Assumed, e.isAnswered || err == nil
	return reply.Response, err
}

func (e *exchange) build(ctx context.Context) (*http.Request, error) {
	if err := e.locate(ctx); err != nil {
		return nil, err
	}
	body, err := e.resolve(ctx, e.Body)
	if err != nil {
		return nil, err
	}
	escape := map[events.BodyEncoding]func(string) string{events.EncodingJSON: workflow.EscapeInJSON, events.EncodingForm: url.QueryEscape}[e.Encoding]
	request, err := http.NewRequestWithContext(ctx, e.Method, e.address.URL.String(), strings.NewReader(joined(body, escape)))
	if err != nil { // it may quote the URL
		return nil, stop(failed(events.ReasonInvalid, "its method or URL is not valid"))
	}
	request.Header.Set("User-Agent", kube.FieldManager)
	request.Header.Set("Idempotency-Key", e.Key)
	if e.order.Trace != "" {
		request.Header.Set("Traceparent", e.order.Trace)
	}
	if user := request.URL.User; user != nil {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
		request.URL.User = nil
	}
	for _, header := range e.Headers {
		parts, err := e.resolve(ctx, header.Value)
		if err != nil {
			return nil, err
		}
		value := strings.TrimSpace(joined(parts, strings.TrimSpace))
		if workflow.HasControl(value) {
			return nil, stop(failed(events.ReasonInvalid, "the header %s must not have a line break or another control character", header.Name))
		}
		request.Header.Set(header.Name, value)
	}
	return request, nil
}

// joined escapes the values of Secrets, unless escape is nil.
func joined(parts events.Parts, escape func(string) string) string {
	var text strings.Builder
	for _, part := range parts {
		if part.Secret != "" && escape != nil {
			part.Text = escape(part.Text)
		}
		text.WriteString(part.Text)
	}
	return text.String()
}

func (e *exchange) checkRedirect(next *http.Request, earlier []*http.Request) error {
	first, last, status := earlier[0].URL, earlier[len(earlier)-1], next.Response.StatusCode
	refuse := func(why string) error {
		return stop(failed(events.ReasonHTTPFailed, "it answered %s, %s", statusText(status), why))
	}
	switch {
	case next.URL.Scheme != first.Scheme || !strings.EqualFold(next.URL.Hostname(), first.Hostname()) || address.Port(next.URL) != address.Port(first):
		return refuse("and a redirect to another host, port or scheme is not followed: " + clip(e.known.Quote(next.URL.Scheme+"://"+next.URL.Host)))
	case next.Method != last.Method && status != http.StatusSeeOther:
		return refuse("and following that would turn the " + last.Method + " into a GET; write the URL that it redirects to")
	case len(earlier) > maxRedirects:
		return refuse("which is one redirect too many")
	}
	next.Header.Del("Referer") // it would carry the URL's Secrets
	return nil
}

func (e *exchange) explainFailure(err error) Report {
	if stopped, ok := errors.AsType[*stopError](err); ok {
		return stopped.report
	}
	notSent, isNotSent := errors.AsType[*NotSent](err)
	if isNotSent && notSent.Final {
		return failed(notSent.Reason, "%s", e.known.Whole(notSent.Message))
	}
	report := delayed(events.ReasonHTTPRetry, "%s", e.known.Quote(rootCause(err)))
	if isNotSent {
		report = delayed(notSent.Reason, "%s", e.known.Whole(notSent.Message))
	}
	report.Result.InDoubt = !e.command.OnlyAsks() && (!isNotSent || e.isAnswered)
	return report
}
