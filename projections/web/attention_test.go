package web

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
)

func TestARowThatNeedsAttentionComesFirstAndSaysWhy(t *testing.T) {
	var x index
	x.put(begin("retail", "calm", time.Hour, "a").deployed().state)
	failed := events.StatusTried{StatusProblems: events.StatusProblems{Fields: "division by zero"}}
	x.put(begin("retail", "troubled", time.Hour, "a").deployed().after(time.Minute, failed).state)
	first := x.list("", projections.Ready, 1).Rows[0]
	if !slices.Equal(first.Attention, []events.Reason{projections.ReasonStatusFailed}) || !strings.Contains(first.Message, "division by zero") {
		t.Errorf("the first row is %+v", first)
	}
}
