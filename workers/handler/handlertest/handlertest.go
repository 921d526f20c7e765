package handlertest

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/reckon-dev/reckon/workers/handler"
)

// Outcome is what becomes of the step.
type Outcome string

const (
	// Done means that the step succeeds.
	Done Outcome = "done"
	// Retry means that Reckon would call again: the function returned a plain error or [handler.RetryAfter], or panicked.
	Retry Outcome = "retry"
	// GaveUp means that the step fails.
	GaveUp Outcome = "gaveUp"

	// working is a server's answer while the function runs.
	working Outcome = "working"
)

// Answer is what Reckon would hear from a function.
type Answer[Result any] struct {
	Outcome Outcome
	// Result is set if the outcome is [Done], as it comes back from JSON.
	Result Result
	// Message is the text that the instance's status would show otherwise.
	Message string
	// RetryAfter is the delay that the function asked for, or zero.
	RetryAfter time.Duration
}

// Do calls a function that is written for [handler.Register], and waits for it. A call with no key
// gets a random one. The error is never the function's: it says that the call could not be made, or that ctx ended.
func Do[Input, Result any](ctx context.Context, do func(context.Context, handler.Call[Input]) (Result, error), call handler.Call[Input]) (Answer[Result], error) {
	register := func(s *handler.Server) { handler.Register(s, name, do) }
	return ask[Result](ctx, register, "do", requestOf(call), call.TraceParent)
}

// Undo is [Do] for a function that is written for [handler.RegisterUndo].
func Undo[Input, Result any](ctx context.Context, undo func(context.Context, handler.Undo[Input, Result]) error, call handler.Undo[Input, Result]) (Answer[struct{}], error) {
	request := requestOf(call.Call)
	if call.Result != nil {
		request["result"] = call.Result
	}
	register := func(s *handler.Server) { handler.RegisterUndo(s, name, undo) }
	return ask[struct{}](ctx, register, "undo", request, call.TraceParent)
}

// name is the one under which the function is served.
const name = "test"

// requestOf follows the protocol in docs/handlers.md.
func requestOf[Input any](call handler.Call[Input]) map[string]any {
	return map[string]any{
		"format": 1, "key": cmp.Or(call.Key, rand.Text()), "instance": call.Instance, "run": call.Run, "step": call.Step, "input": call.Input,
	}
}

func ask[Result any](ctx context.Context, register func(*handler.Server), direction string, request map[string]any, traceParent string) (Answer[Result], error) {
	data, err := json.Marshal(request)
	if err != nil {
		return Answer[Result]{}, fmt.Errorf("the call cannot be written as JSON: %w", err)
	}
	conn, stop, err := serve(ctx, register)
	if err != nil {
		return Answer[Result]{}, fmt.Errorf("serving the function: %w", err)
	}
	defer stop()
	var reply struct {
		Outcome      Outcome
		Output       Result
		Message      string
		RetryAfterMs int64
	}
	for reply.Outcome == "" || reply.Outcome == working {
		msg, err := conn.RequestMsgWithContext(ctx, &nats.Msg{
			Subject: "reckon.call." + name + "." + direction, Header: nats.Header{"traceparent": {traceParent}}, Data: data,
		})
		if err != nil {
			return Answer[Result]{}, fmt.Errorf("calling the function: %w", err)
		}
		if err := json.Unmarshal(msg.Data, &reply); err != nil {
			return Answer[Result]{}, fmt.Errorf("the result cannot be read back from JSON: %w", err)
		}
	}
	return Answer[Result]{reply.Outcome, reply.Output, reply.Message, time.Duration(reply.RetryAfterMs) * time.Millisecond}, nil
}

// serve returns once the function can be called. Stop cancels it, if it is still running.
func serve(ctx context.Context, register func(*handler.Server)) (conn *nats.Conn, stop func(), err error) {
	bus, err := server.NewServer(&server.Options{DontListen: true, NoSigs: true, NoLog: true})
	if err != nil {
		return nil, nil, err
	}
	bus.Start()
	conn, err = nats.Connect("", nats.InProcessServer(bus))
	if err != nil {
		bus.Shutdown()
		return nil, nil, err
	}
	handlers := handler.NewServer(conn, handler.Options{Grace: time.Nanosecond})
	register(handlers)
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan error, 1)
	go func() {
		ended <- handlers.Run(ctx)
		close(ended)
	}()
	stop = func() {
		cancel()
		<-ended
		conn.Close()
		bus.Shutdown()
	}
	select {
	case <-handlers.Ready():
		return conn, stop, nil
	case err := <-ended:
		stop()
		return nil, nil, cmp.Or(err, ctx.Err())
	}
}
