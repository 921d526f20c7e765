package handlertest_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/reckon-dev/reckon/workers/handler"
	"github.com/reckon-dev/reckon/workers/handler/handlertest"
)

// A call may be repeated with its key, and another call must not take what it reserved.
func ExampleDo() {
	owners := map[string]string{}
	reserve := func(_ context.Context, call handler.Call[string]) (string, error) {
		if owner, taken := owners[call.Input]; taken && owner != call.Key {
			return "", handler.GiveUp(errors.New("the name is taken"))
		}
		owners[call.Input] = call.Key
		return "r-" + call.Key, nil
	}
	for _, key := range []string{"a", "a", "b"} {
		answer, err := handlertest.Do(context.Background(), reserve, handler.Call[string]{Key: key, Input: "shop.test"})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s %q %q\n", answer.Outcome, answer.Result, answer.Message)
	}
	// Output:
	// done "r-a" ""
	// done "r-a" ""
	// gaveUp "" "the name is taken"
}
