package handlertest_test

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/reckon-dev/reckon/e2e/leaktest"
	"github.com/reckon-dev/reckon/workers/handler"
	"github.com/reckon-dev/reckon/workers/handler/handlertest"
)

func TestMain(m *testing.M) { leaktest.Main(m) }

func TestAnAnswerIsWhatTheStepWouldGet(t *testing.T) {
	type result struct{ Shown, hidden string }
	type answer = handlertest.Answer[result]
	for name, test := range map[string]struct {
		do   func() (result, error)
		want answer
	}{
		"only JSON's fields": {func() (result, error) { return result{"a", "b"}, nil }, answer{Outcome: handlertest.Done, Result: result{Shown: "a"}}},
		"plain error":        {func() (result, error) { return result{}, errors.New("down") }, answer{Outcome: handlertest.Retry, Message: "down"}},
		"later": {
			func() (result, error) { return result{}, handler.RetryAfter(time.Minute, errors.New("busy")) },
			answer{Outcome: handlertest.Retry, Message: "busy", RetryAfter: time.Minute},
		},
		"panic": {func() (result, error) { panic("oops") }, answer{Outcome: handlertest.Retry, Message: "it panicked; its own log has the stack"}},
		"too large": {
			func() (result, error) { return result{Shown: strings.Repeat("x", handler.MaxSize)}, nil },
			answer{Outcome: handlertest.GaveUp, Message: "the result has 262156 bytes, and the limit is 262144: return a reference to it"},
		},
	} {
		got, err := handlertest.Do(t.Context(), func(context.Context, handler.Call[int]) (result, error) { return test.do() }, handler.Call[int]{})
		if err != nil || got != test.want {
			t.Errorf("%s: got %+v and %v, want %+v", name, got, err, test.want)
		}
	}
}

func TestTheFunctionGetsTheWholeCall(t *testing.T) {
	call := handler.Call[string]{Key: "k", Instance: handler.Instance{Name: "shop"}, Run: 3, Step: "register", Input: "in", TraceParent: "00-1-2-01"}
	for _, sent := range []handler.Undo[string, int]{{Call: call}, {Call: call, Result: new(7)}} {
		var got handler.Undo[string, int]
		answer, err := handlertest.Undo(t.Context(), func(_ context.Context, undo handler.Undo[string, int]) error {
			got = undo
			return nil
		}, sent)
		if err != nil || answer.Outcome != handlertest.Done || !reflect.DeepEqual(got, sent) {
			t.Errorf("it got %+v and answered %+v (%v), want %+v and done", got, answer, err, sent)
		}
	}
}

func TestAFunctionThatHangsEndsWithTheContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	_, err := handlertest.Do(ctx, func(ctx context.Context, _ handler.Call[int]) (int, error) {
		cancel()
		<-ctx.Done()
		return 0, ctx.Err()
	}, handler.Call[int]{})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the context's error", err)
	}
}
