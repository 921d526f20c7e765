package servertest

import (
	"errors"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

// EveryMessage returns all that JetStream holds.
func (r *Rig) EveryMessage() string {
	r.t.Helper()
	ctx := r.t.Context()
	streams, err := jetstream.New(r.Conn)
	r.must(err)
	var text strings.Builder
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
				next = message.Sequence + 1
			}
		}
		if !errors.Is(err, jetstream.ErrMsgNotFound) {
			r.must(err)
		}
	}
	return text.String()
}
