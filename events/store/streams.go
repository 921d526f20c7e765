package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go/jetstream"
)

// identityKey is the stream metadata that tells a stream from a later one of the same name.
const identityKey = "reckon.dev/id"

// stream is one JetStream stream, and what has been seen of it.
type stream struct {
	*Store
	name string
	// closed means that this store does not use the stream.
	closed   bool
	identity string
	// These are its settings when it was opened: limit is on its size, and versions on each subject's messages.
	limit, versions int64
	replicas        int
	// firstRefused is when the server first had no room for its default limit.
	firstRefused time.Time

	mu       sync.Mutex
	replaced bool
	// highest is the highest sequence known to have been stored.
	highest uint64
	// lastDelivered is the newest message that was delivered. If the stream is rolled back and then
	// grows again, the message at that sequence has another time.
	lastDelivered  message
	rejected       rejectedWrite
	unanswered     failures
	failingReaders map[*reader]*failures
}

// rejectedWrite is the last write turned away for lack of room, if none has been stored since.
type rejectedWrite struct {
	size int
	// outside is when a limit of the account or the server, not of the stream, was met.
	outside time.Time
}

func (s *Store) historyConfig() jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name:        s.history.name,
		Description: "Reckon's histories and workflow revisions",
		Subjects: []string{
			s.subject("history.>"), s.subject("revision.>"), s.subject("blob.history.>"), s.subject("blob.revision.>"),
			s.subject("cluster"),
		},
		Discard:  jetstream.DiscardNew,
		MaxBytes: s.options.MaxBytes,
	}
}

func (s *Store) observationsConfig() jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name:              s.observations.name,
		Description:       "What Reckon's bridges saw, and where they resume",
		Subjects:          []string{s.subject("observed.>"), s.subject("cursor.>"), s.subject("blob.observed.>")},
		Discard:           jetstream.DiscardNew,
		MaxBytes:          s.options.ObservationMaxBytes,
		MaxMsgsPerSubject: s.options.ObservationVersions,
		MaxAge:            s.options.ObservationMaxAge,
		// A direct get names its subject in the request's own, so an agent can be confined.
		AllowDirect: true,
		// Each comparison by each agent takes one, and the server's own limit is 1,000.
		MaxConsumers: 20_000,
	}
}

// open takes the limits in wanted as the options give them: zero leaves an existing stream's alone.
func (s *stream) open(ctx context.Context, wanted jetstream.StreamConfig) error {
	err := s.retry(ctx, func(ctx context.Context) error {
		info, err := s.info(ctx, "")
		if hasCode(err, codeNoStream) {
			if s.options.ReadOnly {
				return fmt.Errorf("%w: check the NATS URL, domain and prefix, and that Reckon has run there", ErrNoStreams)
			}
			info, err = s.create(ctx, wanted)
			if tooLarge(err) {
				return explainRefusal(err)
			}
		}
		if err != nil {
			return err
		}
		s.identity, s.highest = identityOf(info), info.State.LastSeq
		s.limit, s.versions = info.Config.MaxBytes, cmp.Or(wanted.MaxMsgsPerSubject, info.Config.MaxMsgsPerSubject)
		s.replicas = cmp.Or(s.options.Replicas, info.Config.Replicas)
		if s.options.ReadOnly {
			return nil
		}
		if unsafe := s.unsafeSettings(info.Config, wanted); len(unsafe) > 0 {
			return unsuitablef("unsafe settings: %s; correct them with `nats stream edit`, or use another prefix", strings.Join(unsafe, "; "))
		}
		info, err = s.chooseLimit(ctx, info, wanted.MaxBytes)
		if err != nil {
			return err
		}
		s.limit = info.Config.MaxBytes
		return s.update(ctx, info, wanted)
	})
	if err != nil {
		return fmt.Errorf("stream %s: %w", s.name, explainRefusal(err))
	}
	return nil
}

