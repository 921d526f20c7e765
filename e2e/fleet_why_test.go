package e2e

import (
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/reckon-dev/reckon/events/bus"
	"github.com/reckon-dev/reckon/events/bus/bustest"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/projections/diagnose"
	"github.com/reckon-dev/reckon/projections/history"
	"github.com/reckon-dev/reckon/projections/inspect"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

// awaitWhy asks as the embedded server's reader, with no way into any cluster, until the answer has some text.
func (f *fleetRig) awaitWhy(instance servertest.Object, text string) (answer string) {
	f.t.Helper()
	conn := bustest.Connect(f.t, f.NATSURLFor(bus.Reader), nats.CustomInboxPrefix("_INBOX_reader"))
	streams, err := store.Open(f.t.Context(), conn, store.Options{Prefix: f.Store().Prefix(), ReadOnly: true})
	if err != nil {
		f.t.Fatal(err)
	}
	f.Eventually("the answer of why", func() error {
		state := instance.History().State
		found := inspect.Found{Instance: state.Instance, History: &history.History{ID: state.Instance.History(), State: state}}
		cause, err := diagnose.Why(f.t.Context(), &inspect.Installation{Sources: inspect.Sources{Store: streams}}, found, "")
		answer = fmt.Sprint(cause)
		if err == nil && !strings.Contains(answer, text) {
			return fmt.Errorf("no %q in %s", text, answer)
		}
		return err
	})
	return answer
}
