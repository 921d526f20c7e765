package store

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// JetStream's error codes.
const (
	codeAccountFull     = 10002
	codeNoPeers         = 10005
	codeServerFull      = 10023
	codeConsumerLimit   = 10026
	codeStreamLimit     = 10027
	codeNoMessage       = 10037
	codeNoJetStream     = 10039
	codeNoStorage       = 10047
	codeInvalidStream   = 10052
	codeNoStream        = 10059
	codeSubjectsOverlap = 10065
	codeWrongSequence   = 10071
	codeNotClustered    = 10074
	codeStoreFailed     = 10077
	codeLimitRequired   = 10113
	codeNoTier          = 10120
	codeStreamTooLarge  = 10122
	codeInFlight        = 10164
)

var errTryAgain = errors.New("try again")

func hasCode(err error, codes ...jetstream.ErrorCode) bool {
	var api *jetstream.APIError
	return errors.As(err, &api) && slices.Contains(codes, api.ErrorCode)
}

// transient reports whether an error may go away by itself.
func transient(err error) bool {
	if api := (*jetstream.APIError)(nil); errors.As(err, &api) {
		busy := api.Code == 503 || api.Code == 429 || hasCode(err, codeInFlight, codeNoPeers, codeConsumerLimit) || strings.Contains(api.Description, "offline")
		return busy && !errors.Is(err, ErrFull) && !errors.Is(err, ErrUnsuitable) && !hasCode(err, codeNoJetStream)
	}
	return slices.ContainsFunc([]error{
		errTryAgain, context.DeadlineExceeded, nats.ErrTimeout, nats.ErrNoResponders,
		nats.ErrDisconnected, nats.ErrConnectionReconnecting, nats.ErrReconnectBufExceeded,
	}, func(known error) bool { return errors.Is(err, known) })
}

func newBackoff(patience time.Duration) backoff.BackOff {
	return backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(5*time.Millisecond), backoff.WithMultiplier(2),
		backoff.WithMaxInterval(time.Second), backoff.WithMaxElapsedTime(patience))
}

// retry gives each try its own timeout, and repeats it while the error is transient.
func (s *Store) retry(ctx context.Context, try func(context.Context) error) error {
	var last error
	reconnects := s.conn.Stats().Reconnects
	err := backoff.Retry(func() error {
		ctx, cancel := context.WithTimeout(ctx, s.options.Timeout)
		defer cancel()
		last = try(ctx)
		if last != nil && !transient(last) {
			return backoff.Permanent(last)
		}
		return last
	}, backoff.WithContext(newBackoff(s.options.Patience), ctx))
	if err != nil && ctx.Err() == nil && transient(last) {
		s.changeServer(reconnects)
	}
	if err != nil && !errors.Is(last, err) {
		return fmt.Errorf("%w (after: %w)", err, last)
	}
	return err
}

// changeServer is for a server that has kept its clients but lost its peers, which the client library would never leave.
func (s *Store) changeServer(reconnectsBefore uint64) {
	if s.conn.IsConnected() && s.conn.Stats().Reconnects == reconnectsBefore && len(s.conn.Servers()) > 1 {
		_ = s.conn.ForceReconnect() // It fails only on a closed connection.
	}
}

// explain adds the cause to a request that got no answer. The server reports a
// missing permission to the connection, and never to the request.
func (s *Store) explain(err error, subject string) error {
	if errors.Is(err, nats.ErrNoResponders) {
		return fmt.Errorf("JetStream does not answer (is it enabled, and are the domain and prefix right?): %w", err)
	}
	if last := s.conn.LastError(); errors.Is(err, context.DeadlineExceeded) && errors.Is(last, nats.ErrPermissionViolation) {
		if text := last.Error(); strings.Contains(text, subject) || strings.Contains(text, `Subscription to "_INBOX`) {
			return fmt.Errorf("%w: %w", ErrNotPermitted, last)
		}
	}
	return err
}

