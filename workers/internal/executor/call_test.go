package executor_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/bus/bustest"
	"github.com/reckon-dev/reckon/workers/handler"
	"github.com/reckon-dev/reckon/workers/internal/executor"
)

func serveHandlers(t *testing.T, conn *nats.Conn, options handler.Options, register func(*handler.Server)) (stop func()) {
	options.Logger = slog.New(slog.DiscardHandler)
	server := handler.NewServer(conn, options)
	register(server)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := server.Run(ctx); err != nil {
			t.Error(err)
		}
	})
	<-server.Ready()
	t.Cleanup(running.Wait)
	return cancel
}

func handlerOrder(name, key, input string) executor.Order {
	return executor.Order{
		Instance: events.Instance{Ref: events.Ref{Group: "example.com", Kind: "Tenant", Name: "acme"}, Version: "v1", UID: "u", Workflow: "tenant"},
		Command: events.Command{
			ID: "command-" + key, Verb: events.VerbCall, Run: 2, Step: "register",
			Call: &events.Call{Handler: name, Key: key, Input: json.RawMessage(input)},
		},
	}
}

// wantCallReport compares the start of "outcome reason inDoubt output message".
func wantCallReport(t *testing.T, report executor.Report, want string) {
	t.Helper()
	r := report.Result
	if got := fmt.Sprintf("%s %s %t %s%s", r.Outcome, r.Reason, r.InDoubt, string(r.Output), r.Message); !strings.HasPrefix(got, want) {
		t.Errorf("got  %.300s\nwant %s", got, want)
	}
}

func callUntilOver(t *testing.T, caller executor.Caller, order executor.Order) executor.Report {
	for start := time.Now(); ; {
		if report := caller.Call(t.Context(), order); report.Result.Reason != events.ReasonHandlerBusy || time.Since(start) > time.Minute {
			return report
		}
	}
}

func TestHandlerOutcomesBecomeResults(t *testing.T) {
	t.Parallel()
	bus := bustest.Start(t)
	serveHandlers(t, bus.Connect(), handler.Options{Prefix: "blue"}, func(server *handler.Server) {
		handler.Register(server, "dns.register", func(_ context.Context, call handler.Call[string]) (any, error) {
			switch call.Input {
			case "fail":
				return nil, errors.New("try\nlater")
			case "wait":
				return nil, fmt.Errorf("wrapped: %w", handler.RetryAfter(90*time.Second, errors.New("limited")))
			case "stop":
				return nil, handler.GiveUp(errors.New("taken"))
			case "panic":
				panic("password")
			case "large":
				return strings.Repeat("x", handler.MaxSize), nil
			case "channel":
				return make(chan int), nil
			}
			return fmt.Sprint(call), nil
		})
		handler.RegisterUndo(server, "dns.release", func(_ context.Context, undo handler.Undo[string, int64]) error {
			if undo.Result == nil {
				return handler.GiveUp(errors.New("no result for " + undo.Input))
			}
			return handler.GiveUp(fmt.Errorf("%s gave %d", undo.Input, *undo.Result))
		})
	})
	caller := executor.NewCaller(bus.Connect(), "blue")
	const name = `handler "dns.register" `
	for input, want := range map[string]string{
		`"é"`:       `returned  false "{key {example.com v1 Tenant  acme u tenant} 2 register é 00-trace-01}"`,
		`"fail"`:    "delayed HandlerRetry true " + name + "will be called again: try later",
		`"wait"`:    "delayed HandlerRetry true " + name + "will be called again: wrapped: limited",
		`"stop"`:    "failed HandlerGaveUp false " + name + "gave up: taken",
		`"panic"`:   "delayed HandlerRetry true " + name + "will be called again: it panicked; its own log",
		`"large"`:   "failed HandlerGaveUp false " + name + "gave up: the result has 262146 bytes",
		`"channel"`: "failed HandlerGaveUp false " + name + "gave up: the result cannot be written",
		`{"a":1}`:   "failed HandlerGaveUp false " + name + "gave up: the input does not fit",
		`"` + strings.Repeat("x", handler.MaxSize) + `"`: "failed Invalid false the input of",
	} {
		order := handlerOrder("dns.register", "key", input)
		order.Trace, order.Command.ID = "00-trace-01", input
		report := callUntilOver(t, caller, order)
		wantCallReport(t, report, want)
		if (input == `"wait"`) != (report.RetryAfter == 90*time.Second) {
			t.Errorf("%.20s asks for a delay of %s", input, report.RetryAfter)
		}
	}
	for result, want := range map[string]string{"9007199254740993": "a gave 9007199254740993", "": "no result for a"} {
		order := handlerOrder("dns.register", "key"+result, `"a"`)
		order.Command.Call.Undo, order.Command.Call.Undoing, order.Command.Call.Result = "dns.release", true, json.RawMessage(result)
		wantCallReport(t, callUntilOver(t, caller, order), `failed HandlerGaveUp false handler "dns.release" gave up: `+want)
	}
	wantCallReport(t, caller.Call(t.Context(), handlerOrder("absent", "k", "1")), "delayed NoHandler false no process serves")
	wantCallReport(t, caller.Call(t.Context(), handlerOrder("dns.>", "k", "1")), "failed Invalid false")
	wantCallReport(t, executor.NewCaller(bus.Connect(), "").Call(t.Context(), handlerOrder("dns.register", "k", "1")), "delayed NoHandler false")
	closed := bus.Connect()
	closed.Close()
	wantCallReport(t, executor.NewCaller(closed, "blue").Call(t.Context(), handlerOrder("dns.register", "k", "1")), "delayed Unavailable true")
}

