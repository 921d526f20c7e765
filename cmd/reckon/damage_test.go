package main

import (
	"errors"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
)

func init() { scriptCommands["lose"] = scriptLose }

// lose NAME POSITION removes a record from the history of the instance with that name.
func scriptLose(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) != 2 {
		ts.Fatalf("usage: lose NAME POSITION")
	}
	ctx := scriptTest(ts).Context()
	conn, err := nats.Connect(ts.Getenv("NATS_URL"))
	ts.Check(err)
	defer conn.Close()
	streams, err := store.Open(ctx, conn, store.Options{ReadOnly: true})
	ts.Check(err)
	var id events.HistoryID
	var sequence uint64
	_, err = streams.Scan(ctx, store.Filter{}, func(stored events.Stored) error {
		for _, fact := range stored.Record.Facts {
			if seen, ok := fact.(events.InstanceSeen); ok && seen.Instance.Name == args[0] {
				id = stored.History
			}
		}
		if stored.History == id && strconv.FormatInt(stored.Record.Position, 10) == args[1] {
			sequence = stored.Sequence
		}
		return nil
	})
	js, jsErr := jetstream.New(conn)
	ts.Check(errors.Join(err, jsErr))
	stream, err := js.Stream(ctx, "RECKON_HISTORY")
	ts.Check(err)
	ts.Check(stream.DeleteMsg(ctx, sequence))
}
