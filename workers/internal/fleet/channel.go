package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	// maxMessage is far above an order with the largest object that Kubernetes stores, and its live copy.
	maxMessage = 16 << 20
	// probePeriod is how long a side waits in silence before it has NATS say whether the other is still there.
	probePeriod = time.Second

	sizeHeader = "Reckon-Size"
)

var errGone = errors.New("it has gone away")

// message is one turn of an exchange.
type message struct {
	Type messageType `json:"type"`

	Request *Request `json:"request,omitempty"`
	// Within is how much longer the hub will wait for the request's reply.
	Within time.Duration `json:"within,omitempty"`

	Pending bool   `json:"pending,omitempty"`
	Error   string `json:"error,omitempty"`

	Reply *Reply `json:"reply,omitempty"`
}

type messageType string

// In the order in which they are sent. The agent may ask to confirm any number of times.
const (
	typeAccept    messageType = "accept"
	typeRequest   messageType = "request"
	typeConfirm   messageType = "confirm"
	typeConfirmed messageType = "confirmed"
	typeReply     messageType = "reply"
)

// channel is one side of an exchange. It carries messages of any size, in parts that NATS accepts.
type channel struct {
	conn  *nats.Conn
	inbox *nats.Subscription
	peer  string
}

func openChannel(conn *nats.Conn, own, peer string) (*channel, error) {
	inbox, err := conn.SubscribeSync(own)
	return &channel{conn: conn, inbox: inbox, peer: peer}, err
}

// close fails only if the connection is closed, which has ended the subscription too.
func (l *channel) close() { _ = l.inbox.Unsubscribe() }

// publish names a reply subject so that NATS says when nobody listens.
func (l *channel) publish(subject string, header nats.Header, data []byte) error {
	return l.conn.PublishMsg(&nats.Msg{Subject: subject, Reply: l.inbox.Subject, Header: header, Data: data})
}

func (l *channel) send(m message) error {
	data, err := json.Marshal(m)
	if err != nil {
		return err
	}
	if len(data) > maxMessage {
		return fmt.Errorf("the message has %d bytes, and the limit is %d", len(data), maxMessage)
	}
	last := nats.Header{sizeHeader: {strconv.Itoa(len(data))}}
	for partSize := max(1, int(l.conn.MaxPayload()/2)); len(data) > partSize; data = data[partSize:] {
		if err := l.publish(l.peer, nil, data[:partSize]); err != nil {
			return err
		}
	}
	return l.publish(l.peer, last, data)
}

// receive probes a silent peer, if it is known to have been listening. A probe is an empty part.
func (l *channel) receive(ctx context.Context, probe bool) (m message, err error) {
	var data []byte
	for {
		waiting, cancel := context.WithTimeout(ctx, probePeriod)
		part, err := l.inbox.NextMsgWithContext(waiting)
		cancel()
		switch {
		case errors.Is(err, nats.ErrNoResponders):
			return m, errGone
		case errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil:
			if probe {
				if err := l.publish(l.peer, nil, nil); err != nil {
					return m, err
				}
			}
			continue
		case err != nil:
			return m, err
		}
		data = append(data, part.Data...)
		switch {
		case len(data) > maxMessage:
			return m, fmt.Errorf("the message has more than %d bytes", maxMessage)
		case part.Header.Get(sizeHeader) == strconv.Itoa(len(data)):
			err := json.Unmarshal(data, &m)
			return m, err
		case part.Header.Get(sizeHeader) != "":
			return m, errors.New("part of the message was lost")
		}
	}
}
