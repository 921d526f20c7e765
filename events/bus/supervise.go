package bus

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/nats-io/nats-server/v2/server"
)

// storageFailures are how the server logs what it gets over only by being started again. It has no other way to tell.
var storageFailures = []string{"ritical write error", "malformed or corrupt message", "will be DISABLED", "disabling JetStream"}

func isStorageFailure(message string) bool {
	return slices.ContainsFunc(storageFailures, func(failure string) bool { return strings.Contains(message, failure) })
}

// supervisor runs a server, and starts it again after its disk has been full or its files damaged.
type supervisor struct {
	settings *server.Options
	logger   *slog.Logger
	// running is nil until a server has recovered its streams, lest a client find one missing and create it.
	running atomic.Pointer[server.Server]
	// failed has a value once the running server needs to be started again.
	failed chan struct{}
}

// InProcessConn connects to whichever server is running.
func (s *supervisor) InProcessConn() (net.Conn, error) {
	running := s.running.Load()
	if running == nil {
		return nil, errors.New("the embedded server is starting")
	}
	return running.InProcessConn()
}

func (s *supervisor) start(ctx context.Context) error {
	checkStreams(s.settings.StoreDir, s.logger)
	settings := s.settings.Clone()
	// By default the server would allow, for as long as it runs, a share of what happens to be free now.
	settings.JetStreamMaxStore, _ = diskSpace(settings.StoreDir)
	started, err := server.NewServer(settings)
	if err != nil {
		return err
	}
	log := &serverLog{logger: s.logger, failed: make(chan struct{}, 1)}
	started.SetLogger(log, false, false)
	started.Start()
	for ready := false; !ready; {
		ready = started.ReadyForConnections(100 * time.Millisecond)
		if err := errors.Join(log.failure(), ctx.Err()); err != nil {
			shutDown(started)
			return err
		}
	}
	// Clients must find the next one where they found this.
	if address, ok := started.Addr().(*net.TCPAddr); ok {
		s.settings.Port = address.Port
	}
	s.failed = log.failed
	s.running.Store(started)
	return nil
}

func (s *supervisor) stop() {
	if running := s.running.Swap(nil); running != nil {
		shutDown(running)
	}
}

func shutDown(running *server.Server) {
	running.Shutdown()
	running.WaitForShutdown()
}

// supervise goes on until stop is called, even if ctx ends.
func (s *supervisor) supervise(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var supervising sync.WaitGroup
	supervising.Go(func() { s.restartAfterFailures(ctx) })
	return func() {
		cancel()
		supervising.Wait()
	}
}

// restartAfterFailures leaves a failed server running until there is room, since its streams can still be read.
func (s *supervisor) restartAfterFailures(ctx context.Context) {
	const roomPeriod, steady = time.Second, time.Minute
	// A failure that no start mends must not keep the server down.
	pause := backoff.NewExponentialBackOff(backoff.WithInitialInterval(100*time.Millisecond), backoff.WithMaxInterval(30*time.Second), backoff.WithMaxElapsedTime(0))
	for {
		began := time.Now()
		select {
		case <-s.failed:
		case <-ctx.Done():
			return
		}
		if time.Since(began) > steady {
			pause.Reset()
		}
		select {
		case <-time.After(pause.NextBackOff()):
		case <-ctx.Done():
			return
		}
		reported := ""
		err := backoff.RetryNotify(func() error {
			if err := CheckRoom(s.settings.StoreDir); err != nil {
				return err
			}
			s.stop()
			return s.start(ctx)
		}, backoff.WithContext(backoff.NewConstantBackOff(roomPeriod), ctx), func(err error, _ time.Duration) {
			if err.Error() != reported {
				reported = err.Error()
				s.logger.ErrorContext(ctx, "nothing can be stored; work goes on by itself once this is mended", "error", err)
			}
		})
		if err == nil {
			s.logger.InfoContext(ctx, "started again after a storage failure")
		}
	}
}
