package clusterlease

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/internal/kube"
)

const (
	// trustFor is how long a sight of the Lease allows changes. It is well below the time that a challenger waits.
	trustFor = 5 * time.Second
	// exchangeTimeout bounds one read of the Lease with all that follows from it.
	exchangeTimeout = 10 * time.Second
	// peerTimeout bounds a question to NATS.
	peerTimeout = time.Second
)

var errNotHeld = fmt.Errorf("this process does not hold the Lease %s/%s", Name.Namespace, Name.Name)

// Config says what a holder is connected to.
type Config struct {
	Cluster kube.Cluster
	NATS    *nats.Conn
	// DataDir is that of the embedded server, if NATS is one.
	DataDir string
	// Namespace is the installation's own.
	Namespace string
	Logger    *slog.Logger
}

// Holder is one process's side of the Lease. Its methods are safe for concurrent use.
type Holder struct {
	config Config
	// seen is when the Lease was last known to be held and unchallenged, or nil.
	seen atomic.Pointer[time.Time]

	// busy lets one exchange happen at a time, and guards what follows.
	busy    chan struct{}
	streams *store.Store
	// id is the holder that this process answers for on NATS.
	id      string
	answers *nats.Subscription
	// lost is nil while the Lease is not held.
	lost func(error)
}

// New contacts nothing.
func New(config Config) *Holder { return &Holder{config: config, busy: make(chan struct{}, 1)} }

func (h *Holder) exchange(ctx context.Context, do func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	select {
	case h.busy <- struct{}{}:
		defer func() { <-h.busy }()
		return do(ctx)
	case <-ctx.Done():
		return fmt.Errorf("checking the Lease %s/%s: %w", Name.Namespace, Name.Name, ctx.Err())
	}
}

// Confirm comes before each change to a cluster, and fails unless the Lease is held. It reads it at most every few seconds.
func (h *Holder) Confirm(ctx context.Context) error {
	if h.trusted() {
		return nil
	}
	return h.exchange(ctx, func(ctx context.Context) error {
		if h.trusted() {
			return nil
		}
		return h.check(ctx)
	})
}

func (h *Holder) trusted() bool {
	seen := h.seen.Load()
	return seen != nil && time.Since(*seen) < trustFor
}

// check reads the Lease, answers a challenge, and reports a loss.
func (h *Holder) check(ctx context.Context) error {
	for h.lost != nil {
		began := time.Now()
		current, err := read(ctx, h.config.Cluster)
		if err != nil {
			return err
		}
		if !h.shares(ctx, current) {
			if ctx.Err() == nil {
				h.giveUp()
			}
			break
		}
		err = h.keep(ctx, current, began)
		if !lostRace(err) {
			return err
		}
	}
	return errNotHeld
}

// shares reports whether the Lease is held by this process, or by a worker that it hears on NATS.
func (h *Holder) shares(ctx context.Context, current lease) bool {
	return current.holder != "" && (current.holder == h.id || h.ask(ctx, current.holder) == nil)
}

// keep takes part in holding a Lease that was read at some time.
func (h *Holder) keep(ctx context.Context, current lease, readAt time.Time) error {
	if err := h.answerFor(current.holder); err != nil {
		return err
	}
	// A worker that is cut off from NATS must not turn away one of its own installation.
	if current.challenge == current.streams {
		if err := h.reachStreams(ctx); err != nil {
			return err
		}
	}
	if current.challenge != "" {
		if err := h.renew(ctx, current); err != nil {
			return err
		}
	}
	h.seen.Store(&readAt)
	return nil
}

func (h *Holder) renew(ctx context.Context, current lease) error {
	host, _ := os.Hostname()
	current.process, current.location = fmt.Sprintf("process %d on %s", os.Getpid(), host), h.location()
	current.namespace = h.config.Namespace
	current.renewed, current.challenge = new(metav1.NowMicro()), ""
	return current.write(ctx, h.config.Cluster)
}

func (h *Holder) giveUp() {
	h.seen.Store(nil)
	h.stopAnswering()
	if h.lost != nil {
		h.lost(fmt.Errorf("the Lease %s/%s was deleted or taken over", Name.Namespace, Name.Name))
		h.lost = nil
	}
}

func (h *Holder) reachStreams(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*peerTimeout)
	defer cancel()
	return h.streams.Reach(ctx)
}

// location tells a person where the histories are, and is the same after a restart.
func (h *Holder) location() string {
	where := "NATS server " + h.config.NATS.ConnectedServerName()
	if name := h.config.NATS.ConnectedClusterName(); name != "" {
		where = "NATS cluster " + name
	}
	if h.config.DataDir != "" {
		host, _ := os.Hostname()
		dir, _ := filepath.Abs(h.config.DataDir)
		where = fmt.Sprintf("data directory %s:%s", host, dir)
	}
	return where + ", prefix " + h.streams.Prefix()
}

// subject hashes the id, since anyone who may write the Lease chooses it.
func (h *Holder) subject(id string) string {
	return fmt.Sprintf("%s.lease.holder-%.16x", h.streams.Prefix(), sha256.Sum256([]byte(id)))
}

// ask returns nil if a worker answers for an id, and [nats.ErrNoResponders] if there is certainly none.
func (h *Holder) ask(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	_, err := h.config.NATS.RequestWithContext(ctx, h.subject(id), nil)
	return err
}

func (h *Holder) answerFor(id string) (err error) {
	if id == h.id {
		return nil
	}
	h.stopAnswering()
	h.answers, err = h.config.NATS.Subscribe(h.subject(id), func(question *nats.Msg) {
		_ = question.Respond(nil) // It is asked again.
	})
	if err == nil {
		h.id = id
	}
	return err
}

func (h *Holder) stopAnswering() {
	if h.answers != nil {
		_ = h.answers.Unsubscribe() // It fails only on a closed connection.
	}
	h.id, h.answers = "", nil
}

// release frees the Lease if this is the last worker to hold it.
func (h *Holder) release(ctx context.Context) error {
	id := h.id
	h.lost = nil
	h.giveUp()
	if id == "" || !errors.Is(h.ask(ctx, id), nats.ErrNoResponders) {
		return nil
	}
	current, err := read(ctx, h.config.Cluster)
	if err != nil || current.holder != id {
		return err
	}
	current.holder, current.challenge = "", ""
	return current.write(ctx, h.config.Cluster)
}
