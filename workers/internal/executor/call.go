package executor

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/workers/handler"
)

// Caller delivers a call to its handler.
type Caller interface {
	Call(ctx context.Context, order Order) Report
}

// call always confirms, because a handler has no fence to refuse a call that was since undone.
func (t *try) call(ctx context.Context) Report {
	if t.command.Call == nil {
		return failed(events.ReasonInvalid, "the call names no handler")
	}
	if t.Caller == nil {
		return delayed(events.ReasonNoHandler, "nobody serves the handler %q", t.command.Call.Handler)
	}
	t.mustConfirm = true
	if err := t.mayWrite(ctx); err != nil {
		return t.explain(err)
	}
	return t.Caller.Call(ctx, t.order)
}

const (
	// callFormat is the version of the protocol, which docs/handlers.md describes.
	callFormat = 1
	// callTimeout is well above the second within which a handler's process answers.
	callTimeout       = 4 * time.Second
	maxCallRetryAfter = 24 * time.Hour
)

var validHandlerName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_./-]{0,252}$`)

type callRequest struct {
	Format   int              `json:"format"`
	Key      string           `json:"key"`
	Command  string           `json:"command"`
	Instance handler.Instance `json:"instance"`
	Run      int              `json:"run,omitempty"`
	Step     string           `json:"step,omitempty"`
	Input    json.RawMessage  `json:"input,omitempty"`
	Result   json.RawMessage  `json:"result,omitempty"`
}

type callReply struct {
	Format     int             `json:"format"`
	Outcome    string          `json:"outcome"`
	Output     json.RawMessage `json:"output"`
	Message    string          `json:"message"`
	RetryAfter int64           `json:"retryAfterMs"`
}

type natsCaller struct {
	conn   *nats.Conn
	prefix string
}

// NewCaller returns a Caller that reaches handlers over NATS. An empty prefix means "reckon".
func NewCaller(conn *nats.Conn, prefix string) Caller {
	return natsCaller{conn: conn, prefix: cmp.Or(prefix, "reckon")}
}

func (c natsCaller) Call(ctx context.Context, order Order) Report {
	call, instance := order.Command.Call, order.Instance
	if call == nil {
		return failed(events.ReasonInvalid, "the command names no handler")
	}
	name, direction := call.Handler, "do"
	if call.Undoing {
		name, direction = cmp.Or(call.Undo, call.Handler), "undo"
	}
	if !validHandlerName.MatchString(name) {
		return failed(events.ReasonInvalid, "handler %q: use up to 253 letters, digits and . _ / -", clip(name))
	}
	if size := max(len(call.Input), len(call.Result)); size > handler.MaxSize {
		return failed(events.ReasonInvalid, "the input of handler %q has %d bytes, and the limit is %d", name, size, handler.MaxSize)
	}
	data, err := json.Marshal(callRequest{
		Format: callFormat, Key: call.Key, Command: order.Command.ID, Run: order.Command.Run, Step: order.Command.Step,
		Input: call.Input, Result: call.Result,
		Instance: handler.Instance{
			Group: instance.Group, Version: instance.Version, Kind: instance.Kind,
			Namespace: instance.Namespace, Name: instance.Name, UID: instance.UID, Workflow: instance.Workflow,
		},
	})
	if err != nil {
		return failed(events.ReasonInvalid, "the input of handler %q is not JSON", name)
	}

	// A process that has this call, or its result, listens on the key's own subject.
	// Only if none answers does the call go to any process that serves the name.
	anyProcess := c.prefix + ".call." + strings.ReplaceAll(name, ".", "~") + "." + direction
	key := sha256.Sum256([]byte(call.Key))
	answer, err := c.request(ctx, anyProcess+"."+hex.EncodeToString(key[:16]), order.Trace, data)
	unheard := errors.Is(err, nats.ErrNoResponders)
	if err != nil && ctx.Err() == nil {
		answer, err = c.request(ctx, anyProcess, order.Trace, data)
	}
	switch {
	case err == nil:
		return readCallReply(name, answer.Data)
	case errors.Is(err, nats.ErrMaxPayload):
		return failed(events.ReasonInvalid, "the input of handler %q exceeds the NATS server's max_payload", name)
	case unheard && errors.Is(err, nats.ErrNoResponders):
		return delayed(events.ReasonNoHandler, "no process serves handler %q (on subject %s)", name, anyProcess)
	default:
		return callInDoubt(delayed(events.ReasonUnavailable, "handler %q did not answer: %s", name, rootCause(err)))
	}
}

func (c natsCaller) request(ctx context.Context, subject, trace string, data []byte) (*nats.Msg, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	msg := nats.NewMsg(subject)
	msg.Data = data
	if trace != "" {
		msg.Header.Set("traceparent", trace)
	}
	return c.conn.RequestMsgWithContext(ctx, msg)
}

func readCallReply(name string, data []byte) Report {
	var reply callReply
	if err := json.Unmarshal(data, &reply); err != nil || reply.Format != callFormat {
		return callInDoubt(delayed(events.ReasonUnavailable, "handler %q did not answer in format %d", name, callFormat))
	}
	switch reply.Outcome {
	case "done":
		if len(reply.Output) > handler.MaxSize {
			return failed(events.ReasonHandlerGaveUp, "handler %q returned %d bytes, and the limit is %d", name, len(reply.Output), handler.MaxSize)
		}
		return Report{Result: events.Result{Outcome: events.Returned, Output: reply.Output}}
	case "gaveUp":
		return failed(events.ReasonHandlerGaveUp, "handler %q gave up: %s", name, clip(reply.Message))
	case "working":
		return callInDoubt(delayed(events.ReasonHandlerBusy, "handler %q is working", name))
	case "retry":
		report := delayed(events.ReasonHandlerRetry, "handler %q will be called again: %s", name, clip(reply.Message))
		report.RetryAfter = time.Duration(min(max(reply.RetryAfter, 0), maxCallRetryAfter.Milliseconds())) * time.Millisecond
		return callInDoubt(report)
	default:
		return callInDoubt(delayed(events.ReasonUnavailable, "handler %q gave the unknown outcome %q", name, clip(reply.Outcome)))
	}
}

func callInDoubt(report Report) Report {
	report.Result.InDoubt = true
	return report
}
