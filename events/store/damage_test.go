package store_test

import (
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/reckon-dev/reckon/events/bus/bustest"
	"github.com/reckon-dev/reckon/events/store"
)

func TestASurveyFindsGapsOnlyWhereThereAreAny(t *testing.T) {
	t.Parallel()
	for name, server := range map[string]*bustest.Server{"a lone server": bustest.Start(t), "a cluster": bustest.StartCluster(t).Servers[0]} {
		ctx, s := t.Context(), open(t, server.Connect(), store.Options{})
		whole, trimmed, broken := history("shop", "whole"), history("shop", "trimmed"), history("shop", "broken")
		grow(t, s, whole, 1, 2)
		middle := grow(t, s, broken, 1, 2)
		grow(t, s, broken, 3, 3)
		grow(t, s, whole, 3, 3)
		wantError(t, s.TrimBelow(ctx, trimmed, must(s.Append(ctx, trimmed, grow(t, s, trimmed, 1, 2), snapshot(2, 600_000)))), nil)
		grow(t, s, trimmed, 3, 3)
		wantError(t, must(must(jetstream.New(server.Connect())).Stream(ctx, "RECKON_HISTORY")).DeleteMsg(ctx, middle), nil)
		server.AwaitReplicas()

		outlines := must(s.Survey(ctx))
		equal(t, "histories on "+name, len(outlines), 3)
		for _, outline := range outlines {
			equal(t, "a gap in "+outline.ID.Incarnation+" on "+name, outline.Gap, outline.ID == broken)
		}
	}
}