func (s *Store) request(ctx context.Context, request *nats.Msg) (*nats.Msg, error) {
	// The server closes the connection on an overlong line.
	if len(request.Subject) > maxSubject {
		return nil, fmt.Errorf("the names in subject %.80q... exceed %d bytes", request.Subject, maxSubject)
	}
	reply, err := s.conn.RequestMsgWithContext(ctx, request)
	if err != nil {
		return nil, s.explain(err, request.Subject)
	}
	return reply, nil
}

// response has the fields that the store reads from the JetStream API.
type response struct {
	*jetstream.StreamInfo
	Error    *jetstream.APIError `json:"error"`
	Sequence uint64              `json:"seq"`
	Total    int                 `json:"total"`
	Message  *struct {
		Subject  string    `json:"subject"`
		Sequence uint64    `json:"seq"`
		Header   []byte    `json:"hdrs"`
		Data     []byte    `json:"data"`
		Time     time.Time `json:"time"`
	} `json:"message"`
}

// acknowledged is the sequence in the usual answer to a write, which is not worth decoding, and 0 for any other answer.
func acknowledged(answer []byte) uint64 {
	if !bytes.HasPrefix(answer, []byte(`{"stream":`)) {
		return 0
	}
	_, rest, _ := bytes.Cut(answer, []byte(`"seq":`))
	sequence, _ := strconv.ParseUint(string(bytes.TrimSuffix(rest, []byte("}"))), 10, 64)
	return sequence
}

func (s *Store) exchange(ctx context.Context, request *nats.Msg) (response, error) {
	var answer response
	reply, err := s.request(ctx, request)
	if err != nil {
		return answer, err
	}
	if sequence := acknowledged(reply.Data); sequence > 0 {
		return response{Sequence: sequence}, nil
	}
	if err := jsonv1.Unmarshal(reply.Data, &answer); err != nil {
		return answer, fmt.Errorf("reading JetStream's answer: %w", err)
	}
	if answer.Error != nil {
		return answer, answer.Error
	}
	return answer, nil
}

// call speaks to the API itself because the client library's stream handle
// chooses direct gets, which a stale replica may answer, whenever a stream allows them.
func (s *stream) call(ctx context.Context, verb string, body any) (response, error) {
	if err := s.usable(); err != nil {
		return response{}, err
	}
	data, err := json.Marshal(body)
	if err != nil {
		return response{}, err
	}
	return s.exchange(ctx, &nats.Msg{Subject: s.api + verb + "." + s.name, Data: data})
}

// info comes from the stream's leader. With a filter, it lists the subjects that match.
func (s *stream) info(ctx context.Context, filter string) (*jetstream.StreamInfo, error) {
	subjects := map[string]uint64{}
	for offset := 0; ; {
		answer, err := s.call(ctx, "STREAM.INFO", map[string]any{"subjects_filter": filter, "offset": offset})
		if err != nil {
			return nil, err
		}
		if answer.StreamInfo == nil || answer.Config.Replicas > 1 && (answer.Cluster == nil || answer.Cluster.Leader == "") {
			return nil, fmt.Errorf("it has no leader: %w", errTryAgain)
		}
		page := answer.State.Subjects
		maps.Copy(subjects, page)
		offset += len(page)
		if offset >= answer.Total || len(page) == 0 {
			answer.State.Subjects = subjects
			return answer.StreamInfo, nil
		}
		// Subjects that are purged between two pages shift the rest, so pages overlap.
		offset -= len(page) / 10
	}
}

func (s *stream) list(ctx context.Context, filter string) (info *jetstream.StreamInfo, err error) {
	err = s.retry(ctx, func(ctx context.Context) error {
		info, err = s.info(ctx, filter)
		return err
	})
	return info, err
}

type message = jetstream.RawStreamMsg

type getRequest struct {
	Sequence uint64 `json:"seq,omitempty"`
	Last     string `json:"last_by_subj,omitempty"`
	Next     string `json:"next_by_subj,omitempty"`
}

