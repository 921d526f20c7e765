package servertest

import (
	"errors"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
)

// EveryMessage returns all that JetStream holds, with large records and observations as they are before compression.
func (r *Rig) EveryMessage() string {
	r.t.Helper()
	ctx := r.t.Context()
	streams, err := jetstream.New(r.Conn)
	r.must(err)
	var text strings.Builder
	compressed := false
	// The listing has a timeout, and ends early if it is kept waiting.
	var infos []*jetstream.StreamInfo
	listing := streams.ListStreams(ctx)
	for info := range listing.Info() {
		infos = append(infos, info)
	}
	r.must(listing.Err())
	for _, info := range infos {
		stream, err := streams.Stream(ctx, info.Config.Name)
		for next := uint64(1); err == nil && next <= info.State.LastSeq; {
			var message *jetstream.RawStreamMsg
			message, err = stream.GetMsg(ctx, next, jetstream.WithGetMsgSubject(">"))
			if err == nil {
				text.Write(message.Data)
				compressed = compressed || message.Header.Get("Reckon-Pieces") != ""
				next = message.Sequence + 1
			}
		}
		if !errors.Is(err, jetstream.ErrMsgNotFound) {
			r.must(err)
		}
	}
	if compressed {
		r.writePayloads(&text)
	}
	return text.String()
}

func (r *Rig) writePayloads(text *strings.Builder) {
	r.t.Helper()
	streams := r.Store()
	for _, rollouts := range []bool{false, true} {
		_, err := streams.Scan(r.t.Context(), store.Filter{Rollouts: rollouts, Damaged: true}, func(stored events.Stored) error {
			data, err := events.Encode(stored.Record)
			text.Write(data)
			return err
		})
		r.must(err)
	}
	r.must(streams.Observations(r.t.Context(), store.Selection{}, func(observation events.Observation) error {
		text.Write(observation.Object)
		return nil
	}))
}