func TestALongCallRunsOnceAmongSeveralProcesses(t *testing.T) {
	t.Parallel()
	bus, release := bustest.Start(t), make(chan struct{})
	var invocations atomic.Int64
	for range 4 {
		serveHandlers(t, bus.Connect(), handler.Options{}, func(server *handler.Server) {
			handler.Register(server, "slow", func(context.Context, handler.Call[int]) (int64, error) {
				count := invocations.Add(1)
				<-release
				return count, nil
			})
		})
	}
	order := handlerOrder("slow", "key", "1")
	wantCallReport(t, executor.NewCaller(bus.Connect(), "").Call(t.Context(), order), "delayed HandlerBusy true")
	caller := executor.NewCaller(bus.Connect(), "")
	var asking sync.WaitGroup
	for range 10 {
		asking.Go(func() { wantCallReport(t, caller.Call(t.Context(), order), "delayed HandlerBusy true") })
	}
	asking.Wait()
	close(release)
	for range 10 {
		wantCallReport(t, callUntilOver(t, caller, order), "returned  false 1")
	}
	order.Command.ID = "another attempt"
	wantCallReport(t, callUntilOver(t, caller, order), "returned  false 2")
}

func TestARetriedCallIsInvokedAgainWithItsKey(t *testing.T) {
	t.Parallel()
	bus := bustest.Start(t)
	var keys []string
	serveHandlers(t, bus.Connect(), handler.Options{}, func(server *handler.Server) {
		handler.Register(server, "flaky", func(_ context.Context, call handler.Call[int]) ([]string, error) {
			if keys = append(keys, call.Key); len(keys) == 1 {
				return nil, errors.New("not yet")
			}
			return keys, nil
		})
	})
	caller, order := executor.NewCaller(bus.Connect(), ""), handlerOrder("flaky", "a.b *", "1")
	wantCallReport(t, callUntilOver(t, caller, order), "delayed HandlerRetry true")
	wantCallReport(t, callUntilOver(t, caller, order), `returned  false ["a.b *","a.b *"]`)
}

func TestAStoppingHandlerFinishesItsCallsAndTakesNoMore(t *testing.T) {
	t.Parallel()
	bus, release := bustest.Start(t), make(chan struct{})
	stop := serveHandlers(t, bus.Connect(), handler.Options{Concurrency: 1, Grace: time.Minute}, func(server *handler.Server) {
		handler.Register(server, "slow", func(ctx context.Context, _ handler.Call[int]) (string, error) {
			<-release
			return "finished", ctx.Err()
		})
	})
	caller, first, second := executor.NewCaller(bus.Connect(), ""), handlerOrder("slow", "first", "1"), handlerOrder("slow", "second", "1")
	wantCallReport(t, caller.Call(t.Context(), first), "delayed HandlerBusy true")
	wantCallReport(t, caller.Call(t.Context(), second), `delayed HandlerRetry true handler "slow" will be called again: its process is running as many`)
	stop()
	wantCallReport(t, caller.Call(t.Context(), first), "delayed HandlerBusy true")
	wantCallReport(t, caller.Call(t.Context(), second), "delayed NoHandler false")
	close(release)
	wantCallReport(t, callUntilOver(t, caller, first), `returned  false "finished"`)
}
