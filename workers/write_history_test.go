package workers

import (
	"encoding/json"
	"testing"

	"github.com/reckon-dev/reckon/engine"
)

func TestLargeOutputsLowerTheRunsThatAreKept(t *testing.T) {
	state := &engine.State{Outputs: map[string]json.RawMessage{"report/fetch": make([]byte, 10<<20)}}
	if runs := keptRunBytes / runBytes(state); runs != 6 {
		t.Errorf("%d runs of 10 MiB are kept in 64 MiB", runs)
	}
}