func (s *stream) create(ctx context.Context, config jetstream.StreamConfig) (*jetstream.StreamInfo, error) {
	config.Metadata = map[string]string{identityKey: uuid.NewString()}
	config.MaxAge = max(config.MaxAge, 0)
	if s == s.observations {
		config.MaxMsgsPerSubject = cmp.Or(config.MaxMsgsPerSubject, 3)
	}
	if config.MaxBytes != 0 || !s.options.DefaultLimits {
		info, err := s.createAsAllowed(ctx, config)
		if config.MaxBytes != 0 || !hasCode(err, codeLimitRequired) {
			return info, err
		}
	}
	return s.createLimited(ctx, config)
}

// createAsAllowed creates a stream with as many replicas and consumers as its server and account allow.
func (s *stream) createAsAllowed(ctx context.Context, config jetstream.StreamConfig) (*jetstream.StreamInfo, error) {
	create := func(replicas int) (jetstream.Stream, error) {
		config.Replicas = replicas
		if s == s.observations && replicas == 1 {
			config.PersistMode = jetstream.AsyncPersistMode
		}
		created, err := s.js.CreateStream(ctx, config)
		if hasCode(err, codeConsumerLimit) { // the account has a lower limit of its own
			config.MaxConsumers = 0
			return s.js.CreateStream(ctx, config)
		}
		return created, err
	}
	// Only a lone server gets fewer than three by default: a cluster with a node down is waited for.
	created, err := create(cmp.Or(s.options.Replicas, 3))
	if s.options.Replicas == 0 && hasCode(err, codeNotClustered) {
		created, err = create(1)
	}
	if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
		return nil, fmt.Errorf("another process is creating it: %w", errTryAgain)
	}
	if err != nil {
		return nil, err
	}
	return created.CachedInfo(), nil
}

func (s *stream) update(ctx context.Context, info *jetstream.StreamInfo, wanted jetstream.StreamConfig) error {
	have, next := info.Config, info.Config
	next.Replicas = cmp.Or(s.options.Replicas, have.Replicas)
	var mark string
	next.MaxBytes, mark = s.nextLimit(info, wanted.MaxBytes)
	if mark != have.Metadata[limitKey] {
		next.Metadata = map[string]string{}
		maps.Copy(next.Metadata, have.Metadata)
		next.Metadata[limitKey] = mark
	}
	next.MaxMsgsPerSubject = cmp.Or(wanted.MaxMsgsPerSubject, have.MaxMsgsPerSubject)
	next.MaxAge = max(cmp.Or(wanted.MaxAge, have.MaxAge), 0)
	if next.Replicas == have.Replicas && next.MaxBytes == have.MaxBytes && mark == have.Metadata[limitKey] &&
		next.MaxMsgsPerSubject == have.MaxMsgsPerSubject && next.MaxAge == have.MaxAge {
		return nil
	}
	// The server meets a lower limit by removing the oldest messages, whatever the discard policy. The margin is for appends meanwhile.
	lowered := next.MaxBytes > 0 && (have.MaxBytes <= 0 || next.MaxBytes < have.MaxBytes)
	if lowered && float64(info.State.Bytes) > 0.9*float64(next.MaxBytes) {
		return unsuitablef("it holds %d bytes, so a limit of %d could erase its oldest messages; give a higher one, or keep less first", info.State.Bytes, next.MaxBytes)
	}
	if next.MaxAge > 0 {
		next.Duplicates = min(next.Duplicates, next.MaxAge)
	}
	_, err := s.js.UpdateStream(ctx, next)
	if wanted.MaxBytes == 0 && next.MaxBytes != have.MaxBytes && tooLarge(err) {
		return nil // A default is no reason to refuse a stream that works.
	}
	return err
}

