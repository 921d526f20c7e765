package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/singleflight"
)

// DefaultPrefix starts every subject unless [Options.Prefix] is set.
const DefaultPrefix = "reckon"

// MaxSize is the limit on one encoded record, revision or observation. It leaves room for a snapshot of
// an instance that renders all that it may: its old objects, its new ones, and several sets of inputs.
const MaxSize = 128 << 20

const oldestMajor, oldestMinor = 2, 12

var (
	// ErrFull means that JetStream has no room. The write was not stored.
	ErrFull = errors.New("JetStream is full")
	// ErrReplaced means that a stream was wiped, replaced or rolled back since [Open].
	ErrReplaced = errors.New("the stream was wiped, replaced or rolled back")
	// ErrNoStreams means that a store which may create nothing found nothing to open.
	ErrNoStreams = errors.New("no such stream")
	// ErrUnsuitable means that the options, the server or the streams are not fit for use, and that waiting will not help.
	ErrUnsuitable = errors.New("unsuitable")
	// ErrTooLarge means that a payload exceeds [MaxSize].
	ErrTooLarge = errors.New("too large to store")
	// ErrNotPermitted means that the store's options or the NATS user's permissions rule an operation out.
	ErrNotPermitted = errors.New("not permitted")
)

// unsuitable is an [ErrUnsuitable] in its own words.
type unsuitable struct{ error }

func (unsuitable) Is(target error) bool { return target == ErrUnsuitable }

func unsuitablef(format string, args ...any) error { return unsuitable{fmt.Errorf(format, args...)} }

// Options configure a store. The zero value suits a worker. Replicas and the
// limits change an existing stream only when they are set.
type Options struct {
	// Prefix keeps apart installations that share a NATS account.
	Prefix string
	// Domain is the JetStream domain.
	Domain string
	// Replicas is by default three on a cluster and one on a lone server.
	Replicas int
	// MaxBytes limits HISTORY, which then refuses writes. -1 lifts the limit.
	MaxBytes int64
	// DefaultLimits gives a size limit to a stream that is created with none set: a share of Volume, or else of what the server allows.
	DefaultLimits bool
	// Volume is the space that an embedded server has. Default limits follow it as it grows.
	Volume int64

	// ObservationVersions is how many observations of each object are kept: 3 by default, all if -1.
	ObservationVersions int64
	// ObservationMaxAge expires observations. By default, or if negative, they do not expire.
	ObservationMaxAge time.Duration
	// ObservationMaxBytes limits OBSERVATIONS, which then refuses writes. -1 lifts the limit.
	ObservationMaxBytes int64

	// ReadOnly creates and changes nothing.
	ReadOnly bool
	// ObservationsOnly leaves HISTORY alone, for a bridge that runs by itself.
	ObservationsOnly bool
	// Agent confines the store to this target's observations and cursors, and
	// to requests that NATS can authorize by subject. It creates nothing.
	Agent string

	// Timeout bounds one request to the server. The default is 5 s.
	Timeout time.Duration
	// Patience is how long an operation goes on retrying. The default is 30 s.
	// When it runs out, the connection is moved to another server if it knows one.
	Patience time.Duration
}

// Store is one installation's streams.
type Store struct {
	conn    *nats.Conn
	js      jetstream.JetStream
	api     string
	options Options

	history, observations *stream
	rooms                 map[*stream]*room
	chartWrites           singleflight.Group
	// savedCursor is the subject by which an agent notices a wipe.
	savedCursor atomic.Pointer[string]
}

var (
	validPrefix = regexp.MustCompile(`^[a-z][a-z0-9-]{0,31}$`)
	validDomain = regexp.MustCompile(`^[^\s.*>]*$`)
)

