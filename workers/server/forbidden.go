package server

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// A forbidden watch is announced in each period while it lasts, and forgotten after some periods of silence.
const (
	forbiddenPeriod = time.Second
	forbiddenMemory = 5 * forbiddenPeriod
)

// forbiddenWatch is a watch that the API server forbids, in its own words, which name the verb and the resource.
type forbiddenWatch struct {
	events.Watch
	Message string `json:"message"`
}

// forbiddenWatches are shared among the members, because the one that writes a
// Workflow's status is seldom the one that runs its watches.
type forbiddenWatches struct {
	mu    sync.Mutex
	heard map[forbiddenWatch]time.Time
}

// problem is nil for a watch that nobody has been refused.
func (r *forbiddenWatches) problem(watch events.Watch) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	message := ""
	for known := range r.heard {
		if known.Watch == watch {
			message = max(message, known.Message)
		}
	}
	if message == "" {
		return nil
	}
	return &apierrors.StatusError{ErrStatus: metav1.Status{Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden, Message: message}}
}

// update reports whether anything began or ceased to be refused.
func (r *forbiddenWatches) update(current []forbiddenWatch) (changed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, one := range current {
		changed = changed || r.heard[one].IsZero()
		r.heard[one] = time.Now()
	}
	before := len(r.heard)
	maps.DeleteFunc(r.heard, func(_ forbiddenWatch, at time.Time) bool { return time.Since(at) > forbiddenMemory })
	return changed || len(r.heard) < before
}

func (s *session) shareForbiddenWatches(ctx context.Context) error {
	note := func(current []forbiddenWatch) {
		changed := s.forbiddenWatches.update(current)
		if worker := s.worker.Load(); changed && worker != nil {
			worker.RecheckWorkflows()
		}
	}
	subject := s.store.Prefix() + ".lease.refusals"
	subscription, err := s.config.NATS.Subscribe(subject, func(msg *nats.Msg) {
		var theirs []forbiddenWatch
		if json.Unmarshal(msg.Data, &theirs) == nil {
			note(theirs)
		}
	})
	if err != nil {
		return err
	}
	defer func() { _ = subscription.Unsubscribe() }()
	wait.UntilWithContext(ctx, func(context.Context) {
		var own []forbiddenWatch
		for watch, err := range s.bridge.Problems() {
			if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsForbidden(status) {
				own = append(own, forbiddenWatch{watch, status.ErrStatus.Message})
			}
		}
		note(own)
		if len(own) > 0 {
			_ = s.config.NATS.Publish(subject, kube.Encode(own)) // One that is lost is repeated.
		}
	}, forbiddenPeriod)
	return nil
}
