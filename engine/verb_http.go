package engine

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/events"
)

// http sends one request. One that polls stays pending, and is withdrawn once a response meets the step's until.
func (s stepRunner) http() progress {
	if pending := s.awaitingReply(s.id); pending != nil && pending.Response != nil && s.definition.Until != nil {
		return s.judgeResponse(pending)
	}
	result, sent := s.awaitReply()
	switch {
	case !sent:
		return s.sendRequest()
	case result.done():
		return s.takeResponse(result.output)
	}
	return result
}

func (s stepRunner) sendRequest() progress {
	request, err := workflow.RenderRequest(s.definition.Body, s.scope(), s.Instance.Namespace)
	if err != nil {
		return s.renderer.explain(err, events.Local)
	}
	content := encode(request)
	fits := s.itemsWithinLimit(len(content))
	if !fits.done() {
		return fits
	}
	// A checkpoint keeps all that the key is made of. The attempt is left out, since one that failed may have had its effect.
	request.Key = derivedID(s.Instance.Incarnation(), strconv.Itoa(s.run.Number), s.step.Name, strconv.Itoa(len(s.step.work().Outputs)), string(content))
	request.Seconds = int(math.Ceil(s.timeout().Seconds()))
	request.Polls = s.definition.Until != nil
	request.AnyStatus = slices.ContainsFunc(s.definition.Until.ReadsOf(workflow.VarResponse), document.Path{"status"}.Overlaps)
	return s.send(events.Command{Verb: events.VerbHTTP, As: s.renderer.revision.User, HTTP: &request})
}

func (s stepRunner) judgeResponse(pending *Pending) progress {
	until := s.definition.Until
	evaluate := func(response json.RawMessage) (bool, error) {
		return until.Bool(with(s.scope(), map[string]any{workflow.VarResponse: decode(response)}))
	}
	holds, err := evaluate(pending.Response)
	if missing, ok := errors.AsType[*expr.MissingError](err); ok && missing.Root != workflow.VarResponse {
		return s.renderer.explain(err, events.Local)
	}
	if holds {
		s.withdrawStep()
		return s.takeResponse(pending.Response)
	}
	// The message goes by the last try that was recorded. One that followed each response would grow the history.
	if pending.Delay.Output == nil {
		return awaitCommand(pending)
	}
	why := pending.Delay.Message
	_, err = evaluate(pending.Delay.Output)
	if err != nil {
		why += ", and " + cmp.Or(errors.Unwrap(err), err).Error() // without the field's name
	}
	return wait(events.ReasonCondition, "waiting until %s: %s: %s", until.Source(), pending.Subject(), why)
}

// takeResponse fails only if something reads what was redacted, since a failure means sending the request again.
func (s stepRunner) takeResponse(response json.RawMessage) progress {
	if reads := s.outputReads(); len(reads) > 0 && s.readsRedacted(reads, response) {
		return fail(events.ReasonOutputLost, "the request succeeded, but its response cannot be used: it holds a Secret's value or a token where the workflow reads it")
	}
	return progress{output: response}
}

func (d *dryRunner) rehearseRequest(step *workflow.Step, scope expr.Scope, value any) error {
	url, _ := document.Path{"url"}.Get(value)
	if expr.HasPlaceholder(url) {
		return nil
	}
	_, err := workflow.RenderRequest(step.Body, scope, d.state.Instance.Namespace)
	if err != nil {
		return fmt.Errorf("steps[%s]: %w", step.Name, err)
	}
	return nil
}

// LongRetryAfter is the number of seconds from which every Retry-After is recorded.
const LongRetryAfter = 60

// QuietUntil is when a server may be asked again, by someone who knows only the history. It is zero if the server has not said.
// A short Retry-After may have come again with no record, so it counts from now.
func (p *Pending) QuietUntil(now time.Time) time.Time {
	if p.Delay != nil && p.Delay.RetryAfter > 0 && p.Delay.RetryAfter < LongRetryAfter {
		return now.Add(time.Duration(p.Delay.RetryAfter) * time.Second)
	}
	return p.NotBefore
}

func (f *folder) responseSeen(e events.ResponseSeen) {
	if old := f.Pending[e.Number]; old != nil && old.Delay != nil {
		pending := *old
		pending.Response = e.Output
		f.Pending[e.Number] = &pending
	}
}
