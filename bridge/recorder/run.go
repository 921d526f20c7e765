package recorder

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/reckon-dev/reckon/bridge"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/internal/kube"
)

// The defaults of a new recording.
const (
	DefaultPrefix    = "reckon-bridge"
	DefaultRetention = 24 * time.Hour
)

const (
	checkPeriod = 5 * time.Second
	blobAge     = time.Hour
	// never leaves deleted objects to the stream's own retention.
	never = 100 * 365 * 24 * time.Hour
)

// Config says what is recorded, and where.
type Config struct {
	Cluster kube.Cluster
	NATS    *nats.Conn
	Store   store.Options
	Sources []events.Source
	// Retention is zero for ever. If nil, an existing stream keeps its own and a new one gets the default.
	Retention *time.Duration
	Logger    *slog.Logger
}

// Run records until ctx ends. It starts afresh if the stream is wiped.
func Run(ctx context.Context, config Config) error {
	// A key of the process's own spares it the right to create a Secret.
	redactor := kube.Redactor{Key: []byte(rand.Text())}
	for {
		err := record(ctx, config, redactor)
		if !errors.Is(err, store.ErrReplaced) {
			return err
		}
		config.Logger.WarnContext(ctx, "starting afresh", "error", err)
	}
}

func record(ctx context.Context, config Config, redactor kube.Redactor) error {
	streams, err := open(ctx, config)
	if err != nil {
		return err
	}
	watcher := bridge.New(bridge.Config{
		Cluster: config.Cluster, Log: streams, Redactor: redactor, Logger: config.Logger, TombstoneAge: never, EveryVersion: true,
		Hooks: bridge.Hooks{Compared: func(watch events.Watch, cause bridge.Cause, _ int) {
			if cause == bridge.Started {
				config.Logger.InfoContext(ctx, "recording", "kind", watch.Kind, "subjects", streams.Subjects(watch))
			}
		}},
	})
	watcher.Set(config.Sources)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return watcher.Run(ctx) })
	group.Go(func() error { return tend(ctx, config, streams) })
	return group.Wait()
}

func open(ctx context.Context, config Config) (*store.Store, error) {
	if err := alone(ctx, config); err != nil {
		return nil, err
	}
	options := store.Options{Prefix: config.Store.Prefix, Domain: config.Store.Domain, ReadOnly: true, ObservationsOnly: true}
	_, err := store.Open(ctx, config.NATS, options)
	options = config.Store
	options.ObservationsOnly, options.ObservationVersions = true, -1
	switch {
	case config.Retention == nil && errors.Is(err, store.ErrNoStreams):
		options.ObservationMaxAge = DefaultRetention
	case config.Retention == nil:
	case *config.Retention == 0:
		options.ObservationMaxAge = -1
	default:
		options.ObservationMaxAge = *config.Retention
	}
	return store.Open(ctx, config.NATS, options)
}

var errInstallation = errors.New("belongs to an installation, whose observations a bridge of its own would disturb; choose another --prefix")

func alone(ctx context.Context, config Config) error {
	switch _, err := store.Open(ctx, config.NATS, store.Options{Prefix: config.Store.Prefix, Domain: config.Store.Domain, ReadOnly: true}); {
	case err == nil:
		return fmt.Errorf("the prefix %q %w", config.Store.Prefix, errInstallation)
	case !errors.Is(err, store.ErrNoStreams):
		return err
	}
	return nil
}

// tend gives way to an installation that takes the prefix, and clears out expired blobs.
func tend(ctx context.Context, config Config, streams *store.Store) error {
	check, collect := time.Tick(checkPeriod), time.Tick(blobAge)
	for {
		var err error
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-collect:
			_, err = streams.CollectBlobs(ctx, blobAge)
		case <-check:
			if err = streams.Check(ctx); err == nil {
				err = alone(ctx, config)
			}
		}
		if errors.Is(err, store.ErrReplaced) || errors.Is(err, errInstallation) {
			return err
		} else if err != nil && ctx.Err() == nil {
			config.Logger.WarnContext(ctx, "the stream cannot be used", "error", err)
		}
	}
}