// Open creates the streams, or checks those that exist. The connection stays the caller's to close.
func Open(ctx context.Context, conn *nats.Conn, options Options) (*Store, error) {
	options.Prefix = cmp.Or(options.Prefix, DefaultPrefix)
	options.Timeout = cmp.Or(options.Timeout, 5*time.Second)
	options.Patience = cmp.Or(options.Patience, 30*time.Second)
	switch {
	case !validPrefix.MatchString(options.Prefix):
		return nil, unsuitablef("prefix %q: use up to 32 lower-case letters, digits and hyphens, starting with a letter", options.Prefix)
	case !validDomain.MatchString(options.Domain):
		return nil, unsuitablef("JetStream domain %q: it cannot contain spaces, dots or wildcards", options.Domain)
	case options.Replicas < 0 || options.Replicas > 5:
		return nil, unsuitablef("%d replicas: JetStream allows 1 to 5", options.Replicas)
	}

	s := &Store{conn: conn, api: "$JS.API.", options: options}
	if options.Domain != "" {
		s.api = "$JS." + options.Domain + ".API."
	}
	var err error
	if s.js, err = jetstream.NewWithAPIPrefix(conn, s.api); err != nil {
		return nil, err
	}
	name := strings.ToUpper(options.Prefix)
	s.history = &stream{Store: s, name: name + "_HISTORY", closed: options.ObservationsOnly || options.Agent != "", failingReaders: map[*reader]*failures{}}
	s.observations = &stream{Store: s, name: name + "_OBSERVATIONS", failingReaders: map[*reader]*failures{}}
	s.rooms = map[*stream]*room{s.history: {}, s.observations: {}}

	if err := s.open(ctx); err != nil {
		return nil, fmt.Errorf("opening the store: %w", err)
	}
	return s, nil
}

func (s *Store) open(ctx context.Context) error {
	err := s.retry(ctx, func(context.Context) error {
		version := s.conn.ConnectedServerVersion()
		if version == "" && !s.conn.IsClosed() {
			return nats.ErrDisconnected
		}
		return checkVersion(version)
	})
	if err != nil {
		return err
	}
	if s.options.Agent != "" {
		return s.retry(ctx, s.checkAsAgent)
	}
	if !s.history.closed {
		if err := s.history.open(ctx, s.historyConfig()); err != nil {
			return err
		}
	}
	err = s.observations.open(ctx, s.observationsConfig())
	if errors.Is(err, ErrNoStreams) && !s.history.closed {
		// A restored backup has HISTORY alone, and that is worth reading.
		s.observations.closed = true
		return nil
	}
	return err
}

func checkVersion(version string) error {
	var major, minor int
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err != nil {
		return nats.ErrConnectionClosed
	}
	if cmp.Or(cmp.Compare(major, oldestMajor), cmp.Compare(minor, oldestMinor)) < 0 {
		return unsuitablef("nats-server %s is too old: Reckon needs %d.%d or later", version, oldestMajor, oldestMinor)
	}
	return nil
}

// Prefix is the first token of the store's subjects.
func (s *Store) Prefix() string { return s.options.Prefix }

// Check reports whether the store can be used now. It does not retry. The
// error wraps [ErrFull] or [ErrReplaced] where one of them is the cause.
func (s *Store) Check(ctx context.Context) error {
	if !s.conn.IsConnected() {
		return fmt.Errorf("the NATS connection is %s", strings.ToLower(s.conn.Status().String()))
	}
	ctx, cancel := context.WithTimeout(ctx, s.options.Timeout)
	defer cancel()
	if s.options.Agent != "" {
		return s.checkAsAgent(ctx)
	}
	var problems []error
	for _, stream := range []*stream{s.history, s.observations} {
		if stream.closed {
			continue
		}
		info, err := stream.verify(ctx)
		if err == nil && !s.options.ReadOnly {
			err = cmp.Or(stream.checkRoom(info), stream.checkRefusals(info), stream.checkProgress())
		}
		problems = append(problems, err)
	}
	return errors.Join(problems...)
}

// checkAsAgent asks for one message, since a stream's description would show other targets' subjects.
func (s *Store) checkAsAgent(ctx context.Context) error {
	subject, saved := s.subject("cursor", token(s.options.Agent), "_", "_"), s.savedCursor.Load()
	if saved != nil {
		subject = *saved
	}
	found, err := s.observations.lastDirect(ctx, subject)
	if err == nil && found == nil && saved != nil {
		return s.observations.markReplaced()
	}
	return err
}
