package main

import (
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/reckon-dev/reckon/events/bus/bustest"
)

func init() { scriptCommands["address"] = scriptAddress }

// address sets $ADDRESS to a free HOST:PORT on loopback.
func scriptAddress(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) != 0 {
		ts.Fatalf("usage: address")
	}
	ts.Setenv("ADDRESS", bustest.FreeAddress(scriptTest(ts)))
}