// unsafeSettings names each setting under which data could be lost, or the store could not work.
func (s *stream) unsafeSettings(have, wanted jetstream.StreamConfig) []string {
	var found []string
	refuse := func(when bool, why string) {
		if when {
			found = append(found, why)
		}
	}
	for _, subject := range wanted.Subjects {
		refuse(!slices.Contains(have.Subjects, subject), "subjects must include "+subject)
	}
	refuse(have.Retention != jetstream.LimitsPolicy, "retention must be limits")
	refuse(have.Discard != jetstream.DiscardNew && (have.MaxBytes > 0 || have.MaxMsgs > 0 || s == s.history), "discard must be new")
	refuse(have.DiscardNewPerSubject, "discard_new_per_subject must be off")
	refuse(have.AllowRollup, "allow_rollup_hdrs must be off")
	refuse(have.AllowMsgTTL, "allow_msg_ttl must be off")
	refuse(have.AllowMsgSchedules, "allow_msg_schedules must be off")
	refuse(have.AllowMsgCounter, "allow_msg_counter must be off")
	refuse(have.NoAck, "no_ack must be off")
	refuse(have.Sealed, "sealed must be off")
	refuse(have.DenyPurge, "deny_purge must be off")
	refuse(have.Mirror != nil || len(have.Sources) > 0, "mirror and sources must be unset")
	refuse(have.SubjectTransform != nil, "subject_transform must be unset")
	refuse(have.MaxMsgSize > 0 && have.MaxMsgSize < 2*maxInline, "max_msg_size must be unset or at least 1 MiB")
	idle := have.ConsumerLimits.InactiveThreshold
	refuse(idle > 0 && idle < consumerExpiry, "consumer_limits.inactive_threshold must be unset or at least "+consumerExpiry.String())
	if s == s.history {
		refuse(have.Storage != jetstream.FileStorage, "storage must be file")
		refuse(have.PersistMode != jetstream.DefaultPersistMode, "persist_mode must be default")
		refuse(have.MaxAge > 0, "max_age must be unset")
		refuse(have.MaxMsgsPerSubject > 0, "max_msgs_per_subject must be unset")
	} else {
		refuse(!have.AllowDirect, "allow_direct must be on")
	}
	return found
}

func identityOf(info *jetstream.StreamInfo) string {
	return cmp.Or(info.Config.Metadata[identityKey], info.Created.UTC().Format(time.RFC3339))
}

// verify describes the stream, provided that it is still the one that was opened.
func (s *stream) verify(ctx context.Context) (*jetstream.StreamInfo, error) {
	s.mu.Lock()
	highest, lastDelivered := s.highest, s.lastDelivered
	s.mu.Unlock()

	info, err := s.info(ctx, "")
	switch {
	case hasCode(err, codeNoStream):
		return nil, s.markReplaced()
	case err != nil:
		return nil, fmt.Errorf("stream %s: %w", s.name, err)
	case identityOf(info) != s.identity || info.State.LastSeq < highest:
		return nil, s.markReplaced()
	}
	if lastDelivered.Sequence > 0 {
		found, err := s.getOnce(ctx, getRequest{Sequence: lastDelivered.Sequence})
		if err != nil {
			return nil, fmt.Errorf("stream %s: %w", s.name, err)
		}
		if found != nil && !found.Time.Equal(lastDelivered.Time) {
			return nil, s.markReplaced()
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.highest = max(s.highest, info.State.LastSeq)
	return info, nil
}

func (s *stream) markReplaced() error {
	s.mu.Lock()
	s.replaced = true
	s.mu.Unlock()
	return s.usable()
}

func (s *stream) usable() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return fmt.Errorf("%w: this store was opened without %s", ErrNotPermitted, s.name)
	case s.replaced:
		return fmt.Errorf("%s: %w", s.name, ErrReplaced)
	}
	return nil
}

func (s *stream) writable() error {
	if s.options.ReadOnly {
		return fmt.Errorf("%w: this store is read-only", ErrNotPermitted)
	}
	return s.usable()
}

func (s *stream) checkRoom(info *jetstream.StreamInfo) error {
	const smallestRecord = 1024
	s.mu.Lock()
	refusal := s.rejected
	s.mu.Unlock()
	limits, state := info.Config, info.State
	switch {
	case limits.MaxBytes > 0 && state.Bytes+uint64(refusal.size)+smallestRecord > uint64(limits.MaxBytes):
		return fmt.Errorf("%w: %s holds %d of %d bytes; raise its limit or keep less", ErrFull, s.name, state.Bytes, limits.MaxBytes)
	case limits.MaxMsgs > 0 && state.Msgs >= uint64(limits.MaxMsgs):
		return fmt.Errorf("%w: %s holds its limit of %d messages", ErrFull, s.name, limits.MaxMsgs)
	case time.Since(refusal.outside) < time.Minute:
		return fmt.Errorf("%w: the account or the server has no storage left for %s", ErrFull, s.name)
	}
	return nil
}