// getOnce asks the leader. It returns nil if there is no such message.
func (s *stream) getOnce(ctx context.Context, request getRequest) (*message, error) {
	answer, err := s.call(ctx, "STREAM.MSG.GET", request)
	switch {
	case hasCode(err, codeNoMessage):
		return nil, nil
	case hasCode(err, codeNoStream):
		return nil, s.markReplaced()
	case err != nil:
		return nil, err
	case answer.Message == nil:
		return nil, jetstream.ErrInvalidJetStreamResponse
	}
	raw := answer.Message
	found := &message{Subject: raw.Subject, Sequence: raw.Sequence, Data: raw.Data, Time: raw.Time}
	if len(raw.Header) > 0 {
		found.Header, err = nats.DecodeHeadersMsg(raw.Header)
	}
	return found, err
}

// lastDirect may be answered by any replica. It is the only get that subject permissions can confine.
func (s *stream) lastDirect(ctx context.Context, subject string) (*message, error) {
	if err := s.usable(); err != nil {
		return nil, err
	}
	reply, err := s.request(ctx, &nats.Msg{Subject: s.api + "DIRECT.GET." + s.name + "." + subject})
	if err != nil {
		return nil, err
	}
	switch status := reply.Header.Get("Status"); status {
	case "":
		sequence, err := strconv.ParseUint(reply.Header.Get(jetstream.SequenceHeader), 10, 64)
		return &message{Subject: subject, Sequence: sequence, Header: reply.Header, Data: reply.Data}, err
	case "404":
		return nil, nil
	default:
		return nil, fmt.Errorf("status %s %s: %w", status, reply.Header.Get("Description"), errTryAgain)
	}
}

func (s *stream) get(ctx context.Context, request getRequest) (found *message, err error) {
	err = s.retry(ctx, func(ctx context.Context) error {
		if s.options.Agent != "" {
			found, err = s.lastDirect(ctx, request.Last)
		} else {
			found, err = s.getOnce(ctx, request)
		}
		if found == nil && err == nil && request.Last != "" && s.onlyCopy() {
			found, err = s.lastReadable(ctx, request.Last)
		}
		return err
	})
	return found, err
}

// purge removes the messages on a subject that have a lower sequence than below.
func (s *stream) purge(ctx context.Context, subject string, below uint64) error {
	// To the server, 0 means everything.
	if err := s.writable(); err != nil || below <= 1 {
		return err
	}
	return s.retry(ctx, func(ctx context.Context) error {
		_, err := s.call(ctx, "STREAM.PURGE", jetstream.StreamPurgeRequest{Subject: subject, Sequence: below})
		return err
	})
}

// publish stores one message. Unless it is guarded, a retry may store it twice.
func (s *stream) publish(ctx context.Context, msg *nats.Msg) (sequence uint64, err error) {
	if err := s.writable(); err != nil {
		return 0, err
	}
	err = s.retry(ctx, func(ctx context.Context) error {
		answer, err := s.exchange(ctx, msg)
		if hasCode(err, codeWrongSequence) && s.onlyCopy() {
			answer, err = s.publishPastDamage(ctx, msg, answer.Error)
		}
		if errors.Is(err, nats.ErrNoResponders) && s.options.Agent == "" {
			if _, gone := s.verify(ctx); errors.Is(gone, ErrReplaced) {
				return gone
			}
		}
		sequence = answer.Sequence
		if err == nil && sequence == 0 {
			return jetstream.ErrInvalidJetStreamResponse
		}
		return s.noteWrite(sequence, len(msg.Data), err)
	})
	return sequence, err
}

func (s *stream) noteWrite(sequence uint64, size int, err error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.noteAnswer(err)
	switch {
	case err == nil:
		s.highest, s.rejected = max(s.highest, sequence), rejectedWrite{}
		return nil
	case hasCode(err, codeStoreFailed) && strings.Contains(err.Error(), "maximum"):
		s.rejected = rejectedWrite{size: size}
	case hasCode(err, codeAccountFull, codeServerFull):
		s.rejected = rejectedWrite{outside: time.Now()}
	default:
		return err
	}
	return fmt.Errorf("%w: %s: %w", ErrFull, s.name, err)
}
